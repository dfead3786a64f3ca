"""Calls a model from this process, for `chat`, the judge and the simulated user."""

import json
from collections.abc import Sequence
from dataclasses import replace

from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import Message
from agent_eval.models import anthropic, openai, replay, responses
from agent_eval.models.calls import Call, Rejected, StandIn
from agent_eval.models.conversation import Json, Malformed, NoOutput, Reply, Tool, Turn
from agent_eval.models.faults import ErrorResponse
from agent_eval.models.provider import Provider
from agent_eval.models.routes import APIS, Route
from agent_eval.models.settings import ModelSettings
from agent_eval.models.thoughts import without_thoughts
from agent_eval.runtime.session import Session

# Servers agree on no wording for it. If the cause is another, it shows again without the schema.
_REFUSING_A_SCHEMA = (400, 404, 422, 500, 501)
# Fields that we send unasked, and what a server that refuses one gets in its place. None leaves it out.
_FALLBACKS = {"include": None, "cache_control": None, "max_tokens": anthropic.MAX_TOKENS_OF_OLD_MODELS}


class Model:
    """Many threads may call it at once."""

    def __init__(self, settings: ModelSettings, session: Session) -> None:
        self._settings, self._api = settings, APIS[settings.api]
        prices = {settings.model: settings.price} if settings.price else {}
        self._provider = Provider(settings, prices, settings.model, session)
        self._refused: frozenset[str] = frozenset()
        self._hopeless: str | None = None

    def ask(self, system: str, user: str, *, timeout_s: float, schema: Json | None = None) -> Reply:
        """One question. The reply is held to the JSON `schema` where the server can do that."""
        turns = [Message(role="user", content=user)]
        return self.complete(system, turns, timeout_s=timeout_s, schema=schema, repeats=False)

    def complete(
        self,
        system: str,
        turns: Sequence[Turn],
        *,
        tools: Sequence[Tool] = (),
        timeout_s: float,
        schema: Json | None = None,
        repeats: bool = True,
        stand_in: StandIn | None = None,
    ) -> Reply:
        """`timeout_s` is for the attempt that is answered, without the waits before it.

        `repeats` says that later requests start as this one does, so that a write to the cache pays."""
        if self._hopeless and not self._provider.has_answered:
            raise TrialError(self._hopeless)
        if timeout_s <= 0:
            raise TrialError("Timed out: the earlier turns used up `timeout_s`.")
        while True:
            self._share_with_recording()
            api, refused, given = self._api, self._refused, self._settings.params
            own = api.request(self._settings.model, system, turns, tools)
            if repeats and api is anthropic and "cache_control" not in {*refused, *given}:
                own |= anthropic.caching(system)
            own |= {key: _FALLBACKS[key] for key in refused & own.keys()}
            plain = responses.renamed(given) if api is responses else given
            params = api.with_schema(plain, schema) if schema else plain
            body = {key: value for key, value in own.items() if value is not None} | params
            not_retried = _REFUSING_A_SCHEMA if params != plain else ()
            route = Route(self._settings.provider, api.tokens, api, self._settings.model)
            path, content = api.route(route.model), json.dumps(body).encode()
            call = Call(route, path, content, timeout_s, not_retried=not_retried, needs_output=True)
            try:
                return self._reply(call, stand_in)
            except Rejected as error:
                fault = error.fault
                if fault.asks_for_responses_api and api is openai and not self._provider.has_answered:
                    # Current OpenAI models take tools only there.
                    self._api = responses
                elif blamed := _blamed(fault) & own.keys() - params.keys() - refused:
                    self._refused |= blamed
                elif fault.status in not_retried:
                    schema = None
                elif fault.is_permanent({*given, *params}):
                    self._hopeless = f"{error} Check `model`, `params` and `base_url`."
                    raise TrialError(self._hopeless) from None
                else:
                    raise

    def _share_with_recording(self) -> None:
        """Only a run's first calls find out what the server takes, and any trial may be replayed first."""
        if (own := replay.current.get()) and own.recorded:
            name = f"{self._settings.base_url} {self._settings.api} {self._settings.model}"
            known = own.recorded.learned.get(name, [])
            self._api = responses if "responses" in known else self._api
            self._refused |= _FALLBACKS.keys() & known
            own.recorded.learned[name] = [*self._refused, *["responses"] * (self._api is responses)]

    def _reply(self, call: Call, stand_in: StandIn | None) -> Reply:
        provider = self._provider
        answer = provider.send(call, stand_in, replay.current.get())
        try:
            reply = (
                Reply("", "refused", reason=provider.quote(answer.fault.message))
                if answer.fault
                else answer.reply
            )
        except (Malformed, NoOutput) as why:
            cause = f"The reply from {provider.host} does not fit `api: {self._settings.api}`, as {why}"
            raise TrialError(f"{cause}: {provider.quote(answer.text)}") from None
        text = without_thoughts(reply.text)
        return replace(reply, text=text, call=answer.event(call), is_scripted=answer.is_scripted)


def _blamed(fault: ErrorResponse) -> set[str]:
    said = f"{fault.param} {fault.message}" if fault.status in (400, 422) else ""
    # "include" is also an ordinary word.
    return {key for key in _FALLBACKS if key == fault.param or ("_" in key and key in said)}
