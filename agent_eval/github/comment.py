"""The one comment that a gate keeps on a pull request, and the one issue of a scheduled comparison.

Each is found by the marker that starts it. Each try looks afresh, since a POST that seemed to fail may have
gone through.
"""

from urllib.parse import quote

from github.IssueComment import IssueComment

from agent_eval.core.errors import FatalError
from agent_eval.core.keys import key_of
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.core.text import clip
from agent_eval.github.api import GitHubApi
from agent_eval.github.job import Job
from agent_eval.github.payloads import PullRequest
from agent_eval.report import markdown
from agent_eval.report.format import Report

MARKER_START = "<!-- agent-eval: "
BODY_BYTES = 65_000


def post(report: Report, pull: PullRequest, *, check_name: str, run_url: str, api: GitHubApi) -> None:
    marker, body = _marked(quote(check_name), report, run_url)
    worth_starting = bool(report.changed or report.evaluated or report.findings)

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


def keep_issue(report: Report, job: Job, api: GitHubApi) -> None:
    """It is open while head is worse. There is one for each config and list of settings."""
    settings = job.lines("compare")
    marker, body = _marked(key_of(job.input("config", DEFAULT_CONFIG), settings), report, job.run_url)
    # The values are left out, as one may be secret.
    title = f"The agent is worse with another {', '.join(each.partition('=')[0] for each in settings)}"
    is_worse = report.difference == "worse"

    def attempt() -> None:
        own = [issue for issue in api.own_issues() if (issue.body or "").startswith(marker)]
        if is_worse and own:
            own[0].edit(body=body, state="open")
        elif is_worse:
            api.repo.create_issue(clip(title, 200), body)
        elif own and own[0].state == "open":
            own[0].edit(body=body, state="closed")

    api.patiently(attempt)


def _marked(key: str, report: Report, run_url: str) -> tuple[str, str]:
    """The marker, and the whole body."""
    marker = f"{MARKER_START}{key} -->"
    shown = markdown.render(report, max_bytes=BODY_BYTES - len(marker) - 1, run_url=run_url)
    return marker, f"{marker}\n{shown}"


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
