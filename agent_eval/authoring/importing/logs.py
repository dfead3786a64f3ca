"""A logged conversation with a model API: OpenAI's Chat Completions or Responses, or Anthropic's Messages."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from agent_eval.authoring.importing import datasets
from agent_eval.authoring.importing.checks import declared_tools
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Place, Placed, listed
from agent_eval.config.cases import id_from

GRADERS = ("tools", "judge")

_TEXT = ("text", "input_text", "output_text", "refusal")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_BLOCKS = (*_TEXT, "image", "image_url", "input_image", "input_file", "document", "search_result")
_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_GROUNDED = "Does what the user asks or says why not, and states nothing that the tools' results contradict."
_NOT_LOGGED = "Error: the log holds no result of this tool."


class _Step(NamedTuple):
    kind: str
    """A role, `call` or `result`."""
    text: str
    """Of a call, its arguments as JSON."""
    id: str = ""
    name: str = ""


def is_log(record: dict[str, Any]) -> bool:
    has_items = any(isinstance(record.get(key), list) for key in ("messages", "input", "output"))
    is_request = isinstance(record.get("request"), dict) or {"model", "input"} <= record.keys()
    return has_items or is_request or "role" in record


def convert(path: Path, conversion: Conversion) -> None:
    grader = datasets.chosen_grader(conversion, GRADERS)
    records = datasets.records(path)
    if records and not any(record.keys() & {"messages", "input", "request"} for record in records):
        records = [Placed(records[0].place, {"messages": records})]
    logs = []
    for record in records:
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
    texts = sorted(
        ("".join(f"{step!r}\n" for step in log.steps if step.kind != "system"), index)
        for index, log in enumerate(logs)
    )
    shorter = {index for (text, index), (after, _) in pairwise(texts) if text and after.startswith(text)}
    return [log for index, log in enumerate(logs) if index not in shorter]


class _Log:
    def __init__(self, place: Place, request: Placed, response: Placed, conversion: Conversion) -> None:
        self.place, self._conversion = place, conversion
        self._tools = declared_tools(request)
        if request.get("previous_response_id") or request.get("conversation"):
            raise Unsupported("The earlier turns are on the API's server.", "Log the whole conversation.")
        if request.get("system") or request.get("instructions"):
            self._note_system_prompt()
        asked = request.get("messages", request.get("input"))
        items = [{"role": "user", "content": asked}] if isinstance(asked, str) else listed(asked)
        choices = [choice for choice in listed(response.get("choices")) if isinstance(choice, dict)]
        answered = choices[0].get("message") if choices else response.get("output")
        items = [*items, *listed(response if "role" in response else answered)]
        self.steps = [step for item in items for step in self._steps(item, "assistant", place)]

    def _steps(self, item: Any, role: str, place: Place) -> Iterator[_Step]:
        """`item` is a message, a block of its content, or an item of Responses."""
        place = item.place if isinstance(item, Placed) else place
        match item:
            case str(text):
                yield from [_Step(role, text)] if text.strip() else []
            case {"role": "tool", "tool_call_id": key} | {"type": "tool_result", "tool_use_id": key}:
                yield _Step("result", self._result(item, "content", place), str(key))
            case {"role": "function", "name": key}:
                yield _Step("result", self._result(item, "content", place), str(key))
            case {"type": "function_call_output", "call_id": key}:
                yield _Step("result", self._result(item, "output", place), str(key))
            case {"role": str(said_by)} if said_by in _ROLES:
                keys = ("content", "refusal", "tool_calls", "function_call")
                for part in (part for key in keys for part in listed(item.get(key))):
                    yield from self._steps(part, _ROLES[said_by], place)
            case {"function": {"name": str(name), "arguments": args}} | {
                "name": str(name),
                "arguments": args,
            } if item.get("type") in (None, "function", "function_call"):
                yield _Step("call", _as_text(args), str(item.get("call_id") or item.get("id") or name), name)
            case {"type": "tool_use", "id": key, "name": str(name), "input": args}:
                yield _Step("call", _as_text(args), str(key), name)
            case {"type": kind} if kind in _TEXT:
                yield from self._steps(str(item.get("text") or item.get("refusal") or ""), role, place)
            case {"type": kind} if kind in _THOUGHTS:
                pass
            case _:
                kind = item.get("role") or item.get("type") if isinstance(item, dict) else None
                what = f"`{str(kind)[:60]}`" if kind else "This part of the log"
                cause = f"{what} is not text, a call of one of your own tools, or its result."
                self._conversion.lose(place.problem(cause))

    def _result(self, item: dict[str, Any], key: str, place: Place) -> str:
        content = item.get(key)
        if item.get("is_error"):
            self._conversion.note("A result that was marked as an error keeps its text, without the mark.")
        if isinstance(content, list) and any(
            isinstance(p, dict) and p.get("type") in _BLOCKS for p in content
        ):
            return "\n".join(step.text for part in content for step in self._steps(part, "result", place))
        return "" if content is None else _as_text(content)

    def _note_system_prompt(self) -> None:
        self._conversion.note(
            "The log's system prompt was not copied, so that the cases test the one that your agent has."
        )

    def add(self, grader: str | None) -> None:
        if any(step.kind == "system" for step in self.steps):
            self._note_system_prompt()
        spoken = (step for step in self.steps if step.kind != "system")
        turns = [
            {"role": kind, "content": "\n\n".join(step.text for step in steps)}
            for kind, steps in groupby(spoken, lambda step: step.kind)
            if kind in _ROLES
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
                "The log's tool results are `fakes.tools`. A `command` agent gets them only through "
                "`$AGENT_EVAL_TOOLS`, and an `http` agent cannot. Remove `fakes` to let it run its own tools."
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
            names = [step.name for step in self.steps if step.kind == "call"]
            return [{"tool_order": names}] if names else [{"max_tool_calls": 0}]
        if grader == "judge":
            if self.steps[-1].kind != "assistant":
                raise Unsupported("The log does not end with an answer, so there is no reference.")
            return [datasets.by_judge([self.steps[-1].text])]
        if self._conversion.choices.rubric:
            return []
        self._conversion.note(
            "A log does not say what was right, so each case has a general `rubric`. Replace it with what "
            "should have happened, or say that with `--rubric`."
        )
        return [{"rubric": _GROUNDED}]

    def _fakes(self) -> list[dict[str, Any]]:
        results: dict[str, dict[str, str]] = {name: {} for name in self._tools}
        waiting: dict[str, _Step] = {}
        for step in self.steps:
            if step.kind == "call":
                waiting[step.id] = step
                results.setdefault(step.name, {})
            elif step.kind == "result" and not (call := waiting.pop(step.id, None)):
                self._conversion.lose(
                    self.place.problem(f"The result `{step.id[:60]}` has no call before it.")
                )
            elif step.kind == "result" and call:
                args = json.dumps(_arguments(call.text), sort_keys=True)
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


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _arguments(text: str) -> dict[str, Any] | None:
    """None where the model wrote no JSON object."""
    with suppress(ValueError, RecursionError):
        if isinstance(args := json.loads(text or "{}"), dict):
            return args
    return None
