"""How one trial of a vendor's agent program runs."""

import json
import shutil
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, TypeVar

from agent_eval.agents.agent import Agent, Question, Task
from agent_eval.agents.programs.files import SideFiles
from agent_eval.agents.programs.installing import installed
from agent_eval.agents.programs.log import REFUSED, ProgramLog, relative
from agent_eval.agents.programs.prompt import Prompt
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.agents.programs.transcripts import ProgramRun, run_of, transcript_of
from agent_eval.core.errors import FatalError, TransientError, TrialError
from agent_eval.core.text import decode
from agent_eval.core.transcript import Transcript
from agent_eval.gateway.recording import Recording
from agent_eval.models.calls import StandIn
from agent_eval.models.conversation import Json
from agent_eval.models.faults import ErrorResponse
from agent_eval.repo.settings_files import Unparseable, parse_settings
from agent_eval.repo.tree import Tree
from agent_eval.runtime.dialogue import Dialogue
from agent_eval.runtime.processes import ProcessResult, TimedOut, output_tail
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

ASKING_TIMEOUT_S = 60
"""For a question to the program that calls no model."""


class Launch(NamedTuple):
    arguments: list[str]
    env: dict[str, str]
    stdin: str


class _Route(NamedTuple):
    """One run's way to the model."""

    launch: Launch
    recording: Recording | None
    paused: Callable[[], AbstractContextManager[object]]
    """For the wait for a simulated user, who may need this run's place at the server."""


Settings = TypeVar("Settings", bound=ProgramSettings)


class ProgramAgent(Agent, Generic[Settings]):
    loads_history: ClassVar[bool] = False
    """Whether the default version can be given earlier turns as a session. Any other gets them quoted."""

    def __init__(self, settings: Settings, tree: Tree, session: Session) -> None:
        self.settings, self.tree, self._session = settings, tree, session
        self._sign_in = settings.sign_in(session)
        self._gateway = None if self._sign_in.is_direct else settings.gateway(session)
        self._executable = self._find_executable()
        self._files, self._title = SideFiles(tree), settings.program.title

    @abstractmethod
    def set_up(self, workspace: Workspace, prompt: Prompt) -> Launch:
        """Our own settings go into HOME, so that the project's override them."""

    @abstractmethod
    def set_up_without_tools(self, workspace: Workspace, prompt: Prompt) -> Launch:
        """For a judge. `prompt.system` replaces the program's own, and `prompt.user` is sent as it is."""

    @abstractmethod
    def to_gateway(self, launch: Launch, url: str) -> Launch:
        """Makes it call the model at this address, in a way that no project's settings override."""

    @abstractmethod
    def grant(self, launch: Launch, task: Task, workspace: Workspace) -> Launch:
        """Adds the case's `allow` rules and fake tools to what `set_up` made."""

    @abstractmethod
    def read_log(self, workspace: Workspace, prompt: Prompt, done: ProcessResult) -> ProgramLog:
        """Reads the program's output and logs. Paths may be absolute."""

    def session_records(self, workspace: Workspace) -> list[Json]:
        """The logs that grow from turn to turn."""
        return []

    def add_recorded(self, log: ProgramLog, recording: Recording, done: ProcessResult) -> None:
        """For a program whose own logs do not say what it did."""

    def dialogue(self, ask: Callable[[Question, str], str | None]) -> Dialogue | None:
        """For a program that asks questions while it runs. `ask` also takes its output so far."""
        return None

    def run(self, task: Task) -> Transcript:
        settings, workspace = self.settings, task.workspace
        assert workspace
        is_default = not settings.executable and settings.version == settings.default_version()
        prompt = Prompt.of(task, loads_history=self.loads_history and is_default)
        launch = self.set_up(workspace, prompt)
        if task.allow or task.fakes.names:
            launch = self.grant(launch, task, workspace)
        prompt = prompt._replace(logged_before=self.session_records(workspace))
        files = self._files.with_skills_in(task.files)

        def transcript(run: ProgramRun) -> Transcript:
            return transcript_of(run, task, files)

        def ask(question: Question, so_far: ProgramRun) -> str | None:
            return task.ask_user(question, transcript(so_far)) if task.ask_user else None

        def keep(run: ProgramRun) -> None:
            task.keep_partial(transcript(run))

        return transcript(self.measure(launch, workspace, prompt, task.timeout_s, keep, ask, task.stand_in))

    def measure(
        self,
        launch: Launch,
        workspace: Workspace,
        prompt: Prompt,
        timeout_s: float,
        on_error: Callable[[ProgramRun], None] = lambda run: None,
        ask: Callable[[Question, ProgramRun], str | None] = lambda question, run: None,
        stand_in: StandIn | None = None,
    ) -> ProgramRun:
        """Runs the program once. It is charged for, also if it ends in an error."""
        with self._route(launch, workspace, timeout_s, stand_in) as (launch, recording, paused):
            started_at, run = time.monotonic(), None

            def pass_on(question: Question, output: str) -> str | None:
                so_far = ProcessResult(0, output, "", (time.monotonic() - started_at) * 1000)
                with paused():
                    return ask(question, self._read_run(workspace, prompt, so_far, recording))

            dialogue = self.dialogue(pass_on) if prompt.has_user else None
            done = ProcessResult(1, "", "", 0)
            try:
                done = self.start(launch, workspace, timeout_s, dialogue, recording)
                if recording:
                    recording.finish()
                run = self._charged_run(workspace, prompt, done, recording)
                self._require_measured(run.log, done)
            except TrialError as error:
                output = error.output if isinstance(error, TimedOut) else done
                # If the log cannot be read either, the first error says more.
                with suppress(TrialError):
                    on_error(run or self._charged_run(workspace, prompt, output, recording))
                raise
        return run

    @contextmanager
    def _route(
        self, launch: Launch, workspace: Workspace, timeout_s: float, stand_in: StandIn | None
    ) -> Iterator[_Route]:
        if self._gateway:
            env = workspace.environment()
            with (
                self._gateway.client(env, timeout_s) as client,
                client.record(timeout_s, stand_in) as recording,
            ):
                # It gets no other provider's variables: a server of the project may have a key of its own.
                names = (self.settings.program.key_name, "NO_PROXY", "no_proxy")
                own = {name: client.environment[name] for name in names}
                launch = self.to_gateway(launch._replace(env=launch.env | own), client.url)
                yield _Route(launch, recording, nullcontext)
        elif stand_in:
            raise FatalError(
                f"`steps` need the gateway, which is not used with {self._sign_in.source}.",
                fix=f"Sign in with {self.settings.program.key_name}, or remove `steps`.",
            )
        else:
            # Its single calls are not seen, so the whole run takes one place at the server.
            rate_limiter = self._session.rate_limiter(self._sign_in.server)
            with rate_limiter.call((id(self), launch.stdin), timeout_s) as call:
                launch = launch._replace(env=self._sign_in.env | launch.env)
                yield _Route(launch, None, partial(rate_limiter.paused, call))

    def start(
        self,
        launch: Launch,
        workspace: Workspace,
        timeout_s: float,
        dialogue: Dialogue | None = None,
        recording: Recording | None = None,
    ) -> ProcessResult:
        env = workspace.environment(self.settings.env)
        return self._session.processes.run(
            [str(workspace.folder / self._executable), *launch.arguments],
            cwd=workspace.folder,
            env=(self._gateway.without_keys(env) if self._gateway else env) | launch.env,
            timeout_s=timeout_s,
            stdin=launch.stdin,
            extra_s=recording.extra_s if recording else lambda: 0,
            dialogue=dialogue,
        )

    def project_settings(self, workspace: Workspace, path: str, *, comments: bool = False) -> Json:
        """Read from the workspace, since a case may bring settings of its own."""
        file = workspace.folder / path
        workspace.require_inside(file)
        text = decode(file.read_bytes(), lossy=True) if file.is_file() else ""
        try:
            return parse_settings(path, text, comments=comments) if text.strip() else {}
        except Unparseable as why:
            raise TrialError(f"{self._title} cannot use `{path}`, which does not parse.\n{why}") from None

    def _find_executable(self) -> str:
        """A relative path is the side's own file, in the workspace."""
        settings, program = self.settings, self.settings.program
        if not settings.executable:
            return str(installed(program.package, program.command, settings.version, self._session))
        if "/" in settings.executable and self.tree.file(settings.executable):
            return settings.executable
        if found := shutil.which(settings.executable):
            return str(Path(found).absolute())
        raise FatalError(
            f"`executable` names `{settings.executable}`, which is no program here.",
            fix=f"Correct it, or leave it out to have {program.title} installed.",
        )

    def _charged_run(
        self, workspace: Workspace, prompt: Prompt, done: ProcessResult, recording: Recording | None
    ) -> ProgramRun:
        """The gateway has charged for what it saw. An `executable` may go around it."""
        run = self._read_run(workspace, prompt, done, recording)
        if not run.is_recorded and (run.usage.tokens or run.usage.cost_usd):
            self._session.spend.charge(run.usage)
        return run

    def _read_run(
        self, workspace: Workspace, prompt: Prompt, done: ProcessResult, recording: Recording | None
    ) -> ProgramRun:
        try:
            log = self.read_log(workspace, prompt, done)
            if recording:
                self.add_recorded(log, recording, done)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"The output of {self._title} is not as expected. Try the default `version`."
            raise TrialError(f"{cause}\n{type(error).__name__}: {error}") from None
        if log.fault and log.fault.is_refusal:
            log.fault, log.gave_up = None, REFUSED
        folder = str(workspace.folder)
        for paths in (log.files, log.applied, log.skill_files, log.dropped):
            paths[:] = relative(paths, folder)
        return run_of(log, done.elapsed_ms, recording, self.settings)

    def _require_measured(self, log: ProgramLog, done: ProcessResult) -> None:
        if log.dropped:
            said = self._quoted("\n".join(dict.fromkeys(log.dropped)))
            raise TrialError(f"{self._title} ignored some of the project's settings. Correct them.\n{said}")
        if log.fault:
            raise self._error_for(log.fault)
        if not (log.gave_up or log.ended_at_question) and (done.code or log.answer is None):
            what = f"exited with {done.code}" if done.code else "ended without a result"
            raise TrialError(f"{self._title} {what}.\n{self._quoted(done.stderr or done.stdout)}")

    def _error_for(self, fault: ErrorResponse) -> Exception:
        said, name = self._quoted(fault.message), self._sign_in.source
        words = " ".join(said.split())
        if "usage_limit_reached" in fault.codes:
            fix = "Run again once the limit resets, or use an API key."
            return FatalError(f"The subscription behind {name} has reached its usage limit: {words}", fix=fix)
        if fault.is_out_of_credit:
            fix = "Add credit to the account, or raise its limit."
            return FatalError(f"The account behind {name} is out of credit: {words}", fix=fix)
        if fault.is_wrong_key:
            return FatalError(
                f"The model API rejected {self._title}'s credentials: {words}", fix=self._sign_in.fix
            )
        cause = f"{self._title} got no answer from the model API.\n{said}"
        return TransientError(cause, status=fault.status) if fault.is_passing else TrialError(cause)

    def _quoted(self, text: str) -> str:
        return output_tail(text, self._session.secrets)


def write_file(path: Path, content: str | Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
