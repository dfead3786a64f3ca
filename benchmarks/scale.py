"""How the time of a whole run of the action grows with the cases and with the changed files.

Usage: python -m benchmarks.scale [REPEATS]

Only the small size is repeated.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.loopback_model import LoopbackModel, loopback_model
from benchmarks.projects import NEW_PROMPT, action, pull_request
from benchmarks.stopwatch import Timing, in_turns
from benchmarks.tables import print_header, print_row

Run = Callable[[], Timing]


def passing_cases(scratch: Path, model: LoopbackModel, count: int) -> Run:
    return action(pull_request(scratch, model, count, NEW_PROMPT))


def edited_cases(scratch: Path, model: LoopbackModel, count: int) -> Run:
    """Each is a `rules` finding."""
    project = pull_request(scratch, model, count, NEW_PROMPT)
    edited = (project.path / "evals/cases.yml").read_text().replace("Question", "Query")
    return action(project.commit({"evals/cases.yml": edited}), exit_code=1)


def _edits(folder: str, count: int) -> dict[str, str]:
    return {f"{folder}/part{number // 100}/file{number}.md": f"After {number}.\n" for number in range(count)}


def other_files(scratch: Path, model: LoopbackModel, count: int) -> Run:
    return action(pull_request(scratch, model, 50, _edits("src", count)))


def behaviour_files(scratch: Path, model: LoopbackModel, count: int) -> Run:
    """The agent reads none of them, so each is a `coverage` finding."""
    return action(pull_request(scratch, model, 50, _edits("prompts", count)), exit_code=1)


GROWING = {
    "Cases that pass": (passing_cases, 500),
    "Cases, each with a finding": (edited_cases, 500),
    "Changed files that are not behaviour": (other_files, 1000),
    "Changed behaviour files, each with a finding": (behaviour_files, 1000),
}


def main(repeats: int = 3) -> None:
    print_header("What grows", "From, to", "Time", "Memory", "Times the time")
    for name, (prepare, count) in GROWING.items():
        with tempfile.TemporaryDirectory() as folder, loopback_model(wait_ms=0) as model:
            [small] = in_turns({count: prepare(Path(folder), model, count)}, repeats).values()
            large = prepare(Path(folder), model, 10 * count)()
        print_row(
            name,
            f"{count:,}, {10 * count:,}",
            f"{small.seconds:.2f} s, {large.seconds:.2f} s",
            f"{small.megabytes:.0f} MB, {large.megabytes:.0f} MB",
            f"{large.seconds / small.seconds:.1f}",
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
