"""The calls alone: threads with a connection each, of the HTTP library that agent-eval uses.

Usage: bare_loop.py URL MODEL CALLS CONCURRENCY LATENCIES_FILE
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3

url, model, calls, concurrency, output = sys.argv[1:]
numbers = iter(range(int(calls)))


def work(_: int) -> list[float]:
    latencies = []
    with urllib3.PoolManager() as client:
        for number in numbers:
            request = {"model": model, "messages": [{"role": "user", "content": f"Question {number}"}]}
            started = time.perf_counter()
            response = client.request("POST", f"{url}/chat/completions", json=request)
            latencies.append((time.perf_counter() - started) * 1000)
            assert response.json()["choices"][0]["message"]["content"] == "ok"
    return latencies


with ThreadPoolExecutor(int(concurrency)) as pool:
    Path(output).write_text(
        json.dumps([ms for each in pool.map(work, range(int(concurrency))) for ms in each])
    )
