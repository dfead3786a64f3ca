"""Gets the two trees that a target stands for."""

import time
from contextlib import suppress
from urllib.parse import urljoin

from agent_eval.core.errors import FatalError
from agent_eval.github.clone import Clone, NoSuchRef
from agent_eval.github.events import Target
from agent_eval.github.job import Job
from agent_eval.github.payloads import PullRequest
from agent_eval.repo.git import GitFailed
from agent_eval.repo.tree import SUBMODULE, Sides, Tree

# GitHub makes a pull request's merge commit a moment after the push.
_MERGE_WAITS_S = (0, 2, 5)


def open_sides(job: Job, target: Target, clone: Clone) -> Sides:
    base = clone.named(job.input("base")) if job.input("base") else None
    head = clone.named(job.input("head")) if job.input("head") else None
    if target.pull and not (base and head):
        merge = _merge_commit(clone, target.head, target.pull)
        merge = _into_base_branch(clone, merge, target.pull, edited=target.edited)
        base, head = base or clone.commit(clone.parents(merge)[0]), head or merge
    head = head or clone.commit(target.head)
    if job.input("compare"):
        base = head
    base = base or _base(job, target, clone, head)
    sides = Sides(Tree.at(clone.git, base), Tree.at(clone.git, head))
    if _fetch_moved_submodules(job, clone, sides):
        return Sides(Tree.at(clone.git, base), Tree.at(clone.git, head))
    return sides


def _merge_commit(clone: Clone, ref: str, pull: PullRequest) -> str:
    """The check run goes on the pull request's head, so that is what must have been merged."""
    for wait_s in _MERGE_WAITS_S if ref.startswith("refs/") else (0,):
        time.sleep(wait_s)
        with suppress(NoSuchRef):
            merge = clone.commit(ref)
            if clone.parents(merge)[1:] == [pull.head.sha]:
                return merge
    raise FatalError(
        f"GitHub has no merge of {pull.head.sha} into `{pull.base.ref}` at `{ref}`.",
        fix="Resolve any conflict, then push again or reopen the pull request.",
    )


def _into_base_branch(clone: Clone, merge: str, pull: PullRequest, *, edited: bool) -> str:
    """After a change of base branch, GitHub's merge can still be into the old one. Then it is made here."""
    parent, branch = clone.parents(merge)[0], pull.base.ref
    tip = clone.fetch(f"refs/heads/{branch}")
    if tip == parent:
        return merge
    on_branch = clone.branch_point(parent, branch) == parent
    # Dates are a last resort: a merge queue's commits are older than their arrival on the branch.
    if on_branch and not edited:
        return merge
    # Not the tip, which moves: shards and re-runs have to arrive at the same commit.
    base = clone.as_of(tip, pull.updated_at) if pull.updated_at else tip
    # The new base branch may contain the old one, so being on it is not enough.
    if on_branch and clone.contains(parent, base):
        return merge
    print(f"GitHub's merge commit is out of date, so the pull request is merged into {base} here.")
    clone.branch_point(pull.head.sha, branch)
    try:
        return clone.merge(base, pull.head.sha)
    except GitFailed:
        raise FatalError(
            f"GitHub's merge commit is not into the current `{branch}`, and git could not make that merge.",
            fix="Resolve any conflict, then push again. Before version 2.38, git cannot make it at all.",
        ) from None


def _base(job: Job, target: Target, clone: Clone, head: str) -> str:
    if target.base:
        # What a force-push replaced may be gone.
        with suppress(NoSuchRef):
            return clone.commit(target.base)
    branch = target.default_branch
    if branch and (job.input("head") or job.ref != f"refs/heads/{branch}"):
        with suppress(NoSuchRef):
            point = clone.branch_point(head, branch)
            if point and point != head:
                return point
    if job.flag("all") or target.remembers:
        return head
    raise FatalError(
        f"This `{job.event_name}` event has no base to compare with.",
        fix="Set the input `base`, or set `all: true` to run every case on this commit alone.",
    )


def _fetch_moved_submodules(job: Job, clone: Clone, sides: Sides) -> bool:
    """A checkout has a submodule at one commit only. What stays absent becomes a coverage finding."""
    fetched = False
    for path, old in sides.base.entries.items():
        new = sides.head.entries.get(path)
        if old.mode != SUBMODULE or new is None or new.mode != SUBMODULE:
            continue
        absent = [entry.oid for entry in (old, new) if not clone.git.commit(entry.oid)]
        if len(absent) != 1:
            continue
        with suppress(FatalError):
            url = _submodule_url(clone, sides.base, path)
            if url.startswith(f"{job.server_url}/"):
                clone.fetch(absent[0], url=url)
                fetched = True
    return fetched


def _submodule_url(clone: Clone, base: Tree, path: str) -> str:
    listed = clone.git.text("config", "--blob", f"{base.commit}:.gitmodules", "--list", "-z")
    settings = dict(row.partition("\n")[::2] for row in listed.split("\0"))
    keys = (key for key, value in settings.items() if key.endswith(".path") and value == path)
    url = settings.get(next(keys, "").removesuffix(".path") + ".url")
    return urljoin(f"{clone.url}/", url) if url else ""
