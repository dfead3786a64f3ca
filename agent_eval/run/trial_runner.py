"""Runs and grades single trials of one suite's agent on one tree."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from agent_eval.agents.agent import Agent, AgentSettings, Task
from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.checks.judge import Judge
from agent_eval.config.suites import CaseInForce, SuiteInForce
from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.masking import Secrets
from agent_eval.core.transcript import Transcript
from agent_eval.core.trial import Grade, Trial
from agent_eval.plan.prompts import require_read_as_written
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.readers.binary import bytes_of
from agent_eval.repo.tree import Tree
from agent_eval.runtime.retries import with_retries
from agent_eval.runtime.session import Session
from agent_eval.runtime.spend import CapReached
from agent_eval.workspaces.workspace import Workspace, Workspaces

_KEPT_REASON = 2_000


class TrialRunner:
    def __init__(
        self, suite: SuiteInForce, settings: AgentSettings, tree: Tree, judge: Judge | None, session: Session
    ) -> None:
        """Raises FatalError if no trial could run, as when a key is missing."""
        self.tree, self._settings = tree, settings
        self._suite, self._judge, self._session = suite, judge, session
        self._agent: Agent | TrialError
        try:
            with self._own_fault():
                self._agent = settings.build(tree, session)
        except TrialError as error:
            self._agent = error
        self._workspaces = Workspaces(tree, session, self._prepare)
        self._read_as_written: set[str] = set()

    def trial(self, entry: CaseInForce) -> Trial:
        try:
            return with_retries(lambda: self._attempt(entry), self._session.stopping)
        except TrialError as error:
            # Without the workspace's path, one cause reads the same in every trial.
            cause = re.sub(rf"{re.escape(str(self._session.scratch))}/\w+/(work/)?", "", str(error))
            return Trial(error=_kept(cause, _KEPT_REASON, self._session.secrets))

    def within_reach(self, whole_tree: bool) -> Collection[str]:
        """The files that could bear on a trial."""
        if whole_tree or isinstance(self._agent, TrialError) or self._agent.needs_workspace:
            return self.tree.entries
        named = self._settings.prompt_paths()
        names = (name for path in named for name in (path, *self.tree.walk(path)))
        return {path for name in names for path in self.tree.route(name)}

    @contextmanager
    def _own_fault(self) -> Iterator[None]:
        """A dead key or endpoint that only base has must not stop the change that replaces it."""
        try:
            yield
        except FatalError as problem:
            if isinstance(problem, CapReached) or self._settings == self._suite.config.agent:
                raise
            self._agent = TrialError(str(problem))
            raise self._agent from None

    def _prepare(self, workspace: Workspace) -> None:
        with self._own_fault():
            self._working_agent().prepare(workspace, self._suite.config.timeout_s)

    def _working_agent(self) -> Agent:
        if isinstance(self._agent, TrialError):
            raise TrialError(str(self._agent))
        return self._agent

    def _attempt(self, entry: CaseInForce) -> Trial:
        agent, case, timeout_s = self._working_agent(), entry.case, self._suite.config.timeout_s
        on_disk = agent.needs_workspace or any(check.needs_workspace for check in case.checks)
        with self._workspaces.lend() if on_disk else nullcontext() as workspace:
            if workspace:
                _lay_in(case.files, workspace)
            keys = dict.fromkeys(itertools.chain.from_iterable(check.json_keys() for check in case.checks))
            self._session.agent_calls.append(case.id)
            with self._own_fault():
                trace = agent.run(Task(case.input, list(keys), timeout_s, workspace, case.files))
            if len(trace.answer.encode(errors="replace")) > limits.ANSWER_BYTES:
                raise TrialError(f"The answer is over the limit of {limits.ANSWER_BYTES // limits.MIB} MiB.")
            if workspace and agent.needs_workspace:
                self._require_read_as_written(trace, workspace, case.files)
            restore = partial(self._restore_scripts, workspace, case.files)
            evidence = CheckContext(
                case.input,
                trace,
                workspace,
                self._session,
                timeout_s,
                restore,
                self._judge,
                case.skill,
                edits=self._suite.other_edits,
            )
            outcomes = [
                CheckResult(False, trace.gave_up) if trace.gave_up else check.grade(evidence)
                for check in case.checks
            ]
        return _graded(
            case.checks, outcomes, len(case.checks) - entry.added_checks, trace, self._session.secrets
        )

    def _require_read_as_written(
        self, trace: Transcript, workspace: Workspace, case_files: Collection[str]
    ) -> None:
        ignored = Patterns(self._suite.config.ignore)
        read = {*(trace.files_read or ()), *(trace.reads.trial if trace.reads else ())}
        new = read.difference(case_files, self._read_as_written)
        paths = sorted(path for path in new if not ignored.matching(path))
        try:
            require_read_as_written(self._settings, self.tree, paths, workspace.folder)
        except FatalError as problem:
            # Base must not stop the change that fixes the file.
            raise TrialError(str(problem)) from None
        self._read_as_written.update(new)

    def _restore_scripts(self, workspace: Workspace | None, case_files: Collection[str]) -> None:
        assert workspace
        for path, entry in self._suite.scripts.items():
            if path in case_files:
                continue
            if entry:
                workspace.write(path, self.tree.content(entry), entry.mode)
            else:
                workspace.clear(path)


def _lay_in(files: Mapping[str, str], workspace: Workspace) -> None:
    for path, content in files.items():
        try:
            workspace.write(path, bytes_of(content))
        except OSError as error:
            raise TrialError(f"The case's file `{path}` cannot be written: {error.strerror}.") from None


def _graded(
    checks: Sequence[Check], outcomes: Sequence[CheckResult], scored: int, trace: Transcript, secrets: Secrets
) -> Trial:
    graded = list(zip(checks, outcomes, strict=True))
    earned = sum(check.weight for check, outcome in graded[:scored] if outcome.passed)
    return Trial.of(
        secrets.mask_all(trace),
        passed=all(outcome.passed for outcome in outcomes),
        score=earned / sum(check.weight for check in checks[:scored]),
        grades=tuple(
            Grade(
                check.name(),
                outcome.passed,
                _kept(outcome.reason, _KEPT_REASON, secrets),
                added=index >= scored,
            )
            for index, (check, outcome) in enumerate(graded)
        ),
    )


def _kept(text: str, length: int, secrets: Secrets) -> str:
    """Checks see all of a text. Reports and memory hold its two ends."""
    text = secrets.mask(text)
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}\n[{len(text) - length:,} characters left out]\n{text[-length // 2 :]}"
