"""Decides from the event what is compared and where the result goes."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from agent_eval.core.errors import FatalError
from agent_eval.github.api import GitHubApi
from agent_eval.github.job import Job
from agent_eval.github.payloads import FULL_SHA, Event, MergeGroup, PullRequest, Repository

DEFAULT_CHECK_NAME = "Agent Eval"
_QUEUE_REF = re.compile(r"gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+$")

T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    commit: str
    """Carries the check run."""
    head: str
    check_name: str
    base: str | None = None
    """Where the event names one. A pull request's is the first parent of `head`."""
    default_branch: str | None = None
    """Set where the point at which head left this branch may serve as base."""
    pull: PullRequest | None = None
    """Receives the comment. `head` is its merge commit."""
    queued: int | None = None
    """The pull request that a merge group adds."""
    queue_branch: str | None = None
    """The branch that a merge group is for."""
    edited: bool = False
    """The pull request's base branch may have been changed, which does not renew its merge commit."""
    base_changed: bool = False
    """This event changed the base branch, so the commit's earlier result no longer holds."""
    required: bool = False
    """The result is the verdict on a whole pull request or merge group, and has the required name."""
    from_fork: bool = False
    reviewed: bool = False
    """A maintainer has asked for exactly this commit to run."""
    remembers: bool = False
    """The commit is on the default branch already, and only fills the cache's memory."""

    @property
    def closed(self) -> bool:
        return self.required and self.pull is not None and self.pull.state == "closed"

    def own_pull(self, api: GitHubApi) -> PullRequest | None:
        """The pull request that is evaluated, also in a merge group."""
        return api.pull_request(self.queued) if self.queued else self.pull


def bare_target(job: Job) -> Target:
    """What is known without the payload. Its name is never the required one."""
    return Target(job.sha, job.sha, f"{_required_name(job)} ({job.event_name})")


def find_target(job: Job, api: GitHubApi, asked: str | None = None) -> Target:
    """`asked` is the commit that a maintainer's comment names."""
    if job.input("pull-request") or job.input("reviewed-commit"):
        return _reviewed(job, api, asked)
    event = read_event(job)
    target = _of_event(job, event, api)
    if target.pull:
        base_changed = event.changes is not None and event.changes.base is not None
        target = replace(target, edited=event.action == "edited", base_changed=base_changed)
        target = _brought_up_to_date(target, api)
    narrowed = job.input("base") or job.input("head")
    if job.event_name != "merge_group" and not target.pull:
        on_branch = job.event_name == "push" and job.ref == f"refs/heads/{target.default_branch}"
        return replace(target, remembers=job.flag("remember") and on_branch and not narrowed)
    return target if narrowed else replace(target, check_name=_required_name(job), required=True)


def _brought_up_to_date(target: Target, api: GitHubApi) -> Target:
    """A re-run gets the first attempt's payload, whatever has happened to the pull request since."""
    # A failure here is not waited out: the base branch is checked again before anything is published.
    with suppress(FatalError):
        if target.pull and not target.pull.merged:
            now = api.pull_request(target.pull.number, retry=False)
            if now.base.ref != target.pull.base.ref:
                return replace(target, pull=now.model_copy(update={"head": target.pull.head}), edited=True)
            current = now.model_dump(include={"state", "title", "body"})
            return replace(target, pull=target.pull.model_copy(update=current))
    return target


def _of_event(job: Job, event: Event, api: GitHubApi) -> Target:
    bare = replace(bare_target(job), default_branch=event.repository.default_branch)
    match job.event_name:
        case "pull_request" | "pull_request_review" | "pull_request_review_comment":
            return _of_pull(job, _part(job, event.pull_request), merge=job.sha)
        case "pull_request_target":
            # GITHUB_SHA is the default branch here, which holds nothing of the pull request.
            return _of_pull(job, _part(job, event.pull_request))
        case "merge_group":
            return _of_group(job, _part(job, event.merge_group))
        case "push" if event.deleted:
            raise FatalError("This push deleted a ref, so there is nothing to evaluate.")
        case "push":
            return replace(bare, base=event.before if (event.before or "").strip("0") else None)
        case "workflow_run":
            return replace(bare, from_fork=_is_fork(job, _part(job, event.workflow_run).head_repository))
    if event.issue and event.issue.pull_request:
        # The `head` input could name the code of the pull request that was commented on.
        return replace(bare, from_fork=_is_fork(job, api.pull_request(event.issue.number).head.repo))
    return bare


def _of_pull(job: Job, pull: PullRequest, merge: str | None = None) -> Target:
    return Target(
        commit=pull.head.sha,
        head=merge or f"refs/pull/{pull.number}/merge",
        check_name=bare_target(job).check_name,
        pull=pull,
        from_fork=_is_fork(job, pull.head.repo),
    )


def _of_group(job: Job, group: MergeGroup) -> Target:
    named = _QUEUE_REF.search(group.head_ref)
    return Target(
        commit=group.head_sha,
        head=group.head_sha,
        check_name=bare_target(job).check_name,
        base=group.base_sha,
        queued=int(named[1]) if named else None,
        queue_branch=group.base_ref.removeprefix("refs/heads/"),
    )


def _reviewed(job: Job, api: GitHubApi, asked: str | None) -> Target:
    number = job.input("pull-request").removeprefix("#")
    commit = asked or job.input("reviewed-commit").lower()
    if not asked and job.event_name != "workflow_dispatch":
        cause = f"`pull-request` and `reviewed-commit` are refused on `{job.event_name}`."
        raise FatalError(cause, fix="Use the workflow for commands, in which a maintainer names the commit.")
    if not number.isdecimal() or not re.fullmatch(FULL_SHA, commit):
        cause = "`pull-request` must be a number, and `reviewed-commit` a full SHA."
        raise FatalError(cause, fix="Give both. A short SHA or a branch could come to mean other code.")
    if job.input("base") or job.input("head"):
        raise FatalError("`reviewed-commit` evaluates a whole pull request.", fix="Remove `base` and `head`.")
    pull = api.pull_request(int(number))
    if pull.head.sha != commit:
        cause = f"The head of pull request {pull.number} is {pull.head.sha}, not the reviewed {commit}."
        raise FatalError(cause, fix="Read the new commits, then ask again with the new SHA.")
    return replace(_of_pull(job, pull), check_name=_required_name(job), required=True, reviewed=True)


def _required_name(job: Job) -> str:
    return job.input("check-name", DEFAULT_CHECK_NAME)


def _is_fork(job: Job, repository: Repository | None) -> bool:
    return repository is None or repository.full_name.lower() != job.repository.lower()


def read_event(job: Job) -> Event:
    fix = "Re-run the job. Outside GitHub Actions, use `agent-eval run`."
    try:
        return Event.model_validate_json(Path(job.event_path).read_bytes())
    except OSError as error:
        cause = f"The event payload (GITHUB_EVENT_PATH) cannot be read: {error.strerror}."
        raise FatalError(cause, fix=fix) from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ("event", *first["loc"])))
        raise FatalError(f"The event payload is not usable at `{place}`: {first['msg']}.", fix=fix) from None


def _part(job: Job, part: T | None) -> T:
    if part is None:
        cause = f"The payload of this `{job.event_name}` event does not say what to evaluate."
        raise FatalError(cause, fix="Push again to start a new run.")
    return part
