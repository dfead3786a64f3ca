"""What a test's providers mean for its case: a simulated user, or tool calls as the output."""

import json
from collections.abc import Mapping
from typing import Any

from agent_eval.authoring.importing import checks
from agent_eval.authoring.importing.conversion import Conversion, Unsupported
from agent_eval.authoring.importing.promptfoo.files import DATA, Files, is_reference
from agent_eval.authoring.importing.sources import Placed, listed
from agent_eval.authoring.importing.templates import render, variables_in

_SIMULATED_USER = "promptfoo:simulated-user"
_OPENING = "Hello."
_MAX_TURNS = 10


def offered_tools(config: Placed, files: Files) -> dict[str, dict[str, Any]] | None:
    """The functions whose calls a provider gives as its output, as far as they can be read, or None."""

    def loaded(value: Any) -> Any:
        if not is_reference(value):
            return value
        try:
            return [files.data(path) for path in files.find(value) if path.suffix.lower() in DATA]
        except Unsupported:
            return []

    found = None
    for provider in listed(config.get("providers") or config.get("targets")):
        for each in (item for part in listed(loaded(provider)) for item in listed(part)):
            settings = each.get("config") if isinstance(each, dict) else None
            if not isinstance(settings, dict) or settings.get("functionToolCallbacks"):
                continue
            written = [*listed(settings.get("tools")), *listed(settings.get("functions"))]
            tools = checks.declared_tools({"tools": list(map(loaded, written))})
            if tools or any(map(is_reference, written)):
                found = (found or {}) | tools
    return found


def simulated_user(test: Placed) -> dict[str, Any] | None:
    """Its settings, if it is the test's provider."""
    provider = test.get("provider")
    if isinstance(provider, Placed) and provider.get("id") == _SIMULATED_USER:
        return provider.mapping("config")
    return {} if provider == _SIMULATED_USER else None


def user_variables(settings: Mapping[str, Any]) -> set[str]:
    """The agent must not get these: they say what the user will do."""
    return {"initialMessages", *variables_in(_instructions(settings))}


def conversation_keys(
    settings: Mapping[str, Any],
    prompt: Any,
    variables: Mapping[str, Any],
    files: Files,
    conversion: Conversion,
) -> dict[str, Any]:
    """The prompt is the agent's system message there. One from `--prompt` is the user's first message."""
    messages = _initial_messages(variables.get("initialMessages") or settings.get("initialMessages"), files)
    messages = [message | {"content": render(message["content"], variables)} for message in messages]
    if isinstance(prompt, list):
        messages = [*prompt, *messages]
    elif conversion.choices.prompt:
        messages.append({"role": "user", "content": prompt})
    elif prompt.strip():
        messages.insert(0, {"role": "system", "content": prompt})
    if not messages or messages[-1]["role"] != "user":
        messages.append({"role": "user", "content": _OPENING})
        conversion.note(f"A case needs a first message, so the simulated user opens with `{_OPENING}`")
    if not (user := render(_instructions(settings), variables).strip()):
        raise Unsupported("The simulated user has no instructions.")
    conversion.note("The simulated user is played by the config's `judge`.")
    return {
        "input": checks.conversation(messages),
        "user": user,
        "max_replies": settings.get("maxTurns", _MAX_TURNS),
    }


def _instructions(settings: Mapping[str, Any]) -> str:
    return str(settings.get("instructions") or "{{instructions}}")


def _initial_messages(value: Any, files: Files) -> list[dict[str, str]]:
    if is_reference(value):
        value = files.data(files.find(value)[0])
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise Unsupported("`initialMessages` is not a list of messages.") from None
    return list(map(checks.message, listed(value)))
