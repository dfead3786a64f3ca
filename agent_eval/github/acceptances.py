"""Reads who has accepted what from a pull request's comments."""

from collections.abc import Sequence
from functools import cache, partial

from github.IssueComment import IssueComment

from agent_eval.core.errors import FatalError
from agent_eval.core.options import Acceptance
from agent_eval.github.accept_command import tokens_in
from agent_eval.github.api import GitHubApi
from agent_eval.github.events import Target
from agent_eval.github.log import Log
from agent_eval.github.payloads import PullRequest
from agent_eval.github.requester import Refused


def read_acceptances(
    target: Target, api: GitHubApi, log: Log, commits: Sequence[str] = ()
) -> list[Acceptance]:
    """On a push, those of the pull requests that brought these commits, by default the last one."""
    try:
        if target.remembers:
            numbers = {number for commit in commits or [target.commit] for number in api.merged_pulls(commit)}
            merged = map(api.pull_request, sorted(numbers))
            return [acceptance for pull in merged for acceptance in _on(pull, api, log)]
        pull = api.pull_request(target.queued) if target.queued else target.pull
        return _on(pull, api, log) if pull else []
    except FatalError as problem:
        fix = "Give the job `pull-requests: write`." if isinstance(problem, Refused) else problem.fix
        raise FatalError(f"Accept commands could not be read. {problem.cause}", fix=fix) from None


def _on(pull: PullRequest, api: GitHubApi, log: Log) -> list[Acceptance]:
    lacks_access = cache(partial(_lacks_access, api))
    found = []
    for comment in api.comments(pull.number):
        if "/agent-eval accept" not in " ".join((comment.body or "").split()) or not _by_a_person(comment):
            continue
        login, tokens = comment.user.login, tokens_in(comment.body or "")
        objection = _doubt(comment, tokens) or lacks_access(login) or _edited(comment, api)
        if objection:
            log.annotate("notice", f"The accept command by {login} does not count: {objection}.")
            continue
        by_author = pull.user is None or pull.user.login.lower() == login.lower()
        found += [Acceptance(token, login, by_author) for token in tokens]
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


def _doubt(comment: IssueComment, tokens: list[str]) -> str | None:
    """Why the words may not be those of the person whose name they carry."""
    if not tokens:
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
