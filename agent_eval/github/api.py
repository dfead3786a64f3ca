"""The GitHub API calls that the action makes, with bounded waits and no blind retry of a POST."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import count
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import ValidationError
from requests import PreparedRequest, Response, Session

from agent_eval.core.errors import FatalError
from agent_eval.github.job import Job
from agent_eval.github.payloads import Access, CheckRun, Comment, Numbered, Payload, PullRequest, User

_TIMEOUT_S = 15
_TRIES = 3
# For all failed tries and waits together. Once it is spent, each call gets one try.
_OUTAGE_BUDGET_S = 75
_RATE_LIMIT_BUDGET_S = 180
# Failures this far apart, such as before and after the evaluation, do not share a budget.
_BUDGET_RENEWED_AFTER_S = 300
# GitHub's docs ask for a minute, then longer each time, where a limit names no time.
_RATE_LIMIT_WAIT_S = 60
_LAST_EDIT = "query($id: ID!) { node(id: $id) { ... on IssueComment { lastEditedAt } } }"
_PAGE_SIZE = 100
_MOST_PAGES = 100

T = TypeVar("T")
P = TypeVar("P", bound=Payload)


class Refused(FatalError):
    """GitHub will not do this for this token. It answers 404 for what a token may not see."""

    def __init__(self, cause: str, status: int) -> None:
        super().__init__(cause)
        self.status = status


class Unavailable(FatalError):
    """No usable answer came. A write may or may not have happened."""

    def __init__(self, cause: str, retry_after_s: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after_s = retry_after_s


class RateLimited(Unavailable):
    """The request was rejected, so nothing was written."""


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
        self.repo_path = f"/repos/{job.repository}"
        self._budget = _Budget()
        self._http = Session()
        self._http.auth = self._signed
        self._http.headers.update({"Accept": "application/vnd.github+json", "User-Agent": "agent-eval"})

    def pull_request(self, number: int, *, retry: bool = True) -> PullRequest:
        path = f"{self.repo_path}/pulls/{number}"
        return _parsed(PullRequest, self.get(path) if retry else self._send("GET", path))

    def merged_pulls(self, commit: str) -> list[int]:
        """The pull requests that brought this commit to the default branch."""
        pulls = (_parsed(Numbered, item) for item in self.pages(f"{self.repo_path}/commits/{commit}/pulls"))
        return [pull.number for pull in pulls if pull.merged_at]

    def comments(self, number: int) -> list[Comment]:
        return [_parsed(Comment, item) for item in self.pages(f"{self.repo_path}/issues/{number}/comments")]

    def check_runs(self, commit: str, name: str | None = None) -> list[CheckRun]:
        """Newest first."""
        path = f"{self.repo_path}/commits/{commit}/check-runs"
        listed = self.pages(path, key="check_runs", filter="all", **({"check_name": name} if name else {}))
        return sorted((_parsed(CheckRun, item) for item in listed), key=lambda run: run.id, reverse=True)

    def is_own_app(self, run: CheckRun) -> bool:
        """Whether GitHub Actions made it, or the app whose token the action holds."""
        if run.app is None:
            return False
        return run.app.slug == "github-actions" or f"{run.app.slug}[bot]" == self.own_login

    def was_edited(self, comment: Comment) -> bool:
        """`updated_at` also moves when a comment is hidden or shown again. Only GraphQL tells these apart."""
        if comment.updated_at == comment.created_at:
            return False
        match self._graphql(_LAST_EDIT, id=comment.node_id):
            case {"node": {"lastEditedAt": edited_at}}:
                return edited_at is not None
        raise FatalError("GitHub's answer does not say when the comment was last edited.")

    def may_write(self, login: str) -> bool:
        try:
            reply = self.get(f"{self.repo_path}/collaborators/{quote(login, safe='')}/permission")
        except Refused as refusal:
            if refusal.status == 404:
                return False
            raise
        return _parsed(Access, reply).permission in ("admin", "maintain", "write")

    @cached_property
    def own_login(self) -> str:
        """Whose name the token's comments carry."""
        with suppress(Refused):
            return _parsed(User, self.get("/user")).login
        # An app's token may not call /user, but GraphQL tells it who it is.
        with suppress(Refused):
            match self._graphql("{ viewer { login } }"):
                case {"viewer": {"login": str(login)}}:
                    return login.removesuffix("[bot]") + "[bot]"
        return "github-actions[bot]"

    def create_comment(self, number: int, body: str) -> None:
        self._send("POST", f"{self.repo_path}/issues/{number}/comments", {"body": body})

    def update_comment(self, comment: Comment, body: str) -> None:
        self._send("PATCH", f"{self.repo_path}/issues/comments/{comment.id}", {"body": body})

    def create_status(self, commit: str, fields: dict[str, str]) -> None:
        # Only the newest status of a name counts, so a repeated POST does no harm.
        self.patiently(partial(self._send, "POST", f"{self.repo_path}/statuses/{commit}", fields))

    def create_check_run(self, fields: dict[str, Any]) -> None:
        self._send("POST", f"{self.repo_path}/check-runs", fields)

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

    def get(self, path: str, **query: str | int) -> Any:
        return self.patiently(partial(self._send, "GET", path, query=query))

    def pages(self, path: str, key: str | None = None, **query: str) -> Iterator[Any]:
        for page in count(1):
            if page > _MOST_PAGES:
                raise FatalError(f"GitHub lists over {_MOST_PAGES * _PAGE_SIZE:,} items at {path}.")
            reply = self.get(path, per_page=_PAGE_SIZE, page=page, **query)
            items = reply.get(key) if key and isinstance(reply, dict) else reply
            if not isinstance(items, list):
                raise FatalError(f"GitHub's answer for {path} is not a list.")
            yield from items
            if len(items) < _PAGE_SIZE:
                return

    def _graphql(self, query: str, **variables: str) -> Any:
        def attempt() -> Any:
            body = {"query": query, "variables": variables}
            # Enterprise Server has it beside `/api/v3`.
            match self._send("POST", f"{self._job.api_url.removesuffix('/v3')}/graphql", body):
                # GraphQL reports a rate limit with the status 200.
                case {"errors": [{"type": "RATE_LIMITED" | "RATE_LIMIT"}, *_]}:
                    raise RateLimited("GitHub's GraphQL rate limit was exceeded.")
                case {"data": data}:
                    return data
            return None

        return self.patiently(attempt)

    def _send(
        self, method: str, path: str, body: Any = None, query: dict[str, str | int] | None = None
    ) -> Any:
        """`path` may also be a whole address."""
        root = self._job.api_url
        if not root.startswith(("https://", "http://")):
            raise FatalError(
                "GITHUB_API_URL is not a URL.", fix="Outside GitHub Actions, use `agent-eval run`."
            )
        send = partial(self._http.request, method, json=body, timeout=_TIMEOUT_S, allow_redirects=False)
        try:
            response = send(root + path if path.startswith("/") else path, params=query)
            # A renamed repository has moved. The token follows it to no other server.
            moved_to = response.headers.get("location", "") if response.status_code == 301 else ""
            if moved_to.startswith(f"{root}/"):
                response = send(moved_to)
            if response.status_code < 300:
                return response.json() if response.content else None
        # Lost connections, and broken JSON.
        except (OSError, ValueError) as error:
            raise Unavailable(f"GitHub's API could not be reached ({type(error).__name__}).") from None
        raise _classified(response)

    def _signed(self, request: PreparedRequest) -> PreparedRequest:
        """As a plain header, the token would be replaced by a login from `.netrc`."""
        if self._job.token:
            request.headers["Authorization"] = f"token {self._job.token}"
        return request


def _classified(response: Response) -> FatalError:
    status, headers, said = response.status_code, response.headers, ""
    if status < 400:
        return FatalError("GitHub redirected the request.", fix="Push again if the repository was renamed.")
    with suppress(ValueError, LookupError, TypeError):
        said = str(response.json()["message"])[:200]
    cause = f"GitHub answered {status} {said}".strip().removesuffix(".") + "."
    asked = headers.get("retry-after", "")
    wait_s = float(asked) if asked.isdecimal() else None
    reset = headers.get("x-ratelimit-reset", "")
    used_up = headers.get("x-ratelimit-remaining") == "0"
    if status == 429 or (status == 403 and (asked or used_up or "rate limit" in said.lower())):
        if wait_s is None and used_up and reset.isdecimal():
            wait_s = max(float(reset) - time.time(), 0) + 1
        return RateLimited(cause, wait_s)
    if status >= 500:
        return Unavailable(cause, wait_s)
    return Refused(cause, status) if status in (401, 403, 404) else FatalError(cause)


def _parsed(kind: type[P], reply: Any) -> P:
    try:
        return kind.model_validate(reply)
    except ValidationError:
        raise FatalError(f"GitHub's answer is not the expected {kind.__name__}.") from None
