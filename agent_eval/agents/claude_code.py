"""The `claude-code` agent: Anthropic's Claude Code, headless."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from agent_eval.agents import claude_code_stream
from agent_eval.agents.agent import Agent
from agent_eval.agents.program import Launch, Program, ProgramAgent, ProgramSettings, write_file
from agent_eval.agents.program_account import Account, json_lines, logged
from agent_eval.agents.program_files import defining
from agent_eval.agents.program_prompt import Prompt
from agent_eval.agents.workspace import Workspace
from agent_eval.changes.skills import split_skill
from agent_eval.changes.tree import Tree
from agent_eval.errors import Problem
from agent_eval.models.conversation import Json
from agent_eval.processes import Finished
from agent_eval.schema import Text
from agent_eval.session import Session

_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_MCP = ".mcp.json"
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_DESCRIBED = re.compile(r"\.claude/(skills/[^/]+/SKILL|(agents|commands)/.+)\.md")
_SWITCHES = (
    *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"),
    *("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"),
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    # Keeps a project's `env` from naming another server or proxy.
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST",
)
# That last switch drops these from a project's `env` too, so they are handed over directly.
_MODEL_VARIABLE = re.compile(r"ANTHROPIC_(DEFAULT_[A-Z]+_|SMALL_FAST_)?MODEL|CLAUDE_CODE_SUBAGENT_MODEL")
_ASK_FOR_SETTINGS = {
    "type": "control_request",
    "request_id": "settings",
    "request": {"subtype": "get_settings"},
}


class ClaudeCodeSettings(ProgramSettings):
    """Claude Code, on each side's own files."""

    program: ClassVar[Program] = Program(
        "Claude Code", "@anthropic-ai/claude-code", "claude", "ANTHROPIC_API_KEY", (".claude/skills",)
    )

    type: Literal["claude-code"]
    version: Text = "2.1.358"
    """The exact version to install."""
    max_turns: Annotated[int, Field(ge=1)] | None = None
    """The most model calls in one trial. A trial that needs more fails."""

    def build(self, tree: Tree, session: Session) -> Agent:
        for folder in session.scratch.parents:
            if (folder / _MCP).is_file():
                raise Problem(
                    f"Claude Code would load {folder / _MCP} in every trial, as it lies above their folders.",
                    fix="Set TMPDIR to a folder elsewhere.",
                )
        return ClaudeCode(self, tree, session)

    @classmethod
    def reads(cls, path: str, tree: Tree) -> bool:
        name = posixpath.basename(path)
        if name == "AGENTS.md":
            return not any(map(tree.file, _INSTRUCTIONS))
        return name in _INSTRUCTIONS or path == _MCP or ".claude" in path.split("/")

    def why_not_read(self, path: str, tree: Tree) -> str | None:
        if any("enabledPlugins" in (tree.text(name) or "") for name in _SETTINGS) and path[0] != ".":
            return None
        if posixpath.basename(path) == "AGENTS.md":
            return "Claude Code reads `AGENTS.md` only if there is no `CLAUDE.md`, or if that imports it."
        return super().why_not_read(path, tree)

    def shows_description(self, path: str, tree: Tree) -> bool:
        hidden = split_skill(tree.text(path) or "")[0].get("disable-model-invocation") == "true"
        return bool(_DESCRIBED.fullmatch(path)) and not hidden


class ClaudeCode(ProgramAgent[ClaudeCodeSettings]):
    def set_up(self, workspace: Workspace, prompt: Prompt) -> Launch:
        settings = self.settings
        self.project_settings(workspace, _MCP)
        trust = {"projects": {str(workspace.folder): {"hasTrustDialogAccepted": True}}}
        write_file(workspace.home / ".claude.json", trust)
        own: Json = {"permissions": {"allow": ["Skill"]}, "claudeMdExcludes": list(_above(workspace))}
        write_file(workspace.home / _SETTINGS[0], own | ({"model": settings.model} if settings.model else {}))
        arguments = ["--print", "--verbose", "--permission-prompts=none"]
        arguments += ["--input-format=stream-json", "--output-format=stream-json"]
        if settings.max_turns:
            arguments.append(f"--max-turns={settings.max_turns}")
        if prompt.system:
            write_file(system := workspace.root / "system-prompt.txt", prompt.system)
            arguments.append(f"--append-system-prompt-file={system}")
        env = self._model_variables(workspace) | dict.fromkeys(_SWITCHES, "1")
        env |= {"ANTHROPIC_API_KEY": self.key, "CLAUDE_CODE_MAX_RETRIES": "2"}
        if settings.base_url:
            env["ANTHROPIC_BASE_URL"] = settings.base_url.rstrip("/").removesuffix("/v1")
        message = {"type": "user", "message": {"role": "user", "content": prompt.user}}
        return Launch(arguments, env, f"{json.dumps(_ASK_FOR_SETTINGS)}\n{json.dumps(message)}\n")

    def account(self, workspace: Workspace, prompt: Prompt, done: Finished) -> Account:
        events = json_lines(done.stdout)
        account = claude_code_stream.read(events, logged(workspace.home.glob(".claude/projects/**/*.jsonl")))
        start = next((event for event in events if event.get("subtype") == "init"), {})
        report = _settings_report(events)
        in_force = report.get("effective", {})
        account.dropped = [f"{e['file']}: {e['path']}: {e['message']}" for e in report.get("errors", ())]
        asked, mode = in_force.get("permissions", {}).get("defaultMode"), start.get("permissionMode")
        if asked and mode and asked.replace("manual", "default") != mode:
            account.dropped.append(f"permissions.defaultMode is {asked}, but it ran in the mode {mode}.")
        servers = [server["status"] for server in start.get("mcp_servers", ())]
        subagents = [step.call.args.get("subagent_type") for step in account.steps or () if step.succeeded]
        account.applied += [
            *_SETTINGS,
            *([_MCP] if not servers or "connected" in servers or "pending" in servers else []),
            *(f".claude/commands/{name.replace(':', '/')}.md" for name in account.skills),
            *defining(self.tree, ".claude/agents", [in_force.get("agent"), *subagents]),
            *defining(self.tree, ".claude/output-styles", [in_force.get("outputStyle")]),
        ]
        return account

    def _model_variables(self, workspace: Workspace) -> dict[str, str]:
        blocks = (self.project_settings(workspace, path).get("env") for path in _SETTINGS)
        return {
            name: str(value)
            for block in blocks
            if isinstance(block, dict)
            for name, value in block.items()
            if _MODEL_VARIABLE.fullmatch(name)
        }


def _above(workspace: Workspace) -> Iterator[str]:
    """Claude Code looks for instructions past the repository's root."""
    for folder in workspace.folder.parents:
        start = re.sub(r"[][(){}*?!+@|]", r"\\\g<0>", str(folder).rstrip("/"))
        yield from (f"{start}/{name}" for name in (*_INSTRUCTIONS, "AGENTS.md", ".claude/rules/**"))


def _settings_report(events: Sequence[Json]) -> Json:
    """Only here does Claude Code say that it dropped a file for one value of the wrong type."""
    replies = (event["response"] for event in events if event.get("type") == "control_response")
    return next((reply.get("response", {}) for reply in replies), {})
