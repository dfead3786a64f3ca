"""The files whose rules are weakened."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

from agent_eval.authoring.mutate.mutants import Kind
from agent_eval.authoring.project import Project, from_root
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.text import line_of
from agent_eval.core.trial import CaseKey
from agent_eval.plan.behaviour import Change, readers
from agent_eval.plan.selection import Selection, select
from agent_eval.repo import renames
from agent_eval.repo.commands import is_test_code
from agent_eval.repo.diff import changed_paths
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.prose.rules import changed_rules, is_prose_file, is_python, rules_in
from agent_eval.repo.prose.sentences import Sentence
from agent_eval.repo.skills import skill_at
from agent_eval.repo.tree import Sides, Tree

_LICENCE = re.compile(r"(?:.*/)?(?:LICEN[CS]E|COPYING|NOTICE)(?:\.md|\.txt)?")


@dataclass(frozen=True)
class RuleFile:
    file: Change
    text: str
    rules: list[Sentence]
    selections: list[Selection]
    """The cases that the gate would run on a change to it."""

    @classmethod
    def of(cls, file: Change, project: Project) -> "RuleFile":
        if not is_prose(file, project.tree) and not is_python(file.path):
            fix = "Only sentences are weakened. Name a Markdown, text or Python file."
            raise FatalError("This is code or settings.", fix=fix, path=file.path)
        text = text_of(file.path, project.tree)
        selections = []
        for suite in readers(file, project.tree):
            if chosen := select(project.plan.sides, suite, [file], run_all=False):
                # Each rule costs a run of every case, so other skills' are tried only if the file has none.
                cases = [each for each in chosen.cases or chosen.spot_checks if not each.case.known_failing]
                selections.append(replace(chosen, cases=cases))
        return cls(file, text, rules_in(file.path, text), selections)

    @property
    def judged_suite(self) -> EffectiveSuite | None:
        return next((each.suite for each in self.selections if each.suite.config.judge), None)

    @property
    def cases(self) -> list[CaseKey]:
        return [CaseKey(each.suite.name, entry.case.id) for each in self.selections for entry in each.cases]

    @property
    def mutants_per_rule(self) -> int:
        return len(get_args(Kind)) + (self.judged_suite is not None)


def find_rule_files(project: Project, names: Sequence[str]) -> list[RuleFile]:
    every = (RuleFile.of(file, project) for file in prose_or_named(project, names))
    rule_files = [rule_file for rule_file in every if rule_file.rules]
    if not rule_files:
        raise FatalError(
            "No sentence was found to weaken. Frontmatter, headings and code are left alone.",
            fix="Name a prompt or a skill in Markdown, text or Python, and check that `paths` holds it.",
        )
    return rule_files


def changed_rule_files(project: Project, names: Sequence[str], base: Tree) -> list[RuleFile]:
    """With only the rules that were added or reworded since `base`."""
    sides = Sides(base, project.tree)
    base, found = renames.aligned(sides, renames.origins(sides, changed_paths(sides))).base, []
    for file in prose_or_named(project, names):
        if base.entries.get(file.path) != project.tree.entries[file.path]:
            rule_file = RuleFile.of(file, project)
            try:
                rules = changed_rules(file.path, base.text(file.path) or "", rule_file.text).added
            except FatalError:  # Base's version does not parse.
                rules = rule_file.rules
            found += [replace(rule_file, rules=rules)] if rules else []
    return found


def prose_or_named(project: Project, names: Sequence[str]) -> list[Change]:
    """A folder stands for the prompts in it, less the licence that a skill often ships with."""
    named = {project.tree.file(from_root(name)) for name in names}
    return [
        file
        for file in project.files(names)
        if file.path in named
        or (is_prose(file, project.tree) and not _LICENCE.fullmatch(file.path))
        or _has_python_prompts(file, project.tree)
    ]


def _has_python_prompts(file: Change, tree: Tree) -> bool:
    """A skill's scripts and the tests talk to people, and so may code outside `paths`."""
    if not is_python(file.path) or is_test_code(file.path) or skill_at(tree, file.path):
        return False
    if not any(file.matched_by(Patterns(match.suite.config.paths)) for match in file.matches):
        return False
    try:
        return bool(rules_in(file.path, text_of(file.path, tree)))
    except FatalError:
        return False


def is_prose(file: Change, tree: Tree) -> bool:
    if any(file.path in match.suite.config.agent.prompt_paths() for match in file.matches):
        return True
    return is_prose_file(file.path, tree.read(file.path) or b"")


def text_of(path: str, tree: Tree) -> str:
    """Exactly as saved, with any BOM and CRLF, so that a mutant differs in nothing else."""
    content = tree.read(path) or b""
    if len(content) > limits.MUTATED_FILE_BYTES:
        cause = f"The file is over the limit of {limits.MUTATED_FILE_BYTES // 1024} KiB."
        raise FatalError(cause, fix="Split it, or name other files.", path=path)
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        fix = "Save it as UTF-8, or name other files."
        raise FatalError("The file is not UTF-8 text.", fix=fix, path=path, line=line_of(error)) from None
