"""What every agent type provides, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from agent_eval.agents.chat_tools import WorkingTool
from agent_eval.core.schema import Strict
from agent_eval.core.transcript import Message, Transcript
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace


class Question(NamedTuple):
    text: str
    call_id: str
    """Of the tool call that asks it. One call may ask several."""


@dataclass(frozen=True)
class Task:
    """One turn of a trial. Most trials have only one."""

    messages: Sequence[Message]
    """The conversation so far: the case's input, then each answer of the agent and the user's reply."""
    json_keys: Sequence[str]
    """The keys that a model is asked to answer with, as JSON. Never their values."""
    timeout_s: float
    """What is left of the trial's time."""
    workspace: Workspace | None
    """Always there for an agent that `needs_workspace`."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The case's own files, by path. A workspace already holds them."""
    keep_partial: Callable[[Transcript], None] = lambda transcript: None
    """An agent calls this with its transcript so far, before it raises an error."""
    vars: Mapping[str, Any] = field(default_factory=dict)
    allow: Sequence[str] = ()
    """The case's permission rules."""
    fake_commands: Sequence[str] = ()
    fake_tools: Sequence[str] = ()
    """The names of the tools that `workspace.fake_tools` serves."""
    extra_tools: Mapping[str, WorkingTool] = field(default_factory=dict)
    """The case's fakes, for an agent that runs in this process."""
    turn: int = 1
    ask_user: Callable[[Question, Transcript], str | None] | None = None
    """Set in a case with `replies` or `user`. It takes a question that the agent asks through a tool, and
    this turn's transcript so far. It gives the answer, or None. A call without any ends the turn."""

    @property
    def json_request(self) -> str | None:
        if not self.json_keys:
            return None
        return f"Answer with one JSON object that has these keys: {', '.join(self.json_keys)}."


class Agent(ABC):
    """One side's agent. Many threads call `run` at once."""

    needs_workspace: ClassVar[bool] = True

    def prepare(self, workspace: Workspace, timeout_s: float) -> None:  # noqa: B027
        """Called once, on the workspace of which each trial gets a copy."""

    @abstractmethod
    def run(self, task: Task) -> Transcript:
        """One turn. The transcript holds `task.messages` as input, then only what this turn did and used.

        Raises TrialError if this trial cannot be measured, and FatalError if no trial could be."""

    def conversation(self) -> Callable[[Task], Transcript]:
        """What runs each turn of one trial. For an agent that keeps more than the messages between them."""
        return self.run


class AgentSettings(Strict):
    """The `agent:` section. Each type has its own keys."""

    type: str

    @abstractmethod
    def build(self, tree: Tree, session: Session) -> Agent:
        """Raises TrialError if this side is broken, and FatalError if no side could run."""

    def prompt_paths(self) -> Sequence[str]:
        """The files and folders named here that are meant to reach the model."""
        return ()

    def commands(self) -> Sequence[str]:
        """The shell commands named here. Files among their words are the agent's own code."""
        return ()

    def secret_names(self) -> Sequence[str]:
        """The environment variables whose values are masked in every output."""
        return ()

    def never_loads(self, path: str, tree: Tree) -> str | None:
        """Why this agent would never load that file, where that is certain."""
        return None

    def shows_description(self, path: str, tree: Tree) -> bool:
        """Whether the model sees that file's `description` in every trial, also when it is not loaded."""
        return False
