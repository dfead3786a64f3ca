"""Turns a file's bytes into text."""

from agent_eval.core import limits
from agent_eval.core.errors import FatalError


def decoded(path: str, content: bytes) -> str:
    """With `\\n` for every line end, so that saving a file on Windows changes nothing."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_text(path, content, error.start) from None
    if "\0" in text:
        raise _not_text(path, content, content.index(0))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _not_text(path: str, content: bytes, position: int) -> FatalError:
    is_table = path.lower().endswith((".csv", ".tsv"))
    fix = "Save it as UTF-8." + (' In a spreadsheet, that is "CSV UTF-8".' if is_table else "")
    return FatalError("Not UTF-8 text.", fix=fix, path=path, line=content.count(b"\n", 0, position) + 1)


def within_limit(path: str, content: bytes) -> bytes:
    if len(content) > limits.RULES_FILE_BYTES:
        cause = f"The file is over the limit of {limits.RULES_FILE_BYTES // limits.MIB} MiB."
        raise FatalError(cause, fix="Split it.", path=path)
    return content
