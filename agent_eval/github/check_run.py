"""The check run, created once and already completed, so that a killed job cannot leave it pending.

It also carries the record that a re-run reads.
"""

import hashlib
import re
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from github.CheckRun import CheckRun

from agent_eval.core.finding import Culprit, Finding
from agent_eval.github.api import GitHubApi
from agent_eval.github.comment import BODY_BYTES
from agent_eval.github.events import Target
from agent_eval.github.job import Job
from agent_eval.github.log import Log
from agent_eval.github.payloads import PullRequest
from agent_eval.github.requester import RateLimited
from agent_eval.report import markdown
from agent_eval.report.findings import culprits, open_findings
from agent_eval.report.format import Report
from agent_eval.report.headline import headline

_ANNOTATIONS = 50
_TITLE_CHARACTERS = 255
_MESSAGE_CHARACTERS = 4096
# In the `external_id`. A job can have the check's name, even a fork's job, but it cannot choose this field.
_MARK = "agent-eval:"
_RECORD = re.compile(r"<!-- agent-eval record: (\S+) -->")
_MOST_RECORDS = 50
_PULL = re.compile(r":pull-(\d+)$")


class Annotation(NamedTuple):
    """With the fields of GitHub's API."""

    path: str
    start_line: int
    end_line: int
    title: str
    message: str
    annotation_level: str = "failure"


def annotations(report: Report) -> list[Annotation]:
    return [note for finding in open_findings(report) for note in _of_finding(finding)][:_ANNOTATIONS]


def _of_finding(finding: Finding) -> list[Annotation]:
    blame = finding.blame
    title = ": ".join(filter(None, (finding.gate, finding.case)))[:_TITLE_CHARACTERS]
    parts = (finding.message, blame and f"Cause: {blame.evidence}", finding.fix)
    message = "\n".join(part for part in parts if isinstance(part, str))[:_MESSAGE_CHARACTERS]
    places: Sequence[Culprit | Finding] = culprits(finding) or [finding]
    return [Annotation(at.path, at.line or 1, at.line or 1, title, message) for at in places if at.path]


def is_own(run: CheckRun, api: GitHubApi) -> bool:
    return _MARK in (run.external_id or "") and api.is_own_app(run)


def _own_runs(target: Target, api: GitHubApi) -> list[CheckRun]:
    """Newest first."""
    return [run for run in api.check_runs(target.commit, target.check_name) if is_own(run, api)]


def earlier_records(target: Target, job: Job, api: GitHubApi, log: Log) -> list[str]:
    """Newest first. Without them the cases are simply run again."""
    # A scheduled or manual run is started to get new trials, so only its own re-runs share a record.
    mark = _MARK if target.pull or target.queue_branch else f"{_MARK}{job.run_id}:"
    runs = []
    with log.warning_on_failure("Earlier results could not be read, which takes `checks: read`."):
        runs = _own_runs(target, api)
    found = (
        _RECORD.fullmatch(run.output.text or "") for run in runs if mark in run.external_id and run.output
    )
    return list(dict.fromkeys(match[1] for match in found if match))[:_MOST_RECORDS]


def failed_pulls(target: Target, api: GitHubApi) -> set[int]:
    """The pull requests whose newest result on this commit is not a pass."""
    oldest_first = reversed(_own_runs(target, api))
    newest = {int(pull[1]): run for run in oldest_first if (pull := _PULL.search(run.external_id))}
    return {number for number, run in newest.items() if run.conclusion != "success"}


def latest_review(pull: PullRequest, target: Target, api: GitHubApi, log: Log) -> CheckRun | None:
    """That of a maintainer's run on this commit."""
    runs = []
    with log.warning_on_failure("Could not look for a maintainer's run, which takes `checks: read`."):
        runs = _own_runs(target, api)
    return next((run for run in runs if run.external_id.startswith(_review_mark(pull))), None)


def _review_mark(pull: PullRequest) -> str:
    """Starts the `external_id` of a maintainer's run."""
    branch = hashlib.sha256(pull.base.ref.encode()).hexdigest()[:16]
    return f"reviewed:{pull.number}:{branch}:"


def post(report: Report, target: Target, *, record: str | None, job: Job, api: GitHubApi) -> None:
    mark = _review_mark(target.pull) if target.pull and target.reviewed else ""
    pull = f":pull-{target.pull.number}" if target.pull else ""
    external_id = f"{mark}{_MARK}{job.run_id}:{uuid.uuid4().hex}{pull}"
    output: dict[str, Any] = {
        "title": headline(report)[:_TITLE_CHARACTERS],
        "summary": markdown.render(report, max_bytes=BODY_BYTES, run_url=job.run_url),
        "annotations": [note._asdict() for note in annotations(report)],
    }
    if record:
        output["text"] = f"<!-- agent-eval record: {record} -->"
    fields: dict[str, Any] = {
        "name": target.check_name,
        "head_sha": target.commit,
        "external_id": external_id,
        "details_url": job.run_url,
        "status": "completed",
        "conclusion": "success" if report.verdict == "pass" else "failure",
        "output": output,
    }
    may_exist = False

    def attempt() -> None:
        nonlocal may_exist
        # If the look-up fails, the POST is not repeated: the first one may have gone through.
        earlier = api.check_runs(target.commit, target.check_name) if may_exist else []
        if any(run.external_id == external_id for run in earlier):
            return
        may_exist = True
        try:
            api.repo.create_check_run(**fields)
        except RateLimited:
            may_exist = False
            raise

    api.patiently(attempt)
