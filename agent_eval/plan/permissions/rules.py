"""Permissions outside settings files: in frontmatter, command rules, policies and ignore files."""

import ast
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from agent_eval.core import limits
from agent_eval.core.schema import as_list
from agent_eval.plan.permissions.grants import (
    ALLOWED,
    ASKED,
    DENIED,
    OUTRANKING_ASK,
    UNRANKED,
    Grant,
    Item,
    Permissions,
    Precedence,
    canonical,
    closing,
    code,
    opening,
)
from agent_eval.plan.permissions.settings import PERMISSION_MODE, opencode_permission
from agent_eval.plan.permissions.tables import (
    ABSENT,
    SERVER,
    Reader,
    hooks,
    listed,
    only,
    section,
    texts,
    typed,
    whole,
)
from agent_eval.repo.settings_files import Unparseable, parse_settings
from agent_eval.repo.skills import SKILL_FILE, split_skill, tools_in


def _tools(reader: Reader) -> Reader:
    """Takes a list or one string."""

    def read(key: str, value: Any) -> Iterator[Item]:
        if isinstance(value, dict):
            yield from whole()(key, value)
        elif value is ABSENT or value == "":
            yield from reader(key, ABSENT)
        else:
            entries = [value] if isinstance(value, str) else texts(key, value)
            yield from reader(key, [tool for entry in entries for tool in tools_in(entry)])

    return read


def _servers(key: str, value: Any) -> Iterator[Item]:
    if value is ABSENT:
        return
    for entry in as_list(value):
        servers = entry if isinstance(entry, dict) else {str(entry): None}
        yield from (Grant(SERVER, name, canonical(server)) for name, server in servers.items())


_SKILL: Mapping[str, Reader] = {
    **dict.fromkeys(("allowed-tools", "allowedTools"), _tools(listed(ALLOWED))),
    **dict.fromkeys(("disallowed-tools", "disallowedTools"), _tools(listed(DENIED))),
    **dict.fromkeys(("mcpServers", "mcp-servers", "mcp_servers"), _servers),
    "permissionMode": PERMISSION_MODE,
    "hooks": lambda key, value: hooks(key, value or ABSENT),
}
_SUBAGENT = {**_SKILL, "tools": _tools(only()), "permission": opencode_permission}


def holder_name(path: str, text: str) -> str:
    folder, file = posixpath.split(path)
    by_place = posixpath.basename(folder) if file == SKILL_FILE else file.partition(".")[0]
    return str(split_skill(text)[0].get("name") or by_place)


def skill_file(path: str, text: str) -> Permissions:
    return _held("skill" if path.endswith(SKILL_FILE) else "command", _SKILL, path, text)


def subagent_file(path: str, text: str) -> Permissions:
    return _held("subagent", _SUBAGENT, path, text)


def _held(what: str, table: Mapping[str, Reader], path: str, text: str) -> Permissions:
    header = split_skill(text)[0]
    _require_readable(header, table, text)
    items = section(table)("", header)
    return {f"{what} {code(holder_name(path, text))}": list(items)} if text else {}


def _require_readable(header: Mapping[str, Any], table: Mapping[str, Reader], text: str) -> None:
    """Prose in a header may break YAML's rules, but each agent would read a broken permission its own way."""
    start = text.removeprefix("\ufeff").lstrip()
    opening = re.split(r"\n---|\n\s*\n", start, maxsplit=1)[0] if start.startswith("---") else ""
    for key in re.findall(r"^([\w-]+):", opening, re.MULTILINE):
        value = header.get(key)
        if key in table and (value is None or (isinstance(value, str) and value.startswith(("[", "{")))):
            raise Unparseable(f"{code(key)} is not valid YAML, or the frontmatter is not closed")


def _prefixes(command: str) -> list[str]:
    words = command.split(" ")
    return [command, *(" ".join(words[:count]) for count in range(1, min(len(words), 16)))]


_FORBIDDEN = DENIED._replace(covering=_prefixes)
_CODEX_DECISIONS = {
    "allow": ALLOWED._replace(covering=_prefixes),
    "prompt": ASKED._replace(covering=_prefixes, implied_by=_FORBIDDEN),
    "forbidden": _FORBIDDEN,
}
_MOST_ALTERNATIVES = 256


def codex_rules(path: str, text: str) -> Permissions:
    """Starlark has Python's syntax. The file is parsed, never run."""
    if len(text) > limits.RULES_FILE_BYTES:
        raise Unparseable(f"it is over the limit of {limits.RULES_FILE_BYTES // limits.MIB} MiB")
    try:
        statements = ast.parse(text, path).body
        found = [_prefix_rule(statement) for statement in statements]
        computed = "".join(
            ast.dump(node) for node, rule in zip(statements, found, strict=True) if rule is None
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Unparseable("it is not Starlark") from None
    if computed:
        found.append([Grant(UNRANKED, "code other than plain prefix rules", computed)])
    return {"": [item for items in found for item in items or ()]}


def _prefix_rule(statement: ast.stmt) -> list[Item] | None:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
            try:
                rule = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
                kind = _CODEX_DECISIONS[rule.get("decision", "allow")]
                return [Grant(kind, command) for command in _commands(rule["pattern"])]
            except (ValueError, TypeError, KeyError, Unparseable):
                return None
    return None


def _commands(pattern: Any) -> Iterator[str]:
    commands: list[list[str]] = [[]]
    for token in typed("pattern", pattern, list):
        words = [typed("pattern", word, str) for word in (token if isinstance(token, list) else [token])]
        if not 0 < len(commands) * len(words) <= _MOST_ALTERNATIVES:
            raise ValueError
        quoted = [word if word.split() == [word] else canonical(word).replace(" ", r"\x20") for word in words]
        commands = [[*command, word] for command in commands for word in quoted]
    return map(" ".join, commands)


_GEMINI_DECISIONS = {"allow": ALLOWED, "deny": DENIED, "ask_user": OUTRANKING_ASK}
_NO_CONDITION = ("decision", "priority", "deny_message", "denyMessage")


def gemini_policy(path: str, text: str) -> Permissions:
    return {"": list(section({"rule": _policy_rules}, closed=True)("", parse_settings(path, text)))}


def _policy_rules(key: str, value: Any) -> Iterator[Item]:
    for rule in typed(key, value, list):
        rule = typed(f"{key}[]", rule, dict)
        kind = _GEMINI_DECISIONS.get(typed("decision", rule.get("decision", ABSENT), str), UNRANKED)
        conditions = (f"{name}={_shown(rule[name])}" for name in sorted(rule) if name not in _NO_CONDITION)
        yield Grant(
            kind._replace(altered="priority changed"), " ".join(conditions), canonical(rule.get("priority"))
        )


def _shown(condition: Any) -> str:
    return "|".join(sorted(map(canonical, as_list(condition))))


_HIDDEN, _SHOWN = closing("hidden from the agent"), opening("exempt from hiding")


def ignore_file(path: str, text: str) -> Permissions:
    lines = [line.rstrip() for line in text.split("\n") if line.strip() and not line.startswith("#")]
    grants = [Grant(_SHOWN if line.startswith("!") else _HIDDEN, line.removeprefix("!")) for line in lines]
    return {"": [*grants, Precedence(tuple((line, int(line.startswith("!"))) for line in lines))]}
