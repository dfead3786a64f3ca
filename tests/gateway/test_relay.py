"""The gateway between a real HTTP client and a scripted model."""

import gzip
import json
import socket
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import httpx
import pytest
import zstandard

from agent_eval.agents.agent import Task
from agent_eval.agents.own_agent import Report
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.masking import Secrets
from agent_eval.core.transcript import ModelCall
from agent_eval.core.turns import spoken
from agent_eval.gateway.gateway import Gateway
from agent_eval.gateway.relay import Relay
from agent_eval.models.calls import Answer
from agent_eval.models.settings import Price, ServerSettings
from agent_eval.runtime.session import open_session
from agent_eval.runtime.spend import SpendLimitReached
from tests.support.fake_model import REASONING, THINKING, Call, Say, error
from tests.support.gemini_model import GeminiModel
from tests.support.loopback import Response
from tests.support.streaming_model import StreamingModel

KEY = "sk-theRealKey0123456789"
PRICE = Price(input=3, output=15)
HI = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
SSE = {"Content-Type": "text/event-stream"}
ARGS = {"order": "注文 7"}
TEXT = json.dumps(ARGS)
# Each API's path, where it has its messages, and what returns a tool's result.
APIS = {
    "openai": ("chat/completions", "messages", [
        {"role": "assistant", "content": None,
         "tool_calls": [{"id": "call_0", "function": {"name": "find", "arguments": TEXT}}]},
        {"role": "tool", "tool_call_id": "call_0", "content": "shipped"},
    ]),
    "openai-responses": ("responses", "input", [
        REASONING,
        {"type": "function_call", "call_id": "call_0", "name": "find", "arguments": TEXT},
        {"type": "function_call_output", "call_id": "call_0", "output": "shipped"},
    ]),
    "anthropic": ("v1/messages", "messages", [
        {"role": "assistant", "content": [THINKING, {"type": "tool_use", "id": "call_0", "input": ARGS}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_0", "content": "shipped"}]},
    ]),
}  # fmt: skip


class Bench:
    def __init__(self, stack):
        self.stack, self.model = stack, stack.enter_context(StreamingModel(KEY))
        self.session = stack.enter_context(open_session(Secrets()))

    def open(self, api="openai", prices=None, environment=None, others=(), **keys):
        usual = {"base_url": self.model.settings(api)["base_url"], "price": PRICE}
        self.gateway = Gateway([ServerSettings(api=api, **usual | keys), *others], prices or {}, self.session)
        self.client = self.stack.enter_context(self.gateway.client(environment or {}, 20))
        self.recording = self.stack.enter_context(self.client.record(20))
        env, name = self.client.environment, api.partition("-")[0].upper()
        headers = {"x-api-key" if api == "anthropic" else "authorization": f"Bearer {env[f'{name}_API_KEY']}"}
        http = httpx.Client(
            base_url=env[f"{name}_BASE_URL"], headers=headers, trust_env=False, verify=False, timeout=20
        )
        self.http = self.stack.enter_context(http)
        return self

    def ask(self, **fields):
        return self.http.post("chat/completions", json=HI | fields)

    def transcript(self):
        self.recording.finish()
        return Report("answer").transcript(Task([], (), 20, None), 0, self.recording)


@pytest.fixture
def bench(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with ExitStack() as stack:
        yield Bench(stack)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_tool_call_its_result_and_the_cost_are_recorded(bench, api, stream):
    bench.model.reply = lambda seen: "On its way." if seen.tool_results else Call("find", ARGS)
    path, key, returned = APIS[api]
    fields = {"model": "m", "stream": stream} | ({"max_tokens": 9} if api == "anthropic" else {})
    bench.open(api)
    for messages in (HI["messages"], HI["messages"] + returned):
        assert bench.http.post(path, json=fields | {key: messages}).status_code == 200
    transcript = bench.transcript()
    kinds = ["model_call", "tool_call", "model_call", "message", "message"]
    assert [event.kind for event in transcript.events] == kinds
    assert [(c.name, c.args, c.result, c.outcome) for c in transcript.tool_calls] == [
        ("find", ARGS, "shipped", "run")
    ]
    assert (transcript.events[3].text, transcript.answer) == ("On its way.", "answer")
    assert [message.text for message in spoken(transcript)] == ["answer"]
    assert transcript.events[2].request.tool_results == len("shipped")
    assert transcript.usage.cost_usd == bench.session.spend.total_usd == pytest.approx(0.0009)


@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_usage": True}}])
def test_the_agent_gets_the_stream_that_it_asked_for(bench, options):
    direct = httpx.post(
        f"{bench.model.url}/v1/chat/completions",
        json=HI | {"stream": True} | options,
        headers={"authorization": f"Bearer {KEY}"},
        trust_env=False,
    )
    assert bench.open().ask(stream=True, **options).content == direct.content
    assert bench.transcript().usage.tokens == 110


def test_a_server_that_refuses_stream_options_is_asked_without(bench):
    bench.model.reply = lambda seen: (
        error(400, "No stream_options.") if "stream_options" in seen.body else "ok"
    )
    assert bench.open().ask(stream=True).text.endswith("[DONE]\n\n")
    assert bench.transcript().usage.cost_usd is None


def test_an_event_reaches_the_agent_before_the_server_sends_the_next(bench):
    arrived, first = threading.Event(), b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n'

    def serve():
        with listener.accept()[0] as connection:
            while not connection.recv(65536).endswith(b"}"):
                pass
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n" + first)
            if arrived.wait(20):
                connection.sendall(b"data: [DONE]\n\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        bench.open(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
        with bench.http.stream("POST", "chat/completions", json=HI | {"stream": True}) as response:
            chunks = response.iter_bytes()
            assert next(chunks) == first
            arrived.set()
            assert b"".join(chunks) == b"data: [DONE]\n\n"


@pytest.mark.parametrize("rest", [b"", b'data: {"error": {"type": "server_error", "message": "Oh."}}\n\n'])
def test_half_a_stream_is_an_error_for_the_agent_and_the_trial(bench, rest):
    bench.model.reply = lambda seen: Response(b'data: {"choices": [{"delta": {}}]}\n\n' + rest, headers=SSE)
    with pytest.raises(httpx.RemoteProtocolError):
        bench.open().ask(stream=True)
    with pytest.raises(TrialError, match=r"ended before the reply did|answered 500"):
        bench.transcript()
    assert len(bench.model.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("waits", [False, True])
def test_a_tool_call_counts_only_if_the_agent_got_it(bench, monkeypatch, stream, waits):
    requests, handle = [], Relay.handle
    monkeypatch.setattr(Relay, "handle", lambda *args: (requests.append(args[2]), handle(*args)))
    bench.model.reply = lambda seen: (waits or requests[0].hung_up.wait(20)) and Call("refund")
    with nullcontext() if waits else pytest.raises(httpx.ReadTimeout):
        timeout = httpx.Timeout(20, read=20 if waits else 0.3)
        bench.open().http.post("chat/completions", json=HI | {"stream": stream}, timeout=timeout)
    bench.recording.finish(0.1)
    transcript = bench.transcript()
    assert [call.name for call in transcript.tool_calls] == ["refund"] * waits
    assert transcript.usage.cost_usd > 0


def test_a_call_after_the_answer_does_not_hide_a_rejected_one(bench):
    bench.model.reply = lambda seen: "A title" if seen.body["model"] == "m" else error(404, "No such model.")
    bench.open().ask(model="gone")
    (late := threading.Timer(0.1, bench.ask)).start()
    with pytest.raises(TrialError, match="No such model"):
        bench.recording.finish(0.5)
    late.join()


def test_a_rate_limit_is_waited_out_and_is_not_the_agents_time(bench):
    replies = iter([error(429, headers={"retry-after-ms": "200"}), "ok"])
    bench.model.reply = lambda seen: next(replies)
    assert bench.open().ask().status_code == 200
    assert len([event for event in bench.transcript().events if isinstance(event, ModelCall)]) == 1
    assert bench.recording.extra_s() >= 0.2


def test_latency_starts_with_the_first_call(bench):
    bench.open()
    time.sleep(0.05)
    started = time.monotonic()
    bench.ask()
    bench.recording.finish()
    assert 0 < bench.recording.since_first_call_ms() <= (time.monotonic() - started) * 1000


def test_a_rejected_request_is_the_agents_to_handle(bench):
    bench.model.reply = lambda seen: error(404, f"No model for {KEY}.") if seen.body["model"] == "m" else "ok"
    response = bench.open().ask()
    assert (response.status_code, response.json()["error"]["message"]) == (404, "No model for ***.")
    with pytest.raises(TrialError, match="answered 404"):
        bench.transcript()
    bench.ask(model="fallback")
    assert bench.transcript().usage.tokens == 110


def test_a_wrong_key_stops_the_run(bench):
    bench.model.key = "another"
    assert KEY not in bench.open().ask().text
    with pytest.raises(FatalError, match="Check the key in OPENAI_API_KEY"):
        bench.recording.extra_s()


@pytest.mark.parametrize("stream", [False, True])
def test_no_call_is_sent_past_the_spend_cap(bench, stream):
    bench.session.spend.cap_usd = 0.0008
    bench.open()
    for _ in range(5):
        try:
            bench.ask(stream=stream)
        except httpx.RemoteProtocolError:
            assert stream
    assert len(bench.model.requests) == 2
    with pytest.raises(SpendLimitReached):
        bench.recording.extra_s()


@pytest.mark.parametrize(("price", "unlisted"), [(None, None), (Price(input=7, output=7), 0.007)])
def test_each_call_has_the_price_of_the_model_that_answered(bench, price, unlisted):
    body = {
        "model": "gpt-4o",
        "choices": [{"message": {}}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 0},
    }
    bench.model.reply = lambda seen: (
        Response(body) if seen.body["model"] == "alias" else Say(input_tokens=1000, output_tokens=0)
    )
    bench.open(price=price, prices={"own": PRICE, "gpt-4.1": PRICE})
    for name in ("alias", "gpt-4o-mini", "own", "gpt-4.1", "unlisted"):
        bench.ask(model=name)
    calls = [event for event in bench.transcript().events if isinstance(event, ModelCall)]
    costs = {"gpt-4o": 0.0025, "gpt-4o-mini": 0.00015, "own": 0.003, "gpt-4.1": 0.003, "unlisted": unlisted}
    assert {call.model: call.usage.cost_usd for call in calls} == pytest.approx(costs)


def test_only_a_running_trials_key_is_taken(bench):
    with bench.open().gateway.client({}, 20) as other:
        ended = other.environment["OPENAI_API_KEY"]
    for key in (ended, KEY, "x"):
        assert (
            bench.http.post(
                "chat/completions", json=HI, headers={"authorization": f"Bearer {key}"}
            ).status_code
            == 401
        )
    assert bench.http.base_url.host == "127.0.0.1"
    assert not bench.model.requests


@pytest.mark.parametrize("path", ["batches", "files", "conversations/%2e%2e/batches", "chat/completions%3Fa"])
def test_other_calls_are_not_relayed(bench, path):
    assert "does not relay POST" in bench.open().http.post(path, json=HI).text
    assert not bench.model.requests


def test_the_configs_headers_are_sent_and_no_other_of_the_agents(bench, monkeypatch):
    monkeypatch.setenv("TEAM", "team-secret-1")
    given = {"TEAM": "team-secret-1", "COPY": f"Bearer {KEY}", "OTHER": "kept", "no_proxy": "example.test"}
    bench.open(headers={"x-team": "${TEAM}"}, environment=given, base_url=f"{bench.model.url}/v1?v=1")
    bench.http.post(
        "chat/completions?beta=true", json=HI, headers={"x-target": "b", "x-team": "b", "openai-beta": "a"}
    )
    [request] = bench.model.requests
    assert [request.headers[name] for name in ("x-team", "x-target", "openai-beta")] == [
        "team-secret-1",
        None,
        "a",
    ]
    assert request.query == {"v": "1", "beta": "true"}
    env = bench.client.environment
    assert given.keys() - env.keys() == {"TEAM", "COPY"}
    assert env["no_proxy"] == "example.test,127.0.0.1"


def test_a_redirect_is_not_followed(bench):
    bench.model.reply = lambda seen: Response({}, 307, {"location": "https://elsewhere.invalid"})
    assert "location" not in bench.open().ask().headers
    assert len(bench.model.requests) == 1


def calls_in(bench, path, *exchanges):
    """Each exchange is the messages of a request, and the reply to it."""
    bench.model.respond = lambda request: Response(exchanges[len(bench.model.requests) - 1][1])
    bench.open("anthropic" if path == "v1/messages" else "openai")
    for messages, _ in exchanges:
        assert bench.http.post(path, json={"model": "m", "input": messages}).status_code == 200
    return [(c.name, c.args, c.outcome, c.result, c.is_error) for c in bench.transcript().tool_calls]


@pytest.mark.parametrize(("path", "body", "call"), [
    ("responses", {"output": [{"type": "web_search_call", "id": "w", "action": {"query": "q"}}]},
     ("web_search", {"query": "q"}, "run", "", False)),
    ("responses", {"output": [{"type": "mcp_call", "id": "m", "name": "pay", "output": "ok"}]},
     ("pay", {}, "run", "ok", False)),
    ("responses", {"output": [{"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "drop"}]},
     ("sql", {"input": "drop"}, "unknown", None, False)),
    ("responses", {"output": [{"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}},
                              {"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "a"}]}]},
     ("shell", {"commands": ["ls"]}, "run", '[{"stdout": "a"}]', False)),
    ("responses", {"output": [{"type": "tool_search_call", "call_id": "t", "arguments": {"q": "pay"}}]},
     ("tool_search", {"q": "pay"}, "unknown", None, False)),
    ("v1/messages", {"content": [{"type": "server_tool_use", "id": "s", "name": "web_fetch", "input": {}},
                                 {"tool_use_id": "s", "content": {"type": "web_fetch_tool_result_error"}}]},
     ("web_fetch", {}, "run", '{"type": "web_fetch_tool_result_error"}', True)),
    ("chat/completions", {"choices": [{"message": {"function_call": {"name": "pay", "arguments": "{"}}}]},
     ("pay", {"arguments": "{"}, "unknown", None, False)),
])  # fmt: skip
def test_every_kind_of_tool_call_is_seen(bench, path, body, call):
    assert calls_in(bench, path, ([], body)) == [call]
    assert bench.transcript().tool_calls[0].unreadable == call[1].get("arguments")


@pytest.mark.parametrize(("approve", "end"), [(True, ("run", "paid", False)), (False, ("denied", "", True))])
def test_a_call_that_needs_approval_counts_once(bench, approve, end):
    asked = {"type": "mcp_approval_request", "id": "a", "name": "pay", "arguments": "{}"}
    decided = {"type": "mcp_approval_response", "approval_request_id": "a", "approve": approve}
    made = asked | {"type": "mcp_call", "id": "m", "approval_request_id": "a", "output": "paid"}
    exchanges = ([], {"output": [asked]}), ([decided], {"output": [made] * approve})
    assert calls_in(bench, "responses", *exchanges) == [("pay", {}, *end)]


def test_calls_with_one_id_keep_their_own_results(bench):
    def asking(*names):
        return {"output": [{"type": "function_call", "call_id": "x", "name": name} for name in names]}

    results = [{"type": "function_call_output", "call_id": "x", "output": name.upper()} for name in "abc"]
    exchanges = ([], asking("a")), (results[:1], asking("b", "c")), (results, asking())
    assert [(call[0], call[3]) for call in calls_in(bench, "responses", *exchanges)] == list(
        zip("abc", "ABC", strict=True)
    )


@pytest.mark.parametrize(
    ("encoding", "pack", "status"),
    [
        ("gzip", gzip.compress, 200),
        ("gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]), 200),
        ("gzip", lambda data: gzip.compress(data)[:-9], 400),
        ("deflate", zlib.compress, 200),
        ("zstd", lambda data: zstandard.compress(data[:9]) + zstandard.compress(data[9:]), 200),
        *((encoding, bytes, 400) for encoding in ("gzip", "deflate", "zstd", "br")),
    ],
)
def test_a_compressed_request_is_read_or_its_encoding_is_named(bench, encoding, pack, status):
    content, headers = pack(json.dumps(HI).encode()), {"content-encoding": encoding}
    response = bench.open().http.post("chat/completions", content=content, headers=headers)
    assert (response.status_code, "content-encoding" in response.text) == (status, status == 400)
    assert [request.json["messages"] for request in bench.model.requests] == [HI["messages"]] * (
        status == 200
    )


def test_a_free_call_is_relayed_and_its_rejection_is_no_error(bench):
    bench.model.respond = lambda request: error(404)
    assert bench.open().http.get("responses/resp_1").status_code == 404
    assert [request.path for request in bench.model.requests] == ["/v1/responses/resp_1"]
    assert bench.transcript().usage.cost_usd == 0


@pytest.mark.parametrize(("method", "is_error"), [("HEAD", False), ("DELETE", False), ("GET", True)])
def test_a_refused_call_is_an_error_only_if_the_answer_may_depend_on_it(bench, method, is_error):
    bench.open().ask()
    assert bench.http.request(method, "files/file_1").status_code == 400
    assert bool(bench.recording.problem()) == is_error


def test_a_short_first_reply_does_not_let_many_calls_pass_the_cap(bench):
    bench.session.spend.cap_usd = 2
    bench.open(price=Price(input=0, output=10)).ask()
    bench.model.reply = lambda seen: time.sleep(0.3) or Say("ok", output_tokens=50_000)
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: bench.ask(), range(20)))
    assert len(bench.model.requests) <= 6


def test_a_call_that_the_agent_gave_up_on_is_not_sent(bench):
    bench.model.reply = lambda seen: error(429, headers={"retry-after": "60"})
    with pytest.raises(httpx.ReadTimeout):
        bench.open().http.post("chat/completions", json=HI, timeout=httpx.Timeout(20, read=0.5))
    with pytest.raises(TrialError, match="gave up on a call"):
        bench.transcript()
    assert len(bench.model.requests) == 1


def test_a_provider_that_is_not_listed_is_an_error_even_if_the_agent_goes_on(bench):
    env = bench.open(environment={"ANTHROPIC_API_KEY": "its-own-key"}).client.environment
    url, headers = f"{env['ANTHROPIC_BASE_URL']}/v1/messages", {"x-api-key": env["ANTHROPIC_API_KEY"]}
    assert httpx.post(url, json=HI, headers=headers, trust_env=False).status_code == 400
    bench.ask()
    with pytest.raises(TrialError, match=r"Write `api: \[openai, anthropic\]`"):
        bench.transcript()


@pytest.mark.parametrize("action", ["generateContent", "streamGenerateContent"])
def test_each_provider_gets_its_own_calls(bench, monkeypatch, action):
    monkeypatch.setenv("GEMINI_API_KEY", "the-gemini-key-0123")
    other = bench.stack.enter_context(GeminiModel("the-gemini-key-0123"))
    other.reply = lambda seen: "On its way." if seen.tool_results else Call("find", ARGS)
    bench.open(others=[ServerSettings(api="gemini", base_url=other.url)]).ask()
    url = f"{bench.client.url}/v1beta/models/gemini-3.5-flash-lite:{action}?alt=sse&key={bench.client.key}"
    # Some clients give a result an id that the call did not have.
    result = {"functionResponse": {"id": "own", "name": "find", "response": {"output": "shipped"}}}
    for parts in ([], [result]):
        body = {
            "contents": [{"parts": [{"text": "hi"}, *parts]}],
            "tools": [{"functionDeclarations": [{"name": "find"}]}],
        }
        assert httpx.post(url, json=body, trust_env=False).status_code == 200
    transcript = bench.transcript()
    assert [(call.name, call.args, call.result) for call in transcript.tool_calls] == [
        ("find", ARGS, "shipped")
    ]
    assert [call.tools for call in bench.recording.model_calls()] == [(), ("find",), ("find",)]
    assert (transcript.events[-2].text, transcript.usage.tokens) == ("On its way.", 330)
    assert other.requests[0].query == {"alt": "sse"}


def test_a_stream_can_be_given_again_in_the_models_place(bench):
    kept = []

    def stand_in(call, send):
        kept.append(kept[0] if kept else send(call))
        return Answer(call.route, 200, kept[0].headers, kept[0].content)

    bench.model.reply = lambda seen: Call("find", ARGS)
    bench.open().recording.stand_in = stand_in
    first, second = (bench.ask(stream=True).content for _ in range(2))
    assert first == second
    assert [call.args for call in bench.transcript().tool_calls] == [ARGS, ARGS]
    assert len(bench.model.requests) == 1


@pytest.mark.parametrize(("passed", "kept"), [(None, False), (KEY, False), ("key-for-google-maps", True)])
def test_googles_other_variable_has_the_gateways_key(bench, monkeypatch, passed, kept):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    gemini = ServerSettings(api="gemini", base_url=bench.model.url)
    bench.open(others=[gemini], environment={"GOOGLE_API_KEY": passed} if passed else {})
    assert bench.client.environment["GOOGLE_API_KEY"] == (passed if kept else bench.client.key)


@pytest.mark.parametrize("streams", [False, True])
def test_tools_that_gemini_runs_itself_are_calls(bench, streams):
    parts = [
        {"executableCode": {"language": "PYTHON", "code": "print(7)"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "7"}},
        {"text": "It is 7."},
    ]
    candidate = {
        "content": {"role": "model", "parts": parts},
        "finishReason": "STOP",
        "groundingMetadata": {"webSearchQueries": ["seven"]},
        "urlContextMetadata": {"urlMetadata": [{"retrievedUrl": "https://seven.test"}]},
    }
    body = {"candidates": [candidate]}
    model = bench.stack.enter_context(GeminiModel())
    model.reply = lambda seen: (
        Response(f"data: {json.dumps(body)}\n\n".encode(), headers=SSE) if streams else Response(body)
    )
    bench.open(others=[ServerSettings(api="gemini", base_url=model.url)])
    url = f"{bench.client.url}/v1beta/models/m:{'streamGenerate' if streams else 'generate'}Content"
    bench.http.post(url, json={"contents": [{"parts": [{"text": "hi"}]}]}).raise_for_status()
    assert [(call.name, call.args, call.outcome, call.result) for call in bench.transcript().tool_calls] == [
        ("googleSearch", {"queries": ["seven"]}, "run", ""),
        ("urlContext", {"url": "https://seven.test"}, "run", ""),
        ("codeExecution", {"code": "print(7)"}, "run", "7"),
    ]


@pytest.mark.parametrize(("fields", "headers", "words"), [
    ({"background": True}, {}, "with `background`"),
    ({}, {"upgrade": "websocket"}, "a WebSocket"),
])  # fmt: skip
def test_a_call_whose_reply_would_not_be_seen_is_refused(bench, fields, headers, words):
    bench.open().http.post("responses", json={"model": "m", "input": "hi"} | fields, headers=headers)
    with pytest.raises(TrialError, match=words):
        bench.transcript()
    assert not bench.model.requests


@pytest.mark.parametrize(
    "body",
    [{"answer": "ok"}, {"choices": [{"message": {"tool_calls": [{"function": {"arguments": "{}"}}]}}]}],
)
def test_a_reply_that_cannot_be_read_never_reaches_the_agent(bench, body):
    bench.model.respond = lambda request: Response(body)
    assert bench.open().ask().status_code == 502
    with pytest.raises(TrialError, match="cannot be read"):
        bench.transcript()


def test_a_stored_response_may_be_streamed(bench):
    event = b'data: {"type": "response.completed", "response": {"output": []}}\n\n'
    bench.model.respond = lambda request: Response(event, headers=SSE)
    assert bench.open().http.get("responses/resp_1?stream=true").content == event
    assert bench.transcript().usage.cost_usd == 0
