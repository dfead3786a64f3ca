"""What every agent type provides, and what it is given."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from agent_eval.agents.chat_tools import DeclaredTool
from agent_eval.agents.fakes.settings import Fakes
from agent_eval.core.schema import Strict
from agent_eval.core.transcript import Message, MessageEvent, SeenCall, Transcript
from agent_eval.models.settings import ServerSettings
from agent_eval.repo.skills import find_skills
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

if TYPE_CHECKING:
    from agent_eval.models.calls import StandIn

_KEY_NAME = re.compile(r"(KEY|TOKEN|SECRET)$")


class Question(NamedTuple):
    text: str
    call_id: str
    """Of the tool call that asks it. One call may ask several."""


class Names(NamedTuple):
    known: Collection[str]
    complete: bool = False
    """Whether the agent has no others."""
    wrong: Mapping[str, str | None] = {}
    """Names that it is known not to have, each with the one to use, if any."""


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
    has_schema: bool = False
    """Whether a check holds the answer against a JSON Schema."""
    allow: Sequence[str] = ()
    """The case's permission rules."""
    fakes: Fakes = field(default_factory=Fakes)
    """The case's. A workspace already holds them as programs."""
    fake_calls: Callable[[], Sequence[SeenCall]] = tuple
    """Gives the calls that those programs have got in this turn."""
    stand_in: "StandIn | None" = None
    """Gets each of the agent's model calls first."""
    turn: int = 1
    reply: MessageEvent | None = None
    """What the user said to start a turn after the first."""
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
        """One turn. The transcript has its events from `events_of`, and holds only what this turn used.

        Raises TrialError if this trial cannot be measured, and FatalError if no trial could be."""

    def conversation(self) -> Callable[[Task], Transcript]:
        """What runs each turn of one trial. For an agent that keeps more than the messages between them."""
        return self.run


class AgentSettings(Strict):
    """The `agent:` section. Each type has its own keys.

    Code outside this package asks these methods, and never which type an agent has."""

    is_own_code: ClassVar[bool] = False
    """Whether it is a team's own code, which may open any file and is watched as it does."""
    has_folder_per_trial: ClassVar[bool] = True
    """Whether a case can give it files, fakes and a `setup`."""
    can_judge: ClassVar[bool] = False
    uses_gateway_by_itself: ClassVar[bool] = False
    """Whether its model calls go through the gateway wherever the way that it signs in allows."""
    cuts_descriptions: ClassVar[bool] = True
    """False if it is certain that the model gets each skill's description whole."""

    type: str

    @abstractmethod
    def build(self, tree: Tree, session: Session) -> Agent:
        """Raises TrialError if this side is broken, and FatalError if no side could run."""

    def resolved(self, before: "AgentSettings", session: Session) -> Self:
        """For `compare`, which made it from `before`: with `version: latest` looked up."""
        return self

    def installs_a_program(self) -> bool:
        return False

    def prompt_paths(self) -> Sequence[str]:
        """The files and folders named here that are meant to reach the model."""
        return ()

    def commands(self) -> Sequence[str]:
        """The shell commands named here. Files among their words are the agent's own code."""
        return ()

    def secret_names(self) -> Sequence[str]:
        """The environment variables whose values are masked in every output."""
        return ()

    def needed_keys(self) -> list[list[str]]:
        """For each key that it needs, the variables of which one must hold it."""
        return [[name for name in self.secret_names() if _KEY_NAME.search(name)]]

    def usual_keys(self) -> list[str]:
        """The variables that a new workflow passes."""
        return [name for choices in self.needed_keys() for name in choices]

    def gateways(self) -> Sequence[ServerSettings]:
        """The servers that the config has the gateway relay to."""
        return ()

    def given_secrets(self) -> Collection[str]:
        """Those of `secret_names` whose values the agent itself may get."""
        return self.secret_names()

    def plugin_folders(self) -> Sequence[str]:
        return ()

    def with_plugins_under(self, folder: str) -> Self:
        """For a project that has the repository in that folder."""
        return self

    def looks_for(self, path: str, tree: Tree) -> bool:
        """Whether it finds a file of this name by itself."""
        return False

    def reads_as_utf8(self, path: str, tree: Tree) -> bool:
        """Whether it would give the model this file as it is, whatever its encoding."""
        return False

    def in_every_request(self, tree: Tree) -> Iterable[str]:
        """The files of which the model always gets the text or the description."""
        return ()

    def model_name(self) -> str | None:
        """The model that the config names for it."""
        return None

    def declared_tools(self) -> Sequence[DeclaredTool] | None:
        """For an agent that runs in this process, the only tools that it has besides its own readers."""
        return None

    def tool_arguments(self) -> dict[str, set[str]]:
        """By tool. An inner key is written `outer.inner`, and an empty set stands for unknown ones."""
        return {}

    def knows_its_tools(self) -> bool:
        """Whether `tool_arguments` has a tool for each of the usual jobs that the agent can do."""
        return False

    def mcp_servers(self, tree: Tree) -> set[str]:
        """As its tools' names spell them."""
        return set()

    def skill_names(self, tree: Tree) -> Names:
        skills = find_skills(tree, [""])
        known = {name for skill in skills if not self.never_loads(skill.path, tree) for name in skill.names}
        return Names(known, wrong={name: None for skill in skills for name in skill.names})

    def prefixed_skill_names(self, prefix: str, names: Names, tree: Tree) -> Names:
        """What a name such as `prefix:skill` may be. `names` is from `skill_names`."""
        return names

    def never_loads(self, path: str, tree: Tree) -> str | None:
        """Why this agent would never load that file, where that is certain."""
        return None

    def shows_description(self, path: str, tree: Tree) -> bool:
        """Whether the model sees that file's `description` in every trial, also when it is not loaded."""
        return False
