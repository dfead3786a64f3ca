"""A vendor's program as the judge: one question at a time, with no tools, in an empty folder."""

from typing import TYPE_CHECKING

from agent_eval.agents.programs.prompt import Prompt
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import ModelCall
from agent_eval.models.conversation import Reply
from agent_eval.models.thoughts import without_thoughts
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Tree
from agent_eval.runtime.retries import with_retries
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import WorkspacePool

if TYPE_CHECKING:
    from agent_eval.agents.programs.settings import ProgramSettings


class ProgramJudge:
    """Many threads may ask at once."""

    def __init__(self, settings: "ProgramSettings", session: Session) -> None:
        """Installs the program, and makes no call."""
        nothing = Tree(Git(session.scratch), "", {})
        self._program = settings.build(nothing, session)
        self._workspaces = WorkspacePool(nothing, session, lambda workspace: None)
        self._session, self._harmless = session, set(settings.program.harmless_tools)

    def ask(self, system: str, user: str, *, timeout_s: float, schema: object = None) -> Reply:
        """Only the words of the question hold a program to the `schema`."""
        return with_retries(lambda: self._attempt(Prompt(user, system), timeout_s), self._session.stopping)

    def _attempt(self, prompt: Prompt, timeout_s: float) -> Reply:
        with self._workspaces.acquire() as workspace:
            launch = self._program.set_up_without_tools(workspace, prompt)
            log, usage, latency_ms, *_ = self._program.measure(launch, workspace, prompt, timeout_s)
        # Another version may offer a tool that none of our settings turns off.
        ran = {call.name for call in log.calls if call.succeeded}
        if used := min(ran - self._harmless, default=None):
            raise TrialError(
                f"It used the tool `{used}`, and a judge may use none. Try the default `version`."
            )
        call = ModelCall("", usage, latency_ms)
        if log.gave_up:
            return Reply(log.gave_up, "refused", call=call)
        return Reply(without_thoughts(log.answer or ""), call=call)
