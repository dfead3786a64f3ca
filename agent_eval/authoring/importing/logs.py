"""A logged conversation with any of the model APIs."""

import json
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing import datasets
from agent_eval.authoring.importing.checks import declared_tools
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Place, Placed
from agent_eval.config.cases import id_from
from agent_eval.models.conversation import Item, Json, Other, Text, ToolRequest, ToolResult, objects
from agent_eval.models.reading import REASONING, items, read_request

GRADERS = ("tools", "judge")

_ASKED = ("messages", "input", "contents")
_GROUNDED = "Does what the user asks or says why not, and states nothing that the tools' results contradict."
_MAY_CHECK = re.compile("expect|assert|check|criteri|rubric|grader|evaluator|ideal|target", re.IGNORECASE)
_NOT_LOGGED = "Error: the log holds no result of this tool."


def is_log(record: dict[str, Any]) -> bool:
    has_items = any(isinstance(record.get(key), list) for key in (*_ASKED, "output"))
    is_request = isinstance(record.get("request"), dict) or {"model", "input"} <= record.keys()
    return has_items or is_request or "role" in record


def convert(path: Path, conversion: Conversion) -> None:
    grader = datasets.chosen_grader(conversion, GRADERS)
    records = datasets.records(path)
    if records and not any(record.keys() & {*_ASKED, "request"} for record in records):
        records = [Placed(records[0].place, {"messages": records})]
    logs = []
    for record in records:
        for key in filter(_MAY_CHECK.search, record):
            datasets.name_unread(Placed(record.at(key), {key: record[key]}), (), conversion)
        with conversion.part(record.place):
            request = _body(record, "request") or _body(record, "body") or record
            response = _body(record, "response") or record
            logs.append(_Log(record.place, request, response, conversion))
    conversion.left_out += len(records) - len(logs)
    for log in _longest(logs):
        with conversion.case(log.place):
            log.add(grader)
    conversion.note("A log may hold personal data or secrets. Read the cases before you commit them.")


def _body(record: Placed, key: str) -> Placed | None:
    found = record.get(key)
    return (_body(found, "body") or found) if isinstance(found, Placed) else None


def _longest(logs: list["_Log"]) -> list["_Log"]:
    """A log of each request holds one conversation many times, each time a little longer."""
    texts = sorted(("".join(f"{step!r}\n" for step in log.steps), index) for index, log in enumerate(logs))
    shorter = {index for (text, index), (after, _) in pairwise(texts) if text and after.startswith(text)}
    return [log for index, log in enumerate(logs) if index not in shorter]


class _Log:
    def __init__(self, place: Place, request: Placed, response: Placed, conversion: Conversion) -> None:
        self.place, self._conversion = place, conversion
        self._tools = declared_tools(request)
        if request.get("previous_response_id") or request.get("conversation"):
            raise Unsupported("The earlier turns are on the API's server.", "Log the whole conversation.")
        asked = read_request(request)
        if asked.instructions:
            self._note_system_prompt()
        self.steps = list(self._usable([*asked.messages, *items(_answered(response), "assistant")]))

    def _usable(self, found: list[Item]) -> Iterator[Item]:
        built_in = {item.id for item in found if isinstance(item, ToolRequest) and item.is_built_in}
        for item in found:
            match item:
                case Text(role="system"):
                    self._note_system_prompt()
                case Text() if not item.text.strip():
                    pass
                case Other(kind, data):
                    if kind != REASONING:
                        self._lose(kind, data.place if isinstance(data, Placed) else self.place)
                case ToolRequest(is_built_in=True):
                    self._lose(item.name, self.place)
                case ToolResult() if item.id in built_in:
                    pass
                case ToolResult(is_error=True):
                    self._conversion.note(
                        "A result that was marked as an error keeps its text, without the mark."
                    )
                    yield item
                case _:
                    yield item

    def _lose(self, kind: str, place: Place) -> None:
        what = f"`{kind[:60]}`" if kind else "This part of the log"
        self._conversion.lose(
            place.problem(f"{what} is not text, a call of one of your own tools, or its result.")
        )

    def _note_system_prompt(self) -> None:
        self._conversion.note(
            "The log's system prompt was not copied, so that the cases test the one that your agent has."
        )

    def add(self, grader: str | None) -> None:
        turns = [
            {"role": role, "content": "\n\n".join(step.text for step in steps if isinstance(step, Text))}
            for role, steps in groupby(self.steps, lambda step: step.role if isinstance(step, Text) else "")
            if role
        ]
        said = [turn["content"] for turn in turns if turn["role"] == "user"]
        if not said:
            raise Unsupported("The log holds no message of the user.")
        opening = turns[: [turn["role"] for turn in turns].index("user") + 1]
        if said[1:]:
            self._conversion.note(
                "The user's later messages are `replies`. Give one a `when` if it answers a question."
            )
        if tools := self._fakes():
            self._conversion.note(
                "The log's tool results are `fakes.tools`. A `command` or `http` agent needs `api` "
                "for them. Remove `fakes` to let it run its own tools."
            )
        self._conversion.add(
            self.place,
            id=id_from(json.dumps(said), said[0]),
            input=opening if len(opening) > 1 else said[0],
            replies=said[1:],
            fakes=tools and {"tools": tools},
            checks=self._checks(grader),
        )

    def _checks(self, grader: str | None) -> list[CheckData]:
        if grader == "tools":
            names = [step.name for step in self.steps if isinstance(step, ToolRequest)]
            return [{"tool_order": names}] if names else [{"max_tool_calls": 0}]
        if grader == "judge":
            if not isinstance(last := self.steps[-1], Text) or last.role != "assistant":
                raise Unsupported("The log does not end with an answer, so there is no reference.")
            return [datasets.by_judge([last.text])]
        if self._conversion.choices.rubric:
            return []
        self._conversion.note(
            "A log does not say what was right, so each case has a general `rubric`. Replace it with what "
            "should have happened, or say that with `--rubric`."
        )
        return [{"rubric": _GROUNDED}]

    def _fakes(self) -> list[dict[str, Any]]:
        results: dict[str, dict[str, str]] = {name: {} for name in self._tools}
        waiting: list[ToolRequest] = []
        for step in self.steps:
            if isinstance(step, ToolRequest):
                waiting.append(step)
                results.setdefault(step.name, {})
            elif isinstance(step, ToolResult):
                calls = [each for each in waiting if step.id and each.id == step.id]
                if not (
                    call := next(iter(calls or (each for each in waiting if each.name == step.name)), None)
                ):
                    cause = f"The result `{(step.id or step.name)[:60]}` has no call before it."
                    self._conversion.lose(self.place.problem(cause))
                    continue
                waiting.remove(call)
                args = json.dumps(call.args, sort_keys=True)
                if results[call.name].setdefault(args, step.text) != step.text:
                    cause = (
                        f"`{call.name}` gave two results for the same arguments. A fake gives only the first."
                    )
                    self._conversion.lose(self.place.problem(cause))
        return [self._fake(name, found) for name, found in results.items()]

    def _fake(self, name: str, results: dict[str, str]) -> dict[str, Any]:
        """`results` are by their arguments."""
        usable = [(args, text) for key, text in results.items() if (args := json.loads(key)) is not None]
        fake = {"name": name, **self._tools.get(name, {})}
        fake["result"] = next((text for _, text in usable), next(iter(results.values()), _NOT_LOGGED))
        if len({text for _, text in usable}) > 1:
            # The first that matches is used, and it need not name every argument.
            usable.sort(key=lambda entry: -len(entry[0]))
            fake["when"] = [{"args": args, "result": text} for args, text in usable]
        if any(args for args, _ in usable):
            self._conversion.note("For arguments that the log does not have, a fake gives its first result.")
        return fake


def _answered(response: Json) -> Any:
    for key, inner in (("choices", "message"), ("candidates", "content")):
        if choices := objects(response.get(key)):
            return choices[0].get(inner)
    return response if "role" in response else response.get("output")
