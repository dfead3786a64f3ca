"""Which part of the cost grew, by the trials' model calls."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from statistics import fmean

from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.transcript import ModelCall, ToolCall, Usage
from agent_eval.core.trial import CaseKey, Pair, Trial

_MOST_PAIRS = 200
_CHARACTERS_PER_TOKEN = 4
# A cause is named if it raises the cost by this factor, and has this share of the largest one's effect.
_LEAST_FACTOR = 1.03
_LEAST_SHARE = 0.3


def with_cost_causes(finding: Finding, history: Mapping[CaseKey, Sequence[Pair]]) -> Finding:
    if finding.gate != "cost":
        return finding
    cases = [
        [pair for pair in pairs if pair.base.summary and pair.head.summary and not pair.base.remembered]
        for key, pairs in history.items()
        if key.suite == finding.suite and finding.case in (None, key.id)
    ]
    each = max(1, _MOST_PAIRS // max(1, len(cases)))
    pairs = [pair for own in cases for pair in own[:each]][:_MOST_PAIRS]
    base, head = (_Profile([pair[side] for pair in pairs]) for side in (0, 1))
    if not (base.sizes and head.sizes):
        return finding
    causes = sorted((cause for cause in _causes(base, head) if cause[0] >= _LEAST_FACTOR), reverse=True)
    named = [said for factor, said in causes if math.log(factor) >= _LEAST_SHARE * math.log(causes[0][0])]
    return finding.model_copy(update={"message": " ".join([finding.message, *named])})


class _Profile:
    """One side's means: for each trial, and for each call in a conversation."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        calls: list[ModelCall] = []
        self.results: dict[str, list[int]] = defaultdict(list)
        """The length of each result, by its tool."""
        for transcript in (trial.transcript.load() for trial in trials if trial.transcript):
            for event in transcript.events:
                if isinstance(event, ModelCall):
                    calls.append(event)
                elif isinstance(event, ToolCall) and event.result is not None:
                    self.results[event.name].append(len(event.result))
        self.models = sorted({call.model for call in calls})
        self.calls = len(calls) / max(1, len(trials))
        self.sizes = list(
            map(fmean, zip(*(astuple(call.request) for call in calls if call.request), strict=True))
        )
        usage = Usage.total(call.usage for call in calls)
        self.output_tokens = (usage.output_tokens or 0) / max(1, len(calls))
        self.usd_per_token = (usage.cost_usd or 0) / (usage.tokens or 1)

    def result_length(self, tool: str) -> float:
        return fmean(self.results.get(tool) or [0])


def _causes(base: _Profile, head: _Profile) -> Iterator[tuple[float, str]]:
    """Each with an estimate of the factor by which it alone raises the cost."""
    if base.models != head.models and base.usd_per_token:
        said = f"Head calls {text.names(head.models)}, where base calls {text.names(base.models)}."
        yield head.usd_per_token / base.usd_per_token, said
    yield (
        head.calls / base.calls,
        f"The model calls in a trial rose from {base.calls:.3g} to {head.calls:.3g}.",
    )
    whole = max(1, sum(base.sizes) + base.output_tokens * _CHARACTERS_PER_TOKEN)
    system, tools, messages, results = (
        1 + (new - old) / whole for old, new in zip(base.sizes, head.sizes, strict=True)
    )

    def grew(what: str, old: float, new: float, unit: str = "characters") -> str:
        return f"{what} grew from {old:,.0f} to {new:,.0f} {unit}."

    yield system, grew("The system prompt", base.sizes[0], head.sizes[0])
    yield tools, grew("The tools' definitions", base.sizes[1], head.sizes[1])
    # More calls make each request longer by themselves.
    if head.calls < base.calls * _LEAST_FACTOR:
        yield messages, grew("The messages in a request", base.sizes[2], head.sizes[2])
    if tool := max(
        head.results, key=lambda name: head.result_length(name) - base.result_length(name), default=""
    ):
        old, new = base.result_length(tool), head.result_length(tool)
        if tool not in base.results:
            yield results, f"Only head calls {text.name(tool)}, whose result has {new:,.0f} characters."
        elif new >= old * _LEAST_FACTOR:
            yield results, grew(f"The result of {text.name(tool)}", old, new)
    output = 1 + (head.output_tokens - base.output_tokens) * _CHARACTERS_PER_TOKEN / whole
    yield output, grew("The model's output", base.output_tokens, head.output_tokens, "tokens a call")
