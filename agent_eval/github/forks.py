"""Pull requests whose own job has no secrets. Their job defers to a maintainer's run."""

import hashlib
from dataclasses import dataclass

from github.CheckRun import CheckRun

from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.github.api import GitHubApi
from agent_eval.github.events import Target
from agent_eval.github.job import Job
from agent_eval.github.log import Log
from agent_eval.github.payloads import PullRequest
from agent_eval.report.format import Report

_WORKFLOW = "agent-eval-reviewed.yml"
_FORK_CODE = "This change comes from a fork, and a fork's code does not run until a maintainer asks for it."


class _NeedsMaintainer(FatalError):
    kind = "needs-maintainer"


@dataclass(frozen=True)
class Standing:
    """Whether this job may run head's code, and what takes the place of that where it may not."""

    refusal: FatalError | None = None
    passed: CheckRun | None = None
    """A maintainer's run on this very commit."""
    advice: str | None = None
    """Shown if the run ends in an error."""

    def applied_to(self, report: Report) -> Report:
        if self.passed:
            return report.model_copy(update={"findings": list(map(self._settled, report.findings))})
        if self.advice and report.verdict == "error":
            return report.model_copy(update={"notes": [*report.notes, self.advice]})
        return report

    def _settled(self, finding: Finding) -> Finding:
        if finding.kind != _NeedsMaintainer.kind:
            return finding
        return finding.model_copy(update={"accepted": True, "accepted_by": "a maintainer's run"})


def standing(job: Job, target: Target, api: GitHubApi, log: Log) -> Standing:
    pull = target.pull
    by_dependabot = pull is not None and pull.user is not None and pull.user.login == "dependabot[bot]"
    if target.reviewed or not (target.from_fork or by_dependabot):
        return Standing()
    if pull is None:
        return Standing(
            _NeedsMaintainer(_FORK_CODE, fix=f"Run the gate on `pull_request`, and add `{_WORKFLOW}`.")
        )
    if passed := _passed_review(pull, target.check_name, api, log):
        cause = f"No case ran in this job. A maintainer's run passed {pull.head.sha}: {passed.html_url}"
        return Standing(_NeedsMaintainer(cause), passed)
    steps = (
        f"A maintainer reads commit {pull.head.sha}, runs `gh workflow run {_WORKFLOW} --repo "
        f"{job.repository} -f pull-request={pull.number} -f reviewed-commit={pull.head.sha}`, "
        "and re-runs this job once that has passed."
    )
    if target.from_fork:
        return Standing(_NeedsMaintainer(_FORK_CODE, fix=steps))
    return Standing(advice=f"Dependabot's runs get only Dependabot secrets. Add the key there. Or: {steps}")


def review_mark(pull: PullRequest) -> str:
    """Starts the `external_id` of a maintainer's check run, a field that a fork's jobs cannot set."""
    branch = hashlib.sha256(pull.base.ref.encode()).hexdigest()[:16]
    return f"reviewed:{pull.number}:{branch}:"


def _passed_review(pull: PullRequest, check_name: str, api: GitHubApi, log: Log) -> CheckRun | None:
    try:
        runs = api.check_runs(pull.head.sha, check_name)
        marked = (run for run in runs if (run.external_id or "").startswith(review_mark(pull)))
        latest = next(filter(api.is_own_app, marked), None)
    except FatalError as problem:
        log.annotate(
            "warning", f"Could not look for a maintainer's run, which takes `checks: read`. {problem}"
        )
        return None
    return latest if latest and latest.conclusion == "success" else None
