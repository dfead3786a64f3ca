"""OpenAI's Chat Completions API, for OpenCode and Copilot CLI."""

import json

from tests.support.fake_model import STOPS
from tests.support.scripted.responses import Responses
from tests.support.scripted.server import stream, texts_in


class ChatCompletions(Responses):
    def serves(self, path):
        return path == "/v1/chat/completions"

    def results_in(self, body):
        return ["\n".join(texts_in(each["content"])) for each in body["messages"] if each["role"] == "tool"]

    def answer(self, request, say, calls):
        functions = ({"name": call.name, "arguments": json.dumps(call.args)} for call in calls.values())
        asked = [
            {"index": index, "id": key, "type": "function", "function": function}
            for index, (key, function) in enumerate(zip(calls, functions, strict=True))
        ]
        delta = {"role": "assistant", "content": say.text} | ({"tool_calls": asked} if asked else {})
        stop = STOPS["openai"]["tools" if calls else say.stop]
        chunk = {
            "id": self.new_id("chat"),
            "object": "chat.completion.chunk",
            "model": self.model_in(request),
        }
        usage = {"prompt_tokens": say.input_tokens, "completion_tokens": say.output_tokens}
        end = {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage}
        return stream([chunk | {"choices": [{"index": 0, "delta": delta}]}, chunk | end])
