"""Gives a case's `steps` as the model's first replies, and finds in the transcript what became of them."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from agent_eval.agents.fakes.settings import Fakes, Step, names_in_programs
from agent_eval.agents.programs.claude_code_stream import SKILL_START
from agent_eval.core.transcript import Event, MessageEvent, SkillLoad, ToolCall, Transcript
from agent_eval.models import history, responses
from agent_eval.models.calls import Answer, Call, Send
from agent_eval.models.conversation import Json, Request, Text, ToolRequest
from agent_eval.models.scripted import scripted

SKILL_FOLDER = "${CLAUDE_SKILL_DIR}"
# Codex's newer models have one tool, which runs JavaScript. The others are functions in it.
_EXEC = "exec"
_SCRIPT = """// @exec: {{"yield_time_ms": 3600000}}
let result = await tools[{name}]({args});
let output = result?.output ?? result;
while ({waits} && result?.session_id) {{
  result = await tools.write_stdin({{session_id: result.session_id, yield_time_ms: {wait_ms}}});
  output += result.output;
}}
text(output);"""
# After 10 s Codex returns from a command that still runs. A model then waits for its end with this tool.
_WAIT, _WAIT_MS = "write_stdin", 3_600_000
_STILL_RUNNING = re.compile(r"Chunk ID: .*\nWall time: .*\nProcess running with session ID (\d+)")
# Copilot CLI returns after 30 s, unless this argument gives more.
_FIRST_WAIT = "initial_wait"


class Steps:
    """For one trial."""

    def __init__(self, steps: Sequence[Step], fakes: Fakes, is_program: bool) -> None:
        self._steps, self._fakes, self._is_program = steps, fakes, is_program
        self._turns = list(accumulate((not step.tool for step in steps), initial=1))
        """The turn of each step, and then that of what follows them."""
        self.turn = 1
        self._given, self._lock = 0, threading.Lock()
        self._last: tuple[bytes, Answer] | None = None
        self._last_name = ""
        self._unstored: dict[str, tuple[Any, list[Any]]] = {}

    def __call__(self, call: Call, send: Send) -> Answer:
        with self._lock:
            call = self._with_unstored(call)
            answer = self._answer(call) if call.route.api else None
        return answer or send(call)

    def _answer(self, call: Call) -> Answer | None:
        """None for a call that is the real model's: a side call, a subagent's, or one after the steps."""
        index, request = self._given, call.request
        if self._last and self._last[0] == call.content and self.turn == self._turns[index - 1]:
            return self._last[1]
        goes_on = bool(index and self._steps[index - 1].tool)
        if self.turn != self._turns[index] or (goes_on and not self._has_last_result(request)):
            return None
        if goes_on and (wait := self._wait_for_last_step(request)):
            return scripted(call, "", [wait])
        if index == len(self._steps):
            return None
        step = self._steps[index]
        calls = self._calls_for(step, _id(index), request)
        if step.tool and not calls:
            # Nothing that the model went on to do could count, so it is not paid for.
            is_the_agent = request.tools and (goes_on or self._is_program)
            return scripted(call, f"I have no tool called {step.tool}.") if is_the_agent else None
        if self._is_program and not request.tools:
            return None
        answer = scripted(call, step.say or "", calls)
        self._given, self._last = index + 1, (call.content, answer)
        self._last_name = calls[0].name if calls else ""
        self._note_unstored(call, answer)
        return answer

    def _has_last_result(self, request: Request) -> bool:
        """A framework may give calls ids of its own."""
        ids = {_id(self._given - 1)}
        ids |= {
            each.id
            for each in request.messages
            if isinstance(each, ToolRequest) and each.name == self._last_name
        }
        return any(result.id in ids or result.name == self._last_name for result in request.results)

    def _wait_for_last_step(self, request: Request) -> ToolRequest | None:
        index, latest = self._given - 1, request.results[-1]
        running = _STILL_RUNNING.match(latest.text)
        if not (running and latest.id.startswith(_id(index)) and self._is_waited_for(self._steps[index])):
            return None
        args = {"session_id": int(running[1]), "yield_time_ms": _WAIT_MS}
        return ToolRequest(f"{_id(index)}-{len(request.results)}", _WAIT, args)

    def _is_waited_for(self, step: Step) -> bool:
        """One that says when to return may start a server."""
        return self._is_program and step.tool == "exec_command" and "yield_time_ms" not in step.args

    def _calls_for(self, step: Step, call_id: str, request: Request) -> list[ToolRequest]:
        if not step.tool:
            return []
        offered = {tool.name: tool for tool in request.tools}
        served = [name for name, own in names_in_programs(self._fakes).items() if own == step.tool]
        names = [*served, step.tool] if self._is_program else [step.tool]
        if name := next((name for name in names if name in offered), None):
            args = _with_skill_folder(step.args, request)
            if self._is_program and _FIRST_WAIT in offered[name].parameters.get("properties", ()):
                args = {_FIRST_WAIT: _WAIT_MS // 1000} | args
            return [ToolRequest(call_id, name, args)]
        if self._is_program and _EXEC in offered:
            name = names[0].replace("-", "_")
            args = step.args["input"] if step.args.keys() == {"input"} and not served else step.args
            values = {"name": name, "args": args, "waits": self._is_waited_for(step), "wait_ms": _WAIT_MS}
            script = _SCRIPT.format_map({key: json.dumps(value) for key, value in values.items()})
            return [ToolRequest(call_id, _EXEC, {"input": script})]
        return []

    def _note_unstored(self, call: Call, answer: Answer) -> None:
        """OpenAI's server can keep a conversation, and has never seen this part of it."""
        if call.route.api is responses:
            body = call.body
            said = [{key: item[key] for key in item if key != "id"} for item in history.said(answer)]
            name = str(body.get("conversation") or answer.fields["id"])
            self._unstored[name] = body.get("previous_response_id"), [*history.messages_in(body), *said]

    def _with_unstored(self, call: Call) -> Call:
        settings = call.request.settings
        name = str(settings.get("conversation") or settings.get("previous_response_id"))
        if name not in self._unstored:
            return call
        earlier, messages = self._unstored.pop(name) if settings.get("conversation") else self._unstored[name]
        body = {key: value for key, value in call.body.items() if key != "previous_response_id"}
        body |= {"previous_response_id": earlier} if earlier else {}
        return history.with_messages(call, body, [*messages, *history.messages_in(body)])

    def problem(self, whole: Transcript) -> str | None:
        """Why the trial did not start where the case says."""
        places = self._places(whole.events)
        for index, step in enumerate(self._steps):
            name = f"Step {index + 1}" + (f" (`{step.tool}`)" if step.tool else "")
            call = whole.events[places[index]] if index in places else None
            if index >= self._given or (step.tool and not call):
                why = "The agent did not offer that tool" if step.tool else "The agent did not ask the model"
                return f"{name} could not be taken. {why} at that point."
            if not isinstance(call, ToolCall):
                continue
            said = " ".join((call.result or "").split())
            if call.outcome == "denied":
                return f"{name} was denied. {said}".strip()
            # A command that exits with an error has still run, as a failing test does.
            if call.outcome != "run" or (call.is_error and "command" not in call.args):
                return f"{name} could not be taken. {said or 'The model got no result of it.'}"
        if self.turn < self._turns[-1]:
            return "The conversation ended with the steps, as no reply followed the last one."
        return None

    def after(self, whole: Transcript) -> Transcript:
        """What the user said, and what followed the steps."""
        events, start = whole.events, 0
        if (last := self._places(events).get(len(self._steps) - 1)) is not None:
            start = last + 1
            while start < len(events) and self._is_part_of_a_call(events[start]):
                start += 1
        kept = (
            event
            for index, event in enumerate(events)
            if (index >= start and event.turn >= self._turns[-1]) or _is_input(event)
        )
        return replace(whole, events=tuple(kept))

    def _is_part_of_a_call(self, event: Event) -> bool:
        """A skill that it loaded, what its subagent did, a fake command that it ran, or the wait for it."""
        if isinstance(event, SkillLoad) or event.parent is not None:
            return True
        return isinstance(event, ToolCall) and (
            event.name == _WAIT or (not event.id and event.name in self._fakes.commands)
        )

    def _places(self, events: Sequence[Event]) -> dict[int, int]:
        """By a step's index, that of its call. One that a script makes has an id of the program's."""
        calls = [
            (at, each) for at, each in enumerate(events) if isinstance(each, ToolCall) and not each.parent
        ]
        places, last = {}, -1
        for index, step in enumerate(self._steps[: self._given]):
            own = [at for at, call in calls if _id(index) in call.id]
            own += [at for at, call in calls if at > last and call.name == step.tool]
            if step.tool and own:
                places[index] = last = own[0]
        return places


def _id(index: int) -> str:
    """Nine letters and digits, which is all that Mistral takes."""
    return f"step{index + 1:05}"


def _with_skill_folder(args: Json, request: Request) -> Json:
    """A plugin's folder differs from trial to trial. Claude Code names it as it loads a skill."""
    texts = (item.text for item in request.messages if isinstance(item, Text))
    folders = [folder for text in texts for folder in SKILL_START.findall(text)]
    if not folders:
        return args
    return dict(json.loads(json.dumps(args).replace(SKILL_FOLDER, json.dumps(folders[-1])[1:-1])))


def _is_input(event: Event) -> bool:
    return isinstance(event, MessageEvent) and event.origin not in ("agent", "model")
