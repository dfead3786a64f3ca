"""The `codex` agent: OpenAI's Codex, headless."""

import json
import posixpath
import re
import shlex
import shutil
from contextlib import suppress
from typing import Any, ClassVar, Literal

from agent_eval.agents.programs import codex_log
from agent_eval.agents.programs.facts import InstructionLimit, Loading, PluginFormat, Program
from agent_eval.agents.programs.files import files_under
from agent_eval.agents.programs.log import ProgramLog, json_lines
from agent_eval.agents.programs.program import Launch, ProgramAgent, Route, write_file
from agent_eval.agents.programs.prompt import SERVER_START_S, Prompt
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import Text
from agent_eval.core.transcript import SeenCall
from agent_eval.models.conversation import Json
from agent_eval.repo.plugins import PORTABLE
from agent_eval.repo.settings_files import settings_at
from agent_eval.repo.skills import find_skills
from agent_eval.repo.tree import Tree
from agent_eval.runtime.processes import ProcessResult
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

_CONFIG = ".codex/config.toml"
_TRACE_FOLDER = "codex-trace"
_FAKE_SERVER = {
    "required": True,
    "startup_timeout_sec": SERVER_START_S,
    "default_tools_approval_mode": "approve",
}

_OWN_CONFIG = """\
model_provider = "agent-eval"
check_for_update_on_startup = false
analytics.enabled = false

[features]
apps = false
plugins = false
unbounded_connection_retries = false

[model_providers.agent-eval]
name = "agent-eval"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
supports_standalone_web_search = true
request_max_retries = 0
stream_max_retries = 1

[projects.{folder}]
trust_level = "trusted"
"""
_NO_TOOLS = """\
model_instructions_file = {instructions}
model_catalog_json = {catalog}
sandbox_mode = "read-only"
web_search = "disabled"
agents.enabled = false
skills.bundled.enabled = false
tools.experimental_request_user_input.enabled = false

[features]
goals = false
image_generation = false
shell_tool = false
sleep_tool = false
view_image = false
"""
# A model's entry in the catalog turns on tools that no setting turns off.
_MODEL_WITHOUT_TOOLS: Json = {
    **dict.fromkeys(("tool_mode", "apply_patch_tool_type", "multi_agent_version")),
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}

PROGRAM = Program(
    title="Codex",
    package="@openai/codex",
    command="codex",
    api="openai-responses",
    instructions=("AGENTS.md", "AGENTS.override.md"),
    folder=".codex",
    skill_folders=(".agents/skills", ".codex/skills"),
    at_start=(_CONFIG, ".codex/hooks.json", ".codex/rules/*.rules"),
    tools={
        "apply_patch": "input paths",
        "exec_command": "cmd command justification login max_output_tokens prefix_rule sandbox_permissions "
        "additional_permissions shell tty workdir yield_time_ms",
        **dict.fromkeys(("spawn_agent", "view_image", "web__run", "web_search", "write_stdin"), ""),
    },
    jobs={
        **dict.fromkeys(("Bash", "Read"), ("exec_command",)),
        **dict.fromkeys(("Write", "Edit"), ("apply_patch",)),
        **dict.fromkeys(("WebSearch", "WebFetch"), ("web__run", "web_search")),
        "Agent": ("spawn_agent",),
    },
    loading=Loading(needs_plain_utf8=True, needs_yaml=True, longest_name=64),
    plugins=PluginFormat((".codex-plugin", ".agents/plugins", PORTABLE), portable_skill_bytes=8000),
    instruction_limit=InstructionLimit(32_768, _CONFIG, "project_doc_max_bytes"),
    load_skill="${name}",
    prefixes_plugin_name=True,
    follows_imports=False,
    needs_user_namespaces=True,
)


class CodexSettings(ProgramSettings):
    """Codex, on each side's own files."""

    program: ClassVar[Program] = PROGRAM

    type: Literal["codex"]
    version: Text = "0.177.4"
    """The exact version to install."""

    def build(self, tree: Tree, session: Session) -> "Codex":
        return Codex(self, tree, session)

    @classmethod
    def reads(cls, path: str, tree: Tree) -> bool:
        if path == "AGENTS.md":
            return _instructions(tree) != ["AGENTS.override.md"]
        # Its system prompt tells the model to look for those in subfolders.
        return posixpath.basename(path) in PROGRAM.instructions or path.startswith(
            (".codex/", ".agents/skills/")
        )

    def why_not_read(self, path: str, tree: Tree) -> str | None:
        if path == "AGENTS.md":
            return "Codex reads `AGENTS.override.md` in its place."
        return super().why_not_read(path, tree)


class Codex(ProgramAgent[CodexSettings]):
    def set_up(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        # Its sandbox lets it edit the project. A rule lets a command out of it, as `git commit` needs.
        commands = [pattern for tool, pattern in prompt.allow if tool == "Bash"]
        prefixes = filter(None, map(_leading_words, commands))
        if rules := [f'prefix_rule(pattern={_toml(words)}, decision="allow")\n' for words in prefixes]:
            write_file(workspace.home / ".codex/rules/case.rules", "".join(rules))
        own = {"model": self.settings.model, "sandbox_mode": "*" in commands and "danger-full-access"}
        config = "".join(f"{key} = {_toml(value)}\n" for key, value in own.items() if value)
        write_file(workspace.home / _CONFIG, config + _OWN_CONFIG.format(folder=_toml(str(workspace.folder))))
        # Arguments outrank a project's settings, and its server of the same name.
        fixed: Json = {"model_providers.agent-eval.base_url": f"{route.url}/v1"}
        for name, server in prompt.servers.items():
            fixed |= {f"mcp_servers.{name}.{key}": value for key, value in (server | _FAKE_SERVER).items()}
        arguments = [f"--config={key}={_toml(value)}" for key, value in fixed.items()]
        # Without that flag the project's hooks are skipped, as nobody is there to approve them.
        arguments += ["exec", "--json", "--dangerously-bypass-hook-trust", *_session(prompt), "-"]
        # Each turn has a trace of its own.
        shutil.rmtree(trace := workspace.root / _TRACE_FOLDER, ignore_errors=True)
        return Launch(arguments, {"CODEX_ROLLOUT_TRACE_ROOT": str(trace)}, prompt.whole)

    def set_up_without_tools(self, workspace: Workspace, prompt: Prompt, route: Route) -> Launch:
        instructions, catalog = workspace.root / "system-prompt.txt", workspace.root / "models.json"
        listed = self.query(["debug", "models", "--bundled"], workspace)
        if not (models := [model for line in json_lines(listed.stdout) for model in line.get("models", ())]):
            raise TrialError("Codex did not list its models, so its tools cannot be turned off.")
        write_file(catalog, {"models": [model | _MODEL_WITHOUT_TOOLS for model in models]})
        write_file(instructions, prompt.system)
        config = _NO_TOOLS.format(instructions=_toml(str(instructions)), catalog=_toml(str(catalog)))
        write_file(workspace.folder / _CONFIG, config)
        return self.set_up(workspace, prompt._replace(system=""), route)

    def read_log(self, workspace: Workspace, prompt: Prompt, done: ProcessResult) -> ProgramLog:
        log, tree = codex_log.read(workspace.root / _TRACE_FOLDER), self.tree
        events = json_lines(done.stdout)
        codex_log.read_events(events, log, self.settings.model or "")
        if log.hides_calls:
            codex_log.use_stream_only(events, log)
            named = re.findall(r"\$([\w-]+)", prompt.whole)
            skills = find_skills(tree, self.settings.program.skill_folders)
            log.skill_files += [skill.path for skill in skills if skill.name in named]
        if any(map(_may_lack_sandbox, log.calls)):
            codex_log.require_sandbox(self.query(["sandbox", "--", "true"], workspace).stderr)
        roles = {str(call.args.get("agent_type")) for call in log.calls if call.succeeded}
        log.files += _instructions(tree)
        log.applied += [_CONFIG, ".codex/hooks.json", *files_under(tree, ".codex/rules", ".rules")]
        subagents = files_under(tree, ".codex/agents", ".toml")
        log.applied += [path for path in subagents if str(settings_at(tree, path).get("name", path)) in roles]
        for folder in self.settings.program.skill_folders:
            log.files += files_under(tree, folder, "/agents/openai.yaml")
        return log


def _session(prompt: Prompt) -> list[str]:
    if prompt.resumes:
        return ["resume", "--last"]
    return [] if prompt.has_user else ["--ephemeral"]


def _may_lack_sandbox(call: SeenCall) -> bool:
    """A patch that the sandbox failed to start for reads just like one that it refused."""
    return call.name == "apply_patch" and (call.result or "").startswith("approval request failed")


def _instructions(tree: Tree) -> list[str]:
    return [path for path in PROGRAM.instructions if tree.file(path)][-1:]


def _leading_words(pattern: str) -> list[str]:
    """Codex has only prefixes. A pattern with a wildcard before its end has none that is as narrow."""
    with suppress(ValueError):
        return [] if "*" in pattern.rstrip("*") else shlex.split(pattern.rstrip("*"))
    return []


def _toml(value: Any) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False)
