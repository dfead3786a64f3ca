"""What the gateway adds to a model call, and to each event of a stream.

The agent and the model have processes of their own, as in a run. Each call is made directly and then through
the gateway, so a slow moment of the machine hits both.
"""

import itertools
import json
import subprocess
import sys
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median, quantiles
from urllib.parse import urlsplit

from benchmarks.loopback_model import COMPLETION, NAME
from benchmarks.tables import print_header, print_row

CALLS = 300
STREAMS = 10
EVENTS = 50
EVENT_GAP_S = 0.01


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    token_counts = itertools.count(500)

    def do_POST(self) -> None:
        is_stream = b'"stream": true' in self.rfile.read(int(self.headers["content-length"]))
        kind = "text/event-stream" if is_stream else "application/json"
        self.wfile.write(
            f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
        )
        for _ in range(EVENTS * is_stream):
            time.sleep(EVENT_GAP_S)
            self.chunk(f"data: {json.dumps({'choices': [{'delta': {'content': str(time.time())}}]})}\n\n")
        # A price is remembered for its token counts, which differ in real calls.
        usage = {"prompt_tokens": next(self.token_counts), "completion_tokens": 1}
        self.chunk("data: [DONE]\n\n" if is_stream else json.dumps(COMPLETION | {"usage": usage}))
        self.chunk("")

    def chunk(self, text: str) -> None:
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())


def serve() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    print(server.server_port, flush=True)
    server.serve_forever()


def milliseconds(connection: HTTPConnection, key: str, characters: int, stream: bool) -> list[float]:
    """Of the whole call, or of each event from when the model wrote it."""
    messages = [{"role": "user", "content": "x" * 1000}] * (characters // 1000)
    body = json.dumps({"model": NAME, "messages": messages, "stream": stream}).encode()
    started = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, {"authorization": f"Bearer {key}"})
    response = connection.getresponse()
    assert response.status == 200
    if not stream:
        response.read()
        return [(time.perf_counter() - started) * 1000]
    events = (json.loads(line[5:]) for line in response if line.startswith(b"data: {"))
    return [(time.time() - float(event["choices"][0]["delta"]["content"])) * 1000 for event in events]


def act_as_agent(key: str, *urls: str) -> None:
    connections = [HTTPConnection(urlsplit(url).netloc) for url in urls]
    print_header(
        "Milliseconds", "Direct, median", "Gateway, median", "Added, median", "Added, 95th percentile"
    )
    for label, characters, stream in (
        ("A call with 2,000 characters", 2_000, False),
        ("A call with 200,000 characters", 200_000, False),
        ("An event of a stream", 2_000, True),
    ):
        direct, relayed = [], []
        for _ in range(STREAMS if stream else CALLS):
            for times, connection in zip((direct, relayed), connections, strict=True):
                times += milliseconds(connection, key, characters, stream)
        added = [after - before for before, after in zip(direct, relayed, strict=True)]
        figures = (median(direct), median(relayed), median(added), quantiles(added, n=20)[-1])
        print_row(label, *(f"{figure:.1f}" for figure in figures))


def main() -> None:
    from agent_eval.core.masking import Secrets
    from agent_eval.gateway.gateway import Gateway
    from agent_eval.models.settings import ServerSettings
    from agent_eval.runtime.session import open_session

    command = [sys.executable, "-m", "benchmarks.gateway"]
    with (
        subprocess.Popen([*command, "model"], stdout=subprocess.PIPE) as model,
        open_session(Secrets()) as session,
    ):
        try:
            url = f"http://127.0.0.1:{int(model.stdout.readline())}/v1"
            settings = ServerSettings(api="openai", base_url=url, headers={"authorization": "Bearer none"})
            with Gateway([settings], {}, session).client({}, 60) as client, client.record(60) as recording:
                env = client.environment
                subprocess.run(
                    [*command, "agent", env["OPENAI_API_KEY"], url, env["OPENAI_BASE_URL"]], check=True
                )
                recording.finish()
        finally:
            model.terminate()


if __name__ == "__main__":
    {"model": serve, "agent": act_as_agent}[sys.argv[1]](*sys.argv[2:])
