"""A stand-in for the judge's model, on loopback. It drafts a probe from the changed "When …" sentence."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from agent_eval.demo.project.stand_in_agent import rate
from agent_eval.runtime import threads

_RULE = re.compile(r"^When (?P<condition>.+?), .*?\b(?P<level>low|medium|high)\b.*$", re.MULTILINE)
_EXCEPTION = re.compile(r"\b[Uu]nless ([^:,.\n]+)")
_NO = {"reason": "The stand-in judge always says no.", "only_wording": False, "stated": False}


def draft(change: dict[str, str]) -> dict[str, Any]:
    """The input meets the rule's condition and that of any exception. The check is the old outcome."""
    rules = (rule for rule in _RULE.finditer(change["right"]) if rule[0] not in change["wrong"].splitlines())
    if not (rule := next(rules, None)):
        return {}
    facts = [rule["condition"], *_EXCEPTION.findall(change["wrong"])]
    return {
        "rule": rule[0],
        "input": " ".join(f"{fact.capitalize()}." for fact in facts),
        "checks": {"contains": rule["level"]},
        "id": f"stays-{rule['level']}",
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        system, *_, asked = (message["content"] for message in request["messages"])
        if request["model"] == "stand-in-agent":
            reply: dict[str, Any] = rate(asked.lower(), system)
        else:
            changes = json.loads(asked).get("changes")
            reply = draft(changes[0]) if changes else _NO
        message = {"role": "assistant", "content": json.dumps(reply)}
        self.send_response(200)
        self.end_headers()
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        choice = {"message": message, "finish_reason": "stop"}
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serve() -> Iterator[str]:
    """Yields its `base_url`."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        threads.start(lambda: server.serve_forever(0.01), "The demo")
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
