"""Prices what a program used."""

from collections.abc import Iterator

from agent_eval.agents.programs.log import Bill
from agent_eval.core.transcript import Usage
from agent_eval.models import prices
from agent_eval.models.conversation import Tokens
from agent_eval.models.settings import Price

_BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"


def usage_of(bill: Bill, price: Price | None, base_url: str | None) -> Usage:
    """One model without a price makes the cost unknown."""
    used = [(model, tokens) for model, tokens in (*bill.requests, *_not_logged(bill)) if any(tokens)]
    parts = [
        prices.priced(tokens, prices.own_tariff(price) if price else _list_tariff(model, base_url))
        for model, tokens in used
    ]
    stated = None if price else bill.stated_usd
    if not parts:
        return Usage(cost_usd=stated or None)
    costs, billed = [part.cost_usd for part in parts], [part.billed_usd for part in parts]
    # The program's own figure includes cache discounts, if there were any.
    is_list_price = stated and not any(tokens.cache_read or tokens.cache_write for _, tokens in used)
    return Usage(
        sum(part.input_tokens or 0 for part in parts),
        sum(part.output_tokens or 0 for part in parts),
        stated if is_list_price else _sum(costs),
        _sum(billed) if stated is None else stated,
    )


def _list_tariff(model: str, base_url: str | None) -> prices.Tariff | None:
    """A name such as `eu.anthropic.claude-haiku-5-5` is only in Bedrock's list."""
    return prices.list_tariff(model, _BEDROCK if "anthropic." in model else base_url)


def _sum(dollars: list[float | None]) -> float | None:
    return None if None in dollars else sum(filter(None, dollars), 0.0)


def _not_logged(bill: Bill) -> Iterator[tuple[str, Tokens]]:
    for model, total in bill.totals.items():
        logged = [tokens for name, tokens in bill.requests if name == model]
        rest = Tokens(*(max(0, whole - sum(parts)) for whole, *parts in zip(total, *logged, strict=True)))
        yield model, rest._replace(input=max(rest.input, rest.cache_read + rest.cache_write))
