"""Replays a clone's last commits to agent files after one `init`, and prints those that would be red.

python -m benchmarks.ordinary CLONE [CLONE ...]

ordinary.md says what this runs and what it leaves out, and labels each red.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import yaml

from agent_eval.agents.registry import PROGRAMS
from agent_eval.authoring.init.paths import loaded_at_start
from agent_eval.authoring.init.scan import RepositoryScan
from agent_eval.core.errors import FatalError
from agent_eval.core.finding import Finding
from agent_eval.core.options import Options
from agent_eval.core.transcript import Transcript
from agent_eval.core.trial import Pair, Trial
from agent_eval.plan.plan import Plan, make_plan
from agent_eval.repo.agent_files import AgentFiles
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Entry, Sides, Tree
from agent_eval.run.coverage.coverage import covered
from agent_eval.run.coverage.loaded import Loaded
from agent_eval.run.coverage.unwatched import gaps_in_paths

COMMITS = 50
ADVICE = re.compile(r"add `([^`]+)` to `untested`")


def commits_to_agent_files(git: Git) -> list[tuple[str, str]]:
    """The last first-parent commits that change a file which a known agent reads, from the oldest.
    Each comes after its parent."""
    found = []
    for line in git.text("rev-list", "--first-parent", "--min-parents=1", "--parents", "HEAD").splitlines():
        commit, parent, *_ = line.split()
        paths = git.text("diff", "-z", "--name-only", "--no-renames", parent, commit).split("\0")
        if any(map(AgentFiles(Tree.at(git, commit)).reader, filter(None, paths))):
            found.append((parent, commit))
        if len(found) == COMMITS:
            break
    return found[::-1]


def written_by_init(clone: Path, commit: str) -> dict[str, Entry]:
    with tempfile.TemporaryDirectory() as folder:
        git = Git(Path(folder))
        git.output("clone", "--quiet", "--shared", "--no-checkout", str(clone), ".")
        git.output("checkout", "--quiet", commit)
        command = [str(Path(sys.executable).with_name("agent-eval")), "init", "--yes"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        paths = filter(None, git.text("ls-files", "-z", "--others").split("\0"))
        return {path: Entry.of(Path(folder, path).read_bytes()) for path in paths}


def assumed_trial(plan: Plan, side: int) -> Trial:
    """It loads what the program loads at its start, and all files of the skills that the cases name."""
    tree, suite = plan.sides[side], plan.suites[0]
    agent, scan = suite.agents[side], RepositoryScan(tree)
    named = {name for entry in suite.cases for name in entry.case.skill}
    skills = [skill for skill in scan.skills(agent.type) if not named.isdisjoint(skill.names)]
    assert agent.type in PROGRAMS, "The replay knows what only a maker's program loads."
    files = [*loaded_at_start(tree, agent.type, agent, scan.plugins(agent.type))]
    files += (path for skill in skills for path in tree.walk(skill.folder))
    return Trial.of(Transcript.of("", skills=[skill.name for skill in skills], files_read=tuple(files)))


def findings(sides: Sides) -> Iterator[Finding]:
    options = Options()
    try:
        plan = make_plan(sides, options)
    except FatalError as error:
        yield Finding.from_error(error)
        return
    yield from plan.findings
    if plan.suites:
        pairs = [Pair(assumed_trial(plan, 0), assumed_trial(plan, 1))] if plan.selections else []
        loaded = {suite.name: Loaded(sides, pairs) for suite in plan.suites}
        yield from covered(sides, plan.changes, loaded)[1]
        yield from gaps_in_paths(plan, {}, options.config)


def with_untested(config: Entry, lines: Sequence[str]) -> Entry:
    keys = yaml.safe_load(config.content or b"")
    return Entry.of(yaml.safe_dump(keys | {"untested": [*keys.get("untested", ()), *lines]}).encode())


def replay(clone: Path) -> None:
    git, config = Git(clone), Options().config
    commits, red = commits_to_agent_files(git), Counter[str]()
    added = written_by_init(clone, commits[0][0])
    advised: list[str] = []

    @lru_cache(maxsize=2)
    def tree(commit: str) -> Tree:
        return Tree.at(git, commit).changed(added)

    for parent, commit in commits:
        found = left = list(findings(Sides(tree(parent), tree(commit))))
        if not found:
            continue
        if advised:
            edited = {config: with_untested(added[config], advised)}
            left = list(findings(Sides(tree(parent).changed(edited), tree(commit).changed(edited))))
        advised += (line for finding in left for line in ADVICE.findall(finding.fix or ""))
        red.update(unedited=1, advised=1 if left else 0)
        print(git.text("log", "-1", "--format=%h %s", commit).strip())
        for finding in found:
            mark = "" if any(each.path == finding.path for each in left) else "(not with the advice) "
            print(f"    {mark}{finding.kind} {finding.path}: {finding.message}", flush=True)
    print(
        f"{clone.name}, {commits[0][1][:7]} to {commits[-1][1][:7]}: {red['unedited']} of {len(commits)} "
        f"commits are red, and {red['advised']} with the advice followed.",
        flush=True,
    )


if __name__ == "__main__":
    for path in sys.argv[1:]:
        replay(Path(path).resolve())
