"""The check on an answer that is a number."""

import re
import unicodedata
from fractions import Fraction

from pydantic import NonNegativeFloat

from agent_eval.checks.check import Check, CheckContext, CheckResult

_NUMBER = re.compile(
    r"[*_`]*(?P<sign>[-+]?)[$€£¥]?"
    r"(?P<digits>(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?)"
    r"%?\.?[*_`]*\.?"
)
_LONGEST = 200


class CloseTo(Check):
    close_to: float
    """A number that the whole answer equals, or is near. `1,200.50`, `$3` and `12%` (as 12) count."""
    within: NonNegativeFloat = 0
    """How far from it the answer may be."""

    def grade(self, context: CheckContext) -> CheckResult:
        text = unicodedata.normalize("NFKC", context.answer[: _LONGEST + 1]).replace("\N{MINUS SIGN}", "-")
        found = _NUMBER.fullmatch(text) if len(context.answer) <= _LONGEST else None
        if not found:
            return CheckResult(False, "The answer is not a number alone.")
        number = found["sign"] + found["digits"].replace(",", "")
        # In floats, 1.1 is not within 0.1 of 1.
        near = abs(Fraction(number) - Fraction(str(self.close_to))) <= Fraction(str(self.within))
        distance = f"within {self.within:.15g} of {self.close_to:.15g}"
        return CheckResult(near, f"The answer {number} is {'' if near else 'not '}{distance}.")
