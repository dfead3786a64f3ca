"""The agent types, by the name that `agent.type` gives, and what `judge` may be."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.chat import ChatSettings
from agent_eval.agents.http import HttpSettings
from agent_eval.agents.own_code import CommandSettings
from agent_eval.agents.programs.claude_code import ClaudeCodeSettings
from agent_eval.agents.programs.codex import CodexSettings
from agent_eval.agents.programs.copilot import CopilotSettings
from agent_eval.agents.programs.gemini import GeminiSettings
from agent_eval.agents.programs.opencode import OpenCodeSettings
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.core.schema import did_you_mean, invalid
from agent_eval.models.settings import ModelSettings

PROGRAMS: dict[str, type[ProgramSettings]] = {
    "claude-code": ClaudeCodeSettings,
    "codex": CodexSettings,
    "gemini": GeminiSettings,
    "copilot": CopilotSettings,
    "opencode": OpenCodeSettings,
}
JUDGES = [kind for kind, settings in PROGRAMS.items() if settings.can_judge]
AGENTS: dict[str, type[AgentSettings]] = {
    "chat": ChatSettings,
    "command": CommandSettings,
    "http": HttpSettings,
    **PROGRAMS,
}
FACTS = {kind: settings.program for kind, settings in PROGRAMS.items()}
INSTRUCTIONS = tuple(dict.fromkeys(path for program in FACTS.values() for path in program.instructions))
"""The files of instructions that any of the programs looks for at the root."""


def _by_type(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    if not isinstance(kind := data.get("type"), str):
        raise invalid("`agent` has no `type`.", did_you_mean("", AGENTS))
    if kind not in AGENTS:
        raise invalid(f"Unknown agent type `{kind}`.", did_you_mean(kind, AGENTS), key="type")
    return AGENTS[kind].model_validate(data)


def _model_or_program(data: Any) -> Any:
    if isinstance(data, ProgramSettings):
        return data
    if not isinstance(data, dict) or "type" not in data:
        return ModelSettings.model_validate(data)
    if not isinstance(data["type"], str) or data["type"] not in JUDGES:
        fix = f"Write one of {', '.join(JUDGES)}. For a model API, write `api` and no `type`."
        raise invalid(f"A judge cannot have the type `{data['type']}`.", fix, key="type")
    if "plugins" in data:
        raise invalid(
            "A judge runs outside the repository, so it has no `plugins`.", "Remove it.", key="plugins"
        )
    settings = PROGRAMS[data["type"]].model_validate(data)
    if (settings.executable or "").find("/") > 0:
        cause = "A judge cannot run a file of the repository, which a pull request could change."
        raise invalid(cause, "Give an absolute path, or a name on PATH.", key="executable")
    return settings


AnyJudge = Annotated[SerializeAsAny[ModelSettings | ProgramSettings], BeforeValidator(_model_or_program)]
AnyAgent = Annotated[SerializeAsAny[AgentSettings], BeforeValidator(_by_type)]
