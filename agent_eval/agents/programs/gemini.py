"""The `gemini` agent: Google's Gemini CLI, headless."""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from agent_eval.agents.programs import gemini_stream
from agent_eval.agents.programs.facts import Field as ManifestField
from agent_eval.agents.programs.facts import Loading, PluginFormat, Program, is_text_like
from agent_eval.agents.programs.files import defining, files_under
from agent_eval.agents.programs.log import ProgramLog, logged
from agent_eval.agents.programs.program import Launch, ProgramAgent, Route, write_file
from agent_eval.agents.programs.prompt import Prompt, Rule
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import Text
from agent_eval.models.conversation import Json
from agent_eval.repo.settings_files import settings_at, strings_in
from agent_eval.repo.skills import find_skills, split_skill
from agent_eval.repo.tree import Tree
from agent_eval.runtime.processes import ProcessResult
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

_TITLE_TOOL = "update_topic"
_CHATS = ".gemini/tmp/*/chats/**/*.jsonl"
_SETTINGS = ".gemini/settings.json"
_HISTORY = "earlier-turns.jsonl"
_ENV_FILES = (".gemini/.env", ".env")
_DESCRIBED = re.compile(r"\.(gemini|agents)/skills/[^/]+/SKILL\.md|\.gemini/agents/[^/]+\.md")
_SYSTEM_PROMPT = re.compile(r"^(?:export )?GEMINI_SYSTEM_MD\s*=\s*[\"']?([^\s\"']+)", re.MULTILINE)
# Google's API has refused the empty list of tools that Gemini CLI would send. This one only sets a title.
_DENY_TOOLS = (
    {"toolName": "*", "decision": "deny", "priority": 998},
    {"toolName": _TITLE_TOOL, "decision": "allow", "priority": 999},
)
# A project's .env cannot set a variable that exists, even if it is empty.
_ROUTES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"),
    *("GOOGLE_VERTEX_BASE_URL", "GOOGLE_GENAI_USE_VERTEXAI", "CODE_ASSIST_ENDPOINT"),
    "NODE_TLS_REJECT_UNAUTHORIZED",
)

PROGRAM = Program(
    title="Gemini CLI",
    package="@google/gemini-cli",
    command="gemini",
    api="gemini",
    server="https://generativelanguage.googleapis.com",
    instructions=("GEMINI.md",),
    folder=".gemini",
    skill_folders=(".gemini/skills", ".agents/skills"),
    at_start=(_SETTINGS, ".gemini/.env"),
    tools={
        "activate_skill": "name",
        "invoke_agent": "agent_name prompt wait_for_previous",
        "read_file": "file_path start_line end_line wait_for_previous",
        "replace": "file_path instruction old_string new_string allow_multiple wait_for_previous",
        "run_shell_command": "command description dir_path is_background delay_ms additional_permissions "
        "wait_for_previous",
        "write_file": "file_path content wait_for_previous",
        **dict.fromkeys(("glob", "google_web_search", "grep_search", "list_directory", "web_fetch"), ""),
    },
    jobs={
        "Bash": ("run_shell_command",),
        "Write": ("write_file",),
        "Edit": ("replace", "write_file"),
        "Read": ("read_file",),
        "WebFetch": ("web_fetch",),
        "WebSearch": ("google_web_search",),
        "Agent": ("invoke_agent",),
    },
    loading=Loading(reads_utf16=True, needs_name=True, longest_description=None, finds_nested_skills=False),
    plugins=PluginFormat(
        ("gemini-extension",),
        manifest=(
            ManifestField(
                "name",
                is_text_like(r"[A-Za-z0-9-]+"),
                "must have only letters, digits and hyphens",
                required=True,
            ),
            ManifestField("version", bool, "must not be empty", required=True),
        ),
    ),
    load_calls={"skill": lambda name: ("activate_skill", {"name": name})},
    header_variables=("GEMINI_CLI_CUSTOM_HEADERS",),
    harmless_tools=(_TITLE_TOOL,),
)


class GeminiSettings(ProgramSettings):
    """Gemini CLI, on each side's own files."""

    program: ClassVar[Program] = PROGRAM

    type: Literal["gemini"]
    version: Text = "0.72.0"
    """The exact version to install."""
    max_turns: Annotated[int, Field(ge=1)] | None = None
    """The most model calls for one answer, where the project's settings set no limit."""

    def build(self, tree: Tree, session: Session) -> "Gemini":
        return Gemini(self, tree, session)

    @classmethod
    def reads(cls, path: str, tree: Tree) -> bool:
        if path.startswith(".gemini/policies/"):
            return path in _policies(tree)
        if path.startswith((".gemini/", ".agents/skills/")) or path in (".env", ".geminiignore"):
            return True
        return path.endswith(".md") and posixpath.basename(path) in _instruction_names(tree)

    def why_not_read(self, path: str, tree: Tree) -> str | None:
        if path.startswith(".gemini/policies/"):
            return f"Gemini CLI reads `.gemini/policies` only if `policyPaths` in `{_SETTINGS}` names it."
        if posixpath.basename(path) == "AGENTS.md":
            return f"Gemini CLI reads `AGENTS.md` only if `context.fileName` in `{_SETTINGS}` names it."
        return super().why_not_read(path, tree)

    def shows_description(self, path: str, tree: Tree) -> bool:
        return bool(_DESCRIBED.fullmatch(path))


class Gemini(ProgramAgent[GeminiSettings]):
    loads_history = True

    def set_up(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        project = self.project_settings(workspace, _SETTINGS, comments=True)
        _require_same_route(project)
        _require_own_names(prompt.servers, project.get("mcpServers"))
        home, settings = workspace.home / ".gemini", self.settings
        model = {"name": settings.model, "maxSessionTurns": settings.max_turns}
        own = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 2},
            "model": {key: value for key, value in model.items() if value},
            "policyPaths": [str(home / "policies")],
            "mcpServers": prompt.servers,
        }
        write_file(home / "settings.json", own)
        write_file(home / "policies/case.toml", _policy(_allowed(prompt, str(workspace.folder))))
        write_file(home / "acknowledgments/agents.json", {str(workspace.folder): dict(_subagents(workspace))})
        # It takes the first .env that it finds on the way up.
        write_file(workspace.root / ".env", "")
        inherited = workspace.environment(settings.env)
        env = {name: inherited.get(name, "") for name in _ROUTES} | {
            "GOOGLE_GEMINI_BASE_URL": route.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "NO_COLOR": "1",
        }
        return Launch(["--output-format=stream-json", *_session(workspace, prompt)], env, prompt.whole)

    def set_up_without_tools(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        arguments, env, stdin = self.set_up(workspace, prompt._replace(system=""), route)
        write_file(workspace.home / ".gemini/policies/judge.toml", _policy(_DENY_TOOLS))
        write_file(system := workspace.root / "system-prompt.txt", prompt.system)
        return Launch(arguments, env | {"GEMINI_SYSTEM_MD": str(system)}, stdin)

    def session_records(self, workspace: Workspace) -> list[Json]:
        return logged([*workspace.root.glob(_HISTORY), *workspace.home.glob(_CHATS)])

    def read_log(self, workspace: Workspace, prompt: Prompt, done: ProcessResult) -> ProgramLog:
        tree = self.tree
        log = gemini_stream.read(done, prompt.new_records(logged(workspace.home.glob(_CHATS)), "id"))
        # Of two skills with one name, the later folder's wins.
        paths = {skill.name: skill.path for skill in find_skills(tree, self.settings.program.skill_folders)}
        log.skill_files += [paths[name] for name in log.skills if name in paths]
        env_file = next(filter(tree.file, _ENV_FILES), _ENV_FILES[0])
        log.files += [env_file, ".geminiignore", *_policies(tree), *re.findall(r"@(\S+)", prompt.whole)]
        for value in _SYSTEM_PROMPT.findall(tree.text(env_file) or ""):
            log.files.append(".gemini/system.md" if value.lower() in ("1", "true") else value)
        subagents = [call.args.get("agent_name") for call in log.calls if call.succeeded]
        log.applied += [
            _SETTINGS,
            *_instruction_names(tree),
            *defining(tree, ".gemini/agents", subagents),
        ]
        if command := re.match(r"/([\w:-]+)", prompt.user):
            log.applied.append(f".gemini/commands/{command[1].replace(':', '/')}.toml")
        return log


def _session(workspace: Workspace, prompt: Prompt) -> list[str]:
    if not prompt.history:
        return ["--resume=latest"] if prompt.resumes else []
    records: list[Json] = [{"sessionId": "earlier", "projectHash": "earlier"}]
    for number, turn in enumerate(prompt.history):
        kind = "user" if turn.role == "user" else "gemini"
        records.append({"id": f"earlier-{number}", "type": kind, "content": [{"text": turn.content}]})
    write_file(file := workspace.root / _HISTORY, "".join(f"{json.dumps(record)}\n" for record in records))
    return [f"--session-file={file}"]


def _require_same_route(settings: Json) -> None:
    way = _at(settings, "security", "auth", "selectedType")
    if way not in (None, "gemini-api-key"):
        raise TrialError(
            f"`{_SETTINGS}` has Gemini CLI sign in without the key. Remove `selectedType` there."
        )
    if '"baseUrl"' in json.dumps(settings.get("modelConfigs")):
        raise TrialError(f"`{_SETTINGS}` sends the key to a server of its own. Name it in `agent.base_url`.")


def _require_own_names(fake_servers: Iterable[str], project_servers: object) -> None:
    for name in fake_servers:
        if isinstance(project_servers, dict) and name in project_servers:
            raise TrialError(
                f"Gemini CLI would start the project's MCP server `{name}` in place of the fake one. "
                "Give the case a `.gemini/settings.json` without it, in `files`."
            )


def _policy(rules: Iterable[Json]) -> str:
    lines = []
    for rule in rules:
        lines.append("[[rule]]\n")
        lines += [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in rule.items()]
    return "".join(lines)


def _allowed(prompt: Prompt, folder: str) -> list[Json]:
    # A person would be asked before a skill is loaded.
    rules: list[Json] = [{"toolName": "activate_skill"}, *(_rule(each, folder) for each in prompt.allow)]
    if prompt.has_fake_commands:
        # The model is offered the shell only if some rule allows it. This one fits no command.
        rules.append({"toolName": PROGRAM.jobs["Bash"], "argsPattern": "^$"})
    # At the lowest priority, any rule of the project's overrides these.
    return [rule | {"decision": "allow", "priority": 0} for rule in rules]


def _rule(rule: Rule, folder: str) -> Json:
    tool, pattern = rule
    found: Json = {"toolName": PROGRAM.jobs.get(tool, [tool])}
    if rule.mcp:
        found = {"mcpName": rule.mcp[0], "toolName": rule.mcp[1]}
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
    return found


def _in_json(glob: str) -> str:
    """A regex for text that fits the glob, as it stands inside a JSON string."""
    parts = (json.dumps(part, ensure_ascii=False)[1:-1] for part in re.split(r"\*+", glob))
    return ".*".join(re.sub(r"[\\^$.|?+()\[\]{}]", r"\\\g<0>", part) for part in parts)


def _subagents(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """A project's subagent is offered only once its name and hash have been approved."""
    for file in workspace.folder.glob(".gemini/agents/*.md"):
        with suppress(OSError):
            content = file.read_bytes()
            name = split_skill(content.decode(errors="replace"))[0].get("name")
            yield str(name), hashlib.sha256(content).hexdigest()


def _instruction_names(tree: Tree) -> list[str]:
    return [*_listed_in_settings(tree, "context", "fileName"), "GEMINI.md"]


def _policies(tree: Tree) -> list[str]:
    places = [*_listed_in_settings(tree, "policyPaths"), *_listed_in_settings(tree, "adminPolicyPaths")]
    return [
        path
        for place in map(posixpath.normpath, places)
        for path in (place, *files_under(tree, place, ".toml"))
    ]


@lru_cache(maxsize=16)
def _listed_in_settings(tree: Tree, *keys: str) -> list[str]:
    return strings_in(_at(settings_at(tree, _SETTINGS), *keys))


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
