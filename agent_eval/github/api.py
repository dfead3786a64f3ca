"""The calls to GitHub, through PyGithub, with bounded waits and no blind retry of a POST."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from operator import attrgetter
from typing import Any, TypeVar
from urllib.parse import quote

from github.AuthenticatedUser import AuthenticatedUser
from github.CheckRun import CheckRun
from github.GithubException import GithubException
from github.GithubObject import NotSet
from github.Issue import Issue
from github.IssueComment import IssueComment
from github.PaginatedList import PaginatedList
from github.Repository import Repository
from github.Rule import Rule
from pydantic import ValidationError

from agent_eval.core.errors import FatalError
from agent_eval.github.job import Job
from agent_eval.github.payloads import PullRequest, WorkflowRun
from agent_eval.github.requester import RateLimited, Refused, StrictRequester, Unavailable

_TRIES = 3
# For all failed tries and waits together. Once it is spent, each call gets one try.
_OUTAGE_BUDGET_S = 75
_RATE_LIMIT_BUDGET_S = 180
# Failures this far apart, such as before and after the evaluation, do not share a budget.
_BUDGET_RENEWED_AFTER_S = 300
# GitHub's docs ask for a minute, then longer each time, where a limit names no time.
_RATE_LIMIT_WAIT_S = 60
_LAST_EDIT = "query($id: ID!) { node(id: $id) { ... on IssueComment { lastEditedAt } } }"
_MOST_ITEMS = 10_000

T = TypeVar("T")


class _Budget:
    """How long the action may still wait for GitHub."""

    def __init__(self) -> None:
        self._outage_s: float = _OUTAGE_BUDGET_S
        self._rate_limit_s: float = _RATE_LIMIT_BUDGET_S
        self._next_rate_limit_wait_s = _RATE_LIMIT_WAIT_S
        self.last_used = time.monotonic()

    def take(self, failure: Unavailable, tries: int, took_s: float) -> float | None:
        """How long to wait before the next try. None if there is to be none."""
        self.last_used = time.monotonic()
        self._outage_s -= took_s
        wait_s = failure.retry_after_s
        if tries == _TRIES:
            return None
        if isinstance(failure, RateLimited):
            if wait_s is None:
                wait_s = self._next_rate_limit_wait_s
                self._next_rate_limit_wait_s *= 2
            if wait_s > self._rate_limit_s:
                return None
            self._rate_limit_s -= wait_s
            print(f"Waiting {wait_s:.0f} s for GitHub's rate limit.", flush=True)
            return wait_s
        wait_s = tries if wait_s is None else wait_s
        if wait_s > self._outage_s:
            return None
        self._outage_s -= wait_s
        return wait_s


class GitHubApi:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._budget = _Budget()

    @cached_property
    def repo(self) -> Repository:
        """Lazy: `get_issue` and the like make no request until a field is read. Each request gets one try."""
        return Repository(StrictRequester(self._job), url=f"/repos/{self._job.repository}")

    def pull_request(self, number: int, *, retry: bool = True) -> PullRequest:
        """Validated like an event's, since its commits become arguments of git."""
        pull = self.repo.get_pull(number)
        try:
            return PullRequest.model_validate((self.patiently(pull.complete) if retry else pull).raw_data)
        except ValidationError:
            raise FatalError("GitHub's answer is not the expected pull request.") from None

    def merged_pulls(self, commit: str) -> list[int]:
        """The pull requests that brought this commit to the default branch."""
        pulls = self._sorted(self.repo.get_commit(commit).get_pulls(), "number")
        return [pull.number for pull in pulls if pull.merged_at]

    def comments(self, number: int) -> list[IssueComment]:
        return self._sorted(self.repo.get_issue(number).get_comments(), "id")

    def own_issues(self) -> list[Issue]:
        """Open and closed ones, oldest first."""
        return self._sorted(self.repo.get_issues(state="all", creator=self.own_login), "number")

    def check_runs(self, commit: str, name: str | None = None) -> list[CheckRun]:
        """Newest first."""
        runs = self.repo.get_commit(commit).get_check_runs(name or NotSet, filter="all")
        return self._sorted(runs, "id")[::-1]

    def workflow_runs(self, commit: str) -> list[WorkflowRun]:
        """The newest hundred, newest first."""
        # PyGithub's own class fails on `pull_requests: null`, which GitHub may send.
        answer = self._request("GET", "actions/runs", {"head_sha": commit, "per_page": 100})
        listed = answer.get("workflow_runs", ())
        return sorted(map(WorkflowRun.model_validate, listed), key=attrgetter("id"), reverse=True)

    def rerun(self, run: int) -> None:
        # PyGithub's own call hides why it failed. GitHub refuses a repeat while the run is under way.
        self._request("POST", f"actions/runs/{run}/rerun")

    def branch_rules(self, branch: str) -> list[Rule]:
        # `Branch.get_rules` of PyGithub 2.11 leaves the repository out of the address.
        url = f"/repos/{self._job.repository}/rules/branches/{quote(branch, safe='')}"
        return self._sorted(PaginatedList(Rule, self.repo.requester, url), "type")

    def is_own_app(self, run: CheckRun) -> bool:
        """Whether GitHub Actions made it, or the app whose token the action holds."""
        if run.app is None:
            return False
        return run.app.slug == "github-actions" or f"{run.app.slug}[bot]" == self.own_login

    def was_edited(self, comment: IssueComment) -> bool:
        """`updated_at` also moves when a comment is hidden or shown again. Only GraphQL tells these apart."""
        if comment.updated_at == comment.created_at:
            return False
        match self._graphql(_LAST_EDIT, id=comment.node_id):
            case {"node": {"lastEditedAt": edited_at}}:
                return edited_at is not None
        raise FatalError("GitHub's answer does not say when the comment was last edited.")

    def may_write(self, login: str) -> bool:
        try:
            permission = self.patiently(partial(self.repo.get_collaborator_permission, login))
        except Refused as refusal:
            if refusal.status == 404:
                return False
            raise
        except (LookupError, TypeError):
            raise FatalError("GitHub's answer names no permission.") from None
        return permission in ("admin", "maintain", "write")

    @cached_property
    def own_login(self) -> str:
        """Whose name the token's comments carry."""
        with suppress(Refused):
            return self.patiently(AuthenticatedUser(self.repo.requester, url="/user").complete).login
        # An app's token may not call /user, but GraphQL tells it who it is.
        with suppress(Refused):
            match self._graphql("{ viewer { login } }"):
                case {"viewer": {"login": str(login)}}:
                    return login.removesuffix("[bot]") + "[bot]"
        return "github-actions[bot]"

    def create_status(self, commit: str, fields: dict[str, str]) -> None:
        # Only the newest status of a name counts, so a repeated POST does no harm.
        self.patiently(partial(self.repo.get_commit(commit).create_status, **fields))

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Repeats `attempt` while GitHub is unavailable. It must look before it writes a second time."""
        if time.monotonic() - self._budget.last_used > _BUDGET_RENEWED_AFTER_S:
            self._budget = _Budget()
        tries = 0
        while True:
            tries, started = tries + 1, time.monotonic()
            try:
                return attempt()
            except Unavailable as failure:
                wait_s = self._budget.take(failure, tries, time.monotonic() - started)
                if wait_s is None:
                    raise FatalError(failure.cause, fix="Re-run the job later.") from None
            time.sleep(wait_s)

    def _request(self, verb: str, path: str, query: dict[str, Any] | None = None) -> Any:
        url = f"/repos/{self._job.repository}/{path}"
        return self.patiently(partial(self.repo.requester.requestJsonAndCheck, verb, url, query))[1]

    def _sorted(self, listing: Iterable[T], field: str) -> list[T]:
        """A listing keeps its pages, so another try starts at the page that failed."""
        try:
            items = self.patiently(lambda: sorted(islice(listing, _MOST_ITEMS + 1), key=attrgetter(field)))
        # PyGithub checks an item only when a field is read.
        except (AttributeError, TypeError, GithubException):
            raise FatalError("GitHub's answer is not the expected list.") from None
        if len(items) > _MOST_ITEMS:
            raise FatalError(f"GitHub lists over {_MOST_ITEMS:,} items.")
        return items

    def _graphql(self, query: str, **variables: str) -> Any:
        def attempt() -> Any:
            try:
                reply = self.repo.requester.graphql_query(query, variables)[1]
            except GithubException as failure:
                reply = failure.data
            match reply:
                # GraphQL reports a rate limit with the status 200.
                case {"errors": [{"type": "RATE_LIMITED" | "RATE_LIMIT"}, *_]}:
                    raise RateLimited("GitHub's GraphQL rate limit was exceeded.")
                case {"data": data}:
                    return data
            return None

        return self.patiently(attempt)
