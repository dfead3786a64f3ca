"""What the action leaves on the runner: report files, step outputs and the step summary."""

import os
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from agent_eval.core.errors import FatalError
from agent_eval.github.job import Job
from agent_eval.github.log import Log
from agent_eval.report import files, markdown
from agent_eval.report.format import Report

DEFAULT_REPORT_DIR = "agent-eval-report"
# GitHub drops a summary of over 1 MiB whole.
_SUMMARY_BYTES = 1_000_000


def write_reports(report: Report, job: Job, wanted: Path, log: Log) -> Path:
    """Returns the folder that was used, relative to the workspace like `wanted`."""
    folder = job.workspace / wanted
    try:
        if not _made_ready(folder):
            folder = Path(tempfile.mkdtemp(prefix=f"{DEFAULT_REPORT_DIR}-", dir=job.workspace))
            folder.chmod(0o755)
            cause = f"A file or symlink is in the way at `{wanted}`, or it cannot be written to."
            log.annotate("warning", f"{cause} The reports are in `{folder.name}`.")
    except OSError as error:
        raise FatalError(f"The workspace cannot be written to: {error.strerror}.") from None
    for name, kind in files.FORMATS.items():
        files.write(report, name, folder / kind.file_name)
        _hand_over(folder / kind.file_name, job.workspace)
    return folder.relative_to(job.workspace)


def write_outputs(report: Report, job: Job, folder: Path | None) -> None:
    outputs = {"verdict": report.verdict, "evaluated": str(report.evaluated).lower()}
    if folder:
        outputs |= {"report": str(folder / files.FORMATS["json"].file_name), "report-dir": str(folder)}
    _append(job.output_file, "".join(_output(name, value) for name, value in outputs.items()))


def write_summary(content: Report | str, job: Job) -> None:
    if isinstance(content, Report):
        content = markdown.render(content, max_bytes=_SUMMARY_BYTES, run_url=job.run_url)
    _append(job.summary_file, content + "\n")


def hand_over_folder(folder: Path, job: Job) -> None:
    with suppress(OSError):
        if folder.resolve() == folder:
            for path in folder.iterdir():
                _hand_over(path, job.workspace)


def _made_ready(folder: Path) -> bool:
    """A pull request can commit symlinks here, to have the action write somewhere else."""
    paths = [folder / kind.file_name for kind in files.FORMATS.values()]
    try:
        if any(os.path.realpath(path) != str(path) or path.is_dir() for path in paths):
            return False
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _hand_over(path: Path, workspace: Path) -> None:
    """The container runs as root, and the runner's own user has to be able to clean up."""
    owner = workspace.stat()
    for part in (path, *path.parents):
        if part == workspace:
            return
        with suppress(OSError):
            if part.lstat().st_uid == 0:
                os.lchown(part, owner.st_uid, owner.st_gid)


def _output(name: str, value: str) -> str:
    if value.isprintable():
        return f"{name}={value}\n"
    end = uuid.uuid4().hex
    return f"{name}<<{end}\n{value}\n{end}\n"


def _append(file: str | None, text: str) -> None:
    if not file:
        return
    try:
        with Path(file).open("a", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise FatalError(f"The runner's file {file} cannot be written: {error.strerror}.") from None
