"""A small open model behind the Chat Completions API, on loopback."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
START_TIMEOUT_S = 900  # The first start downloads the weights.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_an_answer(process, url, log):
    hello = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        try:
            httpx.post(f"{url}/chat/completions", json=hello, timeout=START_TIMEOUT_S).raise_for_status()
            return
        except httpx.ConnectError:
            time.sleep(0.5)


@contextmanager
def serve(venv, log):
    """Yields the base URL once the model answers."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/v1"
    command = [
        venv / "bin/transformers",
        "serve",
        MODEL,
        "--host=127.0.0.1",
        f"--port={port}",
        "--dtype=float32",
    ]
    # Threads that spin while they wait make a busy machine many times slower.
    env = os.environ | {"OMP_WAIT_POLICY": "PASSIVE"}
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as process:
        try:
            wait_for_an_answer(process, url, log)
            yield url
        finally:
            process.kill()
