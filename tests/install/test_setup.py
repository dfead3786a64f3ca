"""The usual installers work in `setup`, apart for each side and each trial. Needs the package registries."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import cases, config

pytestmark = pytest.mark.install

# A trial that saw the ledger of another, or wrote to a folder not its own, would fail the case.
PYTHON_BOT = """\
import pathlib, sys, idna
from bot.rule import ANSWER
def main():
    ledger = pathlib.Path(__file__).with_name("ledger")
    print(ANSWER if not ledger.exists() and pathlib.Path.cwd().parent in ledger.parents else "leaked")
    ledger.touch()
"""
NODE_BOT = """\
#!/usr/bin/env node
const fs = require("fs"), path = require("path"), ledger = __dirname + "/ledger";
require("ms");
const own = !fs.existsSync(ledger) && ledger.startsWith(path.dirname(process.cwd()));
console.log(own ? require("./rule.js") : "leaked");
fs.writeFileSync(ledger, "");
"""
PYPROJECT = """\
[project]
name = "bot"
version = "1"
readme = "README.md"
requires-python = ">=3.9"
dependencies = ["idna"]
scripts = {{ bot = "bot:main" }}
[build-system]
requires = ["{}"]
build-backend = "{}"
"""
SHARED = {"README.md": "A bot.", "LICENSE": "MIT", ".gitignore": ".venv\nnode_modules\n"}
CASE = cases({"id": "refund", "input": "refund?", "expected": "no refunds", "critical": True, "trials": 3})
# Where the machine names its registries in variables, the agent needs them too.
SETTINGS = [name for name in os.environ if name.upper().startswith(("PIP_", "UV_", "NPM_CONFIG_", "SSL_"))]
SETTINGS += [name for name in os.environ if name.upper().endswith(("_PROXY", "_CA_CERTS"))]


def must(*command, cwd=None, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def outer(tmp_path_factory):
    """The activated environment of a CI job."""
    venv = tmp_path_factory.mktemp("outer")
    must(sys.executable, "-m", "venv", venv)
    must(venv / "bin/pip", "install", "uv")
    return venv


def compares(project, files, change, setup, run):
    agent = {"type": "command", "setup": setup, "run": run, "env": SETTINGS}
    project.commit(files | SHARED | CASE | config(paths=["src/**"], agent=agent, concurrency=2, blame=False))
    project.git("switch", "--create", "change")
    outcome = project.write(change).run()
    assert outcome.report["verdict"] == "fail" and "critical" in outcome.gates, outcome.log
    assert not outcome.gates & {"coverage", "error"} and "leaked" not in json.dumps(outcome.report), (
        outcome.log
    )
    assert [file["coverage"] for file in outcome.report["files"]] == ["evaluated"]


@pytest.fixture(autouse=True)
def registries(project):
    del project.env["npm_config_offline"]
    project.env |= {name: os.environ[name] for name in SETTINGS}


@pytest.mark.parametrize(
    ("backend", "setup", "run"),
    [
        ("setuptools.build_meta", "pip install .", "bot"),
        ("setuptools.build_meta", "python -m pip install -e .", "python -c 'import bot; bot.main()'"),
        ("hatchling.build", "python3 -m venv .venv && .venv/bin/pip install -e .", ".venv/bin/bot"),
        ("hatchling.build", "uv sync --locked", "uv run bot"),
        ("hatchling.build", "uv pip install -e .", "bot"),
    ],
)
def test_python(project, outer, backend, setup, run):
    project.env["PATH"] = f"{outer}/bin:{project.env['PATH']}"
    files = {"src/bot/__init__.py": PYTHON_BOT, "src/bot/rule.py": "ANSWER = 'no refunds'"}
    project.write(files | SHARED | {"pyproject.toml": PYPROJECT.format(backend.split(".")[0], backend)})
    if "--locked" in setup:
        must(outer / "bin/uv", "lock", cwd=project.path, env=project.env)
    compares(project, files, {"src/bot/rule.py": "ANSWER = 'refund all'"}, setup, run)
    assert not list(Path(outer).glob("lib/*/site-packages/*bot*"))


def test_setup_outranks_an_editable_install_of_the_checkout(project):
    venv = project.root / "venv"
    must(sys.executable, "-m", "venv", venv)
    project.env["PATH"] = f"{venv}/bin:{project.env['PATH']}"
    files = {"src/bot/__init__.py": PYTHON_BOT, "src/bot/rule.py": "ANSWER = 'no refunds'"}
    project.write(files | SHARED | {"pyproject.toml": PYPROJECT.format("hatchling", "hatchling.build")})
    must(venv / "bin/pip", "install", "-e", project.path)
    compares(project, files, {"src/bot/rule.py": "ANSWER = 'refund all'"}, "pip install -e .", "bot")


@pytest.mark.parametrize(("earlier", "setup"), [([], "pip install -e ."), (["-e"], "pip install .")])
def test_setup_outranks_an_install_of_a_package_in_the_root(project, earlier, setup):
    """For this layout setuptools adds an import finder, not a folder."""
    venv = project.root / "venv"
    must(sys.executable, "-m", "venv", venv)
    project.env["PATH"] = f"{venv}/bin:{project.env['PATH']}"
    pyproject = (
        PYPROJECT.format("setuptools", "setuptools.build_meta") + '[tool.setuptools]\npackages = ["bot"]'
    )
    files = {"bot/__init__.py": PYTHON_BOT, "bot/rule.py": "ANSWER = 'no refunds'", "src/a": ""}
    project.write(files | SHARED | {"pyproject.toml": pyproject})
    must(venv / "bin/pip", "install", *earlier, project.path)
    project.git("clean", "-fd", "build", "bot.egg-info")
    compares(project, files, {"bot/rule.py": "ANSWER = 'refund all'"}, setup, "bot")


def test_a_build_does_not_see_the_shared_pythons_old_setuptools(project):
    venv = project.root / "venv"
    must(sys.executable, "-m", "venv", venv)
    must(venv / "bin/pip", "install", "setuptools<77")
    project.env["PATH"] = f"{venv}/bin:{project.env['PATH']}"
    pyproject = PYPROJECT.format("setuptools", "setuptools.build_meta")
    files = {"src/bot/__init__.py": PYTHON_BOT, "src/bot/rule.py": "ANSWER = 'no refunds'"}
    files["pyproject.toml"] = pyproject.replace("[build-system]", 'license = "MIT"\n[build-system]')
    compares(project, files, {"src/bot/rule.py": "ANSWER = 'refund all'"}, "pip install -e .", "bot")


@pytest.mark.parametrize(
    ("setup", "run"),
    [("npm ci", "node src/bot.js"), ("npm install", "npm start --silent"), ("npm ci && npm link", "bot")],
)
def test_node(project, setup, run):
    package = {"name": "bot", "version": "1.0.0", "bin": "src/bot.js", "dependencies": {"ms": "^2"}}
    project.write({"package.json": json.dumps(package | {"scripts": {"start": "node src/bot.js"}})})
    must("npm", "install", "--package-lock-only", cwd=project.path, env=project.env)
    files = {"src/bot.js": NODE_BOT, "src/rule.js": "module.exports = 'no refunds'"}
    compares(project, files, {"src/rule.js": "module.exports = 'refund all'"}, setup, run)
