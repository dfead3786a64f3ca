"""Runs the load test on real commits, each against its parent, with Claude Code as the agent.

python -m benchmarks.load_test CLONE COMMIT...

It runs the commits' hooks and `!` lines, so use a machine with no network and nothing to lose.
"""

import argparse
import json
import time
from pathlib import Path

from agent_eval.core.masking import Secrets
from agent_eval.core.options import DEFAULT_CONFIG, Options
from agent_eval.plan.plan import make_plan
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Entry, Sides, Tree
from agent_eval.run.load_test.running import load_tested
from agent_eval.run.load_test.targets import targets
from agent_eval.runtime.session import open_session

_CONFIG = {"paths": "prompt.md", "untested": "*", "cases": "cases.yml", "agent": {"type": "claude-code"}}
_CASE = {"id": "hi", "input": "Hi", "expected": "Hi"}
_FILES = {DEFAULT_CONFIG: _CONFIG, "cases.yml": [_CASE], "prompt.md": "Hi"}


def measure(git: Git, commit: str) -> None:
    added = {path: Entry.of(json.dumps(content).encode()) for path, content in _FILES.items()}
    plan = make_plan(
        Sides(*(Tree.at(git, each).changed(added) for each in (f"{commit}^", commit))), Options()
    )
    started = time.monotonic()
    with open_session(Secrets()) as session:
        tested = load_tested(plan, session)
    print(f"{commit}: {len(list(targets(plan)))} to load, {time.monotonic() - started:.1f} s")
    for each in tested.findings[len(plan.findings) :]:
        print(" ", each.kind, each.path, each.message)
    for note in tested.notes[len(plan.notes) :]:
        print("  note:", note)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("commits", nargs="+")
    args = parser.parse_args()
    for commit in args.commits:
        measure(Git(args.clone), commit)
