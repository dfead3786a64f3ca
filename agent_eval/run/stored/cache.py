"""Keeps finished trials in a folder, so that running the same comparison again costs nothing."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import count, takewhile
from pathlib import Path

from pydantic import BaseModel, ValidationError

from agent_eval.config.suites import EffectiveCase
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.run.stored.store import REMEMBERED, Slot, digest, files_digest
from agent_eval.run.trials.suite_runner import SuiteRunner

LIFETIME_S = 7 * 86_400

_SUFFIX = ".trials.jsonl"
NO_EFFECT_ON_A_TRIAL = {"description", "tags", "critical", "trials", "weight", "paths", "known_failing"}


class _Line(BaseModel):
    number: int
    side: int | str
    stored_at: float
    trial: Trial


class Cache:
    """One file for each case and pair of sides. Its trials count as fresh, so they serve no other head.
    What base's trials may do for other heads is in `memory.py`."""

    def __init__(self, folder: Path, runners: Sequence[SuiteRunner]) -> None:
        self._folder = folder
        self._files = {
            key: folder / f"{name}{_SUFFIX}" for suite_runner in runners for key, name in _names(suite_runner)
        }
        self._trials: dict[Slot, Trial] = {}
        self._errored: dict[Slot, Trial] = {}
        self.failure: str | None = None
        """Why the folder could not be used. The run goes on without it."""
        with self._optional():
            open_folder(folder)
            remove_expired(folder, _SUFFIX)
        with self._optional():
            for key, file in self._files.items():
                for line in _read(file):
                    # Of two runs at once the first one counts, so that neither can replace a failure.
                    self._trials.setdefault(
                        Slot(key, line.number, line.side), replace(line.trial, reused=True)
                    )

    def get(self, slot: Slot) -> Trial | None:
        return self._trials.get(slot)

    def pin(self, key: CaseKey, remembered: Sequence[Trial]) -> Sequence[Trial]:
        """What the first run of this comparison remembered of the case, so that each takes the same path."""
        if not any(Slot(key, 0, side) in self._trials for side in (REMEMBERED, 0, 1)):
            for number, trial in enumerate(remembered):
                self._write(Slot(key, number, REMEMBERED), trial)
            return remembered
        held = takewhile(bool, (self.get(Slot(key, number, REMEMBERED)) for number in count()))
        return [replace(trial, reused=False) for trial in held if trial]

    def put(self, slot: Slot, trial: Trial) -> None:
        if trial.error is None:
            self._write(slot, trial)
        else:
            self._errored[slot] = trial

    def keep_errors(self, completed: Collection[CaseKey]) -> None:
        """Errors that were redrawn are results too: without them, a second run would not see that head
        errors more often. Those of a case that could not be completed are tried again."""
        for slot, trial in self._errored.items():
            if slot.key in completed:
                self._write(slot, trial)

    def _write(self, slot: Slot, trial: Trial) -> None:
        line = _Line(number=slot.number, side=slot.side, stored_at=time.time(), trial=trial)
        with self._optional(), self._files[slot.key].open("a", encoding="utf-8") as file:
            # The line break comes first, in case a crash cut the last line short.
            file.write(f"\n{line.model_dump_json()}")

    @contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = f"The cache `{self._folder}` could not be used in full: {error.strerror}."


def open_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")


def remove_expired(folder: Path, suffix: str, lifetime_s: float = LIFETIME_S) -> list[Path]:
    """Returns the files that are still valid. Another run may be removing the same ones."""
    valid = []
    for file in folder.glob(f"*{suffix}"):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > lifetime_s:
                file.unlink()
            else:
                valid.append(file)
    return valid


def _read(file: Path) -> Iterator[_Line]:
    for text in file.read_bytes().splitlines() if file.exists() else ():
        with suppress(ValidationError):
            line = _Line.model_validate_json(text)
            is_whole = line.trial.summary or line.trial.error is not None
            if is_whole and 0 <= time.time() - line.stored_at <= LIFETIME_S:
                yield line


def _names(suite_runner: SuiteRunner) -> Iterator[tuple[CaseKey, str]]:
    suite = suite_runner.suite
    passed_on = {name: os.environ.get(name) for agent in suite.agents for name in getattr(agent, "env", ())}
    scripts = {ascii(path): entry and entry[:2] for path, entry in suite.scripts.items()}
    launch = digest(suite.name, suite.agents, suite.config.judge, suite.config.timeout_s, scripts, passed_on)

    @cache
    def files(whole_tree: bool) -> list[str]:
        return [files_digest(runner.tree, runner.within_reach(whole_tree)) for runner in suite_runner.runners]

    def name(entry: EffectiveCase) -> str:
        case = entry.case
        whole_tree = any(check.needs_workspace or check.needs_judge for check in case.all_checks)
        asked = case.model_dump(exclude=NO_EFFECT_ON_A_TRIAL)
        return digest(launch, files(whole_tree), asked, entry.added_checks)

    return ((key, name(entry)) for key, entry in suite_runner.cases.items())
