"""Decides which rules a run uses: base's, with what head adds."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from agent_eval.config.case_files import read_rules_file
from agent_eval.config.comparison import RulesComparison, SuiteComparison, as_written_on_head
from agent_eval.config.loading import LoadedSuite, Rules, RulesLoader
from agent_eval.config.scripts import Scripts
from agent_eval.config.settings import parse_config
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.config.workflows import edited_jobs
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.options import RunningJob
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.tree import Sides, Tree
from agent_eval.workspaces.edits import FileEdit


class OtherEdits(NamedTuple):
    paths: Collection[str] = ()
    """The changed files that are neither behaviour nor rules."""
    needed: Collection[str] = ()
    """Those of them without which a guard fails."""


Observer = Callable[[list[EffectiveSuite]], Mapping[str | None, OtherEdits]]
"""Takes base's suites, and may run their guards."""


class EffectiveRules(NamedTuple):
    suites: list[EffectiveSuite]
    self_accept: bool
    findings: list[Finding]
    head_suites: list[EffectiveSuite]
    """As head writes them. They take over once all of `findings` are accepted, and in a narrowed run."""
    notes: Sequence[str] = ()


def effective_rules(
    sides: Sides, config_path: str, running: RunningJob | None = None, observe: Observer | None = None
) -> EffectiveRules:
    edited = edited_jobs(sides, running)
    loader = RulesLoader(config_path)
    head = loader.load(sides.head)
    try:
        base = loader.load(sides.base)
    except FatalError as problem:
        return _with_broken_base(sides, head, problem, edited, _allows_self_accept(sides.base, config_path))
    if base is None:
        if head is None:
            raise FatalError(
                "There is no config on base or on head.",
                fix="Create one with `agent-eval init`, or name it with `--config` (the action's `config`).",
                path=config_path,
            )
        suites = _as_written(sides, head, None)
        note = f"Base has no `{config_path}` yet, so head's rules were used."
        return EffectiveRules(suites, head.config.self_accept, edited, suites, [note])
    seen = observe(_as_written(sides, base, base)) if observe else {}
    if head is None:
        message = "This change deletes the config."
        deleted = Finding(
            gate="rules", kind="config-deleted", message=message, path=config_path, acceptable=True
        )
        rules = _compared(sides, base, base, edited, seen)
        return rules._replace(findings=[deleted, *rules.findings], head_suites=[])
    return _compared(sides, base, head, edited, seen)


def _with_broken_base(
    sides: Sides, head: Rules | None, problem: FatalError, edited: list[Finding], self_accept: bool
) -> EffectiveRules:
    """Nothing runs until someone agrees that head's rules are used instead."""
    finding = Finding.from_error(problem)
    finding.kind, finding.message = "base-rules-invalid", f"Base's rules are not valid: {problem.cause}"
    finding.fix = "Head's are. Accept this to use them." if head else "Accept this to remove the gate."
    finding.acceptable = True
    head_suites = _as_written(sides, head, None, all_added=False) if head else []
    self_accept = self_accept and (not head or head.config.self_accept)
    return EffectiveRules([], self_accept, [finding, *edited], head_suites)


def _allows_self_accept(tree: Tree, config_path: str) -> bool:
    """For a base whose rules are broken. A config that cannot be read, and may set it, forbids it."""
    try:
        content = read_rules_file(tree, config_path)
    except FatalError:
        return False
    try:
        return parse_config(read_yaml(config_path, content)).self_accept
    except FatalError:
        # Zero bytes mean UTF-16, in which the word would not be found.
        return b"accept" not in content.lower() and b"\0" not in content


def _compared(
    sides: Sides, base: Rules, head: Rules, edited: list[Finding], seen: Mapping[str | None, OtherEdits]
) -> EffectiveRules:
    comparison = RulesComparison(sides, base, head)
    successors = _successors(base, head)
    written = {suite.name: suite for suite in _as_written(sides, head, base)}
    suites = []
    for before in base.suites.values():
        if after := successors.get(before.name):
            suite = written[after.name]
        else:
            what = f"the suite `{before.name}`" if before.name else "the top-level suite"
            comparison.weaken(what, list(before.cases), None, kind="case-changed", suite=before.name)
            after, suite = before, _suite(sides, head, before, before)
        compared = SuiteComparison(comparison, before, after)
        config, cases = compared.config(), compared.cases()
        if not before.config.judge and comparison.takes_key(after, "judge"):
            # What head adds may need that judge, so it waits too.
            config = before.config.model_copy(update={"agent": config.agent})
            cases = [EffectiveCase(placed.case) for placed in before.cases.values()]
        suite = replace(suite, config=config, cases=cases)
        suites.append(_with_bases_scripts(suite, seen.get(before.name, OtherEdits()), sides, comparison))
    continued = {suite.name for suite in successors.values()}
    for new_suite in (suite for name, suite in head.suites.items() if name not in continued):
        config = comparison.new_suite(new_suite)
        if not any(comparison.takes_key(new_suite, section) for section in ("agent", "judge")):
            suites.append(replace(written[new_suite.name], config=config))
    if head.config.self_accept > base.config.self_accept:
        comparison.weaken("`self_accept`", False, True, line=head.line(None, "self_accept"))
    findings = [*comparison.findings.values(), *edited]
    is_edited = findings or any(
        suite.cases != base.suites.get(name, suite).cases for name, suite in head.suites.items()
    )
    head_suites = list(written.values()) if is_edited else suites
    return EffectiveRules(suites, base.config.self_accept and head.config.self_accept, findings, head_suites)


def _with_bases_scripts(
    suite: EffectiveSuite, others: OtherEdits, sides: Sides, comparison: RulesComparison
) -> EffectiveSuite:
    kept = suite.old_scripts.union(others.needed)
    for path in sorted(kept):
        if sides.base.entries.get(path) != sides.head.entries.get(path):
            why = "which a guard or a check grades it with"
            if path in others.needed:
                why = "and a guard passes only with that edit"
            comparison.weaken_file(path, why, kind="grader-changed")
    scripts = suite.scripts | {path: sides.base.entries.get(path) for path in kept}
    edits = [FileEdit(path, sides) for path in sorted(others.paths) if path not in scripts]
    return replace(suite, scripts=scripts, old_scripts=kept, other_edits=edits)


def _successors(base: Rules, head: Rules) -> dict[str | None, LoadedSuite]:
    """Head's suite for each of base's: the one of that name, or else a new one with all its cases."""
    found = {name: head.suites[name] for name in base.suites if name in head.suites}
    unmatched = [suite for name, suite in head.suites.items() if name not in base.suites]
    for name, before in base.suites.items():
        candidates = (suite for suite in unmatched if before.cases.keys() <= suite.cases.keys())
        if name not in found and (successor := next(candidates, None)):
            found[name] = successor
            unmatched.remove(successor)
    return found


def _as_written(
    sides: Sides, head: Rules, base: Rules | None, all_added: bool = True
) -> list[EffectiveSuite]:
    """`all_added` says whether the cases of a suite that base lacks count as added."""
    earlier = (
        {after.name: base.suites[name] for name, after in _successors(base, head).items()} if base else {}
    )
    return [_suite(sides, head, suite, earlier.get(name), all_added) for name, suite in head.suites.items()]


def _suite(
    sides: Sides, head: Rules, suite: LoadedSuite, before: LoadedSuite | None, all_added: bool = False
) -> EffectiveSuite:
    """Head's suite as it is written. `before` is the same suite on base."""
    case_files = suite.case_files | (before.case_files if before else set())
    scripts = Scripts(suite, head.tree, sides)
    old = Scripts(before, sides.base, sides) if before else None
    own = scripts.own | (old.own if old else set())
    edited = {path for path in own if sides.base.entries.get(path) != sides.head.entries.get(path)}
    # An agent may be asked to add a dependency, so `package.json` is not put back after a trial.
    fixed = scripts.graders | {path for path in scripts.own - edited if not path.endswith("package.json")}
    return EffectiveSuite(
        name=suite.name,
        config=suite.config,
        base_agent=(before or suite).config.agent,
        cases=[
            as_written_on_head(name, before, suite) if before else EffectiveCase(placed.case, all_added)
            for name, placed in suite.cases.items()
        ],
        rule_files={head.path, *case_files},
        case_files=case_files,
        scripts={path: head.tree.entries[path] for path in fixed if path in head.tree.entries},
        old_scripts=old.graders if old else set(),
        edited_tests=edited - scripts.graders,
        added=all_added and not before,
        base_cases={name: placed.case for name, placed in before.cases.items()} if before else {},
    )
