"""Reads Gemini CLI's stream of events, and the chat logs that add subagents and the tools' results."""

import re
from collections.abc import Sequence
from typing import Literal

from agent_eval.agents.programs.log import (
    CUT_OFF,
    NO_REPLY,
    OUT_OF_TURNS,
    REFUSED,
    ProgramLog,
    Step,
    api_fault,
    json_lines,
    text_of,
)
from agent_eval.core.transcript import ToolCall
from agent_eval.models.conversation import Json, Tokens
from agent_eval.runtime.processes import Finished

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
_SUBAGENT_FAULT = re.compile(
    r"""Subagent '.*' failed\. Error: .*?(?:"code\\?": ?(\d{3})|fetch failed)""", re.S
)
_STATUS = re.compile(r"^\s*status: (\d{3})\b", re.MULTILINE)
_LOST = re.compile(r"fetch failed|ECONN|ETIMEDOUT|terminated|socket", re.IGNORECASE)
_EMPTY = re.compile(r"model returned (an empty|reasoning thoughts but no)")
_BLOCKED = re.compile(r"blocked due to|safety|recitation", re.IGNORECASE)


def read(done: Finished, chats: Sequence[Json]) -> ProgramLog:
    events = json_lines(done.stdout)
    # A message is logged again whenever one of its calls moves on.
    replies = {record["id"]: record for record in chats if record.get("type") == "gemini"}.values()
    account = ProgramLog(dropped=_DROPPED.findall(done.stderr), has_log=bool(chats))
    in_order = sorted(replies, key=lambda reply: reply["timestamp"])
    steps = _steps([call for reply in in_order for call in reply.get("toolCalls", ())], events)
    # The stream leaves out a subagent's calls.
    if chats or not any(step.call.name == "invoke_agent" for step in steps):
        account.steps = steps
    for reply in replies:
        if used := reply.get("tokens"):
            account.bill.requests.append(
                (reply["model"], _tokens(used["input"], used["total"], used["cached"]))
            )
    for call, output, succeeded in account.steps or ():
        if call.name == "invoke_agent" and (fault := _SUBAGENT_FAULT.match(output)):
            account.fault = api_fault(int(fault[1] or NO_REPLY), output)
        if succeeded:
            account.applied += _CONTEXT.findall(output)
            account.skills += [call.args["name"]] if call.name == "activate_skill" else []
    _read_ending(events, done.stderr, account)
    return account


def _tokens(sent: int, total: int, cached: int) -> Tokens:
    """Thoughts are billed as output, and only the total counts them."""
    return Tokens(sent, max(0, total - sent), cached)


def _steps(logged: Sequence[Json], events: Sequence[Json]) -> list[Step]:
    calls = {call["id"]: call for call in logged}
    results = {event["tool_id"]: event for event in events if event.get("type") == "tool_result"}
    for event in events:
        if event.get("type") == "tool_use":
            calls.setdefault(event["tool_id"], {"name": event["tool_name"], "args": event["parameters"]})
    return [_step(call, results.get(key, {})) for key, call in calls.items()]


def _step(call: Json, streamed: Json) -> Step:
    parts = (part for part in call.get("result") or () if "functionResponse" in part)
    output = text_of([part["functionResponse"]["response"] for part in parts] or streamed.get("output"))
    status, error_type = call.get("status", streamed.get("status")), streamed.get("error", {}).get("type")
    outcome: Literal["run", "denied", "unknown"] = "run"
    if error_type in _DENIED_TYPES or (status == "error" and _DENIED.match(output)):
        outcome = "denied"
    elif status not in ("success", "error") or error_type == "invalid_tool_params":
        outcome = "unknown"
    return Step(ToolCall(call["name"], call.get("args") or {}, outcome), output, status == "success")


def _read_ending(events: Sequence[Json], stderr: str, account: ProgramLog) -> None:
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
                for model, used in (stats.get("models") or ({} if account.has_log else {"": stats})).items():
                    sent = used.get("input_tokens", 0)
                    total = used.get("total_tokens", sent + used.get("output_tokens", 0))
                    account.bill.totals[model] = _tokens(sent, total, used.get("cached", 0))
                if status == "success":
                    account.answer = "".join(said)
                else:
                    _read_failure(event.get("error") or {"message": complaint}, stderr, account)


def _read_failure(error: Json, stderr: str, account: ProgramLog) -> None:
    message = error["message"]
    if error.get("type") == "FatalTurnLimitedError":
        account.gave_up = OUT_OF_TURNS
    elif "API Error" in message:
        # The status is only in the error that it prints.
        statuses = _STATUS.findall(stderr) or [0]
        account.fault = api_fault(NO_REPLY if _LOST.search(message) else int(statuses[-1]), message)
    elif _BLOCKED.search(message):
        account.gave_up = REFUSED
    elif "token limit" in message:
        account.gave_up = CUT_OFF
    elif _EMPTY.search(message):
        account.gave_up = "The model's answer was empty."
    else:
        account.fault = api_fault(0, message or stderr)
