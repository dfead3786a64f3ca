"""Small open models behind the Chat Completions API, on loopback."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
MODEL_3B = "HuggingFaceTB/SmolLM3-3B"
START_TIMEOUT_S = 900  # The first start downloads the weights.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_an_answer(process, url, log):
    hello = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        with suppress(httpx.ConnectError):
            reply = httpx.post(f"{url}/chat/completions", json=hello, timeout=START_TIMEOUT_S)
            if reply.status_code != 503:  # llama.cpp is still loading the weights.
                reply.raise_for_status()
                return
        time.sleep(0.5)


def serve(venv, log):
    return _serving([venv / "bin/transformers", "serve", MODEL, "--dtype=float32"], log)


def serve_3b(folder, log):
    """`folder` is what build_3b.sh made."""
    # With similarity off, the server keeps every prompt in its cache, and head's does not replace base's.
    options = ["--ctx-size", "4096", "--parallel", "1", "--slot-prompt-similarity", "0", "--poll", "0"]
    return _serving([folder / "build/bin/llama-server", "--model", folder / "model.gguf", *options], log)


@contextmanager
def _serving(command, log):
    """Yields the base URL once the model answers."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/v1"
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    # Threads that spin while they wait make a busy machine many times slower.
    env = os.environ | {"OMP_WAIT_POLICY": "PASSIVE"}
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as process:
        try:
            wait_for_an_answer(process, url, log)
            yield url
        finally:
            process.kill()
