"""The paid trials that `plan` gives, with and without recordings, for 20 commits of 48 skills.

Usage: python -m benchmarks.selection CLONE

CLONE is a clone of coreyhaines31/marketingskills. It is not changed, and no model is called.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from agent_eval.plan.visibility import reach_of_skill
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Tree
from benchmarks.tables import print_header, print_row

LAST, COMMITS = "c21a984", 20
WATCHED = ("skills", "AGENTS.md", ".claude-plugin")
GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com")
CLI = str(Path(sys.executable).with_name("agent-eval"))
CALLS_PER_CASE = 4


def run(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def changes_listing(folder: Path) -> bool:
    before, after = (
        Tree.at(Git(folder), run(folder, *GIT, "rev-parse", ref).strip()) for ref in ("HEAD^", "HEAD")
    )
    skills = [path for path in after.entries if path.endswith("/SKILL.md")]
    return any(reach_of_skill(before.text(path), after.text(path)) == "listing" for path in skills)


def planned(folder: Path, commit: str) -> tuple[int, int, int, int]:
    """The cases in the suite if a watched file changed, those that run, the spot checks, and those of them
    that no recording can answer, because every request lists a changed description."""
    run(folder, *GIT, "checkout", "--detach", f"{commit}^")
    run(folder, CLI, "init", "--yes")
    run(folder, *GIT, "add", "--all")
    run(folder, *GIT, "commit", "--message", "Add the gate")
    run(folder, *GIT, "cherry-pick", "--mainline", "1", commit)
    saved = folder.with_name("plan.json")

    def suites(*options: str) -> list[dict]:
        saved.unlink(missing_ok=True)
        command = [CLI, "plan", "--base", "HEAD^", "--json", str(saved), *options]
        done = subprocess.run(command, cwd=folder, check=False, capture_output=True, text=True)
        if done.returncode:
            print(f"{commit[:7]} would not pass:\n{done.stdout}{done.stderr}", file=sys.stderr)
        return json.loads(saved.read_text())["suites"]

    if not (found := suites()):
        is_watched = run(folder, *GIT, "diff", "--name-only", "HEAD^", "--", *WATCHED)
        return len(suites("--all")[0]["cases"]) if is_watched else 0, 0, 0, 0
    [suite] = found
    cases, checks = len(suite["cases"]), len(suite["spot_checks"])
    return cases + len(suite["resting"]), cases, checks, checks * changes_listing(folder)


def main(clone: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "clone")
        run(Path.cwd(), *GIT, "clone", clone, str(folder))
        commits = run(folder, *GIT, "rev-list", "--first-parent", f"-{COMMITS}", LAST).split()
        rows = [planned(folder, commit) for commit in commits]
    whole, cases, spot_checks, live = map(sum, zip(*rows, strict=True))
    print_header("Selection", "Paid trials", "Share")
    for name, total in {
        "The whole suite, whenever a watched file changed": CALLS_PER_CASE * whole,
        f"No recordings: {cases:,} cases and {spot_checks:,} spot checks": CALLS_PER_CASE * cases
        + spot_checks,
        f"Recordings: the same cases on head alone, and {live:,} spot checks": CALLS_PER_CASE // 2 * cases
        + live,
    }.items():
        print_row(name, f"{total:,}", f"{total / (CALLS_PER_CASE * whole):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
