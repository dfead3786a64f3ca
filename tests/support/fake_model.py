"""A scripted model on a loopback port. It speaks the three APIs and rejects what they would.

    with FakeModel() as model:
        model.reply = lambda seen: "done" if seen.tool_results else Call("search", {"q": seen.user})
        agent = {"type": "chat", **model.settings("anthropic")}

`reply` gives text, a Call or a list of them, a Say, an HTTP status, a Response, or None to hang up.
"""

import json
import re
from dataclasses import dataclass, field

from tests.support.loopback import Loopback, Response

APIS = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic", "/v1/responses": "openai-responses"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbGVk"}
# From GPT-5.6 on, Chat Completions takes neither function tools nor `max_tokens`.
CURRENT_GPT = re.compile(r"gpt-(5\.[6-9]|[6-9])")
THINKING = {"type": "thinking", "thinking": "Let me see.", "signature": "c2lnbmVk"}
STOPS = {
    "openai": {"finished": "stop", "tools": "tool_calls", "truncated": "length", "refused": "content_filter"},
    "anthropic": {
        "finished": "end_turn",
        "tools": "tool_use",
        "truncated": "max_tokens",
        "refused": "refusal",
    },
    "openai-responses": {
        "finished": None,
        "tools": None,
        "truncated": "max_output_tokens",
        "refused": "content_filter",
    },
}


@dataclass
class Call:
    name: str
    args: object = field(default_factory=dict)
    """Text is sent as it is, for broken arguments."""


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    stop: str = "finished"
    """Or `truncated`, or `refused`."""
    input_tokens: int = 100
    """Cached ones included."""
    output_tokens: int = 10
    cached_tokens: int = 0


@dataclass
class Seen:
    api: str
    body: dict
    system: str
    user: str
    tools: dict
    """Each tool's description, by its name."""
    tool_results: list


class Rejected(Exception):
    pass


class FakeModel(Loopback):
    def __init__(self, key=None):
        super().__init__()
        self.key, self.seen = key, []
        self.reply = lambda seen: "ok"

    def settings(self, api="openai"):
        return {
            "api": api,
            "model": "fake-model",
            "base_url": self.url + ("" if api == "anthropic" else "/v1"),
        }

    def respond(self, request):
        # Azure OpenAI has the same API under /openai, and takes its key as `api-key`.
        api = APIS.get(request.path.removeprefix("/openai"))
        if api is None or request.method != "POST":
            return error(404, "No such path.")
        header, value = "authorization", f"Bearer {self.key}"
        if api == "anthropic" or request.path.startswith("/openai"):
            header, value = "x-api-key" if api == "anthropic" else "api-key", self.key
        if self.key and request.headers[header] != value:
            return error(401, f"Incorrect API key provided: {request.headers[header]}")
        try:
            require(request.headers["content-type"] == "application/json", "content-type: must be JSON")
            require(request.json.get("model"), "model: required")
            require(request.json.get("input" if api == "openai-responses" else "messages"), "no messages")
            seen = READERS[api](request)
            require(all(re.fullmatch(r"[\w-]{1,64}", name) for name in seen.tools), "tools: bad name")
            require(len(seen.tools) == len(request.json.get("tools", [])), "tools: names must be unique")
        except (Rejected, KeyError, TypeError) as why:
            return error(400, f"Invalid request: {why}")
        if request.json.get("include") and request.json["model"].startswith("gpt-4"):
            return error(400, "Encrypted content is not supported with this model.", param="include")
        self.seen.append(seen)
        return _response(self.reply(seen), seen)


def error(status, message="It went wrong.", headers=None, **fields):
    body = {"type": "error", "error": {"type": "error", "message": message, **fields}}
    return Response(body, status, {"retry-after": "0"} if headers is None else headers)


def require(condition, message):
    if not condition:
        raise Rejected(message)


def _read_openai(request):
    body, waiting = request.json, set()
    if CURRENT_GPT.match(body["model"]):
        require("tools" not in body, "Function tools are not supported here. Please use /v1/responses.")
        require("max_tokens" not in body, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
    texts = {"system": [], "user": [], "assistant": [], "tool": []}
    for message in body["messages"]:
        calls = message.get("tool_calls")
        require(calls != [], "messages: tool_calls is empty")
        require(calls or isinstance(message["content"], str), "messages: content must be text")
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "messages: a tool call has no result")
            waiting = {call["id"] for call in calls or ()}
        require(all(isinstance(call["function"]["arguments"], str) for call in calls or ()), "arguments")
        texts[message["role"]].append(message["content"])
    require(not waiting, "messages: a tool call has no result")
    require(body.get("tools") != [], "tools: is empty")
    functions = [tool["function"] for tool in body.get("tools", [])]
    require(all(function["parameters"]["type"] == "object" for function in functions), "tools: bad schema")
    tools = {function["name"]: function.get("description") for function in functions}
    return Seen("openai", body, "\n".join(texts["system"]), "\n".join(texts["user"]), tools, texts["tool"])


def _text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _read_responses(request):
    body, waiting, user, results, reasoned = request.json, set(), [], [], False
    unknown = {"messages", "max_tokens", "max_completion_tokens", "reasoning_effort", "response_format"}
    require(not unknown & body.keys(), f"Unknown parameter: {sorted(unknown & body.keys())}")
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "reasoning":
            require(item == REASONING, "input: the reasoning item is not stored, and was not sent whole")
            reasoned = True
        elif kind == "function_call":
            require(
                reasoned or item["call_id"].startswith("step"),
                "input: a function_call came without its reasoning item",
            )
            require(isinstance(item["arguments"], str), "arguments")
            waiting.add(item["call_id"])
        elif kind == "function_call_output":
            waiting.remove(item["call_id"])
            results.append(_text(item["output"]))
            reasoned = False
        elif item["role"] == "user":
            user.append(_text(item["content"]))
    require(not waiting, "input: a function call has no output")
    require(
        all(tool["parameters"]["type"] == "object" for tool in body.get("tools", [])), "tools: bad schema"
    )
    tools = {tool["name"]: tool.get("description") for tool in body.get("tools", [])}
    return Seen("openai-responses", body, body.get("instructions", ""), "\n".join(user), tools, results)


def _read_anthropic(request):
    body, waiting, user, results = request.json, set(), [], []
    require(request.headers["anthropic-version"], "anthropic-version: header is required")
    require(isinstance(body["max_tokens"], int), "max_tokens: must be an integer")
    require(body["messages"][-1]["role"] == "user", "messages: must end with a user message")
    for message in body["messages"]:
        require(message["role"] in ("user", "assistant"), "messages: unexpected role")
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        texts = [block["text"] for block in blocks if block["type"] == "text"]
        require(blocks and all(text.strip() for text in texts), "messages: text must not be empty")
        answered = [block for block in blocks if block["type"] == "tool_result"]
        require({block["tool_use_id"] for block in answered} == waiting, "messages: unmatched tool_use")
        waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
        thought = any(not key.startswith("step") for key in waiting)  # No model wrote a case's steps.
        require(not thought or blocks[0] == THINKING, "messages: thinking blocks cannot be modified")
        user += texts if message["role"] == "user" else []
        results += [block["content"] for block in answered]
    require(
        all(tool["input_schema"]["type"] == "object" for tool in body.get("tools", [])), "tools: bad schema"
    )
    tools = {tool["name"]: tool.get("description") for tool in body.get("tools", [])}
    return Seen("anthropic", body, _text(body.get("system", "")), "\n".join(user), tools, results)


def _response(reply, seen):
    match reply:
        case None | Response():
            return reply
        case int():
            return error(reply)
        case str():
            reply = Say(reply)
        case Call():
            reply = Say(calls=[reply])
        case list():
            reply = Say(calls=reply)
    stop = STOPS[seen.api]["tools" if reply.calls and reply.stop == "finished" else reply.stop]
    calls = {f"call_{len(seen.tool_results) + index}": call for index, call in enumerate(reply.calls)}
    write = WRITERS[seen.api]
    return Response({"id": "reply", "model": seen.body["model"], **write(reply, calls, stop)})


def _write_openai(say, calls, stop):
    message = {"role": "assistant", "content": say.text or (None if calls else ""), "refusal": None}
    for call_id, call in calls.items():
        arguments = call.args if isinstance(call.args, str) else json.dumps(call.args)
        function = {"name": call.name, "arguments": arguments}
        message.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
    usage = {
        "prompt_tokens": say.input_tokens,
        "completion_tokens": say.output_tokens,
        "total_tokens": say.input_tokens + say.output_tokens,
        "prompt_tokens_details": {"cached_tokens": say.cached_tokens},
    }
    choice = {"index": 0, "message": message, "finish_reason": stop}
    return {"object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}


def _write_responses(say, calls, stop):
    output = [REASONING]
    if say.text or not calls:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        output.append(message | {"content": content, "phase": "commentary" if calls else "final_answer"})
    for key, call in calls.items():
        arguments = call.args if isinstance(call.args, str) else json.dumps(call.args)
        output.append({"type": "function_call", "call_id": key, "name": call.name, "arguments": arguments})
    usage = {
        "input_tokens": say.input_tokens,
        "input_tokens_details": {"cached_tokens": say.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": say.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": say.input_tokens + say.output_tokens,
    }
    ending = {
        "status": "incomplete" if stop else "completed",
        "incomplete_details": stop and {"reason": stop},
    }
    echoed = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return (
        {"object": "response", "created_at": 0, "error": None, "output": output, "usage": usage}
        | ending
        | echoed
    )


def _write_anthropic(say, calls, stop):
    uses = [
        {"type": "tool_use", "id": key, "name": call.name, "input": call.args} for key, call in calls.items()
    ]
    usage = {
        "input_tokens": say.input_tokens - say.cached_tokens,
        "output_tokens": say.output_tokens,
        "cache_read_input_tokens": say.cached_tokens,
        "cache_creation_input_tokens": None,
    }
    content = [THINKING, {"type": "text", "text": say.text}, *uses]
    return {"type": "message", "role": "assistant", "content": content, "stop_reason": stop, "usage": usage}


READERS = {"openai": _read_openai, "openai-responses": _read_responses, "anthropic": _read_anthropic}
WRITERS = {"openai": _write_openai, "openai-responses": _write_responses, "anthropic": _write_anthropic}
