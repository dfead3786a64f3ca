"""The agent types, by the name that `agent.type` gives."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.chat import ChatSettings
from agent_eval.agents.command import CommandSettings
from agent_eval.agents.programs.claude_code import ClaudeCodeSettings
from agent_eval.agents.programs.codex import CodexSettings
from agent_eval.agents.programs.gemini import GeminiSettings
from agent_eval.schema import did_you_mean, invalid

AGENTS: dict[str, type[AgentSettings]] = {
    "chat": ChatSettings,
    "command": CommandSettings,
    "claude-code": ClaudeCodeSettings,
    "codex": CodexSettings,
    "gemini": GeminiSettings,
}


def _by_type(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    if not isinstance(kind := data.get("type"), str):
        raise invalid("`agent` has no `type`.", did_you_mean("", AGENTS))
    if kind not in AGENTS:
        raise invalid(f"Unknown agent type `{kind}`.", did_you_mean(kind, AGENTS), key="type")
    return AGENTS[kind].model_validate(data)


AnyAgent = Annotated[SerializeAsAny[AgentSettings], BeforeValidator(_by_type)]
