"""What one server's calls may cost before they are sent, and what they did cost."""

import ipaddress
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from agent_eval.core.transcript import Usage
from agent_eval.models import prices
from agent_eval.models.calls import Answer, Call
from agent_eval.models.conversation import Request, Tokens, objects, token_count
from agent_eval.models.settings import Price
from agent_eval.runtime.spend import Spend

ANY_MODEL = "*"
"""In a mapping of prices, it stands for each model that is not named."""
HIGH_PRICE = Price(input=10, output=50, cache_read=1)
"""What a model with no price counts toward the cap."""
LOCAL_PRICE = Price(input=0.5, output=5, cache_read=0.05)
"""The same on a private address. Most such models are free, but some are a proxy for one that is not."""
IMAGE_USD = 0.2
"""The same for an image. Another model makes it, and the reply does not show that model's tokens."""

_BYTES_PER_TOKEN = 4
# An image or a file is many bytes and few tokens.
_MOST_INPUT = 200_000
# What a call uses beyond its own text, which can name more input, such as a file or a stored conversation.
_AT_FIRST, _AT_LEAST = Tokens(100_000, 64_000), Tokens(0, 1000)
_GROWTH = 4
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")


class Billing:
    def __init__(self, url: str, by_model: Mapping[str, Price], other: Price | None, spend: Spend) -> None:
        self._url, self._by_model, self._other, self._spend = url, by_model, other, spend
        self._assumed = LOCAL_PRICE if _is_private(urlsplit(url).hostname or "") else HIGH_PRICE
        self._seen: dict[str, tuple[prices.Tariff, Tokens]] = {}
        """By the name that requests use: the price that applied, and the most tokens beyond a request."""
        self._answered: set[tuple[str, int]] = set()

    def estimate(self, call: Call) -> float:
        """High until a call of this kind was answered, and then as the model's largest call so far."""
        if not call.route.tokens:
            return 0
        name = call.request.model
        tariff, most = self._seen.get(name) or (self._tariff([name]), _AT_FIRST)
        if not call.route.api:
            most = Tokens(0, 0)
        elif _kind(call) not in self._answered:
            most = _larger(most, _AT_FIRST)
        output = min(most.output, _output_limit(call.request) or most.output)
        tokens = Tokens(_input_guess(call) + most.input, output)
        return (tariff or prices.own_tariff(self._assumed))(tokens)

    def keep_estimate(self, call: Call) -> None:
        """A call may time out because its reply is long, so each such call raises the next estimate."""
        usd = self.estimate(call)
        if seen := self._seen.get(call.request.model):
            tariff, most = seen
            self._learn(call, tariff, Tokens(0, min(_GROWTH * most.output, _AT_FIRST.output)))
        self._spend.assume(usd, "A call that got no whole reply counts at its estimate.")

    def settle(self, call: Call, answer: Answer) -> Usage:
        """Charges the call. What the reply does not show counts toward the cap, but is no reported cost."""
        tokens = call.route.tokens(answer.fields) if call.route.tokens else None
        if not call.route.tokens or (answer.fault and not tokens):
            return prices.NOTHING
        if not tokens and not call.route.api:
            # Gemini's embeddings have no count, which should not make a whole trial's cost unknown.
            tokens = Tokens(_input_guess(call), 0)
        if tokens and call.body.get("web_search_options") is not None:
            # Chat Completions then always searches, and its reply does not count that.
            tokens = tokens._replace(web_searches=tokens.web_searches or 1)
        names = answer.model_names(call.request)
        known = self._tariff(names, _service(answer))
        usage, tariff = prices.priced(tokens, known), known or prices.own_tariff(self._assumed)
        if tokens is None:
            tokens = Tokens(_input_guess(call), len(str(answer.body)) // _BYTES_PER_TOKEN)
        self._learn(call, tariff, Tokens(tokens.input - _input_guess(call), tokens.output))
        self._answered.add(_kind(call))
        model, assumed = f"The model {names[-1][:100]}" if names else "A model", self._assumed
        if usage.paid_usd is not None:
            self._spend.charge(usage)
        elif known:
            self._spend.assume(tariff(tokens), f"{model} sent no token counts.")
        else:
            self._spend.assume(
                tariff(tokens),
                f"{model} has no known price, so it counts at ${assumed.input:g} and ${assumed.output:g} "
                "a million input and output tokens. Set `price`, to `{input: 0, output: 0}` if it is free.",
            )
        if tokens.images:
            self._spend.assume(tokens.images * IMAGE_USD, f"A generated image counts at ${IMAGE_USD:.2f}.")
        return usage

    def _learn(self, call: Call, tariff: prices.Tariff, tokens: Tokens) -> None:
        _, most = self._seen.get(call.request.model, (tariff, _AT_LEAST))
        self._seen[call.request.model] = tariff, _larger(most, tokens)

    def _tariff(self, names: Sequence[str], service: prices.Service = ()) -> prices.Tariff | None:
        """`price` comes last: one price for all models would hide a change to one that costs more."""
        if price := next(filter(None, map(self._by_model.get, (*names, ANY_MODEL))), None):
            return prices.own_tariff(price)
        listed = filter(None, (prices.list_tariff(name, self._url, service) for name in names))
        return next(listed, prices.own_tariff(self._other) if self._other else None)


def _larger(one: Tokens, other: Tokens) -> Tokens:
    return Tokens(max(one.input, other.input), max(one.output, other.output))


def _kind(call: Call) -> tuple[str, int]:
    """An agent's short plan says nothing of the many calls that it then makes at once."""
    return call.request.model, call.at_once.bit_length()


def _service(answer: Answer) -> prices.Service:
    places = objects([answer.fields, answer.fields.get("usage")])
    return tuple(
        (key, each[key])
        for each in places
        for key in ("service_tier", "speed")
        if isinstance(each.get(key), str)
    )


def _input_guess(call: Call) -> int:
    return min(len(call.content) // _BYTES_PER_TOKEN, _MOST_INPUT)


def _output_limit(request: Request) -> int:
    groups = objects([request.settings, request.settings.get("generationConfig")])
    each = max(token_count(group, key) for group in groups for key in _OUTPUT_LIMITS)
    return each * max(token_count(group, key) or 1 for group in groups for key in ("n", "candidateCount"))


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".localhost", ".internal"))
