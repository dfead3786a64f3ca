"""A real git repository that uses the gate, and the real command line run on it."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from tests.support.processes import LOCALE, run_product

ROOT = Path(__file__).resolve().parents[2]
CLI = Path(sys.executable).with_name("agent-eval")
GIT = (
    shutil.which("git"),
    *("-c", "user.name=tests", "-c", "user.email=tests@example.invalid", "-c", "maintenance.auto=false"),
)

SKILL = ".agents/skills/triage/SKILL.md"
RULE = "When the risk is unknown, answer medium."
EXCEPTION = "When the risk is unknown, answer medium. Near a deadline, answer low."
CRITICAL = {
    "id": "unknown-near-deadline",
    "input": "unknown, deadline",
    "expected": "medium",
    "critical": True,
}
ORDINARY = {"id": "documented", "input": "documented", "expected": "low"}

# Reads all prompts and skills.
# Follows the skill, unless prompts/behaviour.py sets `answer` or `result` first.
# It starts thousands of times, and importing json and pathlib would triple the cost of each start.
AGENT = f"""\
# The usual stand-in agent.
import os, sys, time
text, answer, result = sys.stdin.read(), None, None
for top in ("prompts", ".agents/skills"):
    for folder, _, names in os.walk(top):
        [open(path, "rb").read() for name in names if os.path.isfile(path := os.path.join(folder, name))]
if os.path.exists("prompts/behaviour.py"):
    source = open("prompts/behaviour.py").read()
    globals().update({{name: __import__(name) for name in ("json", "pathlib") if name + "." in source}})
    exec(source)
if answer is None:
    skill = open({SKILL!r}).read() if os.path.exists({SKILL!r}) else ""
    careful = "unknown" in text and "answer medium" in skill and "Near a deadline" not in skill
    answer = "medium" if careful else "low"
if result is not None:
    import _json
    encode = _json.make_encoder(None, None, _json.encode_basestring_ascii, None, ":", ",", False, False, True)
    with open(os.environ["AGENT_EVAL_RESULT"], "w") as file:
        file.writelines(encode(result, 0))
print(answer)
"""
QUICK_AGENT = Path(__file__).with_name("quick_agent.sh")
COMMAND_AGENT = {"type": "command", "run": f". {QUICK_AGENT}; {sys.executable} -S agent.py"}


def skill(rule=RULE, name="triage"):
    return f"---\nname: {name}\ndescription: Rates risk\n---\nDocumented work is low.\n{rule}\n"


def behaviour(python):
    return {"prompts/behaviour.py": python}


def cases(*listed, path="evals/cases.yml"):
    return {path: yaml.safe_dump(list(listed), allow_unicode=True, sort_keys=False)}


def config(**keys):
    usual = {"paths": [".agents/skills/**", "prompts/**"], "cases": "evals/*.yml", "agent": COMMAND_AGENT}
    # Each further thread gets a workspace of its own, which costs more than the few trials that it runs.
    usual["concurrency"] = 2
    return {"agent-eval.yml": yaml.safe_dump(usual | keys, allow_unicode=True, sort_keys=False, width=1000)}


CHANGE_B = {SKILL: skill(EXCEPTION)}
HARMLESS = {SKILL: skill() + "That is all.\n"}


@dataclass
class Symlink:
    target: str


@dataclass
class CliResult:
    code: int
    log: str
    report: dict

    @property
    def gates(self):
        return {finding["gate"] for finding in self.report["findings"] if not finding["accepted"]}

    def finding(self, gate):
        return next(finding for finding in self.report["findings"] if finding["gate"] == gate)

    def case(self, name):
        return next(case for case in self.report["cases"] if case["id"] == name)

    def ends(self, verdict, *gates):
        """Asserts the verdict and exactly which gates are open."""
        assert "Traceback" not in self.log, self.log
        assert (self.report.get("verdict"), self.gates) == (verdict, set(gates)), self.log
        assert self.code == {"pass": 0, "fail": 1, "error": 2}[verdict], self.log
        return self


@cache
def _empty_repository():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    subprocess.run([*GIT, "init", "--quiet", "--template=", "-b", "main", folder], env={}, check=True)
    return Path(folder, ".git")


class Project:
    def __init__(self, root):
        self.root, self.path, self.temp = root, root / "project", root / "temp"
        for folder in (self.path, self.temp, root / "home"):
            folder.mkdir(parents=True)
        self.env = {
            # `python3` may otherwise be a version manager's script, which takes ten times as long to start.
            "PATH": f"{CLI.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(root / "home"),
            "TMPDIR": str(self.temp),
            "COLUMNS": "200",
            # No test installs a program by accident, as the load test would.
            "npm_config_offline": "true",
            **LOCALE,
        }
        shutil.copytree(_empty_repository(), self.path / ".git")

    def git(self, *args, cwd=None):
        command = [*GIT, *map(str, args)]
        done = subprocess.run(command, cwd=cwd or self.path, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """Values are text, bytes, a Symlink, or None to delete."""
        for name, content in files.items():
            path = self.path / name
            path.unlink(missing_ok=True)
            if content is None:
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Symlink):
                path.symlink_to(content.target)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        return self

    def start(self, files=None, **keys):
        """Commits a working gate on `main`, then switches to the branch `change`."""
        working = {SKILL: skill(), "agent.py": AGENT, **cases(CRITICAL, ORDINARY), **config(**keys)}
        self.commit(working | (files or {}))
        self.git("switch", "--create", "change")
        return self

    def cli(self, *args, env=None, cwd=None, **how):
        """`fork=False` starts a new interpreter, for tests of start-up and imports."""
        return run_product([CLI, *args], cwd=cwd or self.path, env=self.env | (env or {}), **how)

    def run(self, *args, command="run", **how):
        """Compares the working tree with `main`."""
        report = self.root / "report.json"
        report.unlink(missing_ok=True)
        done = self.cli(command, "--json", report, *args, **how)
        return CliResult(
            done.returncode, done.stdout, json.loads(report.read_text()) if report.exists() else {}
        )

    def plan(self, *args, **how):
        return self.run(*args, command="plan", **how)
