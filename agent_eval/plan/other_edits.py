"""The changed files that are neither behaviour nor rules. No guard or check may pass only because of them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from agent_eval.config.effective import OtherEdits
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.errors import TrialError
from agent_eval.plan.behaviour import ChangeClassifier
from agent_eval.repo.commands import is_source, is_test_code
from agent_eval.repo.tree import Sides
from agent_eval.runtime.processes import shell
from agent_eval.runtime.session import Session
from agent_eval.workspaces.checkout import grader_environment
from agent_eval.workspaces.reads import ReadWatch
from agent_eval.workspaces.workspace import WorkspacePool


def other_edits(
    sides: Sides, session: Session, suites: Sequence[EffectiveSuite]
) -> dict[str | None, OtherEdits]:
    """`suites` are base's, so that head cannot turn a script into behaviour by adding it to `paths`.
    Nothing runs unless both behaviour and other files changed."""
    # Being named by a guard or a check does not make a file part of the agent.
    bare = [replace(s, config=s.config.model_copy(update={"guards": []}), scripts={}) for s in suites]
    rule_files = {path for suite in suites for path in suite.rule_files}
    changes = [each for each in ChangeClassifier(sides).classified_by(bare) if each.path not in rule_files]
    behaviour = {change.path for change in changes if change.is_behaviour}
    found = {}
    for suite in suites:
        graders = suite.old_scripts
        others = {change.path for change in changes} - behaviour - graders
        needed: set[str] = set()
        for guard in suite.config.guards:
            if guard.run and others and behaviour - graders:
                command = _Guard(guard.run, suite.config.timeout_s, sides, graders, session)
                needed |= command.passes_only_with(others, behaviour)
        found[suite.name] = OtherEdits(others, needed)
    return found


class _Guard:
    def __init__(
        self, line: str, timeout_s: float, sides: Sides, graders: Collection[str], session: Session
    ) -> None:
        self._line, self._timeout_s, self._session = line, timeout_s, session
        self._sides, self._graders = sides, graders
        self._read: set[str] = set()

    def passes_only_with(self, others: set[str], behaviour: set[str]) -> set[str]:
        # A guard that fails on head is reported later, and one that fails on base is being fixed.
        if self._passes(others) or not self._passes(set()):
            return set()
        read = others & self._read
        if not self._passes(others | behaviour):
            return set()
        # The agent's code, its callers and its unit tests may work only if all come from one side.
        code = set(filter(is_source, behaviour))
        callers = {path for path in others if is_source(path) or is_test_code(path)}
        if code and callers and self._passes(code | others) and not self._passes(code | (others - callers)):
            return set()
        return read or others

    def _passes(self, from_base: set[str]) -> bool:
        """On head, with base's version of these files."""
        base, head = self._sides
        tree = head.changed({path: base.entries.get(path) for path in {*from_base, *self._graders}})
        with WorkspacePool(tree, self._session, lambda workspace: None).acquire() as workspace:
            watch, env = ReadWatch(workspace.folder, tree.entries), grader_environment(workspace)
            try:
                done = self._session.processes.run(
                    shell(self._line), cwd=workspace.folder, env=env, timeout_s=self._timeout_s
                )
            except TrialError:
                return False
            self._read.update(watch.files_read() or ())
        return not done.code
