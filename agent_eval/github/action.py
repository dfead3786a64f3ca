"""The action from start to exit code."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.masking import Secrets
from agent_eval.core.options import DEFAULT_CONFIG, Options, ShardNumber
from agent_eval.github import check_run, commands, events, forks, job_files, queue
from agent_eval.github.acceptances import read_acceptances
from agent_eval.github.api import GitHubApi
from agent_eval.github.clone import Clone
from agent_eval.github.job import Job
from agent_eval.github.log import Log, commands_stopped
from agent_eval.github.publishing import Publisher
from agent_eval.github.sides import open_sides
from agent_eval.pipeline import RunResult, evaluate
from agent_eval.repo.tree import Sides
from agent_eval.report import terminal
from agent_eval.report.format import EXIT_CODES, Report
from agent_eval.report.headline import headline
from agent_eval.runtime import debug_log
from agent_eval.runtime.session import Session
from agent_eval.runtime.signals import interruptible

_CLOSED = "The pull request is closed or merged, so nothing was evaluated and its earlier result stands."
_WHOLE_QUEUE = "The queue entry ahead has not passed, so all entries up to this one were evaluated together."


def main() -> int:
    secrets = Secrets()
    log = Log(secrets)
    debug_log.start(secrets)
    try:
        with interruptible():
            job = Job.from_environment(secrets)
            return _run(job, GitHubApi(job), secrets, log)
    except (Exception, KeyboardInterrupt) as error:
        log.annotate("error", f"The result was not published in full. {FatalError.of(error)}")
        return EXIT_CODES["error"]


def _run(job: Job, api: GitHubApi, secrets: Secrets, log: Log) -> int:
    asked = None
    try:
        if job.input("rerun"):
            commands.rerun_gate(job, api, log)
            return 0
        is_command = job.event_name == "issue_comment" and job.input("pull-request")
        if is_command and not (asked := commands.asked_commit(job, api, log)):
            return 0
    except FatalError as problem:
        log.annotate("error", str(problem))
        return EXIT_CODES["error"]
    return _Step(job, api, secrets, log, events.bare_target(job), asked).run()


@dataclass
class _Step:
    """Starts with defaults and then reads the inputs, so that a bad one is published like any error."""

    job: Job
    api: GitHubApi
    secrets: Secrets
    log: Log
    target: events.Target
    asked: str | None
    """The commit that a maintainer's comment names."""
    comments: bool = True
    report_dir: Path = Path(job_files.DEFAULT_REPORT_DIR)
    standing: forks.Standing = field(default_factory=forks.Standing)
    start_of_queue: str | None = None
    """Set for a merge group that has other entries ahead of it."""
    clone: Clone | None = None

    def run(self) -> int:
        try:
            result = self._evaluate()
        except (Exception, KeyboardInterrupt) as error:
            failed = self._with_error(Report(), FatalError.of(error))
            result = RunResult(failed, None, interrupted=isinstance(error, KeyboardInterrupt))
        result.report.manual_url = self.job.manual_url
        report = self._save(self.standing.applied_to(result.report))
        if self.target.closed:
            self.log.annotate("notice", _CLOSED)
            return EXIT_CODES[report.verdict]
        with commands_stopped():
            terminal.show(report)
        if result.interrupted:
            self.log.annotate("notice", "The run was cancelled, so nothing is posted.")
            return EXIT_CODES["error"]
        if report.verdict != "pass":
            self.log.annotate("error", headline(report))
        if publisher := self._publisher():
            # No later run may believe what a fork's code had a part in.
            record = None if self.standing.unreviewed else result.record
            publisher.publish(report, record, comments=self.comments)
        return EXIT_CODES[report.verdict]

    def _publisher(self) -> Publisher | None:
        """None where another run gives the result: a maintainer's, or the merge of the shards."""
        if self.standing.passed or self.job.input("shard") or self.target.remembers:
            return None
        return Publisher(self.job, self.target, self.api, self.log)

    def _evaluate(self) -> RunResult:
        job = self.job
        self.target = events.find_target(job, self.api, self.asked)
        self.comments = job.flag("comment", default=True)
        self.report_dir = job.path("report-dir", job_files.DEFAULT_REPORT_DIR)
        if (pull := self.target.pull) and self.target.closed:
            # The job's own result may be what is required, and the pull request can be opened again.
            if not pull.merged and pull.number in check_run.failed_pulls(self.target, self.api):
                raise FatalError(_CLOSED, fix="Reopen it to evaluate it again.")
            return RunResult(Report(notes=[_CLOSED]), None, interrupted=False)
        self.standing = forks.standing(job, self.target, self.api, self.log)
        options = self._options()
        self._refuse_conflicts(options)
        is_first_job = not options.merge and (options.shard is None or options.shard.number == 1)
        if self.target.base_changed and is_first_job and not (job.is_rerun or self.standing.passed):
            Publisher(job, self.target, self.api, self.log).withdraw_result()
        result = evaluate(self._open_sides, options, self.secrets, self.log.progress)
        if self.start_of_queue and result.report.verdict == "pass" and not options.shard:
            result = self._with_entries_ahead(result, options)
        if options.cache:
            job_files.hand_over_folder(options.cache, job)
        return result

    def _options(self) -> Options:
        job = self.job
        return Options(
            config=str(job.path("config", DEFAULT_CONFIG)),
            run_all=job.flag("all"),
            acceptances=partial(read_acceptances, self.target, self.api, self.log),
            intent=self._intent,
            earlier_records=lambda: check_run.earlier_records(self.target, job, self.api, self.log),
            refusal=self.standing.refusal,
            unreviewed=self.standing.unreviewed,
            running=job.running,
            root=job.workspace,
            cache=job.folder("cache-dir"),
            remember=self.target.remembers,
            merged_acceptances=partial(read_acceptances, self.target, self.api, self.log),
            on_default_branch=self._on_default_branch,
            warn=partial(self.log.annotate, "warning"),
            shard=ShardNumber.parse(job.input("shard")) if job.input("shard") else None,
            merge=[shards] if (shards := job.folder("merge")) else [],
            settings=job.lines("compare"),
        )

    def _refuse_conflicts(self, options: Options) -> None:
        job = self.job
        if job.flag("issue") and not options.settings:
            raise FatalError("`issue` is set, and `compare` is not.", fix="Set both, or neither.")
        if options.settings and (self.target.pull or self.target.required or self.target.from_fork):
            fix = "Give it a workflow of its own, on `schedule` or `workflow_dispatch`."
            raise FatalError("`compare` gives no verdict on a pull request.", fix=fix)
        if options.settings and (others := list(filter(job.input, ("base", "cache-dir", "shard", "merge")))):
            raise FatalError(f"`compare` and `{others[0]}` are both set.", fix=f"Remove `{others[0]}`.")
        if options.shard and options.merge:
            raise FatalError("`shard` and `merge` are both set.", fix="Give the merge a job of its own.")
        if job.flag("remember") and not job.input("cache-dir"):
            fix = "Name a folder in `cache-dir`."
            raise FatalError("`remember` is set, and `cache-dir` is not.", fix=fix)

    def _intent(self, base: str, head: str) -> str:
        """The title, the description and the commit messages. Without one, a probe blocks sooner."""
        assert self.clone
        parts = []
        # A merge commit that was made here cannot be fetched.
        head = self.target.pull.head.sha if self.target.pull else head
        with self.log.warning_on_failure("The description or the commit messages could not be read."):
            if pull := self.target.own_pull(self.api):
                parts += [pull.title, pull.body or ""]
            self.clone.fetch_history(base, head)
            parts.append(self.clone.git.messages(base, head))
        return "\n\n".join(filter(None, parts))

    def _on_default_branch(self, commit: str) -> bool:
        branch = events.read_event(self.job).repository.default_branch
        return bool(self.clone and branch and self.clone.branch_point(commit, branch) == commit)

    def _open_sides(self, session: Session) -> Sides:
        clone = self.clone = Clone(self.job, session)
        self.start_of_queue = queue.start_of_queue(self.target, clone)
        sides = open_sides(self.job, self.target, clone)
        if self.job.input("head") and sides.head.commit and not self.target.pull:
            self.target = replace(self.target, commit=sides.head.commit)
        return sides

    def _with_entries_ahead(self, own: RunResult, options: Options) -> RunResult:
        if queue.entry_ahead_passed(self.target, self.api, self.log):
            return own
        self.target = replace(self.target, base=self.start_of_queue)
        # The shards compared with another base, so their trials are of no use here.
        result = evaluate(self._open_sides, replace(options, merge=[]), self.secrets, self.log.progress)
        result.report.notes.append(_WHOLE_QUEUE)
        return result

    def _save(self, report: Report) -> Report:
        """Later steps act on these files, so failing to write them is an error."""
        folder = None
        try:
            folder = job_files.write_reports(report, self.job, self.report_dir, self.log)
        except FatalError as problem:
            report = self._with_error(report, problem)
        try:
            job_files.write_summary(_CLOSED if self.target.closed else report, self.job)
            job_files.write_outputs(report, self.job, folder)
        except FatalError as problem:
            report = self._with_error(report, problem)
        return report

    def _with_error(self, report: Report, problem: FatalError) -> Report:
        finding = self.secrets.mask_all(Finding.from_error(problem))
        return report.model_copy(update={"findings": [*report.findings, finding]})
