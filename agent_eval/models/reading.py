"""Reads the messages and tools of a request, a reply or a log. The shapes of the four APIs do not clash."""

import uuid
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

from agent_eval.models.conversation import (
    Item,
    Json,
    Malformed,
    Other,
    Request,
    Text,
    Tool,
    ToolRequest,
    ToolResult,
    first_object,
    objects,
)
from agent_eval.models.faults import as_text, json_or_text

REASONING = "reasoning"
_NAMELESS_CALL = "tool call with no name"
_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")
MESSAGES = ("messages", "contents", "input")
_READ_KEYS = {"model", "tools", "functions", *_INSTRUCTIONS, *MESSAGES}
_RESULT_KEYS = ("output", "result", "content", "error")
_WITH_TOOLS = ("additional_tools", "tool_search_output")
_ROLES = {
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
    "system": "system",
    "developer": "system",
}
_TEXT = ("text", "input_text", "output_text", "refusal")
_BLOCKS = (*_TEXT, "image", "image_url", "input_image", "input_file", "document", "search_result")
_SCHEMAS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema", "format")


def read_request(body: Json, model: str = "") -> Request:
    """`model` is for an API that names it in the address."""
    found = [
        *items([body.get(key) for key in _INSTRUCTIONS], "system", as_role="system"),
        *items([body.get(key) for key in MESSAGES], "user"),
    ]
    opening = list(takewhile(lambda item: isinstance(item, Text) and item.role == "system", found))
    added = [each.get("tools") for each in objects(body.get("input")) if each.get("type") in _WITH_TOOLS]
    return Request(
        model or str(body.get("model") or ""),
        "\n\n".join(item.text for item in opening if isinstance(item, Text)),
        tuple(tools_in([body.get("tools"), body.get("functions"), added])),
        tuple(_with_results_paired(found[len(opening) :])),
        {key: value for key, value in body.items() if key not in _READ_KEYS},
    )


def _with_results_paired(messages: list[Item]) -> Iterator[Item]:
    """Some servers take results that name no call. They answer the calls of the last reply, in order."""
    ids: set[str] = set()
    waiting: list[ToolRequest] = []
    for before, item in zip([None, *messages], messages, strict=False):
        if isinstance(item, ToolRequest):
            ids.add(item.id)
            waiting = [*waiting, item] if isinstance(before, ToolRequest) else [item]
        elif isinstance(item, ToolResult) and waiting:
            if not item.name and not (item.id and item.id in ids):
                call = waiting.pop(0)
                item = item._replace(id=call.id, name="" if call.id else call.name)
            else:
                waiting = [call for call in waiting if call.id != item.id]
        yield item


def read_output(messages: list[Any]) -> list[Item]:
    """What a model wrote. Each call has an id."""
    found = list(items(messages, "assistant"))
    if any(isinstance(item, Other) and item.kind == _NAMELESS_CALL for item in found):
        raise Malformed("a tool call has no name")
    return [
        item._replace(id=f"call_{uuid.uuid4().hex}")
        if isinstance(item, ToolRequest) and not item.id
        else item
        for item in found
    ]


def own_calls(output: Iterable[Item]) -> tuple[ToolRequest, ...]:
    """The calls that the agent has to answer."""
    return tuple(item for item in output if isinstance(item, ToolRequest) and not item.is_built_in)


def tools_in(offered: Any, *, built_in: bool = True) -> Iterator[Tool]:
    """A tool that the provider defines has its options as `parameters`."""
    match offered:
        case list(tools):
            for tool in tools:
                yield from tools_in(tool, built_in=built_in)
        case {"function": dict(inner)} | {"custom": dict(inner)} | {"type": "namespace", "tools": inner}:
            yield from tools_in(inner, built_in=built_in)
        case dict({"name": str(name)}) if offered.get("type") in (None, "function", "custom"):
            schema = first_object(*map(offered.get, _SCHEMAS))
            yield Tool(name, str(offered.get("description") or ""), schema)
        case dict({"type": str(kind)}):
            if built_in:
                yield Tool(str(offered.get("name") or kind), str(offered.get("description") or ""), offered)
        case dict():
            for key, value in offered.items():
                if key in ("functionDeclarations", "function_declarations"):
                    yield from tools_in(value, built_in=built_in)
                elif built_in and isinstance(value, dict):
                    yield Tool(key, "", value)


def items(part: Any, role: str, *, as_role: str | None = None) -> Iterator[Item]:
    """`part` is a message, a block of its content, or a list of either. `role` is for text with none."""
    match part:
        case None | "":
            pass
        case str(text):
            yield Text(role, text)
        case list(parts):
            for each in parts:
                if each is not None:
                    yield from items(each, role, as_role=as_role)
        case {"name": _, "arguments": _} if "type" not in part:
            yield _tool_request(part.get("id"), part)
        case dict() if found := list(_result(part)) or list(_call(part)):
            yield from found
        case {"thought": True} | {"type": "thinking" | "redacted_thinking" | "reasoning"}:
            yield Other(REASONING, part)
        case dict() if (said_by := str(part.get("role"))) in _ROLES or "parts" in part:
            role = as_role or _ROLES.get(said_by, role)
            yield from items([part.get(key) for key in ("content", "parts", "refusal")], role)
            for call in _listed(part.get("tool_calls")) + _listed(part.get("function_call")):
                inner = call.get("function") or call.get("custom") or call if isinstance(call, dict) else {}
                yield _tool_request(call.get("id") if inner else None, inner)
        case {"text": str(text)} | {"refusal": str(text)} if part.get("type") in (None, *_TEXT):
            yield from items(text, role)
        case dict():
            yield Other(str(part.get("role") or part.get("type") or next(iter(part), "")), part)
        case _:
            yield Other("", part)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _call(part: Json) -> Iterator[Item]:
    kind, call_id = str(part.get("type")), part.get("call_id") or part.get("id")
    if "role" not in part and isinstance(call := part.get("functionCall") or part.get("function_call"), dict):
        yield _tool_request(call.get("id"), {"name": call.get("name"), "arguments": call.get("args")})
    elif isinstance(code := part.get("executableCode"), dict):
        yield ToolRequest(str(code.get("id") or ""), "codeExecution", {"code": code.get("code")}, None, True)
    elif kind in ("function_call", "custom_tool_call"):
        yield _tool_request(call_id, part)
    elif kind.endswith("tool_use"):
        function = {"name": part.get("name"), "arguments": part.get("input")}
        yield _tool_request(call_id, function, is_built_in=kind != "tool_use")
    elif kind.endswith("_call") or kind == "mcp_approval_request":
        # A call that needed approval is the same call as the request for it.
        call_id = part.get("approval_request_id") or call_id or f"call_{kind}"
        details = {key: part[key] for key in ("queries", "code", "operation") if key in part}
        function = {
            "name": part.get("name") or kind.removesuffix("_call"),
            "arguments": part.get("arguments") or part.get("action") or details,
        }
        yield _tool_request(call_id, function, is_built_in=True)
        # The provider has run a tool whose call has no `call_id`, by which a result could be returned.
        if not part.get("call_id") and kind.endswith("_call"):
            result = part.get("error") or part.get("output") or part.get("outputs") or part.get("results")
            failed = bool(part.get("error")) or part.get("status") == "failed"
            yield from _tool_result(call_id, result, is_error=failed)


def _tool_request(call_id: object, function: Any, *, is_built_in: bool = False) -> ToolRequest | Other:
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        return Other(_NAMELESS_CALL, function)
    # Open models leak control tokens, as in "search<|channel|>commentary".
    name = function["name"].partition("<|")[0].strip().removeprefix("functions.")
    args = written = {"input": function["input"]} if "input" in function else function.get("arguments")
    # Some servers encode the arguments twice.
    for _ in range(2):
        args = json_or_text(args.strip() or "{}") if isinstance(args, str) else args
    if args is None or isinstance(args, dict):
        return ToolRequest(str(call_id or ""), name, args or {}, None, is_built_in)
    return ToolRequest(str(call_id or ""), name, None, as_text(written), is_built_in)


def _result(part: Json) -> Iterator[Item]:
    match part:
        case {"role": "tool"} if "parts" not in part:
            name = "" if part.get("tool_call_id") else part.get("name") or part.get("tool_name")
            yield from _tool_result(part.get("tool_call_id"), part.get("content"), name=name)
        case {"role": "function", "name": name}:
            yield from _tool_result(None, part.get("content"), name=name)
        case {"tool_use_id": call_id}:
            content = part.get("content")
            failed = str(first_object(content).get("type")).endswith("_tool_result_error")
            yield from _tool_result(call_id, content, is_error=failed or part.get("is_error") is True)
        case {"type": str(kind), "call_id": call_id} if kind.endswith("_output"):
            yield from _tool_result(call_id, part.get("output", part.get("tools")))
        case {"type": "mcp_approval_response", "approval_request_id": call_id, "approve": False}:
            yield ToolResult(str(call_id), str(part.get("reason") or ""), is_error=True, is_denied=True)
        case {"codeExecutionResult": dict(result)}:
            failed = result.get("outcome") != "OUTCOME_OK"
            yield from _tool_result(
                result.get("id"), result.get("output"), name="codeExecution", is_error=failed
            )
        case {"functionResponse": dict(result)} | {"function_response": dict(result)}:
            content = result.get("response")
            failed = bool(first_object(content).get("error"))
            # The API takes only an object, so clients put a result under one of these keys.
            if isinstance(content, dict) and len(content) == 1:
                content = next((content[key] for key in _RESULT_KEYS if key in content), content)
            yield from _tool_result(result.get("id"), content, name=result.get("name"), is_error=failed)


def _tool_result(
    call_id: object, content: Any, *, name: object = "", is_error: bool = False
) -> Iterator[Item]:
    """A result that has no text, such as a shell's exit code and output, is given as JSON."""
    text, others = "" if content is None else as_text(content), []
    if any(block.get("type") in _BLOCKS for block in objects(content)):
        blocks = list(items(content, "user"))
        text = "\n".join(block.text for block in blocks if isinstance(block, Text))
        others = [block for block in blocks if isinstance(block, Other)]
    yield ToolResult(str(call_id or ""), text, is_error, str(name or ""))
    yield from others
