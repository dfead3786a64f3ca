"""The `command` agent: any program that reads the input on stdin and answers on stdout."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, ValidationError, model_validator

from agent_eval import limits
from agent_eval.agents.agent import Agent, AgentSettings, Task
from agent_eval.agents.workspace import Workspace
from agent_eval.changes.tree import Tree
from agent_eval.environment import VariableName
from agent_eval.errors import TrialError
from agent_eval.processes import ending, shell
from agent_eval.schema import OneOrMore, ShellCommand, Strict, Text, closest
from agent_eval.session import Session
from agent_eval.trace import Message, ToolCall, Trace, Usage

_RESULT_VARIABLE = "AGENT_EVAL_RESULT"
_ARGS_ELSEWHERE = ("arguments", "input", "parameters")
_COMMON_EXTRAS = ("total_tokens", "output")


class CommandSettings(AgentSettings):
    type: Literal["command"]
    run: ShellCommand
    """A shell command that reads the input on stdin and writes the answer to stdout."""
    setup: ShellCommand | None = None
    """A shell command that runs once a side, before its trials."""
    env: OneOrMore[VariableName] = []
    """Environment variables to pass on, by name."""

    def build(self, tree: Tree, session: Session) -> Agent:
        return CommandAgent(self, session)

    def commands(self) -> Sequence[str]:
        return [self.run, *filter(None, [self.setup])]

    def secret_names(self) -> Sequence[str]:
        return self.env


class _Reported(Strict):
    @model_validator(mode="wrap")
    @classmethod
    def _without_extras(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        """A key that may be a misspelling of a missing one is refused: a check would miss what it holds."""
        if not isinstance(data, dict):
            return validate(data)
        missing = [name for name in cls.model_fields if name not in data]
        missing += _ARGS_ELSEWHERE if "args" in missing else ()

        def counts(key: str) -> bool:
            if key in cls.model_fields:
                return data[key] is not None
            return key not in _COMMON_EXTRAS and bool(closest(key.lower(), missing))

        return validate({key: data[key] for key in filter(counts, data)})


class _ReportedCall(_Reported):
    name: Text
    args: dict[str, Any] = {}
    denied: bool = False

    def traced(self) -> ToolCall:
        return ToolCall(self.name, self.args, "denied" if self.denied else "run")


class _Result(_Reported):
    cost_usd: Annotated[NonNegativeFloat, Field(strict=True)] | None = None
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    tool_calls: tuple[_ReportedCall, ...] | None = None
    skills: tuple[str, ...] | None = None
    files_read: tuple[str, ...] | None = None


class CommandAgent(Agent):
    def __init__(self, settings: CommandSettings, session: Session) -> None:
        self._settings, self._session = settings, session

    def prepare(self, workspace: Workspace, timeout_s: float) -> None:
        if self._settings.setup:
            env = workspace.environment(self._settings.env)
            argv = shell(self._settings.setup)
            done = self._session.processes.run(argv, cwd=workspace.folder, env=env, timeout_s=timeout_s)
            if done.code:
                output = ending(done.stderr or done.stdout, self._session.secrets)
                raise TrialError(f"`setup` exited with {done.code}.\n{output}")

    def run(self, task: Task) -> Trace:
        workspace = task.workspace
        assert workspace
        result_file = workspace.root / "result.json"
        done = self._session.processes.run(
            shell(self._settings.run),
            cwd=workspace.folder,
            env=workspace.environment(self._settings.env) | {_RESULT_VARIABLE: str(result_file)},
            timeout_s=task.timeout_s,
            stdin=_as_stdin(task.messages),
            max_stdout_bytes=limits.ANSWER_BYTES,
        )
        try:
            result = _read_result(result_file)
            usage = Usage(result.input_tokens, result.output_tokens, result.cost_usd)
            self._session.spend.charge(usage)
        finally:
            # A crash explains a half-written result, and still has to be paid for.
            if done.code:
                raise TrialError(
                    f"The agent exited with {done.code}.\n{ending(done.stderr, self._session.secrets)}"
                )
        calls, files = result.tool_calls, result.files_read
        return Trace(
            answer=done.stdout,
            latency_ms=done.elapsed_ms,
            usage=usage,
            tool_calls=None if calls is None else tuple(call.traced() for call in calls),
            skills=result.skills,
            files_read=files and tuple(path.removeprefix(f"{workspace.folder}/") for path in files),
        )


def _as_stdin(messages: Sequence[Message]) -> str:
    if [message.role for message in messages] == ["user"]:
        return messages[0].content
    return json.dumps([message.model_dump() for message in messages], ensure_ascii=False)


def _read_result(path: Path) -> _Result:
    if not path.is_file():
        return _Result()
    if path.stat().st_size > limits.STREAM_BYTES:
        raise TrialError(f"${_RESULT_VARIABLE} is over the limit of {limits.STREAM_BYTES // limits.MIB} MiB.")
    try:
        return _Result.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"`{part}`: " for part in first["loc"][:1])
        fix = first.get("ctx", {}).get("fix", "")
        raise TrialError(f"${_RESULT_VARIABLE} is not usable: {place}{first['msg']} {fix}".strip()) from None
