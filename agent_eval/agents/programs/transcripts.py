"""Makes one transcript of what a program logged and of the model calls that the gateway saw."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from agent_eval.agents.agent import Task
from agent_eval.agents.events import events_of
from agent_eval.agents.programs.files import SideFiles
from agent_eval.agents.programs.log import Bill, LoggedRequest, ProgramLog, relative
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
from agent_eval.gateway.recording import Recording
from agent_eval.models import prices
from agent_eval.models.conversation import Tokens
from agent_eval.models.settings import Price

if TYPE_CHECKING:
    from agent_eval.agents.programs.settings import ProgramSettings

_BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"


class ProgramRun(NamedTuple):
    log: ProgramLog
    usage: Usage
    latency_ms: float
    events: list[Seen]
    """The log's, with model calls in place of its marks."""
    is_recorded: bool
    """Whether the model calls and their cost are the gateway's."""


def run_of(
    log: ProgramLog, elapsed_ms: float, recording: Recording | None, settings: "ProgramSettings"
) -> ProgramRun:
    price, base_url = settings.price, settings.base_url
    seen = recording.model_calls() if recording else []
    is_recorded = bool(recording and recording.events())
    placed = _placed(seen, [event for event in log.events if isinstance(event, LoggedRequest)])
    events: list[Seen] = []
    for event in log.events:
        if not isinstance(event, LoggedRequest):
            events.append(event)
        elif is_recorded:
            events += next(placed)
        else:
            usage = _request_usage(event.model, event.tokens, price, base_url)
            events.append(ModelCall(event.model, usage, parent=event.parent))
    events += next(placed) if is_recorded else []
    if not (recording and is_recorded):
        return ProgramRun(log, usage_of(log.bill, price, base_url), elapsed_ms, events, False)
    usage = recording.usage(usage_of(log.bill, price, base_url).cost_usd)
    return ProgramRun(log, usage, max(0, elapsed_ms - recording.waited_s() * 1000), events, True)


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


def transcript_of(run: ProgramRun, task: Task, files: SideFiles) -> Transcript:
    assert task.workspace
    log, folder = run.log, str(task.workspace.folder)
    for call in log.calls:
        call.args, call.result = relative(call.args, folder), relative(call.result, folder)
    skills, read = files.reached(log, log.calls)
    events: list[Seen] = [*_loaded_by(None, skills)]
    for event in run.events:
        events += [event, *(_loaded_by(event, skills) if isinstance(event, SeenCall) else ())]
    said = [event.text for event in events if isinstance(event, MessageEvent) and event.parent is None]
    if log.answer is not None and log.answer.strip() != (said[-1].strip() if said else ""):
        events.append(MessageEvent("assistant", log.answer))
    logged_tokens = sum(event.usage.tokens or 0 for event in events if isinstance(event, ModelCall))
    missing: dict[Unobserved, bool] = {
        "model_calls": not run.is_recorded and (not log.has_log or logged_tokens < (run.usage.tokens or 0)),
        "tool_calls": log.hides_calls or log.hides_denials,
        "skills": log.hides_calls,
    }
    knows_files = log.has_log and not log.hides_calls
    return Transcript(
        events_of(task, events),
        run.latency_ms,
        tuple(kind for kind in missing if missing[kind]),
        run.usage,
        log.gave_up,
        files_read=tuple(path for path in read if path not in task.files) if knows_files else None,
        names_only=tuple(log.names_only),
        broken_plugins=tuple(log.broken_plugins),
        failed_hooks=tuple(
            replace(each, command=relative(each.command, folder), output=relative(each.output, folder))
            for each in log.failed_hooks
        ),
        aborted_load=log.aborted_load,
        fakes=task.fakes.names,
    )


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
