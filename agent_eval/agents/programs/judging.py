"""A vendor's program as the judge: one question at a time, with no tools, in an empty folder."""

from agent_eval.agents.agent import Task
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import Message, ModelCall
from agent_eval.models.conversation import Reply
from agent_eval.models.thoughts import without_thoughts
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Tree
from agent_eval.runtime.pacing import with_retries
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import WorkspacePool

_DIRECT = (
    "The judge did not call its model through the gateway, as with a subscription or a cloud. So its calls "
    "were not counted or replayed, its cost is its own count, and the spend cap and rate limits applied only "
    "between its answers."
)


class ProgramJudge:
    """Many threads may ask at once."""

    def __init__(self, settings: ProgramSettings, session: Session) -> None:
        """Installs the program, and makes no call."""
        nothing = Tree(Git(session.scratch), "", {})
        self._program = settings.build(nothing, session)
        self._workspaces = WorkspacePool(nothing, session, lambda workspace: None)
        self._session, self._harmless = session, set(settings.program.harmless_tools)

    def ask(self, system: str, user: str, *, timeout_s: float, schema: object = None) -> Reply:
        """Only the words of the question hold a program to the `schema`."""
        if self._program.is_direct:
            self._session.notes.add(_DIRECT)
        messages = [Message(role="system", content=system), Message(role="user", content=user)]
        return with_retries(lambda: self._attempt(messages, timeout_s), self._session.stopping)

    def _attempt(self, messages: list[Message], timeout_s: float) -> Reply:
        with self._workspaces.acquire() as workspace:
            done = self._program.run_without_tools(Task(messages, (), timeout_s, workspace))
        # Another version may offer a tool that none of our settings turns off.
        ran = {call.name for call in done.seen_calls if call.succeeded}
        if used := min(ran - self._harmless, default=None):
            raise TrialError(
                f"It used the tool `{used}`, and a judge may use none. Try the default `version`."
            )
        call = ModelCall("", done.usage, done.latency_ms)
        if done.gave_up:
            return Reply(done.gave_up, "refused", call=call)
        return Reply(without_thoughts(done.answer), call=call)
