"""From version 12, npm skips the install script that puts Claude Code's binary in place, unless allowed."""

import os
import subprocess

import pytest

from agent_eval.agents.programs.installing import installed
from agent_eval.agents.registry import AGENTS


@pytest.mark.agents
def test_claude_code_installs_under_npm_12(session, tmp_path, monkeypatch):
    subprocess.run(["npm", "install", f"--prefix={tmp_path / 'npm'}", "npm@12.2.3"], check=True)
    monkeypatch.setenv("PATH", str(tmp_path / "npm/node_modules/.bin"), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("npm_config_allow_scripts", "another-package")
    assert subprocess.check_output(["npm", "--version"], text=True).startswith("12.")

    settings = AGENTS["claude-code"](type="claude-code")
    program = installed(settings.program.package, settings.program.command, settings.version, session)

    said = subprocess.check_output([program, "--version"], env={"HOME": str(tmp_path)}, text=True)
    assert said.startswith(settings.version)
