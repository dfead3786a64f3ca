"""Google's Gemini API, for Gemini CLI."""

from tests.support.fake_model import Call
from tests.support.loopback import Response
from tests.support.scripted.server import Scripted, stream, texts_in

FINISH_REASONS = {"finished": "STOP", "truncated": "MAX_TOKENS", "refused": "SAFETY"}


class GenerateContent(Scripted):
    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def read(self, path):
        return Call("read_file", {"file_path": path})

    def skill(self, name):
        return Call("activate_skill", {"name": name})

    def serves(self, path):
        return path.endswith((":streamGenerateContent", ":generateContent"))

    def key_in(self, headers):
        return headers["x-goog-api-key"]

    def model_in(self, request):
        return request.path.rpartition("/")[2].partition(":")[0]

    def results_in(self, body):
        parts = (part for content in body["contents"] for part in content["parts"])
        return [
            "\n".join(texts_in(p["functionResponse"]["response"])) for p in parts if "functionResponse" in p
        ]

    def error(self, status, message):
        return Response({"error": {"code": status, "message": message}}, status)

    def wrong_key(self):
        return self.error(400, "API key not valid. Please pass a valid API key.")

    def answer(self, request, say, calls):
        parts = [{"text": say.text}] * bool(say.text)
        parts += [{"functionCall": {"id": key, "name": c.name, "args": c.args}} for key, c in calls.items()]
        reply = {
            "candidates": [
                {"content": {"role": "model", "parts": parts}, "finishReason": FINISH_REASONS[say.stop]}
            ],
            "usageMetadata": {
                "promptTokenCount": say.input_tokens,
                "cachedContentTokenCount": say.cached_tokens,
                "candidatesTokenCount": say.output_tokens,
                "totalTokenCount": say.input_tokens + say.output_tokens,
            },
        }
        return stream([reply]) if request.path.endswith(":streamGenerateContent") else Response(reply)
