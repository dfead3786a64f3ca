"""Makes one transcript of what a program logged and of the model calls that the gateway saw."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from agent_eval.agents.agent import Task
from agent_eval.agents.events import events_of
from agent_eval.agents.programs.files import SideFiles
from agent_eval.agents.programs.log import Bill, LoggedRequest, ProgramLog
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.core.transcript import (
    MessageEvent,
    ModelCall,
    Seen,
    SeenCall,
    SkillLoad,
    Transcript,
    Unobserved,
    Usage,
)
from agent_eval.models import prices
from agent_eval.models.conversation import Tokens
from agent_eval.models.settings import Price

if TYPE_CHECKING:
    from agent_eval.gateway.recording import Recording

_BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"


def transcript_of(
    log: ProgramLog, task: Task, files: SideFiles, settings: ProgramSettings, recording: "Recording | None"
) -> Transcript:
    """Without a `recording`, the model calls and their cost are by the program's own count."""
    usage, latency_ms = usage_of(log.bill, settings.price, settings.base_url), log.elapsed_ms
    if recording:
        usage = recording.usage(usage.cost_usd)
        latency_ms = max(0, latency_ms - recording.waited_s() * 1000)
    skills, read = files.reached(log, log.calls)
    events: list[Seen] = [*_loaded_by(None, skills)]
    for event in _with_model_calls(log, settings, recording):
        events += [event, *(_loaded_by(event, skills) if isinstance(event, SeenCall) else ())]
    said = [event.text for event in events if isinstance(event, MessageEvent) and event.parent is None]
    if log.answer is not None and log.answer.strip() != (said[-1].strip() if said else ""):
        events.append(MessageEvent("assistant", log.answer))
    logged_tokens = sum(event.usage.tokens or 0 for event in events if isinstance(event, ModelCall))
    missing: dict[Unobserved, bool] = {
        "model_calls": not recording and (not log.has_log or logged_tokens < (usage.tokens or 0)),
        "tool_calls": log.hides_calls or log.hides_denials,
        "skills": log.hides_calls,
    }
    knows_files = log.has_log and not log.hides_calls
    return Transcript(
        events_of(task, events),
        latency_ms,
        tuple(kind for kind in missing if missing[kind]),
        usage,
        log.gave_up,
        files_read=tuple(path for path in read if path not in task.files) if knows_files else None,
        names_only=tuple(log.names_only),
        broken_plugins=tuple(log.broken_plugins),
        failed_hooks=tuple(log.failed_hooks),
        aborted_load=log.aborted_load,
        fakes=task.fakes.names,
    )


def _with_model_calls(
    log: ProgramLog, settings: ProgramSettings, recording: "Recording | None"
) -> Iterator[Seen]:
    """The log's events, with model calls in place of its marks."""
    marks = [event for event in log.events if isinstance(event, LoggedRequest)]
    placed = _placed(recording.model_calls() if recording else [], marks)
    for event in log.events:
        if not isinstance(event, LoggedRequest):
            yield event
        elif recording:
            yield from next(placed)
        else:
            usage = _request_usage(event.model, event.tokens, settings.price, settings.base_url)
            yield ModelCall(event.model, usage, parent=event.parent)
    for rest in placed:
        yield from rest


def _placed(seen: Sequence[ModelCall], marks: Sequence[LoggedRequest]) -> Iterator[list[ModelCall]]:
    """The calls for each mark, and then the rest. One that the program did not log, as for a title or a
    summary, goes before the next that it did."""
    left: dict[tuple[int, int], deque[int]] = defaultdict(deque)
    for index, call in enumerate(seen):
        left[call.usage.input_tokens or 0, call.usage.output_tokens or 0].append(index)
    alike = (left[mark.tokens.input, mark.tokens.output] for mark in marks)
    found = [indices.popleft() if indices else None for indices in alike]
    unlogged = deque(sorted(index for indices in left.values() for index in indices))
    for mark, own in zip(marks, found, strict=True):
        calls = []
        while unlogged and own is not None and unlogged[0] < own:
            calls.append(seen[unlogged.popleft()])
        yield calls if own is None else [*calls, replace(seen[own], parent=mark.parent)]
    yield [seen[index] for index in unlogged]


def _loaded_by(call: SeenCall | None, skills: Mapping[str, SeenCall | None]) -> list[SkillLoad]:
    parent = call.parent if call else None
    return [SkillLoad(name, parent=parent) for name, loader in skills.items() if loader is call]


def usage_of(bill: Bill, price: Price | None, base_url: str | None) -> Usage:
    """By the program's own count, for calls that went around the gateway. One model without a price makes the
    cost unknown."""
    used = [(model, tokens) for model, tokens in (*bill.requests, *_not_logged(bill)) if any(tokens)]
    parts = [_request_usage(model, tokens, price, base_url) for model, tokens in used]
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


def _request_usage(model: str, tokens: Tokens, price: Price | None, base_url: str | None) -> Usage:
    tariff = prices.own_tariff(price) if price else _list_tariff(model, base_url)
    return prices.priced(tokens, tariff) if any(tokens) else Usage()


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
