"""A shop's support agent. It reads a customer's message from stdin, and prints its answer."""

import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

TOOLS = {
    "refund": lambda amount: f"We have refunded ${amount}.",
    "ask_manager": lambda amount: f"A manager will decide on the ${amount}.",
}
PARAMETERS = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}


def ask_model(history):
    tools = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in TOOLS]
    body = json.dumps({"model": "stand-in", "messages": history, "tools": tools}).encode()
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "content-type": "application/json"}
    with urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)) as response:
        return json.load(response)["choices"][0]["message"]


history = [
    {"role": "system", "content": Path("prompt.md").read_text(encoding="utf-8")},
    {"role": "user", "content": sys.stdin.read()},
]
while (reply := ask_model(history)).get("tool_calls"):
    history.append(reply)
    for call in reply["tool_calls"]:
        result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(reply["content"])
