"""Whether a run's peak memory grows with the size of its transcripts.

Usage: python -m benchmarks.memory [CASES]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.loopback_model import loopback_model
from benchmarks.projects import NEW_PROMPT, pull_request
from benchmarks.stopwatch import timed
from benchmarks.tables import print_header, print_row
from tests.support.project import CLI

TRIALS_PER_CASE = 4


def main(cases: int = 5000) -> None:
    print_header("Cases", "One answer", "All answers", "Peak memory, with the JSON and HTML reports")
    for spaces in (0, 20_000):
        with tempfile.TemporaryDirectory() as folder, loopback_model(wait_ms=0, spaces=spaces) as model:
            project = pull_request(Path(folder), model, cases, NEW_PROMPT)
            reports = ["--json", project.root / "report.json", "--html", project.root / "report.html"]
            peak = timed([CLI, "run", *reports], project.path, project.env).megabytes
        size = len("ok") + spaces
        total = cases * TRIALS_PER_CASE * size / 1e6
        print_row(f"{cases:,}", f"{size:,} bytes", f"{total:,.2f} MB", f"{peak:.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
