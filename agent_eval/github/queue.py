"""The entries ahead of a merge group.

A group's `base_sha` is the entry before it. With "Only merge non-failing pull requests" off, GitHub merges
every entry once the last one passes. So a group may pass only if the entry before it has passed, or if all
that it would bring to the branch has been evaluated together.
"""

import time

from agent_eval.core.errors import FatalError
from agent_eval.github.api import GitHubApi
from agent_eval.github.check_run import is_own
from agent_eval.github.clone import Clone
from agent_eval.github.events import Target
from agent_eval.github.log import Log

# 20 minutes in all, with few requests: a repository's jobs share 1,000 an hour.
_WAITS_S = (5, 10, 15, 30, *[60] * 19)


def start_of_queue(target: Target, clone: Clone) -> str | None:
    """The commit of the target branch that the entries ahead are built on. None if there are none."""
    if not (target.required and target.queue_branch and target.base):
        return None
    if clone.fetch(f"refs/heads/{target.queue_branch}") == target.base:
        return None
    start = clone.branch_point(target.base, target.queue_branch)
    if start is None:
        cause = f"This merge group shares no history with `{target.queue_branch}`."
        raise FatalError(cause, fix="Add the pull request to the queue again.")
    return None if start == target.base else start


def entry_ahead_passed(target: Target, api: GitHubApi, log: Log) -> bool:
    """Entries are built side by side, so this waits while that entry has jobs running and no verdict."""
    assert target.base
    unread = "The verdict on the entry ahead in the queue could not be read, which takes `checks: read`."
    with log.warning_on_failure(unread):
        for wait_s in (0, *_WAITS_S):
            if wait_s:
                print(f"Waiting for the verdict on {target.base}, the entry ahead in the queue.", flush=True)
                time.sleep(wait_s)
            runs = api.check_runs(target.base)
            for run in runs:
                if run.name == target.check_name and is_own(run, api):
                    return run.conclusion == "success"
            if not any(run.status != "completed" and api.is_own_app(run) for run in runs):
                break
    return False
