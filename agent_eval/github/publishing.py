"""Posts the result: the check run, the commit status and the comment. Each may fail by itself."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from agent_eval.core.errors import FatalError
from agent_eval.github import check_run, comment
from agent_eval.github.api import GitHubApi
from agent_eval.github.events import Target
from agent_eval.github.job import Job
from agent_eval.github.log import Log
from agent_eval.github.requester import Refused
from agent_eval.report.format import Report
from agent_eval.report.headline import headline

# The runner shows ten errors a step, and the headline takes one.
_LOGGED_ANNOTATIONS = 9
_STATES = {"pass": "success", "fail": "failure", "error": "error"}
_DESCRIPTION_CHARACTERS = 140


@dataclass(frozen=True)
class Publisher:
    job: Job
    target: Target
    api: GitHubApi
    log: Log

    def withdraw_result(self) -> None:
        """A pass against the old base branch must not let the pull request merge while this run works."""
        self._status("pending", "The base branch was changed. Evaluating again.")

    def publish(self, report: Report, record: str | None, *, comments: bool) -> None:
        job, target = self.job, self.target
        if job.input("compare"):
            self._keep_issue(report)
            return
        if self._base_branch_changed():
            self.log.annotate("notice", "The base branch was changed during this run, so nothing is posted.")
            return
        post_check = partial(check_run.post, report, target, record=record, job=job, api=self.api)
        if not self._posted("check run", "checks: write", post_check):
            for note in check_run.annotations(report)[:_LOGGED_ANNOTATIONS]:
                self.log.annotate(
                    "error", note.message, file=note.path, line=note.start_line, title=note.title
                )
        if report.verdict == "pass" and (other := self._other_failed_pull()):
            self._status("failure", f"Pull request {other} has the same commit, and has not passed.")
        else:
            self._status(_STATES[report.verdict], headline(report))
        if target.pull and comments:
            post = partial(comment.post, report, target.pull, check_name=target.check_name, api=self.api)
            self._posted("comment", "pull-requests: write", partial(post, run_url=job.run_url))

    def _keep_issue(self, report: Report) -> None:
        """A run on another branch than the default one, or with no result, leaves it as it is."""
        job = self.job
        # The payload of `schedule` need not name the repository.
        on_default = job.event_name == "schedule" or job.ref == f"refs/heads/{self.target.default_branch}"
        if report.difference and job.flag("issue") and on_default and not job.input("head"):
            self._posted("issue", "issues: write", partial(comment.keep_issue, report, job, self.api))

    def _status(self, state: str, description: str) -> None:
        """After a second run on one commit, the merge box can lose a check run, but never a status."""
        if not self.target.required:
            return
        # GitHub refuses a description with a character that takes four bytes.
        allowed = "".join(character for character in description if ord(character) <= 0xFFFF)
        fields = {
            "context": self.target.check_name,
            "state": state,
            "description": allowed[:_DESCRIPTION_CHARACTERS],
            "target_url": self.job.run_url,
        }
        post = partial(self.api.create_status, self.target.commit, fields)
        self._posted("commit status", "statuses: write", post)

    def _other_failed_pull(self) -> int | None:
        """A status belongs to a commit, so a pass against one branch would also open the way into another."""
        target = self.target
        with suppress(FatalError):
            if target.required and target.pull:
                for number in sorted(check_run.failed_pulls(target, self.api) - {target.pull.number}):
                    other = self.api.pull_request(number)
                    if other.state == "open" and other.head.sha == target.commit:
                        return number
        return None

    def _base_branch_changed(self) -> bool:
        pull = self.target.pull
        try:
            return pull is not None and self.api.pull_request(pull.number).base.ref != pull.base.ref
        except FatalError:
            return False

    def _posted(self, what: str, permission: str, post: Callable[[], None]) -> bool:
        try:
            post()
        except FatalError as problem:
            advice = self._advice(permission) if isinstance(problem, Refused) else ""
            parts = (f"The {what} was not posted.", str(problem), advice, "The job's own result stands.")
            self.log.annotate("warning", " ".join(filter(None, parts)))
            return False
        return True

    def _advice(self, permission: str) -> str:
        if self.target.from_fork and self.job.event_name == "pull_request":
            return f"A fork's pull request never gets `{permission}`, so require the job instead."
        return f"The token needs `{permission}` under `permissions:` in the workflow."
