"""A test's assertions as checks, with their weights, sets, transforms and thresholds."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from agent_eval.authoring.importing.checks import TRIMMED
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.promptfoo.assertions import JUDGED, Assertion, require_known
from agent_eval.authoring.importing.promptfoo.files import Files, is_reference
from agent_eval.authoring.importing.sources import Place, Placed, listed
from agent_eval.authoring.importing.templates import render
from agent_eval.config.cases import Case
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.repo.readers.document import Document

_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "transform", "config", "description")
_SET_KEYS = ("type", "assert", "threshold", "weight", "metric", "config", "description")
_PARSES = re.compile(r"(return\s+)?JSON\.parse\(\s*output\s*\);?")
_JUDGE_OPTIONS = ("rubricPrompt", "factuality")


@dataclass(frozen=True)
class Grading:
    conversion: Conversion
    files: Files
    options: Placed
    variables: Mapping[str, Any]
    optional: Collection[str]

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
        found = []
        for assertion, weight in zip(assertions, weights, strict=True):
            if not weight:
                self.conversion.note("Assertions of weight 0 never fail a test, and were not written.")
                continue
            with self.conversion.part(assertion.place):
                checks = self._assertion(assertion, depth)
                found += [check if weight == 1 else check | {"weight": weight} for check in checks]
        return found

    def _assertion(self, assertion: Placed, depth: int) -> list[CheckData]:
        written = str(assertion.get("type"))
        if written == "assert-set":
            if depth > limits.NESTING:
                raise assertion.place.problem("Sets of assertions hold each other in a circle.")
            _require_only(_SET_KEYS, assertion)
            return self.checks(assertion, depth + 1)
        kind, negated = written.removeprefix("not-"), written.startswith("not-")
        require_known(kind, negated)
        _require_only(_KEYS, assertion)
        for key in filter(self.options.get, _JUDGE_OPTIONS if kind in JUDGED else ()):
            raise Unsupported(f"`{kind}` is graded with the option `{key}`, which has no equivalent.")
        transforms = (
            self.options.get("transform"),
            self.options.get("postprocess"),
            assertion.get("transform"),
        )
        parsed = False
        for transform in (str(transform).strip() for transform in transforms if transform):
            parsed |= transform != "output.trim()"
            if transform != "output.trim()" and not _PARSES.fullmatch(transform):
                raise Unsupported(f"`{kind}` looks at the answer after the transform `{transform[:60]}`.")
        value = self._value(assertion.get("value"), assertion.place)
        checks = Assertion(kind, negated, value, assertion.get("threshold"), self.variables, parsed).checks()
        try:
            Document("", None).validate(Case, {"id": kind, "input": kind, "checks": checks}, at=[()])
        except FatalError as problem:
            raise Unsupported(f"`{written}` gives no valid check: {problem.cause}", problem.fix) from None
        has_edges = any(isinstance(text, str) and text != text.strip() for text in listed(value))
        if kind in ("equals", "starts-with", "regex", "javascript") or ("contains" in kind and has_edges):
            self.conversion.note(TRIMMED)
        if kind == "javascript" and ".length" in str(value):
            self.conversion.note("`output.length` now counts an emoji as one character, and not as two.")
        if kind == "contains-json":
            self.conversion.note(
                "`contains-json` now needs valid JSON: no bare keys, comments or open braces."
            )
        return checks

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
            paths = files.find(item, owner.place.path) if is_reference(item) else []
            found += [each for path in paths for each in listed(files.data(path))] if paths else listed(item)
    if not all(isinstance(item, Placed) for item in found):
        raise owner.at("assert").problem("An assertion must be a mapping.", "Give it `type` and `value`.")
    return found


def _require_only(known: Collection[str], assertion: Placed) -> None:
    for key in (key for key in assertion if key not in known and assertion[key] is not None):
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
