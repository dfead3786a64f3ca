"""The judge's passes, kept so that screening does not pay twice for the same transcript.

A failure is never reused: one slip of the judge would count as many failed trials."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from agent_eval.checks.judge import Judgement
from agent_eval.checks.questions import Reuse
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.masking import Secrets
from agent_eval.run.stored.cache import remove_expired
from agent_eval.run.stored.store import digest

_SUFFIX = ".judge-pass.json"


class KnownPasses:
    def __init__(self, folder: Path | None, secrets: Secrets) -> None:
        """The folder is read now, before any code of the pull request's agent runs."""
        self._folder, self._secrets = folder, secrets
        self._reasons: dict[str, list[str] | None] = {}
        """For each criterion of a question. None if the first answer was anything but a pass."""
        self._locks: dict[str, threading.Lock] = {}
        self._as_json = TypeAdapter(list[str])
        for file in remove_expired(folder, _SUFFIX) if folder else ():
            with suppress(OSError, ValidationError):
                if reasons := self._as_json.validate_json(file.read_bytes()):
                    self._reasons[file.name.removesuffix(_SUFFIX)] = reasons

    def reuse(self, suite: EffectiveSuite, *, on_base: bool) -> Reuse:
        """Only base's passes outlast the run, or a pull request could try until it got a lasting one."""
        return partial(self._answer, suite.config.judge, on_base)

    def _answer(
        self, judge: object, on_base: bool, question: object, ask: Callable[[], list[Judgement]]
    ) -> list[Judgement]:
        key = digest(judge, ascii(question))
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._reasons:
                self._reasons[key] = None
                judgements = ask()
                if not all(each.passed for each in judgements):
                    return judgements
                self._reasons[key] = [self._secrets.mask(each.reason) for each in judgements]
            if (reasons := self._reasons[key]) and on_base:
                self._keep(key, reasons)
        return [Judgement(True, reason) for reason in reasons] if reasons else ask()

    def _keep(self, key: str, reasons: list[str]) -> None:
        # The cache reports a folder that cannot be written.
        with suppress(OSError, ValueError):
            if self._folder and not (file := self._folder / f"{key}{_SUFFIX}").exists():
                file.write_bytes(self._as_json.dump_json(reasons))
