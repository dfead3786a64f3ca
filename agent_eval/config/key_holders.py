"""Keeps what a pull request adds from taking a key that base gives only to the gateway."""

from collections.abc import Iterable

from agent_eval.agents.agent import AgentSettings
from agent_eval.config.settings import SuiteConfig
from agent_eval.models.settings import KEY_NAMES, ServerSettings

_Use = tuple[str, object]
"""A variable, and the server that its value is sent to. None if a program gets it."""


def redirected_key(added: AgentSettings | ServerSettings | None, base: Iterable[SuiteConfig]) -> str | None:
    """A key of one of base's gateways that this agent or judge would take where base does not."""
    suites = list(base)
    held = {name for suite in suites for server in suite.agent.gateways() for name in server.secret_names()}
    known = {use for suite in suites for user in (suite.agent, suite.judge) for use in _uses(user)}
    return min((use[0] for use in _uses(added) - known if use[0] in held), default=None)


def _uses(settings: AgentSettings | ServerSettings | None) -> set[_Use]:
    if isinstance(settings, ServerSettings):
        # Whoever sends a key to its own provider does not redirect it.
        provider = KEY_NAMES[settings.provider]
        names = (name for name in settings.secret_names() if settings.base_url or name != provider)
        return {(name, settings.base_url or provider) for name in names}
    if not settings:
        return set()
    relayed = {use for server in settings.gateways() for use in _uses(server)}
    return relayed | {(name, None) for name in settings.given_secrets()}
