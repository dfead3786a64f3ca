"""Scripted models on a loopback port, which stream their replies as the vendors' agent programs expect.

    with Messages() as model:
        model.reply = lambda seen: "done" if seen.tool_results else model.shell("touch ran")
        agent = {"type": "claude-code", "base_url": model.base_url}

`reply` gives text, a Call, a Say, an HTTP status, a Response, or None to hang up.
"""

from tests.support.scripted.chat_completions import ChatCompletions
from tests.support.scripted.clouds import Bedrock, Vertex
from tests.support.scripted.generate_content import GenerateContent
from tests.support.scripted.messages import Messages
from tests.support.scripted.responses import Responses

__all__ = ["Bedrock", "ChatCompletions", "GenerateContent", "Messages", "Responses", "Vertex"]
