"""Runs the search for the cases that regressed, and puts what it finds on their findings."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from statistics import fmean

from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Blame, Finding
from agent_eval.core.results import Measurement
from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.plan.plan import Plan
from agent_eval.run.blame.pieces import AGENT, Pieces
from agent_eval.run.blame.search import Search, Subset, Tally, Undetermined
from agent_eval.run.sampling.comparison import Comparison
from agent_eval.run.stored.identity import files_key
from agent_eval.run.trials.suite_runner import Job, SuiteRunner
from agent_eval.run.trials.trial_runner import TrialRunner

MOST_CASES = 3
# Trials can cost more than the mean so far.
SPEND_MARGIN = 2
_PLACE = {"path", "line", "diff"}

_Fields = dict[str, object]


def with_blame(
    measurement: Measurement, plan: Plan, comparison: Comparison, config_path: str
) -> list[Finding]:
    """The same findings in other places, so the verdict stands whatever happens here."""
    regressed = {case.key for case in measurement.cases if case.status == "regressed"}

    def case_of(finding: Finding) -> CaseKey | None:
        key = CaseKey(finding.suite, finding.case or "")
        is_open = finding.gate in ("critical", "regression") and not finding.accepted
        return key if is_open and key in regressed else None

    critical_first = sorted(measurement.findings, key=lambda finding: finding.gate != "critical")
    keys = list(dict.fromkeys(filter(None, map(case_of, critical_first))))
    updates: dict[CaseKey | None, _Fields] = {}
    first_places: dict[str | None, _Fields] = {}
    for key in keys[:MOST_CASES]:
        updates[key] = blamed = blame_case(key, plan, comparison, config_path)
        if place := {name: blamed[name] for name in _PLACE & blamed.keys()}:
            first_places.setdefault(key.suite, place)
    # The other cases get no search. What broke the first one is their likeliest cause.
    updates |= {key: first_places.get(key.suite, {}) for key in keys[MOST_CASES:]}
    return [finding.model_copy(update=updates.get(case_of(finding))) for finding in measurement.findings]


def blame_case(key: CaseKey, plan: Plan, comparison: Comparison, config_path: str) -> _Fields:
    """For the case's findings: their `blame`, and the place of its first culprit. Empty without a search."""
    suite = next(suite for suite in comparison.suites if key in suite.cases)
    if not suite.suite.config.blame or suite.session.stopping.is_set():
        return {}
    selection = next(each for each in plan.selections if each.suite is suite.suite)
    pieces = Pieces(plan.sides, selection, config_path)
    if not pieces.several:
        return {}
    blame = _CaseSearch(key, pieces, suite, comparison).blame()
    place = blame.culprits[0].model_dump(include=_PLACE) if blame.culprits else {}
    return {"blame": blame, **place}


class _CaseSearch:
    def __init__(self, key: CaseKey, pieces: Pieces, suite: SuiteRunner, comparison: Comparison) -> None:
        self._key, self._pieces, self._suite, self._comparison = key, pieces, suite, comparison
        self._is_good, self._verb = _like_base(comparison.fresh(key))
        base, head = map(self._tally, zip(*comparison.fresh(key), strict=True))
        self._search = Search(len(pieces.all), base, head, self._draw)
        self._runners: dict[Subset, TrialRunner] = {}
        self._open = ExitStack()

    def blame(self) -> Blame:
        try:
            with self._open:
                causes = self._search.causes()
                evidence = self._evidence(causes)
        except (Undetermined, FatalError, OSError) as why:
            return Blame(evidence=f"undetermined, as {str(why).rstrip('.')}.", calls=self._search.calls)
        culprits = [
            self._pieces.culprit(self._pieces.all[index]) for cause in causes for index in sorted(cause)
        ]
        return Blame(culprits=culprits, evidence=evidence, calls=self._search.calls)

    def _tally(self, trials: Sequence[Trial]) -> Tally:
        completed = [trial for trial in trials if trial.error is None]
        return Tally(sum(map(self._is_good, completed)), len(completed))

    def _draw(self, subset: Subset, count: int) -> list[bool | None]:
        suite = self._suite
        spend, calls = suite.session.spend, len(suite.session.agent_calls)
        if calls and not spend.allows(SPEND_MARGIN * count / calls):
            raise Undetermined("more trials could have reached `max_spend_usd`")
        pieces = [self._pieces.all[index] for index in subset]
        tree, heads_agent = self._pieces.applied(pieces), AGENT in pieces
        if subset not in self._runners:
            self._runners[subset] = self._open.enter_context(
                suite.variant(tree, suite.suite.agents[heads_agent])
            )
        # The search draws again by itself, within its own limit of calls.
        job = Job(suite.cases[self._key], self._runners[subset])
        sampler, side = self._comparison.sampler, f"{files_key(tree)}:{heads_agent}"
        trials = sampler.fill(suite, {sampler.next_slot(self._key, side): job for _ in range(count)})
        return [None if trial.error is not None else self._is_good(trial) for trial in trials]

    def _evidence(self, causes: list[Subset]) -> str:
        tallies, hunks = self._search.tallies, frozenset().union(*causes)
        without = tallies[self._search.everything - hunks]
        alone = ", and ".join(f"{tallies[cause].good} of {tallies[cause].trials}" for cause in causes)
        if len(hunks) == 1:
            which, them = "this hunk alone", "it"
        elif len(causes) == 1:
            which, them = f"these {len(hunks)} hunks together", "them"
        else:
            which, them = f"each of {len(causes)} causes alone", "them"
        rest = f"{without.good} of {without.trials}" if without.trials else "the agent does not run"
        return f"with {which}: {alone} {self._verb}; without {them}: {rest}."


def _like_base(pairs: Sequence[Pair]) -> tuple[Callable[[Trial], bool], str]:
    """Tells a trial like base's from one like head's. Base need not pass every check."""

    def worth(trial: Trial) -> float:
        return trial.score + trial.passed

    sides = [[trial for trial in side if trial.error is None] for side in zip(*pairs, strict=True)]
    middle = fmean(fmean(map(worth, side)) for side in sides)
    is_passing = all((worth(trial) > middle) == trial.passed for side in sides for trial in side)
    return (lambda trial: worth(trial) > middle), "pass" if is_passing else "score as on base"
