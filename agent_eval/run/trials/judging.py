"""What the judge is asked for a case: its criteria in each trial, and its examples once a run."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

from agent_eval.checks.judge import Judge
from agent_eval.checks.questions import MOST_CRITERIA, Criteria, Reuse, TrialJudge, grouped
from agent_eval.checks.record import record_of, shortened
from agent_eval.checks.rubric import Rubric, rubrics
from agent_eval.checks.text import shown
from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveCase
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import Transcript
from agent_eval.models import replay
from agent_eval.runtime.session import Session

# With one try, a good judge's rare slip would stop most runs of a suite that has many examples.
_EXAMPLE_TRIES = 2
_QUOTED_CHARACTERS = 200


class Example(NamedTuple):
    case: Case
    rubric: Rubric
    answer: str
    should_pass: bool

    @property
    def calls(self) -> int:
        return len(grouped(self.rubric.criteria, _group_size(self.case)))

    def __str__(self) -> str:
        answer = shown(shortened(self.answer, _QUOTED_CHARACTERS))
        return f"{answer}, an example that should {'pass' if self.should_pass else 'fail'}"


def examples_of(case: Case) -> Iterator[Example]:
    for rubric in rubrics(case.all_checks):
        yield from (Example(case, rubric, answer, True) for answer in rubric.examples.passing)
        yield from (Example(case, rubric, answer, False) for answer in rubric.examples.failing)


def judge_calls(entry: EffectiveCase) -> int:
    """For one trial's rubrics, if no pass is reused and each reply can be read. Examples are not counted."""
    groups, size = _groups(entry), _group_size(entry.case)
    in_replies = (check for reply in entry.case.replies for check in reply.checks)
    presets = (rubric for rubric in rubrics(entry.case.checks) if rubric.is_preset)
    return len(groups) + sum(len(grouped(each.criteria, size)) for each in (*rubrics(in_replies), *presets))


def _group_size(case: Case) -> int:
    """Several criteria in one call may be graded less carefully, which a critical case must not risk."""
    return 1 if case.critical else MOST_CRITERIA


def _groups(entry: EffectiveCase) -> list[Criteria]:
    """Criteria that the pull request adds go apart, or their words could sway the verdict on base's."""
    checks, size = entry.case.checks, _group_size(entry.case)
    scored = len(checks) - entry.added_checks
    own, added = (
        [text for rubric in rubrics(part) if not rubric.is_preset for text in rubric.criteria]
        for part in (checks[:scored], checks[scored:])
    )
    return grouped(own, size) + grouped((text for text in added if text not in own), size)


class Judging:
    """One suite's use of its judge. Many threads may call it at once."""

    def __init__(self, judge: Judge, timeout_s: float, session: Session) -> None:
        self._judge, self._timeout_s, self._session = judge, timeout_s, session
        self.requires_examples = True
        """Whether a wrong verdict on an example keeps the case from running."""
        self._mistakes: dict[str, str | None] = {}
        self._locks: dict[str, threading.Lock] = {}

    def for_trial(self, entry: EffectiveCase, reuse: Reuse | None = None) -> TrialJudge:
        """Raises TrialError if the judge gets one of the case's examples wrong."""
        own = replay.current.get()
        # It got them right when the recording was made. They are asked again if the trial goes live.
        if not (own and own.earlier) and (mistake := self.mistake_in(entry)):
            raise TrialError(mistake)
        return TrialJudge(self._judge, self._timeout_s, _group_size(entry.case), _groups(entry), reuse)

    def mistake_in(self, entry: EffectiveCase) -> str | None:
        """On the first example of the case that the judge gets wrong."""
        if not self.requires_examples:
            return None
        try:
            return next(filter(None, map(self._mistake_on, examples_of(entry.case))), None)
        except TrialError as error:
            return str(error)

    def grade(self, example: Example) -> tuple[bool, str]:
        """Always by a new call. The judge is not told that it is an example."""
        transcript = Transcript.of(example.answer, messages=example.case.input)
        judge = TrialJudge(self._judge, self._timeout_s, _group_size(example.case))
        found = judge.grade(example.rubric.criteria, record_of(transcript, self._session.secrets))
        return min(found.values(), key=lambda judgement: judgement.passed)

    def _mistake_on(self, example: Example) -> str | None:
        case = example.case
        key = repr((case.input, case.critical, example.rubric.criteria, example.answer, example.should_pass))
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._mistakes:
                self._mistakes[key] = self._find_mistake(example)
            return self._mistakes[key]

    def _find_mistake(self, example: Example) -> str | None:
        for _ in range(_EXAMPLE_TRIES):
            passed, reason = self.grade(example)
            if passed == example.should_pass:
                return None
        return (
            f"The judge {'passed' if passed else 'failed'} {example}. "
            f"It said {shown(shortened(reason, _QUOTED_CHARACTERS))}. "
            "Make the rubric clearer, or use a stronger `judge`."
        )
