"""How one trial of a vendor's agent program runs."""

import json
import shutil
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

from agent_eval.agents.agent import Agent, Question, Task
from agent_eval.agents.programs.files import SideFiles
from agent_eval.agents.programs.installing import installed
from agent_eval.agents.programs.log import REFUSED, ProgramLog
from agent_eval.agents.programs.prompt import Prompt
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.agents.programs.transcripts import transcript_of, usage_of
from agent_eval.core.errors import FatalError, TransientError, TrialError
from agent_eval.core.text import decode
from agent_eval.core.transcript import Transcript
from agent_eval.models.conversation import Json
from agent_eval.models.faults import ErrorResponse
from agent_eval.repo.settings_files import Unparseable, parse_settings
from agent_eval.repo.tree import Tree
from agent_eval.runtime.dialogue import Dialogue
from agent_eval.runtime.processes import ProcessResult, TimedOut, output_tail
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

if TYPE_CHECKING:
    from agent_eval.gateway.recording import Recording

_ASKING_TIMEOUT_S = 60


class Launch(NamedTuple):
    arguments: list[str]
    env: dict[str, str]
    stdin: str


class Route(NamedTuple):
    """One run's way to the model."""

    url: str
    """The gateway's address, or the server's for a program that signs in directly."""
    env: dict[str, str]
    """Holds the key. The program is started with it."""
    recording: "Recording | None" = None
    paused: Callable[[], AbstractContextManager[object]] = nullcontext
    """For the wait for a simulated user, who may need this run's place at the server."""

    @property
    def used_recording(self) -> "Recording | None":
        """An `executable` may go around the gateway."""
        return self.recording if self.recording and self.recording.events() else None


Settings = TypeVar("Settings", bound=ProgramSettings)


class ProgramAgent(Agent, Generic[Settings]):
    loads_history: ClassVar[bool] = False
    """Whether the default version can be given earlier turns as a session. Any other gets them quoted."""

    def __init__(self, settings: Settings, tree: Tree, session: Session) -> None:
        self.settings, self.tree, self._session = settings, tree, session
        self._sign_in = settings.sign_in(session)
        self.is_direct = self._sign_in.is_direct
        self._gateway = None if self.is_direct else settings.gateway(session)
        self._executable = self._find_executable()
        self._files, self._title = SideFiles(tree), settings.program.title

    @abstractmethod
    def set_up(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        """Our own settings go into HOME, so that the project's override them. None may override the route."""

    def set_up_without_tools(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        """For one that `can_judge`. `prompt.system` replaces its own, and `prompt.user` is sent as it is."""
        raise NotImplementedError

    @abstractmethod
    def read_log(self, workspace: Workspace, prompt: Prompt, done: ProcessResult) -> ProgramLog:
        """Reads the program's output and logs. Paths may be absolute."""

    def session_records(self, workspace: Workspace) -> list[Json]:
        """The logs that grow from turn to turn."""
        return []

    def add_recorded(self, log: ProgramLog, recording: "Recording", done: ProcessResult) -> None:
        """For a program whose own logs do not say what it did."""

    def dialogue(self, ask: Callable[[Question, str], str | None]) -> Dialogue | None:
        """For a program that asks questions while it runs. `ask` also takes its output so far."""
        return None

    def run(self, task: Task) -> Transcript:
        return self._run(task, self.set_up)

    def run_without_tools(self, task: Task) -> Transcript:
        return self._run(task, self.set_up_without_tools)

    def _run(self, task: Task, set_up: Callable[[Workspace, Prompt, Route], Launch]) -> Transcript:
        """Runs the program once. It is charged for, also if it ends in an error."""
        settings, workspace = self.settings, task.workspace
        assert workspace
        is_default = not settings.executable and settings.version == settings.default_version()
        prompt = Prompt.of(task, loads_history=self.loads_history and is_default)
        files = self._files.with_skills_in(task.files)
        with self._route(task, workspace, prompt) as route:
            launch = set_up(workspace, prompt, route)
            prompt = prompt._replace(logged_before=self.session_records(workspace))
            read, started_at = partial(self._read, workspace, prompt, route), time.monotonic()

            def transcript(log: ProgramLog) -> Transcript:
                return transcript_of(log, task, files, settings, route.used_recording)

            def ask(question: Question, output: str) -> str | None:
                assert task.ask_user
                so_far = ProcessResult(0, output, "", (time.monotonic() - started_at) * 1000)
                with route.paused():
                    return task.ask_user(question, transcript(read(so_far)))

            dialogue = self.dialogue(ask) if task.ask_user else None
            done, log = ProcessResult(1, "", "", 0), None
            try:
                done = self._start(launch, workspace, task.timeout_s, route, dialogue)
                if route.recording:
                    route.recording.finish()
                log = self._charged(read(done), route)
                self._require_measured(log, done)
            except TrialError as error:
                output = error.output if isinstance(error, TimedOut) else done
                # If the log cannot be read either, the first error says more.
                with suppress(TrialError):
                    task.keep_partial(transcript(log or self._charged(read(output), route)))
                raise
        return transcript(log)

    @contextmanager
    def _route(self, task: Task, workspace: Workspace, prompt: Prompt) -> Iterator[Route]:
        if self._gateway:
            with (
                self._gateway.client(workspace.environment(), task.timeout_s) as client,
                client.record(task.timeout_s, task.stand_in) as recording,
            ):
                # It gets no other provider's variables: a server of the project may have a key of its own.
                names = (self.settings.program.key_name, "NO_PROXY", "no_proxy")
                yield Route(client.url, {name: client.environment[name] for name in names}, recording)
        elif task.stand_in:
            raise FatalError(
                f"`steps` need the gateway, which is not used with {self._sign_in.source}.",
                fix=f"Sign in with {self.settings.program.key_name}, or remove `steps`.",
            )
        else:
            # Its single calls are not seen, so the whole run takes one place at the server.
            rate_limiter = self._session.rate_limiter(self._sign_in.server)
            with rate_limiter.call((id(self), prompt.whole), task.timeout_s) as call:
                yield Route(self._sign_in.server, self._sign_in.env, None, partial(rate_limiter.paused, call))

    def query(self, arguments: list[str], workspace: Workspace, **env: str) -> ProcessResult:
        """Runs a command of the program that calls no model."""
        return self._start(Launch(arguments, env, ""), workspace, _ASKING_TIMEOUT_S, Route("", {}))

    def _start(
        self,
        launch: Launch,
        workspace: Workspace,
        timeout_s: float,
        route: Route,
        dialogue: Dialogue | None = None,
    ) -> ProcessResult:
        env = workspace.environment(self.settings.env)
        return self._session.processes.run(
            [str(workspace.folder / self._executable), *launch.arguments],
            cwd=workspace.folder,
            env=(self._gateway.without_keys(env) if self._gateway else env) | route.env | launch.env,
            timeout_s=timeout_s,
            stdin=launch.stdin,
            extra_s=route.recording.extra_s if route.recording else lambda: 0,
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

    def _charged(self, log: ProgramLog, route: Route) -> ProgramLog:
        """The gateway has charged for what it saw."""
        if not route.used_recording:
            usage = usage_of(log.bill, self.settings.price, self.settings.base_url)
            if usage.tokens or usage.cost_usd:
                self._session.spend.charge(usage)
        return log

    def _read(self, workspace: Workspace, prompt: Prompt, route: Route, done: ProcessResult) -> ProgramLog:
        try:
            log = self.read_log(workspace, prompt, done)
            if route.recording:
                self.add_recorded(log, route.recording, done)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"The output of {self._title} is not as expected. Try the default `version`."
            raise TrialError(f"{cause}\n{type(error).__name__}: {error}") from None
        if log.fault and log.fault.is_refusal:
            log.fault, log.gave_up = None, REFUSED
        log.elapsed_ms = done.elapsed_ms
        log.make_relative_to(str(workspace.folder))
        return log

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
