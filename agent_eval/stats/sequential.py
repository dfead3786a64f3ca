"""Screens every case, then draws fresh trials until each open question is settled."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from agent_eval.core.trial import Exercised
from agent_eval.stats import thresholds
from agent_eval.stats.betting import AlphaPool, Budget
from agent_eval.stats.design import Draw, DrawAlone
from agent_eval.stats.hypothesis_tests import (
    CASE_ERROR_PACE,
    CRITICAL_ERROR_PACE,
    CaseTest,
    ErrorRateTest,
    PassRateTest,
    SuiteTest,
)
from agent_eval.stats.measures import SCORE, Comparison, Measure, comparisons, exercising
from agent_eval.stats.memory_check import check_memory
from agent_eval.stats.remembered import RememberedCaseTest, RememberedSuiteTest, needs_fresh_base
from agent_eval.stats.samples import ROUNDING, Batch, Redraws, Sample, SuiteSample
from agent_eval.stats.unexercised import lost_in

# Head must win this many pairs outright before a case is called improved.
PAIRS_TO_SHOW_A_GAIN = 4


class SequentialTest:
    """For scores, cases come first: each broken one is named, and the suite's test then covers the rest.
    For cost and latency, the suite comes first: a costlier model is one finding, not one for each case."""

    def __init__(
        self,
        suites: Sequence[SuiteSample],
        draw: Draw,
        draw_head: DrawAlone | None,
        draw_base: DrawAlone | None,
    ) -> None:
        self._suites = suites
        self._redraws, self._draw_base = Redraws(draw, draw_head), draw_base
        self._suite_of = {sample: suite for suite in suites for sample in suite.samples}
        self._rising: dict[tuple[SuiteSample, Measure], SuiteTest] = {}
        """The suites' tests of cost and latency that are still open. Their cases' own tests wait for them."""
        self.budget = Budget()
        self.case_tests: dict[Sample, dict[Measure, CaseTest]] = {
            sample: {} for suite in suites for sample in suite.samples + suite.unchanged + suite.skipped
        }
        self.suite_tests: dict[SuiteSample, dict[Measure, SuiteTest]] = {suite: {} for suite in suites}
        self._error_tests = {suite: ErrorRateTest() for suite in suites}
        self._case_error_tests: dict[Sample, ErrorRateTest] = {}
        """Stray errors in other cases can hide one case's from the suite's test."""
        self.pass_rate_tests = {
            sample: PassRateTest(suite.gates.min_critical_pass_rate, sample.case.trials)
            for sample, suite in self._suite_of.items()
            if sample.critical
        }

    def run(self) -> None:
        changed = self._screen()
        while changed:
            self._settle_cases([sample for sample in changed if not sample.case.skipped])
            self._suspect_drops()
            changed = list(dict.fromkeys(self._suite_round() + self._conclude_rises() + self._error_round()))
            changed = changed or self._run_skipped()

    def run_cases_alone(self) -> None:
        # A trial drawn ahead may go unused, and no trial of a critical case may go unseen.
        self._settle_cases([sample for sample in self._screen() if not sample.critical])

    def confirmed(self, sample: Sample, gate: str) -> CaseTest | None:
        for measure, test in self.case_tests[sample].items():
            if measure.gate == gate and test.confirmed:
                return test
        return None

    def unexercised(self, sample: Sample) -> list[Exercised]:
        tests = self.case_tests[sample]
        if self.confirmed(sample, "regression") or not self.confirmed(sample, "exercised"):
            return []
        return [what for what in lost_in(sample) if (test := tests.get(exercising(what))) and test.confirmed]

    def dropped(self, suite: SuiteSample) -> bool:
        test = self.suite_tests[suite].get(SCORE)
        return test is not None and test.confirmed

    def regressed(self, suite: SuiteSample) -> bool:
        return any(self.confirmed(sample, "regression") for sample in suite.samples)

    def worse(self, suite: SuiteSample) -> bool:
        return self.dropped(suite) or self.regressed(suite)

    def erroring_more(self, suite: SuiteSample) -> list[Sample]:
        """The cases that are confirmed to error more often on head, each alone or all together."""
        tests, together = self._case_error_tests, self._error_tests[suite].confirmed
        return [
            sample
            for sample in suite.samples
            if not sample.keeps_erroring and (together or (sample in tests and tests[sample].confirmed))
        ]

    def compared(self, suite: SuiteSample, measure: Measure) -> list[Sample]:
        """The cases that count for the suite as a whole."""
        return [sample for sample in suite.existing if measure in self.case_tests[sample]]

    def _screen(self) -> list[Sample]:
        first = {sample: sample.case.trials for sample in self._suite_of}
        batches = self._redraws.draw(first, from_memory=True)
        if self._draw_base:
            for suite in self._suites:
                check_memory({s: batches[s] for s in suite.samples}, suite.gates, self._draw_base)
        samples = self._observe(batches, whole_round=True)
        self._follow_up_alone(samples)
        self._suspect_rises()
        return samples

    def _follow_up_alone(self, samples: Sequence[Sample]) -> None:
        """A miss is tried again on head before pairs are spent on it. No bet has been placed yet."""
        tests = {
            sample: test
            for sample in samples
            if isinstance(test := self.case_tests[sample][SCORE], RememberedCaseTest) and test.is_news()
        }
        while wanted := {
            s: n for s, test in tests.items() if s.rests_on_memory and (n := test.wanted_alone())
        }:
            self._step(wanted, from_memory=True)
            tests = {sample: tests[sample] for sample in wanted if not sample.errored}

    def _members(self, suite: SuiteSample, measure: Measure) -> list[Sample]:
        """The cases that the suite's test still draws."""
        return [
            sample
            for sample in self.compared(suite, measure)
            if not sample.keeps_erroring and not self.confirmed(sample, measure.gate)
        ]

    def _step(
        self,
        wanted: Mapping[Sample, int],
        *,
        whole_round: bool = False,
        from_memory: bool = False,
        bets: Sequence[tuple[SuiteTest, Mapping[Sample, int]]] = (),
    ) -> list[Sample]:
        batches = self._redraws.draw(wanted, from_memory=from_memory)
        for test, members in bets:
            test.observe({sample: batches[sample].pairs[:count] for sample, count in members.items()})
        return self._observe(batches, whole_round=whole_round)

    def _observe(self, batches: Mapping[Sample, Batch], *, whole_round: bool) -> list[Sample]:
        concerned = {sample: batch for sample, batch in batches.items() if not sample.case.skipped}
        self._observe_errors(concerned)
        for batch in batches.values():
            batch.join_sample(in_rounds=whole_round)
        for sample, batch in concerned.items():
            for case_test in self.case_tests[sample].values():
                case_test.observe(batch.pairs)
            if sample in self.pass_rate_tests:
                self.pass_rate_tests[sample].observe(batch.every_pair)
            for comparison in comparisons(sample, self._suite_of[sample].gates):
                if comparison.measure not in self.case_tests[sample]:
                    self._compare(sample, comparison)
        return list(batches)

    def _observe_errors(self, batches: Mapping[Sample, Batch]) -> None:
        for suite, test in self._error_tests.items():
            test.observe([(s, each.every_pair) for s, each in batches.items() if self._suite_of[s] is suite])
        for sample, batch in batches.items():
            if batch.replaced and sample not in self._case_error_tests:
                pace = CRITICAL_ERROR_PACE if sample.critical else CASE_ERROR_PACE
                self._case_error_tests[sample] = ErrorRateTest(pace)
            if sample in self._case_error_tests:
                self._case_error_tests[sample].observe([(sample, batch.every_pair)])

    def _compare(self, sample: Sample, comparison: Comparison) -> None:
        case, test = sample.case, CaseTest(comparison, sample.case.trials)
        if comparison.measure is SCORE and case.remembered and not sample.critical:
            test = RememberedCaseTest(comparison, case.trials, base=SCORE.values(case.remembered))
        self.case_tests[sample][comparison.measure] = test
        test.observe(sample.pairs)

    def _settle_cases(self, changed: Iterable[Sample]) -> None:
        while True:
            live = [sample for sample in changed if not sample.keeps_erroring or self._pass_rate_test(sample)]
            self._suspect_cases(live)
            wanted = {sample: count for sample in live if (count := self._wanted(sample))}
            if not wanted:
                return
            changed = self._step(wanted)

    def _open_tests(self, sample: Sample) -> Iterator[tuple[CaseTest, bool]]:
        """The tests that could bring a finding now, and whether a critical failure depends on each."""
        if sample.keeps_erroring:
            return
        for measure, test in self.case_tests[sample].items():
            is_waiting = (self._suite_of[sample], measure) in self._rising
            if measure.gate == "exercised":
                if not self.confirmed(sample, "regression") and measure in map(exercising, lost_in(sample)):
                    yield test, sample.critical
            elif not is_waiting and not self.confirmed(sample, measure.gate):
                yield test, measure.gate == "regression" and sample.fails_critical

    def _pass_rate_test(self, sample: Sample) -> PassRateTest | None:
        """A critical case's test, while it could bring a finding. It needs no trial of base."""
        test = self.pass_rate_tests.get(sample)
        return None if not test or sample.head_errored or self.confirmed(sample, "regression") else test

    def _suspect_cases(self, samples: Sequence[Sample]) -> None:
        self.budget.stake(
            [
                (test, _score_pool(sample) if test.comparison.limit is None else "case usage")
                for sample in samples
                for test, critical in self._open_tests(sample)
                if not test.bet and test.suspicious(critical=critical)
            ]
        )
        # As a later group, so that these take nothing from the comparisons with base.
        self.budget.stake(
            [
                (rate_test, _score_pool(sample))
                for sample in samples
                if (rate_test := self._pass_rate_test(sample))
                and not rate_test.bet
                and rate_test.suspicious()
            ]
        )

    def _wanted(self, sample: Sample) -> int:
        if not sample.keeps_erroring and (count := self._wanted_to_compare(sample)):
            return count
        rate_test = self._pass_rate_test(sample)
        return rate_test.wanted() if rate_test else 0

    def _wanted_to_compare(self, sample: Sample) -> int:
        counts = [test.wanted(critical=critical) for test, critical in self._open_tests(sample)]
        readings = self.case_tests[sample][SCORE].readings
        best = max(SCORE.values(sample.case.remembered), default=0)
        if readings and all(head > max(base, best) + ROUNDING for base, head in readings):
            counts.append(PAIRS_TO_SHOW_A_GAIN - len(sample.fresh))
        if needs_fresh_base(sample):
            counts.append(sample.case.trials)
        return max(thresholds.added_wanted(sample), *counts, 0)

    def _suspect_rises(self) -> None:
        for suite in self._suites:
            tests = (test for sample in suite.existing for test in self.case_tests[sample].values())
            for comparison in dict.fromkeys(t.comparison for t in tests if t.comparison.limit is not None):
                samples, test = self.compared(suite, comparison.measure), SuiteTest(comparison)
                most_rose = len(comparison.over_limit(samples)) > max(1, len(samples) / 2)
                if most_rose and test.suspicious(samples):
                    self.suite_tests[suite][comparison.measure] = test
                    self._rising[suite, comparison.measure] = test
        self.budget.stake([(test, "suite usage") for test in self._rising.values()])

    def _conclude_rises(self) -> list[Sample]:
        """Returns the cases whose own tests have been waiting for their suite's."""
        released = []
        for (suite, measure), test in list(self._rising.items()):
            if test.wanted(self._members(suite, measure)):
                continue
            del self._rising[suite, measure]
            samples = self.compared(suite, measure)
            released += samples
            if test.confirmed and test.comparison.over_limit(samples):
                beyond = test.comparison.beyond_rise_of(samples)
                for sample in samples:
                    self._compare(sample, beyond)
            else:
                del self.suite_tests[suite][measure]
        return released

    def _suspect_drops(self) -> None:
        claims: list[tuple[SuiteTest, AlphaPool]] = []
        for suite, tests in self.suite_tests.items():
            # A regressed critical case cannot be accepted, so nothing more could change the outcome.
            settled = any(
                sample.critical and self.confirmed(sample, "regression") for sample in suite.samples
            )
            if settled or SCORE in tests or len(suite.existing) < 2:
                continue
            test, members = SuiteTest(Comparison(SCORE)), self._members(suite, SCORE)
            whole, own = suite.existing, {sample: self.case_tests[sample][SCORE] for sample in members}
            if known := {s: each for s, each in own.items() if isinstance(each, RememberedCaseTest)}:
                test = RememberedSuiteTest(test.comparison, cases=known, regressed=self.regressed(suite))
                whole = members
            if test.suspicious(whole) or test.suspicious(members):
                tests[SCORE] = test
                claims.append((test, "suite"))
        self.budget.stake(claims)

    def _suite_round(self) -> list[Sample]:
        bets = []
        for suite, tests in self.suite_tests.items():
            for measure, test in tests.items():
                if count := test.wanted(members := self._members(suite, measure)):
                    bets.append((test, dict.fromkeys(members, count)))
        suites = self._suites
        requests = [thresholds.rounds_wanted(suite, drop_confirmed=self.dropped(suite)) for suite in suites]
        requests += [thresholds.rounds_for_a_pass(suite) for suite in suites if not self.regressed(suite)]
        requests += map(thresholds.fresh_rounds_wanted, suites)
        wanted = _most([*requests, *(members for _, members in bets)])
        return self._step(wanted, whole_round=True, bets=bets)

    def _error_round(self) -> list[Sample]:
        tests: list[tuple[ErrorRateTest, AlphaPool]] = [
            (t, "suite usage") for t in self._error_tests.values()
        ]
        tests += [
            (test, "case usage")
            for sample, test in self._case_error_tests.items()
            if not self._error_tests[self._suite_of[sample]].confirmed
        ]
        self.budget.stake([(test, pool) for test, pool in tests if not test.bet and test.suspicious()])
        return self._step(_most(test.wanted() for test, _ in tests))

    def _run_skipped(self) -> list[Sample]:
        wanted = _most(thresholds.skipped_wanted(suite, worse=self.worse(suite)) for suite in self._suites)
        drawn = self._step(wanted, whole_round=True)
        for suite in self._suites:
            suite.reweigh_sampled()
        return drawn


def _most(requests: Iterable[Mapping[Sample, int]]) -> dict[Sample, int]:
    """One draw serves every test that wants pairs of a case."""
    wanted: dict[Sample, int] = {}
    for request in requests:
        for sample, count in request.items():
            wanted[sample] = max(count, wanted.get(sample, 0))
    return wanted


def _score_pool(sample: Sample) -> AlphaPool:
    return "added case" if sample.case.added else "case"
