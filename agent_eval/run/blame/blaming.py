"""Runs the search for the cases that regressed, and puts what it finds on their findings."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from statistics import fmean

from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Blame, Culprit, Finding
from agent_eval.core.trial import CaseKey, Pair, Trial
from agent_eval.plan.plan import Plan
from agent_eval.report.format import Report
from agent_eval.run.blame.pieces import AGENT, Pieces
from agent_eval.run.blame.search import Search, Subset, Tally, Undetermined
from agent_eval.run.scheduler import Scheduler
from agent_eval.run.store import Slot, files_digest
from agent_eval.run.suite_runner import SuiteRunner
from agent_eval.run.trial_runner import TrialRunner

MOST_CASES = 3
# Trials can cost more than the mean so far.
SPEND_MARGIN = 2


def add_blame(report: Report, plan: Plan, scheduler: Scheduler, config_path: str) -> None:
    """Touches only where a finding points, so the verdict stands whatever happens here."""
    about: dict[CaseKey, list[Finding]] = {}
    regressed = {(case.suite, case.id) for case in report.cases if case.status == "regressed"}
    for finding in sorted(report.findings, key=lambda finding: finding.gate != "critical"):
        key = CaseKey(finding.suite, finding.case or "")
        if finding.gate in ("critical", "regression") and key in regressed and not finding.accepted:
            about.setdefault(key, []).append(finding)
    # The cases beyond these get no search, and what broke the first is their best lead.
    leads: dict[str | None, Culprit] = {}
    for key in list(about)[:MOST_CASES]:
        rig = next(rig for rig in scheduler.rigs if key in rig.cases)
        if not rig.suite.config.blame or rig.session.stopping.is_set():
            continue
        selection = next(each for each in plan.selections if each.suite is rig.suite)
        pieces = Pieces(plan.sides, selection, config_path)
        if not pieces.several:
            continue
        blame = _Inquest(key, pieces, rig, scheduler).blame()
        for finding in about[key]:
            finding.blame = blame
            if blame.culprits:
                finding.path, finding.line = blame.culprits[0].path, blame.culprits[0].line
                leads.setdefault(key.suite, blame.culprits[0])
    for key in list(about)[MOST_CASES:]:
        for finding in about[key] if key.suite in leads else ():
            finding.path, finding.line = leads[key.suite].path, leads[key.suite].line


class _Inquest:
    def __init__(self, key: CaseKey, pieces: Pieces, rig: SuiteRunner, scheduler: Scheduler) -> None:
        self._key, self._pieces, self._rig, self._scheduler = key, pieces, rig, scheduler
        self._is_good, self._verb = _yardstick(scheduler.history[key])
        base, head = map(self._tally, zip(*scheduler.history[key], strict=True))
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
        rig, tally = self._rig, self._search.tallies[subset]
        spend, calls = rig.session.spend, len(rig.session.agent_calls)
        if calls and not spend.allows(SPEND_MARGIN * count / calls):
            raise Undetermined("more trials could have reached `max_spend_usd`")
        pieces = [self._pieces.all[index] for index in subset]
        tree, heads_agent = self._pieces.applied(pieces), AGENT in pieces
        if subset not in self._runners:
            self._runners[subset] = self._open.enter_context(rig.variant(tree, rig.suite.agents[heads_agent]))
        side = f"{files_digest(tree, tree.entries)}:{heads_agent}"
        slots = [Slot(self._key, tally.trials + tally.errors + index, side) for index in range(count)]
        trials = dict(self._scheduler.fill(rig, slots, {side: self._runners[subset]}))
        return [None if trials[slot].error is not None else self._is_good(trials[slot]) for slot in slots]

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


def _yardstick(pairs: Sequence[Pair]) -> tuple[Callable[[Trial], bool], str]:
    """Tells a trial like base's from one like head's. Base need not pass every check."""

    def worth(trial: Trial) -> float:
        return trial.score + trial.passed

    sides = [[trial for trial in side if trial.error is None] for side in zip(*pairs, strict=True)]
    middle = fmean(fmean(map(worth, side)) for side in sides)
    is_passing = all((worth(trial) > middle) == trial.passed for side in sides for trial in side)
    return (lambda trial: worth(trial) > middle), "pass" if is_passing else "score as on base"
