"""Hooks, in the shape that Claude Code, Codex, Gemini CLI, Cursor and Copilot share."""

import re
from collections.abc import Iterator
from typing import Any

from agent_eval.plan.permissions.grants import Grant, Item, Kind, Permissions, canonical, code
from agent_eval.plan.permissions.tables import ABSENT, typed, whole
from agent_eval.repo.settings_files import parse_settings

_WATCHING = Kind("new hook", "hook removed", altered="hook changed")
_BLOCKING = Kind("new hook", "hook that could block removed", True, True, "hook changed")
# Any other event, known or not, is taken to be able to stop the agent.
_CANNOT_BLOCK = {
    "notification", "sessionstart", "sessionend", "subagentstart", "posttooluse", "posttoolusefailure",
    "postcompact", "precompress", "afterfileedit", "erroroccurred",
}  # fmt: skip
# Such quotes only guard against spaces in a folder's name, so the same program runs.
_QUOTED_PATH = re.compile(r'(?<!\S)"(\$\{?[A-Z_]+(?:_ROOT|_DIR)\}?[\w./-]*)"')
_LABELS = ("description", "statusMessage", "comment")


def hooks(key: str, value: Any) -> Iterator[Item]:
    for event, groups in typed(key, value, dict).items():
        place = f"{key}.{event}"
        if not isinstance(groups, list) or not all(isinstance(group, dict) for group in groups):
            yield from whole()(place, groups)
            continue
        for group in groups:
            shared = {name: inner for name, inner in group.items() if name != "hooks"}
            for hook in typed(f"{place}[].hooks", group.get("hooks", [{}]), list):
                yield from _hook(event, shared | typed(f"{place}[].hooks[]", hook, dict))


def hooks_file(path: str, text: str) -> Permissions:
    settings = parse_settings(path, text or "{}", comments=False)
    return {"": list(hooks("hooks", settings.get("hooks", ABSENT)))}


def _hook(event: str, hook: dict[str, Any]) -> Iterator[Grant]:
    kind = _WATCHING if event.lower() in _CANNOT_BLOCK else _BLOCKING
    matcher = str(hook.pop("matcher", "")) or "*"
    if isinstance(command := hook.get("command"), str):
        hook["command"] = _QUOTED_PATH.sub(r"\1", command)
    action = str(hook.get("command") or hook.get("bash") or f"type: {hook.get('type')}")
    detail = canonical({name: inner for name, inner in hook.items() if name not in _LABELS})
    for tool in matcher.split("|") if re.fullmatch(r"[\w|]+", matcher) else [matcher]:
        yield Grant(kind, action, detail, f"on {code(event)}", "" if tool == "*" else tool)
