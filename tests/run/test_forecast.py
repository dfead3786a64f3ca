import pytest

from agent_eval.core.transcript import Usage
from agent_eval.runtime.spend import Forecast, Spend, SpendLimitReached


def run_round(spend, costs, judge_usd=0.0):
    forecast = Forecast(spend, len(costs), at_once=4)
    for cost in costs:
        forecast.require_rest_fits()
        spend.charge(Usage(cost_usd=cost + judge_usd))
        forecast.add(cost)


def test_a_round_that_fits_is_not_stopped_because_its_costly_cases_came_first():
    spend = Spend(17)
    run_round(spend, [0.1] * 16 + [0.1, 0.1, 0.1, 0] * 46)
    assert spend.total_usd == pytest.approx(15.4)


@pytest.mark.parametrize(("earlier_usd", "judge_usd"), [(0, 0.19), (19, 0)])
def test_the_judge_and_earlier_rounds_count(earlier_usd, judge_usd):
    spend = Spend(20)
    spend.charge(Usage(cost_usd=earlier_usd))
    with pytest.raises(SpendLimitReached, match="would pass"):
        run_round(spend, [0.01] * 200, judge_usd)
    assert spend.total_usd - earlier_usd < (20 - earlier_usd) / 4
