"""Decides on refunds over HTTP. Your own agent would call a model here."""

import json
import os
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

POLICY = json.loads(Path("policy.json").read_text(encoding="utf-8"))


def reply_to(messages: list[dict[str, str]]) -> str:
    age = re.search(r"(\d+) days", messages[-1]["content"])
    if not age:
        return "When did you buy it?"
    return "approved" if int(age[1]) <= POLICY["refund_days"] else "declined"


class Chat(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"reply": reply_to(request["messages"])}).encode())


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Chat).serve_forever()
