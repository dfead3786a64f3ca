from itertools import product
from math import exp, prod
from random import Random

import pytest

from agent_eval.core.gates import Gates
from agent_eval.stats.betting import POOLS, Bet, Budget
from agent_eval.stats.hypothesis_tests import CaseTest
from agent_eval.stats.measures import SCORE, Comparison
from benchmarks import noise, noise_bound, noise_whole_run
from tests.stats.scripted import BAD, CRASH, OK, Judged, case, many, trial


@pytest.mark.parametrize("seed", range(20))
def test_no_bet_gains_on_average_when_both_sides_are_alike(seed):
    random = Random(seed)
    scores = [0, random.random(), 1]
    odds = [random.random() for _ in scores]
    chance = {score: each / sum(odds) for score, each in zip(scores, odds, strict=True)}
    past = [(random.choice(scores), random.choice(scores)) for _ in range(seed % 6)]
    case_mean = round_mean = 0
    for draws in product(scores, repeat=4):
        fresh, on_case, on_round = [draws[:2], draws[2:]], Bet(0.01), Bet(0.01)
        on_case.on_case(past, fresh)
        on_round.on_round([high - low for high, low in past], [high - low for high, low in fresh])
        case_mean += prod(map(chance.get, draws)) * exp(on_case.growth)
        round_mean += prod(map(chance.get, draws)) * exp(on_round.growth)
    assert max(case_mean, round_mean) <= 1 + 1e-12


@pytest.mark.parametrize("minimum", [0.05, 0.8, 0.999])
@pytest.mark.parametrize("estimate", [0.01, 0.5, 0.9999])
def test_no_bet_gains_on_average_against_a_pass_rate_that_is_met(minimum, estimate):
    on_pass, on_failure = Bet(0.01), Bet(0.01)
    on_pass.on_rate(minimum, estimate, passed=True)
    on_failure.on_rate(minimum, estimate, passed=False)
    for rate in (minimum, (1 + minimum) / 2, 1):
        assert rate * exp(on_pass.growth) + (1 - rate) * exp(on_failure.growth) <= 1 + 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("name", noise_whole_run.SCENARIOS)
def test_whole_runs_are_blocked_for_a_fault_and_not_for_noise(name):
    blocked, _ = noise_whole_run.measure(name, 12)
    assert blocked < 0.1 if name.endswith("no change") else blocked > 0.4


def test_all_stakes_together_stay_within_five_percent():
    random, budget, staked = Random(0), Budget(), 0
    for _ in range(200):
        claims = [(CaseTest(Comparison(SCORE), 2), pool) for pool in random.choices(list(POOLS), k=12)]
        budget.stake(claims)
        staked += sum(test.bet.alpha for test, _ in claims)
    assert 0.049 < staked <= 0.05


@pytest.mark.parametrize("name", ["2 cases at 50%", "10 cases at 50%", "20 cases, partial scores"])
def test_unchanged_agents_raise_few_false_alarms(name):
    assert noise_bound.false_alarms(name, 60)[0] <= 0.05


@pytest.mark.slow
def test_the_usual_suite_is_cheap_unchanged_and_blocked_when_worse():
    blocked, calls = noise.measure(noise.agent_eval, "none", 60)
    assert blocked <= 0.05
    assert calls < 320
    assert noise.measure(noise.agent_eval, "one case breaks", 15)[0] > 0.9
    assert noise.measure(noise.agent_eval, "one case halves", 30)[0] > 0.55
    assert noise.measure(noise.agent_eval, "all drop 10 points", 15)[0] > 0.75


def test_sensitivity_grows_with_trials_and_cases():
    def seen(count, trials):
        return Judged(*many(count, trials=trials)).decision.sensitivity[0]

    assert seen(5, 10).case_drop < seen(5, 2).case_drop < 1
    assert seen(100, 2).suite_drop < seen(5, 2).suite_drop


def test_a_suite_that_fails_on_base_has_no_drop_to_see():
    seen = Judged(*many(3, base=BAD)).decision.sensitivity[0]
    assert (seen.case_drop, seen.suite_drop) == (None, None)


def _odd_run(seed):
    random = Random(seed)
    outcomes = [OK, OK, BAD, CRASH, trial(0.5, usd=0), trial(usd=0.1, ms=900), trial(tokens=9, ms=0)]

    def agent():
        choices = random.choices(outcomes, k=random.randint(1, 4))
        return lambda random: random.choice(choices)

    def design():
        flags = {flag: random.random() < 0.3 for flag in ("critical", "added")}
        return flags | {
            "trials": random.randint(1, 5),
            "weight": random.choice([0.1, 1, 50]),
            "known_failing": random.choice([None, None, "later"]),
            "suite": random.choice("st"),
        }

    limits = ["min_score", "max_score_drop", "min_score_gain", "max_cost_increase", "max_cost_usd"]
    limits.append("min_critical_pass_rate")
    gates = {key: random.choice([0, 0.1, 1]) for key in limits if random.random() < 0.3}
    cases = [case(f"c{index}", agent(), agent(), **design()) for index in range(random.randint(1, 8))]
    cases += [case(f"s{index}", agent(), agent(), suite="s", skipped=True) for index in range(seed % 3)]
    return Judged(case("first", suite="s"), *cases, seed=seed, **gates), Gates(**gates)


@pytest.mark.slow
def test_odd_runs_repeat_exactly_and_never_lose_an_error_or_a_critical_failure():
    for seed in range(40):
        (run, gates), (again, _) = _odd_run(seed), _odd_run(seed)
        assert (run.decision, run.draws) == (again.decision, again.draws)
        names = [
            (each.gate, each.suite, each.case) for each in run.findings if each.gate != "error" and each.case
        ]
        assert len(names) == len(set(names))
        for result in run.cases.values():
            assert result.base.trials == result.head.trials
            if any(side.errors > side.redrawn for side in (result.base, result.head)):
                assert any(each.gate == "error" and each.suite == result.suite for each in run.findings)
            failed = result.head.passed + result.head.errors < result.head.trials
            expected = failed and result.critical and not result.known_failing
            found = ("critical", result.suite, result.id) in names
            assert found == expected if gates.min_critical_pass_rate == 1 else found <= expected
