"""The `agent` and `judge` sections. Both use one provider, so that one secret is enough."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from agent_eval.authoring.init.survey import Survey
from agent_eval.models import defaults


class Provider(NamedTuple):
    api: str
    model: str
    chat_keys: dict[str, str]
    """What else it takes to reach its API without its program."""


_PROVIDERS = {
    "claude-code": Provider("anthropic", defaults.ANTHROPIC, {}),
    "codex": Provider("openai-responses", defaults.OPENAI, {}),
    "gemini": Provider(
        "openai",
        defaults.GEMINI,
        {
            "base_url": "https://generativelanguage.googleapis.com/v1beta/openai",
            "api_key_env": "GEMINI_API_KEY",
        },
    ),
}


@dataclass(frozen=True)
class AgentChoice:
    type: str
    model: str | None = None
    base_url: str | None = None

    @property
    def model_name(self) -> str:
        return self.model or self._provider.model

    def agent(self, survey: Survey) -> dict[str, Any]:
        model = self._api(self.model_name) if self.type == "chat" else {"model": self.model_name}
        return {"type": self.type, **model, **self._own_server, **survey.own_keys(self.type)}

    def judge(self) -> dict[str, Any]:
        # A program takes aliases such as `opus`, which the API does not know.
        judge = self._api(self.model_name if self.type == "chat" or self.base_url else self._provider.model)
        if self.type == "gemini" and self.base_url:
            judge["base_url"] = f"{self.base_url.rstrip('/')}/v1beta/openai"
        return judge

    def _api(self, model: str) -> dict[str, Any]:
        api = self._provider.api
        if self.base_url and api == "openai-responses":
            # More servers speak Chat Completions, and one that wants the other API says so.
            api = "openai"
        return {"api": api, "model": model, **(self._own_server or self._provider.chat_keys)}

    @property
    def _own_server(self) -> dict[str, str]:
        """With a variable of its own, so that the provider's key never goes there."""
        return {"base_url": self.base_url, "api_key_env": "MODEL_API_KEY"} if self.base_url else {}

    @property
    def _provider(self) -> Provider:
        if self.type != "chat":
            return _PROVIDERS[self.type]
        model = (self.model or "claude").lower()
        if model.startswith("claude"):
            return _PROVIDERS["claude-code"]
        return _PROVIDERS["gemini" if model.startswith("gemini") else "codex"]
