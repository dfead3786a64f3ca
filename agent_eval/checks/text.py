"""Checks on the answer's text."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic_core import from_json

from agent_eval.checks import json_answer, matching
from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.checks.matching import UnwantedPhrase, UnwantedRegex, WantedRegex, canonical
from agent_eval.core.schema import OneOrMore, Phrase, invalid, with_json_literals
from agent_eval.core.text import BLANKS, blank_in
from agent_eval.core.transcript import MessageEvent

Texts = Annotated[OneOrMore[Phrase], Field(min_length=1)]

_LONGEST_EXPLAINED = 200
_SILENT = CheckResult(False, "The answer is empty. A check on what it must not say needs an answer.")


def shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def answer_json(context: CheckContext, fenced: bool) -> Any:
    """Raises ValueError with the reason for the failure."""
    try:
        if fenced:
            return json_answer.parse(context.answer)
        return from_json(context.answer.encode(errors="replace"), allow_inf_nan=False)
    except ValueError:
        raise ValueError(json_answer.NOT_JSON if fenced else "The whole answer is not JSON.") from None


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
            found = answer_json(context, self.fenced)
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
        return CheckResult(found, _match_reason(self.regex, found))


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
        return CheckResult(True, _match_reason(self.not_regex, False))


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


def _match_reason(pattern: str, found: bool) -> str:
    return f"The answer {'matches' if found else 'does not match'} `{pattern}`."


def is_silent(context: CheckContext) -> bool:
    return not matching.plain(context.answer).strip()
