"""Which tool rules certainly include another. In doubt, none does."""

import re
from collections.abc import Iterator

_RULE = re.compile(r"([\w-]+)\((.*)\)", re.DOTALL)
_PLAIN_COMMAND = re.compile(r"[\w ./=@:*,+~-]*")
_PATH_TOOLS = ("Read", "Edit", "Write")
_MOST_PARTS = 16


def covering_rules(rule: str) -> Iterator[str]:
    yield rule
    if rule == "Bash":
        yield "Bash(*)"
    if rule.startswith("mcp__"):
        server = "__".join(rule.split("__")[:2])
        yield from () if "*" in server else (server, f"{server}__*")
    if parts := _RULE.fullmatch(rule):
        tool, argument = parts.groups()
        yield tool
        if tool == "Bash":
            yield from (f"{tool}({pattern})" for pattern in _commands(argument))
        elif tool in _PATH_TOOLS:
            yield from (f"{tool}({pattern})" for pattern in _paths(argument))


def _commands(command: str) -> Iterator[str]:
    yield "*"
    if _PLAIN_COMMAND.fullmatch(command):
        words = re.sub(r"[: ]\*$", "", command).split(" ")
        for count in range(1, min(len(words), _MOST_PARTS) + 1):
            prefix = " ".join(words[:count])
            if "*" not in prefix:
                yield from (f"{prefix}:*", f"{prefix} *", f"{prefix}*")


def _paths(path: str) -> Iterator[str]:
    parts = path.split("/")
    if ".." in parts or path.startswith("!"):
        return
    for count in range(1, min(len(parts), _MOST_PARTS)):
        # `/x` starts at the project and `//x` at the file system's root.
        if parts[count]:
            yield "/".join([*parts[:count], "**"])
    if not re.search(r"[*?\[\\]", parts[-1]):
        yield f"{path}*"
