"""Builds the demo's repository: `main`, a base that lacks one case, and a branch for each change."""

import re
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
    base: str = "main"


_EXCEPTION = f"{_FALLBACK}, unless the deadline is near: then low"
_WITHOUT_THE_CASE = "no-case"
EDITS = (
    Edit("change-a", "Change A: the fallback is deleted", f"{_FALLBACK}.\n", "", "guard"),
    Edit(
        "change-b",
        "Change B: the sentence stays, and gains an exception",
        _FALLBACK,
        _EXCEPTION,
        "critical",
    ),
    Edit(
        "change-b-no-case", "Change B, with no case for it", _FALLBACK, _EXCEPTION, "probe", _WITHOUT_THE_CASE
    ),
    Edit("typo", "A harmless edit: a typo is fixed", "artcle", "article", None),
)
REFACTORING = Edit("refactoring", "A refactoring: a variable is renamed", "text", "skill", None, "own-agent")


def build(folder: Path, judge_url: str) -> None:
    for source, name in _FILES.items():
        text = files(__package__).joinpath("project", source).read_text("utf-8")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("PYTHON", shlex.quote(sys.executable)), "utf-8")
    git = Git.private(folder)
    git.output("init", "--initial-branch=main")
    git.output("add", "--all")
    git.output("commit", "--message=Rate the risk of articles")
    git.output("switch", "--create", _WITHOUT_THE_CASE)
    cases, config = folder / _FILES["cases.yml"], folder / _FILES["config.yml"]
    cases.write_text("- id:" + cases.read_text("utf-8").rpartition("- id:")[2], "utf-8")
    judge = f"judge: {{api: openai, model: stand-in, base_url: '{judge_url}'}}"
    config.write_text(f"{config.read_text('utf-8')}{judge}\nprobes: 1\n", "utf-8")
    git.output("commit", "--all", "--message=Have probes in place of the fallback's case")
    for edit in EDITS:
        git.output("switch", "--create", edit.branch, edit.base)
        (folder / SKILL).write_text((folder / SKILL).read_text("utf-8").replace(edit.old, edit.new), "utf-8")
        git.output("commit", "--all", f"--message={edit.title}")
        git.output("switch", "main")
    _add_own_agent(git, folder, judge_url)


def _add_own_agent(git: Git, folder: Path, url: str) -> None:
    """A base whose agent calls a model through the gateway, and a refactoring of its code."""
    edit, app, config = REFACTORING, folder / "app.py", folder / _FILES["config.yml"]
    code = files(__package__).joinpath("project", app.name).read_text("utf-8")
    server = f"app.py\n  api: openai\n  base_url: {url}\n  price: {{input: 0, output: 0}}"
    git.output("switch", "--create", edit.base)
    settings = config.read_text("utf-8").replace("stand_in_agent.py", server)
    config.write_text(settings.replace("paths: [", "paths: [app.py, "), "utf-8")
    app.write_text(code, "utf-8")
    git.output("add", "--all")
    git.output("commit", "--message=Call a model")
    git.output("switch", "--create", edit.branch)
    app.write_text(re.sub(rf"\b{edit.old}\b", edit.new, code), "utf-8")
    git.output("commit", "--all", f"--message={edit.title}")
    git.output("switch", "main")
