"""The agent types, by the name that `agent.type` gives, and what `judge` may be."""

from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.core.schema import did_you_mean, invalid
from agent_eval.models.settings import ModelSettings

PROGRAMS = {
    "claude-code": "programs.claude_code:ClaudeCodeSettings",
    "codex": "programs.codex:CodexSettings",
    "gemini": "programs.gemini:GeminiSettings",
}
AGENTS = {"chat": "chat:ChatSettings", "command": "command:CommandSettings", "http": "http:HttpSettings"}
AGENTS |= PROGRAMS


def settings_class(kind: str) -> type[AgentSettings]:
    """Only the types that a config names are imported, to keep the start quick."""
    found: type[AgentSettings] = resolve_name(f"agent_eval.agents.{AGENTS[kind]}")
    return found


def program_class(kind: str) -> type[ProgramSettings]:
    found = settings_class(kind)
    assert issubclass(found, ProgramSettings)
    return found


def _by_type(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    if not isinstance(kind := data.get("type"), str):
        raise invalid("`agent` has no `type`.", did_you_mean("", AGENTS))
    if kind not in AGENTS:
        raise invalid(f"Unknown agent type `{kind}`.", did_you_mean(kind, AGENTS), key="type")
    return settings_class(kind).model_validate(data)


def _model_or_program(data: Any) -> Any:
    if isinstance(data, ProgramSettings):
        return data
    if not isinstance(data, dict) or "type" not in data:
        return ModelSettings.model_validate(data)
    if not isinstance(data["type"], str) or data["type"] not in PROGRAMS:
        fix = f"Write one of {', '.join(PROGRAMS)}. For a model API, write `api` and no `type`."
        raise invalid(f"A judge cannot have the type `{data['type']}`.", fix, key="type")
    if "plugins" in data:
        raise invalid(
            "A judge runs outside the repository, so it has no `plugins`.", "Remove it.", key="plugins"
        )
    settings = program_class(data["type"]).model_validate(data)
    if (settings.executable or "").find("/") > 0:
        cause = "A judge cannot run a file of the repository, which a pull request could change."
        raise invalid(cause, "Give an absolute path, or a name on PATH.", key="executable")
    return settings


AnyJudge = Annotated[SerializeAsAny[ModelSettings | ProgramSettings], BeforeValidator(_model_or_program)]
AnyAgent = Annotated[SerializeAsAny[AgentSettings], BeforeValidator(_by_type)]
