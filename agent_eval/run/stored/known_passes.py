"""The judge's passes, kept so that screening does not pay twice for the same transcript.

A failure is never reused: one slip of the judge would count as many failed trials."""

import threading
from collections.abc import Callable
from functools import partial

from agent_eval.checks.judge import Judgement
from agent_eval.checks.questions import Reuse
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.keys import key_of
from agent_eval.runtime.session import Session


class KnownPasses:
    def __init__(self, session: Session) -> None:
        """The store is read now, before any code of the pull request's agent runs."""
        self._table, self._secrets = session.store.table("judge-passes", list[str]), session.secrets
        self._reasons = {key: found for key in self._table.stored_keys() if (found := self._table.get(key))}
        """For each criterion of a question. Empty if the first answer was anything but a pass."""
        self._stored = set(self._reasons)
        self._locks: dict[str, threading.Lock] = {}

    def reuse(self, suite: EffectiveSuite, *, on_base: bool) -> Reuse:
        """Only base's passes outlast the run, or a pull request could try until it got a lasting one."""
        return partial(self._answer, suite.config.judge, on_base)

    def _answer(
        self, judge: object, on_base: bool, question: object, ask: Callable[[], list[Judgement]]
    ) -> list[Judgement]:
        key = key_of(judge, ascii(question))
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._reasons:
                self._reasons[key] = []
                judgements = ask()
                if not all(each.passed for each in judgements):
                    return judgements
                self._reasons[key] = [self._secrets.mask(each.reason) for each in judgements]
            if (reasons := self._reasons[key]) and on_base and key not in self._stored:
                self._stored.add(key)
                self._table.put(key, reasons)
        return [Judgement(True, reason) for reason in reasons] if reasons else ask()
