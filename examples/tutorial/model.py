"""Stands in for a model in the tutorials, so that they need no key.

It speaks OpenAI's Chat Completions on loopback, and knows only the tutorials' two rules.
Usage: python model.py PORT
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def call(name, /, **args):
    function = {"name": name, "arguments": json.dumps(args)}
    return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


def rate_article(question, results):
    if not results:
        return call("load_skill", name="article-preflight")
    is_excepted = re.search("unless|ただし", results[0]) and re.search("deadline|締切", question)
    return {"content": json.dumps({"risk_level": "low" if is_excepted else "medium"})}


def serve_customer(prompt, question, results):
    if results:
        return {"content": results[0]}
    amount = int(re.search(r"\$(\d+)", question)[1])
    is_excepted = "unless" in prompt and "angry" in question
    return call("refund" if amount <= 100 or is_excepted else "ask_manager", amount=amount)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        prompt, question, *later = request["messages"]
        results = [message["content"] for message in later if message["role"] == "tool"]
        if any(tool["function"]["name"] == "refund" for tool in request.get("tools", ())):
            message = serve_customer(prompt["content"], question["content"], results)
        else:
            message = rate_article(question["content"], results)
        choice = {
            "message": {"role": "assistant", **message},
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
