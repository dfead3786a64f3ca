"""What must be equal for two trials, or two runs, to count as the same."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace

from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core.keys import key_of
from agent_eval.plan.behaviour import ChangeClassifier
from agent_eval.plan.plan import Plan
from agent_eval.repo.tree import Sides, Tree

_NO_EFFECT_ON_A_TRIAL = {"description", "tags", "critical", "trials", "weight", "paths", "known_failing"}


def files_key(tree: Tree, paths: Iterable[str] | None = None) -> str:
    """By default of all files. Stored histories hold these keys, so the method must not change."""
    chosen = tree.entries if paths is None else paths
    listing = [(path, tree.entries[path][:2]) for path in sorted(chosen) if path in tree.entries]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


# Users' histories hold the next two keys, so these must outlast changes to the models. They leave out
# defaults, so that a new field changes neither. tests/run/test_released_history.py holds the rest.


def version_of(suite: EffectiveSuite, tree: Tree, side: int) -> str:
    """What the agent is on one side: all of its behaviour files, and its settings."""
    agent = suite.agents[side]
    own = replace(suite, base_agent=agent)
    files = ChangeClassifier(Sides(tree, tree), tree.entries).classified_by([own])
    rules = {*suite.rule_files, *suite.case_files}
    paths = (file.path for file in files if file.matches and file.path not in rules)
    return key_of(files_key(tree, paths), (type(agent).__name__, agent.model_dump(exclude_defaults=True)))


def name_of(case: Case) -> str:
    """What the history calls a case. Its graders are no part of that, or a pull request could end the
    history by adding a check or a guard. An old commit is always graded anew."""
    return key_of(case.model_dump(exclude={*_NO_EFFECT_ON_A_TRIAL, "checks"}, exclude_defaults=True))


class TrialKeys:
    """Two trials are samples of the same thing if they have the same `side` and the same `case`."""

    def __init__(self, suite: EffectiveSuite) -> None:
        self._suite = suite
        self._scripts = key_of({ascii(path): entry and entry[:2] for path, entry in suite.scripts.items()})

    def side(self, side: int, files: str) -> str:
        """`files` is the key of those that bear on the trial."""
        suite, agent = self._suite, self._suite.agents[side]
        passed_on = {name: ascii(os.environ.get(name)) for name in getattr(agent, "env", ())}
        return key_of(suite.name, files, agent, passed_on, suite.config.timeout_s)

    def case(self, entry: EffectiveCase) -> str:
        """What is asked, and all that grades it."""
        case = entry.case
        judge = self._suite.config.judge if case.needs_judge else None
        asked = case.model_dump(exclude=_NO_EFFECT_ON_A_TRIAL)
        return key_of(
            asked, [check.name() for check in case.all_checks], entry.added_checks, judge, self._scripts
        )


class RunKeys:
    """Two runs are the same if they compare the same files under the same rules. These keys leave the
    machine, so no variable's value is in them."""

    def __init__(self, plan: Plan, *, any_new_file: bool = True) -> None:
        """Without `any_new_file`, a file that only head has counts only if it is behaviour."""
        base, head = plan.sides
        known = {*base.entries, *(change.path for change in plan.changes if change.is_behaviour)}
        files = [files_key(base), files_key(head, None if any_new_file else known)]
        self.verdicts: dict[tuple[str | None, str | None], str] = {}
        """What the verdict on a case depends on, by suite and id. With no id, that on the whole suite."""
        planned = []
        for selection in plan.selections:
            suite = selection.suite
            shared = key_of(files, suite.name, suite.agents, suite.config.judge, suite.config.gates)
            cases = {(suite.name, each.case.id): key_of(shared, each) for each in suite.cases}
            whole = key_of(shared, list(cases.values()))
            self.verdicts |= cases | {(suite.name, None): whole}
            planned.append((whole, suite.config, [each.case.id for each in selection.cases]))
        self.run = key_of(files, planned)
