"""Runs and grades single trials of one suite's agent on one tree."""

import itertools
import re
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from agent_eval.agents.agent import Agent, AgentSettings, Task
from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.checks.questions import Reuse, TrialJudge
from agent_eval.checks.record import WriteWatch, shortened
from agent_eval.checks.schema import JsonSchema
from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.masking import Secrets
from agent_eval.core.transcript import Transcript
from agent_eval.core.trial import Exercised, Grade, StoredTranscript, Trial
from agent_eval.models.sent import with_sent_parts
from agent_eval.plan.prompts import require_read_as_written
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.tree import Tree
from agent_eval.run.trials.conversation import Conversation
from agent_eval.run.trials.exercised import exercised_in
from agent_eval.run.trials.judging import Judging
from agent_eval.run.trials.projects import Project, in_fixture
from agent_eval.run.trials.simulated_user import SimulatedUser
from agent_eval.run.trials.world import TrialWorld
from agent_eval.runtime.pacing import with_retries
from agent_eval.runtime.session import Session
from agent_eval.runtime.spend import SpendLimitReached
from agent_eval.workspaces.workspace import Workspace, WorkspacePool

_REASON_CHARACTERS = 2_000


class _Setting(NamedTuple):
    """The agent in one project."""

    project: Project
    agent: Agent
    workspaces: WorkspacePool


class TrialRunner:
    def __init__(
        self,
        suite: EffectiveSuite,
        settings: AgentSettings,
        tree: Tree,
        judging: Judging | None,
        session: Session,
    ) -> None:
        """Raises FatalError if no trial could run, as when a key is missing."""
        self.tree, self._settings = tree, settings
        self._suite, self._judging, self._session = suite, judging, session
        self._agent: Agent | TrialError
        try:
            with self._base_errors_as_trial_errors():
                self._agent = settings.build(tree, session)
        except TrialError as error:
            self._agent = error
        self._by_fixture: dict[str | None, _Setting] = {}
        self._lock = threading.Lock()
        self._read_as_written: set[str] = set()
        self._scripts = Tree(tree.git, tree.commit, {}).changed(suite.scripts)

    def trial(self, entry: EffectiveCase, reuse: Reuse | None = None) -> Trial:
        secrets, latest = self._session.secrets, deque[Transcript](maxlen=1)
        try:
            return with_retries(lambda: self._attempt(entry, latest.append, reuse), self._session.stopping)
        except TrialError as error:
            # Without the workspace's path, one cause reads the same in every trial.
            cause = re.sub(rf"{re.escape(str(self._session.scratch))}/\w+/(work/)?", "", str(error))
            transcript = StoredTranscript(secrets.mask_all(latest[0].without_requests())) if latest else None
            return Trial(error=_reason(cause, secrets), transcript=transcript)

    def within_reach(self, whole_tree: bool) -> Collection[str]:
        """The files that could bear on a trial."""
        is_broken = isinstance(self._agent, TrialError)
        if whole_tree or is_broken or self._settings.declared_tools() is None:
            return self.tree.entries
        named = self._settings.prompt_paths()
        names = (name for path in named for name in (path, *self.tree.walk(path)))
        return {path for name in names for path in self.tree.route(name)}

    @contextmanager
    def _base_errors_as_trial_errors(self) -> Iterator[None]:
        """An invalid key or endpoint that only base has must not stop the change that replaces it."""
        try:
            yield
        except FatalError as error:
            if isinstance(error, SpendLimitReached) or self._settings == self._suite.config.agent:
                raise
            self._agent = TrialError(str(error))
            raise self._agent from None

    def _setting(self, case: Case) -> _Setting:
        agent, folder = self._working_agent(), case.folders.get("workspace")
        with self._lock:
            if folder not in self._by_fixture:
                project = Project(self.tree, self._settings)
                if folder:
                    project = in_fixture(folder, self.tree, self._settings, self._suite.config.paths)
                    with self._base_errors_as_trial_errors():
                        agent = project.agent.build(project.tree, self._session)
                whole = self.tree if folder else None
                workspaces = WorkspacePool(project.tree, self._session, partial(self._prepare, agent), whole)
                self._by_fixture[folder] = _Setting(project, agent, workspaces)
            return self._by_fixture[folder]

    def _prepare(self, agent: Agent, workspace: Workspace) -> None:
        with self._base_errors_as_trial_errors():
            agent.prepare(workspace, self._suite.config.timeout_s)

    def _working_agent(self) -> Agent:
        if isinstance(self._agent, TrialError):
            raise TrialError(str(self._agent))
        return self._agent

    def _attempt(
        self, entry: EffectiveCase, keep: Callable[[Transcript], None], reuse: Reuse | None
    ) -> Trial:
        """`keep` is given the transcript so far, in case an error follows."""
        case, timeout_s = entry.case, self._suite.config.timeout_s
        project, agent, workspaces = self._setting(case)
        judge = self._judging.for_trial(entry, reuse) if self._judging else None
        checks = case.all_checks
        on_disk = agent.needs_workspace or case.setup or any(check.needs_workspace for check in checks)
        with (
            workspaces.acquire() if on_disk else nullcontext() as workspace,
            TrialWorld(case, self._suite, project, workspace).opened(self._session) as world,
        ):
            keys = dict.fromkeys(itertools.chain.from_iterable(check.json_keys() for check in checks))
            self._session.agent_calls.append(case.id)
            has_schema = any(isinstance(check, JsonSchema) for check in checks)
            task = Task(case.input, list(keys), timeout_s, workspace, case.files, keep, case.vars, has_schema)
            used = workspace if agent.needs_workspace else None
            watch = WriteWatch(used.folder) if used and any(c.reads_files_written() for c in checks) else None

            def observed(so_far: Transcript) -> Transcript:
                return watch.added_to(so_far) if watch else so_far

            grade = partial(self._grade, case, world, judge)
            user = SimulatedUser(case, judge.judge, self._session.secrets) if case.user and judge else None
            conversation = Conversation(task, case.replies, user, grade, observed)
            transcript = conversation.run(partial(self._turn, world.around(agent.conversation()), used))
            if world.steps and (problem := world.steps.problem(transcript)):
                transcript = replace(transcript, gave_up=problem, missed_step=True)
            if transcript.gave_up:
                outcomes = [CheckResult(False, transcript.gave_up)] * len(checks)
            else:
                outcomes = [*conversation.outcomes, *grade(case.checks, transcript)]
            transcript = with_sent_parts(transcript, self._session.scratch, used.root if used else None)
        transcript = self._session.secrets.mask_all(transcript)
        exercised = exercised_in(transcript, case, self._settings, conversation.said)
        scored = len(checks) - entry.added_checks
        return _graded(checks, outcomes, scored, transcript, exercised, self._session.secrets)

    def _grade(
        self,
        case: Case,
        world: TrialWorld,
        judge: TrialJudge | None,
        checks: Sequence[Check],
        transcript: Transcript,
    ) -> list[CheckResult]:
        world.require_fake_tools_in_use(checks, transcript)
        context = CheckContext(
            world.steps.after(transcript) if world.steps else transcript,
            world.workspace,
            self._session,
            self._suite.config.timeout_s,
            world.restore_scripts,
            judge,
            case.skill,
            edits=world.edits,
            original_tests=world.original_tests,
            input=case.input,
            vars=case.vars,
            scripts=self._scripts,
            allows_silence=any(check.allows_silence() for check in checks),
        )
        return [check.grade(context) for check in checks]

    def _turn(
        self, speak: Callable[[Task], Transcript], workspace: Workspace | None, task: Task
    ) -> Transcript:
        with self._base_errors_as_trial_errors():
            transcript = speak(task)
        try:
            if len(transcript.answer.encode(errors="replace")) > limits.ANSWER_BYTES:
                raise TrialError(f"The answer is over the limit of {limits.ANSWER_BYTES // limits.MIB} MiB.")
            if workspace:
                self._require_read_as_written(transcript, workspace, task.files)
        except TrialError:
            task.keep_partial(transcript)
            raise
        return transcript

    def _require_read_as_written(
        self, transcript: Transcript, workspace: Workspace, case_files: Collection[str]
    ) -> None:
        ignored = Patterns(self._suite.config.ignore)
        read = {*(transcript.files_read or ()), *(transcript.reads.trial if transcript.reads else ())}
        new = read.difference(case_files, self._read_as_written)
        paths = sorted(path for path in new if not ignored.matching(path))
        try:
            require_read_as_written(self._settings, self.tree, paths, workspace.folder)
        except FatalError as error:
            # Base must not stop the change that fixes the file.
            raise TrialError(str(error)) from None
        self._read_as_written.update(new)


def _graded(
    checks: Sequence[Check],
    outcomes: Sequence[CheckResult],
    scored: int,
    transcript: Transcript,
    exercised: tuple[Exercised, ...],
    secrets: Secrets,
) -> Trial:
    graded = list(zip(checks, outcomes, strict=True))
    earned = sum(check.weight for check, outcome in graded[:scored] if outcome.passed)
    return Trial.of(
        transcript,
        exercised=exercised,
        passed=all(outcome.passed for outcome in outcomes),
        score=earned / sum(check.weight for check in checks[:scored]),
        grades=tuple(
            Grade(check.name(), outcome.passed, _reason(outcome.reason, secrets), added=index >= scored)
            for index, (check, outcome) in enumerate(graded)
        ),
    )


def _reason(text: str, secrets: Secrets) -> str:
    return shortened(secrets.mask(text), _REASON_CHARACTERS)
