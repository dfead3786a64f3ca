"""The names of the tools, arguments and skills that one side's agent has, as far as its files tell."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.chat import ChatSettings
from agent_eval.agents.fakes.settings import Fakes, names_in_programs, served_as
from agent_eval.agents.own_code import OwnCodeSettings
from agent_eval.agents.programs.claude_code import ClaudeCodeSettings
from agent_eval.agents.programs.claude_code_plugins import usable_plugins
from agent_eval.agents.programs.files import files_under
from agent_eval.checks.tools import fits
from agent_eval.repo.settings_files import Unparseable, parse_settings
from agent_eval.repo.skills import find_skills, skill_at
from agent_eval.repo.tree import Tree

# Each program's main tools at its default version, with their arguments where those are known.
BUILT_IN_TOOLS: dict[str, dict[str, str]] = {
    "claude-code": {
        "Agent": "description prompt subagent_type model effort isolation name run_in_background",
        "Bash": "command timeout description dangerouslyDisableSandbox run_in_background",
        "Edit": "file_path old_string new_string replace_all",
        "Read": "file_path offset limit pages allow_large",
        "Skill": "skill args",
        "Write": "file_path content",
        **dict.fromkeys(("Glob", "Grep", "NotebookEdit", "WebFetch", "WebSearch"), ""),
    },
    "codex": {
        "apply_patch": "input paths",
        "exec_command": "cmd command justification login max_output_tokens prefix_rule sandbox_permissions "
        "additional_permissions shell tty workdir yield_time_ms",
        **dict.fromkeys(("spawn_agent", "view_image", "web_search", "write_stdin"), ""),
    },
    "gemini": {
        "activate_skill": "name",
        "invoke_agent": "agent_name prompt wait_for_previous",
        "read_file": "file_path start_line end_line wait_for_previous",
        "replace": "file_path instruction old_string new_string allow_multiple wait_for_previous",
        "run_shell_command": "command description dir_path is_background delay_ms additional_permissions "
        "wait_for_previous",
        "write_file": "file_path content wait_for_previous",
        **dict.fromkeys(("glob", "google_web_search", "grep_search", "list_directory", "web_fetch"), ""),
    },
}
_SAME_JOB = (
    ("Bash", "exec_command", "run_shell_command"),
    ("Write", "apply_patch", "write_file"),
    ("Edit", "apply_patch", "replace"),
    ("Read", "read_file", "exec_command"),
    ("Agent", "spawn_agent", "invoke_agent", "Task"),
    ("WebSearch", "web_search", "google_web_search"),
    ("WebFetch", "web_fetch", "web_search"),
)
_CHAT_TOOLS = {"load_skill": {"name"}, "read_file": {"path"}}
_MORE_PROPERTIES = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")


class Names(NamedTuple):
    known: Collection[str]
    complete: bool = False
    """Whether the agent has no others."""
    wrong: Mapping[str, str | None] = {}
    """Names that it is known not to have, each with the one to use, if any."""


class Inventory:
    def __init__(self, agent: AgentSettings, tree: Tree) -> None:
        self._agent, self._tree, self._fakes = agent, tree, Fakes()

    def with_fakes(self, fakes: Fakes) -> "Inventory":
        """As one case sees it."""
        if not fakes.names:
            return self
        other = Inventory(self._agent, self._tree)
        other._fakes, other._skills = fakes, self._skills
        commands = {name: {"command", "stdin"} for name in fakes.commands}
        tools = {tool.name: set(_properties(tool.parameters)) for tool in fakes.tools}
        other._arguments = tools | commands | self._arguments
        return other

    @cached_property
    def tools(self) -> Names:
        known = self._arguments.keys()
        if isinstance(self._agent, ChatSettings):
            return Names(known, complete=True)
        wrong: dict[str, str | None] = {**names_in_programs(self._fakes)}
        for names in _SAME_JOB if self._is_default_version else ():
            own = next((name for name in names if name in known), None)
            wrong = {name: own for name in names if name not in known} | wrong
        return Names(known, wrong=wrong)

    def arguments(self, tool: str) -> Names:
        """Of the tools that a name or a glob matches. An inner key is written `outer.inner`."""
        found = [names for name, names in self._arguments.items() if fits(tool, name)]
        is_whole = self.tools.complete or tool in self._arguments
        return Names(set().union(*found), True) if found and all(found) and is_whole else Names(())

    @cached_property
    def servers(self) -> Names:
        """Claude Code's MCP servers, as its tools' names spell them."""
        listed = None
        if isinstance(self._agent, ClaudeCodeSettings):
            with suppress(Unparseable):
                listed = parse_settings(".mcp.json", self._tree.text(".mcp.json") or "{}").get("mcpServers")
        own = {re.sub(r"[^\w-]", "_", name) for name in listed} if isinstance(listed, dict) else set()
        return Names(own | {served_as(name)[0] for name in self._fakes.names if name.startswith("mcp__")})

    def skills(self, name: str) -> Names:
        """Claude Code has skills of its own, but none with a plugin's prefix."""
        if ":" in name and isinstance(self._agent, ClaudeCodeSettings):
            from_elsewhere = "enabledPlugins" in (self._tree.text(".claude/settings.json") or "")
            known = self._skills.known
            return Names([each for each in known if ":" in each]) if from_elsewhere else Names(known, True)
        if ":" in name and isinstance(self._agent, OwnCodeSettings):
            return Names([f"{name.rpartition(':')[0]}:{each}" for each in self._skills.known])
        return self._skills

    @property
    def _is_default_version(self) -> bool:
        version = type(self._agent).model_fields.get("version")
        return bool(version and getattr(self._agent, "version", None) == version.default)

    @cached_property
    def _arguments(self) -> dict[str, set[str]]:
        """An empty set stands for arguments that are not known."""
        if isinstance(self._agent, ChatSettings):
            declared = {tool.name: set(_properties(tool.parameters)) for tool in self._agent.tools}
            return {name + "_" * (name in declared): keys for name, keys in _CHAT_TOOLS.items()} | declared
        return {
            name: {
                f"{key}{inner}" for key in keys.split() for inner in ("", ".*") if self._is_default_version
            }
            for name, keys in BUILT_IN_TOOLS.get(self._agent.type, {}).items()
        }

    @cached_property
    def _skills(self) -> Names:
        agent, tree = self._agent, self._tree
        if isinstance(agent, ChatSettings):
            offered = find_skills(tree, agent.skills)
            folders = {posixpath.basename(skill.folder): skill.name for skill in offered}
            return Names({skill.name for skill in offered}, True, folders)
        skills = find_skills(tree, [""])
        offered = [skill for skill in skills if not agent.never_loads(skill.path, tree)]
        known = {name for skill in offered for name in skill.names}
        wrong: dict[str, str | None] = {name: None for skill in skills for name in skill.names}
        if isinstance(agent, ClaudeCodeSettings):
            known.update(name for full in _claude_names(agent, tree) for name in (full, full.split(":")[-1]))
        elif not isinstance(agent, OwnCodeSettings):
            known = {skill.name for skill in offered}
            wrong |= {posixpath.basename(skill.folder): skill.name for skill in offered}
        return Names(known, wrong=wrong)


def _claude_names(agent: ClaudeCodeSettings, tree: Tree) -> Iterator[str]:
    """The project's commands, and the skills and commands of its plugins."""
    for path in files_under(tree, ".claude/commands", ".md"):
        yield path.removeprefix(".claude/commands/").removesuffix(".md").replace("/", ":")
    for plugin in usable_plugins(tree, tuple(agent.plugins)) or ():
        skills = filter(None, (skill_at(tree, path) for path in plugin.skill_files(tree)))
        yield from (f"{plugin.name}:{name}" for skill in skills for name in skill.names)
        yield from (f"{plugin.name}:{name}" for _, name in plugin.markdown(tree, "commands"))


def _properties(schema: Any) -> Iterator[str]:
    """Nothing if the schema invites keys that it does not list. `key.*` says that of an inner object."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if isinstance(properties, dict) and all(schema.get(key, False) is False for key in _MORE_PROPERTIES):
        for key, inner in properties.items():
            yield key
            yield from (f"{key}.{name}" for name in list(_properties(inner)) or ["*"])
