"""The package works where the checkout is out of reach."""

import subprocess
import sys

import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.install


def must(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    """Built by way of the source archive, so that a file missing from either shows."""
    must(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_once_installed(source, project):
    elsewhere = project.root / "elsewhere"
    elsewhere.mkdir()
    programs = project.root / "venv/bin"
    must(sys.executable, "-m", "venv", programs.parent, cwd=elsewhere)
    must(programs / "pip", "install", "--no-compile", source(project.root), cwd=elsewhere)

    shown = must(programs / "agent-eval", "demo", cwd=elsewhere, env=project.env)

    assert "risk-unknown-near-deadline" in shown
    assert list(elsewhere.iterdir()) == []
