import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.transcript import Usage
from agent_eval.models import anthropic, openai, responses
from agent_eval.models.conversation import Malformed, NoOutput
from agent_eval.models.faults import fault_in
from agent_eval.models.settings import ModelSettings
from tests.support.fake_model import Say, error
from tests.support.loopback import Response

KEY = "dummy-key-0123456789"


def ask(model, user="hello", timeout_s=20):
    return model.ask("Be brief.", user, timeout_s=timeout_s)


def key_name(api):
    return "ANTHROPIC_API_KEY" if api == "anthropic" else "OPENAI_API_KEY"


def completion(finish_reason="stop", **message):
    return Response({"choices": [{"message": message, "finish_reason": finish_reason}]})


def test_a_call_carries_the_key_and_params_and_nothing_else(api, server, connect, monkeypatch):
    monkeypatch.setenv(key_name(api), f"{KEY}\n")
    server.key, server.reply = KEY, lambda seen: f"{seen.system} {seen.user}"
    reply = ask(connect(api, params={"max_tokens": 14}), "締切 \ud83d")
    assert (reply.text, reply.gave_up) == ("Be brief. 締切 \ud83d", None)
    body = server.seen[0].body
    if api == "openai-responses":
        assert body.keys() == {"model", "instructions", "input", "store", "max_output_tokens"}
        assert (body["max_output_tokens"], body["store"]) == (14, False)
    else:
        assert body.keys() - {"system"} == {"model", "messages", "max_tokens"}
        assert body["max_tokens"] == 14


@pytest.mark.parametrize(
    ("api", "suffix"),
    [("openai", "/v1/"), ("openai", "/v1/chat/completions"), ("anthropic", "/v1"), ("anthropic", "/")],
)
def test_base_url_may_be_written_in_several_ways(api, suffix, server, connect):
    assert ask(connect(api, base_url=f"{server.url}{suffix}?api-version=1")).text == "ok"
    assert server.requests[0].query == {"api-version": "1"}


def test_a_missing_key_is_refused_before_any_call(api, session):
    with pytest.raises(FatalError, match=f"{key_name(api)} is not set"):
        ModelSettings(api=api, model="m").connect(session)


@pytest.mark.parametrize(("named", "sent"), [(None, None), ("OPENAI_API_KEY", f"Bearer {KEY}")])
def test_only_a_named_key_crosses_a_network_unencrypted(named, sent, server, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    ask(connect(base_url="http://gateway.invalid/v1", api_key_env=named))
    assert server.requests[0].headers["authorization"] == sent


@pytest.mark.parametrize(
    "keys",
    [
        {"base_url": "localhost:8000"},
        {"base_url": "http://localhost:port"},
        {"base_url": "https://user:secret@localhost"},
        {"api_key_env": "${KEY}"},
        {"params": {"stream": True}},
        {"params": {"messages": []}},
        {"price": {"input": -1, "output": 1}},
    ],
)
def test_settings_that_cannot_work_are_refused(keys):
    with pytest.raises(ValidationError, match=next(iter(keys))):
        ModelSettings(api="openai", model="m", **keys)


def test_settings_import_no_heavy_library():
    heavy = {"urllib3", "genai_prices", "jsonschema"}
    code = f"import sys, agent_eval.agents.chat; print({heavy} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_wrong_key_stops_the_run_and_is_not_shown(api, server, connect, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server.key = "another"
    with pytest.raises(FatalError, match="Check the key in MY_KEY") as raised:
        ask(connect(api, api_key_env="MY_KEY"))
    assert KEY not in str(raised.value)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "response",
    [
        error(403),
        error(402),
        error(429, code="insufficient_quota"),
        error(429, details={"error_code": "enforced_spend_limit_reached"}),
        error(400, "Your credit balance is too low to access the API."),
        Response([{"error": {"code": 400, "message": "API key not valid."}}], 400),
        error(200, code=401),
    ],
)
def test_what_no_trial_can_survive_stops_the_run(response, server, connect):
    server.reply = lambda seen: response
    with pytest.raises(FatalError):
        ask(connect())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("response", "requests"),
    [
        (error(404, "model: nope"), 1),
        (error(403, code="model_not_found"), 1),
        (error(400, "Unsupported value.", param="temperature"), 1),
        (error(400, "`temperature` is deprecated for this model."), 1),
        (Response(b"", 308, {"location": "https://elsewhere.invalid"}), 1),
        (error(400, "input length and `max_tokens` exceed context limit"), 3),
        (error(400, "messages.0: text must not be empty"), 3),
        (error(500, headers={"x-should-retry": "false"}), 3),
    ],
)
def test_a_permanent_error_is_not_tried_by_every_case(response, requests, server, connect):
    server.reply = lambda seen: response
    model = connect(params={"temperature": 0, "max_tokens": 5})
    for _ in range(3):
        with pytest.raises(TrialError, match=f"answered {response.status}"):
            ask(model)
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    "fault",
    [
        429,
        408,
        529,
        None,
        error(200, code=502),
        error(200, type="overloaded_error"),
        Response(b"<html>", 502),
    ],
)
def test_a_passing_fault_is_retried(api, fault, server, connect):
    server.reply = lambda seen: fault if len(server.seen) < 3 else "ok"
    assert ask(connect(api)).text == "ok"
    assert len(server.seen) == 3


def test_a_wait_is_neither_latency_nor_part_of_the_timeout(server, connect, session):
    server.reply = lambda seen: error(429, headers={"retry-after": 100}) if len(server.seen) == 1 else "ok"
    reply = ask(connect(), timeout_s=50)
    assert session.rate_limiters.clock.skipped_s > 99
    assert reply.latency_ms < 50_000


def test_a_server_that_was_never_reached_is_given_up(connect, session):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for _ in range(10):
            with pytest.raises(TrialError, match=r"cannot be reached.*did not recover"):
                ask(connect(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}"))
    assert session.rate_limiters.clock.skipped_s < 26


@pytest.mark.parametrize(
    "response",
    [
        Response(b""),
        Response(b"<html>Sign in</html>"),
        Response(b"[" * 100_000),
        Response({}),
        Response({"choices": [], "content": None}),
        Response({"content": [{"type": "text"}], "stop_reason": "end_turn"}),
        Response({"content": [], "stop_reason": "tool_use"}),
        Response({"error": "no", **completion(content="").body}),
        completion(None, content=None),
        completion(content=7),
        completion("tool_calls", content=""),
        completion("error", content="half"),
    ],
)
def test_a_malformed_reply_is_an_error_and_no_answer(api, response, server, connect):
    server.reply = lambda seen: response
    with pytest.raises(TrialError):
        ask(connect(api))


def test_a_model_that_stops_without_a_word_has_answered_nothing(server, connect):
    body = {"choices": [{"message": {"content": None}, "finish_reason": "stop"}]}
    server.reply = lambda seen: Response(body | {"usage": {"prompt_tokens": 9, "completion_tokens": 1}})
    assert ask(connect("openai")).text == ""


WORDS = st.sampled_from(["function", "name", "arguments", "type", "text", "tool_use", "id", "input", "code"])
JSON = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)


@given(JSON, JSON)
def test_any_json_is_read_or_called_malformed(first, second):
    message = {"content": first, "tool_calls": second}
    body = {"choices": [{"message": message}], "content": first, "stop_reason": "end_turn", "usage": second}
    body |= {"status": "completed", "output": [{"type": "message", "content": first}, second]}
    assert fault_in(500, {}, {"error": first}).status == 500
    for api in (openai, responses, anthropic):
        tokens = api.tokens(body)
        assert tokens is None or tokens.input > 0
        with suppress(Malformed, NoOutput):
            assert isinstance(api.reply(body).text, str)


@pytest.mark.parametrize(
    ("say", "gave_up"),
    [
        (Say("med", stop="truncated"), False),
        (Say(" ", stop="truncated"), True),
        (Say("No.", stop="refused"), True),
        (error(400, code="content_filter"), True),
    ],
)
def test_only_a_reply_with_nothing_to_grade_gives_up(api, say, gave_up, server, connect):
    server.reply = lambda seen: say
    assert bool(ask(connect(api)).gave_up) == gave_up


def test_a_refusal_field_gives_up(server, connect):
    server.reply = lambda seen: completion(content=None, refusal="I can't.")
    assert "refused" in ask(connect()).gave_up


def test_an_oversized_reply_is_refused(server, connect, monkeypatch):
    monkeypatch.setattr(limits, "STREAM_BYTES", 1000)
    server.reply = lambda seen: "x" * 2000
    with pytest.raises(TrialError, match="sent more than"):
        ask(connect())


@contextmanager
def dripping(opening):
    def drip():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(opening)
            while True:
                time.sleep(0.02)
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("opening", [b"HTTP/1.1 200 OK\r\nSlow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_dripping_server_times_out(opening, connect):
    with dripping(opening) as url, pytest.raises(TrialError, match="Timed out"):
        ask(connect(base_url=url), timeout_s=0.2)


def test_stopping_the_run_ends_a_call_that_waits(connect, session):
    with dripping(b"HTTP/1.1 200 OK\r\n\r\n") as url, pytest.raises(TrialError, match="stopped"):
        model = connect(base_url=url)
        threading.Timer(0.1, session.stopping.set).start()
        ask(model)


def test_threads_get_their_own_answers(server, connect):
    server.reply = lambda seen: seen.user
    model, questions = connect(), [str(number) for number in range(100)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda question: ask(model, question).text, questions)) == questions


def test_cost_leaves_out_the_cache_discount_and_the_bill_does_not(api, server, connect, session):
    server.reply = lambda seen: Say("ok", input_tokens=1000, cached_tokens=800, output_tokens=100)
    usage = ask(connect(api, price={"input": 10, "output": 20, "cache_read": 1})).usage
    assert usage == Usage(1000, 100, 0.012, 0.0048)
    assert session.spend.total_usd == 0.0048


@pytest.mark.parametrize("name", ["claude-sonnet-4-5", "anthropic/claude-sonnet-4-5"])
def test_a_known_model_is_priced_from_the_list(api, name, server, connect):
    server.reply = lambda seen: Say("ok", input_tokens=1000, cached_tokens=1000, output_tokens=100)
    assert ask(connect(api, model=name)).usage == Usage(1000, 100, 0.0045, 0.0018)


def test_unknown_is_never_zero(server, connect, session):
    assert ask(connect()).usage == Usage(100, 10)
    for reply in (completion(content="ok"), Say("ok", input_tokens=0, output_tokens=0)):
        server.reply = lambda seen, reply=reply: reply
        assert ask(connect(model="gpt-4o")).usage == Usage()
    assert session.spend.total_usd is None


def test_reaching_the_cap_stops_the_run(connect, session):
    session.spend.cap_usd = 0.0001
    with pytest.raises(FatalError, match="max_spend_usd"):
        ask(connect(model="gpt-4o"))
