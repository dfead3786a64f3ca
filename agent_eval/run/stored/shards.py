"""Spreads a run's trials over machines. Shards only run trials: the merge decides on all of them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding, Part
from agent_eval.core.keys import key_of
from agent_eval.core.options import ShardNumber
from agent_eval.core.text import listed
from agent_eval.core.transcript import Usage
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.plan.plan import Plan
from agent_eval.plan.selection import Selection
from agent_eval.repo.readers.document import read_saved
from agent_eval.run.stored.identity import RunKeys
from agent_eval.run.stored.slots import Slot, StoredTrial
from agent_eval.runtime.session import Session
from agent_eval.runtime.store import own_code

_SAME_RUN = "Run every shard and the merge on the same commits, with the same options and version."


class ShardCase(Part):
    large_fields: ClassVar = ("trials",)

    suite: str | None
    id: str
    trials: list[StoredTrial] = []


class Shard(Part):
    """What one shard hands to the merge. Only the same version of the program reads it."""

    large_fields: ClassVar = ("cases",)

    number: int = Field(ge=1, le=limits.SHARDS)
    of: int = Field(ge=1, le=limits.SHARDS)
    run: str
    """A digest of both sides' files and the planned cases."""
    assumed_usd: float = 0
    """What counted toward the cap beside the known cost."""
    cases: list[ShardCase]


class _ShardFile(Part):
    """The fields that the merge reads from a shard's JSON report."""

    mode: str = "run"
    findings: list[Finding] = []
    model_calls: int = 0
    replayed_calls: int = 0
    spend_usd: float | None = None
    shard: Shard | None = None


def cases_of(selections: Sequence[Selection], shard: ShardNumber) -> Iterator[Selection]:
    """One shard's cases. The shards take them in turn, so that each gets as many."""
    before = 0
    for selection in selections:
        first = (shard.number - 1 - before) % shard.of
        yield replace(selection, cases=selection.cases[first :: shard.of])
        before += len(selection.cases)


def make_shard(
    plan: Plan, shard: ShardNumber, keys: Sequence[CaseKey], trials: Mapping[Slot, Trial], assumed_usd: float
) -> Shard:
    cases = {key: ShardCase(suite=key.suite, id=key.id) for key in keys}
    for slot, trial in trials.items():
        cases[slot.key].trials.append(StoredTrial(slot=slot, trial=trial))
    return Shard(
        number=shard.number,
        of=shard.of,
        run=_identity(plan),
        assumed_usd=assumed_usd,
        cases=list(cases.values()),
    )


def merged_trials(paths: Sequence[Path], plan: Plan, session: Session) -> dict[Slot, Trial]:
    """Of all the shards of one run. Adds their calls and spend to the session's."""
    identity = _identity(plan)
    reports = {file: _read(file) for file in _files(paths)}
    # A folder may also hold an earlier merge's report.
    reports = {
        file: each for file, each in reports.items() if each.mode == "shard" or file in paths
    } or reports
    shards = {file: _shard_in(report, file, identity) for file, report in reports.items()}
    _require_each_once(shards)
    cases = (case for shard in shards.values() for case in shard.cases)
    trials = {each.slot: each.trial for case in cases for each in case.trials}
    session.agent_calls.extend(
        slot.key.id for slot, each in trials.items() if not (each.reused or each.remembered)
    )
    for report in reports.values():
        session.spend.charge(Usage(cost_usd=report.spend_usd))
        session.model_calls.extend(repeat("paid", report.model_calls))
        session.model_calls.extend(repeat("replayed", report.replayed_calls))
    assumed_usd = sum(shard.assumed_usd for shard in shards.values())
    session.spend.assume(assumed_usd, "The shards made calls whose cost is not known.")
    return trials


def _identity(plan: Plan) -> str:
    # A working tree may have gained other files, such as another shard's report.
    return key_of(RunKeys(plan, any_new_file=False).run, own_code())


def _files(paths: Sequence[Path]) -> list[Path]:
    files = [file for path in paths for file in (sorted(path.rglob("*.json")) if path.is_dir() else [path])]
    if not files:
        cause = "There is no shard's report here."
        raise FatalError(cause, fix="Check that the shards ran, and fetch their reports.", path=str(paths[0]))
    for file, times in Counter(files).items():
        if times > 1:
            raise FatalError("This shard is given twice.", fix="Name it once.", path=str(file))
    return files


def _read(file: Path) -> _ShardFile:
    fix = "Give `merge` the JSON report of each shard."
    return read_saved(
        _ShardFile, file, what="report", fix=fix, most_bytes=limits.SHARD_BYTES, to_shrink="Use more shards."
    )


def _shard_in(report: _ShardFile, file: Path, identity: str) -> Shard:
    if report.mode != "shard":
        raise FatalError("This is not a shard's report.", fix="Make it with `--shard I/N`.", path=str(file))
    if report.shard is None:
        why = next((finding.message for finding in report.findings if not finding.accepted), "")
        raise FatalError(f"This shard did not finish.\n{why}", fix="Run it again.", path=str(file))
    if report.shard.run != identity:
        raise FatalError("This shard is from another run.", fix=_SAME_RUN, path=str(file))
    return report.shard


def _require_each_once(shards: Mapping[Path, Shard]) -> None:
    of = next(iter(shards.values())).of
    seen: dict[int, Path] = {}
    for file, shard in shards.items():
        if shard.of != of:
            raise FatalError(
                f"This shard is one of {shard.of}, and another one of {of}.", fix=_SAME_RUN, path=str(file)
            )
        if seen.setdefault(shard.number, file) != file:
            cause = f"Shard {shard.number}/{of} is repeated: it is also in `{seen[shard.number]}`."
            raise FatalError(cause, fix="Keep one report of each shard.", path=str(file))
    if missing := [f"{number}/{of}" for number in range(1, of + 1) if number not in seen]:
        raise FatalError(f"Missing: shard {listed(missing)}.", fix="Run what is missing, then merge again.")
