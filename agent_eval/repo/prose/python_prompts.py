"""Finds the sentences of the prompts in Python source. Nothing is imported or run."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agent_eval.repo.prose.python_strings import Piece, PythonString, pieces_of, with_edits
from agent_eval.repo.prose.sentences import JAPANESE, Sentence, sentences
from agent_eval.repo.python_imports import parse_python

# Calls whose text is for a person or a program, and not for a model.
_NO_PROMPT = re.compile(
    r"print|input|exit|echo|secho|debug|info|warn|warning|error|exception|critical|log|add_argument|option"
    r"|ArgumentParser|compile|sub|match|fullmatch|execute|executemany|startswith|endswith|strftime|getenv"
    r"|\w*(?:Error|Exception|Warning)"
)
_SQL = re.compile(r"\s*(?:SELECT|INSERT INTO|UPDATE \w+ SET|DELETE FROM|CREATE (?:TABLE|INDEX))\b")
# Frameworks send the docstrings of tools and of output types to the model.
_SHOWS_DOCSTRING = re.compile(r"tool|function|BaseModel|Signature", re.IGNORECASE)
_PROMPT_NAME = re.compile(r"prompt|instruct|system|rule|polic|persona|description|content", re.IGNORECASE)
_PROSE = re.compile(r"[.!?](?:\s|$)|[。！？\n]")
_FEWEST_WORDS = 3


@dataclass(frozen=True)
class _InString(Sentence):
    """`span` and `cut` are places in the string's value."""

    string: PythonString = field(compare=False, repr=False)
    start: int

    @property
    def position(self) -> int:
        return self.start

    def replaced(self, source: str, words: str) -> str:
        return with_edits(source, self.string.edits(self.span, words))

    def deleted(self, source: str) -> str:
        return with_edits(source, self.string.edits(self.cut, ""))


def python_sentences(path: str, source: str) -> list[Sentence]:
    return sorted(_Module(path, source).sentences(), key=lambda sentence: sentence.position)


def without_prompts(path: str, source: str) -> str:
    """The same program, with every rule deleted."""
    rules = _Module(path, source).sentences()
    return with_edits(source, list({edit for rule in rules for edit in rule.string.edits(rule.span, "")}))


class _Module:
    def __init__(self, path: str, source: str) -> None:
        self._source, self._tree = source, parse_python(path, source.removeprefix("\ufeff"))
        first = int(source.startswith("\ufeff"))
        self._starts = [first, *(found.end() for found in re.finditer(r"\r\n?|\n", source))]
        self._tools = {name for node in ast.walk(self._tree) for name in _given_as_tools(node)}
        self._data = set(_data_in(self._tree))

    def sentences(self) -> Iterator[_InString]:
        for parts in self._strings():
            string = PythonString([piece for part in parts for piece in self._pieces(part)])
            view = _view(string)
            if _SQL.match(view) or (len(view.split()) < _FEWEST_WORDS and not JAPANESE.search(view)):
                continue
            for found in sentences(view):
                own = string.pieces[found.span.start : found.span.stop]
                if any(piece.kind == "text" and piece.text.isalpha() for piece in own):
                    words, start = string.text[found.span.start : found.span.stop], own[0].start
                    line = bisect_right(self._starts, start)
                    yield _InString(words, found.span, found.cut, line, string, start)

    def _strings(self) -> Iterator[Sequence[ast.expr]]:
        """Each string that may reach a model, as the operands of its `+`."""
        waiting: list[ast.AST] = [self._tree]
        while waiting:
            if (node := waiting.pop()) in self._data:
                continue
            if isinstance(node, ast.expr) and any(map(_is_string, parts := _operands(node))):
                yield parts
                waiting += (part for part in parts if not _is_string(part))
            elif not _holds_no_prompt(node):
                if self._shows_docstring(node):
                    yield [node.body[0].value]  # type: ignore[attr-defined]
                waiting += node.values if isinstance(node, ast.Dict) else ast.iter_child_nodes(node)

    def _shows_docstring(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return False
        marks = map(_last_name, [*node.decorator_list, *getattr(node, "bases", [])])
        is_shown = node.name in self._tools or any(map(_SHOWS_DOCSTRING.search, marks))
        return is_shown and ast.get_docstring(node) is not None

    def _pieces(self, node: ast.expr) -> Iterator[Piece]:
        start = self._offset(node.lineno, node.col_offset)
        stop = self._offset(node.end_lineno or 0, node.end_col_offset or 0)
        if _is_string(node):
            return pieces_of(self._source, start, stop)
        return iter([Piece(f"{{{_last_name(node) or '…'}}}", start, stop, "fixed")])

    def _offset(self, line: int, column: int) -> int:
        """Python counts a column in bytes."""
        start = self._starts[line - 1]
        return start + len(self._source[start : start + column].encode()[:column].decode())


def _view(string: PythonString) -> str:
    """A value that is filled in counts as one word. Alone on its line, it is no part of a sentence."""
    marked = zip(string.text, string.pieces, strict=True)
    view = "".join(character if piece.kind == "text" else "\1" for character, piece in marked)
    view = re.sub(r"(?m)^[ \t]*\x01+[ \t]*$", lambda found: " " * len(found[0]), view)
    return view.replace("\1", "X")


def _is_string(node: ast.AST) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _operands(node: ast.expr) -> list[ast.expr]:
    parts = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        parts.append(node.right)
        node = node.left
    return [node, *reversed(parts)]


def _holds_no_prompt(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return bool(_NO_PROMPT.fullmatch(_last_name(node)))
    if isinstance(node, ast.Expr):
        return _is_string(node.value)
    return isinstance(node, ast.Raise | ast.Assert | ast.Compare | ast.pattern) or (
        isinstance(node, ast.Subscript) and _last_name(node.value) != "Annotated"
    )


def _data_in(tree: ast.AST) -> Iterator[ast.AST]:
    """A dictionary's values that are no sentences, such as "New York (JFK)", unless a name says otherwise."""
    waiting = [(tree, False)]
    while waiting:
        node, in_dict = waiting.pop()
        match node:
            case ast.Constant(value=str(text)) if in_dict and not _PROSE.search(text):
                yield node
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                waiting += ((value, True) for key, value in pairs if not _names_prompt(key))
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if _names_prompt(target):
                pass
            case _:
                is_item = in_dict and isinstance(node, ast.List | ast.Tuple)
                waiting += ((child, is_item) for child in ast.iter_child_nodes(node))


def _names_prompt(node: ast.AST | None) -> bool:
    name = str(node.value) if isinstance(node, ast.Constant) else _last_name(node) if node else ""
    return bool(_PROMPT_NAME.search(name))


def _last_name(node: ast.AST) -> str:
    """`tool` for `agent.tool(retries=2)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _given_as_tools(node: ast.AST) -> list[str]:
    """The names in `tools=[...]`, `TOOLS = [...]` or `Tool(...)`."""
    values: Sequence[ast.AST]
    if isinstance(node, ast.keyword):
        name, values = node.arg or "", [node.value]
    elif isinstance(node, ast.Assign):
        name, values = _last_name(node.targets[0]), [node.value]
    elif isinstance(node, ast.Call):
        name, values = _last_name(node), node.args
    else:
        return []
    inside = (inner for value in values for inner in ast.walk(value))
    return list(map(_last_name, inside)) if _SHOWS_DOCSTRING.search(name) else []
