"""The `gates:` section of the config."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agent_eval.core.schema import Strict


def _off_is_none(value: Any) -> Any:
    # A YAML 1.1 formatter rewrites `off` as `false`.
    return None if str(value).lower() in ("off", "false") else value


Proportion = Annotated[float, Field(ge=0, le=1)]
Limit = Annotated[Annotated[float, Field(ge=0)] | None, BeforeValidator(_off_is_none)]


class Gates(Strict):
    min_score: Proportion = 0.5
    """Head's mean score over the whole suite must reach this."""
    min_critical_pass_rate: Proportion = 0.8
    """A critical case fails if it is confirmed to pass less often than this. At 1, one failure is enough."""
    max_score_drop: Proportion = 0
    """A confirmed drop in the suite's mean up to this is let through."""
    min_score_gain: Proportion | None = None
    """Head's mean must be above base's by this much."""
    max_cost_increase: Limit = 0.5
    """How far cost may rise above base's, as a share of it, or `off`."""
    max_latency_increase: Limit = 0.5
    """How far latency may rise above base's, as a share of it, or `off`."""
    max_cost_usd: Limit = None
    """The most that a case's median trial may cost."""
    max_latency_ms: Limit = None
    """The longest that a case's median trial may take."""
