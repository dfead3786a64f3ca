"""What the judge is shown of a trial: its transcript and the files that the agent wrote, within limits."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.core.transcript import MessageEvent, ToolCall, Transcript, WrittenFile
from agent_eval.repo.readers.file_text import decoded
from agent_eval.runtime.folders import stamps

RECORD_CHARACTERS = 100_000
"""For all tool results and files together. Messages and arguments are always whole."""
MOST_FILES = 50
SHORTENED = "long_texts_are_shortened"
# What git, interpreters and package managers write for themselves.
_TOOL_FOLDERS = {
    ".git",
    "__pycache__",
    "node_modules",
    ".venv",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
}


def record_of(transcript: Transcript, secrets: Secrets) -> dict[str, Any]:
    # Masking comes before shortening, since half a secret is not recognised.
    transcript = secrets.mask_all(transcript)
    events = [event for event in transcript.events if isinstance(event, MessageEvent | ToolCall)]
    last = events[-1] if events else None
    if isinstance(last, MessageEvent) and (last.origin, last.parent) == ("agent", None):
        events.pop()  # It is the answer.
    files = transcript.files_written or ()
    results = [event.result for event in events if isinstance(event, ToolCall)]
    sizes = [len(text) for text in (*results, *(file.text for file in files)) if text]
    most = _longest_allowed(sizes)
    record: dict[str, Any] = {
        "conversation": [_entry(event, most) for event in events],
        "skills_loaded": "not reported" if transcript.skills is None else transcript.skills,
    }
    if transcript.tool_calls is None:
        record["tool_calls"] = "not reported, so the conversation may lack some or all of them"
    if transcript.files_written is not None:
        record["files_written"] = [_file_entry(file, most) for file in files]
    if transcript.more_files_written:
        record["files_written_but_not_listed"] = transcript.more_files_written
    if sum(sizes) > RECORD_CHARACTERS:
        record[SHORTENED] = True
    return record | {"answer": transcript.answer.strip()}


def _entry(event: MessageEvent | ToolCall, most: int) -> dict[str, Any]:
    entry: dict[str, Any] = {} if event.parent is None else {"by_subagent": True}
    if isinstance(event, MessageEvent):
        entry |= {"not_shown_to_the_user": True} if event.origin == "model" else {}
        return entry | {"role": event.role, "content": event.text}
    entry |= {"tool_call": event.name, "args": event.args, "outcome": event.outcome}
    if event.result is None:
        return entry | {"result_not_reported": True}
    return entry | {"error" if event.is_error else "result": shortened(event.result, most)}


def _file_entry(file: WrittenFile, most: int) -> dict[str, Any]:
    entry: dict[str, Any] = {"path": file.path, "change": file.change}
    if file.text is not None:
        return entry | {"content": shortened(file.text, most)}
    return entry if file.change == "deleted" else entry | {"content_not_shown": "not text, or too large"}


def _longest_allowed(sizes: Sequence[int]) -> int:
    """Short texts stay whole, and long ones share what is left equally."""
    left = RECORD_CHARACTERS
    for index, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - index)):
            return share
        left -= size
    return RECORD_CHARACTERS


def shortened(text: str, length: int) -> str:
    """Keeps both ends, and says how much is missing."""
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[len(text) - half :]}"


class WriteWatch:
    """Make one just before the agent starts, and ask it before any check runs."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._before = folder, _modified_times(folder)

    def added_to(self, transcript: Transcript) -> Transcript:
        before, after = self._before, _modified_times(self._folder)
        changed = [path for path in before.keys() | after.keys() if before.get(path) != after.get(path)]
        # A build can write thousands of files. Those that the conversation names matter most.
        said = "\n".join(_words(transcript)) if len(changed) > MOST_FILES else ""
        changed.sort(key=lambda path: (path not in said, path.count("/"), path))
        files = tuple(self._file(path, after) for path in changed[:MOST_FILES])
        return replace(transcript, files_written=files, more_files_written=len(changed) - len(files))

    def _file(self, path: str, after: Mapping[str, int]) -> WrittenFile:
        if path not in after:
            return WrittenFile(path, "deleted")
        return WrittenFile(path, "edited" if path in self._before else "added", _text(self._folder / path))


def _modified_times(folder: Path) -> dict[str, int]:
    if folder.is_symlink():
        return {}
    found = stamps(folder).items()
    return {path: times[0] for path, times in found if _TOOL_FOLDERS.isdisjoint(path.split("/"))}


def _words(transcript: Transcript) -> Iterator[str]:
    for event in transcript.events:
        if isinstance(event, MessageEvent | ToolCall):
            yield event.text if isinstance(event, MessageEvent) else str(event.args)


def _text(file: Path) -> str | None:
    """A symlink is not followed, as it may lead out of the workspace."""
    with suppress(OSError, FatalError):
        if file.is_symlink():
            return f"[a symlink to {file.readlink()}]"
        if file.is_file() and file.stat().st_size <= limits.ANSWER_BYTES:
            return decoded(file.name, file.read_bytes())
    return None
