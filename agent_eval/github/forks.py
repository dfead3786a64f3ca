"""Pull requests whose own job has no secrets. What cannot pass without them waits for a maintainer's run."""

from dataclasses import dataclass

from github.CheckRun import CheckRun

from agent_eval.core.errors import FatalError, KeyNeeded
from agent_eval.core.finding import Finding
from agent_eval.github.api import GitHubApi
from agent_eval.github.check_run import latest_review
from agent_eval.github.events import Target
from agent_eval.github.job import Job
from agent_eval.github.log import Log
from agent_eval.report.format import Report

_WORKFLOW = "agent-eval-commands.yml"
_FORK_CODE = "This change comes from a fork, and its code does not run here until a maintainer asks for it."
_UNSEEN = "This change comes from a fork, and ran with no secrets. The gate saw none of its model calls."


class _NeedsMaintainer(FatalError):
    kind = "needs-maintainer"


@dataclass(frozen=True)
class Standing:
    """Whether this job may run head's code, and what takes the place of that where it may not."""

    refusal: FatalError | None = None
    passed: CheckRun | None = None
    """A maintainer's run on this very commit."""
    advice: str | None = None
    """The way on where the job runs, and lacks a key."""
    unreviewed: bool = False
    """Head is a fork's, and no maintainer's run has judged it."""

    def applied_to(self, report: Report) -> Report:
        findings, notes = list(map(self._settled, report.findings)), list(report.notes)
        # An agent that calls its model directly may, with no key, give the same fallback on both sides.
        unseen = report.evaluated and not (report.model_calls or report.replayed_calls)
        if self.unreviewed and report.verdict == "pass" and unseen:
            findings.append(Finding.from_error(_NeedsMaintainer(_UNSEEN, fix=self.advice)))
        if report.verdict == "error" and self.advice and all(each.fix != self.advice for each in findings):
            notes.append(self.advice)
        return report.model_copy(update={"findings": findings, "notes": notes})

    def _settled(self, finding: Finding) -> Finding:
        if self.passed and (finding.acceptable or finding.kind == _NeedsMaintainer.kind):
            return finding.model_copy(update={"accepted": True, "accepted_by": "a maintainer's run"})
        if self.advice and finding.kind == KeyNeeded.kind:
            return finding.model_copy(update={"fix": self.advice})
        return finding


def standing(job: Job, target: Target, api: GitHubApi, log: Log) -> Standing:
    pull = target.pull
    by_dependabot = pull is not None and pull.user is not None and pull.user.login == "dependabot[bot]"
    if target.reviewed or not (target.from_fork or by_dependabot):
        return Standing()
    if pull is None:
        fix = f"Run the gate on `pull_request`, and add `{_WORKFLOW}`."
        return Standing(_NeedsMaintainer(_FORK_CODE, fix=fix))
    review = latest_review(pull, target, api, log)
    if review and review.conclusion == "success":
        cause = f"No case ran in this job. A maintainer's run passed {pull.head.sha}: {review.html_url}"
        return Standing(_NeedsMaintainer(cause), review)
    steps = (
        f"A maintainer reads the commit, and comments `/agent-eval run {pull.head.sha}`. "
        f"`gh workflow run {_WORKFLOW} --repo {job.repository} -f pull-request={pull.number} "
        f"-f reviewed-commit={pull.head.sha}` does the same. If the repository lacks that workflow, add it."
    )
    if not target.from_fork:
        advice = f"{steps} Or add the key to the Dependabot secrets, as this job gets no others."
        return Standing(advice=advice)
    if review:
        cause = f"This change comes from a fork, and a maintainer's run did not pass it: {review.html_url}"
        return Standing(_NeedsMaintainer(cause, fix=f"Fix or accept that run's findings. Or: {steps}"))
    if not _has_nothing_to_lose(job):
        return Standing(_NeedsMaintainer(_FORK_CODE, fix=steps), unreviewed=True)
    return Standing(advice=steps, unreviewed=True)


def _has_nothing_to_lose(job: Job) -> bool:
    """A private repository can choose to send its secrets to forks."""
    return job.event_name == "pull_request" and job.is_hosted and not job.has_secrets
