"""A model that answers "ok" after a fixed wait. It has a process of its own, and takes little CPU time."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection

NAME = "gpt-4o-mini"
COMPLETION = {
    "id": "reply",
    "object": "chat.completion",
    "created": 1,
    "model": NAME,
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 20, "completion_tokens": 1, "total_tokens": 21},
}


@dataclass(frozen=True)
class LoopbackModel:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def served(self) -> list[float]:
        """The milliseconds that each call took at the server, since this was last asked."""
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", "/served")
        return json.load(connection.getresponse())


@contextmanager
def loopback_model(wait_ms: int, spaces: int = 0) -> Iterator[LoopbackModel]:
    """`spaces` follow each answer, and make it large."""
    command = [sys.executable, "-I", __file__, str(wait_ms), str(spaces)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield LoopbackModel(int(server.stdout.readline()))
        finally:
            server.terminate()


def _response(body: object) -> bytes:
    content = json.dumps(body).encode()
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
    return head.encode() + content


async def _serve(wait_ms: int, spaces: int) -> None:
    served: list[float] = []
    message = {"role": "assistant", "content": "ok" + " " * spaces}
    completion = _response(COMPLETION | {"choices": [COMPLETION["choices"][0] | {"message": message}]})

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while (head := await reader.readuntil(b"\r\n\r\n")).startswith(b"POST /v1/chat/completions "):
                started = time.perf_counter()
                await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))
                await asyncio.sleep(wait_ms / 1000)
                writer.write(completion)
                served.append((time.perf_counter() - started) * 1000)
            if head.startswith(b"GET /served "):
                writer.write(_response(served))
                served.clear()
            else:
                writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(*map(int, sys.argv[1:])))
