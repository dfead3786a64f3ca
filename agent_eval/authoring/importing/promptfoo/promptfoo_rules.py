"""Gives promptfoo's verdicts, for the checks that `agent-eval import` wrote beside this file."""

from __future__ import annotations

import asyncio
import importlib
import inspect
import json
import re
from collections.abc import Callable
from typing import Any

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class NotInContext(Exception):
    pass


class Context(dict[str, Any]):
    """Reading what only promptfoo has is an error, so that it cannot pass for a verdict."""

    def __missing__(self, key: str) -> Any:
        if key == "config":
            raise KeyError(key)
        raise NotInContext(f"The context has no `{key}`, only `prompt`, `vars` and `config`.")

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key, default) if key == "config" else self[key]


def conversation(trial: Any) -> str:
    """promptfoo's output with a simulated user."""
    messages = (
        e for e in trial.transcript if e.kind == "message" and e.parent is None and e.role != "system"
    )
    return "\n---\n".join(f"{message.role.title()}: {message.text}" for message in messages)


def python_assertion(
    function: Callable[[Any, Any], Any],
    trial: Any,
    *,
    threshold: float | None = None,
    negated: bool = False,
    config: Any = None,
    parsed: bool = False,
    whole_conversation: bool = False,
) -> tuple[bool, str]:
    """An exception fails, negated or not. A missing package or file says nothing about the answer."""
    prompt = trial.input if isinstance(trial.input, str) else json.dumps(trial.input, ensure_ascii=False)
    context = Context(prompt=prompt, vars=dict(trial.vars), **({"config": config} if config else {}))
    output = conversation(trial) if whole_conversation else trial.answer
    try:
        result = function(json.loads(output) if parsed else output, context)
        passed, reason = _verdict(asyncio.run(result) if inspect.iscoroutine(result) else result, threshold)
    except (ImportError, OSError, NotInContext):
        raise
    except Exception as error:
        return False, f"{type(error).__name__}: {error}"
    return passed != negated, reason


def _verdict(result: Any, threshold: float | None) -> tuple[bool, str]:
    result = json.loads(json.dumps(result, allow_nan=False))
    if isinstance(result, (bool, str)) and str(result).lower() in ("true", "false"):
        return str(result).lower() == "true", ""
    if isinstance(result, str) and result.startswith("{"):
        result = json.loads(result)
    if isinstance(result, dict):
        passed = result.get("pass", result.get("pass_"))
        score, reason = result.get("score"), result.get("reason")
        if isinstance(passed, bool) and type(score) in (int, float) and isinstance(reason, str):
            return passed and (threshold is None or result["score"] >= threshold), reason
    elif number := _NUMBER.match(str(result)):
        score = float(number[0])
        return (score > 0 if threshold is None else score >= threshold), f"The score is {score:g}."
    raise ValueError(f"{result!r:.200} is no boolean, number or {{pass, score, reason}}.")


def valid_calls(trial: Any, schemas: dict[str, Any]) -> tuple[bool, str]:
    validator = importlib.import_module("jsonschema").Draft7Validator
    for call in trial.tool_calls:
        if call.name not in schemas:
            return False, f"`{call.name}` is not one of the tools."
        for error in validator(schemas[call.name]).iter_errors(call.args):
            return False, f"`{call.name}`: {error.message}"
    return bool(trial.tool_calls), "" if trial.tool_calls else "No tool was called."
