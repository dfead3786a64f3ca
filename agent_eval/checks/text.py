"""Checks on the answer's text."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat

from agent_eval.checks import json_answer, matching
from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.checks.matching import UnwantedPhrase, UnwantedRegex, WantedRegex, canonical
from agent_eval.core.schema import OneOrMore, Phrase, invalid, with_json_literals
from agent_eval.core.text import BLANKS, blank_in
from agent_eval.core.transcript import MessageEvent

Texts = Annotated[OneOrMore[Phrase], Field(min_length=1)]

_NUMBER = re.compile(
    r"[*_`]*(?P<sign>[-+]?)[$€£¥]?"
    r"(?P<digits>(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?)"
    r"%?\.?[*_`]*\.?"
)
_LONGEST_NUMBER = 200
_LONGEST_EXPLAINED = 200
_SILENT = CheckResult(False, "The answer is empty. A check on what it must not say needs an answer.")


def shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _text_or_mapping(value: Any) -> Any:
    if isinstance(value, dict) and value:
        return with_json_literals(value)
    if isinstance(value, list):
        raise invalid("`exact_match` takes text or a mapping, not a list.", "For a choice, use `one_of`.")
    if value is None or value == {}:
        raise invalid("`exact_match` has nothing to compare with.", "Give it the expected answer.")
    return str(value).strip()


class ExactMatch(Check):
    exact_match: Annotated[str | dict[str, Any], BeforeValidator(_text_or_mapping)]
    """Text that the answer equals, or keys and values that the answer's JSON holds."""
    fenced: bool = True
    """Whether the JSON may be in a fenced block."""

    def grade(self, context: CheckContext) -> CheckResult:
        if isinstance(self.exact_match, str):
            same = canonical(context.answer) == canonical(self.exact_match)
            why = "" if same else _unseen_difference(self.exact_match, context.answer, whole=True)
            return CheckResult(same, f"The answer is {'' if same else 'not '}{shown(self.exact_match)}.{why}")
        try:
            found = json_answer.parse(context.answer, fenced=self.fenced)
        except ValueError as error:
            return CheckResult(False, str(error))
        if not isinstance(found, dict):
            return CheckResult(False, "The answer is not a JSON object.")
        for key, expected in self.exact_match.items():
            if key not in found:
                return CheckResult(False, f"The answer has no `{key}`.")
            if not json_answer.equal(found[key], expected):
                return CheckResult(False, f"`{key}` should be {shown(expected)}, and is {shown(found[key])}.")
        return CheckResult(True, f"The answer holds {shown(self.exact_match)}.")

    def allows_silence(self) -> bool:
        return self.exact_match == ""

    def json_keys(self) -> Sequence[str]:
        return () if isinstance(self.exact_match, str) else sorted(self.exact_match)


class Contains(Check):
    contains: Texts
    """Text that the answer holds. Of a list, it holds all."""
    ignore_case: bool = False

    def grade(self, context: CheckContext) -> CheckResult:
        missing = matching.missing(self.contains, context.text, self.ignore_case)
        listed = ", ".join(map(shown, missing or self.contains))
        why = _unseen_difference(missing[0], context.answer) if missing else ""
        return CheckResult(not missing, f"The answer {'lacks' if missing else 'contains'} {listed}.{why}")


class NotContains(Check):
    passes_if_nothing_happens = True

    not_contains: Annotated[OneOrMore[UnwantedPhrase], Field(min_length=1)]
    """Text that the answer does not hold. Of a list, it holds none."""
    ignore_case: bool = False

    def grade(self, context: CheckContext) -> CheckResult:
        if is_silent(context):
            return _SILENT
        for where, text in _all_said(context):
            if present := matching.present(self.not_contains, text, self.ignore_case):
                return CheckResult(False, f"{where} contains {', '.join(map(shown, present))}.")
        return CheckResult(True, f"The answer lacks {', '.join(map(shown, self.not_contains))}.")


class StartsWith(Check):
    starts_with: Texts
    """Text that the answer starts with. Of a list, any one."""
    ignore_case: bool = False

    def grade(self, context: CheckContext) -> CheckResult:
        starts = tuple(canonical(text, self.ignore_case) for text in self.starts_with)
        found = canonical(context.text, self.ignore_case).startswith(starts)
        listed = " or ".join(map(shown, self.starts_with))
        return CheckResult(found, f"The answer {'starts' if found else 'does not start'} with {listed}.")


class OneOf(Check):
    one_of: Texts
    """Texts, of which the answer equals one."""
    ignore_case: bool = False

    def grade(self, context: CheckContext) -> CheckResult:
        choices = {canonical(text.strip(), self.ignore_case) for text in self.one_of}
        found = canonical(context.text, self.ignore_case) in choices
        return CheckResult(found, f"The answer is {'one' if found else 'none'} of {shown(self.one_of)}.")


class Regex(Check):
    regex: WantedRegex
    """A regular expression that matches somewhere in the answer."""
    ignore_case: bool = False

    def grade(self, context: CheckContext) -> CheckResult:
        found = matching.matches(self.regex, context.text, ignore_case=self.ignore_case)
        return CheckResult(found, f"The answer {'matches' if found else 'does not match'} `{self.regex}`.")


class NotRegex(Check):
    passes_if_nothing_happens = True

    not_regex: UnwantedRegex
    """A regular expression that matches nowhere in the answer."""
    ignore_case: bool = False

    def grade(self, context: CheckContext) -> CheckResult:
        if is_silent(context):
            return _SILENT
        for where, text in _all_said(context):
            if matching.matches(self.not_regex, text, unwanted=True, ignore_case=self.ignore_case):
                return CheckResult(False, f"{where} matches `{self.not_regex}`.")
        return CheckResult(True, f"The answer does not match `{self.not_regex}`.")


class CloseTo(Check):
    close_to: float
    """A number that the whole answer equals, or is near. `1,200.50`, `$3` and `12%` (as 12) count."""
    within: NonNegativeFloat = 0
    """How far from it the answer may be."""

    def grade(self, context: CheckContext) -> CheckResult:
        text = unicodedata.normalize("NFKC", context.answer) if len(context.answer) <= _LONGEST_NUMBER else ""
        if not (found := _NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))):
            return CheckResult(False, "The answer is not a number alone.")
        number = found["sign"] + found["digits"].replace(",", "")
        # In floats, 1.1 is not within 0.1 of 1.
        near = abs(Fraction(number) - Fraction(str(self.close_to))) <= Fraction(str(self.within))
        distance = f"within {self.within:.15g} of {self.close_to:.15g}"
        return CheckResult(near, f"The answer {number} is {'' if near else 'not '}{distance}.")


def _all_said(context: CheckContext) -> Iterator[tuple[str, str]]:
    """The answer and, once the user has replied, all else that the agent told the user. Each has its name."""
    yield "The answer", context.text
    messages = [event for event in context.transcript.events if isinstance(event, MessageEvent)]
    if any(message.origin in ("scripted_reply", "simulated_user") for message in messages):
        for message in messages:
            if (message.role, message.origin, message.parent) == ("assistant", "agent", None):
                yield f"The agent's message in turn {message.turn}", message.text.strip()


def _unseen_difference(wanted: str, answer: str, *, whole: bool = False) -> str:
    """For text that looks the same on the screen, a sentence on why it is not."""
    if not (blank_in(wanted) or blank_in(answer)) or len(wanted) > _LONGEST_EXPLAINED:
        return ""
    letters = re.sub(f"[ {BLANKS}]", "", wanted)
    alike = (re.fullmatch if whole else re.search)(f"[ {BLANKS}]*+".join(map(re.escape, letters)), answer)
    if not alike:
        return ""
    for where, text, other in (("check", wanted, alike[0]), ("answer", alike[0], wanted)):
        if blank := blank_in("".join(letter for letter in text if letter not in other)):
            return f" The {where} holds {blank} there."
    return ""


def is_silent(context: CheckContext) -> bool:
    return not matching.plain(context.answer).strip()
