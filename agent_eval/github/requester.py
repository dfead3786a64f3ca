"""One request through PyGithub, and what its failure means."""

import json
import time
from contextlib import suppress
from functools import partial
from typing import Any

from github.Auth import Token
from github.Requester import Requester

from agent_eval.core.errors import FatalError
from agent_eval.github.job import Job

_TIMEOUT_S = 15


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


class StrictRequester(Requester):
    """PyGithub's own takes a redirected write, or a proxy's page, for a success."""

    def __init__(self, job: Job) -> None:
        if not job.api_url.startswith(("https://", "http://")):
            raise FatalError(
                "GITHUB_API_URL is not a URL.", fix="Outside GitHub Actions, use `agent-eval run`."
            )
        super().__init__(
            auth=Token(job.token) if job.token else None,
            base_url=job.api_url,
            timeout=_TIMEOUT_S,
            user_agent="agent-eval",
            per_page=100,
            verify=True,
            # Its retries repeat a POST that may have gone through, and wait up to an hour for a rate limit.
            retry=None,
            pool_size=None,
            lazy=True,
        )

    def requestJsonAndCheck(
        self,
        verb: str,
        url: str,
        parameters: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        input: Any | None = None,
        follow_302_redirect: bool = False,
    ) -> tuple[dict[str, Any], Any]:
        """Every call of a PyGithub object comes here. `requestJson` sends it to no server but ours."""
        send = partial(self.requestJson, verb, parameters=parameters, headers=headers, input=input)
        try:
            status, received, text = send(url)
            # A renamed repository answers a write with 307. PyGithub follows only the 301 that a read gets.
            if status in (307, 308) and received.get("location", "").startswith(f"{self.base_url}/"):
                status, received, text = send(received["location"])
            if status < 300:
                # A re-run is answered with no body.
                return received, json.loads(text) if text or not url.endswith("/rerun") else None
        # Lost connections, and broken JSON.
        except (OSError, ValueError) as error:
            raise Unavailable(f"GitHub's API could not be reached ({type(error).__name__}).") from None
        # PyGithub's answer to a 301 that leads to another server, or in a circle.
        except RuntimeError:
            raise _redirected() from None
        raise _redirected() if status < 400 else _classified(status, received, text)


def _redirected() -> FatalError:
    return FatalError("GitHub redirected the request.", fix="Push again if the repository was renamed.")


def _classified(status: int, headers: dict[str, str], text: str) -> FatalError:
    said = ""
    with suppress(ValueError, LookupError, TypeError):
        said = str(json.loads(text)["message"])[:200]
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
