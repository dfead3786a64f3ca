"""One assertion, as checks."""

import glob
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from agent_eval.authoring.importing.checks import any_of, escaped, json_equal_to, one_or_list
from agent_eval.authoring.importing.conversion import CheckData, Unsupported
from agent_eval.authoring.importing.promptfoo import trajectory
from agent_eval.authoring.importing.promptfoo.python_code import PythonCode
from agent_eval.authoring.importing.sources import listed, typed
from agent_eval.authoring.importing.templates import js_json, js_text
from agent_eval.checks.js_regex import from_javascript
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import as_list
from agent_eval.repo.readers.yaml_reader import read_yaml

_ITEM = re.compile(r'[\s,]*+(?:"((?:\\["\\]|""|[^"])*+)"\s*+(?=,|\Z)|([^",][^,]*+)|\Z)')
NOT_ON_OUTPUT = ("cost", "latency", "skill-used", "trajectory:goal-success", *trajectory.KINDS)
_VALUES = ("const", "enum", "default", "examples")
_MOST_WORDS = 10_000
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_INSTEAD = {
    "similar": "With `--grader judge`, a judge compares the meaning.",
    **dict.fromkeys(("is-refusal", "g-eval", "answer-relevance"), "With `--grader judge`, a judge decides."),
}


@dataclass(frozen=True)
class Assertion:
    kind: str
    negated: bool
    value: Any
    """With its templates and files filled in."""
    threshold: Any
    code: PythonCode
    tools: Mapping[str, dict[str, Any]] | None
    """Those whose calls a provider gives as its output."""

    def checks(self) -> list[CheckData]:
        return as_list(_KINDS[self.kind](self))

    def as_script(self) -> str:
        """For an output that only JavaScript can make, as after a `transform`."""
        text = "(typeof output === 'string' ? output : JSON.stringify(output))"
        if self.kind == "is-json" and not self.value:
            return f"try {{ JSON.parse{text}; return true; }} catch {{ return false; }}"
        if self.kind == "equals" and isinstance(self.value, dict | list):
            return f"require('util').isDeepStrictEqual(JSON.parse{text}, {js_json(self.value)})"
        if self.kind == "equals":
            return f"{text} === {js_json(js_text(self.value))}"
        if self.kind == "starts-with":
            return f"{text}.startsWith({js_json(self.text())})"
        if self.kind == "regex":
            return f"new RegExp({js_json(self.text())}).test{text}"
        if _KINDS[self.kind] is not _contains:
            raise Unsupported(f"`{self.kind}` cannot look at a conversation, or follow a `transform`.")
        lower = ".toLowerCase()" if self.kind.startswith("i") else ""
        method = "some" if self.kind.endswith("any") else "every"
        return f"{js_json(self.texts())}.{method}((each) => {text}{lower}.includes(each{lower}))"

    def texts(self) -> list[str]:
        if self.kind.endswith("contains"):
            return [self.text()]
        value = self.value
        texts = list(_split(value) if isinstance(value, str) else map(js_text, listed(value)))
        if not texts or not all(texts):
            raise Unsupported(f"`{self.kind}` has an empty `value`, or an empty item in it.")
        return texts

    def text(self) -> str:
        if isinstance(self.value, dict | list | bool) or self.value in (None, ""):
            raise Unsupported(f"`{self.kind}` needs text as its `value`.")
        return js_text(self.value)


def require_known(kind: str, negated: bool) -> None:
    if kind not in MAPPED:
        raise Unsupported(f"The assertion `{kind}` has no equivalent.", _INSTEAD.get(kind))
    if negated and kind in ("is-json", "contains-json", "cost", "latency", *_JUDGED_ONLY):
        raise Unsupported(f"The assertion `not-{kind}` has no equivalent.")


def _equals(given: Assertion) -> CheckData:
    if isinstance(given.value, dict | list):
        if given.negated:
            raise Unsupported("`not-equals` with JSON has no equivalent.")
        return json_equal_to([given.value])
    if given.value is None:
        raise Unsupported("`equals` has no `value`.")
    text = js_text(given.value)
    return {"not_regex": f"^{escaped(text.strip())}$"} if given.negated else {"exact_match": text}


def _contains(given: Assertion) -> CheckData:
    kind = given.kind.removeprefix("i")
    texts, tools = given.texts(), set(given.tools or ())
    if not tools.isdisjoint(texts):
        # `tool_called` needs all of its names, and `tool_not_called` allows none.
        same_meaning = len(texts) == 1 or (kind == "contains-any") == given.negated
        if not tools.issuperset(texts) or not same_meaning:
            raise Unsupported(f"`{given.kind}` looks for tools' names in the calls.", "Use `tool_called`.")
        return {"tool_not_called" if given.negated else "tool_called": one_or_list(texts)}
    check: CheckData
    if given.negated and kind == "contains-all" and len(texts) > 1:
        check = {"not_regex": "(?s)^" + "".join(f"(?=.*{escaped(text)})" for text in texts)}
    elif given.negated:
        check = {"not_contains": one_or_list(texts)}
    else:
        check = any_of(texts) if kind == "contains-any" else {"contains": one_or_list(texts)}
    return check | ({"ignore_case": True} if kind != given.kind else {})


def _split(value: str) -> Iterator[str]:
    position = 0
    while position < len(value):
        if not (item := _ITEM.match(value, position)):
            raise Unsupported("A quoted item of the `value` is not closed, or no comma follows it.")
        position = item.end()
        if item.lastindex:
            yield item[2].strip() if item[2] else re.sub(r'\\(["\\])|"(")', r"\1\2", item[1])


def _starts_with(given: Assertion) -> CheckData:
    text = given.text().lstrip()
    return {"not_regex": f"^{escaped(text)}"} if given.negated and text else {"starts_with": text}


def _regex(given: Assertion) -> CheckData:
    return {"not_regex" if given.negated else "regex": _translated(given.text())}


def _translated(pattern: str) -> str:
    try:
        return from_javascript(pattern)
    except ValueError as error:
        raise Unsupported(str(error)) from None


def _json(given: Assertion) -> CheckData:
    try:
        schema = typed(read_yaml("", given.value)) if isinstance(given.value, str) else given.value
    except FatalError as problem:
        raise Unsupported(f"The schema cannot be read. {problem.cause}") from None
    written = json.dumps(schema)
    if used := re.search(r'"(format)": "|"(nullable)": true', written):
        raise Unsupported(f"The schema's `{used[1] or used[2]}` would have no effect here.")
    if isinstance(schema, dict) and re.search(r'"items": \[|"dependencies": \{', written):
        schema = {"$schema": _DRAFT_7, **schema}
    where = {"fenced": False} if given.kind == "is-json" else {"embedded": True}
    return {"json_schema": _with_python_patterns(schema or {}), **where}


def _with_python_patterns(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_with_python_patterns, schema))
    if not isinstance(schema, dict):
        return schema
    found = {key: item if key in _VALUES else _with_python_patterns(item) for key, item in schema.items()}
    if isinstance(pattern := schema.get("pattern"), str):
        if re.search(r"\\[pPu]\{", pattern):
            raise Unsupported(f"The schema's pattern `{pattern[:80]}` uses JavaScript's Unicode escapes.")
        found["pattern"] = _translated(pattern)
    return found


def _word_count(given: Assertion) -> CheckData:
    bounds = given.value if isinstance(given.value, dict) else {"min": given.value, "max": given.value}
    counts = [js_text(bounds.get("min", 0)), js_text(bounds.get("max", ""))]
    if not bounds.keys() & {"min", "max"} or not re.fullmatch(r"\d{1,5},\d{0,9}", ",".join(counts)):
        raise Unsupported("`word-count` needs a whole number, or `min` and `max`.")
    if int(counts[0]) > _MOST_WORDS:
        raise Unsupported(f"`word-count` asks for more than {_MOST_WORDS:,} words.")
    return {"not_regex" if given.negated else "regex": rf"^(?:\S++\s*+){{{','.join(counts)}}}$"}


def _limit(given: Assertion) -> CheckData:
    if given.threshold is None:
        raise Unsupported(f"`{given.kind}` has no `threshold`.")
    return {"max_cost_usd" if given.kind == "cost" else "max_latency_ms": given.threshold}


def _skill_used(given: Assertion) -> CheckData:
    value, unused = given.value, given.negated
    if isinstance(value, dict):
        bounds = (value.get("min"), value.get("max"))
        if "pattern" in value or bounds not in ((None, None), (1, None), (None, 0), (0, 0)):
            raise Unsupported("Of `skill-used`, only names are carried over, and no patterns or counts.")
        value, unused = value.get("name"), unused or bounds[1] == 0
    names = [glob.escape(name) if isinstance(name, str) else name for name in listed(value)]
    return {"skill_not_used" if unused else "skill_used": one_or_list(names)}


def _judged(given: Assertion) -> CheckData:
    if given.threshold is not None:
        cause = f"`{given.kind}` has a `threshold`, and the judge here gives no score."
        raise Unsupported(cause, "With `--grader judge`, its verdict alone counts.")
    if given.kind == "trajectory:goal-success":
        goal = given.value.get("goal") if isinstance(given.value, dict) else given.value
        if not isinstance(goal, str) or not goal.strip():
            raise Unsupported("`trajectory:goal-success` has no goal.")
        verb = "does not reach" if given.negated else "reaches"
        return {"rubric": f"The agent {verb} this goal: {goal.strip()}"}
    text = (js_json(given.value) if isinstance(given.value, dict) else given.text()).strip()
    if given.kind.endswith("factuality"):
        return {"rubric": f"The answer does not disagree with the facts in this reference: {text}"}
    return {"rubric": f"The answer does not meet this criterion: {text}" if given.negated else text}


_JUDGED_ONLY = ("model-graded-closedqa", "factuality", "model-graded-factuality")
JUDGED = ("llm-rubric", "trajectory:goal-success", *_JUDGED_ONLY)
_KINDS: dict[str, Callable[[Assertion], CheckData | list[CheckData]]] = {
    "equals": _equals,
    **{f"{i}contains{which}": _contains for i in ("", "i") for which in ("", "-any", "-all")},
    "starts-with": _starts_with,
    "regex": _regex,
    "is-json": _json,
    "contains-json": _json,
    "word-count": _word_count,
    "cost": _limit,
    "latency": _limit,
    "skill-used": _skill_used,
    **trajectory.KINDS,
    **dict.fromkeys(JUDGED, _judged),
}
MAPPED = (*_KINDS, "python", "javascript")
