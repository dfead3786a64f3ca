"""Reads Gemini CLI's stream of events, and the chat logs that add subagents and the tools' results."""

import re
from collections.abc import Sequence

from agent_eval.agents.programs.log import (
    CUT_OFF,
    OUT_OF_TURNS,
    REFUSED,
    REJECTED,
    ProgramLog,
    api_fault,
    json_lines,
    seconds,
    skill_asked_for,
    text_of,
)
from agent_eval.core.transcript import CallOutcome, SeenCall
from agent_eval.models.conversation import Json, Tokens
from agent_eval.runtime.processes import ProcessResult

_DENIED_TYPES = ("policy_violation", "tool_not_registered")
# A subagent's calls have no error type.
_DENIED = re.compile(
    r"Tool execution (denied|blocked|for .* (denied|requires user confirmation))|Tool .* not found"
    r"|Unauthorized tool call|Path not in workspace"
)
_CONTEXT = re.compile(r"^--- Context from: (.+) ---$", re.MULTILINE)
_DROPPED = re.compile(
    r"^Invalid configuration in .*\s+.*\n.*|^.*Policy file error in .*(?:\n.*){1,3}|^Agent loading error: .*",
    re.MULTILINE,
)
_SUBAGENT_FAULT = re.compile(r"""Subagent '.*' failed\. Error: .*?(?:"code\\?": ?\d{3}|fetch failed)""", re.S)
_EMPTY = re.compile(r"model returned (an empty|reasoning thoughts but no)")
_BLOCKED = re.compile(r"blocked due to|safety|recitation", re.IGNORECASE)


def read(done: ProcessResult, chats: Sequence[Json]) -> ProgramLog:
    events = json_lines(done.stdout)
    log = ProgramLog(dropped=_DROPPED.findall(done.stderr), has_log=bool(chats))
    _read_events(events, chats, log)
    # The stream leaves out a subagent's calls.
    log.hides_calls = not chats and any(call.name == "invoke_agent" for call in log.calls)
    for call in log.calls:
        output = call.result or ""
        if call.name == "invoke_agent" and _SUBAGENT_FAULT.match(output):
            log.fault = api_fault(REJECTED, output)
        if call.succeeded:
            log.applied += _CONTEXT.findall(output)
    log.skills += filter(None, map(skill_asked_for, log.calls))
    _read_ending(events, done.stderr, log)
    return log


def _tokens(sent: int, total: int, cached: int) -> Tokens:
    """Thoughts are billed as output, and only the total counts them."""
    return Tokens(sent, max(0, total - sent), cached)


def _read_events(stream: Sequence[Json], chats: Sequence[Json], log: ProgramLog) -> None:
    """The logs come first. The stream adds the calls that they lack."""
    results = {event["tool_id"]: event for event in stream if event.get("type") == "tool_result"}
    calls: set[str] = set()
    for reply, parent in _replies(chats):
        if used := reply.get("tokens"):
            log.add_request(reply["model"], _tokens(used["input"], used["total"], used["cached"]), parent)
        log.add_text(text_of(reply.get("content")), parent)
        for call in reply.get("toolCalls", ()):
            if call["id"] not in calls:
                calls.add(call["id"])
                log.events.append(seen := _call(call, results.get(call["id"], {})))
                seen.parent, seen.started_at = parent, seconds(reply["timestamp"])
    for event in stream:
        if event.get("type") == "tool_use" and event["tool_id"] not in calls:
            call = {"id": event["tool_id"], "name": event["tool_name"], "args": event["parameters"]}
            log.events.append(_call(call, results.get(call["id"], {})))


def _replies(chats: Sequence[Json]) -> list[tuple[Json, str | None]]:
    """The model's replies in order. A subagent's has the id of the tool call that started it."""
    calls = (call for record in chats for call in record.get("toolCalls", ()))
    parents = {call["agentId"]: call["id"] for call in calls if "agentId" in call}
    replies: dict[str, tuple[Json, str | None]] = {}
    parent = None
    for record in chats:
        if "sessionId" in record:  # The first line of each log.
            parent = parents.get(record["sessionId"], "") if record.get("kind") == "subagent" else None
        elif record.get("type") == "gemini":
            # A message is logged again whenever the status of one of its calls changes.
            replies[record["id"]] = record, parent
    return sorted(replies.values(), key=lambda reply: reply[0]["timestamp"])


def _call(call: Json, streamed: Json) -> SeenCall:
    parts = (part for part in call.get("result") or () if "functionResponse" in part)
    output = text_of([part["functionResponse"]["response"] for part in parts] or streamed.get("output"))
    status, error_type = call.get("status", streamed.get("status")), streamed.get("error", {}).get("type")
    outcome: CallOutcome = "run"
    if error_type in _DENIED_TYPES or (status == "error" and _DENIED.match(output)):
        outcome = "denied"
    elif status not in ("success", "error") or error_type == "invalid_tool_params":
        outcome = "unknown"
    result = output if output or status in ("success", "error") else None
    is_error = result is not None and status != "success"
    args, ended_at = call.get("args") or {}, seconds(streamed.get("timestamp") or call.get("timestamp"))
    return SeenCall(call["name"], args, outcome, result, is_error, call["id"], ended_at=ended_at)


def _read_ending(events: Sequence[Json], stderr: str, log: ProgramLog) -> None:
    said: list[str] = []
    complaint = ""
    for event in events:
        match event:
            case {"type": "message", "role": "assistant", "content": text}:
                said.append(text)
            case {"type": "tool_use"}:
                # What it said before a call is not its answer.
                said.clear()
            case {"type": "error", "message": message}:
                complaint = message
            case {"type": "result", "status": status}:
                stats = event.get("stats", {})
                for model, used in (stats.get("models") or ({} if log.has_log else {"": stats})).items():
                    sent = used.get("input_tokens", 0)
                    total = used.get("total_tokens", sent + used.get("output_tokens", 0))
                    log.bill.totals[model] = _tokens(sent, total, used.get("cached", 0))
                if status == "success":
                    log.answer = "".join(said)
                else:
                    _read_failure(event.get("error") or {"message": complaint}, stderr, log)


def _read_failure(error: Json, stderr: str, log: ProgramLog) -> None:
    message = error["message"]
    if error.get("type") == "FatalTurnLimitedError":
        log.gave_up = OUT_OF_TURNS
    elif "API Error" in message:
        log.fault = api_fault(REJECTED, message)
    elif _BLOCKED.search(message):
        log.gave_up = REFUSED
    elif "token limit" in message:
        log.gave_up = CUT_OFF
    elif _EMPTY.search(message):
        log.gave_up = "The model's answer was empty."
    else:
        log.fault = api_fault(0, message or stderr)
