"""Claude Code in a conversation: its session from turn to turn, and the questions that it asks."""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from agent_eval.agents.agent import Question
from agent_eval.agents.programs.claude_code_stream import QUESTION_TOOL
from agent_eval.agents.programs.log import json_lines
from agent_eval.agents.programs.program import write_file
from agent_eval.agents.programs.prompt import Prompt
from agent_eval.core.transcript import Message
from agent_eval.models.conversation import Json
from agent_eval.workspaces.workspace import Workspace

# Plan mode comes with the question tool. It can be left only with a permission, which nobody gives here.
_WITH_QUESTIONS = [
    "--permission-prompt-tool=stdio",
    "--include-hook-events",
    "--disallowed-tools=EnterPlanMode,ExitPlanMode",
]
_NOT_PERMITTED = {"behavior": "deny", "message": "Permission for this was not granted."}
_NO_ANSWER = {"behavior": "deny", "message": "The user has left.", "interrupt": True}


def arguments(workspace: Workspace, prompt: Prompt) -> list[str]:
    """Writes the case's earlier turns as a session, if there are any."""
    session = str(uuid.uuid5(uuid.NAMESPACE_URL, str(workspace.root)))
    asking = _WITH_QUESTIONS if prompt.has_user else ["--permission-prompts=none"]
    if prompt.history:
        project = re.sub(r"[^a-zA-Z0-9]", "-", str(workspace.folder))
        file = workspace.home / ".claude/projects" / project / f"{session}.jsonl"
        records = _records(prompt.history, {"sessionId": session, "cwd": str(workspace.folder)})
        write_file(file, "".join(map(_line, records)))
    if prompt.history or prompt.resumes:
        return [*asking, f"--resume={session}"]
    return [*asking, f"--session-id={session}"] if prompt.has_user else asking


def _records(history: Sequence[Message], shared: Json) -> Iterator[Json]:
    parent, now = None, datetime.now(UTC).isoformat()
    for turn in history:
        key = str(uuid.uuid4())
        message = {"id": key, "role": turn.role, "content": [{"type": "text", "text": turn.content}]}
        yield shared | {
            "type": turn.role,
            "uuid": key,
            "parentUuid": parent,
            "timestamp": now,
            "message": message,
        }
        parent = key


class Responder:
    """Stands where a person would be asked: it passes questions on, and gives no permission."""

    def __init__(self, ask: Callable[[Question, str], str | None]) -> None:
        """`ask` also gets the program's output so far."""
        self._ask = ask
        self._lines: list[str] = []
        self._to_deny: list[str] = []
        self._awaited: set[str] = set()
        """Running hooks and our own requests, by id."""

    def __call__(self, line: str) -> str | None:
        self._lines.append(line)
        match next(iter(json_lines(line)), None):
            case {"type": "result"}:
                return None
            case {"type": "control_request", "request_id": key, "request": dict(request)}:
                return self._respond(key, request)
            case {"subtype": "hook_started", "hook_event": "PermissionRequest", "hook_id": key}:
                self._awaited.add(key)
            case {"subtype": "hook_response", "hook_id": key} | {"response": {"request_id": key}}:
                self._awaited.discard(key)
        if self._awaited:
            return ""
        denied, self._to_deny = self._to_deny, []
        return "".join(_response(key, _NOT_PERMITTED) for key in denied)

    def _respond(self, key: str, request: Json) -> str:
        if request.get("subtype") != "can_use_tool":
            return _response(key, {"action": "cancel"})
        if request["tool_name"] == QUESTION_TOOL:
            return _response(key, self._answers(request))
        # The project's hooks may give the permission, and the first answer wins. So ours waits: for the reply
        # to a request that has no effect, by when they have started, and then for their end.
        self._to_deny.append(key)
        self._awaited.add(own := f"after-{key}")
        return _line({"type": "control_request", "request_id": own, "request": {"subtype": "get_settings"}})

    def _answers(self, request: Json) -> Json:
        answers, output = {}, "\n".join(self._lines)
        for asked in request["input"]["questions"]:
            if answer := self._ask(Question(_as_shown(asked), request["tool_use_id"]), output):
                answers[asked["question"]] = answer
        allowed = {"behavior": "allow", "updatedInput": request["input"] | {"answers": answers}}
        return allowed if answers else _NO_ANSWER


def _response(key: str, content: Json) -> str:
    response = {"subtype": "success", "request_id": key, "response": content}
    return _line({"type": "control_response", "response": response})


def _line(record: Json) -> str:
    return f"{json.dumps(record)}\n"


def _as_shown(asked: Json) -> str:
    options = (filter(None, (each["label"], each.get("description"))) for each in asked.get("options", ()))
    return "\n- ".join([asked["question"], *map(": ".join, options)])
