"""What to draft cases for: a change, a file as it is, or mutants that survived."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from agent_eval.authoring.mutate.mutants import Mutant
from agent_eval.authoring.mutate.results import MutationResult
from agent_eval.authoring.mutate.rule_files import RuleFile, is_prose, prose_or_named, text_of
from agent_eval.authoring.project import Project
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core import limits, text
from agent_eval.core.errors import FatalError
from agent_eval.plan.behaviour import Change, ChangeClassifier, readers
from agent_eval.repo.prose.python_prompts import without_prompts
from agent_eval.repo.prose.rules import is_python, rules_in
from agent_eval.repo.readers.document import read_saved
from agent_eval.repo.skills import Skill, skill_at, split_skill
from agent_eval.repo.tree import SUBMODULE, SYMLINK, Entry, Sides, Tree
from agent_eval.run.probes.draft_requests import Subject

DRAFTS_PER_FILE, DRAFTS_PER_MUTANT = 6, 2


@dataclass(frozen=True)
class Topic:
    suite: EffectiveSuite
    path: str
    good: Tree
    """A draft must pass here."""
    bad: Callable[[], Tree]
    """And fail here."""
    good_name: str
    bad_name: str
    """Both complete "it passes …"."""
    skill: Skill | None
    mutant: Mutant | None = None
    is_whole_file: bool = False
    """`bad` lacks the file's rules and keeps a skill's description, so a trigger cannot fail there."""
    hint: str = ""
    """For a draft that fails on `good`."""

    @property
    def most_drafts(self) -> int:
        return DRAFTS_PER_MUTANT if self.mutant else DRAFTS_PER_FILE

    def subject(self) -> Subject:
        versions = Sides(self.good, self.bad())
        return Subject(self.path, versions, self.skill, self.is_whole_file, critical=self.mutant is not None)


def of_files(project: Project, names: Sequence[str]) -> list[Topic]:
    return [_whole_file(project.tree, file) for file in prose_or_named(project, names)]


def of_change(project: Project, base: Tree, *, intended: bool) -> list[Topic]:
    """A new file has no earlier behaviour to keep, so its cases describe it as it is."""
    head = project.tree
    changed = {}
    for file in ChangeClassifier(Sides(base, head)).classified_by(project.plan.suites):
        tree = head if file.path in head.entries else base
        if readers(file, tree):
            changed[file.path] = file, _suite_for(file, tree), tree.entries[file.path].mode
    before = head.changed({path: base.entries.get(path) for path in changed})
    sides = [(before, "before the change"), (head, "after the change")]
    (good, good_name), (bad, bad_name) = reversed(sides) if intended else sides
    hint = "" if intended else " If the change is meant, run again with `--intended`."
    topics = []
    for path, (file, suite, mode) in changed.items():
        if mode in (SYMLINK, SUBMODULE) or b"\0" in (head.read(path) or base.read(path) or b""):
            continue
        if path not in base.entries:
            topics.append(_whole_file(project.tree, file))
            continue
        for tree in (good, bad):
            text_of(path, tree)  # What the judge could not be shown is refused before any call.
        skill = skill_at(good, path)
        topics.append(Topic(suite, path, good, lambda: bad, good_name, bad_name, skill, hint=hint))
    return topics


def of_survivors(project: Project, saved: Path, names: Sequence[str]) -> list[Topic]:
    wanted = {file.path for file in project.files(names)} if names else None

    @cache
    def rule_file_at(path: str) -> RuleFile:
        return RuleFile.of(project.files_at(path, path)[0], project)

    results = [result for result in _read(saved).mutants if wanted is None or result.path in wanted]
    survivors = [result for result in results if result.status in ("guard", "unprotected")]
    if not survivors and {result.status for result in results} != {"case"}:
        unknown = "Some mutants were not evaluated, and no other survived."
        cause = unknown if results else "It has no such mutants."
        raise FatalError(cause, fix="Run `agent-eval mutate` again.", path=str(saved))
    topics = []
    for result in survivors:
        rule_file = rule_file_at(result.path)
        same = [rule for rule in rule_file.rules if rule.text == result.rule]
        if not same:
            cause = f"The rule that {saved} has for this line is gone."
            raise FatalError(cause, fix="Run `agent-eval mutate` again.", path=result.path, line=result.line)
        rule = min(same, key=lambda rule: abs(rule.line - result.line))
        mutant = Mutant(rule_file.file.path, rule, result.kind, result.text, result.by_judge)
        topics.append(_of_mutant(project.tree, rule_file.file, mutant))
    # A case for the exception usually catches the same rule's other mutants, and seldom the other way round.
    return sorted(topics, key=lambda topic: topic.mutant is not None and topic.mutant.kind != "exception")


def _of_mutant(tree: Tree, file: Change, mutant: Mutant) -> Topic:
    names = "on the original", f"on the {mutant.kind} mutant of {text.place(mutant.path, mutant.rule.line)}"
    bad = partial(mutant.applied, tree)
    return Topic(_suite_for(file, tree), mutant.path, tree, bad, *names, skill_at(tree, mutant.path), mutant)


def _whole_file(tree: Tree, file: Change) -> Topic:
    path = file.path
    text = text_of(path, tree)
    frontmatter = text[: len(text) - len(split_skill(text)[1])]
    emptied = Entry.of(frontmatter.encode(), tree.entries[path].mode) if is_prose(file, tree) else None
    if is_python(path) and rules_in(path, text):
        # Without the file the agent would not start, and every draft would seem to need its rules.
        emptied = Entry.of(without_prompts(path, text).encode(), tree.entries[path].mode)
    bad = partial(tree.changed, {path: emptied})
    names = "on the working tree", f"without the rules of {path}"
    return Topic(_suite_for(file, tree), path, tree, bad, *names, skill_at(tree, path), is_whole_file=True)


def _suite_for(file: Change, tree: Tree) -> EffectiveSuite:
    """The first that has a judge, or else the first."""
    return min(readers(file, tree), key=lambda suite: suite.config.judge is None)


def _read(saved: Path) -> MutationResult:
    return read_saved(
        MutationResult,
        saved,
        what="list of mutants",
        fix="Name the file that `agent-eval mutate --json` wrote.",
        most_bytes=limits.MUTANTS_BYTES,
        to_shrink="Run `mutate` on fewer files.",
    )
