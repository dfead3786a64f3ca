"""The action from start to exit code."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from agent_eval.errors import Problem
from agent_eval.github import check_run, comment, events, forks, job_files
from agent_eval.github.acceptances import read_acceptances
from agent_eval.github.api import Api, Refused
from agent_eval.github.job import Job
from agent_eval.github.log import Log, commands_stopped
from agent_eval.github.sides import open_sides
from agent_eval.masking import Secrets
from agent_eval.options import DEFAULT_CONFIG, Options, Share
from agent_eval.pipeline import evaluate
from agent_eval.reports import terminal
from agent_eval.reports.report import EXIT_CODES, Finding, Report
from agent_eval.reports.wording import headline
from agent_eval.signals import interruptible

# The runner shows ten errors a step, and the headline takes one.
_LOGGED_ANNOTATIONS = 9


def main() -> int:
    secrets = Secrets()
    log = Log(secrets)
    try:
        with interruptible():
            job = Job.from_environment(secrets)
            return _Step(job, Api(job), secrets, log, events.bare_target(job)).run()
    except (Exception, KeyboardInterrupt) as error:
        log.annotate("error", f"The result was not published in full. {Problem.of(error)}")
        return EXIT_CODES["error"]


@dataclass
class _Step:
    """Starts on defaults and learns better as it reads, so that a bad input is published like any error."""

    job: Job
    api: Api
    secrets: Secrets
    log: Log
    target: events.Target
    comments: bool = True
    report_dir: Path = Path(job_files.DEFAULT_REPORT_DIR)
    standing: forks.Standing = field(default_factory=forks.Standing)

    def run(self) -> int:
        try:
            report = self._evaluate()
        except (Exception, KeyboardInterrupt) as error:
            report = self._with_error(Report(), Problem.of(error))
        report = self._save(report)
        with commands_stopped():
            terminal.show(report)
        if report.verdict != "pass":
            self.log.annotate("error", headline(report))
        # The check run and the comment for this commit are a maintainer's run's, or the merge's.
        if not self.standing.passed and not self.job.input("shard"):
            self._publish(report)
        return EXIT_CODES[report.verdict]

    def _evaluate(self) -> Report:
        job = self.job
        self.target = events.find_target(job, self.api)
        self.comments = job.flag("comment", default=True)
        self.report_dir = job.path("report-dir", job_files.DEFAULT_REPORT_DIR)
        config, run_all = str(job.path("config", DEFAULT_CONFIG)), job.flag("all", default=False)
        self.standing = forks.standing(job, self.target, self.api, self.log)
        options = Options(
            config=config,
            run_all=run_all,
            acceptances=partial(read_acceptances, self.target, self.api, self.log),
            refusal=self.standing.refusal,
            running=job.running,
            root=job.workspace,
            cache=job.folder("cache-dir"),
            share=Share.parse(job.input("shard")) if job.input("shard") else None,
            merge=[shards] if (shards := job.folder("merge")) else [],
        )
        if options.share and options.merge:
            raise Problem("`shard` and `merge` are both set.", fix="Give the merge a job of its own.")
        outcome = evaluate(partial(open_sides, job, self.target), options, self.secrets, self.log.progress)
        if options.cache:
            job_files.hand_over_folder(options.cache, job)
        return self.standing.applied_to(outcome.report)

    def _save(self, report: Report) -> Report:
        """Later steps act on these files, so failing to write them is an error."""
        folder = None
        try:
            folder = job_files.write_reports(report, self.job, self.report_dir, self.log)
        except Problem as problem:
            report = self._with_error(report, problem)
        try:
            job_files.write_summary(report, self.job)
            job_files.write_outputs(report, self.job, folder)
        except Problem as problem:
            report = self._with_error(report, problem)
        return report

    def _publish(self, report: Report) -> None:
        target, how = self.target, {"run_url": self.job.run_url}
        if self.job.input("head") and report.head and not target.pull:
            target = replace(target, commit=report.head)
        post_check = partial(check_run.post, report, target, api=self.api, **how)
        if not self._posted("check run", "checks: write", post_check):
            for note in check_run.annotations(report)[:_LOGGED_ANNOTATIONS]:
                self.log.annotate("error", note.message, file=note.path, line=note.line, title=note.title)
        if target.pull and self.comments:
            post = partial(
                comment.post, report, target.pull, check_name=target.check_name, api=self.api, **how
            )
            self._posted("comment", "pull-requests: write", post)

    def _posted(self, what: str, permission: str, post: Callable[[], None]) -> bool:
        try:
            post()
        except Problem as problem:
            advice = self._advice(permission) if isinstance(problem, Refused) else ""
            parts = (f"The {what} was not posted.", str(problem), advice, "The job's own result stands.")
            self.log.annotate("warning", " ".join(filter(None, parts)))
            return False
        return True

    def _advice(self, permission: str) -> str:
        if self.target.from_fork and self.job.event_name == "pull_request":
            return f"A fork's pull request never gets `{permission}`, so require the job, not the check run."
        return f"The token needs `{permission}` under `permissions:` in the workflow."

    def _with_error(self, report: Report, problem: Problem) -> Report:
        finding = self.secrets.mask_all(Finding.from_problem(problem))
        return report.model_copy(update={"findings": [*report.findings, finding]})
