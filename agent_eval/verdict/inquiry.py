"""Screens every case, then draws fresh trials until each open question is settled."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from agent_eval.trials.trial import Pair
from agent_eval.verdict import standards
from agent_eval.verdict.budget import Budget, Pool
from agent_eval.verdict.design import Draw
from agent_eval.verdict.measures import PASSED, SCORE, Comparison, Measure, comparisons
from agent_eval.verdict.samples import ROUNDING, Sample, Suite
from agent_eval.verdict.suspects import CaseTest, SuiteTest

# Head must win this many pairs outright before a case is called improved.
PAIRS_TO_SHOW_A_GAIN = 4


class Inquiry:
    def __init__(self, suites: Sequence[Suite], draw: Draw) -> None:
        self._suites = suites
        self._draw = draw
        self.budget = Budget()
        self._gates = {sample: suite.gates for suite in suites for sample in suite.samples}
        self.case_tests: dict[Sample, dict[Measure, CaseTest]] = {sample: {} for sample in self._gates}
        self.suite_tests: dict[Suite, dict[Measure, SuiteTest]] = {suite: {} for suite in suites}

    def run(self) -> None:
        self._settle_cases(
            self._step({sample: sample.case.trials for sample in self._gates}, whole_round=True)
        )
        while changed := self._suite_round():
            self._settle_cases(changed)

    def confirmed(self, sample: Sample, gate: str) -> CaseTest | None:
        tests = self.case_tests[sample].items()
        return next((test for measure, test in tests if measure.gate == gate and test.confirmed), None)

    def dropped(self, suite: Suite) -> bool:
        test = self.suite_tests[suite].get(SCORE)
        return test is not None and test.confirmed

    def compared(self, suite: Suite, measure: Measure) -> list[Sample]:
        """The cases that count for the suite as a whole."""
        return [sample for sample in suite.existing if measure in self.case_tests[sample]]

    def unnamed(self, suite: Suite, measure: Measure) -> list[Sample]:
        return [
            sample for sample in self.compared(suite, measure) if not self.confirmed(sample, measure.gate)
        ]

    def _step(
        self,
        wanted: Mapping[Sample, int],
        *,
        whole_round: bool = False,
        bets: Sequence[tuple[SuiteTest, Mapping[Sample, int]]] = (),
    ) -> list[Sample]:
        drawn = self._draw({sample.case.key: count for sample, count in wanted.items()})
        for test, members in bets:
            test.observe({sample: drawn[sample.case.key][:count] for sample, count in members.items()})
        for sample, count in wanted.items():
            pairs = drawn[sample.case.key]
            if len(pairs) != count:
                raise ValueError(f"Asked for {count} pairs of {sample.case.key.id} and got {len(pairs)}.")
            sample.add(pairs, in_rounds=count if whole_round else 0)
            self._observe(sample, pairs)
        return list(wanted)

    def _observe(self, sample: Sample, pairs: Sequence[Pair]) -> None:
        tests = self.case_tests[sample]
        for test in tests.values():
            test.observe(pairs)
        for comparison in comparisons(sample, self._gates[sample]):
            if comparison.measure not in tests:
                tests[comparison.measure] = CaseTest(comparison, sample.case.trials)
                tests[comparison.measure].observe(sample.pairs)

    def _settle_cases(self, changed: Iterable[Sample]) -> None:
        while True:
            live = [sample for sample in changed if not sample.stalled]
            self._suspect_cases(live)
            wanted = {sample: count for sample in live if (count := self._wanted(sample))}
            if not wanted:
                return
            changed = self._step(wanted)

    def _open_tests(self, sample: Sample) -> Iterator[tuple[CaseTest, bool]]:
        """The tests that could still bring a finding, and whether a critical failure hangs on each."""
        for measure, test in self.case_tests[sample].items():
            if not self.confirmed(sample, measure.gate):
                yield test, measure.gate == "regression" and sample.fails_critical

    def _suspect_cases(self, samples: Sequence[Sample]) -> None:
        suspects = [
            (sample, test)
            for sample in samples
            for test, critical in self._open_tests(sample)
            if not test.bet and test.suspicious(critical=critical)
        ]
        bets = self.budget.stake([_case_pool(sample, test.comparison) for sample, test in suspects])
        for (_, test), bet in zip(suspects, bets, strict=True):
            test.bet = bet

    def _wanted(self, sample: Sample) -> int:
        counts = [test.wanted(critical=critical) for test, critical in self._open_tests(sample) if test.bet]
        readings = self.case_tests[sample][SCORE].readings
        if readings and all(head > base + ROUNDING for base, head in readings):
            counts.append(PAIRS_TO_SHOW_A_GAIN - len(sample.pairs))
        return max(standards.added_wanted(sample), *counts, 0)

    def _suite_round(self) -> list[Sample]:
        bets = [] if self._beyond_accepting() else self._suite_bets()
        wanted: dict[Sample, int] = {}
        marks = [standards.rounds_wanted(suite, drop_confirmed=self.dropped(suite)) for suite in self._suites]
        for request in [*marks, *(members for _, members in bets)]:
            for sample, count in request.items():
                wanted[sample] = max(count, wanted.get(sample, 0))
        return self._step(wanted, whole_round=True, bets=bets) if wanted else []

    def _beyond_accepting(self) -> bool:
        """A critical case has regressed, so no further finding could change the outcome."""
        return any(sample.critical and self.confirmed(sample, "regression") for sample in self._gates)

    def _suite_bets(self) -> list[tuple[SuiteTest, dict[Sample, int]]]:
        self._suspect_suites()
        bets = []
        for suite, tests in self.suite_tests.items():
            for measure, test in tests.items():
                members = [sample for sample in self.unnamed(suite, measure) if not sample.stalled]
                if count := test.wanted(members):
                    bets.append((test, dict.fromkeys(members, count)))
        return bets

    def _suspect_suites(self) -> None:
        suspects = [test for suite in self._suites for test in self._new_suite_suspects(suite)]
        pools: list[Pool] = ["suite" if test.comparison.limit is None else "suite usage" for test in suspects]
        for test, bet in zip(suspects, self.budget.stake(pools), strict=True):
            test.bet = bet

    def _new_suite_suspects(self, suite: Suite) -> list[SuiteTest]:
        tests = self.suite_tests[suite]
        in_use = {m: test.comparison for s in suite.existing for m, test in self.case_tests[s].items()}
        suspects = []
        for measure, comparison in in_use.items():
            if measure is PASSED or measure in tests or len(samples := self.compared(suite, measure)) < 2:
                continue
            test = SuiteTest(comparison)
            if test.suspicious(samples) or test.suspicious(self.unnamed(suite, measure)):
                tests[measure] = test
                suspects.append(test)
        return suspects


def _case_pool(sample: Sample, comparison: Comparison) -> Pool:
    if comparison.limit is not None:
        return "case usage"
    return "added case" if sample.case.added else "case"
