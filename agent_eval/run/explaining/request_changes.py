"""What the model sees differently: the first request that differs between the sides."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from agent_eval.core.results import ChangedPart, RequestChange
from agent_eval.core.transcript import SentKind
from agent_eval.core.trial import CaseKey, Pair, Trial

_MOST_CASES, _MOST_TRIALS, _MOST_CHANGES, _MOST_PARTS = 50, 5, 3, 8
_MARGIN, _LONGEST = 200, 2_000
_SENTENCE_END = re.compile(r"(?<=\n)|(?<=[.!?] )|(?<=。)")

_Label = tuple[SentKind, str]


def request_changes(history: Mapping[CaseKey, Sequence[Pair]]) -> list[RequestChange]:
    """Most cases show the same change, so only a few distinct ones are kept, and one case is in memory at a
    time. The cases in which head offers a new tool come first."""
    differing = [key for key, pairs in history.items() if _may_differ(pairs)]
    new_tools = {key: tuple(sorted(_tools(history[key], 1) - _tools(history[key], 0))) for key in differing}
    # One case of each suite and each set of new tools, and then the rest.
    leading = {(key.suite, new_tools[key]): key for key in reversed(differing)}
    first = sorted(leading.values(), key=lambda key: not new_tools[key])
    found: dict[object, RequestChange] = {}
    for key in list(dict.fromkeys([*first, *differing]))[:_MOST_CASES]:
        if len(found) < _MOST_CHANGES and (change := _first_change(key, history[key])):
            edits = [(part.kind, part.name, *_edit(part)) for part in change.parts]
            found.setdefault(tuple(edits), change)
    return list(found.values())


def _may_differ(pairs: Sequence[Pair]) -> bool:
    base, head = (
        {summary.sent_digest for pair in pairs if (summary := pair[side].summary)} - {""} for side in (0, 1)
    )
    return bool(base and head) and base.isdisjoint(head)


def _tools(pairs: Sequence[Pair], side: int) -> set[str]:
    return {tool for pair in pairs if (summary := pair[side].summary) for tool in summary.offered_tools or ()}


def _edit(part: ChangedPart) -> tuple[frozenset[str], frozenset[str]]:
    old, new = (frozenset(_SENTENCE_END.split(text or "")) for text in (part.base, part.head))
    return old - new, new - old


class _Side:
    """One side's trials of a case. What only some of them sent is noise, as a clock or the model's choice."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._trials: list[dict[_Label, list[tuple[str, int]]]] = []
        stored = [trial.transcript for trial in trials if trial.summary and trial.transcript]
        for transcript in stored[:_MOST_TRIALS]:
            sentences: dict[_Label, list[tuple[str, int]]] = defaultdict(list)
            for part in transcript.load().sent:
                pieces = filter(None, _SENTENCE_END.split(f"{part.text}\n"))
                sentences[part.kind, part.name] += [(piece, part.request) for piece in pieces]
            if sentences:
                self._trials.append(sentences)
        self.labels = list(dict.fromkeys(label for trial in self._trials for label in trial))

    def noise(self, label: _Label) -> set[str]:
        sets = [{sentence for sentence, _ in trial.get(label, ())} for trial in self._trials]
        return set.union(*sets) - set.intersection(*sets)

    def always_has(self, label: _Label) -> bool:
        return all(label in trial for trial in self._trials)

    def requests(self, label: _Label, noise: set[str]) -> dict[int, list[str]]:
        """The sentences, by the number of the request that first had them."""
        found = defaultdict(list)
        for sentence, number in self._trials[0].get(label, ()):
            if sentence not in noise:
                found[number].append(sentence)
        return found


def _first_change(key: CaseKey, pairs: Sequence[Pair]) -> RequestChange | None:
    base, head = (_Side([pair[side] for pair in pairs]) for side in (0, 1))
    changed = list(_changed_parts(base, head)) if base.labels and head.labels else []
    if not changed:
        return None
    first = min(number for number, _ in changed)
    parts = [part for number, part in changed if number == first or part.is_new_tool]
    parts.sort(key=lambda part: (not part.is_new_tool, get_args(SentKind).index(part.kind)))
    return RequestChange(
        suite=key.suite,
        case=key.id,
        request=first,
        new_tools=[part.name for part in parts if part.is_new_tool],
        parts=parts[:_MOST_PARTS],
        more_parts=len(parts[_MOST_PARTS:]),
    )


def _changed_parts(base: _Side, head: _Side) -> Iterator[tuple[int, ChangedPart]]:
    """Each with the first request in which it differs."""
    for label in dict.fromkeys([*head.labels, *base.labels]):
        kind, name = label
        # Which tools it calls is the model's choice.
        if kind == "result" and not (base.always_has(label) and head.always_has(label)):
            continue
        noise = base.noise(label) | head.noise(label)
        sent = base.requests(label, noise), head.requests(label, noise)
        # Calls that run side by side, as guardrails do, arrive in any order.
        old, new = (
            [(each, at) for at, text in own.items() if text not in other.values() for each in text]
            for own, other in (sent, sent[::-1])
        )
        texts = [[sentence for sentence, _ in side] for side in (old, new)]
        if texts[0] != texts[1]:
            same = _shared(*texts)
            number = min(number for _, number in old[same : same + 1] + new[same : same + 1])
            before, after = ("".join(sentences).removesuffix("\n") for sentences in texts)
            start = max(0, _shared(before, after) - _MARGIN)
            end = max(0, _shared(before[start:][::-1], after[start:][::-1]) - _MARGIN)
            shown = [
                _excerpt(text, start, len(text) - end) if label in side.labels else None
                for text, side in ((before, base), (after, head))
            ]
            yield number, ChangedPart(kind=kind, name=name[:_MARGIN], base=shown[0], head=shown[1])


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of their common start."""
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _excerpt(text: str, start: int, end: int) -> str:
    end = min(end, start + _LONGEST)
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
