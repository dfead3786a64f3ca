"""Phrases that findings share."""

from collections.abc import Sequence

from agent_eval.stats.samples import Sample

MOST_NAMED = 3
BASE_ALONE = "Where base alone is broken, this can be accepted, and head is then judged by itself."


def named(samples: Sequence[Sample]) -> str:
    names = ", ".join(f"`{sample.case.key.id}`" for sample in samples[:MOST_NAMED])
    more = len(samples) - MOST_NAMED
    return f"{names} and {more:,} more" if more > 0 else names


def apart(first: float, second: float) -> tuple[str, str]:
    """Two scores, with enough digits to tell them apart."""
    digits = next((n for n in range(2, 7) if f"{first:.{n}f}" != f"{second:.{n}f}"), 2)
    return f"{first:.{digits}f}", f"{second:.{digits}f}"
