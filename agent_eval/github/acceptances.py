"""Finds `/agent-eval accept TOKEN` and `/agent-eval run SHA` in comments, and decides which count."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from html.parser import HTMLParser
from typing import NamedTuple

from github.IssueComment import IssueComment

from agent_eval.core.errors import FatalError
from agent_eval.core.options import Acceptance
from agent_eval.github.api import GitHubApi
from agent_eval.github.comment import MARKER_START
from agent_eval.github.events import Target
from agent_eval.github.log import Log
from agent_eval.github.payloads import PullRequest
from agent_eval.github.requester import Refused

_MENTION = re.compile(r"/agent-eval\s+(accept|run)")
_COMMAND = re.compile(r"^/agent-eval[ \t]+(accept|run)[ \t]+([A-Za-z0-9-]+)(?![\w-])", re.MULTILINE)
_ENCLOSING = {
    *("blockquote", "q", "li", "table", "details", "div", "s", "del", "strike"),
    *("pre", "code", "kbd", "samp", "tt", "script", "style", "textarea"),
}
_NOT_PROSE = "\N{OBJECT REPLACEMENT CHARACTER}"


class Command(NamedTuple):
    verb: str
    word: str
    login: str
    comment: int


def read_acceptances(
    target: Target, api: GitHubApi, log: Log, commits: Sequence[str] = ()
) -> list[Acceptance]:
    """On a push, those of the pull requests that brought these commits, by default the last one."""
    try:
        if target.remembers:
            numbers = {number for commit in commits or [target.commit] for number in api.merged_pulls(commit)}
            merged = map(api.pull_request, sorted(numbers))
            return [acceptance for pull in merged for acceptance in _on(pull, api, log)]
        pull = target.own_pull(api)
        return _on(pull, api, log) if pull else []
    except FatalError as problem:
        fix = "Give the job `pull-requests: write`." if isinstance(problem, Refused) else problem.fix
        raise FatalError(f"Accept commands could not be read. {problem.cause}", fix=fix) from None


def _on(pull: PullRequest, api: GitHubApi, log: Log) -> list[Acceptance]:
    return [
        Acceptance(each.word, each.login, pull.user is None or pull.user.login.lower() == each.login.lower())
        for each in commands_on(pull, api, log)
        if each.verb == "accept"
    ]


def commands_on(pull: PullRequest, api: GitHubApi, log: Log) -> list[Command]:
    """Those that a person with write access typed, and nobody edited."""
    lacks_access = cache(partial(_lacks_access, api))
    found = []
    for comment in api.comments(pull.number):
        if not (mention := _MENTION.search(comment.body or "")) or not _by_a_person(comment):
            continue
        login, commands = comment.user.login, commands_in(comment.body or "")
        if objection := _doubt(comment, commands) or lacks_access(login) or _edited(comment, api):
            log.annotate("notice", f"The {mention[1]} command by {login} does not count: {objection}.")
        else:
            found += [Command(verb, word, login, comment.id) for verb, word in commands]
    return found


def _by_a_person(comment: IssueComment) -> bool:
    user = comment.user
    return user is not None and user.type == "User" and not user.login.endswith("[bot]")


def _lacks_access(api: GitHubApi, login: str) -> str | None:
    try:
        return None if api.may_write(login) else "they have no write access"
    except Refused:
        raise
    except FatalError as problem:
        return f"their access could not be looked up ({problem.cause.rstrip('.')})"


def _doubt(comment: IssueComment, commands: list[tuple[str, str]]) -> str | None:
    """Why the words may not be those of the person whose name they carry."""
    if not commands:
        return "it has to start a paragraph as plain text, outside quotes, lists and code"
    if comment.performed_via_github_app:
        return "an app posted it for them"
    return None


def _edited(comment: IssueComment, api: GitHubApi) -> str | None:
    """Anyone with write access, a workflow too, can edit another person's comment."""
    try:
        return "the comment was edited, so it has to be posted anew" if api.was_edited(comment) else None
    except FatalError as problem:
        return f"it may have been edited, and that could not be looked up ({problem.cause.rstrip('.')})"


def commands_in(body: str) -> list[tuple[str, str]]:
    """Each one's verb, and the word after it. A command that the comment only quotes is left out."""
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
