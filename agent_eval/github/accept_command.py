"""Finds `/agent-eval accept TOKEN` and `/agent-eval run SHA` where a comment says them, not quotes them."""

import re
from collections import Counter
from html.parser import HTMLParser

from agent_eval.github.comment import MARKER_START

_COMMAND = re.compile(r"^/agent-eval[ \t]+(accept|run)[ \t]+([A-Za-z0-9-]+)(?![\w-])", re.MULTILINE)
_ENCLOSING = {
    *("blockquote", "q", "li", "table", "details", "div", "s", "del", "strike"),
    *("pre", "code", "kbd", "samp", "tt", "script", "style", "textarea"),
}
_NOT_PROSE = "\N{OBJECT REPLACEMENT CHARACTER}"


def commands_in(body: str) -> list[tuple[str, str]]:
    """Each one's verb, and the word after it."""
    typed = _COMMAND.findall(body)
    if not typed or body.lstrip().startswith(MARKER_START):
        return []
    from markdown_it import MarkdownIt

    prose = _Prose()
    prose.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(body))
    return [command for command in _COMMAND.findall("".join(prose.parts)) if command in typed]


class _Prose(HTMLParser):
    """The text outside quotes and code. It reads the rendered comment, since HTML can make those too."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._open: Counter[str] = Counter()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _ENCLOSING:
            self._open[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if self._open[tag]:
            self._open[tag] -= 1

    def handle_data(self, data: str) -> None:
        self.parts.append(_NOT_PROSE if self._open.total() else data)
