"""Assertions on a trace's tool calls. What no check can say becomes a `javascript` check."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agent_eval.authoring.importing.checks import escaped, literally, one_or_list
from agent_eval.authoring.importing.conversion import CheckData, Unsupported
from agent_eval.authoring.importing.sources import listed
from agent_eval.authoring.importing.templates import js_json

if TYPE_CHECKING:
    from agent_eval.authoring.importing.promptfoo.assertions import Assertion

_COMMAND_NAMES = """\
const text = ({ args }) => [args.command ?? args.cmd ?? ''].flat().join(' ');
const names = (call) => (text(call) ? [call.name, text(call), text(call).split(' ')[0]] : []);"""
_ARGUMENTS = """\
const same = require('util').isDeepStrictEqual;
const holds = (a, b) => (exact || !a || !b || typeof b !== 'object' ? same(a, b)
  : (!Array.isArray(b) || a.length === b.length) && Object.keys(b).every((key) => holds(a[key], b[key])));
const counted = (args, usual) => Object.fromEntries(Object.entries(args)
  .filter(([key, value]) => !ignored.some((each) => each.test(key)) && !same(value, usual[key])));
return context.toolCalls.some((call) => tool.test(call.name)
  && holds(counted(call.args, defaults), counted(wanted, {})))"""


def _name(matcher: Any) -> str:
    name = matcher.get("pattern") or matcher.get("name") if isinstance(matcher, dict) else matcher
    if not isinstance(name, str) or not name:
        raise Unsupported("A step has no `name` or `pattern`.")
    return name


def _glob(matcher: Any) -> str:
    """Only `*` and `?` are special in promptfoo."""
    return _name(matcher).replace("[", "[[]")


def _regex(name: str, flags: str = "i") -> str:
    source = escaped(name).replace(r"\*", ".*").replace(r"\?", ".").replace("/", r"\/")
    return "/^" + re.sub(r"\s", r"\\s", source) + f"$/{flags}"


def _script(given: "Assertion", *lines: str) -> CheckData:
    return {"javascript": "\n".join(lines)} | ({"negated": True} if given.negated else {})


def _mapping(given: "Assertion") -> dict[str, Any]:
    if not isinstance(given.value, dict):
        raise Unsupported(f"`{given.kind}` needs a mapping as its `value`.")
    return given.value


def _counted(given: "Assertion", name: str, least: int, kind: str) -> CheckData:
    bounds = given.value.get("min", least), given.value.get("max")
    if not isinstance(bounds[0], int | float) or not isinstance(bounds[1], int | float | None):
        raise Unsupported("`min` and `max` must be numbers.")
    if bounds[1] is not None and bounds[0] > bounds[1] and not given.negated:
        raise Unsupported(
            "`min`, which is 1 by default, is over `max`, so it always failed there.", "Add `min: 0`."
        )
    if kind == "tool" and bounds in ((1, None), (0, 0)):
        return {"tool_called" if bool(bounds[0]) != given.negated else "tool_not_called": _glob(name)}
    if kind == "tool" and name == "*" and bounds[0] == 0 and bounds[1] and not given.negated:
        return {"max_tool_calls": bounds[1]}
    return _script(
        given,
        _COMMAND_NAMES if kind == "command" else "const names = (call) => [call.name];",
        f"const calls = context.toolCalls.filter((call) => names(call).some((n) => {_regex(name)}.test(n)));",
        f"return calls.length >= {bounds[0]}"
        + ("" if bounds[1] is None else f" && calls.length <= {bounds[1]}"),
    )


def _tool_used(given: "Assertion") -> CheckData:
    if isinstance(given.value, dict):
        return _counted(given, _name(given.value), 1, "tool")
    names = one_or_list([_glob(item) for item in listed(given.value)])
    return {"tool_not_called" if given.negated else "tool_called": names}


def _step_count(given: "Assertion") -> CheckData:
    value = _mapping(given)
    kind = one_or_list(listed(value.get("type")))
    if kind not in ("tool", "command") or not value.keys() & {"min", "max"}:
        raise Unsupported("Only steps of the `type` `tool` or `command` can be counted, with `min` or `max`.")
    return _counted(given, _name(value) if value.keys() & {"name", "pattern"} else "*", 0, kind)


def _sequence(given: "Assertion") -> list[CheckData]:
    value = given.value if isinstance(given.value, dict) else {"steps": given.value}
    steps, exact = listed(value.get("steps")), value.get("mode") == "exact"
    if any(isinstance(step, dict) and step.get("type", "tool") != "tool" for step in steps) or not steps:
        raise Unsupported("The sequence has no steps, or one that is not a tool.")
    if given.negated:
        wanted = f"const steps = [{', '.join(_regex(_name(step)) for step in steps)}];"
        walk = "for (const call of context.toolCalls) if (steps[0]?.test(call.name)) steps.shift();"
        length = f" && context.toolCalls.length === {len(steps)}" if exact else ""
        return [_script(given, wanted, walk, f"return !steps.length{length}")]
    return [{"tool_order": list(map(_glob, steps))}, *([{"max_tool_calls": len(steps)}] if exact else [])]


def _arguments(given: "Assertion") -> CheckData:
    value = _mapping(given)
    args, mode = value.get("args", value.get("arguments")), value.get("mode", "partial")
    if not isinstance(args, dict) or not isinstance(value.get("defaults", {}), dict):
        raise Unsupported("`args` and `defaults` must be mappings.")
    if mode not in ("partial", "exact"):
        raise Unsupported("`mode` is neither `partial` nor `exact`.")
    if mode == "partial" and not value.keys() & {"ignore", "defaults"}:
        call = {"name": _glob(value), "args": literally(args)}
        return {"tool_not_called" if given.negated else "tool_called": call}
    ignored = [
        _regex(key, "i" if {*key} & {"*", "?"} else "") for key in map(str, listed(value.get("ignore")))
    ]
    return _script(
        given,
        f"const tool = {_regex(_name(value))}, wanted = {js_json(args)}, exact = {js_json(mode == 'exact')};",
        f"const ignored = [{', '.join(ignored)}], defaults = {js_json(value.get('defaults', {}))};",
        _ARGUMENTS,
    )


def _f1(given: "Assertion") -> CheckData:
    items = given.value.split(",") if isinstance(given.value, str) else listed(given.value)
    if not items:
        raise Unsupported("`tool-call-f1` names no tool.")
    return _script(
        given,
        f"const wanted = new Set({js_json([str(item).strip() for item in items])});",
        "const called = new Set(context.toolCalls.map((call) => call.name));",
        "return 2 * [...called].filter((name) => wanted.has(name)).length / (called.size + wanted.size)",
    ) | {"threshold": 1 if given.threshold is None else given.threshold}


def _valid_calls(given: "Assertion") -> CheckData:
    if not given.tools or given.negated:
        cause = f"`{given.kind}` is negated, or no provider declares functions to compare with."
        raise Unsupported(cause, "`tool_called` checks that a call is made.")
    schemas = {name: tool.get("parameters", {}) for name, tool in given.tools.items()}
    return given.code.check("valid_calls", schemas)


VALID_CALLS = ("is-valid-openai-tools-call", "is-valid-openai-function-call", "is-valid-function-call")
KINDS: dict[str, Callable[["Assertion"], CheckData | list[CheckData]]] = {
    "trajectory:tool-used": _tool_used,
    "trajectory:step-count": _step_count,
    "trajectory:tool-sequence": _sequence,
    "trajectory:tool-args-match": _arguments,
    "tool-call-f1": _f1,
    **dict.fromkeys(VALID_CALLS, _valid_calls),
}
