"""The `opencode` agent: OpenCode, headless."""

import json
import os
import platform
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import dropwhile
from pathlib import Path
from typing import ClassVar, Literal

from agent_eval.agents.programs.facts import Loading, Program
from agent_eval.agents.programs.files import files_under
from agent_eval.agents.programs.installing import installed
from agent_eval.agents.programs.log import ProgramLog
from agent_eval.agents.programs.program import Launch, Route, write_file
from agent_eval.agents.programs.prompt import SERVER_START_S, Prompt, Rule
from agent_eval.agents.programs.recorded import RecordedAgent, RecordedSettings, Times
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import Text
from agent_eval.models.conversation import Json
from agent_eval.repo.skills import find_skills
from agent_eval.repo.tree import Tree
from agent_eval.runtime.processes import ProcessResult
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

_SETTINGS = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_PROVIDERS = {"anthropic": "anthropic", "openai-responses": "openai", "openai": "compatible"}
_SWITCHES = ("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_LSP_DOWNLOAD")
_PERMISSIONS = {"Write": "edit", "Agent": "task"}
_RIPGREP_VERSION = "1.18.0"

PROGRAM = Program(
    title="OpenCode",
    package="opencode-ai",
    command="opencode",
    api="anthropic",
    instructions=("AGENTS.md",),
    folder=".opencode",
    skill_folders=(".opencode/skills", ".opencode/skill", ".agents/skills", ".claude/skills"),
    at_start=(*_SETTINGS, ".opencode/plugins/*.ts", ".opencode/plugins/*.js"),
    tools={
        "bash": "command timeout workdir",
        "edit": "filePath oldString newString replaceAll",
        "read": "filePath offset limit",
        "skill": "name",
        "write": "filePath content",
        **dict.fromkeys(("apply_patch", "glob", "grep", "task", "todowrite", "webfetch"), ""),
    },
    jobs={
        "Bash": ("bash",),
        "Read": ("read",),
        "Write": ("write", "apply_patch"),
        "Edit": ("edit", "apply_patch"),
        "WebFetch": ("webfetch",),
        "Agent": ("task",),
    },
    loading=Loading(needs_name=True, longest_description=None),
    follows_imports=False,
    load_calls={"skill": lambda name: ("skill", {"name": name})},
    reads_others_files=True,
)


class OpenCodeSettings(RecordedSettings):
    """OpenCode, on each side's own files."""

    program: ClassVar[Program] = PROGRAM

    type: Literal["opencode"]
    version: Text = "1.19.5"
    """The exact version to install."""

    def build(self, tree: Tree, session: Session) -> "OpenCode":
        return OpenCode(self, tree, session)

    @classmethod
    def reads(cls, path: str, tree: Tree) -> bool:
        folder, name = posixpath.split(path)
        if name == "CLAUDE.md" and folder != ".claude":
            return not tree.file(posixpath.join(folder, "AGENTS.md"))
        folders = tuple(f"{each}/" for each in (PROGRAM.folder, *PROGRAM.skill_folders))
        return name == "AGENTS.md" or path in _SETTINGS or path.startswith(folders)


class OpenCode(RecordedAgent[OpenCodeSettings]):
    subagent_folders = (".opencode/agents", ".opencode/agent")
    denials = re.compile(
        r"The user (has specified a rule which prevents|rejected permission to use)"
        r"|The arguments provided to the tool are invalid: Model tried to call unavailable tool"
    )
    invalid = re.compile(
        r"The arguments provided to the tool are invalid"
        r"|The \w+ tool was called with invalid"
    )

    def __init__(self, settings: OpenCodeSettings, tree: Tree, session: Session) -> None:
        super().__init__(settings, tree, session)
        # Its `skill` and `grep` tools need ripgrep, which it would download from GitHub in each trial.
        package = f"@vscode/ripgrep-{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
        self._ripgrep = installed(package, f"{package}/bin/rg", _RIPGREP_VERSION, session)

    def set_up(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        provider, model = _PROVIDERS[self.settings.model_api], self.settings.own_model
        sdk = {"npm": "@ai-sdk/openai-compatible"} if provider == "compatible" else {}
        own = {
            "model": f"{provider}/{model}",
            "provider": {
                provider: sdk | {"models": {name: {} for name in (model, *self._models(workspace, provider))}}
            },
            "snapshot": False,
            # Otherwise the turn ends at the first call that needs approval.
            "experimental": {"continue_loop_on_deny": True},
        }
        write_file(workspace.home / ".config/opencode/opencode.json", own)
        workspace.require_inside(workspace.folder / PROGRAM.folder)
        for folder in (workspace.home / ".config/opencode", workspace.folder / PROGRAM.folder):
            _without_downloads(folder)
        if not os.path.lexists(link := workspace.home / ".cache/opencode/bin/rg"):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(self._ripgrep)
        # With a title, it does not ask the model for one.
        arguments = ["run", "--format=json", "--continue" if prompt.resumes else "--title=agent-eval"]
        text = prompt.whole
        if command := self._command(prompt):
            arguments.append(f"--command={command}")
            text = text.removeprefix(f"/{command}").lstrip()
        options = {"baseURL": f"{route.url}/v1", "apiKey": route.env[PROGRAM.key_name]}
        # These outrank the project's settings.
        overrides = {
            "enabled_providers": [provider],
            "provider": {provider: {"options": options}},
            "share": "disabled",
            "mcp": {name: _local_server(server) for name, server in prompt.servers.items()},
            "permission": self._permissions(workspace, prompt.allow),
        }
        env = {"OPENCODE_CONFIG_CONTENT": json.dumps(overrides), "NO_COLOR": "1"}
        return Launch(arguments, dict.fromkeys(_SWITCHES, "1") | env, text)

    def _settings_files(self, workspace: Workspace) -> list[Json]:
        return [self.project_settings(workspace, path, comments=True) for path in _SETTINGS]

    def _models(self, workspace: Workspace, provider: str) -> Iterator[str]:
        """Those that the project names. It refuses one that is neither in its own list nor declared."""
        files = self._settings_files(workspace)
        chosen = next((str(each["model"]) for each in files[::-1] if "model" in each), f"{provider}/")
        if not chosen.startswith(f"{provider}/"):
            raise TrialError(
                f"The project's settings name the model `{chosen}`, and the gateway serves `{provider}/…`. "
                "Set `agent.api`, or give the cases other settings in `files`."
            )
        texts = (self.tree.text(path) or "" for path in files_under(self.tree, PROGRAM.folder, ".md"))
        for text in (json.dumps(files), *texts):
            yield from re.findall(rf"""model"?: *["']?{provider}/([^\s"']+)""", text)

    def _command(self, prompt: Prompt) -> str:
        """A skill is a command too."""
        name = found[1] if (found := re.match(r"/([\w/-]+)(?!\S)", prompt.user)) else ""
        is_skill = any(skill.name == name for skill in find_skills(self.tree, PROGRAM.skill_folders))
        return name if is_skill or any(map(self.tree.file, _command_files(name))) else ""

    def _permissions(self, workspace: Workspace, allow: Sequence[Rule]) -> Json:
        """The last rule that fits decides, so the project's follow ours again, from their first `deny` on."""
        allowed: dict[str, Json] = {}
        for each in allow:
            allowed.setdefault(_permission(each), {})[_pattern(*each)] = "allow"
        own = list(_rules(self._settings_files(workspace)))
        for name, table in allowed.items():
            fitting = [rule for key, *rule in own if fnmatchcase(name, key) or fnmatchcase(key, name)]
            for pattern, action in dropwhile(lambda rule: rule[1] != "deny", fitting):
                table.pop(pattern, None)
                table[pattern] = action
        # A key of another spelling comes after the project's, and is not merged into it.
        return {f"{name}*": table for name, table in allowed.items()}

    def read_log(self, workspace: Workspace, prompt: Prompt, done: ProcessResult) -> ProgramLog:
        log = super().read_log(workspace, prompt, done)
        if command := self._command(prompt):
            log.applied += _command_files(command)
            log.skills.append(command)
        return log

    def times(self, events: Sequence[Json]) -> Times:
        calls = (event["part"] for event in events if event.get("type") == "tool_use")
        return {
            c["callID"]: (c["state"]["time"]["start"] / 1000, c["state"]["time"]["end"] / 1000) for c in calls
        }


def _local_server(server: Json) -> Json:
    command = [server["command"], *server["args"]]
    return {"type": "local", "command": command, "enabled": True, "timeout": SERVER_START_S * 1000}


def _without_downloads(folder: Path) -> None:
    """It installs its SDK from npm into each folder of settings, which only plugins and tools need."""
    if folder.is_dir() and not any(any(folder.glob(each)) for each in ("package*.json", "*/*.[jt]s")):
        (folder / "node_modules").mkdir(exist_ok=True)
        write_file(
            folder / "package-lock.json", {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        )


def _command_files(name: str) -> list[str]:
    return [f".opencode/{folder}/{name}.md" for folder in ("commands", "command")]


def _permission(rule: Rule) -> str:
    return "_".join(rule.mcp) if rule.mcp else _PERMISSIONS.get(rule.tool, rule.tool.lower())


def _pattern(tool: str, pattern: str) -> str:
    if pattern.startswith("domain:"):
        return f"*://{pattern.removeprefix('domain:')}/*"
    return pattern if tool == "Bash" else pattern.removeprefix("./").removeprefix("/")


def _rules(files: Sequence[Json]) -> Iterator[tuple[str, str, str]]:
    """Each with its permission, its pattern and its action."""
    for settings in files:
        if isinstance(tools := settings.get("tools"), dict):
            turned_off = (tool for tool in tools if not tools[tool])
            yield from (("edit" if tool in ("write", "patch") else tool, "*", "deny") for tool in turned_off)
    for settings in files:
        for name, table in _table(settings.get("permission", {})).items():
            yield from ((name, pattern, action) for pattern, action in _table(table).items())


def _table(value: object) -> Json:
    return value if isinstance(value, dict) else {"*": value}
