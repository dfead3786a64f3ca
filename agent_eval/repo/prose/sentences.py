"""Finds the sentences of a Markdown file, each with its exact place."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from agent_eval.repo.skills import split_skill

JAPANESE = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]")
CODE_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`).{1,500}?(?<!`)\1(?!`)", re.DOTALL)
CLOSERS = "*_)\"'”’」』）"

# No sentence holds or crosses this.
_WALL = "\0"
_NO_PROSE = re.compile(
    r"^[ \t]*</?[A-Za-z][^<>\n@:]{0,200}>|</[A-Za-z][\w-]*>(?=[ \t]*$)|\A *\[[ xX]\](?= )|^[ \t]*@\S+[ \t]*$",
    re.MULTILINE,
)
_COMMENT = re.compile(r"^[ \t]*<!--.*?(?:-->|\Z)|<!--[^\n]{0,500}?-->", re.DOTALL | re.MULTILINE)
_ENCLOSED = re.compile(r'\([^()]*\)|"[^"]*"|“[^“”]*”|\*\*[^*]+\*\*|\[[^\[\]]*\]')
_ENCLOSED_IN_JAPANESE = re.compile(r"「[^「」]*」|『[^『』]*』|（[^（）]*）")
_ABBREVIATION = re.compile(r"\b(?i:e\.g|i\.e|vs|cf|mr|mrs|ms|dr|approx|u\.s)\.|\betc\.(?=\s+[^A-Z\s])")
_END = re.compile(
    rf"[。！？．]+[{CLOSERS}]*|[.!?](?=[\s\0]|\Z)|[.!?][{CLOSERS}]{{1,5}}(?=\s+[^a-z\s]|\s*\Z)"
    rf"|[:：]\**(?=[ \t]*\n[ \t]*[^a-z\s])"
)
_LINE_END = re.compile(r"(?<![,、，\s])(?=[ \t]*\n[ \t]*[^a-z\s])")
_MARKERS = re.compile(r"\ufeff?(?:[ \t>]|[-*+][ \t]|\d+[.)][ \t]|\[[ xX]\] )*")
_CELLS = re.compile(r"[^|\s](?:.*[^|\s])?")
_LABEL_CHARACTERS = 8
_PROSE_FENCES = ("", "text", "txt", "plain", "plaintext", "md", "markdown", "prompt", "xml")
_DEEPEST_FENCE = 2
_CODE_LINE = re.compile(r"[=\\\u2500-\u259f]|[;{(][ \t]*$|^[ \t]*(?:[$}/]|\")|\w\(|[ \t]--?[a-z]|&&")
_CODE_COMMENT = re.compile(r"(?:^|[ \t])(?:#|//|--)[ \t]+(\S.*)")
_BINDING = re.compile(r"(?i)\b(?:must|never|always|do not|don['’]t|required)\b|必ず|禁止|ならない|ないこと")


@dataclass(frozen=True)
class Sentence:
    text: str
    span: range
    """Where `text` stands in the file."""
    cut: range
    """What goes with it when it is deleted: a space, or its list marker and line."""
    line: int

    @property
    def position(self) -> int:
        """Sorts the sentences of a file."""
        return self.span.start

    def replaced(self, source: str, words: str) -> str:
        """The whole file, with these words in place of this sentence."""
        return source[: self.span.start] + words + source[self.span.stop :]

    def deleted(self, source: str) -> str:
        return source[: self.cut.start] + source[self.cut.stop :]


def sentences(text: str) -> list[Sentence]:
    """Those of paragraphs, lists, quotes, table rows and fenced prose. Never frontmatter or headings."""
    return list(_File(text).sentences())


class _File:
    def __init__(self, text: str, fences: int = 0) -> None:
        """`fences` is the number of fenced blocks around this text."""
        self._text, self._fences = text, fences
        self._starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        # The parser's copy has every character in its place.
        body = len(text) - len(split_skill(text)[1])
        view = _blank(text[:body]) + text[body:].replace("\r", " ").replace(_WALL, " ")
        self._view = _COMMENT.sub(lambda found: _blank(found[0]), view)

    def sentences(self) -> Iterator[Sentence]:
        from markdown_it import MarkdownIt

        # Prompts often hold their rules between tags, which would make one opaque block of them, and indent
        # them there, which would make them code.
        parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["inline", "code"])
        tokens = parser.parse(self._view)
        for index, token in enumerate(tokens):
            if token.type == "paragraph_open" and token.map:
                opens_item = index > 0 and tokens[index - 1].type == "list_item_open"
                has_children = opens_item and tokens[index + 3].type != "list_item_close"
                yield from self._of_paragraph(token.map[0], tokens[index + 1].content, has_children)
            elif token.type == "tr_open" and token.map and tokens[index + 1].type == "td_open":
                yield from self._of_row(token.map[0])
            elif token.type == "fence" and token.map and self._fences < _DEEPEST_FENCE:
                first, language = token.map[0] + 1, "".join(token.info.lower().split()[:1])
                lines = range(first, first + token.content.count("\n"))
                yield from self._of_fence(lines) if language in _PROSE_FENCES else self._of_code(lines)

    def _of_fence(self, lines: range) -> Iterator[Sentence]:
        """A block without a language may as well hold commands or a drawing."""
        if not lines:
            return
        start = self._starts[lines.start]
        block = self._text[start : self._starts[lines.stop]].split("\n")
        prose = "\n".join(_blank(line) if _is_code(line) else line for line in block)
        for found in _File(prose, self._fences + 1).sentences():
            if not found.text[0].islower() or found.text.endswith(".") or _BINDING.search(found.text):
                span, cut = (range(start + each.start, start + each.stop) for each in (found.span, found.cut))
                yield replace(found, span=span, cut=cut, line=lines.start + found.line)

    def _of_code(self, lines: range) -> Iterator[Sentence]:
        """The comments that give an order."""
        for number in lines:
            start = self._starts[number]
            comment = _CODE_COMMENT.search(self._view[start : self._starts[number + 1] - 1].rstrip())
            if comment and _BINDING.search(comment[1]):
                span = range(start + comment.start(1), start + comment.end(1))
                yield self._sentence(span, span)

    def _of_row(self, number: int) -> Iterator[Sentence]:
        start, stop = self._starts[number], self._starts[number + 1] - 1
        indent = re.compile(r"[ \t>]*").match(self._view, start, stop)
        if indent and (cells := _CELLS.search(self._view, indent.end(), stop)):
            yield self._sentence(range(*cells.span()), range(start, stop + 1))

    def _of_paragraph(self, first: int, content: str, has_children: bool) -> Iterator[Sentence]:
        lines = []
        for number, words in enumerate(content.split("\n"), first):
            line = self._view[self._starts[number] : self._starts[number + 1] - 1]
            lines.append(words.strip().rjust(len(line.rstrip())).ljust(len(line)))
        offset = self._starts[first]
        spans = [range(offset + start, offset + stop) for start, stop in _split("\n".join(lines))]
        for index, span in enumerate(spans):
            if _is_a_rule(self._text[span.start : span.stop]):
                following = spans[index + 1].start if index + 1 < len(spans) else None
                yield self._sentence(span, self._cut(span, following, has_children and index == 0))

    def _cut(self, span: range, following: int | None, keeps_marker: bool) -> range:
        start, stop = self._starts[self._line(span.start) - 1], self._starts[self._line(span.stop - 1)]
        before, after = self._text[start : span.start], self._text[span.stop : stop]
        if not _MARKERS.fullmatch(before):
            return range(start + len(before.rstrip()), span.stop)
        if following and not self._text[span.stop : following].strip(" \t\r\n>"):
            return range(span.start, following)
        if after.strip() or following or keeps_marker:
            return span
        return range(start + before.startswith("\ufeff"), stop)

    def _sentence(self, span: range, cut: range) -> Sentence:
        return Sentence(self._text[span.start : span.stop], span, cut, self._line(span.start))

    def _line(self, offset: int) -> int:
        return bisect_right(self._starts, offset)


def _is_code(line: str) -> bool:
    is_order = _BINDING.search(line) and line.rstrip().endswith((".", "!", "。"))
    return not is_order and bool(_CODE_LINE.search(CODE_SPAN.sub("X", line.rstrip())))


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _split(paragraph: str) -> Iterator[tuple[int, int]]:
    view = CODE_SPAN.sub(lambda found: "X" * len(found[0]), paragraph)
    view = _NO_PROSE.sub(lambda found: _WALL * len(found[0]), view)
    view = _ABBREVIATION.sub(lambda found: _without_ends(found[0]), view)
    view = _ENCLOSED_IN_JAPANESE.sub(lambda found: _without_ends(found[0]), view)
    view = _ENCLOSED.sub(lambda found: _without_ends(found[0][:-3]) + found[0][-3:], view)
    for part in re.finditer(f"[^{_WALL}]+", view):
        ends = [0, *(found.end() for found in _END.finditer(part[0]))]
        # Where nothing is punctuated, each line is a rule.
        ends += [found.start() for found in _LINE_END.finditer(part[0], ends[-1] + 1)]
        for start, stop in pairwise([*ends, len(part[0])]):
            if words := part[0][start:stop].lstrip():
                first = part.start() + stop - len(words)
                yield first, first + len(words.rstrip())


def _without_ends(text: str) -> str:
    return re.sub(r"[.!?。！？．]", ",", text)


def _is_a_rule(text: str) -> bool:
    """A lone word, or a label such as "Output format:", asks for nothing."""
    bare = text.strip(CLOSERS)
    is_label = bare.endswith((":", "："))
    if JAPANESE.search(text):
        return len(bare) > (_LABEL_CHARACTERS if is_label else 2)
    words = sum(any(map(str.isalpha, word)) for word in bare.split())
    if is_label:
        return words >= 3
    return words >= (1 if bare.endswith((".", "!")) else 2)
