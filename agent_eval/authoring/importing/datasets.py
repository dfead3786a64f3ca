"""The data sets of DeepEval, pydantic-evals and LangSmith. Most of their metrics are kept in code."""

import re
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing import checks
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Placed, listed, read_records
from agent_eval.authoring.importing.templates import js_json, render, variables_in
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import did_you_mean

GRADERS = ("judge", "exact", "includes")

# What a past run gave, and what DeepEval's metrics compare an answer with.
_GOLDEN = ("input", "expected_output", "expected_tools", "actual_output", "tools_called", "name")
_ALIASES = {"expectedOutput": "expected_output", "expectedTools": "expected_tools"}
_FIRST_ARGUMENTS = {"Equals": "value", "Contains": "value", "LLMJudge": "rubric", "MaxDuration": "seconds"}

# The keys of a LangSmith example's `outputs` are free-form.
_TOOL_LIST = re.compile(r"trajectory|tools|tool_calls|steps")
_ONE_TOOL = re.compile(r"(expected_|reference_)?(tool|tool_name|tool_call|function_call)")
_TOOL_KEY = re.compile(r"(^|_)(tool_?(calls?|args|input)|function_calls?|trajectory|expected_tools)$")
_ROLES = ("system", "user", "human", "assistant", "ai", "tool")
_LABEL_WORDS, _LABEL_LETTERS = 3, 24


def _request(inputs: dict[str, Any], prompt: str | None) -> Any:
    if prompt:
        return render(prompt, inputs)
    if len(inputs) == 1:
        return checks.conversation(*inputs.values())
    example = " ".join(f"{{{{{name}}}}}" for name in inputs)
    raise Unsupported(
        f"`inputs` has {len(inputs)} keys, and a case has one input.",
        f"Say how they form it, as in `--prompt '{example}'`." if inputs else None,
    )


def _compared(grader: str, reference: Any) -> CheckData:
    if grader == "exact":
        return {"exact_match": reference} if isinstance(reference, str) else checks.json_equal_to([reference])
    text = _as_text(reference)
    return {"contains": text} if grader == "includes" else checks.by_judge([text])


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else js_json(value)


def _expected(record: Placed, grader: str | None, conversion: Conversion) -> list[CheckData]:
    if record.get("expected_output") in (None, ""):
        return []
    if not grader:
        conversion.note(
            "A judge compares each answer with its `expected_output`. `--grader` chooses another."
        )
    return [_compared(grader or "judge", record["expected_output"])]


def deepeval(path: Path, conversion: Conversion) -> None:
    for record in read_records(path):
        for alias, key in _ALIASES.items():
            if alias in record and record.get(key) is None:
                record[key] = record.pop(alias)
        conversion.name_unread(record, _GOLDEN)
        with conversion.case(record.place):
            request = checks.conversation(record.get("input"))
            if re.search(r"\[DEEPEVAL:(IMAGE|PDF):", str(request)):
                raise Unsupported("The input holds an image or a PDF.")
            found = _expected(record, conversion.choices.grader, conversion)
            found += [{"tool_called": _call(tool)} for tool in listed(record.get("expected_tools"))]
            name = record.get("name") or checks.record_id(record, request)
            conversion.add(id=name, input=request, checks=found)


def _call(tool: Any) -> dict[str, Any]:
    if not isinstance(tool, dict):
        return {"name": tool}
    args = tool.get("input_parameters") or tool.get("inputParameters")
    return {"name": tool.get("name")} | ({"args": checks.literally(args)} if args else {})


def pydantic_evals(path: Path, conversion: Conversion) -> None:
    for dataset in read_records(path):
        conversion.name_unread(dataset, ("cases", "evaluators", "name", "$schema"))
        for record in listed(dataset.get("cases")):
            if not isinstance(record, Placed):
                raise dataset.at("cases").problem("Each case must be a mapping.", "Give it `inputs`.")
            conversion.name_unread(record, ("name", "inputs", "expected_output", "evaluators"))
            with conversion.case(record.place):
                _pydantic_case(record, listed(dataset.get("evaluators")), conversion)


def _pydantic_case(record: Placed, shared: list[Any], conversion: Conversion) -> None:
    evaluators = list(map(_named, [*shared, *listed(record.get("evaluators"))]))
    others = [(name, given) for name, given in evaluators if name != "EqualsExpected"]
    found = _expected(record, conversion.choices.grader if others == evaluators else "exact", conversion)
    for name, given in others:
        with conversion.part(record.place):
            found.append(_evaluator(name, given, record.get("expected_output")))
    inputs = record.get("inputs")
    request = _request(inputs if isinstance(inputs, dict) else {"inputs": inputs}, conversion.choices.prompt)
    conversion.add(id=record.get("name") or checks.record_id(record, request), input=request, checks=found)


def _named(written: Any) -> tuple[Any, Any]:
    """`Name`, `{Name: first argument}` or `{Name: {keyword: argument}}`."""
    return next(iter(written.items())) if isinstance(written, dict) and written else (written, None)


def _evaluator(name: Any, given: Any, expected: Any) -> CheckData:
    first = _FIRST_ARGUMENTS.get(str(name))
    options = given if isinstance(given, dict) else {first: given}
    value = options.get(first)
    if name == "Equals" and value is not None:
        return _compared("exact", value)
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


def langsmith(path: Path, conversion: Conversion) -> None:
    records, prompt, only = read_records(path), conversion.choices.prompt, conversion.choices.output_key
    outputs = [_outputs(record, only) for record in records]
    if only and not any(outputs):
        keys = dict.fromkeys(key for record in records for key in record.mapping("outputs"))
        cause = f"No example has `{only}` in its `outputs`."
        raise FatalError(cause, fix=did_you_mean(only, keys), path=str(path))
    prose = {key for output in outputs for key, value in output.items() if _is_prose(value)}
    for record, output in zip(records, outputs, strict=True):
        conversion.name_unread(record, ("inputs", "outputs", "attachments"))
        with conversion.case(record.place):
            if record.get("attachments"):
                raise Unsupported("The example has attachments.")
            inputs = record.mapping("inputs")
            request = _request(inputs, prompt)
            on_calls = {key: _on_calls(key, value, conversion) for key, value in output.items()}
            answer = {key: value for key, value in output.items() if not on_calls[key]}
            found = [*chain(*on_calls.values()), *_on_answer(answer, prose, conversion)]
            unused = {key: inputs[key] for key in inputs if prompt and key not in variables_in(prompt)}
            conversion.add(id=checks.record_id(record, request), input=request, vars=unused, checks=found)


def _outputs(record: Placed, only: str | None) -> dict[str, Any]:
    outputs = {key: value for key, value in record.mapping("outputs").items() if only in (None, key)}
    for key, value in outputs.items():
        messages = listed(value)
        if messages and all(map(_role, messages)) and _role(messages[-1]) in ("assistant", "ai"):
            with suppress(Unsupported):
                outputs[key] = [*map(checks.message, messages)][-1]["content"]
    return outputs


def _role(value: Any) -> Any:
    role = value.get("role") or value.get("type") if isinstance(value, dict) else None
    return role if role in _ROLES and ("content" in value or "data" in value) else None


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and (len(value.split()) > _LABEL_WORDS or len(value) > _LABEL_LETTERS)


def _on_calls(key: str, value: Any, conversion: Conversion) -> list[CheckData]:
    """Nothing, if this output is a part of the answer."""
    if _ONE_TOOL.fullmatch(key) and _is_tool_name(value):
        conversion.note(f"`{key}` was read as a tool that must be called.")
        return [{"tool_called": value}]
    is_tool_list = isinstance(value, list) and _TOOL_LIST.search(key)
    if _TOOL_KEY.search(key) and value and not is_tool_list:
        fix = "Choose another key with `--output-key`, and add `tool_called` to the new cases."
        raise Unsupported(f"`{key}` is about tool calls, and is no list of their names.", fix)
    are_calls = is_tool_list and any(isinstance(item, dict) and "name" in item for item in value)
    if are_calls or any(map(_role, listed(value))):
        raise Unsupported(
            f"`{key}` holds tool calls with arguments, or messages that end in no plain answer.",
            "Choose another key with `--output-key`. `tool_called` takes `args`.",
        )
    if not is_tool_list or not all(map(_is_tool_name, value)):
        return []
    conversion.note(f"`{key}` was read as all the tool calls. Delete `max_tool_calls` to allow others.")
    order = [{"tool_order": value}] if value else []
    return [*order, {"max_tool_calls": len(value)}]


def _is_tool_name(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[\w.:/-]+", value))


def _on_answer(answer: dict[str, Any], prose: set[str], conversion: Conversion) -> list[CheckData]:
    if answer and not conversion.choices.grader:
        conversion.note(
            "The file names no evaluator, so labels must match exactly and a judge compares longer text. "
            "`--grader` chooses one for all."
        )
    found, fields = [], {}
    for key, value in answer.items():
        grader = conversion.choices.grader or ("judge" if key in prose else "exact")
        if grader == "exact" and (len(answer) > 1 or not isinstance(value, str)):
            fields[key] = value
        elif _as_text(value).strip():
            found.append(_compared(grader, value))
        else:
            raise Unsupported(f"`{key}` is empty, so there is nothing to check.")
    return found + ([{"exact_match": fields}] if fields else [])
