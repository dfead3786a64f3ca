"""The `codex` agent: OpenAI's Codex, headless."""

import json
import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from agent_eval.agents.programs import codex_log, granting, plugin_formats
from agent_eval.agents.programs.facts import InstructionLimit, Loading, Program
from agent_eval.agents.programs.files import files_under
from agent_eval.agents.programs.log import ProgramLog, json_lines
from agent_eval.agents.programs.program import ASKING_TIMEOUT_S, Launch, ProgramAgent, write_file
from agent_eval.agents.programs.prompt import Prompt
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import Text
from agent_eval.core.transcript import SeenCall
from agent_eval.models.conversation import Json
from agent_eval.repo.settings_files import Unparseable, parse_settings
from agent_eval.repo.skills import find_skills
from agent_eval.repo.tree import Tree
from agent_eval.runtime.processes import ProcessResult
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

_CONFIG = ".codex/config.toml"
_TRACE_FOLDER = "codex-trace"
_DROPPED = re.compile(r"failed to parse|Ignoring malformed|unrecognized configuration")

_OWN_CONFIG = """\
{model}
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
    key_name="OPENAI_API_KEY",
    server="https://api.openai.com/v1",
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
    plugins=plugin_formats.CODEX,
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
    grant = staticmethod(granting.to_codex)

    def set_up(self, workspace: Workspace, prompt: Prompt) -> Launch:
        settings = self.settings
        config = _OWN_CONFIG.format(
            model=f"model = {_quoted(settings.model)}" if settings.model else "",
            folder=_quoted(str(workspace.folder)),
        )
        write_file(workspace.home / _CONFIG, config)
        # Each turn has a trace of its own.
        shutil.rmtree(trace := workspace.root / _TRACE_FOLDER, ignore_errors=True)
        # Without that flag the project's hooks are skipped, as nobody is there to approve them.
        arguments = ["exec", "--json", "--dangerously-bypass-hook-trust", *_session(prompt), "-"]
        return Launch(arguments, {"CODEX_ROLLOUT_TRACE_ROOT": str(trace)}, prompt.whole)

    def to_gateway(self, launch: Launch, url: str) -> Launch:
        address = f"--config=model_providers.agent-eval.base_url={_quoted(f'{url}/v1')}"
        return launch._replace(arguments=[address, *launch.arguments])

    def set_up_without_tools(self, workspace: Workspace, prompt: Prompt) -> Launch:
        instructions, catalog = workspace.root / "system-prompt.txt", workspace.root / "models.json"
        listed = self.start(Launch(["debug", "models", "--bundled"], {}, ""), workspace, ASKING_TIMEOUT_S)
        if not (models := [model for line in json_lines(listed.stdout) for model in line.get("models", ())]):
            raise TrialError("Codex did not list its models, so its tools cannot be turned off.")
        write_file(catalog, {"models": [model | _MODEL_WITHOUT_TOOLS for model in models]})
        write_file(instructions, prompt.system)
        config = _NO_TOOLS.format(instructions=_quoted(str(instructions)), catalog=_quoted(str(catalog)))
        write_file(workspace.folder / _CONFIG, config)
        return self.set_up(workspace, prompt._replace(system=""))

    def read_log(self, workspace: Workspace, prompt: Prompt, done: ProcessResult) -> ProgramLog:
        log, tree = codex_log.read(workspace.root / _TRACE_FOLDER), self.tree
        events = json_lines(done.stdout)
        read_events(events, log, self.settings.model or "")
        if log.hides_calls:
            _use_stream_only(events, log)
            named = re.findall(r"\$([\w-]+)", prompt.whole)
            skills = find_skills(tree, self.settings.program.skill_folders)
            log.skill_files += [skill.path for skill in skills if skill.name in named]
        if any(map(_may_lack_sandbox, log.calls)):
            probe = Launch(["sandbox", "--", "true"], {}, "")
            codex_log.require_sandbox(self.start(probe, workspace, ASKING_TIMEOUT_S).stderr)
        roles = {str(call.args.get("agent_type")) for call in log.calls if call.succeeded}
        log.files += _instructions(tree)
        log.applied += [_CONFIG, ".codex/hooks.json", *files_under(tree, ".codex/rules", ".rules")]
        log.applied += _defining(tree, roles)
        for folder in self.settings.program.skill_folders:
            log.files += files_under(tree, folder, "/agents/openai.yaml")
        return log


def _session(prompt: Prompt) -> list[str]:
    if prompt.resumes:
        return ["resume", "--last"]
    return [] if prompt.has_user else ["--ephemeral"]


def read_events(events: Sequence[Json], log: ProgramLog, model: str) -> None:
    answer = ""
    for event in events:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                answer = text
            case {"item": {"type": "error", "message": warning}} if _DROPPED.search(warning):
                log.dropped.append(warning)
            case {"type": "turn.completed", "usage": usage}:
                log.answer = answer
                if not any(any(tokens) for _, tokens in log.bill.requests):
                    log.bill.totals[model] = codex_log.tokens_in(usage)
            case {"type": "turn.failed", "error": {"message": message}}:
                codex_log.read_failure(message, log)


def _may_lack_sandbox(call: SeenCall) -> bool:
    """A patch that the sandbox failed to start for reads just like one that it refused."""
    return call.name == "apply_patch" and (call.result or "").startswith("approval request failed")


def _use_stream_only(events: Sequence[Json], log: ProgramLog) -> None:
    """Its commands tell which skills were read, unless there was a subagent, whose work it leaves out."""
    items = [event["item"] for event in events if event.get("type") == "item.completed"]
    log.events, log.has_log, log.hides_denials = [], False, True
    log.hides_calls = any(item["type"] == "collab_tool_call" for item in items)
    for item in items:
        if item["type"] == "agent_message":
            log.add_text(item["text"], None)
        elif item["type"] == "command_execution":
            args, output = {"command": item["command"]}, item.get("aggregated_output", "")
            log.events.append(SeenCall("exec_command", args, "run", output, bool(item.get("exit_code"))))


def _instructions(tree: Tree) -> list[str]:
    return [path for path in PROGRAM.instructions if tree.file(path)][-1:]


def _defining(tree: Tree, roles: set[str]) -> Iterator[str]:
    for path in files_under(tree, ".codex/agents", ".toml"):
        try:
            if str(parse_settings(path, tree.text(path) or "").get("name", path)) in roles:
                yield path
        except Unparseable:
            continue


def _quoted(text: str) -> str:
    """JSON's strings are TOML's too."""
    return json.dumps(text, ensure_ascii=False)
