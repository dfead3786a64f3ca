"""Turns tokens into dollars, without a network."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, lru_cache, partial

from agent_eval.core.transcript import Usage
from agent_eval.models.conversation import Tokens
from agent_eval.models.settings import Price

Tariff = Callable[[Tokens], float]
Service = tuple[tuple[str, str], ...]
"""What changes a list price, such as `("service_tier", "priority")`."""
NOTHING = Usage(0, 0, 0, 0)
# What a search usually costs, for a price that does not say.
_WEB_SEARCH_USD, _FILE_SEARCH_USD = 0.01, 0.0025

# The first look-up loads the library's tables. All trials begin at once, and each would load them.
_LOOKING_UP = threading.Lock()


def priced(tokens: Tokens | None, tariff: Tariff | None) -> Usage:
    if tokens is None:
        return Usage()
    if tariff is None:
        return Usage(tokens.input, tokens.output)
    uncached = tokens._replace(cache_read=0, cache_write=0, cache_write_1h=0)
    return Usage(tokens.input, tokens.output, tariff(uncached), tariff(tokens))


def own_tariff(price: Price) -> Tariff:
    return partial(_at_price, price)


@cache
def list_tariff(model: str, url: str | None = None, service: Service = ()) -> Tariff | None:
    """The price at the provider with this address, or else at the model's vendor.

    Looked up once, so that a price that follows the time of day is the same for both sides.
    """
    with _LOOKING_UP:
        return _looked_up(model, url, service)


@cache
def _looked_up(model: str, url: str | None, service: Service) -> Tariff | None:
    import genai_prices

    nothing, now = genai_prices.Usage(input_tokens=0, output_tokens=0), datetime.now(UTC)
    # "litellm" makes the library read names such as `anthropic/claude-...`, as gateways write them.
    for provider in ({"provider_api_url": url}, {"provider_id": "litellm"}):
        try:
            found = genai_prices.calc_price(nothing, model, genai_request_timestamp=now, **provider)
        except LookupError:
            continue
        if found.model_price.input_mtok is not None:
            break
    else:
        return None

    rates = found.model.get_prices(now, dict(service))

    @lru_cache(maxsize=4096)
    def tariff(tokens: Tokens) -> float:
        usage = genai_prices.Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
            cache_write_1h_tokens=tokens.cache_write_1h or None,
            web_searches=tokens.web_searches or None,
            storage_searches=tokens.file_searches or None,
        )
        unpriced = tokens._replace(
            web_searches=0 if rates.web_searches_kcount else tokens.web_searches,
            file_searches=0 if rates.storage_searches_kcount else tokens.file_searches,
        )
        return float(rates.calc_price(usage)["total_price"]) + _searches(unpriced)

    return tariff


def carried_over(price: Price, old: str | None, new: str, url: str | None) -> Price | None:
    """A team's own price for one model, moved to another as the list price moves. None is the list price."""
    before, after = list_tariff(old, url) if old else None, list_tariff(new, url)
    if after is None:
        return price
    samples = Tokens(1000, 0), Tokens(0, 1000)
    # A price of zero says nothing of what another model costs.
    if before is None or not all(map(before, samples)) or not (price.input or price.output):
        return None
    for_input, for_output = (after(tokens) / before(tokens) for tokens in samples)
    rates = price.model_dump(exclude_none=True).items()
    return Price(**{name: rate * (for_output if name == "output" else for_input) for name, rate in rates})


def _at_price(price: Price, tokens: Tokens) -> float:
    inputs = (
        (tokens.input - tokens.cache_read - tokens.cache_write, price.input),
        (tokens.cache_read, price.cache_read),
        (tokens.cache_write, price.cache_write),
    )
    paid = sum(number * (price.input if rate is None else rate) for number, rate in inputs)
    return (paid + tokens.output * price.output) / 1_000_000 + _searches(tokens)


def _searches(tokens: Tokens) -> float:
    return tokens.web_searches * _WEB_SEARCH_USD + tokens.file_searches * _FILE_SEARCH_USD
