"""Makes requests comparable between trials, by leaving out only the values that the gate knows to vary.

Two requests that wrongly compare equal would let a change pass unseen. So a value is left out only where
the gate itself knows it, or at the one place where an API or a program puts it."""

import json
import platform
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from agent_eval.models.conversation import objects
from agent_eval.models.reading import MESSAGES

_OPEN, _CLOSE = "⟦", "⟧"
_MARK = re.compile(f"{_OPEN}(?:{_OPEN}|([^{_CLOSE}]*){_CLOSE})")
_SHORTEST_VALUE = 7

# Ids of a user or a session, which no model is shown.
_CALLER_IDS = ("client_metadata", "prompt_cache_key", "safety_identifier", "user")
_PARTS = ("content", "parts", "tool_calls", "functionCall", "functionResponse")
_IDS = ("id", "call_id", "tool_call_id", "tool_use_id")
# Codex starts a command's output with these lines, and Gemini CLI ends it with one.
_TIMING = re.compile(
    r"\A(?:Chunk ID: \w+\n|(Exit code: -?\d+\n))?Wall time: [\d.]+ seconds(?=\n)"
    # The count follows from the output, and so from the length of the folder's path.
    r"(?:(\nProcess exited with code -?\d+)\nOriginal token count: \d+(?=\nOutput:))?"
    r"|(?<=\n)Process Group PGID: \d+(?=(?:\n</\w+>)?\s*\Z)"
)
_SKILLS = re.compile(r"(?s)(?<=\n<available_skills>\n).*?(?=</available_skills>)")
# Claude Code ends a subagent's result with these.
_SUBAGENT = re.compile(rb"agentId: (a[0-9a-f]{16}) \(")
_DURATION = re.compile(r"(\ntool_uses: \d+\nduration_ms: )\d+(?=</usage>)")
_LISTED_FILE = re.compile(r"(?m)^([-dl][-rwxsStT]{9}\S? +\d+ \S+ +\S+ +\S+ )(\w{3} [ \d]\d \d\d:\d\d) ")
# Copilot CLI starts each of the user's messages with this.
_CLOCK = re.compile(r"\A<current_datetime>[\dT:.+Z-]+</current_datetime>")


class Varying:
    """The values that differ between two trials of the same files."""

    def __init__(
        self,
        scratch: Path,
        root: Path | None = None,
        others: Mapping[str, str] = {},
        written: Collection[str] = (),
    ) -> None:
        """`root` is the trial's workspace, in the session's `scratch`. `others` are further values, by name.

        A value in `written` stands in a changed file, so it is compared like any other text."""
        self._any_root = re.compile(rf"{re.escape(str(scratch))}/\w+")
        self._written, self._values = written, dict[str, str]()
        self._has_root, self._started = False, time.time()
        self._add({**dates(), "kernel": platform.release(), "scratch folder": str(scratch), **others})
        if root:
            self._add_root(root)

    def steady(self, text: str) -> str:
        """With a mark, such as ⟦folder⟧, in the place of each value."""
        if not self._has_root and (found := self._any_root.search(text)):
            self._add_root(Path(found[0]))
        return self.pattern.sub(lambda found: self._marks[found[0]], text)

    def restored(self, text: str) -> str:
        """The reverse of `steady`, with this trial's values. Raises KeyError if it lacks one."""
        return _MARK.sub(lambda found: _OPEN if found[1] is None else self._values[found[1]], text)

    def request(self, content: bytes) -> Any:
        """A request's JSON in the form in which it is compared. Any other body is compared as it is."""
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            return content.decode("latin-1")
        if isinstance(body.get("metadata"), dict):
            body["metadata"].pop("user_id", None)
        for found in map(bytes.decode, _SUBAGENT.findall(content)):
            if found not in self._values.values():
                self._add({f"subagent {sum(name.startswith('subagent') for name in self._values)}": found})
        _with_skills_in_order(body)
        ids: dict[str, str] = {}
        for part in _parts([body.get(key) for key in MESSAGES]):
            _without_ids_and_timing(part, ids)
        # Further in, the order of keys can matter: a model reads a tool's schema as text.
        kept = {key: body[key] for key in sorted(body) if key not in _CALLER_IDS}
        return each_text(kept, self._compared)

    def _compared(self, text: str) -> str:
        return _DURATION.sub(r"\1", _LISTED_FILE.sub(self._without_own_time, self.steady(text)))

    def _without_own_time(self, line: re.Match[str]) -> str:
        """`ls -l` shows when this trial wrote a file."""
        minutes = range(int(self._started // 60), int(time.time() // 60) + 1)
        times = (clock(60 * minute) for minute in minutes for clock in (time.localtime, time.gmtime))
        is_own = any(line[2] == time.strftime("%b %e %H:%M", each) for each in times)
        return f"{line[1]}{_OPEN}now{_CLOSE} " if is_own else line[0]

    def add_process(self, environment: Mapping[str, str], gateway: str) -> None:
        """A process of the trial starts. One in another workspace than the first is a program as judge."""
        if home := environment.get("HOME"):
            root = Path(home).parent
            whose = "" if self._values.get("folder", str(root)) == str(root) else "judge's "
            self._add_root(root, whose)
            self._add({f"{whose}side": environment.get("AGENT_EVAL_SIDE", ""), "gateway": gateway})

    def _add_root(self, root: Path, whose: str = "") -> None:
        # Claude Code names a folder in HOME after the project's path.
        values = {"folder": str(root), "folder as a name": re.sub(r"[^A-Za-z0-9]", "-", str(root))}
        with suppress(OSError, ValueError, IndexError):
            # The agent may commit, and the log's first line still has the commit that the gate made.
            commit = (root / "work/.git/logs/HEAD").read_bytes().split()[1].decode("ascii")
            if re.fullmatch("[0-9a-f]{40,64}", commit):
                values |= {"commit": commit} | {f"commit, {size}": commit[:size] for size in range(7, 13)}
        self._add({whose + name: value for name, value in values.items()})
        self._has_root = True

    def _add(self, values: Mapping[str, str]) -> None:
        self._values = self._values | dict(values)
        self._marks = {
            value: f"{_OPEN}{name}{_CLOSE}"
            for name, value in reversed(self._values.items())
            if len(value) >= _SHORTEST_VALUE and value not in self._written
        } | {_OPEN: _OPEN * 2}
        self.pattern = _any_of(*self._marks)
        """Finds the values in a text."""


@lru_cache
def _any_of(*values: str) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(values, key=len, reverse=True))))


def each_text(data: Any, change: Callable[[str], str]) -> Any:
    """JSON with each text changed. A model's thoughts are signed, so they stay."""
    if isinstance(data, dict):
        kept = "thinking" if data.get("type") in ("thinking", "thinking_delta") else None
        return {key: each if key == kept else each_text(each, change) for key, each in data.items()}
    if isinstance(data, list | tuple):
        return [each_text(each, change) for each in data]
    return change(data) if isinstance(data, str) else data


def dates() -> dict[str, str]:
    """Today, in the ways that programs write it."""
    local, utc = date.today(), datetime.now(UTC).date()
    return _spelled("today", local) | _spelled("today in UTC", utc)


@cache
def _spelled(name: str, day: date) -> dict[str, str]:
    long = f"{day:%B} {day.day}, {day.year}"
    forms = {"": day.isoformat(), ", long": long, ", with weekday": f"{day:%A}, {long}"}
    return {name + form: text for form, text in (forms | {", short": f"{day:%a %b %d %Y}"}).items()}


def _parts(value: Any) -> Iterator[dict[str, Any]]:
    """The messages and their blocks, but nothing inside a tool's arguments or its result."""
    if isinstance(value, list):
        for each in value:
            yield from _parts(each)
    elif isinstance(value, dict):
        yield value
        if value.get("type") != "tool_result" and value.get("role") != "tool":
            yield from _parts([value.get(key) for key in _PARTS])


def _with_skills_in_order(body: dict[str, Any]) -> None:
    """Gemini CLI lists them in the order in which it happens to find them."""
    for tool in (
        each for group in objects(body.get("tools")) for each in objects(group.get("functionDeclarations"))
    ):
        match tool, body.get("systemInstruction"):
            case (
                {
                    "name": "activate_skill",
                    "description": str(said),
                    "parametersJsonSchema": {"properties": {"name": {"enum": list(names)}}},
                },
                {"parts": [{"text": str(text)} as part, *_]},
            ) if said.startswith("Activates a specialized agent skill by name"):
                listed = ", ".join(f"'{name}'" for name in names)
                names.sort(key=str)
                tool["description"] = said.replace(listed, ", ".join(f"'{name}'" for name in names))
                part["text"] = _SKILLS.sub(
                    lambda found: "".join(sorted(re.split(r"(?<=</skill>\n)", found[0]))), text
                )


def _without_ids_and_timing(part: dict[str, Any], ids: dict[str, str]) -> None:
    """Ids are numbered, so that it still counts which result answers which call."""
    # Of an item that the server holds, the id is all that the request says.
    is_reference = part.keys() <= {"id", "type"}
    for key in _IDS:
        if isinstance(part.get(key), str) and not is_reference:
            part[key] = ids.setdefault(part[key], f"id {len(ids)}")
    for key in ("text", "content"):
        if isinstance(part.get(key), str):
            part[key] = _CLOCK.sub("(time)", part[key])
    result = part["response"] if isinstance(part.get("response"), dict) else part
    if isinstance(result.get("output"), str):
        result["output"] = _TIMING.sub(r"\1(timing)\2", result["output"])
