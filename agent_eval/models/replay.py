"""Answers one trial's model calls from a recording for as long as they are the same, and records them."""

import difflib
import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from agent_eval.core.errors import FatalError, KeyNeeded
from agent_eval.core.masking import Secrets
from agent_eval.core.transcript import Usage
from agent_eval.models.calls import Answer, Call, Rejected, Send, is_stream
from agent_eval.models.comparable import Varying, each_text
from agent_eval.models.conversation import Malformed
from agent_eval.models.streams import data_in, split_events, unsplit, with_data

MOST_BYTES = 16 << 20
"""Of one recording, before it is compressed. Later calls are left out, and so go live."""

_HEADERS_THAT_COUNT = ("anthropic-beta", "anthropic-version", "openai-beta")
_SHOWN_LINES, _SHOWN_CHARACTERS = 12, 160

_log = logging.getLogger(__name__)


class Exchange(NamedTuple):
    request: str
    """A digest."""
    new_lines: list[str]
    """What the request says that no earlier one did. It is only shown, never compared."""
    status: int
    content_type: str
    reply: str
    usage: Usage
    rejected: str | None
    had_key: bool
    is_free: bool


@dataclass
class Recorded:
    exchanges: list[Exchange] = field(default_factory=list)
    learned: dict[str, list[str]] = field(default_factory=dict)
    """By model, what the run had found out about the requests that its server takes."""
    ending: str = ""
    """A digest of what the agent did and answered, and of its grades."""
    time: float = field(default_factory=time.time)
    """Of the oldest reply."""


class Replay:
    """Many threads may call it at once. Each recorded reply is given once, in any order."""

    def __init__(self, earlier: Recorded | None, varying: Varying, secrets: Secrets) -> None:
        self.earlier, self.varying, self._secrets = earlier, varying, secrets
        self.recorded: Recorded | None = Recorded(learned=dict(earlier.learned) if earlier else {})
        """None if this trial cannot be replayed."""
        self.replayed, self.is_live = 0, earlier is None
        self._left = list(earlier.exchanges) if earlier else []
        self._seen: set[str] = set()
        self._bytes = 0
        self._difference = ""
        self._lock = threading.Lock()

    @property
    def is_the_same(self) -> bool:
        """A dropped call that costs nothing, such as a moderation, shows in no transcript."""
        return not self.is_live and not any(each.is_free and not each.rejected for each in self._left)

    def answer(self, server: str, missing_key: FatalError | None, call: Call, send: Send) -> Answer:
        """With `missing_key`, the call would be sent without one."""
        headers = {name: call.headers[name] for name in _HEADERS_THAT_COUNT if name in call.headers}
        address = f"{call.method} {server}/{call.path}?{call.query}".rstrip("?")
        asked = {"address": address, **headers, "": self.varying.request(call.content)}
        digest = hashlib.sha256(json.dumps(asked).encode()).hexdigest()
        with self._lock:
            new = [line for line in dict.fromkeys(_lines(asked, self._secrets)) if line not in self._seen]
            self._seen.update(new)
            found = self._take(digest, call, new)
        if found:
            exchange, answer = found
            self._keep(exchange)
            if exchange.rejected and answer.fault:
                raise Rejected(exchange.rejected, answer.fault, answer)
            return answer
        asking = Exchange(digest, new, 0, "", "", Usage(), None, missing_key is None, not call.route.tokens)
        try:
            # A server at a `base_url` may need no key, but this one was given one before.
            if missing_key and self.earlier and self.earlier.exchanges[0].had_key:
                raise missing_key
            answer = send(call)
        except Rejected as error:
            self._record(asking._replace(rejected=self._secrets.mask(str(error))), call, error.answer)
            raise
        except KeyNeeded as error:
            raise KeyNeeded(error.cause + self._difference, fix=error.fix) from None
        self._record(asking, call, answer)
        return answer

    def _take(self, digest: str, call: Call, new: Sequence[str]) -> tuple[Exchange, Answer] | None:
        if self.is_live:
            return None
        # A reply may name a value that this trial does not have.
        with suppress(KeyError):
            if exchange := next((each for each in self._left if each.request == digest), None):
                headers = {"content-type": exchange.content_type}
                content = _rewritten(
                    exchange.reply, is_stream(exchange.status, headers), self.varying.restored
                )
                usage = (
                    exchange.usage
                    if exchange.usage.cost_usd is None
                    else replace(exchange.usage, billed_usd=0)
                )
                self._left.remove(exchange)
                self.replayed += 1
                if self.recorded and self.earlier:
                    self.recorded.time = self.earlier.time
                return exchange, Answer(
                    call.route, exchange.status, headers, content.encode(), usage, is_replayed=True
                )
        self.is_live = True
        nearest = max(self._left, key=lambda each: len({*each.new_lines} & {*new}), default=None)
        shown = difference(nearest.new_lines if nearest else [], new)
        _log.debug("A trial goes live, as its request differs:\n%s", shown)
        self._difference = " The model would see something new, so no recording can answer." + (
            f"\n{shown}" if shown else ""
        )
        return None

    def _record(self, asking: Exchange, call: Call, answer: Answer) -> None:
        mask, streams = self._secrets.mask, is_stream(answer.status, answer.headers)
        if call.path.startswith("conversations") or call.request.settings.get("conversation"):
            # The server would hold none of the replayed turns.
            self.recorded = None
        with suppress(Malformed):
            output = call.route.api.output(answer.fields) if call.route.api and not answer.fault else ""
            # Masked, it would be another reply. A stream may also split the secret.
            if mask(said := json.dumps(output, ensure_ascii=False, default=str)) == said:
                text = unsplit(answer.content, self.varying.pattern) if streams else answer.text
                reply = mask(_rewritten(text, streams, self.varying.steady))
                kind = answer.headers.get("content-type", "")
                self._keep(
                    asking._replace(status=answer.status, content_type=kind, reply=reply, usage=answer.usage)
                )

    def _keep(self, exchange: Exchange) -> None:
        with self._lock:
            self._bytes += len(exchange.reply) + sum(map(len, exchange.new_lines))
            if self.recorded and self._bytes <= MOST_BYTES:
                self.recorded.exchanges.append(exchange)


current: ContextVar[Replay | None] = ContextVar("replay", default=None)
"""Of the trial that this thread runs. Its agent, its judge and its simulated user all go through it."""


def difference(old: Sequence[str], new: Sequence[str]) -> str:
    """A short diff. A long line is shown from where it starts to differ."""
    shown = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            pairs = zip(old[a], new[c], strict=False) if kind == "replace" else ()
            same = next((at for at, (one, other) in enumerate(pairs) if one != other), 0)
            for sign, lines in (("-", old[a:b]), ("+", new[c:d])):
                for number, line in enumerate(lines[: _SHOWN_LINES // 2]):
                    start = 0 if number else max(0, same - _SHOWN_CHARACTERS // 2)
                    shown.append(f"{sign} {'…' * bool(start)}{line[start : start + _SHOWN_CHARACTERS]}")
    return "\n".join(shown[:_SHOWN_LINES])


def _lines(data: Any, secrets: Secrets, name: str = "") -> Iterator[str]:
    if isinstance(data, dict):
        for key, each in data.items():
            yield from _lines(each, secrets, secrets.mask(key))
    elif isinstance(data, list):
        for each in data:
            yield from _lines(each, secrets, name)
    else:
        text = secrets.mask(data if isinstance(data, str) else json.dumps(data))
        yield from f"{name}: {text}".splitlines()


def _rewritten(reply: str, streams: bool, change: Callable[[str], str]) -> str:
    """With `change` applied to each text in its JSON. What has no such text stays as it was sent."""
    if streams:
        return "".join(_rewritten_event(event, change) for event in split_events([reply.encode()]))
    with suppress(ValueError):
        if (changed := each_text(data := json.loads(reply), change)) != data:
            return json.dumps(changed)
    return reply


def _rewritten_event(event: bytes, change: Callable[[str], str]) -> str:
    changed = each_text(data := data_in(event), change)
    return event.decode() if changed == data else with_data(event, changed)
