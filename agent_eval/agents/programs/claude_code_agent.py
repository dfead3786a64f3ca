"""Starts Claude Code for one turn, and works out what it loaded."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from agent_eval.agents.agent import Question
from agent_eval.agents.programs import (
    claude_code_listing,
    claude_code_stream,
    claude_code_turns,
)
from agent_eval.agents.programs.claude_code import PROGRAM, SETTINGS, ClaudeCodeSettings
from agent_eval.agents.programs.claude_code_plugins import CATALOGUE, MCP, Plugin, find_plugins, read_json
from agent_eval.agents.programs.files import defining
from agent_eval.agents.programs.log import ProgramLog, json_lines, logged, relative
from agent_eval.agents.programs.program import Launch, ProgramAgent, Route, write_file
from agent_eval.agents.programs.prompt import SERVER_START_S, Prompt, Rule
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.transcript import BrokenPlugin
from agent_eval.models.conversation import Json
from agent_eval.repo.skills import find_skills, skill_at, split_skill
from agent_eval.repo.tree import Tree
from agent_eval.runtime.dialogue import Dialogue
from agent_eval.runtime.processes import ProcessResult
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import PLUGINS_FOLDER, Workspace

_SWITCHES = (
    *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"),
    *("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"),
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    # Keeps a project's `env` from naming another server or proxy.
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST",
)
# That last switch drops these from a project's `env` too, so they are handed over directly.
_MODEL_VARIABLE = re.compile(r"ANTHROPIC_(DEFAULT_[A-Z]+_|SMALL_FAST_)?MODEL|CLAUDE_CODE_SUBAGENT_MODEL")
_OWN_MARKETPLACE = "agent-eval"
_NO_SANDBOX = re.compile(r"Sandbox disabled: ([^·\n]+)")
_ASK_FOR_SETTINGS = {
    "type": "control_request",
    "request_id": "settings",
    "request": {"subtype": "get_settings"},
}


class ClaudeCode(ProgramAgent[ClaudeCodeSettings]):
    loads_history = True

    def __init__(self, settings: ClaudeCodeSettings, tree: Tree, session: Session) -> None:
        super().__init__(settings, tree, session)
        self._plugins = find_plugins(tree, tuple(settings.plugins))
        self._described = claude_code_listing.described(tree, self._plugins)

    def set_up(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        settings = self.settings
        self.project_settings(workspace, MCP)
        trust = {"projects": {str(workspace.folder): {"hasTrustDialogAccepted": True}}}
        write_file(workspace.home / ".claude.json", trust)
        allow = ["Skill", *map(_as_written, prompt.allow)]
        if self.tree.under(PLUGINS_FOLDER):
            allow.append(f"Read(/{workspace.path_of(PLUGINS_FOLDER)}/**)")
        own: Json = {"permissions": {"allow": allow}, "claudeMdExcludes": list(_above(workspace))}
        own |= _install(self._plugins, workspace)
        write_file(workspace.home / SETTINGS[0], own | ({"model": settings.model} if settings.model else {}))
        arguments = ["--print", "--verbose", *claude_code_turns.arguments(workspace, prompt)]
        arguments += ["--input-format=stream-json", "--output-format=stream-json"]
        if settings.max_turns:
            arguments.append(f"--max-turns={settings.max_turns}")
        if prompt.system:
            write_file(system := workspace.root / "system-prompt.txt", prompt.system)
            arguments.append(f"--append-system-prompt-file={system}")
        env = self._model_variables(workspace) | dict.fromkeys(_SWITCHES, "1")
        env["CLAUDE_CODE_MAX_RETRIES"] = "2"
        if route.recording:
            env["ANTHROPIC_BASE_URL"] = route.url
        if prompt.servers:
            servers = {name: server | {"alwaysLoad": True} for name, server in prompt.servers.items()}
            arguments.append(f"--mcp-config={json.dumps({'mcpServers': servers})}")
            env |= dict.fromkeys(("MCP_TIMEOUT", "MCP_CONNECT_TIMEOUT_MS"), str(SERVER_START_S * 1000))
        message = {"type": "user", "message": {"role": "user", "content": prompt.user}}
        lines = (f"{json.dumps(line, ensure_ascii=False)}\n" for line in (_ASK_FOR_SETTINGS, message))
        return Launch(arguments, env, "".join(lines))

    def set_up_without_tools(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        arguments, env, stdin = self.set_up(workspace, prompt._replace(system=""), route)
        write_file(system := workspace.root / "system-prompt.txt", prompt.system)
        arguments += ["--tools=", "--strict-mcp-config", "--disable-slash-commands"]
        # Without this, an `@path` in the text that is judged would attach that file.
        env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"
        return Launch([*arguments, f"--system-prompt-file={system}"], env, stdin)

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
            *SETTINGS,
            *([MCP] if _servers_started(start, r"(?!plugin:)") else []),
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
        if not names:
            return
        for skill in find_skills(self.tree, [""]):
            if skill.name in names:
                header, _ = split_skill(self.tree.text(skill.path) or "")
                log.hides_calls |= header.get("context") == "fork"

    def _note_plugins(self, workspace: Workspace, start: Json, log: ProgramLog, chosen: list[object]) -> None:
        """A broken plugin is an error if the config names it or none works. Coverage reports the rest."""
        listing = self.query(["plugin", "list", "--json"], workspace, **dict.fromkeys(_SWITCHES, "1"))
        folder = str(workspace.folder)
        listed = relative(json.loads(listing.stdout), folder)
        broken = list(_broken(self._plugins, self.tree, listed, start))
        for plugin, fault in broken:
            is_named = not plugin.marketplace and plugin.folder in self.settings.plugins
            if is_named or len(broken) == len(self._plugins):
                log.dropped.append(f"The plugin in `{plugin.folder}`: {fault.reason}")
            log.broken_plugins.append(fault)
        log.skill_files = relative(log.skill_files, folder)
        for plugin in self._plugins:
            _note_use(plugin, self.tree, log, chosen)
            if _servers_started(start, re.escape(f"plugin:{plugin.name}:")):
                log.applied.append(plugin.at(MCP))
        lost = {path for fault in log.broken_plugins for path in fault.files}
        log.applied = [path for path in log.applied if path not in lost]

    def _model_variables(self, workspace: Workspace) -> dict[str, str]:
        blocks = (self.project_settings(workspace, path).get("env") for path in SETTINGS)
        return {
            name: str(value)
            for block in blocks
            if isinstance(block, dict)
            for name, value in block.items()
            if _MODEL_VARIABLE.fullmatch(name)
        }


def _as_written(rule: Rule) -> str:
    # It checks a path only against `Edit` rules, which hold for every tool that writes.
    name = "Edit" if rule.tool == "Write" else rule.tool
    return rule.tool if rule.pattern == "*" else f"{name}({rule.pattern})"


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
        yield from (f"{start}/{name}" for name in (*PROGRAM.instructions, "AGENTS.md", ".claude/rules/**"))


def _settings_report(events: Sequence[Json]) -> Json:
    """Only here does Claude Code say that it dropped a file for one value of the wrong type."""
    replies = (event["response"] for event in events if event.get("type") == "control_response")
    return next((reply.get("response", {}) for reply in replies), {})


def _identified(plugins: Sequence[Plugin]) -> dict[str, Plugin]:
    """Marketplaces get names of ours, since their own may be reserved, or lead to a remote copy."""
    folders = list(dict.fromkeys([None, *(plugin.marketplace for plugin in plugins)]))
    return {f"{p.entry}@{_OWN_MARKETPLACE}-{folders.index(p.marketplace)}": p for p in plugins}


def _install(plugins: Sequence[Plugin], workspace: Workspace) -> Json:
    """Gives the user settings that turn them on.

    They are installed from their own folders. `--plugin-dir` would ignore a marketplace's entries, and
    would have every write below the folder denied, which for a plugin at the root is the whole workspace."""
    if not plugins:
        return {}
    by_id, path_of = _identified(plugins), workspace.path_of
    entries = [
        {"name": plugin.entry, "source": f"./{path_of(plugin.folder).relative_to(workspace.root)}"}
        for plugin in plugins
        if not plugin.marketplace
    ]
    catalogue = {"name": f"{_OWN_MARKETPLACE}-0", "owner": {"name": _OWN_MARKETPLACE}, "plugins": entries}
    write_file(workspace.root / CATALOGUE, catalogue)
    places = {
        key.rpartition("@")[2]: str(path_of(plugin.marketplace) if plugin.marketplace else workspace.root)
        for key, plugin in by_id.items()
    }
    # Otherwise it writes these two files in the background, too late for the first request.
    known = {
        name: {"source": {"source": "directory", "path": place}, "installLocation": place, "lastUpdated": ""}
        for name, place in places.items()
    }
    write_file(workspace.home / ".claude/plugins/known_marketplaces.json", known)
    copies = {
        key: [{"scope": "user", "installPath": str(path_of(each.folder))}] for key, each in by_id.items()
    }
    write_file(workspace.home / ".claude/plugins/installed_plugins.json", {"version": 2, "plugins": copies})
    return {"enabledPlugins": dict.fromkeys(by_id, True)}


def _broken(
    plugins: Sequence[Plugin], tree: Tree, listed: Sequence[Json], start: Json
) -> Iterator[tuple[Plugin, BrokenPlugin]]:
    """A session leaves out a broken plugin, or its broken parts, silently. `plugin list` says why."""
    errors = {row["id"]: list(row.get("errors", ())) for row in listed}
    loaded = {plugin.get("source") for plugin in start.get("plugins", ())} & errors.keys()
    for key, plugin in _identified(plugins).items():
        said = errors.get(key, [])
        try:
            read_json(tree, plugin.at(MCP))
        except TrialError as error:
            said = [str(error)]
        if key in loaded and not said:
            continue
        lost = [*plugin.at_start(), plugin.at(MCP)] if key in loaded else plugin.files(tree)
        # The marketplace's list still serves the other plugins.
        files = filter(None, (tree.file(path) for path in lost if not path.endswith(CATALOGUE)))
        yield (
            plugin,
            BrokenPlugin(plugin.folder, " ".join(said) or "It did not load.", tuple(dict.fromkeys(files))),
        )


def _note_use(plugin: Plugin, tree: Tree, log: ProgramLog, chosen: Iterable[object]) -> None:
    """`chosen` names the subagents and the output style that were used."""
    prefix = f"{plugin.name}:"
    for path in set(log.skill_files).intersection(plugin.skill_files(tree)):
        skill = skill_at(tree, path)
        log.skills += [prefix + skill.name] if skill else []
    commands = plugin.markdown(tree, "commands")
    log.applied += [
        *plugin.at_start(),
        *(path for path, name in commands if prefix + name in log.skills),
    ]
    names = [name.rpartition(":")[2] for name in map(str, chosen) if name.startswith(prefix)]
    for place in (*plugin.places("agents"), *plugin.places("outputStyles")):
        log.applied += defining(tree, place, names)
    ran = (str(call.args.get("command")) for call in log.calls if call.outcome == "run")
    words = set(re.findall(r"[\w.-]+", " ".join(ran)))
    log.applied += [path for path in tree.walk(plugin.at("bin")) if posixpath.basename(path) in words]
