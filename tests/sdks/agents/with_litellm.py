import json
import sys
from pathlib import Path

import litellm

messages = [
    {"role": "system", "content": Path("prompts/system.md").read_text()},
    {"role": "user", "content": sys.stdin.read()},
]
schema = {"type": "object", "properties": {"order": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "look_up", "parameters": schema}}]
while True:
    reply = litellm.completion(sys.argv[1], messages, tools=tools, stream="stream" in sys.argv)
    if "stream" in sys.argv:
        reply = litellm.stream_chunk_builder(list(reply))
    message = reply.choices[0].message
    if not message.tool_calls:
        break
    [call] = message.tool_calls
    result = f"{json.loads(call.function.arguments)['order']} is shipped"
    messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
print(message.content)
