"""Turns tokens into dollars, without a network."""

from collections.abc import Callable
from functools import cache, lru_cache, partial

from agent_eval.core.transcript import Usage
from agent_eval.models.conversation import Tokens
from agent_eval.models.settings import Price

Tariff = Callable[[Tokens], float]
NOTHING = Usage(0, 0, 0, 0)


def priced(tokens: Tokens | None, tariff: Tariff | None) -> Usage:
    if tokens is None:
        return Usage()
    if tariff is None:
        return Usage(tokens.input, tokens.output)
    return Usage(tokens.input, tokens.output, tariff(Tokens(tokens.input, tokens.output)), tariff(tokens))


def own_tariff(price: Price) -> Tariff:
    return partial(_at_price, price)


@cache
def list_tariff(model: str, url: str | None = None) -> Tariff | None:
    """The price at the provider with this address, or else at the model's vendor.

    Looked up once, so that a price that follows the time of day is the same for both sides.
    """
    import genai_prices

    nothing = genai_prices.Usage(input_tokens=0, output_tokens=0)
    # "litellm" makes the library read names such as `anthropic/claude-...`, as gateways write them.
    for provider in ({"provider_api_url": url}, {"provider_id": "litellm"}):
        try:
            rates = genai_prices.calc_price(nothing, model, **provider).model_price
        except LookupError:
            continue
        if rates.input_mtok is not None:
            break
    else:
        return None

    @lru_cache(maxsize=4096)
    def tariff(tokens: Tokens) -> float:
        usage = genai_prices.Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )
        return float(rates.calc_price(usage)["total_price"])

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
    return (paid + tokens.output * price.output) / 1_000_000
