"""What a call costs, and what the ledger lets through."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import Message, Usage
from agent_eval.models.billing import Billing
from agent_eval.models.calls import Answer, Call
from agent_eval.models.routes import find_route
from agent_eval.models.settings import Price
from agent_eval.runtime.spend import Spend, SpendLimitReached
from tests.support.fake_model import Say, error

HELLO = [Message(role="user", content="hello")]
USED = {"input_tokens": 1000, "output_tokens": 100}


def ask(model, timeout_s=20):
    return model.ask("", "hello", timeout_s=timeout_s)


def settled(path, model, body, url="https://models.example.com", **fields):
    spend, route = Spend(), find_route("POST", path)
    call = Call(route, path, json.dumps({"model": model} | fields).encode(), 1)
    return Billing(url, {}, None, spend).settle(
        call, Answer(route, 200, {}, json.dumps(body).encode())
    ), spend


@pytest.mark.parametrize(("path", "model", "body", "usd"), [
    ("messages", "claude-haiku-5-5",
     {"usage": USED | {"server_tool_use": {"web_search_requests": 5}}}, 0.05015),
    ("messages", "claude-haiku-5-5",
     {"usage": USED | {"iterations": [USED | {"type": "compaction"}, USED | {"type": "message"}]}}, 0.0003),
    ("messages", "claude-haiku-5-5", {"usage": USED | {
        "cache_creation_input_tokens": 1000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1000}}}, 0.00035),
    ("responses", "gpt-6.3-astra", {"usage": USED, "service_tier": "default"}, 0.012),
    ("responses", "gpt-6.3-astra", {"usage": USED, "service_tier": "priority"}, 0.024),
    ("responses", "gpt-6.3-astra", {"usage": USED, "output": [
        {"type": "web_search_call"}, {"type": "web_search_call", "action": {"type": "open_page"}},
        {"type": "file_search_call"}]}, 0.0245),
    ("responses", "gpt-3.5-turbo", {"usage": USED, "output": [{"type": "web_search_call"}]}, 0.01065),
    ("messages", "claude-opus-5-5", {"usage": USED | {"speed": "standard"}}, 0.006),
    ("messages", "claude-opus-5-5", {"usage": USED | {"speed": "fast"}}, 0.012),
    ("decisions", "gpt-6.3-astra", {"usage": USED}, 0.012),
])  # fmt: skip
def test_all_that_a_reply_is_billed_for_counts(path, model, body, usd):
    assert settled(path, model, body)[0].paid_usd == pytest.approx(usd)


@pytest.mark.parametrize(
    ("url", "price"), [("https://models.example.com", "$10 and $50"), ("http://localhost:1", "$0.5 and $5")]
)
def test_a_model_with_no_price_counts_at_a_stated_one(url, price):
    usage, spend = settled("responses", "my-deployment", {"usage": USED}, url)
    assert (usage, spend.total_usd) == (Usage(1000, 100), None)
    assert f"my-deployment has no known price, so it counts at {price}" in spend.note()


@pytest.mark.parametrize("reply", [Say("ok", output_tokens=2_000_000), Say("x" * 10**6, input_tokens=0)])
def test_a_cost_that_is_not_known_reaches_the_cap(reply, server, connect, session):
    server.reply, session.spend.cap_usd = lambda seen: reply, 1
    with pytest.raises(SpendLimitReached, match="Set `price`"):
        ask(connect())
    session.spend.cap_usd = 100
    assert session.spend.note()


def test_a_search_in_chat_completions_counts():
    body = {"usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
    usage, _ = settled("chat/completions", "gpt-3.5-turbo", body, web_search_options={})
    assert usage.paid_usd == pytest.approx(0.01065)


def test_a_generated_image_counts_toward_the_cap():
    body = {"usage": USED, "output": [{"type": "image_generation_call"}] * 2}
    assert settled("responses", "gpt-6.3-astra", body)[1].note().startswith("An estimated $0.40")


@pytest.mark.parametrize(
    "fields",
    [{"max_tokens": 1000, "n": 3}, {"generationConfig": {"maxOutputTokens": 1000, "candidateCount": 3}}],
)
def test_the_estimate_covers_each_choice(fields):
    billing = Billing("https://models.example.com", {}, Price(input=0, output=10), Spend())
    call = Call(find_route("POST", "chat/completions"), "", json.dumps(fields).encode(), 1)
    assert billing.estimate(call) == pytest.approx(0.03)


def after_one_reply(price, usage):
    """The billing, its ledger, the call, and the estimate from before the reply."""
    spend, route = Spend(), find_route("POST", "responses")
    billing, call = Billing("https://models.example.com", {}, price, spend), Call(route, "", b"{}", 1)
    first = billing.estimate(call)
    billing.settle(call, Answer(route, 200, {}, json.dumps({"usage": usage}).encode()))
    return billing, spend, call, first


def test_the_estimate_covers_input_that_a_request_only_names():
    billing, _, call, first = after_one_reply(Price(input=10, output=0), USED | {"input_tokens": 50_000})
    assert (first, billing.estimate(call)) == pytest.approx((1, 0.5))


def test_one_call_with_no_reply_counts_little_and_many_count_in_full():
    billing, spend, call, first = after_one_reply(Price(input=0, output=10), USED)
    billing.keep_estimate(call)
    assert spend.assumed_usd == pytest.approx(0.01)
    for _ in range(3):
        billing.keep_estimate(call)
    assert billing.estimate(call) == first == pytest.approx(0.64)


def test_a_free_model_has_no_note(connect, session):
    ask(connect(price={"input": 0, "output": 0}))
    assert (session.spend.total_usd, session.spend.note()) == (0, None)


def test_calls_that_are_made_at_once_stay_near_the_cap(server, connect, session):
    server.reply = lambda seen: time.sleep(0.1) or Say("ok", output_tokens=50_000)
    session.spend.cap_usd, model = 2, connect(price={"input": 0, "output": 10})

    def try_asking(_):
        with suppress(SpendLimitReached):
            ask(model)

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(try_asking, range(20)))
    assert len(server.requests) == 4


def test_an_estimate_over_the_cap_stops_nothing(connect, session):
    session.spend.cap_usd, model = 0.01, connect(price={"input": 1, "output": 10})
    with ThreadPoolExecutor(4) as pool:
        assert [reply.text for reply in pool.map(ask, [model] * 8)] == ["ok"] * 8


def test_a_call_with_no_reply_keeps_its_estimate_and_a_rejected_one_does_not(server, connect, session):
    model, over = connect(price={"input": 0, "output": 10}, params={"max_tokens": 1000}), threading.Event()
    for reply in (lambda seen: error(400), lambda seen: over.wait(20) and None):
        assert session.spend.note() is None
        server.reply = reply
        with pytest.raises(TrialError):
            ask(model, timeout_s=0.5)
    over.set()
    assert session.spend.note().startswith("An estimated $0.01")


def test_shards_divide_each_cap():
    whole = Spend(20)
    whole.shards, suite = 4, Spend(8, part_of=whole)
    suite.charge(Usage(cost_usd=1.9))
    with pytest.raises(SpendLimitReached, match=r"1/4 of `max_spend_usd` \(\$8\)"):
        suite.charge(Usage(cost_usd=0.1))


def test_a_conversation_asks_for_the_prompt_cache_and_one_question_does_not(server, connect):
    model = connect("anthropic")
    model.complete("", HELLO, timeout_s=20)
    ask(model)
    assert [seen.body.get("cache_control") for seen in server.seen] == [{"type": "ephemeral"}, None]


@pytest.mark.parametrize(
    ("params", "marks"), [({}, 2), ({"cache_control": {"type": "ephemeral", "ttl": "1h"}}, 1)]
)
def test_a_long_prompt_is_cached_for_the_other_cases_too(server, connect, params, marks):
    prompt = "Some background.\n" * 200
    connect("anthropic", params=params).complete(prompt, HELLO, timeout_s=20)
    [seen] = server.seen
    assert (seen.system, json.dumps(seen.body).count("cache_control")) == (prompt, marks)


def test_a_server_that_refuses_what_we_add_is_asked_without(server, connect):
    def reply(seen):
        if "cache_control" in json.dumps(seen.body):
            return error(400, "cache_control: Extra inputs are not permitted")
        return error(400, "max_tokens: 32000 > 8192") if seen.body["max_tokens"] > 8192 else "ok"

    server.reply, model = reply, connect("anthropic")
    assert [model.complete("Long. " * 500, HELLO, timeout_s=20).text for _ in range(2)] == ["ok", "ok"]
    assert len(server.requests) == 4


def test_an_answer_in_the_models_place_is_free(server, connect, session):
    def stand_in(call, send):
        said = {"content": call.request.instructions}
        body = {"choices": [{"message": said, "finish_reason": "stop"}]}
        return Answer(call.route, 200, {}, json.dumps(body).encode())

    reply = connect(model="gpt-4o").complete("Echo.", HELLO, timeout_s=20, stand_in=stand_in)
    assert (reply.text, server.requests, session.spend.total_usd) == ("Echo.", [], None)


def test_embeddings_count():
    body = {"usage": {"prompt_tokens": 1000}}
    usage, _ = settled("embeddings", "text-embedding-3-small", body, "https://api.openai.com/v1")
    assert usage.paid_usd == pytest.approx(0.00002)
