"""The static checks on head."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_eval.config.settings import Guard
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.finding import Finding
from agent_eval.plan.plan import Plan
from agent_eval.repo.diff import first_changed_line
from agent_eval.repo.stored import written_text
from agent_eval.repo.tree import Sides, Tree
from agent_eval.runtime.processes import output_tail, shell
from agent_eval.runtime.session import Session
from agent_eval.workspaces.checkout import grader_environment
from agent_eval.workspaces.workspace import WorkspacePool


class Guards:
    def __init__(self, suite: EffectiveSuite, sides: Sides, session: Session) -> None:
        self._suite, self._sides, self._session = suite, sides, session
        self._workspaces = WorkspacePool(sides.head.changed(suite.scripts), session, lambda workspace: None)

    def findings(self, *, with_commands: bool) -> Iterator[Finding]:
        for guard in self._suite.config.guards:
            try:
                failure = self.failure(guard) if guard.file or with_commands else None
            except (TrialError, FatalError) as error:
                yield Finding(
                    gate="error",
                    kind="guard-error",
                    message=f"A guard could not be decided: {error}",
                    path=guard.file,
                )
                continue
            if failure:
                path = guard.file and (self._sides.head.file(guard.file) or guard.file)
                line = first_changed_line(self._sides, path) if path else None
                yield Finding(
                    gate="guard",
                    kind="guard-fails",
                    message=failure,
                    suite=self._suite.name,
                    path=path,
                    line=line,
                )

    def failure(self, guard: Guard) -> str | None:
        if guard.run:
            with self._workspaces.acquire() as workspace:
                done = self._session.processes.run(
                    shell(guard.run),
                    cwd=workspace.folder,
                    env=grader_environment(workspace),
                    timeout_s=self._suite.config.timeout_s,
                )
            output = output_tail(done.stdout + done.stderr, self._session.secrets)
            return f"`{guard.run}` exited with {done.code}.\n{output}".strip() if done.code else None
        text = written_text(self._sides.head, guard.file or "")
        unmet = "does not exist" if text is None else guard.unmet(text)
        return unmet and f"`{guard.file}` {unmet}."


def guard_findings(plan: Plan, session: Session, *, with_commands: bool) -> list[Finding]:
    """Of the suites that are to run."""
    suites = (Guards(selection.suite, plan.sides, session) for selection in plan.selections)
    return [finding for guards in suites for finding in guards.findings(with_commands=with_commands)]


@contextmanager
def guards_on(tree: Tree, suite: EffectiveSuite, session: Session) -> Iterator[Guards]:
    """For one of many trees: the files that a `run` guard needs last as long as the block."""
    with session.scoped() as own:
        yield Guards(suite, Sides(tree, tree), own)
