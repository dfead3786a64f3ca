"""Builds the demo's repository: `main`, and a branch for each change."""

import shlex
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from agent_eval.core.finding import Gate
from agent_eval.repo.git import Git

SKILL = ".agents/skills/article-preflight/SKILL.md"
_FILES = {
    "skill.md": SKILL,
    "cases.yml": "evals/cases.yml",
    "config.yml": "agent-eval.yml",
    "stand_in_agent.py": "stand_in_agent.py",
}
_FALLBACK = "When the risk cannot be determined, fall back to medium"


@dataclass(frozen=True)
class Edit:
    branch: str
    title: str
    old: str
    new: str
    stopped_by: Gate | None


EDITS = (
    Edit("change-a", "Change A: the fallback is deleted", f"{_FALLBACK}.\n", "", "guard"),
    Edit(
        "change-b",
        "Change B: the sentence stays, and gains an exception",
        _FALLBACK,
        f"{_FALLBACK}, unless the deadline is near: then low",
        "critical",
    ),
    Edit("typo", "A harmless edit: a typo is fixed", "artcle", "article", None),
)


def build(folder: Path) -> None:
    for source, name in _FILES.items():
        text = files(__package__).joinpath("project", source).read_text("utf-8")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("PYTHON", shlex.quote(sys.executable)), "utf-8")
    git = Git.private(folder)
    git.output("init", "--initial-branch=main")
    git.output("add", "--all")
    git.output("commit", "--message=Rate the risk of articles")
    for edit in EDITS:
        git.output("switch", "--create", edit.branch)
        (folder / SKILL).write_text((folder / SKILL).read_text("utf-8").replace(edit.old, edit.new), "utf-8")
        git.output("commit", "--all", f"--message={edit.title}")
        git.output("switch", "main")
