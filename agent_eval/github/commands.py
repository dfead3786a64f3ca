"""Acts on a maintainer's comment: names the commit that they asked to run, and re-runs the gate's own job.

These are two jobs, so that the one that runs a fork's code holds no token that can start workflows.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent_eval.core.errors import FatalError
from agent_eval.github import events
from agent_eval.github.acceptances import Command, commands_on
from agent_eval.github.api import GitHubApi
from agent_eval.github.job import Job
from agent_eval.github.log import Log
from agent_eval.github.payloads import PullRequest, Repository, WorkflowRun
from agent_eval.github.requester import Refused

_POLL_S = 20
_POLLS = 150
_BY_HAND = "Re-run the job by hand. After 30 days, edit the description, which starts a new run."


def asked_commit(job: Job, api: GitHubApi, log: Log) -> str | None:
    """The head, if a maintainer has named it. An accept command then evaluates it again."""
    pull, commands, new = _read(job, api, log)
    with _replying(pull, api):
        named = {command.word.lower() for command in new if command.verb == "run"}
        if named and pull.head.sha not in named:
            raise FatalError(
                f"Nothing was run: the command does not name this pull request's head, {pull.head.sha}.",
                fix="Read that commit, and give its full SHA in a new comment.",
            )
    if new and any((each.verb, each.word.lower()) == ("run", pull.head.sha) for each in commands):
        return pull.head.sha
    log.annotate("notice", "No maintainer has asked for this commit to run here.")
    return None


def rerun_gate(job: Job, api: GitHubApi, log: Log) -> None:
    """Only the pull request's own job can change that job's result."""
    pull, _, new = _read(job, api, log)
    asked = any(command.verb == "accept" or command.word.lower() == pull.head.sha for command in new)
    if not (asked or job.event_name == "workflow_dispatch"):
        log.annotate("notice", "The comment holds no command that counts, so nothing is re-run.")
        return
    with _replying(pull, api):
        try:
            run = _finished_run(job.input("rerun"), pull, api)
            now = api.pull_request(pull.number)
            # A re-run for an older commit would cancel the run for the new one.
            if now.state == "open" and now.head.sha == pull.head.sha:
                api.rerun(run.id)
                log.annotate("notice", f"Run {run.id} was started again.")
        except Refused as refusal:
            cause = f"The gate was not re-run, which takes `actions: write`. {refusal.cause}"
            raise FatalError(cause, fix=_BY_HAND) from None


def _read(job: Job, api: GitHubApi, log: Log) -> tuple[PullRequest, list[Command], list[Command]]:
    """The pull request, its commands that count, and those among them that started this job."""
    number = job.input("pull-request").removeprefix("#")
    if not number.isdecimal():
        raise FatalError("`pull-request` must be a number.", fix="Give the pull request's number.")
    pull, comment = api.pull_request(int(number)), events.read_event(job).comment
    commands = commands_on(pull, api, log) if comment else []
    return pull, commands, [each for each in commands if comment and each.comment == comment.id]


def _finished_run(workflow: str, pull: PullRequest, api: GitHubApi) -> WorkflowRun:
    """GitHub re-runs no run that is under way, and that one may have read the comments already."""
    for _ in range(_POLLS):
        run = next((run for run in api.workflow_runs(pull.head.sha) if _is_of(run, workflow, pull)), None)
        if run is None:
            cause = f"The gate was not re-run: `{workflow}` has no run on {pull.head.sha}."
            raise FatalError(cause, fix="Resolve any conflict, and see that `rerun` names the gate's file.")
        if run.conclusion == "action_required":
            raise FatalError("The gate's run on this commit waits for approval.", fix="Approve that run.")
        if run.status == "completed":
            return run
        time.sleep(_POLL_S)
    raise FatalError("The gate was not re-run, as it is still running.", fix=_BY_HAND)


def _is_of(run: WorkflowRun, workflow: str, pull: PullRequest) -> bool:
    """Pull requests can share a commit. A fork's run lists none, so its branch has to tell."""
    own = [each.number for each in run.pull_requests or ()]
    return (
        run.path.partition("@")[0].endswith(f"/{workflow}")
        and run.event in ("pull_request", "pull_request_target")
        and run.head_branch == pull.head.ref
        and _name(run.head_repository) == _name(pull.head.repo)
        and (pull.number in own or not own or _name(pull.head.repo) != _name(pull.base.repo))
    )


def _name(repository: Repository | None) -> str | None:
    return repository.full_name if repository else None


@contextmanager
def _replying(pull: PullRequest, api: GitHubApi) -> Iterator[None]:
    """A pull request does not list the runs that its comments start, so a failure would go unseen."""
    try:
        yield
    except FatalError as problem:
        with suppress(FatalError):
            api.repo.get_issue(pull.number).create_comment(f"agent-eval: {problem}")
        raise
