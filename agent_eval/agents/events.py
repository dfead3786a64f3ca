"""Makes a turn's events from what was seen of it. Every agent type ends here, and no later stage changes one.

A tool call may be seen by the gateway, by the agent and by a fake. Each adds to one `SeenCall`."""

import posixpath
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agent_eval.agents.agent import Task
from agent_eval.agents.fakes.settings import Fakes, names_in_programs
from agent_eval.agents.fakes.stub import NOT_RECORDED
from agent_eval.agents.programs.log import relative
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import Event, MessageEvent, Seen, SeenCall, ToolCall, input_events
from agent_eval.repo.commands import invocations
from agent_eval.workspaces.workspace import PLUGINS_FOLDER


def events_of(task: Task, seen: Sequence[Seen]) -> tuple[Event, ...]:
    """What the user said in this turn, and then what the agent did."""
    asked = [task.reply] if task.reply else input_events(task.messages)
    if task.fakes.names:
        seen = _with_fake_calls(seen, task.fakes, task.fake_calls())
    return tuple(_event(each, task) for each in (*asked, *seen))


def _event(seen: Seen, task: Task) -> Event:
    if not isinstance(seen, SeenCall):
        return seen if seen.turn == task.turn else replace(seen, turn=task.turn)
    return ToolCall(
        seen.name,
        # A check knows a plugin's files by their paths in the repository.
        relative(seen.args, PLUGINS_FOLDER) if task.workspace else seen.args,
        seen.outcome,
        seen.result,
        seen.is_error,
        seen.id,
        seen.fake,
        seen.unreadable,
        seen.placed_by,
        turn=task.turn,
        parent=seen.parent,
    )


def _with_fake_calls(events: Sequence[Seen], fakes: Fakes, recorded: Sequence[SeenCall]) -> list[Seen]:
    """A call that the agent reports too counts once, and keeps its place."""
    reported = [event for event in events if isinstance(event, SeenCall)]
    if any(f"{NOT_RECORDED}: " in (call.result or "") for call in reported):
        raise TrialError("A call to a fake could not be recorded. The agent's sandbox must allow `$TMPDIR`.")
    names = names_in_programs(fakes)
    for call in reported:
        call.name = names.get(call.name, call.name)
    before: dict[int, list[SeenCall]] = defaultdict(list)
    for call in _unreported(recorded, reported, fakes):
        index, call.parent = _place(call.ended_at or 0, events)
        call.placed_by = "time"
        before[index].append(call)
    merged: list[Seen] = []
    for index, event in enumerate(events):
        merged += [*before[index], event]
        if isinstance(event, SeenCall):
            merged += _unrecorded(event, fakes, recorded)
    return [*merged, *before[len(events)]]


def _unreported(recorded: Sequence[SeenCall], reported: Sequence[SeenCall], fakes: Fakes) -> list[SeenCall]:
    """The calls that only a fake saw. What it saw of any other is added to the agent's report."""
    waiting = [call for call in reported if call.outcome != "denied" and not call.fake]
    unreported, is_complete = [], not any(call.placed_by == "time" for call in reported)
    for call in recorded:
        if alike := [own for own in waiting if own.name == call.name]:
            own = next((own for own in alike if own.args == call.args), alike[0])
            waiting.remove(own)
            own.args, own.unreadable, own.fake = own.args | call.args, None, call.fake
            own.outcome, own.result, own.is_error = call.outcome, call.result, call.is_error
            if own.placed_by == "report" and is_complete:
                own.placed_by, own.started_at, own.ended_at = None, call.ended_at, call.ended_at
        else:
            unreported.append(call)
    for call in waiting:
        if call.succeeded and any(tool.name == call.name for tool in fakes.tools):
            raise TrialError(
                f"Something other than the case's fake answered a call to `{call.name}`. "
                "Set `api`, so that the gateway answers such calls, or pass them to `$AGENT_EVAL_TOOLS`."
            )
    return unreported


def _unrecorded(shell: SeenCall, fakes: Fakes, recorded: Sequence[SeenCall]) -> Iterator[SeenCall]:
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
            yield SeenCall(name, args, shell.outcome, parent=shell.parent, placed_by=shell.placed_by)


def _place(now: float, events: Sequence[Seen]) -> tuple[int, str | None]:
    """The index that a fake's call goes before, and its parent. It follows the shell command that was
    running. A hook's call comes before the next tool call. Without times, it comes before the answer."""
    reported = {index: event for index, event in enumerate(events) if isinstance(event, SeenCall)}
    unfinished = {index: other for index, other in reported.items() if 0 < now <= (other.ended_at or 0)}
    running = [
        index
        for index, other in unfinished.items()
        if (other.started_at or 0) <= now and (other.runs_commands or "command" in other.args)
    ]
    if running:
        # Of calls that the model asked for together, it follows the last.
        index = min(reversed(running), key=lambda index: reported[index].ended_at or 0)
        return index + 1, reported[index].parent
    if unfinished:
        # A call that started a subagent is still running, and is not the next one.
        parents = {other.parent for other in reported.values() if (other.started_at or 0) <= now}
        index = next((i for i, other in unfinished.items() if other.id not in parents), max(unfinished))
        return index, reported[index].parent
    last = events[-1] if events else None
    has_answer = isinstance(last, MessageEvent) and (last.role, last.origin) == ("assistant", "agent")
    return len(events) - has_answer, None
