"""A conversation's transcript, made from those of its turns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from agent_eval.core.transcript import Event, MessageEvent, Reads, SkillLoad, Transcript, Usage

T = TypeVar("T")


def joined(turns: Sequence[Transcript]) -> Transcript:
    """What one turn could not observe is unknown for the whole."""
    files = [turn.files_read for turn in turns if turn.files_read is not None]
    is_reported = any(turn.reported_usage for turn in turns)
    return replace(
        turns[-1],
        events=tuple(_with_each_skill_once(turns)),
        latency_ms=sum(turn.latency_ms for turn in turns),
        unobserved=_union(turn.unobserved for turn in turns),
        reported_usage=Usage.total(turn.usage for turn in turns) if is_reported else None,
        files_read=_union(files) if len(files) == len(turns) else None,
        reads=_all_reads([turn.reads for turn in turns if turn.reads]),
        names_only=_union(turn.names_only for turn in turns),
        broken_plugins=_union(turn.broken_plugins for turn in turns),
    )


def spoken(transcript: Transcript) -> list[MessageEvent]:
    """The messages that a user sees."""
    messages = (event for event in transcript.events if isinstance(event, MessageEvent))
    return [m for m in messages if m.parent is None and m.role != "system" and m.origin != "model"]


def _with_each_skill_once(turns: Sequence[Transcript]) -> Iterator[Event]:
    loaded: set[str] = set()
    for event in chain.from_iterable(turn.events for turn in turns):
        if not isinstance(event, SkillLoad):
            yield event
        elif event.skill not in loaded:
            loaded.add(event.skill)
            yield event


def _all_reads(reads: Sequence[Reads]) -> Reads | None:
    if not reads:
        return None
    return replace(
        reads[0],
        trial=tuple(sorted(_union(each.trial for each in reads))),
        used_setup=any(each.used_setup for each in reads),
        through_setup=tuple(sorted(set.intersection(*(set(each.through_setup) for each in reads)))),
        setup_key=",".join(sorted({each.setup_key for each in reads})),
    )


def _union(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(groups)))
