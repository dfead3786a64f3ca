"""A logged conversation with any of the model APIs."""

import json
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from agent_eval.authoring.importing import checks
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Place, Placed, read_records
from agent_eval.config.cases import id_from
from agent_eval.core.errors import FatalError
from agent_eval.models.conversation import Item, Json, Other, Text, ToolRequest, ToolResult, objects
from agent_eval.models.reading import MESSAGES, REASONING, items, read_request

_GROUNDED = "Does what the user asks or says why not, and states nothing that the tools' results contradict."
_MAY_CHECK = re.compile("expect|assert|check|criteri|rubric|grader|evaluator|ideal|target", re.IGNORECASE)
_NO_PROMPT = "The log's system prompt was not copied, so that the cases test the one that your agent has."
_NOT_LOGGED = "Error: the log holds no result of this tool."


class _Log(NamedTuple):
    place: Place
    tools: dict[str, dict[str, Any]]
    steps: list[Item]


def is_log(record: dict[str, Any]) -> bool:
    has_items = any(isinstance(record.get(key), list) for key in (*MESSAGES, "output"))
    is_request = isinstance(record.get("request"), dict) or {"model", "input"} <= record.keys()
    return has_items or is_request or "role" in record


def convert(path: Path, conversion: Conversion) -> None:
    records = read_records(path)
    if records and not any(record.keys() & {*MESSAGES, "request"} for record in records):
        records = [Placed(records[0].place, {"messages": records})]
    logs = []
    for record in records:
        conversion.name_unread(record, [key for key in record if not _MAY_CHECK.search(key)])
        with conversion.part(record.place):
            logs.append(_read(record, conversion))
    conversion.left_out += len(records) - len(logs)
    for log in _longest(logs):
        with conversion.case(log.place):
            _add_case(log, conversion)
    conversion.note(checks.PERSONAL_DATA)


def _read(record: Placed, conversion: Conversion) -> _Log:
    request = _body(record, "request") or _body(record, "body") or record
    if request.get("previous_response_id") or request.get("conversation"):
        raise Unsupported("The earlier turns are on the API's server.", "Log the whole conversation.")
    asked = read_request(request)
    answered = items(_answered(_body(record, "response") or record), "assistant")
    steps = _usable(
        [Text("system", asked.instructions), *asked.messages, *answered], record.place, conversion
    )
    return _Log(record.place, checks.declared_tools(request), list(steps))


def _body(record: Placed, key: str) -> Placed | None:
    found = record.get(key)
    return (_body(found, "body") or found) if isinstance(found, Placed) else None


def _answered(response: Json) -> Any:
    for key, inner in (("choices", "message"), ("candidates", "content")):
        if choices := objects(response.get(key)):
            return choices[0].get(inner)
    return response if "role" in response else response.get("output")


def _usable(found: list[Item], place: Place, conversion: Conversion) -> Iterator[Item]:
    built_in = {item.id for item in found if isinstance(item, ToolRequest) and item.is_built_in}
    for item in found:
        match item:
            case Text() if not item.text.strip():
                pass
            case Text(role="system"):
                conversion.note(_NO_PROMPT)
            case Other(kind, data):
                if kind != REASONING:
                    conversion.lose(_unusable(kind, data.place if isinstance(data, Placed) else place))
            case ToolRequest(is_built_in=True):
                conversion.lose(_unusable(item.name, place))
            case ToolResult() if item.id in built_in:
                pass
            case ToolResult(is_error=True):
                conversion.note("A result that was marked as an error keeps its text, without the mark.")
                yield item
            case _:
                yield item


def _unusable(kind: str, place: Place) -> FatalError:
    what = f"`{kind[:60]}`" if kind else "This part of the log"
    return place.problem(f"{what} is not text, a call of one of your own tools, or its result.")


def _longest(logs: list[_Log]) -> list[_Log]:
    """A log of each request holds one conversation many times, each time a little longer."""
    texts = sorted(("".join(f"{step!r}\n" for step in log.steps), index) for index, log in enumerate(logs))
    shorter = {index for (text, index), (after, _) in pairwise(texts) if text and after.startswith(text)}
    return [log for index, log in enumerate(logs) if index not in shorter]


def _add_case(log: _Log, conversion: Conversion) -> None:
    turns = [
        {"role": role, "content": "\n\n".join(step.text for step in steps if isinstance(step, Text))}
        for role, steps in groupby(log.steps, lambda step: step.role if isinstance(step, Text) else "")
        if role
    ]
    said = [turn["content"] for turn in turns if turn["role"] == "user"]
    if not said:
        raise Unsupported("The log holds no message of the user.")
    opening = turns[: [turn["role"] for turn in turns].index("user") + 1]
    if said[1:]:
        conversion.note(
            "The user's later messages are `replies`. Give one a `when` if it answers a question."
        )
    results = _results(log, conversion)
    tools = [{"name": name} | log.tools.get(name, {}) | _fake(results[name], conversion) for name in results]
    if tools:
        conversion.note(
            "The log's tool results are `fakes.tools`. A `command` or `http` agent needs `api` "
            "for them. Remove `fakes` to let it run its own tools."
        )
    conversion.add(
        id=id_from(json.dumps(said), said[0]),
        input=opening if len(opening) > 1 else said[0],
        replies=said[1:],
        fakes=tools and {"tools": tools},
        checks=_checks(log.steps, conversion),
    )


def _checks(steps: list[Item], conversion: Conversion) -> list[CheckData]:
    if conversion.choices.grader == "tools":
        return [checks.same_calls([step.name for step in steps if isinstance(step, ToolRequest)])]
    if conversion.choices.grader == "judge":
        if not isinstance(last := steps[-1], Text) or last.role != "assistant":
            raise Unsupported("The log does not end with an answer, so there is no reference.")
        return [checks.by_judge([last.text])]
    if conversion.choices.rubric:
        return []
    conversion.note(
        "A log does not say what was right, so each case has a general `rubric`. Replace it with what "
        "should have happened, or say that with `--rubric`."
    )
    return [{"rubric": _GROUNDED}]


def _results(log: _Log, conversion: Conversion) -> dict[str, dict[str, str]]:
    """By tool, and then by the arguments as JSON."""
    results: dict[str, dict[str, str]] = {name: {} for name in log.tools}
    waiting: list[ToolRequest] = []
    for step in log.steps:
        if isinstance(step, ToolRequest):
            waiting.append(step)
            results.setdefault(step.name, {})
        elif isinstance(step, ToolResult):
            by_id = [call for call in waiting if step.id and call.id == step.id]
            if not (calls := by_id or [call for call in waiting if call.name == step.name]):
                cause = f"The result `{(step.id or step.name)[:60]}` has no call before it."
                conversion.lose(log.place.problem(cause))
                continue
            waiting.remove(call := calls[0])
            if results[call.name].setdefault(json.dumps(call.args, sort_keys=True), step.text) != step.text:
                cause = f"`{call.name}` gave two results for the same arguments. A fake gives only the first."
                conversion.lose(log.place.problem(cause))
    return results


def _fake(results: dict[str, str], conversion: Conversion) -> dict[str, Any]:
    usable = [(args, text) for key, text in results.items() if (args := json.loads(key)) is not None]
    fake: dict[str, Any] = {"result": usable[0][1] if usable else next(iter(results.values()), _NOT_LOGGED)}
    if len({text for _, text in usable}) > 1:
        # The first that matches is used, and it need not name every argument.
        usable.sort(key=lambda entry: -len(entry[0]))
        fake["when"] = [{"args": args, "result": text} for args, text in usable]
    if any(args for args, _ in usable):
        conversion.note("For arguments that the log does not have, a fake gives its first result.")
    return fake
