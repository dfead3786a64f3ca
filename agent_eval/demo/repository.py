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
_CASES, _CONFIG, _AGENT, _APP = "evals/cases.yml", "agent-eval.yml", "stand_in_agent.py", "app.py"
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
    def commit(branch: str, base: str | None, message: str, contents: dict[str, str]) -> None:
        if base:
            git.output("switch", "--create", branch, base)
        for name, text in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
        git.output("add", "--all")
        git.output("commit", f"--message={message}")

    folder.mkdir(parents=True, exist_ok=True)
    git = Git.private(folder)
    git.output("init", "--initial-branch=main")
    skill, cases, config, agent, app = map(_source, ("skill.md", "cases.yml", "config.yml", _AGENT, _APP))
    first = {SKILL: skill, _CASES: cases, _CONFIG: config, _AGENT: agent}
    commit("main", None, "Rate the risk of articles", first)

    last_case = "- id:" + cases.rpartition("- id:")[2]
    with_probes = f"{config}judge: {{api: openai, model: stand-in, base_url: '{judge_url}'}}\nprobes: 1\n"
    changed = {_CASES: last_case, _CONFIG: with_probes}
    commit(_WITHOUT_THE_CASE, "main", "Have probes in place of the fallback's case", changed)
    for edit in EDITS:
        commit(edit.branch, edit.base, edit.title, {SKILL: skill.replace(edit.old, edit.new)})

    # A base whose agent calls a model through the gateway, and a refactoring of its code.
    edit = REFACTORING
    server = f"{_APP}\n  api: openai\n  base_url: {judge_url}\n  price: {{input: 0, output: 0}}"
    with_gateway = config.replace(_AGENT, server).replace("paths: [", f"paths: [{_APP}, ")
    commit(edit.base, "main", "Call a model", {_CONFIG: with_gateway, _APP: app})
    commit(edit.branch, edit.base, edit.title, {_APP: re.sub(rf"\b{edit.old}\b", edit.new, app)})
    git.output("switch", "main")


def _source(name: str) -> str:
    text = files(__package__).joinpath("project", name).read_text("utf-8")
    return text.replace("PYTHON", shlex.quote(sys.executable))
