"""The check run, created once and already completed, so that a killed job cannot leave it pending."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from agent_eval.github.api import Api, RateLimited, Refused
from agent_eval.github.comment import BODY_BYTES
from agent_eval.github.events import Target
from agent_eval.github.forks import review_mark
from agent_eval.reports import markdown
from agent_eval.reports.report import Culprit, Finding, Report
from agent_eval.reports.wording import headline, open_findings

_ANNOTATIONS = 50
_TITLE_CHARACTERS = 255
_MESSAGE_CHARACTERS = 4096


class Annotation(NamedTuple):
    path: str
    line: int
    title: str
    message: str


def annotations(report: Report) -> list[Annotation]:
    return [note for finding in open_findings(report) for note in _of_finding(finding)][:_ANNOTATIONS]


def _of_finding(finding: Finding) -> list[Annotation]:
    blame = finding.blame
    title = ": ".join(filter(None, (finding.gate, finding.case)))[:_TITLE_CHARACTERS]
    parts = (finding.message, blame and f"Cause: {blame.evidence}", finding.fix)
    message = "\n".join(part for part in parts if isinstance(part, str))[:_MESSAGE_CHARACTERS]
    places: Sequence[Culprit | Finding] = (blame.culprits if blame else None) or [finding]
    return [Annotation(place.path, place.line or 1, title, message) for place in places if place.path]


def post(report: Report, target: Target, *, run_url: str, api: Api) -> None:
    mark = review_mark(target.pull) if target.pull and target.reviewed else ""
    external_id = mark + uuid.uuid4().hex
    fields = {
        "name": target.check_name,
        "head_sha": target.commit,
        "external_id": external_id,
        "details_url": run_url,
        "status": "completed",
        "conclusion": "success" if report.verdict == "pass" else "failure",
        "output": _output(report, run_url),
    }
    may_exist = False

    def attempt() -> None:
        nonlocal may_exist
        earlier = []
        # Where it cannot be looked for, a second check run does less harm than none.
        with suppress(Refused):
            earlier = api.check_runs(target.commit, target.check_name) if may_exist else []
        if any(run.external_id == external_id for run in earlier):
            return
        may_exist = True
        try:
            api.create_check_run(fields)
        except RateLimited:
            may_exist = False
            raise

    api.patiently(attempt)


def _output(report: Report, run_url: str) -> dict[str, Any]:
    return {
        "title": headline(report)[:_TITLE_CHARACTERS],
        "summary": markdown.render(report, max_bytes=BODY_BYTES, run_url=run_url),
        "annotations": [
            {
                "path": note.path,
                "start_line": note.line,
                "end_line": note.line,
                "annotation_level": "failure",
                "title": note.title,
                "message": note.message,
            }
            for note in annotations(report)
        ],
    }
