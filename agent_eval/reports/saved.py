"""Wording for a saved report, which may come from a pull request or from a local run."""

from agent_eval.reports import wording
from agent_eval.reports.report import Report


def next_steps(report: Report) -> list[str]:
    option = wording.name(f"--accept {report.accept_token}")
    command = wording.name(f"/agent-eval accept {report.accept_token}")
    accept = (
        f"run again with {option} or, on a pull request, "
        f"have someone with write access comment {command} and re-run the job"
    )
    return wording.next_steps(report, retry="run again", accept=accept)
