"""What an agent type uses of the gateway: an address and a key for its process, and a recording."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

from agent_eval.core.errors import TrialError
from agent_eval.core.masking import SHORTEST_SECRET
from agent_eval.gateway.recording import Recording
from agent_eval.gateway.relay import AgentRequest, Part, Relay
from agent_eval.gateway.server import Server
from agent_eval.models import prices as price_list
from agent_eval.models.calls import StandIn
from agent_eval.models.provider import Provider
from agent_eval.models.settings import KEY_NAMES, Price, ServerSettings
from agent_eval.runtime.session import Session

# The providers' SDKs read the first of each. LangChain, LlamaIndex and LiteLLM have names of their own.
_ADDRESSES = {
    **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "/v1"),
    **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), ""),
    **dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"), ""),
}
# LiteLLM moves calls with tools to the Responses API only if it sees OpenAI's own address.
_TO_RESPONSES = {"LITELLM_ROUTE_ALL_CHAT_OPENAI_TO_RESPONSES": "true"}
# The OpenAI Agents SDK would upload each conversation to api.openai.com, whatever the base URL.
_NO_TRACES = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}


class Client:
    """One process's access to the gateway."""

    def __init__(self, relay: Relay, url: str, timeout_s: float) -> None:
        self.url, self.key = url, ""
        """For every provider. OpenAI's clients want `/v1` after the address."""
        self.environment: dict[str, str] = {}
        self._relay, self._timeout_s = relay, timeout_s
        self._recording: Recording | None = None

    def handle(self, request: AgentRequest, send: Callable[[Part], None]) -> None:
        """A call outside a turn, as at a server's start, is charged but is in no transcript."""
        self._relay.handle(self._recording or Recording(self._timeout_s), request, send)

    @contextmanager
    def record(self, timeout_s: float, stand_in: StandIn | None = None) -> Iterator[Recording]:
        """One at a time. Every call with this client's key belongs to it."""
        recording = self._recording = Recording(timeout_s, stand_in)
        if recording.replay:
            recording.replay.varying.add_process(self.environment, self.url)
        try:
            yield recording
        except TrialError as error:
            if recording.fatal:
                raise recording.fatal from None
            # The gateway's reason reads the same in every language, and a traceback may not have it.
            if problem := recording.problem():
                raise TrialError(problem if problem == str(error) else f"{problem}\n{error}") from None
            raise
        finally:
            self._recording, recording.closed = None, True


class Gateway:
    def __init__(
        self, servers: Sequence[ServerSettings], prices: Mapping[str, Price], session: Session
    ) -> None:
        """At most one server for each provider. Raises FatalError if a key is missing."""
        self._servers = servers
        self._relay = Relay(
            [Provider(each, prices, "the agent's model", session) for each in servers], session
        )
        self._server = session.shared("gateway", Server)
        # Loaded now, the price list is in no trial's latency.
        price_list.list_tariff("")

    def without_keys(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Even where `env` names the real key, or a variable that holds a copy of it."""
        names = {name for server in self._servers for name in server.secret_names()}
        keys = {key for name in names if len(key := os.environ.get(name, "").strip()) >= SHORTEST_SECRET}
        return {
            name: value
            for name, value in environment.items()
            if name not in names and not any(key in value for key in keys)
        }

    @contextmanager
    def client(self, environment: Mapping[str, str], timeout_s: float) -> Iterator[Client]:
        """Its `environment` is this one, with the gateway's address and a key that ends with the block.

        A provider with no server gets them too, so that a call to it is an error and not unseen."""
        client = Client(self._relay, self._server.url, timeout_s)
        with self._server.key_for(client.handle) as client.key:
            key_names = (*KEY_NAMES.values(), *(server.key_name for server in self._servers))
            own = {name: client.url + path for name, path in _ADDRESSES.items()}
            own |= dict.fromkeys(key_names, client.key) | _NO_TRACES | past_the_proxy(environment)
            defaults = _TO_RESPONSES if any(map(_has_responses, self._servers)) else {}
            if any(server.provider == "gemini" for server in self._servers):
                # Google's clients read this name first. Its other APIs use it too, so `env` may replace it.
                defaults = defaults | {"GOOGLE_API_KEY": client.key}
            client.environment = defaults | self.without_keys(environment) | own
            yield client


def _has_responses(server: ServerSettings) -> bool:
    is_at_openai = urlsplit(server.base_url or "").hostname in (None, "api.openai.com")
    return server.api == "openai-responses" or (server.api == "openai" and is_at_openai)


def past_the_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY")
    value = hosts if hosts == "*" else ",".join(filter(None, (hosts, "127.0.0.1")))
    return {"NO_PROXY": value, "no_proxy": value}
