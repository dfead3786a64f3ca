"""Anthropic's Messages API, for Claude Code."""

import json

from tests.support.fake_model import STOPS, Call, error
from tests.support.scripted.server import Scripted, stream, texts_in


class Messages(Scripted):
    def shell(self, command):
        return Call("Bash", {"command": command})

    def read(self, path):
        return Call("Read", {"file_path": path})

    def skill(self, name):
        return Call("Skill", {"skill": name})

    def serves(self, path):
        return path == "/v1/messages"

    def key_in(self, headers):
        return headers["x-api-key"] or headers.get("Authorization", "").removeprefix("Bearer ")

    def model_in(self, request):
        return request.json["model"]

    def results_in(self, body):
        blocks = (b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"])
        return ["\n".join(texts_in(b.get("content"))) for b in blocks if b["type"] == "tool_result"]

    def error(self, status, message):
        return error(status, message)

    def streamed(self, events):
        return stream(events)

    def answer(self, request, say, calls):
        usage = {
            "input_tokens": say.input_tokens - say.cached_tokens,
            "cache_read_input_tokens": say.cached_tokens,
            "output_tokens": 1,
        }
        message = {"id": self.new_id("msg"), "type": "message", "role": "assistant", "content": []}
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": say.text})] * bool(say.text)
        for key, call in calls.items():
            start = {"type": "tool_use", "id": key, "name": call.name, "input": {}}
            blocks.append((start, {"type": "input_json_delta", "partial_json": json.dumps(call.args)}))
        events = [
            {"type": "message_start", "message": message | {"model": self.model_in(request), "usage": usage}}
        ]
        for index, (start, delta) in enumerate(blocks):
            events += [
                {"type": "content_block_start", "index": index, "content_block": start},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        stop = STOPS["anthropic"]["tools" if calls and say.stop == "finished" else say.stop]
        end = {"delta": {"stop_reason": stop}, "usage": {"output_tokens": say.output_tokens}}
        return self.streamed([*events, {"type": "message_delta", **end}, {"type": "message_stop"}])
