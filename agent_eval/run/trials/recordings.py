"""Keeps the recordings of base's trials, and runs a trial on one.

A recording's key is its digest, and is held only by the trial that made it. So a recording is believed
exactly where that trial is, and one that was changed afterwards reads as missing."""

import base64
import lzma
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pydantic import TypeAdapter

from agent_eval.core.keys import key_of
from agent_eval.core.text import names
from agent_eval.core.transcript import MessageEvent, ModelCall
from agent_eval.core.trial import Trial
from agent_eval.models import replay
from agent_eval.models.comparable import Varying, dates, each_text
from agent_eval.models.replay import Recorded, Replay
from agent_eval.plan.plan import Plan
from agent_eval.plan.selection import Selection
from agent_eval.repo.tree import Sides
from agent_eval.runtime.session import Session
from agent_eval.runtime.store import LIFETIME_S, Store, Table

MOST_STORED_BYTES = 256 << 20

_TABLE = "recordings"
_PHRASE = re.compile(r"[^\s\"'`][^\n\"'`]{5,}[^\s\"'`]")


class Recordings:
    def __init__(self, session: Session, plan: Plan) -> None:
        self._session = session
        self._written = _dates_in_the_change(plan) if session.store.cache else ()
        self._table = session.store.table(_TABLE, str)
        self._table.trim(MOST_STORED_BYTES)

    def run(self, earlier: Trial | None, keep: bool, trial_of: Callable[[], Trial]) -> Trial:
        """Replays `earlier` for as long as the requests are the same."""
        session, recorded = self._session, _read(self._table, earlier) if earlier else None
        keep &= session.store.cache is not None
        if not (recorded or keep):
            return trial_of()
        own = Replay(recorded, Varying(session.scratch, written=self._written), session.secrets)
        token = replay.current.set(own)
        try:
            trial = trial_of()
        finally:
            replay.current.reset(token)
        if trial.error is None and own.recorded and own.recorded.exchanges:
            own.recorded.ending = _ending(trial, own.varying)
            is_alike = recorded is not None and own.is_the_same and recorded.ending == own.recorded.ending
            trial = replace(trial, unchanged=is_alike, recording=self._put(own.recorded) if keep else None)
        return replace(trial, replayed=own.replayed > 0, went_live=recorded is not None and own.is_live)

    def never_repeating(self, trials: Sequence[Trial]) -> str | None:
        """What differs, if the first and the last recording of one case start with other requests."""
        trials = [trial for trial in trials if trial.recording]
        if len(trials) < 2:
            return None
        first, last = _read(self._table, trials[0]), _read(self._table, trials[-1])
        # Calls that run at once are recorded in any order.
        if not (first and last) or any(first.exchanges[0].request == each.request for each in last.exchanges):
            return None
        return replay.difference(first.exchanges[0].new_lines, last.exchanges[0].new_lines)

    def notes(self, cases: Mapping[str, Sequence[Trial]]) -> list[str]:
        """For base's trials, by the id of their case."""
        found = {
            case: shown
            for case, trials in cases.items()
            if (shown := self.never_repeating(trials)) is not None
        }
        if not found:
            return []
        lines = next(iter(found.values())).replace("`", "'").splitlines()[:4]
        return [
            f"The requests of {names(list(found), 3)} never repeat, so no recording can answer them. "
            f"Between two trials of base, this differs: {' '.join(f'`{line}`' for line in lines)}"
        ]

    def _put(self, recorded: Recorded) -> str | None:
        # Text that is not valid Unicode cannot be written.
        with suppress(ValueError):
            text = base64.b64encode(lzma.compress(_adapter().dump_json(recorded), preset=1)).decode()
            self._table.put(key := key_of(text), text)
            return key
        return None


def likely_free(
    selection: Selection, sides: Sides, store: Store, cases: Mapping[str, Sequence[Trial]]
) -> list[str]:
    """A forecast for `plan`: the recorded cases whose requests hold no text of what changed."""
    if selection.changes_listing:
        return []
    phrases: set[str] = set()
    for change in selection.changes:
        old, new = (set(_PHRASE.findall(tree.text(change.path) or "")) for tree in sides)
        # A model gets prose whole, and of code at most some strings.
        phrases |= old if change.path.endswith((".md", ".txt")) else old - new
    table, free = store.table(_TABLE, str), []
    for case, trials in cases.items():
        if trials and (recorded := _read(table, trials[-1])):
            sent = "\n".join(line for each in recorded.exchanges for line in each.new_lines)
            if not any(phrase in sent for phrase in phrases):
                free.append(case)
    return free


def _read(table: Table[str], trial: Trial) -> Recorded | None:
    with suppress(ValueError, lzma.LZMAError):
        if trial.recording and (text := table.get(trial.recording)) and key_of(text) == trial.recording:
            recorded = _adapter().validate_json(lzma.decompress(base64.b64decode(text)))
            # The model behind a name may change, so replies do not pass from base to base for ever.
            return recorded if time.time() - recorded.time <= LIFETIME_S else None
    return None


def _dates_in_the_change(plan: Plan) -> set[str]:
    """Today's date is not left out where the change itself writes it."""
    base, head = plan.sides
    paths = [each.path for each in plan.changes if each.is_behaviour and each.path in head.entries]
    texts = [(base.read(path, 1 << 20) or b"", head.read(path, 1 << 20) or b"") for path in paths]
    return {
        day
        for day in dates().values()
        if any(old.count(day.encode()) != new.count(day.encode()) for old, new in texts)
    }


def _ending(trial: Trial, varying: Varying) -> str:
    assert trial.transcript and trial.summary
    transcript = trial.transcript.load()
    # Calls that run at once are logged in any order.
    calls = sorted(
        ascii(each_text([each.name, each.args, each.outcome], varying.steady))
        for each in transcript.seen_calls
    )
    grades = [(grade.check, grade.passed) for grade in trial.grades]
    messages = (each for each in transcript.events if isinstance(each, MessageEvent) and not each.parent)
    said = [varying.steady(each.text) for each in messages if each.origin == "agent"]
    # A server may give no token counts.
    used = transcript.usage.tokens, sum(isinstance(each, ModelCall) for each in transcript.events)
    return key_of(calls, ascii(said), grades, used, sorted(trial.summary.exercised))


@cache
def _adapter() -> TypeAdapter[Recorded]:
    return TypeAdapter(Recorded)
