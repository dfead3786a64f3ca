"""Limits on a single trial."""

from pydantic import NonNegativeFloat, NonNegativeInt

from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.checks.tools import reported_calls
from agent_eval.core.errors import TrialError


class MaxCost(Check):
    needs_model_calls = True

    max_cost_usd: NonNegativeFloat
    """The most that the agent may cost in one trial."""

    def grade(self, context: CheckContext) -> CheckResult:
        cost = context.transcript.usage.cost_usd
        if cost is None:
            raise TrialError(
                "The trial's cost is unknown, so `max_cost_usd` cannot be decided. "
                "Have the agent report `cost_usd`, or give its model a `price`."
            )
        within = round(cost, 12) <= self.max_cost_usd
        return CheckResult(within, f"The trial cost ${cost:.6g}, and may cost ${self.max_cost_usd:g}.")


class MaxLatency(Check):
    max_latency_ms: NonNegativeFloat
    """The longest that the agent may take in one trial."""

    def grade(self, context: CheckContext) -> CheckResult:
        took, limit = context.transcript.latency_ms, self.max_latency_ms
        return CheckResult(took <= limit, f"The trial took {took:,.0f} ms, and may take {limit:,.0f} ms.")


class MaxToolCalls(Check):
    needs_model_calls = True

    max_tool_calls: NonNegativeInt
    """The most tool calls in one trial, denied ones included."""

    def grade(self, context: CheckContext) -> CheckResult:
        made, limit = len(reported_calls(context)), self.max_tool_calls
        return CheckResult(made <= limit, f"Tool calls: {made:,}, of at most {limit:,}.")
