"""What a clean workspace costs a trial in a large repository.

Usage: python -m benchmarks.workspace [FILES]
"""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random
from statistics import median

from agent_eval.core.masking import Secrets
from agent_eval.repo.git import Git
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session, open_session
from agent_eval.workspaces.workspace import Workspace, WorkspacePool

TRIALS = 24
CONCURRENCY = 8
EDITED = 10


def name(number: int) -> str:
    """Ten files a folder, three folders deep."""
    return f"package{number // 1000}/module{number // 100 % 10}/part{number // 10 % 10}/file{number % 10}.py"


def repository(git: Git, files: int) -> Tree:
    random = Random(0)
    stream = ["commit refs/heads/main\ncommitter a <a@localhost> 0 +0000\ndata 0\n"]
    for number in range(files):
        content = random.randbytes(random.randint(100, 4000)).hex()
        stream.append(f"M 100644 inline {name(number)}\ndata {len(content)}\n{content}\n")
    git.output("init", "--quiet", "--bare")
    git.output("fast-import", "--quiet", stdin="".join(stream).encode())
    return Tree.at(git, "main")


def work(workspace: Workspace) -> None:
    """What an agent leaves behind."""
    for number in range(EDITED):
        (workspace.folder / name(number)).write_text("edited")
        (workspace.folder / f"new{number}.py").write_text("new")
        (workspace.home / f"state{number}").write_text("state")
    (workspace.folder / name(EDITED)).unlink()


def trial(workspaces: WorkspacePool, together: threading.Barrier | None = None) -> float:
    """The seconds until the trial has its workspace."""
    started = time.perf_counter()
    with workspaces.acquire() as workspace:
        waited = time.perf_counter() - started
        work(workspace)
        if together:
            together.wait()
    return waited


def batch(workspaces: WorkspacePool) -> float:
    """The longest wait, when all ask at the same moment and each holds a copy of its own."""
    together = threading.Barrier(CONCURRENCY)
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        return max(pool.map(lambda _: trial(workspaces, together), range(CONCURRENCY)))


def measure(tree: Tree, session: Session) -> dict[str, list[float]]:
    workspaces = WorkspacePool(tree, session, lambda template: None)
    return {
        "The first trial": [trial(workspaces)],
        "Each later trial": [trial(workspaces) for _ in range(TRIALS)],
        f"{CONCURRENCY} trials at once, the first time": [batch(workspaces)],
        f"{CONCURRENCY} trials at once, later": [batch(workspaces) for _ in range(5)],
    }


def main(files: int = 20_000) -> None:
    with open_session(Secrets()) as session:
        (source := session.scratch / "source").mkdir()
        with Git.private(source) as git:
            rows = measure(repository(git, files), session)
    print(f"\n| {files:,} files | Runs | Median, s | Slowest, s |\n|---|---|---|---|")
    for label, seconds in rows.items():
        print(f"| {label} | {len(seconds)} | {median(seconds):.2f} | {max(seconds):.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
