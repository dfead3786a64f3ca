"""The calls that may be sent with a real key: whose they are, and how their replies are read."""

import re
from collections.abc import Callable
from typing import NamedTuple

from agent_eval.models import anthropic, gemini, openai, responses
from agent_eval.models.conversation import Json, ModelApi, Tokens, token_count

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
