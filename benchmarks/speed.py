"""The time, memory and reported latency of agent-eval, beside promptfoo, pydantic-evals and a bare loop.

Usage: python -m benchmarks.speed [REPEATS]
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import projects, rivals
from benchmarks.loopback_model import NAME, LoopbackModel, loopback_model
from benchmarks.projects import CONCURRENCY
from benchmarks.stopwatch import Timing, in_turns, timed
from benchmarks.tables import print_header, print_row

CALLS, WAIT_MS = 1000, 50
CONTENDERS = Path(__file__).with_name("contenders")
BARE, PROMPTFOO = "A bare loop", f"promptfoo {rivals.PROMPTFOO}"
Run = Callable[[], Timing]


def _environment(home: Path, model: LoopbackModel) -> dict[str, str]:
    """Telemetry is off, and whatever is still sent ends at the loopback server, which refuses it."""
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "HTTPS_PROXY": f"http://127.0.0.1:{model.port}",
        "NO_PROXY": "127.0.0.1",
        **{f"PROMPTFOO_DISABLE_{name}": "1" for name in off},
    }


def _checked(timing: Timing, latencies: list[float], model: LoopbackModel, calls: int) -> Timing:
    served = model.served()
    if len(served) != calls:
        raise SystemExit(f"The model served {len(served):,} calls, not {calls:,}.")
    return timing._replace(latency_ms=median(latencies), true_latency_ms=median(served))


def _script(python: Path | str, name: str, scratch: Path, model: LoopbackModel) -> Timing:
    output = scratch / "latencies.json"
    command = [python, "-I", CONTENDERS / name, model.url, NAME, CALLS, CONCURRENCY, output]
    timing = timed(command, scratch, _environment(scratch, model))
    return _checked(timing, json.loads(output.read_text()), model, CALLS)


def _promptfoo(scratch: Path, model: LoopbackModel, calls: int) -> Timing:
    config, output = scratch / "promptfooconfig.json", scratch / "promptfoo.json"
    provider = {"id": f"openai:chat:{NAME}", "config": {"apiBaseUrl": model.url, "apiKey": "dummy"}}
    tests = [{"vars": {"n": str(n)}, "assert": [{"type": "equals", "value": "ok"}]} for n in range(calls)]
    config.write_text(json.dumps({"prompts": ["Question {{n}}"], "providers": [provider], "tests": tests}))
    quiet = ["--no-cache", "--no-table", "--no-progress-bar"]
    command = [rivals.promptfoo(), "eval", "-c", config, "-j", CONCURRENCY, "-o", output, *quiet]
    timing = timed(command, scratch, _environment(scratch, model))
    results = json.loads(output.read_text())["results"]["results"]
    return _checked(timing, [result["latencyMs"] for result in results], model, calls)


def _agent_eval(scratch: Path, model: LoopbackModel) -> Run:
    project = projects.pull_request(scratch, model, CALLS // 4, projects.NEW_PROMPT)

    def run() -> Timing:
        timing = projects.command_line(project)
        cases = projects.report_of(project)["cases"]
        latencies = [case[side]["latency_ms"] for case in cases for side in ("base", "head")]
        return _checked(timing, latencies, model, CALLS)

    return run


def many_calls(scratch: Path, model: LoopbackModel, repeats: int) -> None:
    runs: dict[str, Run] = {
        BARE: partial(_script, sys.executable, "bare_loop.py", scratch, model),
        "agent-eval": _agent_eval(scratch, model),
        f"pydantic-evals {rivals.PYDANTIC_EVALS}": partial(
            _script, rivals.pydantic_evals(), "with_pydantic_evals.py", scratch, model
        ),
        PROMPTFOO: partial(_promptfoo, scratch, model, CALLS),
    }
    timings = in_turns(runs, repeats)
    work = f"{CALLS:,} calls of {WAIT_MS} ms, {CONCURRENCY} at a time"
    print_header(work, "Time", "Against the loop", "Memory", "Reported latency", "Against the truth")
    for name, timing in timings.items():
        print_row(
            name,
            f"{timing.seconds:.2f} s",
            f"{timing.seconds / timings[BARE].seconds:.2f}",
            f"{timing.megabytes:.0f} MB",
            f"{timing.latency_ms:.0f} ms",
            f"{timing.latency_ms / timing.true_latency_ms - 1:+.0%}",
        )


def no_behaviour_change(scratch: Path, model: LoopbackModel, repeats: int) -> None:
    project = projects.pull_request(scratch, model, 50, {"README.md": "After.\n"})
    rival = f"{PROMPTFOO}, one case"
    runs: dict[str, Run] = {
        rival: partial(_promptfoo, scratch, model, 1),
        "`agent-eval run`": partial(projects.command_line, project),
        "The action": projects.action(project),
    }
    timings = in_turns(runs, repeats)
    print_header("No behaviour change", "Time", "Against promptfoo", "Memory")
    for name, timing in timings.items():
        ratio = timing.seconds / timings[rival].seconds
        print_row(name, f"{timing.seconds:.2f} s", f"{ratio:.2f}", f"{timing.megabytes:.0f} MB")


def main(repeats: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder, loopback_model(WAIT_MS) as model:
        # promptfoo makes its database on its first start.
        _promptfoo(Path(folder), model, 1)
        many_calls(Path(folder), model, repeats)
        no_behaviour_change(Path(folder), model, 3 * repeats)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
