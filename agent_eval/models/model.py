"""Calls a model: retries, errors and the bill."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from agent_eval.core.errors import FatalError, TransientError, TrialError
from agent_eval.core.transcript import Message, Usage
from agent_eval.models import anthropic, openai, prices, responses
from agent_eval.models.conversation import Json, Malformed, ModelApi, NoOutput, Reply, Tool, Turn
from agent_eval.models.endpoint import Endpoint, Received, shared_endpoint
from agent_eval.models.faults import ErrorResponse, fault_in, json_or_text, quoted
from agent_eval.models.settings import ModelSettings
from agent_eval.models.thoughts import without_thoughts
from agent_eval.runtime.retries import TryAgain, with_retries
from agent_eval.runtime.session import Session

APIS: dict[str, ModelApi] = {"anthropic": anthropic, "openai": openai, "openai-responses": responses}
# Servers agree on no wording for it. If the cause is another, it shows again without the schema.
_REFUSING_A_SCHEMA = (400, 404, 422, 500, 501)


class _SchemaRefused(TrialError):
    pass


class _Route(NamedTuple):
    api: ModelApi
    endpoint: Endpoint
    params: Json


class Model:
    """Many threads may call it at once."""

    def __init__(
        self, settings: ModelSettings, key: str | None, headers: Mapping[str, str], session: Session
    ) -> None:
        self._settings, self._session, self._has_key = settings, session, key is not None
        api = APIS[settings.api]
        self._base_url, self._headers = settings.base_url or api.BASE_URL, {**api.headers(key), **headers}
        self._route = self._open(api)
        self._rate_limiter = session.rate_limiter(self._base_url)
        price, url = settings.price, self._url(api)
        self._tariff = prices.own_tariff(price) if price else prices.list_tariff(settings.model, url)
        self._has_answered = False
        self._hopeless: str | None = None

    def ask(self, system: str, user: str, *, timeout_s: float, schema: Json | None = None) -> Reply:
        """The reply is held to the JSON `schema` where the server can do that."""
        turns = [Message(role="user", content=user)]
        with suppress(_SchemaRefused):
            return self.complete(system, turns, timeout_s=timeout_s, schema=schema)
        return self.complete(system, turns, timeout_s=timeout_s)

    def complete(
        self,
        system: str,
        turns: Sequence[Turn],
        *,
        tools: Sequence[Tool] = (),
        timeout_s: float,
        schema: Json | None = None,
    ) -> Reply:
        """`timeout_s` is for the attempt that is answered, without the waits before it."""
        if self._hopeless and not self._has_answered:
            raise TrialError(self._hopeless)
        if timeout_s <= 0:
            raise TrialError("Timed out: the earlier turns used up `timeout_s`.")
        attempt = partial(self._attempt, system, turns, tools, timeout_s, schema)
        reply = with_retries(attempt, self._session.stopping)
        self._has_answered = True
        return reply

    def _url(self, api: ModelApi) -> str:
        base = urlsplit(self._base_url)
        return base._replace(path=api.path(base.path.rstrip("/"))).geturl()

    def _open(self, api: ModelApi) -> _Route:
        endpoint = shared_endpoint(self._url(api), self._headers, self._session)
        params = self._settings.params
        return _Route(api, endpoint, responses.renamed(params) if api is responses else params)

    def _attempt(
        self, system: str, turns: Sequence[Turn], tools: Sequence[Tool], timeout_s: float, schema: Json | None
    ) -> Reply:
        route = self._route
        request = {"model": self._settings.model, **route.api.request(system, turns, tools)}
        params = route.api.with_schema(route.params, schema) if schema else route.params
        content = json.dumps(request | params).encode()
        with self._rate_limiter.call(content, timeout_s) as call:
            received = route.endpoint.post(content, lambda: call.deadline)
            reply, usage = self._read(route, received, with_schema=params != route.params)
        latency_ms = max(0, received.latency_ms - call.queued_s * 1000)
        return replace(reply, text=without_thoughts(reply.text), usage=usage, latency_ms=latency_ms)

    def _read(self, route: _Route, received: Received, *, with_schema: bool) -> tuple[Reply, Usage]:
        text = received.content.decode("utf-8-sig", errors="replace")
        body = json_or_text(text)
        usage = prices.priced(route.api.tokens(body) if isinstance(body, dict) else None, self._tariff)
        self._session.spend.charge(usage)
        fault = fault_in(received.status, received.headers, body)
        if fault and not fault.is_refusal:
            if with_schema and fault.status in _REFUSING_A_SCHEMA:
                raise _SchemaRefused
            raise self._error_for(fault, route)
        try:
            reply = (
                Reply("", "refused", reason=self._quote(fault.message)) if fault else route.api.reply(body)
            )
            if reply.stop == "finished" and not (reply.text or reply.tool_calls or usage.output_tokens):
                raise NoOutput
        except NoOutput:
            raise TransientError(
                f"{self._rate_limiter.host} sent a reply with no output from the model."
            ) from None
        except Malformed as why:
            cause = (
                f"The reply from {self._rate_limiter.host} does not fit `api: {self._settings.api}`, as {why}"
            )
            raise TrialError(f"{cause}: {self._quote(text)}") from None
        return reply, usage

    def _error_for(self, fault: ErrorResponse, route: _Route) -> Exception:
        cause = f"{self._rate_limiter.host} answered {fault.status}: {self._quote(fault.message)}"
        if fault.asks_for_responses_api and route.api is openai and not self._has_answered:
            # Current OpenAI models take tools only there.
            if self._route is route:
                self._route = self._open(responses)
            return TryAgain(cause)
        if fault.param == "include" and route.api is responses and "include" not in route.params:
            # Models that do not reason refuse the request for their reasoning.
            self._route = route._replace(params=route.params | {"include": []})
            return TryAgain(cause)
        if fault.is_out_of_credit:
            return FatalError(cause, fix="Add credit to the account, or raise its limit.")
        # With a key that has worked, a 403 is about this one request.
        if fault.is_wrong_key and not (fault.status == 403 and self._has_answered):
            return FatalError(cause, fix=self._settings.key_fix(was_sent=self._has_key))
        if fault.is_passing:
            return TransientError(cause, status=fault.status, retry_after_s=fault.retry_after_s)
        if fault.is_permanent({*self._settings.params, *route.params}):
            cause = self._hopeless = f"{cause} Check `model`, `params` and `base_url`."
        return TrialError(cause)

    def _quote(self, text: str) -> str:
        return quoted(text, self._session.secrets)
