"""Runs the `lint` gate on real commits, each with the config that `init` writes for its parent.

python -m benchmarks.lint_replay CLONE [COMMITS]    the findings in its last commits, for a person to read
python -m benchmarks.lint_replay --breaks CLONE...  which commits of real_breaks.md in these clones are caught
"""

import argparse
import re
from pathlib import Path

from agent_eval.authoring.init.choices import AgentChoice
from agent_eval.authoring.init.paths import watched_paths
from agent_eval.authoring.init.scan import RepositoryScan
from agent_eval.config.settings import SuiteConfig
from agent_eval.core.finding import Finding
from agent_eval.core.text import place
from agent_eval.plan.lint.gate import lint_findings
from agent_eval.repo.diff import changed_paths
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Sides, Tree

_ROW = re.compile(r"^\| [^|]+ \| `(\w+)` \|[^|]+\| `([^`]+)` \| (?:`([\w-]+)`)?", re.MULTILINE)


def findings_of(git: Git, commit: str) -> list[Finding]:
    sides = Sides(Tree.at(git, f"{commit}^"), Tree.at(git, commit))
    scan = RepositoryScan(sides.base)
    kind = scan.best_type()
    # Of that config, lint reads only these keys.
    keys = {
        "paths": watched_paths(scan, kind) or "AGENTS.md",
        "agent": AgentChoice(kind, own=scan.own_agent if kind == "command" else None).agent(scan),
    }
    config = SuiteConfig.model_validate(keys | {"cases": "evals/*.yml"})
    return lint_findings(sides, [config], set(changed_paths(sides)))


def replay(clone: Path, commits: int) -> None:
    git = Git(clone)
    listed = git.text("rev-list", "--first-parent", f"-{commits}", "--min-parents=1", "HEAD").split()
    counts = []
    for commit in listed:
        findings = findings_of(git, commit)
        counts.append(len(findings))
        for each in findings:
            print(commit[:8], each.kind, place(each.path or "", each.line), each.message, flush=True)
    print(f"{len(listed)} commits to {listed[0][:8]}: {sum(counts)} findings in {sum(map(bool, counts))}")


def breaks(clones: list[Path]) -> None:
    """A break is caught if a finding of the listed kind is at the listed file."""
    gits, caught = list(map(Git, clones)), []
    for commit, file, kind in _ROW.findall(Path(__file__).with_name("real_breaks.md").read_text("utf-8")):
        if git := next((git for git in gits if git.commit(commit)), None):
            kinds = {each.kind for each in findings_of(git, commit) if (each.path or "").endswith(file)}
            caught.append(kind in kinds)
            print(commit, file, "caught" if caught[-1] else "missed", *sorted(kinds), flush=True)
        else:
            print(commit, "is in none of the clones")
    print(f"{sum(caught)} of {len(caught)} caught")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("clone", type=Path, nargs="?")
    parser.add_argument("commits", type=int, nargs="?", default=100)
    parser.add_argument("--breaks", type=Path, nargs="+")
    args = parser.parse_args()
    if args.breaks:
        breaks(args.breaks)
    else:
        replay(args.clone or Path(), args.commits)
