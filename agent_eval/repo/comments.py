"""Whether an edit to a script or a data file leaves all but its comments as it was."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from agent_eval.core.errors import FatalError
from agent_eval.repo.python_imports import parse_python
from agent_eval.repo.tree import Sides

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*+\""""
# By a file's ending: a line that is a comment, and the start of a text in which such a line is content.
_SYNTAX = {
    r"(ba)?sh": (r"#(?!!)", rf"""<<|^(?:\\.|{_QUOTED}|[^'"#]|(?<=\S)#)*+['"]"""),
    r"ya?ml": ("#", rf"""[|>][-+\d]*[ \t]*(#.*)?$|(^\s*|[:-] +)(?!(?:{_QUOTED})++(?!'))['"]"""),
    r"toml": ("#", "\"{3}|'{3}"),
    r"[cm]?[jt]s": ("//", "`"),
}


def only_comments_differ(sides: Sides, path: str) -> bool:
    """False in doubt."""
    old, new = (without_comments(path, tree.text(path) or "") for tree in sides)
    return old == new and bool(old) and all(tree.file(path) for tree in sides)


def without_comments(path: str, text: str) -> str | None:
    ending = path.rpartition(".")[2]
    if ending == "py":
        with suppress(FatalError, RecursionError):
            return ast.unparse(parse_python(path, text))
    for endings, (comment, long_text) in _SYNTAX.items():
        if re.fullmatch(endings, ending):
            return "\n".join(_code_lines(text, comment, long_text))
    return None


def _code_lines(text: str, comment: str, long_text: str) -> Iterator[str]:
    lines, is_continued = iter(text.splitlines()), False
    for line in lines:
        if is_continued or (line.strip() and not re.match(comment, line.lstrip())):
            yield line
            is_continued = line.endswith("\\")
            if re.search(long_text, line):
                yield from lines
