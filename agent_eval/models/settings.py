"""How to reach a model: the `judge:` section, and part of a `chat` agent's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from agent_eval.core.schema import JsonObject, Strict, Text
from agent_eval.models.headers import KEY_HEADERS, Headers, filled_in, variables_in
from agent_eval.runtime.environment import VariableName
from agent_eval.runtime.session import Session

if TYPE_CHECKING:
    from agent_eval.models.model import Model

Dollars = Annotated[float, Field(ge=0)]

_OWN_KEYS = {
    "model": "model",
    "messages": "input",
    "input": "input",
    "contents": "input",
    "systemInstruction": "instructions",
    "system": "instructions",
    "instructions": "instructions",
    "tools": "tools",
}


def _web_address(value: str) -> str:
    url = urlsplit(value)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or " " in value:
        raise ValueError("Write a whole address, such as http://localhost:8000/v1.")
    if "@" in url.netloc:
        raise ValueError("Keep credentials out of the address. Name a variable in `api_key_env`.")
    return url._replace(path=url.path.rstrip("/")).geturl()


BaseUrl = Annotated[Text, AfterValidator(_web_address)]


def may_send_key(base_url: str | None, api_key_env: str | None) -> bool:
    """A key that nobody named never crosses a network unencrypted."""
    url = urlsplit(base_url or "")
    return bool(api_key_env) or url.scheme != "http" or url.hostname in ("localhost", "127.0.0.1", "::1")


class Price(Strict):
    """US dollars per million tokens."""

    input: Dollars
    """Per million input tokens."""
    output: Dollars
    """Per million output tokens, reasoning included."""
    cache_read: Dollars | None = None
    """Per million tokens read from the provider's cache. Defaults to `input`."""
    cache_write: Dollars | None = None
    """Per million tokens written to the provider's cache. Defaults to `input`."""


Api = Literal["anthropic", "openai", "openai-responses", "gemini"]
KEY_NAMES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY", "gemini": "GEMINI_API_KEY"}
"""By provider."""


class ServerSettings(Strict):
    api: Api
    """The protocol. `openai` is Chat Completions, `openai-responses` the Responses API."""
    base_url: BaseUrl | None = None
    """A server other than the provider's, such as `http://localhost:11434/v1`. A key is then optional."""
    api_key_env: VariableName | None = None
    """The environment variable that holds the key. Defaults to the provider's, such as OPENAI_API_KEY."""
    headers: Headers = {}
    """Further request headers. `${NAME}` stands for an environment variable, whose value is masked."""
    price: Price | None = None
    """US dollars per million tokens, for a model whose price is unknown or differs from the list."""

    @property
    def provider(self) -> str:
        return self.api.removesuffix("-responses")

    @property
    def key_name(self) -> str:
        return self.api_key_env or KEY_NAMES[self.provider]

    @property
    def key_is_in_headers(self) -> bool:
        """The provider's usual key is then neither needed nor sent."""
        return not self.api_key_env and not KEY_HEADERS.isdisjoint(self.headers)

    def secret_names(self) -> Sequence[str]:
        return (self.key_name, *variables_in(self.headers))

    def required_variables(self) -> list[str]:
        """What a workflow has to pass."""
        uses_key = self.api_key_env or not (self.base_url or self.key_is_in_headers)
        return [*([self.key_name] if uses_key else []), *variables_in(self.headers)]

    def credentials(self, session: Session) -> tuple[str | None, dict[str, str]]:
        """The key and the further headers to send."""
        key = None if self.key_is_in_headers else session.key(self.key_name)
        headers = filled_in(self.headers, session)
        return key if may_send_key(self.base_url, self.api_key_env) else None, headers

    def key_fix(self, *, was_sent: bool) -> str:
        sent = [*([self.key_name] if was_sent else []), *variables_in(self.headers)]
        if sent or self.key_is_in_headers:
            return f"Check the key in {' and '.join(sent) or '`headers`'}."
        return f"No key was sent. Set {self.key_name}, and name it in `api_key_env`."


def _as_mapping(entry: Any) -> Any:
    return {"api": entry} if isinstance(entry, str) else entry


ServerOrApi = Annotated[
    ServerSettings, BeforeValidator(_as_mapping, json_schema_input_type=Api | ServerSettings)
]


class ModelSettings(ServerSettings):
    model: Text
    """The model's name, as the API knows it."""
    params: JsonObject = {}
    """Further fields of each request, such as `max_tokens`, sent as given."""

    @field_validator("params")
    @classmethod
    def _leaves_the_conversation_alone(cls, params: dict[str, Any]) -> dict[str, Any]:
        for key, proper in _OWN_KEYS.items():
            if key in params:
                raise ValueError(f"`params` cannot set `{key}`. Use `{proper}`.")
        if params.get("stream"):
            raise ValueError("Replies are read whole. Remove `stream`.")
        return params

    def connect(self, session: Session) -> "Model":
        """Makes no call."""
        from agent_eval.models.model import Model

        return Model(self, session)
