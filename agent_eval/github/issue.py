"""The one issue that a scheduled comparison keeps open while head is worse."""

from agent_eval.core.keys import key_of
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.core.text import clip
from agent_eval.github.api import GitHubApi
from agent_eval.github.comment import BODY_BYTES, MARKER_START
from agent_eval.github.job import Job
from agent_eval.report import markdown
from agent_eval.report.format import Report


def keep_up_to_date(report: Report, job: Job, api: GitHubApi) -> None:
    """There is one for each config and list of settings. Their values are left out, as one may be secret."""
    settings = job.lines("compare")
    marker = f"{MARKER_START}{key_of(job.input('config', DEFAULT_CONFIG), settings)} -->\n"
    title = f"The agent is worse with another {', '.join(each.partition('=')[0] for each in settings)}"
    body = marker + markdown.render(report, max_bytes=BODY_BYTES - len(marker), run_url=job.run_url)
    is_worse = report.difference == "worse"

    # Each try looks afresh, since a POST that seemed to fail may have gone through.
    def attempt() -> None:
        own = [issue for issue in api.own_issues() if (issue.body or "").startswith(marker.strip())]
        if is_worse and own:
            own[0].edit(body=body, state="open")
        elif is_worse:
            api.repo.create_issue(clip(title, 200), body)
        elif own and own[0].state == "open":
            own[0].edit(body=body, state="closed")

    api.patiently(attempt)
