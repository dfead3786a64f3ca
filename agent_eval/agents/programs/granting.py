"""Gives a program a case's `allow` rules and fake tools. The rules go into HOME, where a project's deny rules
outrank them."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from agent_eval.agents.agent import Task
from agent_eval.agents.fakes.settings import served_as
from agent_eval.agents.programs.program import Launch, write_file
from agent_eval.core.errors import TrialError
from agent_eval.models.conversation import Json
from agent_eval.workspaces.workspace import Workspace

# Rules are written as for Claude Code. Gemini CLI's names for the same tools:
IN_GEMINI = {
    "Bash": ("run_shell_command",),
    "Write": ("write_file",),
    "Edit": ("replace", "write_file"),
    "Read": ("read_file",),
    "WebFetch": ("web_fetch",),
    "WebSearch": ("google_web_search",),
    "Agent": ("invoke_agent",),
}
_SHELLS = ("Bash", "exec_command", "run_shell_command", "bash")
_SERVER_START_S = 120


class _Rule(NamedTuple):
    tool: str
    pattern: str
    """A glob. It is `*` for the whole tool."""


def allow_rules(allow: Sequence[str]) -> Iterator[_Rule]:
    for rule in allow:
        tool, _, rest = rule.partition("(")
        yield _Rule("Bash" if tool in _SHELLS else tool, re.sub(r":\*$", " *", rest[:-1]) or "*")


def fake_servers(task: Task, workspace: Workspace) -> dict[str, Json]:
    names = dict.fromkeys(served_as(tool.name)[0] for tool in task.fakes.tools)
    return {name: {"command": str(workspace.fake_tools), "args": ["mcp", name]} for name in names}


def to_claude_code(launch: Launch, task: Task, workspace: Workspace) -> Launch:
    servers, file = fake_servers(task, workspace), workspace.home / ".claude/settings.json"
    settings = json.loads(file.read_bytes())
    for tool, pattern in allow_rules(task.allow):
        # It checks a path only against `Edit` rules, which hold for every tool that writes.
        name = "Edit" if tool == "Write" else tool
        settings["permissions"]["allow"].append(tool if pattern == "*" else f"{name}({pattern})")
    settings["permissions"]["allow"] += [f"mcp__{name}" for name in servers]
    write_file(file, settings)
    if not servers:
        return launch
    config = {"mcpServers": {name: server | {"alwaysLoad": True} for name, server in servers.items()}}
    env = dict.fromkeys(("MCP_TIMEOUT", "MCP_CONNECT_TIMEOUT_MS"), str(_SERVER_START_S * 1000))
    arguments = [*launch.arguments, f"--mcp-config={json.dumps(config)}"]
    return launch._replace(arguments=arguments, env=launch.env | env)


def to_codex(launch: Launch, task: Task, workspace: Workspace) -> Launch:
    """Its sandbox lets it edit the project. A rule lets a command out of it, as `git commit` needs."""
    commands = [pattern for tool, pattern in allow_rules(task.allow) if tool == "Bash"]
    prefixes = filter(None, map(_leading_words, commands))
    rules = (
        f'prefix_rule(pattern={json.dumps(words, ensure_ascii=False)}, decision="allow")\n'
        for words in prefixes
    )
    write_file(workspace.home / ".codex/rules/case.rules", "".join(rules))
    file = workspace.home / ".codex/config.toml"
    lines = ['sandbox_mode = "danger-full-access"'] if "*" in commands else []
    write_file(file, "\n".join([*lines, file.read_text(encoding="utf-8")]))
    # Arguments outrank a project's server of the same name.
    always = {
        "required": True,
        "startup_timeout_sec": _SERVER_START_S,
        "default_tools_approval_mode": "approve",
    }
    options = [
        f"--config=mcp_servers.{name}.{key}={json.dumps(value, ensure_ascii=False)}"
        for name, server in fake_servers(task, workspace).items()
        for key, value in (server | always).items()
    ]
    return launch._replace(arguments=[*options, *launch.arguments])


def _leading_words(pattern: str) -> list[str]:
    """Codex has only prefixes. A pattern with a wildcard before its end has none that is as narrow."""
    with suppress(ValueError):
        return [] if "*" in pattern.rstrip("*") else shlex.split(pattern.rstrip("*"))
    return []


def to_gemini(launch: Launch, task: Task, workspace: Workspace, project_servers: object) -> Launch:
    servers = fake_servers(task, workspace)
    for name in servers.keys() & project_servers if isinstance(project_servers, dict) else ():
        raise TrialError(
            f"Gemini CLI would start the project's MCP server `{name}` in place of the fake one. "
            "Give the case a `.gemini/settings.json` without it, in `files`."
        )
    rules = [rule for each in allow_rules(task.allow) for rule in _gemini_rules(each, str(workspace.folder))]
    rules += [{"toolName": "*", "mcpName": name} for name in servers]
    if task.fakes.commands:
        # The model is offered the shell only if some rule allows it. This one fits no command.
        rules.append({"toolName": IN_GEMINI["Bash"], "argsPattern": "^$"})
    # At the lowest priority, any rule of the project's overrides these.
    tables = (rule | {"decision": "allow", "priority": 0} for rule in rules)
    text = "".join(
        "[[rule]]\n"
        + "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items())
        for table in tables
    )
    write_file(workspace.home / ".gemini/policies/case.toml", text)
    file = workspace.home / ".gemini/settings.json"
    write_file(file, json.loads(file.read_bytes()) | {"mcpServers": servers})
    return launch


def _gemini_rules(rule: _Rule, folder: str) -> Iterator[Json]:
    tool, pattern = rule
    found: Json = {"toolName": IN_GEMINI.get(tool, [tool])}
    if tool.startswith("mcp__"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        found = {"mcpName": server, "toolName": name or "*"}
    elif tool == "Bash":
        found["allowRedirection"] = True
        if pattern != "*":
            end = '(?: |")' if pattern.endswith(" *") else '"'
            found["argsPattern"] = f'"command":"{_in_json(pattern.removesuffix(" *"))}{end}'
    elif pattern.startswith("domain:"):
        found["argsPattern"] = f'://{_in_json(pattern.removeprefix("domain:"))}[/:" ]'
    elif pattern != "*":
        path = pattern.removeprefix("./").removeprefix("/")
        found["argsPattern"] = f'"file_path":"(?:{_in_json(folder)}/|\\./|){_in_json(path)}"'
    yield found


def _in_json(glob: str) -> str:
    """A regex for text that fits the glob, as it stands inside a JSON string."""
    parts = (json.dumps(part, ensure_ascii=False)[1:-1] for part in re.split(r"\*+", glob))
    return ".*".join(re.sub(r"[\\^$.|?+()\[\]{}]", r"\\\g<0>", part) for part in parts)
