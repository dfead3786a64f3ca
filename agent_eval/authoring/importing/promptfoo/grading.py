"""A test's assertions as checks, with their weights, sets, transforms and thresholds."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from agent_eval.authoring.importing.checks import TRIMMED, by_judge
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported, require_valid
from agent_eval.authoring.importing.promptfoo.assertions import (
    JUDGED,
    NOT_ON_OUTPUT,
    Assertion,
    require_known,
)
from agent_eval.authoring.importing.promptfoo.files import Files, is_reference
from agent_eval.authoring.importing.promptfoo.python_code import PythonCode
from agent_eval.authoring.importing.promptfoo.trajectory import VALID_CALLS
from agent_eval.authoring.importing.sources import Place, Placed, listed, read_text
from agent_eval.authoring.importing.templates import js_text, render, render_all
from agent_eval.core import limits

_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "transform", "config")
_SET_KEYS = ("type", "assert", "threshold", "weight", "metric", "config")
LABELS = ("description", "kind", "name", "label", "id", "category", "reason", "note", "notes", "comment")
_CODE_FILE = re.compile(r"(file://.+\.(?:py|[cm]?js))(?::(.+))?")
# Where providers put a call. Anthropic's calls, and OpenAI's older ones, look like an answer's fields.
_CALL = r"\boutput(?:\[\d\])?\??\.(?:function|function_call|functionCall|tool_calls|toolCall)\b"
_BARE_CALL = r"\boutput(?:\[\d\])?\??\.(?:name|arguments|args|input)\b|\.function\??\.(?:name|arguments)\b"
_CONTEXT_KEY = re.compile(r"\bcontext\??\.((?!(?:prompt|vars|config|test\??\.vars)\b)\w+)")
_JUDGES_OWN = {"is-refusal": "It refuses the request.", "answer-relevance": "It is relevant to the request."}
_PARSES = re.compile(r"(return\s+)?JSON\.parse\(\s*output\s*\);?")
_JUDGE_OPTIONS = ("rubricPrompt", "factuality")


@dataclass(frozen=True)
class Grading:
    conversion: Conversion
    files: Files
    code: PythonCode
    tools: Mapping[str, dict[str, Any]] | None
    """Those whose calls a provider gives as its output."""
    options: Placed
    variables: Mapping[str, Any]
    optional: Collection[str]
    has_user: bool
    """With a simulated user, the output is the whole conversation."""

    def checks(self, owner: Placed, depth: int = 0) -> list[CheckData]:
        """`owner` is a test or an `assert-set`."""
        assertions = assertions_of(owner, self.files, self.conversion)
        weights = [_weight(assertion) for assertion in assertions]
        # A set or a judge can earn a part of its weight.
        is_graded = any(assertion.get("type") in ("assert-set", *JUDGED) for assertion in assertions)
        mark = owner.get("threshold")
        if mark is not None and (not _needs_all(mark, weights) or (is_graded and mark != 1)):
            cause = f"`threshold: {mark}` is a pass mark, and here every check must pass."
            self.conversion.lose(owner.at("threshold").problem(cause))
        on_calls = any(map(self._reads_calls, assertions))
        found = []
        for assertion, weight in zip(assertions, weights, strict=True):
            if not weight:
                self.conversion.note("Assertions of weight 0 never fail a test, and were not written.")
                continue
            with self.conversion.part(assertion.place):
                checks = self._assertion(assertion, depth, on_calls)
                found += [check if weight == 1 else check | {"weight": weight} for check in checks]
        return found

    def _reads_calls(self, assertion: Placed) -> bool:
        """Whether the test takes its output for tool calls, and not for an answer."""
        script = [assertion.get("value")] if "javascript" in str(assertion.get("type")) else []
        texts = map(str, [*script, *self._transforms(assertion)])
        pattern = _CALL if self.tools is None else f"{_CALL}|{_BARE_CALL}"
        return assertion.get("type") in VALID_CALLS or any(re.search(pattern, text) for text in texts)

    def _transforms(self, assertion: Placed) -> list[str]:
        given = (self.options.get("transform"), self.options.get("postprocess"), assertion.get("transform"))
        return [text for each in given if (text := str(each or "").strip()) not in ("", "output.trim()")]

    def _assertion(self, assertion: Placed, depth: int, on_calls: bool) -> list[CheckData]:
        written = str(assertion.get("type"))
        if written == "assert-set":
            if depth > limits.NESTING:
                raise assertion.place.problem("Sets of assertions hold each other in a circle.")
            _require_only(_SET_KEYS, assertion)
            return self.checks(assertion, depth + 1)
        kind, negated = written.removeprefix("not-"), written.startswith("not-")
        if self.conversion.choices.grader:
            kind, assertion = self._for_a_judge(kind, assertion)
        require_known(kind, negated)
        _require_only(_KEYS, assertion)
        if kind in JUDGED and (key := next(filter(self.options.get, _JUDGE_OPTIONS), None)):
            raise Unsupported(f"`{kind}` is graded with the option `{key}`, which has no equivalent.")
        if not isinstance(assertion.get("threshold"), int | float | None):
            raise Unsupported("`threshold` is not a number.")
        if on_calls and written == "is-json" and not assertion.get("value"):
            return [{"tool_called": "*"}]
        is_not_the_answer = self._transforms(assertion) or (self.has_user and kind not in JUDGED)
        is_script = kind == "javascript" or (is_not_the_answer and kind not in (*NOT_ON_OUTPUT, "python"))
        if is_script:
            checks = [self._javascript(assertion, kind, negated, on_calls)]
        elif kind == "python":
            checks = self._python(assertion, negated)
        else:
            checks = self._built_in(assertion, kind, negated).checks()
        require_valid({"id": kind, "input": kind, "checks": checks}, f"`{written}` gives no valid check: ")
        is_on_calls = all(key.startswith("tool_") for check in checks for key in check)
        if is_script or is_on_calls or kind in (*NOT_ON_OUTPUT, *JUDGED):
            return checks
        if on_calls:
            cause = f"`{written}` looks at the tool calls as text, and here it would see the answer."
            raise Unsupported(cause, "`tool_called` takes a name and `args`.")
        if self.tools is not None:
            self.conversion.note(
                "A provider has tools, and promptfoo's output may have been their calls. Checks on text "
                "now see only the answer: for a call, use `tool_called`."
            )
        return checks

    def _for_a_judge(self, kind: str, assertion: Placed) -> tuple[str, Placed]:
        """The user has let a judge's verdict stand in for a score."""
        changed: dict[str, Any] = {"threshold": None}
        if kind.partition(":")[0] == "similar":
            texts = listed(self._value(assertion.get("value"), assertion.place))
            if not texts:
                raise Unsupported("`similar` has no `value`.")
            kind, changed["value"] = "llm-rubric", by_judge(list(map(js_text, texts)))["rubric"]
        elif kind == "g-eval":
            kind, changed["value"] = "llm-rubric", "\n".join(map(js_text, listed(assertion.get("value"))))
        elif kind in _JUDGES_OWN:
            kind, changed["value"] = "llm-rubric", _JUDGES_OWN[kind]
        return kind, Placed(assertion.place, changed).over(assertion) if kind in JUDGED else assertion

    def _built_in(self, assertion: Placed, kind: str, negated: bool) -> Assertion:
        value = self._value(assertion.get("value"), assertion.place)
        if kind.startswith("trajectory:") and isinstance(assertion.get("value"), dict):
            value = render_all(value, self.variables, self.optional)
        self._note_differences(kind, value)
        return Assertion(kind, negated, value, assertion.get("threshold"), self.code, self.tools)

    def _javascript(self, assertion: Placed, kind: str, negated: bool, on_calls: bool) -> CheckData:
        value, transforms = assertion.get("value"), self._transforms(assertion)
        if kind != "javascript":
            code = self._built_in(assertion, kind, negated).as_script()
        elif not isinstance(value, str):
            raise Unsupported("`javascript` needs text as its `value`.")
        elif file := _CODE_FILE.fullmatch(value):
            path = self.files.find(file[1], assertion.place.path, code=True)[0]
            _require_known_context(read_text(path))
            code = ":".join(filter(None, [self.code.copy_javascript(path), file[2]]))
        else:
            code = _require_known_context(str(self._value(value, assertion.place)).strip())
        if any(map(is_reference, transforms)):
            raise Unsupported("The `transform` is in a file.", "Write its code in the config.")
        self.conversion.note(TRIMMED)
        self.conversion.note("The `javascript` checks need Node.js. The action installs it.")
        options = {
            "output": "tool_calls" if on_calls else "conversation" if self.has_user else None,
            "transform": list(map(_require_known_context, transforms)) or None,
            "threshold": assertion.get("threshold"),
            "negated": negated or None,
            "config": assertion.get("config"),
        }
        return {"javascript": code} | {key: each for key, each in options.items() if each is not None}

    def _note_differences(self, kind: str, value: Any) -> None:
        note = self.conversion.note
        has_edges = any(isinstance(text, str) and text != text.strip() for text in listed(value))
        if kind in ("equals", "starts-with", "regex") or ("contains" in kind and has_edges):
            note(TRIMMED)
        if kind == "contains-json":
            note("`contains-json` now needs valid JSON: no bare keys, comments or open braces.")
        if kind.startswith("trajectory:") and kind not in JUDGED:
            note(
                "`trajectory:` checks now read the agent's tool calls. A name must match in letter case too."
            )
        if kind in VALID_CALLS:
            note(f"`{kind}` became a `python` check that needs the package `jsonschema`.")

    def _python(self, assertion: Placed, negated: bool) -> list[CheckData]:
        transforms, value = self._transforms(assertion), assertion.get("value")
        if other := next((each for each in transforms if not _PARSES.fullmatch(each)), None):
            raise Unsupported(f"`python` looks at the answer after the transform `{other[:60]}`.")
        if not isinstance(value, str):
            raise Unsupported("`python` needs text as its `value`.")
        if file := _CODE_FILE.fullmatch(value):
            path = self.files.find(file[1], assertion.place.path, code=True)[0]
            function = self.code.from_file(path, file[2] or "get_assert")
        else:
            function = self.code.inline(str(self._value(value, assertion.place)))
        self.conversion.note(TRIMMED)
        self.conversion.note(
            "A Python assertion gets the answer as text, even where a provider parsed its JSON."
        )
        flags = {"negated": negated, "parsed": transforms, "whole_conversation": self.has_user}
        options = {key: assertion.get(key) for key in ("threshold", "config")}
        options |= {key: True for key, is_set in flags.items() if is_set}
        return [self.code.check("python_assertion", function=function, **options)]

    def _value(self, value: Any, place: Place) -> Any:
        if isinstance(value, list):
            return [self._value(item, place) if isinstance(item, str) else item for item in value]
        if is_reference(value):
            value = self.files.content(self.files.find(value, place.path)[0])
        return render(value, self.variables, self.optional) if isinstance(value, str) else value


def assertions_of(owner: Placed, files: Files, conversion: Conversion) -> list[Placed]:
    found = []
    for item in listed(owner.get("assert")):
        with conversion.part(owner.at("assert")):
            parts = files.loaded(item, owner.place.path) if is_reference(item) else [item]
            found += [each for part in parts for each in listed(part)]
    if not all(isinstance(item, Placed) for item in found):
        raise owner.at("assert").problem("An assertion must be a mapping.", "Give it `type` and `value`.")
    return found


def _require_known_context(code: str) -> str:
    if used := _CONTEXT_KEY.search(code):
        fix = "A `javascript` check gets `prompt`, `vars`, `config` and `toolCalls`."
        raise Unsupported(f"The script reads `{used[1]}` of the context, which only promptfoo has.", fix)
    return code


def _require_only(known: Collection[str], assertion: Placed) -> None:
    for key, value in assertion.items():
        if key not in (*known, *LABELS) and value is not None:
            raise Unsupported(f"An assertion's `{key}` has no equivalent.")


def _weight(assertion: Placed) -> float:
    weight = assertion.get("weight", 1)
    if not isinstance(weight, int | float) or weight < 0:
        raise assertion.at("weight").problem("`weight` must be a number, 0 or more.")
    return weight


def _needs_all(threshold: Any, weights: list[float]) -> bool:
    """Whether a single failed assertion already falls short of the mark."""
    counted = [weight for weight in weights if weight]
    if not isinstance(threshold, int | float) or not counted:
        return False
    return (sum(counted) - min(counted)) / sum(counted) < threshold <= 1
