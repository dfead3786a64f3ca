"""The formats in which a report can be saved."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from agent_eval.core.errors import FatalError
from agent_eval.core.limits import MIB
from agent_eval.report import junit, markdown
from agent_eval.report.format import Report, json_chunks
from agent_eval.report.html import page

# `/dev/stdout` may lead to an ordinary file, which must stay the same one. `/dev/shm` holds ordinary files.
_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"))


class Format(NamedTuple):
    file_name: str
    help: str
    render: Callable[[Report], str | Iterable[str]]
    """The whole text, or its parts where it can be too large to hold."""


def as_json(result: BaseModel) -> str:
    return result.model_dump_json(indent=2) + "\n"


FORMATS: dict[str, Format] = {
    "json": Format("report.json", "write the whole report as JSON", json_chunks),
    "markdown": Format(
        "report.md", "write the pull-request comment as Markdown", partial(markdown.render, max_bytes=MIB)
    ),
    "html": Format(
        "report.html", "write a self-contained web page, with a chart and transcripts", page.render
    ),
    "junit": Format("junit.xml", "write JUnit XML, for the test view of a CI system", junit.render),
}


def write(report: Report, format_name: str, path: Path | str) -> None:
    save(FORMATS[format_name].render(report), Path(path))


def save(content: str | Iterable[str], path: Path) -> None:
    """A file is replaced whole or not at all."""
    try:
        if path.parent in _DEVICE_FOLDERS or (path.exists() and not path.is_file()):
            _write(content, path)
        else:
            _replace(content, Path(os.path.realpath(path)))
    except OSError as error:
        raise FatalError(
            f"The file could not be written: {error.strerror}.",
            fix="Name a file in a folder that you may write to.",
            path=str(path),
        ) from error


def _write(content: str | Iterable[str], path: Path) -> None:
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines([content] if isinstance(content, str) else content)


def _replace(content: str | Iterable[str], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".agent-eval-{uuid.uuid4().hex}.tmp")
    try:
        _write(content, draft)
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
