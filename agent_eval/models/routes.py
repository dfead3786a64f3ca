"""The APIs, and the calls that may be sent with a real key: whose they are, and how replies are read."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from agent_eval.models import anthropic, gemini, openai, responses
from agent_eval.models.conversation import (
    Json,
    Reply,
    Tokens,
    Tool,
    ToolRequest,
    ToolResult,
    Turn,
    token_count,
)
from agent_eval.models.streams import StreamedReply


class ModelApi(Protocol):
    """One module for each API. It has all that is special to that API, but for the messages and tools,
    which `reading.py` reads without knowing whose they are."""

    BASE_URL: str

    def root(self, base_path: str) -> str:
        """The path that every route follows."""

    def route(self, model: str) -> str: ...

    def headers(self, key: str | None) -> dict[str, str]: ...

    def request(self, model: str, system: str, turns: Sequence[Turn], tools: Sequence[Tool]) -> Json: ...

    def with_schema(self, params: Json, schema: Json) -> Json:
        """The parameters that hold the reply to a JSON schema. A format that `params` names is kept."""

    def output(self, body: Json) -> list[Any]:
        """The messages of a reply, finished or not, for `read_output`."""

    def reply(self, body: Any) -> Reply:
        """For a conversation that we hold ourselves, which needs a finished reply."""

    def tokens(self, body: Json) -> Tokens | None: ...

    @property
    def Stream(self) -> type[StreamedReply[Any]]: ...

    def said(self, body: Json) -> list[Json]:
        """A reply as a later request holds it, with the model's reasoning and its signatures."""

    def returned(self, reply: list[Json], results: Sequence[ToolResult]) -> list[Json]:
        """The messages that give these results for calls in `reply`. Each result has its tool's name."""

    def keeping(self, body: Json, is_kept: Callable[[Json], bool]) -> Json:
        """A reply with only some of its parts, among which is a tool call."""

    def reply_body(self, asked: Json, name: str, text: str, calls: Sequence[ToolRequest]) -> Json:
        """A finished reply to the request `asked`, with `name` in its ids."""

    def events(self, body: Json) -> Iterator[Json | str]:
        """The reverse of `Stream`."""


APIS: dict[str, ModelApi] = {
    "anthropic": anthropic,
    "openai": openai,
    "openai-responses": responses,
    "gemini": gemini,
}


class Route(NamedTuple):
    provider: str | None
    """None for a call that every provider has."""
    tokens: Callable[[Json], Tokens | None] | None = None
    """None for a call that costs nothing."""
    api: ModelApi | None = None
    """None for a call that is no turn of a conversation."""
    model: str = ""
    """Where the address names it."""

    @property
    def stream(self) -> type[StreamedReply[Any]]:
        """Outside a conversation, only a stored response can be streamed."""
        return self.api.Stream if self.api else responses.Stream


def _embedding_tokens(body: Json) -> Tokens | None:
    count = token_count(body.get("usage"), "prompt_tokens")
    return Tokens(count, 0) if count else None


_NAME = r"\w[\w.-]*"
_GEMINI = rf"({gemini.VERSION}/)?models/(?P<model>{_NAME})"
# The real key can do more than this, such as start batch jobs, whose cost no reply would show.
_ROUTES = {
    "POST chat/completions": Route("openai", openai.tokens, openai),
    "POST responses": Route("openai", responses.tokens, responses),
    "POST (responses/compact|decisions|alpha/search)": Route("openai", responses.tokens),
    "POST embeddings": Route("openai", _embedding_tokens),
    r"POST (moderations|responses/input_tokens|vector_stores/\w+/search)": Route("openai"),
    r"(GET|DELETE) responses/[\w-]+(/input_items)?": Route("openai"),
    r"(GET|POST|DELETE) conversations(/[\w-]+){0,3}": Route("openai"),
    "POST messages": Route("anthropic", anthropic.tokens, anthropic),
    "POST messages/count_tokens": Route("anthropic"),
    f"POST {_GEMINI}:(generateContent|streamGenerateContent)": Route("gemini", gemini.tokens, gemini),
    f"POST {_GEMINI}:(embedContent|batchEmbedContents)": Route("gemini", gemini.tokens),
    f"POST {_GEMINI}:countTokens": Route("gemini"),
    f"GET {gemini.VERSION}/models(/{_NAME})?": Route("gemini"),
    r"GET models(/\w[\w.:-]*)*": Route(None),
}


def find_route(method: str, path: str) -> Route | None:
    for pattern, route in _ROUTES.items():
        if found := re.fullmatch(pattern, f"{method} {path}", re.ASCII):
            return route._replace(model=found.groupdict().get("model", ""))
    return None
