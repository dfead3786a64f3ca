"""Runs the `lint` gate on each of a clone's last commits, and prints the findings for a person to read.

python -m benchmarks.lint_replay CLONE [COMMITS]
"""

import sys
from pathlib import Path

from agent_eval.config.settings import SuiteConfig
from agent_eval.core.text import place
from agent_eval.plan.lint.gate import lint_findings
from agent_eval.repo.diff import changed_paths
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Sides, Tree


def replay(clone: Path, commits: int) -> None:
    git = Git(clone)
    config = SuiteConfig.model_validate(
        {"paths": "skills/**", "cases": "evals/*.yml", "agent": {"type": "claude-code"}}
    )
    listed = git.text(
        "rev-list", "--first-parent", f"--max-count={commits}", "--min-parents=1", "HEAD"
    ).split()
    counts = []
    for commit in listed:
        sides = Sides(Tree.at(git, f"{commit}^"), Tree.at(git, commit))
        findings = lint_findings(sides, [config], set(changed_paths(sides)))
        counts.append(len(findings))
        for finding in findings:
            print(commit[:7], place(finding.path or "", finding.line), finding.message)
    print(f"{len(listed)} commits to {listed[0][:7]}: {sum(counts)} findings in {sum(map(bool, counts))}")


if __name__ == "__main__":
    replay(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 100)
