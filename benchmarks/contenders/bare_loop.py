"""The calls alone: threads with a connection each, of the standard library's client.

Usage: bare_loop.py URL MODEL CALLS CONCURRENCY LATENCIES_FILE
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

url, model, calls, concurrency, output = sys.argv[1:]
address = urlsplit(url)
numbers = iter(range(int(calls)))


def work(_: int) -> list[float]:
    latencies = []
    with closing(HTTPConnection(address.netloc)) as client:
        for number in numbers:
            request = {"model": model, "messages": [{"role": "user", "content": f"Question {number}"}]}
            started = time.perf_counter()
            client.request("POST", f"{address.path}/chat/completions", json.dumps(request).encode())
            reply = json.load(client.getresponse())
            latencies.append((time.perf_counter() - started) * 1000)
            assert reply["choices"][0]["message"]["content"] == "ok"
    return latencies


with ThreadPoolExecutor(int(concurrency)) as pool:
    Path(output).write_text(
        json.dumps([ms for each in pool.map(work, range(int(concurrency))) for ms in each])
    )
