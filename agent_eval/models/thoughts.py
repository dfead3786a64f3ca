"""Separates a model's answer from the reasoning that open models leave in their text."""

import json
import re

_CLOSING = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
}
THOUGHT_TAGS = (*_CLOSING, *_CLOSING.values())
_TAG = re.compile("|".join(map(re.escape, THOUGHT_TAGS)))
_CODE_OR_TAG = re.compile(rf"```.*?```|`[^`\n]*`|{_TAG.pattern}", re.DOTALL)
# In the format of gpt-oss, which some servers pass on unparsed.
_FINAL_CHANNEL = "<|channel|>final<|message|>"


def without_thoughts(reply: str) -> str:
    """A tag in Markdown code or in a JSON value is part of the answer, and stays."""
    if (not _TAG.search(reply) and _FINAL_CHANNEL not in reply) or _is_json(reply):
        return reply
    text = reply.rpartition(_FINAL_CHANNEL)[2].removesuffix("<|return|>")
    kept: list[str] = []
    start = position = 0
    while found := _CODE_OR_TAG.search(text, position):
        position = found.end()
        if found[0] in _CLOSING.values():
            # The server's prompt template held the opening tag.
            kept, start = [], position
        elif closing := _CLOSING.get(found[0]):
            before, end = text[start : found.start()], text.find(closing, position)
            if end < 0 and before.rpartition("\n")[2].strip():
                break  # A sentence that names the tag.
            kept.append(before)
            start = position = len(text) if end < 0 else end + len(closing)
    answer = "".join(kept) + text[start:]
    return reply if answer == reply else answer.strip()


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
