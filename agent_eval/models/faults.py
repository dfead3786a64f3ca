"""Reads an API's error reply and says what kind it is."""

import json
import math
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from agent_eval.core.masking import Secrets
from agent_eval.models.conversation import Json, first_object, objects

QUOTED_CHARACTERS = 400
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 529,
}
_NO_CREDIT_CODES = {"insufficient_quota", "billing_error", "enforced_spend_limit_reached", "daily_quota"}
_NO_CREDIT = re.compile(r"credit balance is too low|reached your specified .*usage limits", re.IGNORECASE)
_WRONG_KEY = re.compile(r"API key not valid|pass a valid API key|incorrect API key", re.IGNORECASE)
_UNKNOWN_MODEL = re.compile(r"(invalid|unknown) model|not a valid model|model not exist", re.IGNORECASE)
_REFUSAL_CODES = {
    "content_filter",
    "content_policy_violation",
    "bio_policy",
    "misalignment_policy_violation",
    "moderated",
}
_MODERATED = re.compile(
    r"(input|prompt|content|request) was flagged|content (management )?policy"
    # Either word alone is also in errors about a filter's own settings.
    r"|\A(?=.*(moderation|guardrail))(?=.*(violat|blocked|flagged|intervened|filtered))",
    re.IGNORECASE | re.DOTALL,
)
_TOO_LONG = re.compile(r"context|too long|input.tokens|prompt.tokens", re.IGNORECASE)


@dataclass(frozen=True)
class ErrorResponse:
    status: int
    message: str
    codes: frozenset[str]
    param: str
    headers: Mapping[str, str]
    delay_s: float | None = None
    """The wait that the body asks for."""

    @property
    def is_out_of_credit(self) -> bool:
        return self.status == 402 or bool(self.codes & _NO_CREDIT_CODES or _NO_CREDIT.search(self.message))

    @property
    def is_wrong_key(self) -> bool:
        if self.status == 400:
            return bool(_WRONG_KEY.search(self.message))
        # OpenAI answers 403 for a model that a good key may not use.
        return self.status in (401, 403) and "model_not_found" not in self.codes and not self.is_refusal

    @property
    def is_refusal(self) -> bool:
        """Whether a filter stopped this one request."""
        moderated = self.status in (200, 400, 403) and _MODERATED.search(self.message)
        return bool(self.codes & _REFUSAL_CODES or moderated)

    @property
    def asks_for_responses_api(self) -> bool:
        return self.status in (400, 404) and "v1/responses" in self.message

    @property
    def is_passing(self) -> bool:
        usually = self.status in (408, 409, 429) or self.status >= 500
        return {"true": True, "false": False}.get(self.headers.get("x-should-retry", ""), usually)

    def is_permanent(self, params: Collection[str]) -> bool:
        """Whether it is about the address, the model or a parameter, and so holds for every case."""
        if self.status in (404, 405) or 300 <= self.status < 400 or "model_not_found" in self.codes:
            return True
        if self.status not in (400, 422) or _TOO_LONG.search(self.message):
            return False
        blamed = {self.param, *re.findall(r"\w+", self.message.partition(". ")[0])}
        return bool(self.param == "model" or _UNKNOWN_MODEL.search(self.message) or blamed & set(params))

    @property
    def retry_after_s(self) -> float | None:
        for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
            with suppress(ValueError):
                seconds = float(self.headers.get(name, "")) / per_second
                if 0 <= seconds < math.inf:
                    return seconds
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(self.headers.get("retry-after", "")):
                return max(0, mktime_tz(date) - time.time())
        return self.delay_s


def fault_in(status: int, headers: Mapping[str, str], body: Any) -> ErrorResponse | None:
    """`body` is the reply's JSON, or else its text. Gateways also send errors with status 200."""
    error = _error(body)
    if error is None and status == 200:
        return None
    error = error or {}
    details = error.get("details")
    named = (error.get("code"), error.get("type"), first_object(details).get("error_code"))
    codes = [*(str(code) for code in named if code), *_implied_codes(error)]
    if status == 200:
        stated = (
            int(code) if re.fullmatch(r"[45][0-9]{2}", code) else _STATUS_OF_TYPE.get(code) for code in codes
        )
        status = next(filter(None, stated), status)
    text = as_text(error.get("message") or body)
    match error:
        # A gateway's own message may be only "Provider returned error".
        case {"message": str(), "metadata": {"raw": raw}} if raw:
            inner = _error(json_or_text(as_text(raw))) or {}
            text = f"{text.rstrip('.')}: {as_text(inner.get('message') or raw)}"
    return ErrorResponse(
        status, text, frozenset(codes), str(error.get("param") or ""), headers, _delay_s(details)
    )


def quoted(text: str, secrets: Secrets) -> str:
    """What a server said, as one short sentence."""
    words = " ".join(secrets.mask(text)[:QUOTED_CHARACTERS].split())
    return f"{words.rstrip('.') or '(nothing)'}."


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _implied_codes(error: Json) -> list[str]:
    match error:
        case {"metadata": {"flagged_input": _} | {"reasons": [_, *_]}}:
            return ["moderated"]
        # Gemini asks for a wait of seconds even when the quota is the day's.
        case {"details": list(details)} if re.search(r'"quotaId": "\w*PerDay', json.dumps(details)):
            return ["daily_quota"]
    return []


def _delay_s(details: Any) -> float | None:
    for detail in objects(details):
        match detail:
            case {"retryDelay": str(delay)} if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?s", delay):
                return float(delay[:-1])
    return None


def _error(body: Any) -> Json | None:
    match body:
        case {"error": error} | [{"error": error}] | {"choices": [{"error": error}, *_]} if error:
            return error if isinstance(error, dict) else {"message": error}
        case {"object": "error"}:
            return dict(body)
    return None
