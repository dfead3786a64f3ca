"""The one comment that a gate keeps on a pull request."""

from urllib.parse import quote

from github.IssueComment import IssueComment

from agent_eval.core.errors import FatalError
from agent_eval.github.api import GitHubApi
from agent_eval.github.payloads import PullRequest
from agent_eval.report import markdown
from agent_eval.report.format import Report

MARKER_START = "<!-- agent-eval: "
BODY_BYTES = 65_000


def post(report: Report, pull: PullRequest, *, check_name: str, run_url: str, api: GitHubApi) -> None:
    marker = f"{MARKER_START}{quote(check_name)} -->"
    body = f"{marker}\n{markdown.render(report, max_bytes=BODY_BYTES - len(marker) - 1, run_url=run_url)}"
    worth_starting = bool(report.changed or report.evaluated or report.findings)

    # Each try looks afresh, since a POST that seemed to fail may have gone through.
    def attempt() -> None:
        own = [comment for comment in api.comments(pull.number) if _is_own(comment, marker, api)]
        if not own and not worth_starting:
            return
        if _is_stale(pull, api, would_overwrite=bool(own)):
            print("The pull request has a newer commit, so the comment is left to that commit's run.")
            return
        for comment in own:
            comment.edit(body)
        if not own:
            api.repo.get_issue(pull.number).create_comment(body)

    api.patiently(attempt)


def _is_stale(pull: PullRequest, api: GitHubApi, *, would_overwrite: bool) -> bool:
    try:
        return api.pull_request(pull.number).head.sha != pull.head.sha
    except FatalError:
        if would_overwrite:
            raise
        return False


def _is_own(comment: IssueComment, marker: str, api: GitHubApi) -> bool:
    marked = (comment.body or "").startswith(marker)
    return marked and comment.user is not None and comment.user.login == api.own_login
