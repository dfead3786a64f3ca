import sys
from pathlib import Path

from google import genai


def look_up(order: str) -> str:
    """Finds an order."""
    return f"{order} is shipped"


client = genai.Client()
config = {"system_instruction": Path("prompts/system.md").read_text(), "tools": [look_up]}
chat = client.chats.create(model="gemini-3.5-flash-lite", config=config)
asked = sys.stdin.read()
replies = chat.send_message_stream(asked) if "stream" in sys.argv else [chat.send_message(asked)]
print("".join(part.text or "" for reply in replies for part in reply.parts))
