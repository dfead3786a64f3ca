"""Reads Claude Code's stream of events, and the session logs that add subagents and what it loaded."""

import operator
import re
from collections.abc import Iterator, Sequence
from http import HTTPStatus

from agent_eval.agents.programs.log import (
    CUT_OFF,
    NO_REPLY,
    OUT_OF_TURNS,
    REFUSED,
    ProgramLog,
    api_fault,
    seconds,
    skill_asked_for,
    text_of,
)
from agent_eval.core.transcript import CallOutcome, FailedHook, SeenCall
from agent_eval.models.conversation import Json, Tokens
from agent_eval.repo.skills import SKILL_FILE

QUESTION_TOOL = "AskUserQuestion"
SKILL_START = re.compile(r"Base directory for this skill: (.+)")
_COMMAND = re.compile(r"<command-message>.*\n<command-name>/?(.+)</command-name>")
_CONTENTS = re.compile(r"^Contents of (/.+?)(?: \(.*\))?:$", re.MULTILINE)
_BLOCKED = re.compile(
    r"(\w+)(?::\S+ hook error| hook feedback| operation blocked by hook):\s+\[(.*?)\]: (.*)", re.DOTALL
)
# A shell or Python exits with 2 for these, which is also how a hook blocks on purpose.
_CANNOT_RUN = re.compile(
    r": (?:line )?\d+: (?:[Ss]yntax error|unexpected EOF|Bad substitution|(?:\.: )?cannot open"
    r"|\w+: (?:Illegal option|parameter not set))|python[\d.]*: can't open file"
)
_LOST = re.compile(r"connect|timed out|timeout|overloaded|server error|mid-response", re.IGNORECASE)
# A deny rule on a whole tool removes it, and no denial is listed.
_REMOVED = "No such tool available"
_DELEGATING = ("Agent", "Task", "Workflow")
# Marks a message that Claude Code wrote itself.
_NO_MODEL = "<synthetic>"
_USAGE_KEYS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def read(events: Sequence[Json], logged: Sequence[Json], before: Sequence[Json] = ()) -> ProgramLog:
    """`before` is what earlier turns logged."""
    results = [event for event in events if event.get("type") == "result"]
    log = ProgramLog(has_log=bool(logged), hides_calls=not logged and _hides_calls(events))
    _read_events(events, logged, log)
    costs = [record for record in before if record.get("type") == "cost-state"]
    _add_totals(results, costs[-1] if costs else {}, log)
    endings = {r["agentId"]: r for r in logged if r.get("type") == "assistant" and "agentId" in r}
    for last in endings.values():
        text = text_of([block.get("text") for block in _blocks(last)])
        if last.get("isApiErrorMessage") and (last.get("apiErrorStatus") or _LOST.search(text)):
            log.fault = api_fault(last.get("apiErrorStatus") or NO_REPLY, text)
    if results:
        _read_ending(results[-1], log)
    if log.ended_at_question:
        # Claude Code lists it as a denial, but the question was put.
        question = next(call for call in reversed(log.calls) if call.name == QUESTION_TOOL)
        question.outcome, question.result, question.is_error = "run", None, False
    for record in logged:
        _read_loading(record, log)
    log.skills += filter(None, map(skill_asked_for, log.calls))
    return log


def _hides_calls(events: Sequence[Json]) -> bool:
    """The stream shows what a subagent does only for some of them."""
    parents = {event.get("parent_tool_use_id") for event in events}
    uses = (block for event in events for block in _blocks(event) if block["type"] == "tool_use")
    started = any(event.get("subtype") == "init" or event.get("type") == "assistant" for event in events)
    return not started or any(use["name"] in _DELEGATING and use["id"] not in parents for use in uses)


def _blocks(record: Json) -> list[Json]:
    content = record["message"]["content"] if record.get("type") in ("user", "assistant") else []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _read_events(stream: Sequence[Json], logged: Sequence[Json], log: ProgramLog) -> None:
    """The logs come first. The stream adds what a program that was stopped had not yet logged."""
    replies = [record for record in logged if record.get("type") == "assistant"]
    # A forked subagent's log starts with a copy of its parent's.
    replies.sort(key=lambda record: (record.get("timestamp", ""), "agentId" in record))
    # A message is logged once for each of its blocks, and the last has the final count.
    requests = {record["message"]["id"]: record["message"] for record in replies}
    answers, denied = _tool_results([*stream, *logged])
    parents, seen = _subagent_calls([*stream, *logged]), set()
    for record in (*replies, *(event for event in stream if event.get("type") == "assistant")):
        if record.get("isApiErrorMessage") or record["message"].get("model") == _NO_MODEL:
            continue
        parent = (
            parents.get(record["agentId"], "") if "agentId" in record else record.get("parent_tool_use_id")
        )
        if request := requests.pop(record["message"].get("id"), None):
            log.add_request(request["model"], _tokens(request.get("usage", {}), _USAGE_KEYS), parent)
        for block in _blocks(record):
            key = block.get("id") or (record["message"].get("id"), block.get("text"))
            if key not in seen and block["type"] in ("tool_use", "server_tool_use"):
                log.events.append(call := _call(block, answers.get(block["id"]), key in denied))
                call.parent, call.started_at = parent, seconds(record.get("timestamp"))
            elif key not in seen and block["type"] == "text":
                log.add_text(block["text"], parent)
            seen.add(key)


def _subagent_calls(records: Sequence[Json]) -> dict[str, str]:
    """By a subagent's id, the id of the tool call that started it."""
    calls: dict[str, str] = {}
    for record in records:
        match record:
            case {"subtype": "task_started", "task_id": agent, "tool_use_id": call} | {
                "toolUseResult": {"agentId": agent},
                "message": {"content": [{"tool_use_id": call}, *_]},
            }:
                calls.setdefault(agent, call)
    return calls


def _tool_results(records: Sequence[Json]) -> tuple[dict[str, Json], set[str]]:
    """Each call's result by its id, and the ids of the denied calls."""
    denied = {denial["tool_use_id"] for record in records for denial in record.get("permission_denials", ())}
    answers: dict[str, Json] = {}
    for record in records:
        for block in _blocks(record):
            if "tool_use_id" in block:
                known = answers.setdefault(block["tool_use_id"], dict(block))
                known["timestamp"] = known.get("timestamp") or record.get("timestamp")
                if record.get("permissionDecision", {}).get("decision") == "reject":
                    denied.add(block["tool_use_id"])
    return answers, denied


def _call(use: Json, answer: Json | None, denied: bool) -> SeenCall:
    output = text_of(answer.get("content")) if answer else ""
    failed = bool(answer and answer.get("is_error"))
    never_started = failed and output.startswith("<tool_use_error>")
    outcome: CallOutcome = "run"
    if denied or (never_started and _REMOVED in output):
        outcome = "denied"
    elif not answer or (never_started and "InputValidationError" in output):
        outcome = "unknown"
    args = use["input"] if isinstance(use["input"], dict) else {}
    result, ended_at = (output, seconds(answer["timestamp"])) if answer else (None, None)
    return SeenCall(use["name"], args, outcome, result, failed, use["id"], ended_at=ended_at)


def _read_ending(result: Json, log: ProgramLog) -> None:
    text = result.get("result") or ""
    denied = {denial.get("tool_name") for denial in result.get("permission_denials", ())}
    if not result.get("is_error"):
        log.answer = text
    elif result.get("terminal_reason") == "aborted_tools" and QUESTION_TOOL in denied:
        log.ended_at_question = True
    elif result.get("subtype") == "error_max_turns":
        log.gave_up = OUT_OF_TURNS
    elif result.get("stop_reason") == "refusal":
        log.gave_up = REFUSED
    elif result.get("api_error") == "max_output_tokens":
        log.gave_up = CUT_OFF
    elif text:
        # `subtype` says "success" here.
        status = result.get("api_error_status") or (NO_REPLY if _LOST.search(text) else 0)
        if not status and result.get("api_error") == "provider_credentials":
            status = HTTPStatus.UNAUTHORIZED
        log.fault = api_fault(status, text, str(result.get("api_error_type")), str(result.get("api_error")))


def _read_loading(record: Json, log: ProgramLog) -> None:
    match record.get("attachment"):
        case {"type": "instructions", "files": files}:
            log.files += [file["path"] for file in files]
        case {"type": "nested_memory", "path": path} | {"type": "file", "filename": path}:
            log.files.append(path)
        case {"type": "hook_additional_context", "content": content}:
            log.applied += _CONTENTS.findall(text_of(content))
            log.context.append(text_of(content))
        case {"type": "hook_success", "hookEvent": "SessionStart" | "UserPromptSubmit", "content": content}:
            log.context.append(text_of(content))
        case {"type": "hook_non_blocking_error", "hookEvent": on, "command": line, "exitCode": code, **rest}:
            log.failed_hooks.append(FailedHook(on, line, code, text_of(rest.get("stderr"))))
        case {"type": "hook_blocking_error", "hookEvent": on, "blockingError": {"blockingError": str(said)}}:
            _read_block(f"{on} hook feedback: {said}", log)
    if record.get("permissionDecision", {}).get("source") == "hook":
        _read_block(str(record.get("toolUseResult")).removeprefix("Error: "), log)
    for text in (*_user_texts(record), str(record.get("content"))):
        _read_block(text, log)
        if text.startswith("<local-command-stderr>"):
            log.aborted_load = text
    for text in _user_texts(record):
        if skill := SKILL_START.match(text):
            log.skill_files.append(f"{skill[1]}/{SKILL_FILE}")
        elif command := _COMMAND.match(text):
            log.skills.append(command[1])


def _read_block(text: str, log: ProgramLog) -> None:
    if (found := _BLOCKED.match(text)) and _CANNOT_RUN.search(found[3]):
        log.failed_hooks.append(FailedHook(found[1], found[2], 2, found[3]))


def _user_texts(record: Json) -> Iterator[str]:
    if record.get("type") == "user":
        yield from (block["text"] for block in _blocks(record) if block["type"] == "text")


def _add_totals(results: Sequence[Json], earlier: Json, log: ProgramLog) -> None:
    """A resumed session counts on from its `earlier` totals."""
    if not results:
        return
    # Unlike `usage`, this includes subagents.
    by_model, bill = results[-1].get("modelUsage", {}), log.bill
    camel_keys = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    bill.totals = {model: _tokens(usage, camel_keys) for model, usage in by_model.items()}
    for model, usage in earlier.get("modelUsage", {}).items():
        if model in bill.totals:
            bill.totals[model] = Tokens(*map(operator.sub, bill.totals[model], _tokens(usage, camel_keys)))
    if not by_model and not log.has_log:
        bill.totals = {"": _tokens(results[-1].get("usage", {}), _USAGE_KEYS)}
    if not {model for model, tokens in bill.requests if any(tokens)} <= bill.totals.keys():
        # The server calls a model by another name, so the two counts cannot be matched.
        bill.requests = []
    # It prices a model that it does not know like its default one.
    if all(usage.get("costBasis") != "unknown" for usage in by_model.values()):
        stated = results[-1].get("total_cost_usd")
        bill.stated_usd = stated and max(0, stated - earlier.get("totalCostUSD", 0))


def _tokens(usage: Json, keys: Sequence[str]) -> Tokens:
    fresh, output, cache_read, cache_write = (usage.get(key) or 0 for key in keys)
    return Tokens(fresh + cache_read + cache_write, output, cache_read, cache_write)
