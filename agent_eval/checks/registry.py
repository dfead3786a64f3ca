"""The checks, by the name that a case gives."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from agent_eval.checks import javascript, python, rubric, schema, text, tools, usage, workspace
from agent_eval.checks.check import Check
from agent_eval.core.schema import did_you_mean, invalid

_ALL: list[type[Check]] = [
    text.ExactMatch,
    text.Contains,
    text.NotContains,
    text.StartsWith,
    text.OneOf,
    text.Regex,
    text.NotRegex,
    text.CloseTo,
    schema.JsonSchema,
    tools.ToolCalled,
    tools.ToolNotCalled,
    tools.ToolOrder,
    tools.ToolDenied,
    tools.SkillUsed,
    tools.SkillNotUsed,
    workspace.File,
    workspace.Command,
    python.Python,
    javascript.JavaScript,
    usage.MaxCost,
    usage.MaxLatency,
    usage.MaxToolCalls,
    rubric.Rubric,
]
CHECKS = {check.name(): check for check in _ALL}


def _by_name(data: Any) -> Any:
    if isinstance(data, Check):
        return data
    if not isinstance(data, dict) or not data:
        raise invalid("A check is a name with a value.", "Write it as `- contains: some text`.")
    names = [key for key in data if key in CHECKS]
    if not names:
        first = next(iter(data))
        raise invalid(f"Unknown check `{first}`.", did_you_mean(first, CHECKS), key=first)
    if "file" in names:  # Its options have the names of other checks.
        return workspace.File.model_validate(data)
    if len(names) > 1:
        raise invalid(f"`{names[0]}` and `{names[1]}` are two checks.", "Start each with `- `.", key=names[1])
    return CHECKS[names[0]].model_validate(data)


AnyCheck = Annotated[SerializeAsAny[Check], BeforeValidator(_by_name)]
