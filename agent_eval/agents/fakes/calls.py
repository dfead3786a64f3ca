"""Puts the calls that the fakes recorded into an agent's transcript."""

import posixpath
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agent_eval.agents.fakes.settings import Fakes, names_in_programs
from agent_eval.agents.fakes.stub import NOT_RECORDED
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import Event, MessageEvent, ToolCall, Transcript
from agent_eval.repo.commands import invocations


def with_fake_calls(transcript: Transcript, fakes: Fakes, recorded: Sequence[ToolCall]) -> Transcript:
    """For one turn. A call that the agent reports too counts once, and keeps its place."""
    if any(f"{NOT_RECORDED}: " in (call.result or "") for call in transcript.seen_calls):
        raise TrialError("A call to a fake could not be recorded. The agent's sandbox must allow `$TMPDIR`.")
    names, events = names_in_programs(fakes), transcript.events
    reported = {index: event for index, event in enumerate(events) if isinstance(event, ToolCall)}
    waiting = {index: call for index, call in reported.items() if call.outcome != "denied" and not call.fake}
    answered: dict[int, ToolCall] = {}
    before: dict[int, list[ToolCall]] = defaultdict(list)
    for call in recorded:
        if alike := [index for index, own in waiting.items() if names.get(own.name, own.name) == call.name]:
            index = next((index for index in alike if waiting[index].args == call.args), alike[0])
            own = waiting.pop(index)
            answered[index] = replace(
                call, args=own.args | call.args, id=own.id, parent=own.parent, ended_at=None
            )
        else:
            index, parent = _place(call, reported, events)
            before[index].append(replace(call, parent=parent, ended_at=None))
    for call in waiting.values():
        if call.succeeded and (name := names.get(call.name, call.name)) in (
            tool.name for tool in fakes.tools
        ):
            raise TrialError(
                f"Something other than the case's fake answered a call to `{name}`. "
                "Set `api`, so that the gateway answers such calls, or pass them to `$AGENT_EVAL_TOOLS`."
            )
    merged: list[Event] = []
    for index, event in enumerate(events):
        merged += before[index]
        if isinstance(event, ToolCall):
            name = names.get(event.name, event.name)
            call = answered.get(index) or replace(event, name=name, started_at=None, ended_at=None)
            merged += [call, *_unrecorded(call, fakes, recorded)]
        else:
            merged.append(event)
    return replace(transcript, events=(*merged, *before[len(events)]), fakes=fakes.names)


def _unrecorded(shell: ToolCall, fakes: Fakes, recorded: Sequence[ToolCall]) -> Iterator[ToolCall]:
    """The calls in a shell command that reached no fake: it was denied, or gave the program's path."""
    command = shell.args.get("command")
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    if not isinstance(command, str) or shell.name in fakes.names or not fakes.commands:
        return
    for program, *arguments in invocations(command):
        name, args = posixpath.basename(program), {"command": " ".join(arguments)}
        if name not in fakes.commands:
            continue
        # The path may be the fake's own, or that of a script which calls the fake.
        is_recorded = any(call.name == name and call.args["command"] == args["command"] for call in recorded)
        if shell.outcome == "denied" or (program != name and not is_recorded):
            yield ToolCall(name, args, shell.outcome, parent=shell.parent)


def _place(call: ToolCall, reported: dict[int, ToolCall], events: Sequence[Event]) -> tuple[int, str | None]:
    """The index that it goes before, and its parent. It follows the shell command that was running. A hook's
    call comes before the next tool call. Where the agent gives no times, it comes before the answer."""
    now = call.ended_at or 0
    unfinished = {index: other for index, other in reported.items() if 0 < now <= (other.ended_at or 0)}
    running = [
        (other.ended_at, index)
        for index, other in unfinished.items()
        if (other.started_at or 0) <= now and "command" in other.args
    ]
    if running:
        return min(running)[1] + 1, reported[min(running)[1]].parent
    if unfinished:
        # A call that started a subagent is still running, and is not the next one.
        parents = {other.parent for other in reported.values() if (other.started_at or 0) <= now}
        index = next((i for i, other in unfinished.items() if other.id not in parents), max(unfinished))
        return index, reported[index].parent
    last = events[-1] if events else None
    has_answer = isinstance(last, MessageEvent) and (last.role, last.origin) == ("assistant", "agent")
    return len(events) - has_answer, None
