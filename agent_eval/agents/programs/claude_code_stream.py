"""Reads Claude Code's stream of events, and the transcripts that show what it loaded."""

import re
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Literal

from agent_eval.agents.programs.log import (
    CUT_OFF,
    NO_REPLY,
    OUT_OF_TURNS,
    REFUSED,
    Bill,
    ProgramLog,
    Step,
    api_fault,
    text_of,
)
from agent_eval.core.transcript import ToolCall
from agent_eval.models.conversation import Json, Tokens
from agent_eval.repo.skills import SKILL_FILE

_SKILL_START = re.compile(r"Base directory for this skill: (.+)")
_COMMAND = re.compile(r"<command-message>.*\n<command-name>/?(.+)</command-name>")
_CONTENTS = re.compile(r"^Contents of (/.+?)(?: \(.*\))?:$", re.MULTILINE)
_LOST = re.compile(r"connect|timed out|timeout|overloaded|server error|mid-response", re.IGNORECASE)
# A deny rule on a whole tool removes it, and no denial is listed.
_REMOVED = "No such tool available"
_DELEGATING = ("Agent", "Task", "Workflow")


def read(events: Sequence[Json], transcript: Sequence[Json]) -> ProgramLog:
    results = [event for event in events if event.get("type") == "result"]
    account = ProgramLog(steps=_steps([*events, *transcript], results), bill=_bill(transcript, results))
    endings = {r["agentId"]: r for r in transcript if r.get("type") == "assistant" and "agentId" in r}
    for last in endings.values():
        text = text_of([block.get("text") for block in _blocks(last)])
        if last.get("isApiErrorMessage") and (last.get("apiErrorStatus") or _LOST.search(text)):
            account.fault = api_fault(last.get("apiErrorStatus") or NO_REPLY, text)
    if results:
        _read_ending(results[-1], account)
    for record in transcript:
        _read_loading(record, account)
    account.skills += [
        str(call.args.get("skill", "")).removeprefix("/")
        for call, _, succeeded in account.steps or ()
        if call.name == "Skill" and succeeded
    ]
    account.has_log = bool(transcript)
    if not transcript and _hides_calls(events):
        account.steps = None
    return account


def _hides_calls(events: Sequence[Json]) -> bool:
    """The stream shows what a subagent does only for some of them."""
    parents = {event.get("parent_tool_use_id") for event in events}
    uses = (block for event in events for block in _blocks(event) if block["type"] == "tool_use")
    started = any(event.get("subtype") == "init" or event.get("type") == "assistant" for event in events)
    return not started or any(use["name"] in _DELEGATING and use["id"] not in parents for use in uses)


def _blocks(record: Json) -> list[Json]:
    content = record["message"]["content"] if record.get("type") in ("user", "assistant") else []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _steps(records: Sequence[Json], results: Sequence[Json]) -> list[Step]:
    """The stream gives the order, and the transcripts add the calls of subagents that it leaves out."""
    denied = {denial["tool_use_id"] for result in results for denial in result.get("permission_denials", ())}
    uses: dict[str, Json] = {}
    answers: dict[str, Json] = {}
    for record in records:
        for block in _blocks(record):
            if block["type"] in ("tool_use", "server_tool_use"):
                uses.setdefault(block["id"], block)
            elif "tool_use_id" in block:
                answers.setdefault(block["tool_use_id"], block)
                if record.get("permissionDecision", {}).get("decision") == "reject":
                    denied.add(block["tool_use_id"])
    return [_step(use, answers.get(key), key in denied) for key, use in uses.items()]


def _step(use: Json, answer: Json | None, denied: bool) -> Step:
    output = text_of(answer.get("content")) if answer else ""
    failed = not answer or bool(answer.get("is_error"))
    never_started = failed and output.startswith("<tool_use_error>")
    outcome: Literal["run", "denied", "unknown"] = "run"
    if denied or (never_started and _REMOVED in output):
        outcome = "denied"
    elif not answer or (never_started and "InputValidationError" in output):
        outcome = "unknown"
    args = use["input"] if isinstance(use["input"], dict) else {}
    return Step(ToolCall(use["name"], args, outcome), output, not failed)


def _read_ending(result: Json, account: ProgramLog) -> None:
    text = result.get("result") or ""
    if not result.get("is_error"):
        account.answer = text
    elif result.get("subtype") == "error_max_turns":
        account.gave_up = OUT_OF_TURNS
    elif result.get("stop_reason") == "refusal":
        account.gave_up = REFUSED
    elif result.get("api_error") == "max_output_tokens":
        account.gave_up = CUT_OFF
    elif text:
        # `subtype` says "success" here.
        status = result.get("api_error_status") or (NO_REPLY if _LOST.search(text) else 0)
        if not status and result.get("api_error") == "provider_credentials":
            status = HTTPStatus.UNAUTHORIZED
        account.fault = api_fault(
            status, text, str(result.get("api_error_type")), str(result.get("api_error"))
        )


def _read_loading(record: Json, account: ProgramLog) -> None:
    match record.get("attachment"):
        case {"type": "instructions", "files": files}:
            account.files += [file["path"] for file in files]
        case {"type": "nested_memory", "path": path} | {"type": "file", "filename": path}:
            account.files.append(path)
        case {"type": "hook_additional_context", "content": content}:
            account.applied += _CONTENTS.findall(text_of(content))
    for text in _user_texts(record):
        if skill := _SKILL_START.match(text):
            account.skill_files.append(f"{skill[1]}/{SKILL_FILE}")
        elif command := _COMMAND.match(text):
            account.skills.append(command[1])


def _user_texts(record: Json) -> Iterator[str]:
    if record.get("type") == "user":
        yield from (block["text"] for block in _blocks(record) if block["type"] == "text")


def _bill(transcript: Sequence[Json], results: Sequence[Json]) -> Bill:
    # A message is logged once for each of its blocks, and the last has the final count.
    messages = {r["message"]["id"]: r["message"] for r in transcript if r.get("type") == "assistant"}
    keys = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    bill = Bill(
        [(message["model"], _tokens(message.get("usage", {}), keys)) for message in messages.values()]
    )
    if results:
        # Unlike `usage`, this includes subagents.
        by_model = results[-1].get("modelUsage", {})
        camel_keys = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        bill.totals = {model: _tokens(usage, camel_keys) for model, usage in by_model.items()}
        if not by_model and not transcript:
            bill.totals = {"": _tokens(results[-1].get("usage", {}), keys)}
        if not {model for model, tokens in bill.requests if any(tokens)} <= bill.totals.keys():
            # The server calls a model by another name, so the two counts cannot be matched.
            bill.requests = []
        # It prices a model that it does not know like its default one.
        if all(usage.get("costBasis") != "unknown" for usage in by_model.values()):
            bill.stated_usd = results[-1].get("total_cost_usd")
    return bill


def _tokens(usage: Json, keys: Sequence[str]) -> Tokens:
    fresh, output, cache_read, cache_write = (usage.get(key) or 0 for key in keys)
    return Tokens(fresh + cache_read + cache_write, output, cache_read, cache_write)
