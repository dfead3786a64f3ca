"""The `claude-code` agent: Anthropic's Claude Code, headless."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field

from agent_eval.agents.agent import Names, Question
from agent_eval.agents.programs import (
    claude_code_listing,
    claude_code_plugins,
    claude_code_sign_in,
    claude_code_stream,
    claude_code_turns,
    granting,
    plugin_formats,
)
from agent_eval.agents.programs.facts import Hooks, Loading, Program
from agent_eval.agents.programs.files import SideFiles, defining, files_under
from agent_eval.agents.programs.log import ProgramLog, json_lines, logged, relative
from agent_eval.agents.programs.program import ASKING_TIMEOUT_S, Launch, ProgramAgent, write_file
from agent_eval.agents.programs.prompt import Prompt
from agent_eval.agents.programs.settings import ProgramSettings, SignIn
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import OneOrMore, Text
from agent_eval.models.conversation import Json
from agent_eval.repo.settings_files import Unparseable, parse_settings
from agent_eval.repo.skills import find_skills, split_skill
from agent_eval.repo.tree import Tree
from agent_eval.runtime.dialogue import Dialogue
from agent_eval.runtime.processes import ProcessResult
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import PLUGINS_FOLDER, Workspace

_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_MCP = ".mcp.json"
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_SWITCHES = (
    *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"),
    *("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"),
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    # Keeps a project's `env` from naming another server or proxy.
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST",
)
# That last switch drops these from a project's `env` too, so they are handed over directly.
_MODEL_VARIABLE = re.compile(r"ANTHROPIC_(DEFAULT_[A-Z]+_|SMALL_FAST_)?MODEL|CLAUDE_CODE_SUBAGENT_MODEL")
_NO_SANDBOX = re.compile(r"Sandbox disabled: ([^·\n]+)")
_ASK_FOR_SETTINGS = {
    "type": "control_request",
    "request_id": "settings",
    "request": {"subtype": "get_settings"},
}

PROGRAM = Program(
    title="Claude Code",
    package="@anthropic-ai/claude-code",
    command="claude",
    api="anthropic",
    key_name="ANTHROPIC_API_KEY",
    server="https://api.anthropic.com",
    instructions=_INSTRUCTIONS,
    folder=".claude",
    skill_folders=(".claude/skills",),
    at_start=(".claude/CLAUDE.md", *_SETTINGS),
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
    plugins=plugin_formats.CLAUDE_CODE,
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
        for folder in session.scratch.parents:
            if (folder / _MCP).is_file():
                raise FatalError(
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
        with suppress(Unparseable):
            if isinstance(listed := parse_settings(_MCP, tree.text(_MCP) or "{}").get("mcpServers"), dict):
                return {re.sub(r"[^\w-]", "_", name) for name in listed}
        return set()

    def skill_names(self, tree: Tree) -> Names:
        names = super().skill_names(tree)
        more = claude_code_listing.command_and_plugin_names(tree, self.plugins)
        return names._replace(
            known={*names.known, *(name for full in more for name in (full, full.split(":")[-1]))}
        )

    def prefixed_skill_names(self, prefix: str, names: Names, tree: Tree) -> Names:
        """It has skills of its own, but none with a plugin's prefix."""
        if "enabledPlugins" in (tree.text(_SETTINGS[0]) or ""):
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


class ClaudeCode(ProgramAgent[ClaudeCodeSettings]):
    loads_history = True
    grant = staticmethod(granting.to_claude_code)

    def __init__(self, settings: ClaudeCodeSettings, tree: Tree, session: Session) -> None:
        super().__init__(settings, tree, session)
        self._plugins = claude_code_plugins.find_plugins(tree, tuple(settings.plugins))
        self._described = claude_code_listing.described(tree, self._plugins)

    def set_up(self, workspace: Workspace, prompt: Prompt) -> Launch:
        settings = self.settings
        self.project_settings(workspace, _MCP)
        trust = {"projects": {str(workspace.folder): {"hasTrustDialogAccepted": True}}}
        write_file(workspace.home / ".claude.json", trust)
        own: Json = {"permissions": {"allow": ["Skill"]}, "claudeMdExcludes": list(_above(workspace))}
        if self.tree.under(PLUGINS_FOLDER):
            own["permissions"]["allow"].append(f"Read(/{workspace.path_of(PLUGINS_FOLDER)}/**)")
        own |= claude_code_plugins.install(self._plugins, workspace)
        write_file(workspace.home / _SETTINGS[0], own | ({"model": settings.model} if settings.model else {}))
        arguments = ["--print", "--verbose", *claude_code_turns.arguments(workspace, prompt)]
        arguments += ["--input-format=stream-json", "--output-format=stream-json"]
        if settings.max_turns:
            arguments.append(f"--max-turns={settings.max_turns}")
        if prompt.system:
            write_file(system := workspace.root / "system-prompt.txt", prompt.system)
            arguments.append(f"--append-system-prompt-file={system}")
        env = self._model_variables(workspace) | dict.fromkeys(_SWITCHES, "1")
        env["CLAUDE_CODE_MAX_RETRIES"] = "2"
        message = {"type": "user", "message": {"role": "user", "content": prompt.user}}
        lines = (f"{json.dumps(line, ensure_ascii=False)}\n" for line in (_ASK_FOR_SETTINGS, message))
        return Launch(arguments, env, "".join(lines))

    def set_up_without_tools(self, workspace: Workspace, prompt: Prompt) -> Launch:
        arguments, env, stdin = self.set_up(workspace, prompt._replace(system=""))
        write_file(system := workspace.root / "system-prompt.txt", prompt.system)
        arguments += ["--tools=", "--strict-mcp-config", "--disable-slash-commands"]
        # Without this, an `@path` in the text that is judged would attach that file.
        env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"
        return Launch([*arguments, f"--system-prompt-file={system}"], env, stdin)

    def to_gateway(self, launch: Launch, url: str) -> Launch:
        return launch._replace(env=launch.env | {"ANTHROPIC_BASE_URL": url})

    def session_records(self, workspace: Workspace) -> list[Json]:
        return logged(workspace.home.glob(".claude/projects/**/*.jsonl"))

    def dialogue(self, ask: Callable[[Question, str], str | None]) -> Dialogue:
        return Dialogue(claude_code_turns.Responder(ask))

    def read_log(self, workspace: Workspace, prompt: Prompt, done: ProcessResult) -> ProgramLog:
        events = json_lines(done.stdout)
        records = self.session_records(workspace)
        log = claude_code_stream.read(events, prompt.new_records(records, "uuid"), prompt.logged_before)
        _require_sandbox(done.stderr, log)
        start = next((event for event in events if event.get("subtype") == "init"), {})
        report = _settings_report(events)
        in_force = report.get("effective", {})
        log.dropped = [f"{e['file']}: {e['path']}: {e['message']}" for e in report.get("errors", ())]
        asked, mode = in_force.get("permissions", {}).get("defaultMode"), start.get("permissionMode")
        if asked and mode and asked.replace("manual", "default") != mode:
            log.dropped.append(f"permissions.defaultMode is {asked}, but it ran in the mode {mode}.")
        if log.has_log:
            log.names_only = claude_code_listing.not_shown(self._described, self.tree, records)
        else:
            self._infer_from_prompt(prompt, log)
        subagents = [call.args.get("subagent_type") for call in log.calls if call.succeeded]
        log.applied += [
            *_SETTINGS,
            *([_MCP] if _servers_started(start, r"(?!plugin:)") else []),
            *(f".claude/commands/{name.replace(':', '/')}.md" for name in log.skills),
            *defining(self.tree, ".claude/agents", [in_force.get("agent"), *subagents]),
            *defining(self.tree, ".claude/output-styles", [in_force.get("outputStyle")]),
        ]
        if self._plugins and start:
            chosen = [in_force.get("agent"), in_force.get("outputStyle"), *subagents]
            self._note_plugins(workspace, start, log, chosen)
        return log

    def _infer_from_prompt(self, prompt: Prompt, log: ProgramLog) -> None:
        """The stream shows neither a `/name` being loaded, nor the calls of a skill that forks."""
        log.skills += re.findall(r"\A/([\w:-]+)(?!\S)", prompt.user)
        names = {name.rpartition(":")[2] for name in log.skills}
        for skill in find_skills(self.tree, [""]) if names else ():
            if (
                skill.name in names
                and split_skill(self.tree.text(skill.path) or "")[0].get("context") == "fork"
            ):
                log.hides_calls = True

    def _note_plugins(self, workspace: Workspace, start: Json, log: ProgramLog, chosen: list[object]) -> None:
        """A broken plugin is an error if the config names it or none works. Coverage reports the rest."""
        launch = Launch(["plugin", "list", "--json"], dict.fromkeys(_SWITCHES, "1"), "")
        listed = json.loads(self.start(launch, workspace, ASKING_TIMEOUT_S).stdout)
        folder = str(workspace.folder)
        broken = list(claude_code_plugins.broken(self._plugins, self.tree, relative(listed, folder), start))
        for plugin, fault in broken:
            is_named = not plugin.marketplace and plugin.folder in self.settings.plugins
            if is_named or len(broken) == len(self._plugins):
                log.dropped.append(f"The plugin in `{plugin.folder}`: {fault.reason}")
            log.broken_plugins.append(fault)
        log.skill_files = relative(log.skill_files, folder)
        for plugin in self._plugins:
            claude_code_plugins.note_use(plugin, self.tree, log, chosen)
            if _servers_started(start, re.escape(f"plugin:{plugin.name}:")):
                log.applied.append(plugin.at(_MCP))
        lost = {path for fault in log.broken_plugins for path in fault.files}
        log.applied = [path for path in log.applied if path not in lost]

    def _model_variables(self, workspace: Workspace) -> dict[str, str]:
        blocks = (self.project_settings(workspace, path).get("env") for path in _SETTINGS)
        return {
            name: str(value)
            for block in blocks
            if isinstance(block, dict)
            for name, value in block.items()
            if _MODEL_VARIABLE.fullmatch(name)
        }


def _require_sandbox(stderr: str, log: ProgramLog) -> None:
    """Without the sandbox that the project asks for, other commands are allowed, and none is confined."""
    if (off := _NO_SANDBOX.search(stderr)) and any(call.name == "Bash" for call in log.calls):
        raise FatalError(
            f"The project turns on Claude Code's sandbox, which cannot start here: {off[1].strip()}",
            fix="Install bubblewrap and socat. In a workflow, use the action that runs on the runner. "
            "Or turn it off for the cases, with a `.claude/settings.local.json` in their `files`.",
        )


def _servers_started(start: Json, name_pattern: str) -> bool:
    states = {row["status"] for row in start.get("mcp_servers", ()) if re.match(name_pattern, row["name"])}
    return not states or not states.isdisjoint(("connected", "pending"))


def _above(workspace: Workspace) -> Iterator[str]:
    """Claude Code looks for instructions past the repository's root."""
    for folder in workspace.folder.parents:
        start = re.sub(r"[][(){}*?!+@|]", r"\\\g<0>", str(folder).rstrip("/"))
        yield from (f"{start}/{name}" for name in (*_INSTRUCTIONS, "AGENTS.md", ".claude/rules/**"))


def _settings_report(events: Sequence[Json]) -> Json:
    """Only here does Claude Code say that it dropped a file for one value of the wrong type."""
    replies = (event["response"] for event in events if event.get("type") == "control_response")
    return next((reply.get("response", {}) for reply in replies), {})
