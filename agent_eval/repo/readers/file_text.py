"""Turns a file's bytes into text, or into a placeholder if the file is binary."""

import hashlib

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.text import decode, line_of


def decoded(path: str, content: bytes) -> str:
    """With `\\n` for every line end, so that saving a file on Windows changes nothing."""
    try:
        text = decode(content)
    except UnicodeDecodeError as error:
        raise _not_text(path, line_of(error)) from None
    if "\0" in text:
        raise _not_text(path, text.count("\n", 0, text.index("\0")) + 1)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _not_text(path: str, line: int) -> FatalError:
    is_table = path.lower().endswith((".csv", ".tsv"))
    fix = "Save it as UTF-8." + (' In a spreadsheet, that is "CSV UTF-8".' if is_table else "")
    return FatalError("Not UTF-8 text.", fix=fix, path=path, line=line)


def within_limit(path: str, content: bytes) -> bytes:
    if len(content) > limits.RULES_FILE_BYTES:
        cause = f"The file is over the limit of {limits.RULES_FILE_BYTES // limits.MIB} MiB."
        raise FatalError(cause, fix="Split it.", path=path)
    return content


class StoredFile(str):
    """A binary file reads as a line with its hash, by which it is compared and shown."""

    content: bytes
    executable: bool


def text_or_binary(content: bytes, *, executable: bool = False) -> str:
    try:
        file = StoredFile(content.decode())
    except UnicodeDecodeError:
        file = StoredFile(f"(a binary file with the SHA-256 {hashlib.sha256(content).hexdigest()})")
    file.content, file.executable = content, executable
    return file


def bytes_of(file: str) -> bytes:
    return file.content if isinstance(file, StoredFile) else file.encode()


def is_executable(file: str) -> bool:
    """Text that is written in a case has no mode, so its first line decides."""
    return file.executable if isinstance(file, StoredFile) else file.startswith("#!")
