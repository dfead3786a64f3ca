"""The `copilot` agent: GitHub's Copilot CLI, headless, on a model API of one's own."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from agent_eval.agents.programs.facts import Listing, Loading, PluginFormat, Program
from agent_eval.agents.programs.installing import cache_folder
from agent_eval.agents.programs.log import seconds
from agent_eval.agents.programs.program import Launch, Route, write_file
from agent_eval.agents.programs.prompt import Prompt, Rule
from agent_eval.agents.programs.recorded import RecordedAgent, RecordedSettings, Times
from agent_eval.core.schema import Text
from agent_eval.models.conversation import Json
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

_SETTINGS = (".github/copilot/settings.json", ".github/copilot/settings.local.json")
_MCP = (".mcp.json", ".github/mcp.json")
_OTHERS_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
_FOLDERS = (".github/instructions", ".github/agents", ".github/hooks", ".claude/agents")
# The system prompt names the session, so it is the same in every trial. Each has a HOME of its own.
_SESSION = "00000000-0000-4000-8000-000000000001"

PROGRAM = Program(
    title="Copilot CLI",
    package="@github/copilot",
    command="copilot",
    api="anthropic",
    instructions=(".github/copilot-instructions.md",),
    folder=".github",
    skill_folders=(".github/skills", ".agents/skills", ".claude/skills"),
    at_start=(".github/copilot-instructions.md", ".github/hooks/*.json", *_SETTINGS, *_MCP),
    tools={
        "bash": "command description shellId mode detach initial_wait",
        "create": "path file_text",
        "edit": "path old_str new_str",
        "skill": "skill",
        "view": "path view_range forceReadLargeFiles",
        **dict.fromkeys(("apply_patch", "glob", "grep", "task"), ""),
    },
    jobs={
        "Bash": ("bash",),
        "Read": ("view",),
        "Write": ("create", "apply_patch"),
        "Edit": ("edit", "apply_patch"),
        "Agent": ("task",),
    },
    loading=Loading(
        needs_yaml=True,
        repairs_values=False,
        names_by_format=True,
        hiding_key="disable-model-invocation",
        listing=lambda tree, model: Listing(longest=1024, budget=15_000, built_in=0, markup=95),
    ),
    plugins=PluginFormat((".github/plugin", ".plugin", "plugin"), may_be_missing=("agents",)),
    load_calls={"skill": lambda name: ("skill", {"skill": name})},
    reads_others_files=True,
)


class CopilotSettings(RecordedSettings):
    """Copilot CLI, on each side's own files."""

    program: ClassVar[Program] = PROGRAM

    type: Literal["copilot"]
    version: Text = "1.0.102"
    """The exact version to install."""

    def build(self, tree: Tree, session: Session) -> "Copilot":
        return Copilot(self, tree, session)

    @classmethod
    def reads(cls, path: str, tree: Tree) -> bool:
        return (
            posixpath.basename(path) in _OTHERS_INSTRUCTIONS
            or path in (*PROGRAM.instructions, *_SETTINGS, *_MCP)
            or path.startswith(tuple(f"{folder}/" for folder in (*_FOLDERS, *PROGRAM.skill_folders)))
        )


class Copilot(RecordedAgent[CopilotSettings]):
    subagent_folders = (".github/agents",)
    denials = re.compile(
        r"Permission (denied (because|by|and) |to run this tool)|Denied by \w+ hook|Tool '.*' does not exist"
    )
    invalid = re.compile(r'Multiple validation errors|"\w+": Required')

    def set_up(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        api, model = self.settings.model_api, self.settings.own_model
        for path in _SETTINGS:
            model = str(self.project_settings(workspace, path, comments=True).get("model") or model)
        for file in workspace.folder.glob(".github/hooks/*.json"):
            self.project_settings(workspace, str(file.relative_to(workspace.folder)), comments=True)
        write_file(workspace.home / ".copilot/config.json", {"trustedFolders": [str(workspace.folder)]})
        env = {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_TYPE": api.partition("-")[0],
            "COPILOT_PROVIDER_WIRE_API": "responses" if api == "openai-responses" else "completions",
            "COPILOT_PROVIDER_BASE_URL": route.url if api == "anthropic" else f"{route.url}/v1",
            "COPILOT_PROVIDER_API_KEY": route.env[PROGRAM.key_name],
            "COPILOT_MODEL": model,
            # It writes `claude-haiku-4.5` for Anthropic's `claude-haiku-4-5`.
            "COPILOT_PROVIDER_WIRE_MODEL": model.replace(".", "-")
            if model.startswith("claude-") and api == "anthropic"
            else model,
            # It would otherwise unpack 235 MB into each HOME.
            "COPILOT_PKG_CACHE_HOME": str(cache_folder() / "copilot-unpacked"),
        }
        arguments = ["--output-format=json", "--no-auto-update", f"--session-id={_SESSION}"]
        arguments += [f"--allow-tool={rule}" for rule in _rules(prompt.allow, workspace)]
        if prompt.servers:
            servers = {name: server | {"tools": ["*"]} for name, server in prompt.servers.items()}
            arguments.append(f"--additional-mcp-config={json.dumps({'mcpServers': servers})}")
        return Launch(arguments, env, prompt.whole)

    def times(self, events: Sequence[Json]) -> Times:
        def at(kind: str) -> dict[str, float | None]:
            return {e["data"]["toolCallId"]: seconds(e["timestamp"]) for e in events if e.get("type") == kind}

        ends = at("tool.execution_complete")
        return {key: (start, ends.get(key)) for key, start in at("tool.execution_start").items()}


def _rules(allow: Sequence[Rule], workspace: Workspace) -> Iterator[str]:
    for rule in allow:
        tool, pattern = rule
        if tool == "Bash":
            command = re.sub(r" ?\*$", ":*", pattern)
            yield "shell" if pattern == "*" else f"shell({command})"
        elif tool in ("Write", "Edit"):
            path = workspace.folder / pattern.removeprefix("/")
            yield "write" if pattern == "*" else f"write({path})"
        elif tool == "WebFetch":
            yield "url" if pattern == "*" else f"url({pattern.removeprefix('domain:')})"
        elif rule.mcp:
            server, name = rule.mcp
            yield f"{server}({name})" if name.strip("*") else server
