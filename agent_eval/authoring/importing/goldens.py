"""DeepEval's goldens and the data sets of pydantic-evals. Most of their metrics are kept in code."""

import re
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing import checks, datasets, templates
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Placed, listed

GRADERS = ("judge", "exact", "includes")

# What a past run gave, and what DeepEval's metrics compare an answer with.
_GOLDEN = ("input", "expected_output", "expected_tools", "actual_output", "tools_called", "name")
_ALIASES = {"expectedOutput": "expected_output", "expectedTools": "expected_tools"}


def deepeval(path: Path, conversion: Conversion) -> None:
    grader = datasets.chosen_grader(conversion, GRADERS)
    for record in datasets.records(path):
        for alias in [key for key in record if _ALIASES.get(key) and record.get(_ALIASES[key]) is None]:
            record[_ALIASES[alias]] = record.pop(alias)
        datasets.name_unread(record, _GOLDEN, conversion)
        with conversion.case(record.place):
            request = checks.conversation(record.get("input"))
            if re.search(r"\[DEEPEVAL:(IMAGE|PDF):", str(request)):
                raise Unsupported("The input holds an image or a PDF.")
            found = _expected(record, grader, conversion)
            for tool in listed(record.get("expected_tools")):
                is_named = isinstance(tool, dict)
                args = is_named and (tool.get("input_parameters") or tool.get("inputParameters"))
                call = {"name": tool.get("name") if is_named else tool}
                found.append({"tool_called": call | ({"args": checks.literally(args)} if args else {})})
            name = record.get("name") or datasets.record_id(record, request, path.stem)
            conversion.add(record.place, id=name, input=request, checks=found)


def pydantic_evals(path: Path, conversion: Conversion) -> None:
    grader = datasets.chosen_grader(conversion, GRADERS)
    for dataset in datasets.records(path):
        datasets.name_unread(dataset, ("cases", "evaluators", "name", "$schema"), conversion)
        for record in listed(dataset.get("cases")):
            if not isinstance(record, Placed):
                raise dataset.at("cases").problem("Each case must be a mapping.", "Give it `inputs`.")
            datasets.name_unread(record, ("name", "inputs", "expected_output", "evaluators"), conversion)
            with conversion.case(record.place):
                evaluators = [*listed(dataset.get("evaluators")), *listed(record.get("evaluators"))]
                others = [each for each in evaluators if _named(each)[0] != "EqualsExpected"]
                found = _expected(record, grader if others == evaluators else "exact", conversion)
                for evaluator in others:
                    with conversion.part(record.place):
                        found.append(_evaluator(*_named(evaluator), record.get("expected_output")))
                inputs = record.get("inputs")
                request = checks.request_from(
                    inputs if isinstance(inputs, dict) else {"inputs": inputs}, conversion.choices.prompt
                )
                name = record.get("name") or datasets.record_id(record, request, path.stem)
                conversion.add(record.place, id=name, input=request, checks=found)


def _expected(record: Placed, grader: str | None, conversion: Conversion) -> list[CheckData]:
    if (value := record.get("expected_output")) in (None, ""):
        return []
    if grader == "exact":
        return [_equal_to(value)]
    if not grader:
        conversion.note(
            "A judge compares each answer with its `expected_output`. `--grader` chooses another."
        )
    return [{"contains": _as_text(value)} if grader == "includes" else datasets.by_judge([_as_text(value)])]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else templates.js_json(value)


def _equal_to(value: Any) -> CheckData:
    return {"exact_match": value} if isinstance(value, str) else checks.json_equal_to([value])


def _named(written: Any) -> tuple[Any, Any]:
    """`Name`, `{Name: first argument}` or `{Name: {keyword: argument}}`."""
    return next(iter(written.items())) if isinstance(written, dict) and written else (written, None)


def _evaluator(name: Any, given: Any, expected: Any) -> CheckData:
    first = {"Equals": "value", "Contains": "value", "LLMJudge": "rubric", "MaxDuration": "seconds"}.get(
        str(name)
    )
    options = given if isinstance(given, dict) else {first: given}
    value = options.get(first)
    if name == "Equals" and value is not None:
        return _equal_to(value)
    if name == "Contains" and isinstance(value, str):
        return {"contains": value} | ({} if options.get("case_sensitive", True) else {"ignore_case": True})
    if name == "LLMJudge" and isinstance(value, str):
        if options.get("assertion") is False:
            raise Unsupported("This `LLMJudge` gives only a score, and never fails a case.")
        has_expected = options.get("include_expected_output") and expected is not None
        return {"rubric": f"{value}\nThe expected output: {_as_text(expected)}" if has_expected else value}
    if name == "MaxDuration" and isinstance(value, int | float):
        return {"max_latency_ms": round(value * 1000)}
    raise Unsupported(f"The evaluator `{name}` has no equivalent.", "Write it as a `python` check.")
