"""Examples exported from LangSmith. Their inputs and outputs are free-form, and they name no evaluator."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing import checks, datasets, templates
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Placed, listed
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import did_you_mean

GRADERS = ("exact", "includes", "judge")

_TOOL_LIST = re.compile(r"trajectory|tools|tool_calls|steps")
_ONE_TOOL = re.compile(r"(expected_|reference_)?(tool|tool_name|tool_call|function_call)")
_TOOL_KEY = re.compile(r"(^|_)(tool_?(calls?|args|input)|function_calls?|trajectory|expected_tools)$")
_TOOL_NAME = re.compile(r"[\w.:/-]+")
_ROLES = ("system", "user", "human", "assistant", "ai", "tool")
_LABEL_WORDS, _LABEL_LETTERS = 3, 24
_CHECKS = {"exact": "exact_match", "includes": "contains"}


def convert(path: Path, conversion: Conversion) -> None:
    records = datasets.records(path)
    outputs = [_outputs(record, conversion.choices.output_key) for record in records]
    if (only := conversion.choices.output_key) and not any(outputs):
        keys = dict.fromkeys(key for record in records for key in record.mapping("outputs"))
        raise FatalError(
            f"No example has `{only}` in its `outputs`.", fix=did_you_mean(only, keys), path=str(path)
        )
    prose = {key for output in outputs for key, value in output.items() if _is_prose(value)}
    grader = datasets.chosen_grader(conversion, GRADERS)
    for record, output in zip(records, outputs, strict=True):
        datasets.name_unread(record, ("inputs", "outputs", "attachments"), conversion)
        with conversion.case(record.place):
            if record.get("attachments"):
                raise Unsupported("The example has attachments.")
            request = checks.request_from(record.mapping("inputs"), conversion.choices.prompt)
            found = _checks(output, grader, prose, conversion)
            name = datasets.record_id(record, request, path.stem)
            prompt, inputs = conversion.choices.prompt, record.mapping("inputs")
            unused = inputs.keys() - templates.variables_in(prompt) if prompt else ()
            kept = {key: value for key, value in inputs.items() if key in unused}
            conversion.add(record.place, id=name, input=request, vars=kept, checks=found)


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


def _checks(
    output: dict[str, Any], grader: str | None, prose: set[str], conversion: Conversion
) -> list[CheckData]:
    found: list[CheckData] = []
    answer = {}
    for key, value in output.items():
        if _ONE_TOOL.fullmatch(key) and isinstance(value, str) and _TOOL_NAME.fullmatch(value):
            found.append({"tool_called": value})
            conversion.note(f"`{key}` was read as a tool that must be called.")
            continue
        if _TOOL_KEY.search(key) and value and not (isinstance(value, list) and _TOOL_LIST.search(key)):
            fix = "Choose another key with `--output-key`, and add `tool_called` to the new cases."
            raise Unsupported(f"`{key}` is about tool calls, and is no list of their names.", fix)
        is_about_tools = isinstance(value, list) and _TOOL_LIST.search(key)
        are_calls = is_about_tools and any(isinstance(item, dict) and "name" in item for item in value)
        if are_calls or any(map(_role, listed(value))):
            raise Unsupported(
                f"`{key}` holds tool calls with arguments, or messages that end in no plain answer.",
                "Choose another key with `--output-key`. `tool_called` takes `args`.",
            )
        if is_about_tools and all(isinstance(item, str) and _TOOL_NAME.fullmatch(item) for item in value):
            found += [{"tool_order": value}] if value else []
            found.append({"max_tool_calls": len(value)})
            conversion.note(
                f"`{key}` was read as all the tool calls. Delete `max_tool_calls` to allow others."
            )
        else:
            answer[key] = value
    if not grader and answer:
        conversion.note(
            "The file names no evaluator, so labels must match exactly and a judge compares longer text. "
            "`--grader` chooses one for all."
        )
    fields = {}
    for key, value in answer.items():
        how = grader or ("judge" if key in prose else "exact")
        if how == "exact" and (len(answer) > 1 or not isinstance(value, str)):
            fields[key] = value
            continue
        text = value if isinstance(value, str) else templates.js_json(value)
        if not text.strip():
            raise Unsupported(f"`{key}` is empty, so there is nothing to check.")
        found.append(datasets.by_judge([text]) if how == "judge" else {_CHECKS[how]: text})
    return found + ([{"exact_match": fields}] if fields else [])
