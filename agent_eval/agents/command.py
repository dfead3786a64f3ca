"""The `command` agent: any program that reads the input on stdin and answers on stdout."""

import json
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, ValidationError, model_validator

from agent_eval.agents.agent import Task
from agent_eval.agents.chat_tools import as_text
from agent_eval.agents.own_agent import OwnCodeAgent, Report
from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import Strict, Text, closest
from agent_eval.core.text import decode_output
from agent_eval.core.transcript import SeenCall, Transcript, Usage
from agent_eval.runtime.processes import ProcessResult, TimedOut, output_tail, shell
from agent_eval.workspaces.workspace import Workspace

if TYPE_CHECKING:
    from agent_eval.gateway.recording import Recording

_RESULT_VARIABLE = "AGENT_EVAL_RESULT"
_VARS_VARIABLE = "AGENT_EVAL_VARS"
# Linux starts no program that has a variable of 128 KiB.
_VARS_BYTES = 127 * 1024
# So much of the time before the first model call is not latency: imports vary with the machine's load.
_START_UP_MS = 1000
_ARGS_ELSEWHERE = ("arguments", "input", "parameters")
_COMMON_EXTRAS = ("total_tokens", "output")
# No check passes for lack of it, so a similar key, such as `results`, is only an extra.
_NO_SPELLING_CHECK = ("result",)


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

    def seen(self) -> SeenCall:
        result = None if self.result is None else as_text(self.result)
        return SeenCall(self.name, self.args, "denied" if self.denied else "run", result)


class _Cost(BaseModel, defer_build=True):
    cost_usd: NonNegativeFloat | None = None


class _Result(_Reported):
    cost_usd: Annotated[NonNegativeFloat, Field(strict=True)] | None = None
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    tool_calls: tuple[_ReportedCall, ...] | None = None
    skills: tuple[str, ...] | None = None
    files_read: tuple[str, ...] | None = None

    def report(self, answer: str | None) -> Report:
        usage = Usage(self.input_tokens, self.output_tokens, self.cost_usd)
        calls = None if self.tool_calls is None else [call.seen() for call in self.tool_calls]
        return Report(answer, usage, calls, self.skills)


class CommandAgent(OwnCodeAgent):
    def prepare(self, workspace: Workspace, timeout_s: float) -> None:
        self._install(workspace, timeout_s)

    def run(self, task: Task) -> Transcript:
        assert task.workspace
        with (
            self._access(task.workspace, task.timeout_s) as (env, client),
            client.record(task.timeout_s, task.stand_in) if client else nullcontext() as recording,
        ):
            return self._turn(task, task.workspace, env, recording)

    def _turn(
        self, task: Task, workspace: Workspace, env: dict[str, str], recording: "Recording | None"
    ) -> Transcript:
        result_file = workspace.root / "result.json"
        result_file.unlink(missing_ok=True)
        watch = self._setup.watch(workspace, self._tree)
        done = None
        try:
            done = self._session.processes.run(
                shell(self._settings.run),
                cwd=workspace.folder,
                env=env | {_RESULT_VARIABLE: str(result_file), _VARS_VARIABLE: _vars_json(task)},
                timeout_s=task.timeout_s,
                stdin=_as_stdin(task),
                max_stdout_bytes=limits.ANSWER_BYTES,
                extra_s=recording.extra_s if recording else lambda: 0,
            )
            if done.code:
                raise TrialError(
                    f"The agent exited with {done.code}.\n{output_tail(done.stderr, self._session.secrets)}"
                )
            if recording:
                recording.finish()
            result, answer = _read_result(result_file), decode_output(done.stdout_bytes, "The answer")
        except TrialError as error:
            output = error.output if isinstance(error, TimedOut) else done
            task.keep_partial(_partial_transcript(task, output, result_file, recording))
            raise
        finally:
            # A crash, a timeout or an invalid result has still been paid for.
            if not recording or recording.usage().cost_usd is None:
                self._session.spend.charge(Usage(cost_usd=_cost_in(result_file)))
        files = result.files_read
        return replace(
            result.report(answer).transcript(task, _latency_ms(done, recording), recording),
            files_read=files and tuple(path.removeprefix(f"{workspace.folder}/") for path in files),
            reads=self._setup.reads(watch, self._tree, task.files),
        )


def _latency_ms(done: ProcessResult, recording: "Recording | None") -> float:
    if not recording:
        return done.elapsed_ms
    whole_ms = done.elapsed_ms - recording.waited_s() * 1000
    return max(recording.since_first_call_ms(), whole_ms - _START_UP_MS)


def _partial_transcript(
    task: Task, output: ProcessResult | None, result_file: Path, recording: "Recording | None"
) -> Transcript:
    result = _Result()
    with suppress(TrialError):
        result = _read_result(result_file)
    if output is None:
        return result.report(None).transcript(task, 0, recording)
    return result.report(output.stdout or None).transcript(task, output.elapsed_ms, recording)


def _vars_json(task: Task) -> str:
    text = json.dumps(dict(task.vars), ensure_ascii=False)
    if len(text.encode(errors="replace")) > _VARS_BYTES:
        size = f"{_VARS_BYTES // 1024} KiB"
        raise TrialError(f"The case's `vars` are over the limit of {size}. Give long texts as `files`.")
    return text


def _as_stdin(task: Task) -> str:
    messages = task.messages
    if [message.role for message in messages] == ["user"] and not task.ask_user:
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
