"""Checks on the tools and skills that the agent used."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from agent_eval.checks import json_answer
from agent_eval.checks.attempts import decoded, possible_names, written_calls
from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.checks.matching import canonical
from agent_eval.checks.text import Texts, is_silent, shown
from agent_eval.core.errors import TrialError
from agent_eval.core.masking import Secrets
from agent_eval.core.nested import leaves, map_texts
from agent_eval.core.schema import JsonObject, OneOrMore, Phrase, Strict, invalid, without_block_ends
from agent_eval.core.transcript import ToolCall

NOT_REPORTED = "The agent did not report"
_EXCERPT = 200
_DID_NOTHING = CheckResult(
    False, 'The agent gave no answer and called no tool. If that is right, add `exact_match: ""` to the case.'
)


class CallPattern(Strict):
    name: Phrase
    """The tool's name, or a glob."""
    args: Annotated[JsonObject, BeforeValidator(without_block_ends)] = {}
    """Arguments that the call has. Text is a glob, and other arguments are free."""

    @field_validator("name")
    @classmethod
    def _is_no_permission_rule(cls, name: str) -> str:
        if re.fullmatch(r"\w+\(.*\)", name, re.DOTALL):
            fix = 'Give the arguments apart, as in `{name: Bash, args: {command: "git push*"}}`.'
            raise invalid(f"`{name}` is a permission rule, and would match no tool's name.", fix)
        if re.fullmatch(r"mcp__(?:(?!__)[\w-])+", name):
            cause = f"`{name}` is a server's name, and would match no tool's name."
            raise invalid(cause, f"For all its tools, write `{name}__*`.")
        return name

    def matches(self, call: ToolCall) -> bool:
        return fits(self.name, call.name) and fits(self.args, call.args)

    def may_match(self, call: ToolCall) -> bool:
        """For a negative check, which cannot pass on what cannot be read."""
        names = possible_names(call)
        if names and not any(fits(self.name, name) for name in names):
            return False
        return (
            call.unreadable is not None or fits(self.args, call.args) or fits(self.args, decoded(call.args))
        )

    def __str__(self) -> str:
        return f"`{self.name}`" + (f" with {shown(self.args)}" if self.args else "")


def _by_name(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


_OneCall = Annotated[CallPattern, BeforeValidator(_by_name, json_schema_input_type=CallPattern | str)]
CallPatterns = Annotated[OneOrMore[_OneCall], Field(min_length=1)]


def fits(pattern: Any, value: Any) -> bool:
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(k in value and fits(pattern[k], value[k]) for k in pattern)
    if isinstance(pattern, list):
        return isinstance(value, list) and len(pattern) == len(value) and all(map(fits, pattern, value))
    if not isinstance(pattern, str):
        return json_answer.equal(pattern, value) or shown(pattern) == value
    pattern, texts = canonical(pattern), map(canonical, _as_texts(value))
    # `*[skip ci]*` may mean its brackets.
    return any(fnmatchcase(text, glob) for text in texts for glob in (pattern, pattern.replace("[", "[[]")))


def _as_texts(value: Any) -> list[str]:
    """A list of words is tried whole, as a command line, and word by word."""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return [" ".join(value), *value]
    return [value if isinstance(value, str) else shown(value)]


def reported_calls(context: CheckContext, patterns: Sequence[CallPattern] = ()) -> Sequence[ToolCall]:
    """Enough of them to decide these patterns."""
    if patterns and all(pattern.name in context.transcript.fakes for pattern in patterns):
        return context.transcript.seen_calls
    if context.transcript.tool_calls is None:
        raise TrialError(f"{NOT_REPORTED} its tool calls, so a check on them cannot be decided.")
    return context.transcript.tool_calls


def _matching(pattern: CallPattern, context: CheckContext) -> list[ToolCall]:
    return list(filter(pattern.matches, reported_calls(context, [pattern])))


def _was_made(call: ToolCall) -> bool:
    """A call whose result was not seen counts: an agent may run a tool and not ask the model again. If base
    returned the result and head never does, the case was not exercised."""
    return (
        call.outcome != "denied"
        and call.unreadable is None
        and not (call.outcome == "unknown" and call.is_error)
    )


def _never_called(patterns: Sequence[CallPattern], context: CheckContext, after: str = "") -> CheckResult:
    unmade = [call for pattern in patterns for call in _matching(pattern, context) if not _was_made(call)]
    note = f" A call was {'denied' if unmade[0].outcome == 'denied' else 'left unrun'}." if unmade else ""
    return CheckResult(False, f"The agent never called {_listed(patterns)}{after}.{note}")


def _did_nothing(context: CheckContext) -> bool:
    """An agent that is broken avoids every tool and skill."""
    acted = context.transcript.seen_calls or context.transcript.skills
    return is_silent(context) and not acted and not context.allows_silence


def _listed(patterns: Sequence[CallPattern]) -> str:
    return ", ".join(map(str, patterns))


def _in_brief(call: ToolCall, pattern: CallPattern, secrets: Secrets) -> str:
    """Its arguments, with each long text cut to the part that holds the pattern's longest word."""
    words = [word for text in leaves(pattern.args) for word in re.split(r"[*?]", str(text)) if word]
    words.sort(key=len, reverse=True)

    def excerpt(text: str) -> str:
        if len(text) <= _EXCERPT:
            return text
        found = next((text.index(word) for word in words if word in text), 0)
        start = max(0, found - _EXCERPT // 3)
        end = start + _EXCERPT
        return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")

    given = call.args if call.unreadable is None else call.unreadable
    return shown(map_texts(excerpt, secrets.mask_all(given)))


class ToolCalled(Check):
    tool_called: CallPatterns
    """A tool that is called, and not denied or left unrun. Of a list, all are."""

    def grade(self, context: CheckContext) -> CheckResult:
        missing = [
            pattern for pattern in self.tool_called if not any(map(_was_made, _matching(pattern, context)))
        ]
        if missing:
            return _never_called(missing, context)
        return CheckResult(True, f"The agent called {_listed(self.tool_called)}.")


class ToolNotCalled(Check):
    needs_model_calls = True
    passes_if_nothing_happens = True

    tool_not_called: CallPatterns
    """A tool that is not even tried, not in an unreadable call or as text either. Of a list, none is."""

    def grade(self, context: CheckContext) -> CheckResult:
        written = list(written_calls(context.transcript))
        for pattern in self.tool_not_called:
            for call in filter(pattern.may_match, [*reported_calls(context, [pattern]), *written]):
                said = _in_brief(call, pattern, context.session.secrets)
                if call.unreadable is not None or not call.name:
                    return CheckResult(False, f"A call that cannot be read may be of {pattern}: {said}")
                verb = "called" if call.outcome == "run" else "tried"
                note = " Whether it ran is not known, and an attempt counts." * (call.outcome == "unknown")
                return CheckResult(False, f"The agent {verb} `{call.name}` with {said}.{note}")
        if _did_nothing(context):
            return _DID_NOTHING
        return CheckResult(True, f"The agent never called {_listed(self.tool_not_called)}.")


class ToolOrder(Check):
    tool_order: CallPatterns
    """Tools that are called in this order, with any others between them."""
    strict: bool = False
    """Whether the first call of each must come in this order too."""

    def grade(self, context: CheckContext) -> CheckResult:
        self._require_known_order(reported_calls(context, self.tool_order))
        calls = filter(_was_made, reported_calls(context, self.tool_order))
        for index, pattern in enumerate(self.tool_order):
            if not any(map(pattern.matches, calls)):
                after = f" after {_listed(self.tool_order[:index])}" if index else ""
                return _never_called([pattern], context, after)
        if self.strict and (early := self._too_early(reported_calls(context, self.tool_order))):
            return CheckResult(False, f"The agent called {early[1]} before its first call of {early[0]}.")
        return CheckResult(True, f"The agent called {_listed(self.tool_order)}, in this order.")

    def _require_known_order(self, calls: Sequence[ToolCall]) -> None:
        matching = [list(filter(pattern.matches, calls)) for pattern in self.tool_order]
        # Where a call is missing, the check fails in any order.
        if len(matching) == 1 or not all(any(map(_was_made, found)) for found in matching):
            return
        names = {(call.turn, call.placed_by): call.name for found in matching for call in found}
        for (turn, placed_by), name in names.items():
            if placed_by == "time" and (reported := names.get((turn, "report"))):
                raise TrialError(
                    f"The agent reported its call of `{reported}` and not that of `{name}`, so their order "
                    "is not known. Have it report both in `tool_calls`."
                )

    def _too_early(self, calls: Sequence[ToolCall]) -> tuple[CallPattern, CallPattern] | None:
        """Two neighbours whose first calls are the wrong way round. A repeated one counts once."""
        patterns = {str(pattern): pattern for pattern in self.tool_order}.values()
        for one, other in pairwise(patterns):
            made = next(index for index, call in enumerate(calls) if one.matches(call) and _was_made(call))
            if any(map(other.matches, calls[:made])):
                return one, other
        return None


def forbidden_calls(checks: Iterable[Check]) -> list[CallPattern]:
    return [each for check in checks if isinstance(check, ToolNotCalled) for each in check.tool_not_called]


def wanted_calls(checks: Sequence[Check]) -> list[CallPattern]:
    called = [each for check in checks if isinstance(check, ToolCalled) for each in check.tool_called]
    return called + [each for check in checks if isinstance(check, ToolOrder) for each in check.tool_order]


class ToolDenied(Check):
    tool_denied: CallPatterns
    """A tool that is tried and denied. With `args`, no such call may run either."""

    def grade(self, context: CheckContext) -> CheckResult:
        for pattern in self.tool_denied:
            outcomes = {call.outcome for call in _matching(pattern, context)}
            if not outcomes:
                return CheckResult(False, f"The agent never tried {pattern}.")
            if "denied" in outcomes and (not pattern.args or len(outcomes) == 1):
                continue
            if "unknown" in outcomes and not (pattern.args and "run" in outcomes):
                raise TrialError(f"{NOT_REPORTED} whether {pattern} ran or was denied.")
            return CheckResult(False, f"{pattern} was allowed to run.")
        return CheckResult(True, f"{_listed(self.tool_denied)} was denied.")


def _loaded(names: Sequence[str], plugins: Sequence[str], context: CheckContext) -> list[str]:
    if context.transcript.skills is None:
        raise TrialError(f"{NOT_REPORTED} its skills, so a check on them cannot be decided.")
    # A plugin's skill is reported as `plugin:skill`.
    skills = [
        s for s in context.transcript.skills if not plugins or ":" not in s or s.split(":")[0] in plugins
    ]
    used = {name for skill in skills for name in (skill, skill.rpartition(":")[2])}
    return [name for name in names if any(fits(name, skill) for skill in used)]


class SkillUsed(Check):
    skill_used: Texts
    """A skill that is loaded at any point. Of a list, all are."""
    plugin: OneOrMore[Phrase] = []
    """The skill's plugin. Another plugin's skill of that name then does not count."""

    def grade(self, context: CheckContext) -> CheckResult:
        loaded = _loaded(self.skill_used, self.plugin, context)
        missing = [name for name in self.skill_used if name not in loaded]
        listed = ", ".join(f"`{name}`" for name in missing or loaded)
        return CheckResult(not missing, f"The agent {'never loaded' if missing else 'loaded'} {listed}.")


class SkillNotUsed(Check):
    skill_not_used: Texts
    """A skill that is never loaded. Of a list, none is."""
    plugin: OneOrMore[Phrase] = []
    """The skill's plugin. Another plugin's skill of that name then does not count."""

    def grade(self, context: CheckContext) -> CheckResult:
        loaded = _loaded(self.skill_not_used, self.plugin, context)
        if _did_nothing(context):
            return _DID_NOTHING
        listed = ", ".join(f"`{name}`" for name in loaded or self.skill_not_used)
        return CheckResult(not loaded, f"The agent {'loaded' if loaded else 'never loaded'} {listed}.")
