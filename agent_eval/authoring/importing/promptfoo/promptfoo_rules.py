"""Gives promptfoo's verdicts, for the checks that `agent-eval import` wrote beside this file."""

from __future__ import annotations

import asyncio
import importlib
import inspect
import json
import re
from collections.abc import Callable, Sequence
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
        passed, score, reason = (
            result.get("pass", result.get("pass_")),
            result.get("score"),
            result.get("reason"),
        )
        if isinstance(passed, bool) and type(score) in (int, float) and isinstance(reason, str):
            return passed and (threshold is None or result["score"] >= threshold), reason
    elif number := _NUMBER.match(str(result)):
        score = float(number[0])
        return (score > 0 if threshold is None else score >= threshold), f"The score is {score:g}."
    raise ValueError(f"{result!r:.200} is no boolean, number or {{pass, score, reason}}.")


def conversation_has(trial: Any, patterns: Sequence[str]) -> tuple[bool, str]:
    missing = [pattern for pattern in patterns if not re.search(pattern, conversation(trial))]
    return not missing, f"Nothing in the conversation matches {missing}." if missing else ""


def _fits(pattern: str, text: str) -> bool:
    regex = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    return bool(re.fullmatch(regex, text, re.IGNORECASE))


def _names(call: Any, kind: str) -> list[str]:
    """A command is known by its tool, its text and its program."""
    if kind == "tool":
        return [call.name]
    command = call.args.get("command") or call.args.get("cmd")
    text = " ".join(map(str, command)) if isinstance(command, list) else str(command or "")
    return [call.name, text, *text.split()[:1]] if text else []


def call_count(
    trial: Any, name: str, least: float, most: float | None, *, kind: str = "tool", negated: bool = False
) -> tuple[bool, str]:
    count = sum(any(_fits(name, each) for each in _names(call, kind)) for call in trial.tool_calls)
    return (least <= count and (most is None or count <= most)) != negated, f"Calls of `{name}`: {count}."


def not_in_sequence(trial: Any, names: Sequence[str], *, exact: bool) -> tuple[bool, str]:
    called = [call.name for call in trial.tool_calls]
    rest = iter(called)
    found = all(any(_fits(name, each) for each in rest) for name in names)
    return not (found and (not exact or len(called) == len(names))), f"The calls were {called}."


def _holds(actual: Any, expected: Any, exact: bool) -> bool:
    if isinstance(expected, dict) and isinstance(actual, dict):
        has_keys = expected.keys() == actual.keys() if exact else expected.keys() <= actual.keys()
        return has_keys and all(_holds(actual[key], expected[key], exact) for key in expected)
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return all(_holds(actual[index], item, exact) for index, item in enumerate(expected))
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)


def called_with(
    trial: Any,
    name: str,
    args: dict[str, Any],
    *,
    exact: bool = False,
    ignore: Sequence[str] = (),
    defaults: dict[str, Any] | None = None,
    negated: bool = False,
) -> tuple[bool, str]:
    def counted(given: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any]:
        return {
            key: value
            for key, value in given.items()
            if not any(_fits(each, key) if {*each} & {"*", "?"} else each == key for each in ignore)
            and not (key in usual and _holds(value, usual[key], True))
        }

    seen = [call.args for call in trial.tool_calls if _fits(name, call.name)]
    found = any(_holds(counted(each, defaults or {}), counted(args, {}), exact) for each in seen)
    return found != negated, f"`{name}` was called with {seen}."


def tool_f1(trial: Any, names: Sequence[str], threshold: float, *, negated: bool = False) -> tuple[bool, str]:
    called, wanted = {call.name for call in trial.tool_calls}, set(names)
    precision, recall = len(called & wanted) / (len(called) or 1), len(called & wanted) / len(wanted)
    score = 2 * precision * recall / (precision + recall) if precision else 0
    return (score >= threshold) != negated, f"F1 is {score:.2f}, with {sorted(called)} called."


def valid_calls(trial: Any, schemas: dict[str, Any]) -> tuple[bool, str]:
    validator = importlib.import_module("jsonschema").Draft7Validator
    for call in trial.tool_calls:
        if call.name not in schemas:
            return False, f"`{call.name}` is not one of the tools."
        for error in validator(schemas[call.name]).iter_errors(call.args):
            return False, f"`{call.name}`: {error.message}"
    return bool(trial.tool_calls), "" if trial.tool_calls else "No tool was called."
