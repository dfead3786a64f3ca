"""Edits of a `setup` script that cannot have gone into a store which both sides share.

No trial would show such a store, so these go by the script's text, and are false in doubt."""

import re

from agent_eval.repo.commands import invocations, named_files
from agent_eval.repo.comments import without_comments
from agent_eval.repo.tree import Sides

_REDIRECTS = re.compile(r"[|>`]|\$\(")
# An indented line of shell may be in a function or a loop whose output is data.
_LOG_LINE = re.compile(
    r"((echo|printf) [^|>`(;&\\]*(>&2)?|set -[eux]+(o pipefail| -o pipefail)?)|\s*print\([^(=]*\)"
)
_IN_PLACE = re.compile(
    r"(echo|printf|set|true|test|\[|fi|cd|mkdir|touch|cat|cp|mv|rm|ln|chmod|date"
    r"|((python3? -m |uv )?pip3?|p?npm|yarn) install|npm ci|uv (sync|venv))( |$)"
)
_LEADS_OUTSIDE = re.compile(r"(?<![\w.*-])/(?!dev/null)|\.\.|\$|`")


def only_its_log_differs(sides: Sides, path: str, setup: str) -> bool:
    if _REDIRECTS.search(setup) or not (texts := _code(sides, path, setup)):
        return False
    old, new = ([line for line in text.splitlines() if not _LOG_LINE.fullmatch(line)] for text in texts)
    return old == new and not any(re.search(r"<<|\bexec\b|redirect_stdout", text) for text in texts)


def stays_in_workspace(sides: Sides, path: str, setup: str) -> bool:
    """Then all that it does is in files, and the gate sees which of them a trial reads."""
    if not path.endswith("sh") or not (texts := _code(sides, path, setup)):
        return False
    rest = re.sub(rf"((ba)?sh )?(\./)?{re.escape(path)}", "true", setup)
    whole = re.sub(r"(?m)^#!.*", "", "\n".join([rest, *texts]))
    commands = (" ".join(words) for words in invocations(whole))
    return not _LEADS_OUTSIDE.search(whole) and all(map(_IN_PLACE.match, commands))


def _code(sides: Sides, path: str, setup: str) -> list[str]:
    """Of both sides, if `setup` starts the script on both."""
    if not all((path, True) in named_files(setup, tree) for tree in sides):
        return []
    old, new = (without_comments(path, tree.text(path) or "") for tree in sides)
    return [] if old is None or new is None else [old, new]
