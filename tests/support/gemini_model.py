"""The scripted model of `streaming_model`, which also speaks Gemini's own API."""

import json
import re

from tests.support.fake_model import Call, Seen, error
from tests.support.loopback import Response
from tests.support.streaming_model import StreamingModel, pieces

USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 6, "thoughtsTokenCount": 4, "totalTokenCount": 110}


class GeminiModel(StreamingModel):
    def respond(self, request):
        if not (found := re.fullmatch(r"/v1\w*/models/(.+):(generate|streamGenerate)Content", request.path)):
            return super().respond(request)
        if self.key and request.headers["x-goog-api-key"] != self.key:
            return error(400, "API key not valid. Please pass a valid API key.")
        body, streams = request.json, found[2] == "streamGenerate"
        parts = [part for content in body["contents"] for part in content["parts"]]
        if any(_get(part, "functionCall") and not _get(part, "thoughtSignature") for part in parts):
            return error(400, "Function call is missing a thought_signature.")
        results = [result["response"] for part in parts if (result := _get(part, "functionResponse"))]
        declared = [each for tool in body.get("tools", []) for each in _get(tool, "functionDeclarations")]
        seen = Seen(
            "gemini",
            body | {"stream": streams},
            "".join(part["text"] for part in (_get(body, "systemInstruction") or {"parts": []})["parts"]),
            body["contents"][0]["parts"][0]["text"],
            {tool["name"]: tool.get("description") for tool in declared},
            [next(iter(result.values())) for result in results],
        )
        self.seen.append(seen)
        said = self.reply(seen)
        return said if isinstance(said, Response) else _response(said, found[1], streams)


def _get(data, key):
    """The API takes each key in snake case too."""
    return data.get(key) or data.get(re.sub("[A-Z]", lambda found: f"_{found[0].lower()}", key))


def _response(said, model, streams):
    if isinstance(said, Call):
        parts = [{"functionCall": {"name": said.name, "args": said.args}, "thoughtSignature": "c2lnbmVk"}]
    else:
        parts = [{"text": text} for text in (pieces(said) if streams else [said])]
    chunks = [
        {"candidates": [{"content": {"role": "model", "parts": [part]}}], "modelVersion": model}
        for part in parts
    ]
    chunks[-1]["candidates"][0]["finishReason"], chunks[-1]["usageMetadata"] = "STOP", USAGE
    if not streams:
        return Response(chunks[0])
    events = "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks)
    return Response(events.encode(), headers={"Content-Type": "text/event-stream"})
