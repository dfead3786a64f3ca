"""The `claude-code` agent: what Anthropic's Claude Code reads, and its settings."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field

from agent_eval.agents.agent import Names
from agent_eval.agents.programs import claude_code_listing, claude_code_plugins, claude_code_sign_in
from agent_eval.agents.programs.claude_code_plugins import MCP
from agent_eval.agents.programs.facts import Hooks, Loading, Program
from agent_eval.agents.programs.files import SideFiles, files_under
from agent_eval.agents.programs.settings import ProgramSettings, SignIn
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import OneOrMore, Text
from agent_eval.repo.settings_files import settings_at
from agent_eval.repo.skills import split_skill
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session

if TYPE_CHECKING:
    from agent_eval.agents.programs.claude_code_agent import ClaudeCode

SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")

PROGRAM = Program(
    title="Claude Code",
    package="@anthropic-ai/claude-code",
    command="claude",
    api="anthropic",
    server="https://api.anthropic.com",
    instructions=_INSTRUCTIONS,
    folder=".claude",
    skill_folders=(".claude/skills",),
    at_start=(".claude/CLAUDE.md", *SETTINGS),
    tools={
        "Agent": "description prompt subagent_type model effort isolation name run_in_background",
        "Bash": "command timeout description dangerouslyDisableSandbox run_in_background",
        "Edit": "file_path old_string new_string replace_all",
        "Read": "file_path offset limit pages allow_large",
        "Skill": "skill args",
        "Write": "file_path content",
        **dict.fromkeys(("Glob", "Grep", "NotebookEdit", "WebFetch", "WebSearch"), ""),
    },
    jobs={job: (job,) for job in ("Bash", "Write", "Edit", "Read", "WebSearch", "WebFetch")}
    | {"Agent": ("Agent", "Task")},
    loading=Loading(
        needs_yaml=True,
        repairs_tabs_and_blocks=True,
        description_keys=("description", "when_to_use"),
        hiding_key="disable-model-invocation",
        describes_by_first_line=True,
        calls_by_folder=True,
        finds_nested_skills=False,
        listing=claude_code_listing.limits,
    ),
    part_folders={"command": ".claude/commands", "subagent": ".claude/agents"},
    plugins=claude_code_plugins.FORMAT,
    hooks=Hooks(
        events=(
            *("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "UserPromptSubmit"),
            *("SessionStart", "SessionEnd", "Stop", "SubagentStart", "SubagentStop", "PreCompact"),
            *("PostCompact", "Notification"),
        ),
        types=("command", "prompt", "agent", "http", "mcp_tool"),
        triggers=(("Bash", {"command": "pwd"}), ("Write", {"file_path": "load-test.txt", "content": "ok\n"})),
    ),
    load_calls={
        **dict.fromkeys(("skill", "command"), lambda name: ("Skill", {"skill": name})),
        "subagent": lambda name: ("Agent", {"subagent_type": name, "description": "Load", "prompt": "Go."}),
    },
    load_skill="/{name}",
    has_plugins=True,
    has_subscription=True,
    header_variables=("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"),
)


class ClaudeCodeSettings(ProgramSettings):
    """Claude Code, on each side's own files."""

    program: ClassVar[Program] = PROGRAM

    type: Literal["claude-code"]
    version: Text = "2.1.358"
    """The exact version to install."""
    max_turns: Annotated[int, Field(ge=1)] | None = None
    """The most model calls for one answer. A trial that needs more fails."""
    plugins: OneOrMore[Annotated[Text, AfterValidator(posixpath.normpath)]] = []
    """Folders of the repository that are a plugin, a marketplace or a folder of plugins. The root is `.`."""

    @property
    def key_names(self) -> list[str]:
        if self.api_key_env or self.base_url:
            return super().key_names
        return [self.key_name, claude_code_sign_in.TOKEN, *(c.switch for c in claude_code_sign_in.CLOUDS)]

    def secret_names(self) -> Sequence[str]:
        return (*super().secret_names(), *claude_code_sign_in.SECRET_NAMES)

    def sign_in(self, session: Session) -> SignIn:
        if cloud := claude_code_sign_in.to_cloud(self, session):
            return cloud
        found = claude_code_sign_in.to_subscription(self, session) or super().sign_in(session)
        address = {"ANTHROPIC_BASE_URL": self.base_url.removesuffix("/v1")} if self.base_url else {}
        return found._replace(env=found.env | address)

    def build(self, tree: Tree, session: Session) -> "ClaudeCode":
        from agent_eval.agents.programs.claude_code_agent import ClaudeCode

        for folder in session.scratch.parents:
            if (folder / MCP).is_file():
                raise FatalError(
                    f"Claude Code would load {folder / MCP} in every trial, as it lies above their folders.",
                    fix="Set TMPDIR to a folder elsewhere.",
                )
        return ClaudeCode(self, tree, session)

    @classmethod
    def reads(cls, path: str, tree: Tree) -> bool:
        name = posixpath.basename(path)
        if name == "AGENTS.md":
            return not any(map(tree.file, _INSTRUCTIONS))
        return name in _INSTRUCTIONS or path == MCP or ".claude" in path.split("/")

    @classmethod
    def loaded_at_start(cls, tree: Tree) -> list[str]:
        rules = files_under(tree, ".claude/rules", ".md")
        always = (name for name in rules if "paths" not in split_skill(tree.text(name) or "")[0])
        return [*super().loaded_at_start(tree), *always]

    def plugin_folders(self) -> Sequence[str]:
        return self.plugins

    def with_plugins_under(self, folder: str) -> Self:
        return self.model_copy(
            update={"plugins": [posixpath.normpath(f"{folder}/{p}") for p in self.plugins]}
        )

    def mcp_servers(self, tree: Tree) -> set[str]:
        listed = settings_at(tree, MCP).get("mcpServers")
        return {re.sub(r"[^\w-]", "_", name) for name in listed} if isinstance(listed, dict) else set()

    def skill_names(self, tree: Tree) -> Names:
        names = super().skill_names(tree)
        more = claude_code_listing.command_and_plugin_names(tree, self.plugins)
        return names._replace(
            known={*names.known, *(name for full in more for name in (full, full.split(":")[-1]))}
        )

    def prefixed_skill_names(self, prefix: str, names: Names, tree: Tree) -> Names:
        """It has skills of its own, but none with a plugin's prefix."""
        if "enabledPlugins" in (tree.text(SETTINGS[0]) or ""):
            return Names([name for name in names.known if ":" in name])
        return Names(names.known, complete=True)

    def why_not_read(self, path: str, tree: Tree) -> str | None:
        folders = tuple(self.plugins)
        # A broken plugin is an error of its own.
        if claude_code_plugins.usable_plugins(tree, folders) is None or path in _led_to(tree, folders):
            return None
        if folder := claude_code_plugins.folder_to_name(tree, path):
            return f"It is part of a plugin, which Claude Code loads only with `{folder}` in `agent.plugins`."
        if posixpath.basename(path) == "AGENTS.md":
            return "Claude Code reads `AGENTS.md` only if there is no `CLAUDE.md`, or if that imports it."
        return super().why_not_read(path, tree)

    def shows_description(self, path: str, tree: Tree) -> bool:
        plugins = claude_code_plugins.usable_plugins(tree, tuple(self.plugins)) or ()
        return path in claude_code_listing.described(tree, plugins)


@lru_cache(maxsize=8)
def _led_to(tree: Tree, folders: tuple[str, ...]) -> set[str]:
    return SideFiles(tree).led_to(claude_code_plugins.files_of(tree, folders))
