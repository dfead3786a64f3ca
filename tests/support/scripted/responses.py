"""OpenAI's Responses API, for Codex."""

import json

from tests.support.fake_model import Call, error
from tests.support.scripted.server import Scripted, stream, texts_in

INCOMPLETE = {"truncated": "max_output_tokens", "refused": "content_filter"}


class Responses(Scripted):
    """A Call whose arguments are text goes to a custom tool, such as `exec` or `apply_patch`."""

    def __init__(self, key=None):
        super().__init__(key)
        self.base_url = f"{self.url}/v1"

    def shell(self, command):
        return Call("exec_command", {"cmd": command})

    def read(self, path):
        return self.shell(f"cat {path}")

    def skill(self, name):
        return self.read(f".agents/skills/{name}/SKILL.md")

    def serves(self, path):
        return path == "/v1/responses"

    def key_in(self, headers):
        return headers.get("authorization", "").removeprefix("Bearer ")

    def model_in(self, request):
        return request.json["model"]

    def results_in(self, body):
        results = (item for item in body["input"] if item.get("type", "").endswith("_call_output"))
        return ["\n".join(texts_in(item["output"])) for item in results]

    def error(self, status, message):
        return error(status, message)

    def answer(self, request, say, calls):
        content = [{"type": "output_text", "text": say.text}]
        message = {"type": "message", "id": self.new_id("msg"), "role": "assistant", "content": content}
        items = [message] * bool(say.text) + [_item(key, call) for key, call in calls.items()]
        usage = {
            "input_tokens": say.input_tokens,
            "input_tokens_details": {"cached_tokens": say.cached_tokens},
            "output_tokens": say.output_tokens,
            "total_tokens": say.input_tokens + say.output_tokens,
        }
        start = {"id": self.new_id("resp"), "model": self.model_in(request), "created_at": 0}
        response = start | {"usage": usage, "output": items, "status": "completed"}
        end = {"type": "response.completed", "response": response}
        if say.stop in INCOMPLETE:
            details = {"status": "incomplete", "incomplete_details": {"reason": INCOMPLETE[say.stop]}}
            end = {"type": "response.incomplete", "response": response | details}
        done = [
            {"type": f"response.output_item.{step}", "output_index": index, "item": item}
            for index, item in enumerate(items)
            for step in ("added", "done")
        ]
        return stream([{"type": "response.created", "response": start}, *done, end])


def _item(key, call):
    namespace, _, name = call.name.rpartition(".")
    item = {"id": f"fc_{key}", "call_id": key, "name": name, "status": "completed"}
    item |= {"namespace": namespace} if namespace else {}
    if isinstance(call.args, str):
        return item | {"type": "custom_tool_call", "input": call.args}
    return item | {"type": "function_call", "arguments": json.dumps(call.args)}
