import sys
from pathlib import Path

from anthropic import Anthropic

client = Anthropic()
messages = [{"role": "user", "content": sys.stdin.read()}]
request = {
    "model": "claude-haiku-5-5",
    "max_tokens": 100,
    "system": Path("prompts/system.md").read_text(),
    "messages": messages,
    "tools": [{"name": name, "input_schema": {"type": "object"}} for name in ("look_up", "refund")],
}
while True:
    if "stream" in sys.argv:
        with client.messages.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = client.messages.create(**request)
    last = reply.content[-1]
    if last.type != "tool_use":
        break
    blocks = [block for block in reply.content if block.type != "text" or block.text]
    result = {"type": "tool_result", "tool_use_id": last.id, "content": f"{last.input['order']} is shipped"}
    messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
print(last.text)
