"""How a side's trials ended, in a few lines of text."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby
from os.path import commonprefix
from typing import NamedTuple

from agent_eval.core import text
from agent_eval.core.crashes import signature
from agent_eval.core.results import Outcome
from agent_eval.core.transcript import Transcript
from agent_eval.core.turns import spoken
from agent_eval.report import diff, wording

_MOST_KINDS = 6
_MOST_SEQUENCES = 3
_MOST_ANSWERS = 3
_MOST_WAYS = 3
_MOST_CHECKS = 3
_FIRST_TOOLS, _LAST_TOOLS = 2, 5


class _Ending(NamedTuple):
    outcome: Outcome
    kind: Hashable
    heading: str
    parts: dict[str, str]
    tools: tuple[str, ...] = ()
    answer: str | None = None


def lines(outcomes: list[Outcome]) -> Iterator[str]:
    """A model words each answer differently, so trials are grouped by failed checks and then by tools."""
    commonest_first = sorted(outcomes, key=lambda outcome: -outcome.count)
    kinds = _grouped(map(_ending, commonest_first), lambda ending: ending.kind)
    for alike in kinds[:_MOST_KINDS]:
        similar = ", or similar" if len({ending.heading for ending in alike}) > 1 else ""
        yield text.one_line(f"{_trials(alike):,} {alike[0].heading}{similar}")
        if alike[0].answer is None:
            yield from (f"  {text.one_line(line)}" for line in _ways(alike))
            continue
        sequences = _grouped(alike, lambda ending: ending.tools)
        for same in sequences[:_MOST_SEQUENCES]:
            yield from (f"  {text.one_line(line)}" for line in _sequence(same, counted=len(sequences) > 1))
        if rest := sequences[_MOST_SEQUENCES:]:
            yield f"  {sum(map(_trials, rest)):,} after other tool calls"
    if rest := kinds[_MOST_KINDS:]:
        yield f"… and {text.count(sum(map(_trials, rest)), 'more trial')}"


def _ending(outcome: Outcome) -> _Ending:
    whole = outcome.transcript.load() if outcome.transcript else Transcript()
    parts = {} if outcome.passed else dict(_parts(outcome, whole))
    if outcome.error is not None:
        heading = f"errored: {wording.error_in_short(outcome.error)}"
        return _Ending(outcome, signature(outcome.error), heading, parts)
    failed = [grade for grade in outcome.grades if not grade.passed]
    if whole.gave_up:
        heading = f"gave up: {_short(whole.gave_up)}"
    elif failed:
        checks = text.listed([_short(grade.check) for grade in failed], _MOST_CHECKS)
        heading = f"failed {checks}: {''.join(diff.excerpt(failed[0].reason.strip())[:1])}".rstrip(": ")
    else:
        heading = "passed" if outcome.passed else "failed"
    kind = heading if whole.gave_up else (outcome.passed, *(grade.passed for grade in outcome.grades))
    tools = tuple(call.name for call in whole.seen_calls)
    return _Ending(outcome, kind, heading, parts, tools, _short(whole.answer))


def _parts(outcome: Outcome, whole: Transcript) -> Iterator[tuple[str, str]]:
    """What can tell two failures apart besides the answer. The likelier causes come first."""
    calls = {f"{_short(call.name)} (call {n})": call for n, call in enumerate(whole.seen_calls, 1)}
    yield "the error", outcome.error or ""
    yield from ((f"the result of {name}", call.result or "") for name, call in calls.items())
    yield from ((f"the reason of {_short(g.check)}", g.reason) for g in outcome.grades if not g.passed)
    yield from ((f"the arguments of {name}", wording.arguments(call)) for name, call in calls.items())
    yield from ((f"the {said.role}'s turn {said.turn}", said.text) for said in list(spoken(whole))[:-1])
    yield from ((f"the file {_short(file.path)}", file.text or "") for file in whole.files_written or ())


def _grouped(endings: Iterable[_Ending], key: Callable[[_Ending], Hashable]) -> list[list[_Ending]]:
    groups = defaultdict(list)
    for ending in endings:
        groups[key(ending)].append(ending)
    return sorted(groups.values(), key=_trials, reverse=True)


def _trials(endings: list[_Ending]) -> int:
    return sum(ending.outcome.count for ending in endings)


def _sequence(same: list[_Ending], *, counted: bool) -> Iterator[str]:
    if same[0].tools or counted:
        yield f"{f'{_trials(same):,} ' if counted else ''}after {_tools(same[0].tools) or 'no tool call'}"
    indent, answers = "  " * counted, _grouped(same, lambda ending: ending.answer)
    if len(answers) > _MOST_ANSWERS:
        yield f"{indent}one of the answers: {answers[0][0].answer}"
    elif len(answers) > 1:
        yield from (f"{indent}{_trials(alike):,} answered: {alike[0].answer}" for alike in answers)
    elif same[0].answer:
        yield f"{indent}answer: {same[0].answer}"
    yield from (indent + line for line in _ways(same))


def _ways(same: list[_Ending]) -> Iterator[str]:
    """Names the parts in which these trials differ, and counts the commonest values of one."""
    names = dict.fromkeys(name for ending in same for name in ending.parts)
    splits = {name: _split(same, name) for name in names}
    differing = [name for name in names if len(splits[name]) > 1]
    if not differing:
        return
    # A part that never repeats is mostly wording or an id.
    name = min(differing, key=lambda name: len(splits[name]) == _trials(same))
    differing.remove(name)
    yield f"{len(splits[name]):,} ways, by {name}:"
    ways = splits[name].most_common()
    shared = commonprefix(list(splits[name]))  # noqa: RUF071 (these are no paths)
    start = max(0, len(shared) - diff.WIDTH // 2)
    for value, trials in ways[:_MOST_WAYS]:
        shown = " ".join(value[start : start + diff.WIDTH].split()) or "(none)"
        yield f"  {trials:,} × {'… ' * (start > 0)}{shown}{' …' * (len(value) > start + diff.WIDTH)}"
    if rest := ways[_MOST_WAYS:]:
        yield f"  {sum(trials for _, trials in rest):,} in {text.count(len(rest), 'other way')}"
    if differing:
        yield f"they also differ in {text.listed(differing, _MOST_WAYS)}"


def _split(same: list[_Ending], part: str) -> Counter[str]:
    trials = Counter[str]()
    for ending in same:
        trials[ending.parts.get(part, "")] += ending.outcome.count
    return trials


def _tools(tools: tuple[str, ...]) -> str:
    runs = [(_short(name), len(list(calls))) for name, calls in groupby(tools)]
    names = [name if times == 1 else f"{name} ({times:,} times)" for name, times in runs]
    if len(names) > _FIRST_TOOLS + _LAST_TOOLS + 1:
        names[_FIRST_TOOLS:-_LAST_TOOLS] = ["…"]
    return " → ".join(names)


def _short(content: str) -> str:
    return text.clip(content.strip(), diff.WIDTH)
