"""Reads Codex's rollout trace, and its stream of events, which lacks denied calls, subagents and models."""

import json
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from agent_eval.agents.programs.log import (
    CUT_OFF,
    REFUSED,
    REJECTED,
    ProgramLog,
    api_fault,
    logged,
    require_log_within_limit,
    text_of,
)
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.transcript import SeenCall
from agent_eval.models.conversation import Json, Tokens

_SCHEMA_VERSION = 3
# Each payload starts with the length of its id and its own length.
_HEADER = struct.Struct("<HQ")
_SKILL = re.compile(r"<skill>\n<name>.*</name>\n<path>(.+)</path>")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
# Only Codex's own words count: a tool that ran may well report that something was rejected.
_REJECTED = re.compile(
    r"\A(\w+ failed.*?Rejected\(|patch rejected|[\w ]+ blocked by \w+ hook|unsupported (custom tool )?call)"
    r"|\Aapproval request failed"
    r"|^(MCP tool call (requires approval|cancelled)|user (cancelled|rejected) MCP tool call)",
    re.MULTILINE,
)
_DROPPED = re.compile(r"failed to parse|Ignoring malformed|unrecognized configuration")
_REFUSAL = re.compile(r"reason: content_filter|was flagged|usage polic")
_STOPPED_BY_SANDBOX = re.compile(r"Read-only file system|Operation not permitted")
_NO_SANDBOX = re.compile(r"^bwrap: .*(namespace|Permission denied|not permitted).*\s*\Z", re.MULTILINE)
_NO_LANDLOCK = re.compile(r"panicked at linux-sandbox/.*\n.*requires bubblewrap")


def read(root: Path) -> ProgramLog:
    """`hides_calls` is set unless the trace is there, in the form that is known here."""
    folder = next(root.glob("trace-*"), root)
    records = logged(folder.glob("trace.jsonl"))
    if not records or records[0].get("schema_version") != _SCHEMA_VERSION:
        return ProgramLog(hides_calls=True)
    events, payloads = [record["payload"] for record in records], _Payloads(folder)

    def by_id(kind: str, key: str) -> dict[str, Json]:
        return {event[key]: event for event in events if event["type"] == kind}

    log = ProgramLog(skill_files=list(payloads.mentioned_skills()))
    replies, ended = (
        by_id("inference_completed", "inference_call_id"),
        by_id("tool_call_ended", "tool_call_id"),
    )
    times = {
        (record["payload"]["type"], record["payload"].get("tool_call_id")): ms / 1000
        for record in records
        if (ms := record.get("wall_time_unix_ms"))
    }
    started = by_id("tool_call_runtime_started", "tool_call_id")
    exits = by_id("tool_call_runtime_ended", "tool_call_id")
    sessions = (
        payloads.get(e["event_payload"]) for e in events if e.get("event_type") == "session_configured"
    )
    has_sandbox = any(each.get("permission_profile", {}).get("type") == "managed" for each in sessions)
    for event, parent in zip(events, _parents(records), strict=True):
        if event["type"] == "inference_started":
            # Codex may start a tool before the reply that asks for it has ended.
            if reply := replies.get(event["inference_call_id"]):
                _read_reply(payloads.get(reply["response_payload"]), event["model"], parent, log)
        elif event.get("event_type") == "turn_complete":
            if error := payloads.get(event["event_payload"]).get("error"):
                _read_failure(error["message"], turn := ProgramLog())
                log.fault = log.fault or turn.fault
        # `exec` runs a script whose own calls are logged one by one.
        elif event["type"] == "tool_call_started" and event["kind"].get("name") != "exec":
            key = event["tool_call_id"]
            end = ended.get(key, {})
            call = _call(payloads.get(event["invocation_payload"]))
            result = payloads.get(end.get("result_payload"))
            _add_result(call, end.get("status"), _output(result), started=key in started)
            # Codex itself notices only those that the sandbox stops in their first 150 ms.
            has_failed = call.name == "exec_command" and exits.get(key, {}).get("status") == "failed"
            if has_sandbox and has_failed and _STOPPED_BY_SANDBOX.search(call.result or ""):
                call.outcome = "denied"
            call.id, call.parent = key, parent
            call.started_at = times.get(("tool_call_started", key))
            call.ended_at = times.get(("tool_call_ended", key))
            log.events.append(call)
    log.hides_calls = payloads.incomplete
    return log


def _parents(records: Sequence[Json]) -> Iterator[str | None]:
    """For each record of a subagent, the id of the tool call that started it. None for the others."""
    root = records[0]["payload"].get("root_thread_id")
    # A subagent's first task names the call that sent it.
    calls = {
        r.get("thread_id"): call for r in records[::-1] if (call := r["payload"].get("source_tool_call_id"))
    }
    threads = (record.get("thread_id") for record in records)
    return (None if thread in (None, root) else calls.get(thread, "") for thread in threads)


def _read_reply(reply: Json, model: str, parent: str | None, log: ProgramLog) -> None:
    log.add_request(model, _tokens_in(reply.get("token_usage") or {}), parent)
    for item in reply.get("output_items", ()):
        if item["type"] == "message":
            log.add_text(text_of(item.get("content")), parent)
        elif item["type"] == "web_search_call":
            log.events.append(SeenCall("web_search", item.get("action") or {}, parent=parent))


def read_events(events: Sequence[Json], log: ProgramLog, model: str) -> None:
    answer = ""
    for event in events:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                answer = text
            case {"item": {"type": "error", "message": warning}} if _DROPPED.search(warning):
                log.dropped.append(warning)
            case {"type": "turn.completed", "usage": usage}:
                log.answer = answer
                if not any(any(tokens) for _, tokens in log.bill.requests):
                    log.bill.totals[model] = _tokens_in(usage)
            case {"type": "turn.failed", "error": {"message": message}}:
                _read_failure(message, log)


def use_stream_only(events: Sequence[Json], log: ProgramLog) -> None:
    """Its commands tell which skills were read, unless there was a subagent, whose work it leaves out."""
    items = [event["item"] for event in events if event.get("type") == "item.completed"]
    log.events, log.has_log, log.hides_denials = [], False, True
    log.hides_calls = any(item["type"] == "collab_tool_call" for item in items)
    for item in items:
        if item["type"] == "agent_message":
            log.add_text(item["text"], None)
        elif item["type"] == "command_execution":
            args, output = {"command": item["command"]}, item.get("aggregated_output", "")
            log.events.append(SeenCall("exec_command", args, "run", output, bool(item.get("exit_code"))))


def _read_failure(message: str, log: ProgramLog) -> None:
    if _REFUSAL.search(message):
        log.gave_up = REFUSED
    elif "reason: max_output_tokens" in message:
        log.gave_up = CUT_OFF
    else:
        log.fault = api_fault(REJECTED, message)


def require_sandbox(output: str) -> None:
    """`output` is that of a command which was to run in the sandbox."""
    if refusal := _NO_SANDBOX.search(output):
        raise FatalError(
            f"Codex's sandbox cannot start here, so no command or patch could run: {refusal[0].strip()}",
            fix="Allow user namespaces. In a workflow, use the action that runs on the runner.",
        )
    if _NO_LANDLOCK.search(output):
        raise TrialError("Codex can run nothing with `use_legacy_landlock`. Remove it from its settings.")


def _tokens_in(usage: Json) -> Tokens:
    keys = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
    return Tokens(*(usage.get(key) or 0 for key in keys))


class _Payloads:
    def __init__(self, folder: Path) -> None:
        self._by_id: dict[str, bytes] = {}
        self.incomplete = False
        for shard in folder.glob("payloads/*.zst"):
            self._by_id.update(_unpacked(shard))

    def get(self, reference: Json | None) -> Json:
        content = self._by_id.get(reference["raw_payload_id"]) if reference else b"{}"
        self.incomplete |= content is None
        return dict(json.loads(content or b"{}"))

    def mentioned_skills(self) -> Iterator[str]:
        """`$name` in a prompt puts the skill into a message, and no event says so."""
        items = (json.loads(content) for content in self._by_id.values() if b"<skill>" in content)
        for item in items:
            if isinstance(item, dict) and item.get("role") == "user":
                matches = (_SKILL.match(part.get("text", "")) for part in item["content"])
                yield from (found[1] for found in matches if found)


def _unpacked(shard: Path) -> Iterator[tuple[str, bytes]]:
    import zstandard

    size = 0
    with zstandard.ZstdDecompressor().stream_reader(shard.open("rb"), read_across_frames=True) as stream:
        try:
            while len(header := stream.read(_HEADER.size)) == _HEADER.size:
                id_size, content_size = _HEADER.unpack(header)
                require_log_within_limit(size := size + id_size + content_size)
                key, content = stream.read(id_size), stream.read(content_size)
                if len(content) == content_size:
                    yield key.decode(), content
        except zstandard.ZstdError:
            return


def _call(invocation: Json) -> SeenCall:
    name, namespace = invocation.get("tool_name", ""), invocation.get("tool_namespace") or ""
    payload = invocation.get("payload", {})
    args = _arguments(payload["arguments"]) if "arguments" in payload else {"input": payload.get("input", "")}
    if "cmd" in args:
        args["command"] = args["cmd"]
    if name == "apply_patch":
        args["paths"] = _PATCHED.findall(text_of(args))
    is_prefixed = namespace.startswith("mcp__") or namespace == "web"
    return SeenCall(f"{namespace.removesuffix('__')}__{name}" if is_prefixed else name, args)


def _arguments(written: Any) -> Json:
    try:
        return dict(json.loads(written) if isinstance(written, str) else written)
    except (ValueError, TypeError):
        return {"input": written}


def _output(result: Json) -> str:
    value = result.get("value")
    if isinstance(value, dict) and "chunk_id" in value:
        return text_of(value.get("output"))
    return text_of(result.get("error") or value or result.get("response_item", {}).get("output"))


def _add_result(call: SeenCall, status: str | None, output: str, *, started: bool) -> None:
    if call.name == "exec_command":
        require_sandbox(output)
    if status == "failed":
        call.outcome = "denied" if _REJECTED.search(output) else "unknown"
    elif call.name == "exec_command" and not started:
        # Codex logs no start for a command that it thinks the sandbox stopped.
        call.outcome = "denied" if _STOPPED_BY_SANDBOX.search(output) else "unknown"
    elif status is None and not started:
        call.outcome = "unknown"
    if status is not None:
        call.result, call.is_error = output, status != "completed"
