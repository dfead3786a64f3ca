"""The settings that the agents of a team's own code share, and those of `command`."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal, Self

from pydantic import PlainSerializer, model_validator

from agent_eval.agents.agent import Agent, AgentSettings, Names
from agent_eval.core.schema import OneOrMore, ShellCommand, Text, invalid
from agent_eval.models.headers import Headers
from agent_eval.models.settings import BaseUrl, Price, ServerOrApi, ServerSettings
from agent_eval.repo.tree import Tree
from agent_eval.runtime.environment import VariableName
from agent_eval.runtime.session import Session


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
        for key in (*ServerSettings.model_fields, "prices"):
            if getattr(self, key) and not self.api:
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


class CommandSettings(OwnCodeSettings):
    type: Literal["command"]
    run: ShellCommand
    """A shell command that reads the input on stdin and writes the answer to stdout."""

    def build(self, tree: Tree, session: Session) -> Agent:
        from agent_eval.agents.command import CommandAgent

        return CommandAgent(self, tree, session)
