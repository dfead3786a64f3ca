"""Runs the trials of an `http` agent on its side's servers.

A server has one key for the gateway, and takes one turn at a time. So each model call belongs to that turn,
with no help from the server.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from http.cookiejar import CookieJar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from agent_eval.agents.agent import Task
from agent_eval.agents.http import HttpSettings
from agent_eval.agents.http_response import Body, ServerFailed
from agent_eval.agents.http_server import Response, Server
from agent_eval.agents.own_agent import OwnCodeAgent, Report
from agent_eval.core.errors import TrialError
from agent_eval.core.text import decode, decode_output
from agent_eval.core.transcript import Transcript
from agent_eval.gateway.recording import Recording
from agent_eval.models.faults import quoted
from agent_eval.models.headers import filled_in
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session
from agent_eval.workspaces.reads import ReadWatch
from agent_eval.workspaces.workspace import WorkspacePool

if TYPE_CHECKING:
    from agent_eval.gateway.gateway import Client

# After so many in a row, the other trials get the same error without the wait.
_MOST_FAILED_STARTS = 2
_MOST_BY_DEFAULT = 4
# A suite that is done sooner gains little from a second server.
_LEAST_WORK_S = 10.0

T = TypeVar("T")


@dataclass(frozen=True)
class _Running:
    server: Server
    client: "Client | None"
    watch: ReadWatch
    """From the server's start: what it read once, it may use in every later trial."""
    start_s: float


@dataclass(eq=False)
class _Instance:
    running: _Running | None = None
    cleanup: ExitStack = field(default_factory=ExitStack)

    def stop(self) -> None:
        self.running = None
        self.cleanup.close()


@dataclass
class _Conversation:
    id: Any
    """None until the server has given its own."""
    cookies: CookieJar = field(default_factory=CookieJar)
    instance: _Instance | None = None
    running: _Running | None = None
    """The server that took its earlier turns, and may remember them."""


class Pool(Generic[T]):
    """Each instance takes one turn at a time. Of those that are free, the first in the list is taken."""

    def __init__(self, instances: Sequence[T], *, grows: bool) -> None:
        """One that `grows` begins with one instance."""
        self._instances = instances
        self._busy: list[T] = []
        self._allowed = 1 if grows else len(instances)
        self._worked_s = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, wanted: T | None) -> Iterator[T]:
        def free() -> list[T]:
            usable = self._instances[: self._allowed] if wanted is None else [wanted]
            return [each for each in usable if each not in self._busy]

        with self._changed:
            self._busy.append(instance := self._changed.wait_for(free)[0])
        try:
            yield instance
        finally:
            with self._changed:
                self._busy.remove(instance)
                self._changed.notify_all()

    def note_turn(self, turn_s: float, start_s: float) -> None:
        """Allows one more instance each time that the turns have taken as long as a start."""
        with self._changed:
            self._worked_s += turn_s
            if self._worked_s >= max(start_s, _LEAST_WORK_S):
                self._allowed, self._worked_s = self._allowed + 1, 0
                self._changed.notify_all()


class HttpAgent(OwnCodeAgent):
    needs_workspace = False

    def __init__(self, settings: HttpSettings, tree: Tree, session: Session) -> None:
        super().__init__(settings, tree, session)
        self._http, self._headers = settings, filled_in(settings.request.headers, session)
        self._workspaces = WorkspacePool(
            tree, session, lambda workspace: self._install(workspace, self._setup_s)
        )
        self._setup_s = 0.0
        instances = [_Instance() for _ in range(settings.instances or _MOST_BY_DEFAULT)]
        self._pool = Pool(instances, grows=settings.instances is None)
        self._failed_starts: list[str] = []
        for instance in instances:
            session.cleanup.callback(_stop_quietly, instance)

    def run(self, task: Task) -> Transcript:
        return self.conversation()(task)

    def conversation(self) -> Callable[[Task], Transcript]:
        return partial(self._turn, _Conversation(None if self._http.conversation_id else str(uuid.uuid4())))

    def _turn(self, conversation: _Conversation, task: Task) -> Transcript:
        if task.turn > 1:
            self._require_continued(conversation)
        path, body, headers = self._http.request_for(task.turn).filled(task, conversation.id, self._headers)
        with self._pool.taken(conversation.instance) as instance:
            self._session.stop_if_asked()
            conversation.instance = instance
            running = self._running(instance, conversation, task.timeout_s)
            client, started = running.client, time.monotonic()
            with client.record(task.timeout_s, task.stand_in) if client else nullcontext() as recording:

                def deadline() -> float:
                    return started + task.timeout_s + (recording.extra_s() if recording else 0)

                try:
                    with _stopped_on_error(instance):
                        response = running.server.post(path, body, headers, conversation.cookies, deadline)
                        if recording:
                            recording.finish(self._http.settle_s)
                    answer, values = self._read(response, running.server, conversation, task)
                except TrialError:
                    task.keep_partial(_transcript(task, None, 0, recording))
                    raise
            self._pool.note_turn(response.elapsed_ms / 1000, running.start_s)
            reads = self._setup.reads(running.watch, self._tree, ())
            transcript = _transcript(task, answer, response.elapsed_ms, recording)
            return replace(transcript, reads=reads, answer_values=values)

    def _require_continued(self, conversation: _Conversation) -> None:
        """Otherwise the server would start a new conversation, and the case would test something else."""
        if conversation.id is None:
            raise TrialError(
                f"The response has nothing at `{self._http.conversation_id}` (`conversation_id`)."
            )
        sent = self._http.request_for(2).placeholders
        if sent.isdisjoint(("messages", "conversation_id")) and not len(conversation.cookies):
            raise TrialError(
                "The case has a second turn, but the server could not tell which conversation it belongs to. "
                "Put `{{messages}}` or `{{conversation_id}}` in `request`. "
                "If the server makes its own id, add `conversation_id` and `next_request`."
            )

    def _running(self, instance: _Instance, conversation: _Conversation, timeout_s: float) -> _Running:
        if instance.running and instance.running.server.has_exited:
            instance.stop()
        if conversation.running and conversation.running is not instance.running:
            raise TrialError("The server ended between two turns of the conversation.")
        conversation.running = instance.running = instance.running or self._start(instance, timeout_s)
        return conversation.running

    def _start(self, instance: _Instance, timeout_s: float) -> _Running:
        if len(self._failed_starts) >= _MOST_FAILED_STARTS:
            raise TrialError(self._failed_starts[-1])
        self._setup_s, enter = timeout_s, instance.cleanup.enter_context
        try:
            with _stopped_on_error(instance):
                workspace = enter(self._workspaces.acquire())
                env, client = enter(self._access(workspace, timeout_s))
                watch = self._setup.watch(workspace, self._tree)
                started = time.monotonic()
                server = enter(Server.started(self._http.run, workspace, env, self._session))
                server.wait_until_ready(self._http.ready, timeout_s)
        except TrialError as error:
            self._failed_starts.append(str(error))
            raise
        self._failed_starts.clear()
        return _Running(server, client, watch, time.monotonic() - started)

    def _read(
        self, response: Response, server: Server, conversation: _Conversation, task: Task
    ) -> tuple[str, str | None]:
        """Gives what `Body.whole` does, and keeps the server's id for the conversation."""
        if not 200 <= response.status < 300:
            said = quoted(decode(response.content, lossy=True), self._session.secrets)
            raise server.error(f"The server answered {response.status}: {said}")
        body = Body(
            decode_output(response.content, "The response"), response.content_type, self._session.secrets
        )
        if self._http.conversation_id and (named := body.first(self._http.conversation_id)) is not None:
            conversation.id = named
        try:
            return self.answer_in(body, task)
        except ServerFailed as error:
            raise server.error(str(error)) from None

    def answer_in(self, body: Body, task: Task) -> tuple[str, str | None]:
        return (body.at(self._http.answer), None) if self._http.answer else body.whole(task)


def _transcript(task: Task, answer: str | None, elapsed_ms: float, recording: Recording | None) -> Transcript:
    latency_ms = max(0, elapsed_ms - (recording.waited_s() * 1000 if recording else 0))
    return Report(answer).transcript(task, latency_ms, recording)


@contextmanager
def _stopped_on_error(instance: _Instance) -> Iterator[None]:
    """A server that is still at work would put its model calls into the next trial."""
    try:
        yield
    except BaseException:
        instance.stop()
        raise


def _stop_quietly(instance: _Instance) -> None:
    with suppress(TrialError):
        instance.stop()
