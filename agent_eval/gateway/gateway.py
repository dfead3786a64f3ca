"""What an agent type uses of the gateway: an address and a key for its process, and a recording."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from agent_eval.core.errors import TrialError
from agent_eval.core.masking import SHORTEST_SECRET
from agent_eval.gateway.recording import Recording
from agent_eval.gateway.relay import AgentRequest, Part, Relay
from agent_eval.gateway.server import shared_server
from agent_eval.models.settings import Price, ServerSettings
from agent_eval.runtime.session import Session

# The providers' SDKs read the first. LangChain, LlamaIndex and LiteLLM have names of their own.
_OPENAI_ADDRESS = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_ANTHROPIC_ADDRESS = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")
# The OpenAI Agents SDK would upload each conversation to api.openai.com, whatever the base URL.
_NO_TRACES = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}


class Client:
    """One process's access to the gateway."""

    def __init__(self, relay: Relay, timeout_s: float) -> None:
        self.environment: dict[str, str] = {}
        self._relay, self._timeout_s = relay, timeout_s
        self._recording: Recording | None = None

    def handle(self, request: AgentRequest, send: Callable[[Part], None]) -> None:
        """A call outside a turn, as at a server's start, is charged but is in no transcript."""
        self._relay.handle(self._recording or Recording(self._timeout_s), request, send)

    @contextmanager
    def record(self, timeout_s: float) -> Iterator[Recording]:
        """One at a time. Every call with this client's key belongs to it."""
        recording = self._recording = Recording(timeout_s)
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
    def __init__(self, settings: ServerSettings, prices: Mapping[str, Price], session: Session) -> None:
        """Raises FatalError if a key is missing."""
        self._settings, self._relay = settings, Relay(settings, prices, session)
        self._server = shared_server(session)

    def _without_keys(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Even where `env` names the real key, or a variable that holds a copy of it."""
        names = self._settings.secret_names()
        keys = {key for name in names if len(key := os.environ.get(name, "").strip()) >= SHORTEST_SECRET}
        return {
            name: value
            for name, value in environment.items()
            if name not in names and not any(key in value for key in keys)
        }

    @contextmanager
    def client(self, environment: Mapping[str, str], timeout_s: float) -> Iterator[Client]:
        """Its `environment` is this one, with the gateway's address and a key that ends with the block."""
        client = Client(self._relay, timeout_s)
        with self._server.key_for(client.handle) as key:
            if self._settings.api == "anthropic":
                own = dict.fromkeys(_ANTHROPIC_ADDRESS, self._server.url) | {"ANTHROPIC_API_KEY": key}
            else:
                own = dict.fromkeys(_OPENAI_ADDRESS, f"{self._server.url}/v1") | {"OPENAI_API_KEY": key}
            own |= {self._settings.key_name: key} | _NO_TRACES | _past_the_proxy(environment)
            client.environment = self._without_keys(environment) | own
            yield client


def _past_the_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY")
    value = hosts if hosts == "*" else ",".join(filter(None, (hosts, "127.0.0.1")))
    return {"NO_PROXY": value, "no_proxy": value}
