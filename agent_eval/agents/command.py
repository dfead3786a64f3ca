"""The `command` agent: any program that reads the input on stdin and answers on stdout."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, ValidationError, model_validator

from agent_eval.agents.agent import Agent, AgentSettings, Task
from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import OneOrMore, ShellCommand, Strict, Text, closest
from agent_eval.core.text import decode_output
from agent_eval.core.transcript import Message, ToolCall, Transcript, Usage
from agent_eval.models.thoughts import without_thoughts
from agent_eval.repo.tree import Tree
from agent_eval.runtime.environment import VariableName
from agent_eval.runtime.processes import ProcessResult, TimedOut, output_tail, shell
from agent_eval.runtime.session import Session
from agent_eval.workspaces.packages import add_prefix
from agent_eval.workspaces.setup import SetupResult, run_setup
from agent_eval.workspaces.workspace import Workspace

_RESULT_VARIABLE = "AGENT_EVAL_RESULT"
_VARS_VARIABLE = "AGENT_EVAL_VARS"
# Linux starts no program that has a variable of 128 KiB.
_VARS_BYTES = 127 * 1024
_ARGS_ELSEWHERE = ("arguments", "input", "parameters")
_COMMON_EXTRAS = ("total_tokens", "output")
# No check passes for lack of it, so a similar key, such as `results`, is only an extra.
_NO_SPELLING_CHECK = ("result",)


class CommandSettings(AgentSettings):
    type: Literal["command"]
    run: ShellCommand
    """A shell command that reads the input on stdin and writes the answer to stdout."""
    setup: ShellCommand | None = None
    """A shell command that runs once a side, before its trials."""
    env: OneOrMore[VariableName] = []
    """Environment variables to pass on, by name."""

    def build(self, tree: Tree, session: Session) -> Agent:
        return CommandAgent(self, tree, session)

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
        missing = [name for name in cls.model_fields if name not in (*data, *_NO_SPELLING_CHECK)]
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
    result: Any = None

    def event(self) -> ToolCall:
        is_text = self.result is None or isinstance(self.result, str)
        result = self.result if is_text else json.dumps(self.result, ensure_ascii=False)
        return ToolCall(self.name, self.args, "denied" if self.denied else "run", result)


class _Cost(BaseModel):
    cost_usd: NonNegativeFloat | None = None


class _Result(_Reported):
    cost_usd: Annotated[NonNegativeFloat, Field(strict=True)] | None = None
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    tool_calls: tuple[_ReportedCall, ...] | None = None
    skills: tuple[str, ...] | None = None
    files_read: tuple[str, ...] | None = None

    def transcript(self, task: Task, answer: str | None, latency_ms: float) -> Transcript:
        usage = Usage(self.input_tokens, self.output_tokens, self.cost_usd)
        calls = None if self.tool_calls is None else [call.event() for call in self.tool_calls]
        return Transcript.of(answer, latency_ms, usage, calls, self.skills, messages=task.messages)


class CommandAgent(Agent):
    def __init__(self, settings: CommandSettings, tree: Tree, session: Session) -> None:
        self._settings, self._tree, self._session = settings, tree, session
        self._setup = SetupResult()

    def prepare(self, workspace: Workspace, timeout_s: float) -> None:
        command = self._settings.setup
        if command or re.search(r"\bpip", self._settings.run):
            add_prefix(workspace, self._session)
        if command:
            env = workspace.environment(self._settings.env)
            self._setup = run_setup(command, workspace, self._tree, env, timeout_s, self._session)

    def run(self, task: Task) -> Transcript:
        workspace = task.workspace
        assert workspace
        result_file = workspace.root / "result.json"
        watch = self._setup.watch(workspace, self._tree)
        done = None
        try:
            done = self._start(task, workspace, result_file)
            if done.code:
                raise TrialError(
                    f"The agent exited with {done.code}.\n{output_tail(done.stderr, self._session.secrets)}"
                )
            result, answer = _read_result(result_file), decode_output(done.stdout_bytes, "The answer")
        except TrialError as error:
            output = error.output if isinstance(error, TimedOut) else done
            task.keep_partial(_partial_transcript(task, output, result_file))
            raise
        files = result.files_read
        return replace(
            result.transcript(task, without_thoughts(answer), done.elapsed_ms),
            files_read=files and tuple(path.removeprefix(f"{workspace.folder}/") for path in files),
            reads=self._setup.reads(watch, self._tree, task.files),
        )

    def _start(self, task: Task, workspace: Workspace, result_file: Path) -> ProcessResult:
        try:
            return self._session.processes.run(
                shell(self._settings.run),
                cwd=workspace.folder,
                env=workspace.environment(self._settings.env)
                | {_RESULT_VARIABLE: str(result_file), _VARS_VARIABLE: _vars_json(task)},
                timeout_s=task.timeout_s,
                stdin=_as_stdin(task.messages),
                max_stdout_bytes=limits.ANSWER_BYTES,
            )
        finally:
            # A crash, a timeout or an invalid result has still been paid for.
            self._session.spend.charge(Usage(cost_usd=_cost_in(result_file)))


def _partial_transcript(task: Task, output: ProcessResult | None, result_file: Path) -> Transcript:
    result = _Result()
    with suppress(TrialError):
        result = _read_result(result_file)
    if output is None:
        return result.transcript(task, None, 0)
    return result.transcript(task, output.stdout or None, output.elapsed_ms)


def _vars_json(task: Task) -> str:
    text = json.dumps(dict(task.vars), ensure_ascii=False)
    if len(text.encode(errors="replace")) > _VARS_BYTES:
        size = f"{_VARS_BYTES // 1024} KiB"
        raise TrialError(f"The case's `vars` are over the limit of {size}. Give long texts as `files`.")
    return text


def _as_stdin(messages: Sequence[Message]) -> str:
    if [message.role for message in messages] == ["user"]:
        return messages[0].content
    return json.dumps([message.model_dump() for message in messages], ensure_ascii=False)


def _result_text(path: Path) -> str:
    if not path.is_file():
        return "{}"
    if path.stat().st_size > limits.STREAM_BYTES:
        raise TrialError(f"${_RESULT_VARIABLE} is over the limit of {limits.STREAM_BYTES // limits.MIB} MiB.")
    return decode_output(path.read_bytes(), f"${_RESULT_VARIABLE}")


def _cost_in(path: Path) -> float | None:
    with suppress(ValidationError):
        return _Cost.model_validate_json(_result_text(path)).cost_usd
    return None


def _read_result(path: Path) -> _Result:
    try:
        return _Result.model_validate_json(_result_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"`{part}`: " for part in first["loc"][:1])
        fix = first.get("ctx", {}).get("fix", "")
        raise TrialError(f"${_RESULT_VARIABLE} is not usable: {place}{first['msg']} {fix}".strip()) from None
