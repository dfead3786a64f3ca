"""The one path to a model server: its key, the waiting, what each fault means, and the bill."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from agent_eval.core.errors import FatalError, KeyNeeded, TransientError, TrialError
from agent_eval.core.keys import key_of
from agent_eval.models.billing import Billing
from agent_eval.models.calls import Abandoned, Answer, Call, Rejected, StandIn, is_stream
from agent_eval.models.conversation import Malformed, NoOutput
from agent_eval.models.endpoint import Endpoint, Incoming
from agent_eval.models.faults import ErrorResponse, quoted
from agent_eval.models.prices import NOTHING
from agent_eval.models.replay import Replay
from agent_eval.models.routes import APIS
from agent_eval.models.settings import Price, ServerSettings
from agent_eval.models.streams import data_in, split_events
from agent_eval.runtime import pacing
from agent_eval.runtime.session import Session


class Provider:
    """Many threads may call it at once."""

    def __init__(
        self, settings: ServerSettings, prices: Mapping[str, Price], user: str, session: Session
    ) -> None:
        """Raises FatalError if a key is missing, and names `user` as what cannot be called."""
        self.settings, self._session = settings, session
        api = APIS[settings.api]
        self._missing_key, self._needs_key = None, not settings.base_url
        try:
            self._key, self._own_headers = settings.credentials(session)
        except KeyNeeded as error:
            self._key, self._own_headers, self._missing_key, self._needs_key = None, {}, error, True
        if not (self._missing_key or settings.key_is_in_headers or session.key(settings.key_name)):
            self._missing_key = KeyNeeded(
                f"{settings.key_name} is not set, so {user} cannot be called.",
                fix="Set it. In a workflow, pass the secret in the step's `env`.",
            )
        if not session.defers_keys:
            self._require_key()
        self._usual_headers = api.headers(self._key)
        base = urlsplit(settings.base_url or api.BASE_URL)
        self._base = base._replace(path=api.root(base.path.rstrip("/")), fragment="")
        url = self._base.geturl()
        # With connections of their own, many suites and sides would run out of files.
        self._endpoint = session.shared(url, lambda: Endpoint(url, session.stopping))
        self._rate_limiter = session.rate_limiter(url)
        self._billing = Billing(url, prices, settings.price, session.spend)
        self.host, self.has_answered = self._rate_limiter.host, False

    def send(self, call: Call, stand_in: StandIn | None = None, replay: Replay | None = None) -> Answer:
        """Gives a reply, or a filter's refusal. Raises Rejected for a fault of this one request."""
        send = partial(self._replayed, replay) if replay else self._send
        return stand_in(call, send) if stand_in else send(call)

    def quote(self, text: str) -> str:
        return quoted(text, self._session.secrets)

    def _require_key(self) -> None:
        if self._missing_key and self._needs_key:
            raise self._missing_key

    def _replayed(self, replay: Replay, call: Call) -> Answer:
        # A header of the config may choose the model, or how it works.
        server = self._base.geturl() + (f" {key_of(self.settings.headers)}" if self.settings.headers else "")
        answer = replay.answer(server, self._missing_key, call, self._send)
        if answer.is_replayed and call.route.tokens:
            self._session.model_calls.append("replayed")
            self._session.spend.charge(NOTHING)
        return answer

    def _send(self, call: Call) -> Answer:
        self._require_key()
        answer = pacing.with_retries(lambda: self._attempt(call), self._session.stopping)
        if call.route.tokens:
            self._session.model_calls.append("paid")
        return answer

    def _attempt(self, call: Call) -> Answer:
        caller, spend = call.caller, self._session.spend

        def require_wanted() -> None:
            self._session.stop_if_asked()
            if caller and not caller.is_waiting():
                raise Abandoned(f"The agent gave up on a call that was waiting for {self.host}.")

        if caller:
            caller.on_attempt(math.inf)
        with (
            spend.reserve(lambda: self._billing.estimate(call), require_wanted),
            self._rate_limiter.call((call.path, call.content), call.timeout_s, require_wanted) as paced,
        ):
            spend.require_left()
            if caller:
                caller.on_attempt(paced.sent_at - call.used_s)
            answer = self._fetch(call, paced)
            answer.usage = self._billing.settle(call, answer)
            if answer.fault and not answer.fault.is_refusal:
                raise self._error_for(call, answer, answer.fault)
            if call.needs_output and not answer.fault and _has_no_output(answer):
                raise TransientError(f"{self.host} sent a reply with no output from the model.")
        answer.latency_ms = max(0, answer.latency_ms - paced.queued_s * 1000)
        if caller:
            caller.on_attempt(paced.sent_at + paced.queued_s - call.used_s)
        self.has_answered |= call.route.tokens is not None
        return answer

    def _fetch(self, call: Call, paced: pacing.Call) -> Answer:
        query = "&".join(filter(None, (self._base.query, call.query)))
        url = self._base._replace(path=f"{self._base.path}/{call.path}", query=query).geturl()
        headers = {**self._usual_headers, **call.headers, **self._own_headers}
        started, status = time.monotonic(), None

        def deadline() -> float:
            return -math.inf if call.caller and call.caller.is_over() else paced.deadline

        try:
            with self._endpoint.request(call.method, url, headers, call.content, deadline) as incoming:
                status = incoming.status
                answer = Answer(call.route, status, incoming.headers, b"")
                if is_stream(status, incoming.headers):
                    self._read_stream(call, incoming, answer)
                else:
                    answer.content, answer.latency_ms = b"".join(incoming.chunks), _ms_since(incoming)
                return answer
        except TrialError as error:
            # A server bills for a reply that never reaches us, but not for a connection that fails at once.
            at_once = isinstance(error, TransientError) and time.monotonic() - started < pacing.SLOW_CALL_S
            if status == 200 or (status is None and not at_once):
                self._billing.keep_estimate(call)
            raise

    def _read_stream(self, call: Call, incoming: Incoming, answer: Answer) -> None:
        stream, events, listener = call.route.stream(), [], call.listener
        if listener:
            listener.on_stream(incoming.headers)
        try:
            # It is read to its end, so that the connection can be used again.
            for event in split_events(incoming.chunks):
                if stream.ended:
                    continue
                stream.add(data := data_in(event))
                if stream.failed:
                    event = self._session.secrets.mask(event.decode(errors="replace")).encode()
                events.append(event)
                answer.latency_ms = _ms_since(incoming)
                if listener:
                    listener.on_event(event, data)
            if not stream.is_whole:
                raise TransientError(f"The stream from {self.host} ended before the reply did.")
        except TrialError as error:
            if not stream.ended:
                # An agent that has part of the reply must ask again itself.
                raise (TrialError(str(error)) if listener else error) from None
        answer.content, answer.stream = b"".join(events), stream

    def _error_for(self, call: Call, answer: Answer, fault: ErrorResponse) -> Exception:
        cause = f"{self.host} answered {fault.status}: {self.quote(fault.message)}"
        if fault.is_out_of_credit:
            return FatalError(cause, fix="Add credit to the account, or raise its limit.")
        # A key may be allowed to call models and nothing else. Once it has worked, a 403 is for one call.
        if fault.is_wrong_key and call.route.tokens and not (fault.status == 403 and self.has_answered):
            error = KeyNeeded if self._missing_key else FatalError
            return error(cause, fix=self.settings.key_fix(was_sent=self._key is not None))
        if not fault.is_passing or fault.status in call.not_retried:
            return Rejected(cause, fault, answer)
        if answer.stream and call.listener:
            return TrialError(cause)
        return TransientError(cause, status=fault.status, retry_after_s=fault.retry_after_s)


def _has_no_output(answer: Answer) -> bool:
    with suppress(Malformed):
        try:
            reply = answer.reply
        except NoOutput:
            return True
        return reply.stop == "finished" and not (reply.text or reply.tool_calls or answer.usage.output_tokens)
    return False


def _ms_since(incoming: Incoming) -> float:
    return (time.perf_counter() - incoming.sent_at) * 1000
