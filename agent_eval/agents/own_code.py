"""What the agents that are a team's own code share: their keys, their `setup` and the gateway."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

from pydantic import PlainSerializer, model_validator

from agent_eval.agents.agent import Agent, AgentSettings, Names, Task
from agent_eval.agents.events import events_of
from agent_eval.core.schema import OneOrMore, ShellCommand, Text, invalid
from agent_eval.core.transcript import MessageEvent, Seen, SeenCall, SkillLoad, Transcript, Unobserved, Usage
from agent_eval.models.headers import Headers
from agent_eval.models.settings import BaseUrl, Price, ServerOrApi, ServerSettings
from agent_eval.repo.tree import Tree
from agent_eval.runtime.environment import VariableName
from agent_eval.runtime.session import Session
from agent_eval.workspaces.packages import add_prefix
from agent_eval.workspaces.setup import SetupResult, run_setup
from agent_eval.workspaces.workspace import Workspace

if TYPE_CHECKING:
    from agent_eval.gateway.gateway import Client, Gateway
    from agent_eval.gateway.recording import Recording


def _as_written(servers: list[ServerSettings]) -> object:
    """One name stays a name: the history knows a version by it, and the comment shows it."""
    written = [server.model_dump(exclude_defaults=True) for server in servers]
    return servers[0].api if written == [{"api": servers[0].api}] else written


class OwnCodeSettings(AgentSettings):
    is_own_code = True

    run: ShellCommand
    setup: ShellCommand | None = None
    """A shell command that runs once a side, before its trials."""
    env: OneOrMore[VariableName] = []
    """Environment variables to pass on, by name."""
    api: Annotated[OneOrMore[ServerOrApi], PlainSerializer(_as_written)] | None = None
    """Sends the agent's model calls through the gateway, which sees its tool calls and its cost.

    A list names several providers. An entry is a name, or a mapping of `api` and the server's other keys."""
    base_url: BaseUrl | None = None
    """Where the gateway relays to, if not to the provider. A key is then optional."""
    api_key_env: VariableName | None = None
    """The variable that holds the real key. Defaults to the provider's, such as OPENAI_API_KEY."""
    headers: Headers = {}
    """Headers that the gateway adds. `${NAME}` stands for an environment variable, whose value is masked."""
    price: Price | None = None
    """US dollars per million tokens, for a model that has no list price and is not in `prices`."""
    prices: dict[Text, Price] = {}
    """US dollars per million tokens, by the model's name. Other models keep their list price."""

    @model_validator(mode="after")
    def _gateway_keys_have_api(self) -> Self:
        for key in () if self.api else (*ServerSettings.model_fields, "prices"):
            if getattr(self, key):
                fix = "Add `api: openai` or `api: anthropic`, or remove it."
                raise invalid(f"`{key}` is for the gateway, which only `api` turns on.", fix, key=key)

        for key in ("base_url", "api_key_env", "headers"):
            if len(self.api or ()) > 1 and getattr(self, key):
                cause = f"With several providers, `{key}` does not say which one it is for."
                raise invalid(cause, "Move it into that provider's entry in `api`.", key=key)
        if len({server.provider for server in self.gateways()}) < len(self.gateways()):
            fix = "Keep one. `openai` and `openai-responses` each relay both of OpenAI's APIs."
            raise invalid("`api` lists a provider twice.", fix, key="api")
        return self

    def gateways(self) -> Sequence[ServerSettings]:
        """An entry's own keys come before those beside `api`."""
        beside = {key: getattr(self, key) for key in ServerSettings.model_fields}
        return [
            server.model_copy(update={key: getattr(server, key) or value for key, value in beside.items()})
            for server in self.api or ()
        ]

    def commands(self) -> Sequence[str]:
        return [self.run, *filter(None, [self.setup])]

    def request_variables(self) -> Sequence[str]:
        """The environment variables whose values are sent to the agent with each turn."""
        return ()

    def secret_names(self) -> Sequence[str]:
        held = (name for server in self.gateways() for name in server.secret_names())
        return [*self.env, *held, *self.request_variables()]

    def needed_keys(self) -> list[list[str]]:
        if not self.gateways():
            return super().needed_keys()
        return [[name] for server in self.gateways() for name in server.required_variables()]

    def given_secrets(self) -> Collection[str]:
        held = {name for server in self.gateways() for name in server.secret_names()}
        return {*self.env} - held | {*self.request_variables()}

    def prefixed_skill_names(self, prefix: str, names: Names, tree: Tree) -> Names:
        return Names([f"{prefix}:{name}" for name in names.known])


class OwnCodeAgent(Agent):
    def __init__(self, settings: OwnCodeSettings, tree: Tree, session: Session) -> None:
        self._settings, self._tree, self._session = settings, tree, session
        self._setup = SetupResult()
        self._gateway: Gateway | None = None
        if settings.gateways():
            from agent_eval.gateway import gateway

            self._gateway = gateway.Gateway(settings.gateways(), settings.prices, session)

    def _install(self, workspace: Workspace, timeout_s: float) -> None:
        command = self._settings.setup
        if command or re.search(r"\bpip", self._settings.run):
            add_prefix(workspace, self._session)
        if command:
            # It gets the gateway too, so that it can build an index of embeddings.
            with self._access(workspace, timeout_s) as (env, _):
                self._setup = run_setup(
                    command, self._settings.run, workspace, self._tree, env, timeout_s, self._session
                )

    @contextmanager
    def _access(
        self, workspace: Workspace, timeout_s: float
    ) -> Iterator[tuple[dict[str, str], "Client | None"]]:
        """One process's environment, and with `api` the client of the gateway that it leads to."""
        env = workspace.environment(self._settings.env)
        with self._gateway.client(env, timeout_s) if self._gateway else nullcontext() as client:
            yield client.environment if client else env, client


class Report(NamedTuple):
    """What the agent itself says of a turn. None is what it does not say."""

    answer: str | None
    usage: Usage | None = None
    tool_calls: Sequence[SeenCall] | None = None
    skills: Sequence[str] | None = None

    def transcript(self, task: Task, latency_ms: float, recording: "Recording | None") -> Transcript:
        """With what the gateway saw, which comes first."""
        seen, usage = list[Seen](), self.usage
        unobserved: list[Unobserved] = []
        if recording:
            seen, usage = self._without_answer(recording.events()), recording.usage(usage and usage.cost_usd)
        else:
            unobserved += ["model_calls", "tool_calls"] if self.tool_calls is None else ["model_calls"]
        if self.skills is None:
            unobserved.append("skills")
        seen += [*map(SkillLoad, self.skills or ()), *self._calls_besides(seen)]
        if self.answer is not None:
            seen.append(MessageEvent("assistant", self.answer))
        return Transcript(events_of(task, seen), latency_ms, tuple(unobserved), usage, fakes=task.fakes.names)

    def _without_answer(self, seen: list[Seen]) -> list[Seen]:
        answer = (self.answer or "").strip()
        for index, event in reversed(list(enumerate(seen))):
            if isinstance(event, MessageEvent) and event.text.strip() == answer:
                return seen[:index] + seen[index + 1 :]
        return seen

    def _calls_besides(self, seen: Sequence[Seen]) -> list[SeenCall]:
        """A call that the gateway saw too gets the report's outcome: only the agent knows whether it ran."""
        others = list(self.tool_calls or ())
        for call in (event for event in seen if isinstance(event, SeenCall)):
            if own := next((each for each in others if each.name == call.name), None):
                others.remove(own)
                call.outcome, call.result = own.outcome, own.result if call.result is None else call.result
        return others
