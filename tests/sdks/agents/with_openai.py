import json
import sys
from pathlib import Path

from openai import OpenAI

client, style = OpenAI(), sys.argv[1:]
system = Path("prompts/system.md").read_text()
functions = [{"name": name, "parameters": {"type": "object"}} for name in ("look_up", "refund")]


def result(arguments):
    return f"{json.loads(arguments)['order']} is shipped"


def chat(messages):
    tools = [{"type": "function", "function": function} for function in functions]
    request = {
        "model": "gpt-4o-mini",
        "messages": [{"role": "system", "content": system}, *messages],
        "tools": tools,
    }
    if "stream" in style:
        with client.chat.completions.stream(**request) as stream:
            message = stream.get_final_completion().choices[0].message
    else:
        message = client.chat.completions.create(**request).choices[0].message
    for call in message.tool_calls or ():
        returned = {"role": "tool", "tool_call_id": call.id, "content": result(call.function.arguments)}
        return chat([*messages, message.to_dict(), returned])
    return message.content


def respond(items):
    tools = [{"type": "function", **function} for function in functions]
    request = {"model": "gpt-4o-mini", "instructions": system, "input": items, "tools": tools}
    if "stream" in style:
        response = list(client.responses.create(**request, stream=True))[-1].response
    else:
        response = client.responses.create(**request)
    for call in (item for item in response.output if item.type == "function_call"):
        returned = {"type": "function_call_output", "call_id": call.call_id, "output": result(call.arguments)}
        return respond([*items, *response.output, returned])
    return response.output_text


print((chat if "chat" in style else respond)([{"role": "user", "content": sys.stdin.read()}]))
