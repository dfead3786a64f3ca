"""Calls a model: retries, errors and the bill."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from agent_eval.errors import PassingFault, Problem, TrialError
from agent_eval.models import anthropic, openai, prices
from agent_eval.models.conversation import Api, Malformed, Reply, Tool, Turn
from agent_eval.models.endpoint import Endpoint, Unreachable
from agent_eval.models.faults import Fault, fault_in
from agent_eval.models.settings import ModelSettings
from agent_eval.retries import OutOfRetries, with_retries
from agent_eval.session import Session
from agent_eval.trace import Message

APIS: dict[str, Api] = {"anthropic": anthropic, "openai": openai}
# After so many calls in a row have used up their retries, the next ones get none until one succeeds.
OUTAGE_CALLS = 3
QUOTED_CHARACTERS = 400


class Model:
    """Many threads may call it at once."""

    def __init__(self, settings: ModelSettings, key: str | None, session: Session) -> None:
        self._settings, self._session, self._has_key = settings, session, key is not None
        self._api = APIS[settings.api]
        base = urlsplit(settings.base_url or self._api.BASE_URL)
        url = base._replace(path=self._api.path(base.path.rstrip("/"))).geturl()
        price = settings.price
        self._tariff = prices.own_tariff(price) if price else prices.list_tariff(settings.model, url)
        self._endpoint = Endpoint(url, self._api.headers(key), session.stopping)
        session.cleanup.callback(self._endpoint.close)
        self._has_answered = False
        self._failed_in_a_row = 0
        self._hopeless: str | None = None

    def ask(self, system: str, user: str, *, timeout_s: float) -> Reply:
        return self.complete(system, [Message(role="user", content=user)], timeout_s=timeout_s)

    def complete(
        self, system: str, turns: Sequence[Turn], *, tools: Sequence[Tool] = (), timeout_s: float
    ) -> Reply:
        """`timeout_s` covers every attempt and the waits between them."""
        if self._hopeless and not self._has_answered:
            raise TrialError(self._hopeless)
        request = {"model": self._settings.model, **self._api.request(system, turns, tools)}
        content = json.dumps(request | self._settings.params).encode()
        deadline = time.monotonic() + timeout_s
        retry_until = deadline if self._failed_in_a_row < OUTAGE_CALLS else time.monotonic()
        try:
            reply = with_retries(
                lambda: self._attempt(content, deadline), self._session.stopping, deadline=retry_until
            )
        except TimeoutError:
            raise TrialError(f"Timed out: {self._endpoint.host} did not answer within `timeout_s`.") from None
        except OutOfRetries as error:
            self._failed_in_a_row += 1
            if isinstance(error.__cause__, Unreachable):
                self._hopeless = str(error)
            raise
        self._has_answered, self._failed_in_a_row = True, 0
        return reply

    def _attempt(self, content: bytes, deadline: float) -> Reply:
        received = self._endpoint.post(content, deadline)
        text = received.content.decode("utf-8-sig", errors="replace")
        body = _json_or_text(text)
        usage = prices.priced(self._api.tokens(body) if isinstance(body, dict) else None, self._tariff)
        self._session.spend.charge(usage)
        fault = fault_in(received.status, received.headers, body)
        if fault and not fault.is_refusal:
            raise self._error_for(fault)
        try:
            reply = Reply(fault.message, "refused") if fault else self._api.reply(body)
        except Malformed as why:
            cause = f"The reply from {self._endpoint.host} does not fit `api: {self._settings.api}`, as {why}"
            raise TrialError(f"{cause}: {self._quote(text)}") from None
        return replace(reply, usage=usage, latency_ms=received.latency_ms)

    def _error_for(self, fault: Fault) -> Exception:
        cause = f"{self._endpoint.host} answered {fault.status}: {self._quote(fault.message)}"
        if fault.is_out_of_credit:
            return Problem(cause, fix="Add credit to the account, or raise its limit.")
        if fault.is_wrong_key:
            name = self._settings.key_name
            missing = f"No key was sent. Set {name}, and name it in `api_key_env`."
            return Problem(cause, fix=f"Check the key in {name}." if self._has_key else missing)
        if fault.is_passing:
            return PassingFault(cause, retry_after_s=fault.retry_after_s)
        if fault.is_permanent(self._settings.params):
            cause = self._hopeless = f"{cause} Check `model`, `params` and `base_url`."
        return TrialError(cause)

    def _quote(self, text: str) -> str:
        words = " ".join(self._session.secrets.mask(text)[:QUOTED_CHARACTERS].split())
        return f"{words.rstrip('.') or '(nothing)'}."


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
