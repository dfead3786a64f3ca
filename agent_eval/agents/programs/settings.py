"""The settings that the vendors' agent programs share."""

import os
import posixpath
import shlex
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from agent_eval.agents.agent import AgentSettings, Names
from agent_eval.agents.programs.facts import Program
from agent_eval.agents.programs.files import SideFiles
from agent_eval.agents.programs.installing import latest_version
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import OneOrMore, Text
from agent_eval.models.settings import Api, BaseUrl, Price, ServerSettings
from agent_eval.repo.agent_files import AgentFiles
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.skills import find_skills, skill_at
from agent_eval.repo.tree import Tree
from agent_eval.runtime.environment import VariableName
from agent_eval.runtime.session import Session

if TYPE_CHECKING:
    from agent_eval.agents.programs.judging import ProgramJudge
    from agent_eval.agents.programs.program import ProgramAgent
    from agent_eval.gateway.gateway import Gateway

# The programs will not start without a key, even for a server that wants none.
_NO_KEY = "no-key"


class SignIn(NamedTuple):
    env: dict[str, str]
    server: str
    """The address whose rate limits apply."""
    source: str
    """Where the credentials came from, for messages."""
    fix: str
    """What to do if they are rejected."""
    is_direct: bool = True
    """False for a plain API key, which the gateway holds in the program's place."""


class ProgramSettings(AgentSettings):
    program: ClassVar[Program]
    can_judge = True
    uses_gateway_by_itself = True

    version: Text
    model: Text | None = None
    """The model to use where the project's own settings name none. Defaults to the program's choice."""
    base_url: BaseUrl | None = None
    """A server other than the vendor's. A key is then optional."""
    executable: Text | None = None
    """A program to run instead: a path, a name on PATH, or a script in the repository."""
    api_key_env: VariableName | None = None
    """The environment variable that holds the key, if it is not the vendor's usual one."""
    env: OneOrMore[VariableName] = []
    """Further environment variables to pass on, by name."""
    price: Price | None = None
    """US dollars per million tokens, for a model whose price is unknown or differs from the list."""

    @classmethod
    def default_version(cls) -> str:
        return str(cls.model_fields["version"].default)

    def resolved(self, before: AgentSettings, session: Session) -> Self:
        if self.executable and self.version != getattr(before, "version", self.version):
            fix = "Set `agent.executable` to the other version's program."
            raise FatalError("`agent.version` has no effect beside `executable`.", fix=fix)
        if self.version != "latest":
            return self
        return self.model_copy(update={"version": latest_version(self.program.package, session)})

    def installs_a_program(self) -> bool:
        return not self.executable

    @property
    def model_api(self) -> Api:
        return self.program.api

    @property
    def _server(self) -> ServerSettings:
        return ServerSettings.model_construct(
            api=self.model_api, base_url=self.base_url, api_key_env=self.api_key_env
        )

    @property
    def key_name(self) -> str:
        return self._server.key_name

    @property
    def key_names(self) -> list[str]:
        """The variables of which one has to be set. There are none if no key is needed."""
        return self._server.required_variables()

    @property
    def address(self) -> str:
        return self.base_url or self.program.server

    def sign_in(self, session: Session) -> SignIn:
        key, _ = self._server.credentials(session)
        if key is None and self.base_url is None and not session.defers_keys:
            others = f", or one of {', '.join(self.key_names[1:])}" if self.key_names[1:] else ""
            raise FatalError(
                f"{self.key_name} is not set, so {self.program.title} cannot call its model.",
                fix=f"Set it{others}. In a workflow, pass the secret in the step's `env`. "
                "A login is not used.",
            )
        fix = self._server.key_fix(was_sent=bool(key))
        has_headers = any(os.environ.get(each) for each in self.program.header_variables if each in self.env)
        return SignIn({self.program.key_name: key or _NO_KEY}, self.address, self.key_name, fix, has_headers)

    def gateway(self, session: Session) -> "Gateway":
        # It brings httpx, which a run with no trial never needs.
        from agent_eval.gateway.gateway import Gateway
        from agent_eval.models.billing import ANY_MODEL

        return Gateway([self._server], {ANY_MODEL: self.price} if self.price else {}, session)

    @abstractmethod
    def build(self, tree: Tree, session: Session) -> "ProgramAgent[Any]": ...

    def connect(self, session: Session) -> "ProgramJudge":
        """As a judge. Installs the program, and makes no call."""
        from agent_eval.agents.programs.judging import ProgramJudge

        return ProgramJudge(self, session)

    def needed_keys(self) -> list[list[str]]:
        return [self.key_names]

    def usual_keys(self) -> list[str]:
        return self.key_names[:1]

    def secret_names(self) -> Sequence[str]:
        return (self.key_name, *self.env)

    def commands(self) -> Sequence[str]:
        return [shlex.quote(self.executable)] if self.executable and "/" in self.executable else []

    @classmethod
    @abstractmethod
    def reads(cls, path: str, tree: Tree) -> bool:
        """Whether the program looks for a file of this name by itself."""

    @classmethod
    def loaded_at_start(cls, tree: Tree) -> list[str]:
        """Without what these files bring in. Commands, subagents and the like wait until they are needed."""
        usual = Patterns(list(cls.program.at_start))
        return [
            name for name in tree.names if ("/" not in name or usual.matching(name)) and cls.reads(name, tree)
        ]

    def looks_for(self, path: str, tree: Tree) -> bool:
        return self.reads(path, tree)

    def reads_as_utf8(self, path: str, tree: Tree) -> bool:
        return path.endswith(".md") and bool(self.reads(path, tree) or skill_at(tree, path))

    def in_every_request(self, tree: Tree) -> list[str]:
        own = (path for path in ("AGENTS.md", *self.program.instructions) if self.reads(path, tree))
        texts = (path for path in SideFiles(tree).followed(own) if path.endswith(".md"))
        return [*texts, *(skill.path for skill in find_skills(tree, self.program.skill_folders))]

    def model_name(self) -> str | None:
        return self.model

    def knows_its_tools(self) -> bool:
        return self.version == self.default_version()

    def tool_arguments(self) -> dict[str, set[str]]:
        if not self.knows_its_tools():
            return {name: set() for name in self.program.tools}
        return {
            name: {f"{key}{inner}" for key in keys.split() for inner in ("", ".*")}
            for name, keys in self.program.tools.items()
        }

    def skill_names(self, tree: Tree) -> Names:
        names = super().skill_names(tree)
        if self.program.loading.calls_by_folder:
            return names
        offered = [skill for skill in find_skills(tree, [""]) if not self.never_loads(skill.path, tree)]
        folders = {posixpath.basename(skill.folder): skill.name for skill in offered}
        return Names({skill.name for skill in offered}, wrong={**names.wrong, **folders})

    def why_not_read(self, path: str, tree: Tree) -> str | None:
        title, folders = self.program.title, self.program.skill_folders
        if skill := skill_at(tree, path):
            place = posixpath.dirname(skill.folder) or "."
            return f"{title} does not read `{place}`. It finds skills, and links to them, in `{folders[0]}`."
        return f"{title} does not read `{path}`."

    def never_loads(self, path: str, tree: Tree) -> str | None:
        if self.reads(path, tree) or not _known_files(tree).reader(path):
            return None
        own = _own_files(type(self), tree)
        skill = skill_at(tree, path)
        # An instruction may tell the model to open the file.
        mention = (posixpath.dirname(skill.folder) or skill.folder) if skill else path
        if path in own or any(mention in (tree.text(name) or "") for name in own if name.endswith(".md")):
            return None
        return self.why_not_read(path, tree)


_known_files = lru_cache(maxsize=8)(AgentFiles)


@lru_cache(maxsize=8)
def _own_files(kind: type[ProgramSettings], tree: Tree) -> set[str]:
    """What the program looks for, and all that this leads to."""
    return SideFiles(tree).led_to(name for name in tree.names if kind.reads(name, tree))
