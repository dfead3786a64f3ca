"""Gives a workspace its own place for packages, so that `pip install` and `npm install -g` stay inside it."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import Workspace

_TIMEOUT_S = 120
_PYTHONS = ("python", "python3")
_MAKE_VENV = """\
import json, site, sys, sysconfig, venv
venv.create(sys.argv[1], symlinks=True)
sites = site.getsitepackages()
first = min([sys.path.index(folder) for folder in sites if folder in sys.path] + [len(sys.path)])
print(json.dumps([sites, sys.path[first:], sysconfig.get_path("scripts")]))
"""
# An editable install may add an import finder. It comes after `sys.path`, where an inherited copy would win.
_INHERIT = """\
import site, sys
own = [finder for finder in sys.meta_path if not finder.__module__.startswith("_frozen_importlib")]
for folder in {sites!a}:
    site.addsitedir(folder)
sys.meta_path[:] = own + [finder for finder in sys.meta_path if finder not in own]
"""
_PYTHON_SCRIPT = re.compile(rb"#!\S*/python[\d.]*\n")


def add_prefix(workspace: Workspace, session: Session) -> None:
    env = workspace.environment()
    (workspace.prefix / "bin").mkdir(parents=True)
    _extend_python(workspace, env, session)
    if node := shutil.which("node", path=env.get("PATH")):
        # npm looks for the machine's settings, such as its registry, under the prefix.
        (workspace.prefix / "etc").mkdir()
        (workspace.prefix / "etc/npmrc").symlink_to(Path(node).resolve().parents[1] / "etc/npmrc")


def _extend_python(workspace: Workspace, env: Mapping[str, str], session: Session) -> None:
    """A virtual environment that also sees the packages of the Python on PATH, after its own."""
    folders = os.get_exec_path(env)
    python = next(filter(None, (shutil.which(name, path=f) for f in folders for name in _PYTHONS)), None)
    if not python:
        return
    argv = [python, "-I", "-c", _MAKE_VENV, str(workspace.prefix)]
    done = session.processes.run(argv, cwd=workspace.folder, env=env, timeout_s=_TIMEOUT_S)
    if done.code:
        return  # An install then goes to the shared Python, which is seen and is an error.
    sites, paths, scripts = json.loads(done.stdout.splitlines()[-1])
    # pip keeps a folder out of its isolated builds only if a line of its own names it.
    lines = "".join(f"{line}\n" for line in (*filter(str.isascii, paths), "import _inherited_packages"))
    for own in workspace.prefix.glob("lib/*/site-packages"):
        (own / "_inherited_packages.py").write_text(_INHERIT.format(sites=sites), encoding="ascii")
        # Python reads these files in the order of their names.
        (own / "~inherited.pth").write_text(lines, encoding="ascii")
    _add_scripts(workspace.prefix / "bin", Path(scripts), env)


def _add_scripts(own: Path, inherited: Path, env: Mapping[str, str]) -> None:
    """Programs such as `pip` and `pytest` name their interpreter, and would not see the new packages."""
    python = shlex.quote(str(own / "python"))
    for script in inherited.glob("*"):
        with suppress(OSError), script.open("rb") as file:
            in_use = shutil.which(script.name, path=env.get("PATH")) == str(script)
            if in_use and _PYTHON_SCRIPT.fullmatch(file.readline(1000)):
                _add_script(own / script.name, f"{python} {shlex.quote(str(script))}")
    for name in ("pip", "pip3"):
        if pip := shutil.which(name, path=env.get("PATH")):
            # Without a pip of its own, as in an environment made by uv, the Python uses this one.
            has_pip = f"{python} -c 'import pip' 2>/dev/null && exec {python} -m pip \"$@\""
            _add_script(own / name, f"{shlex.quote(pip)} --python {python}", first=has_pip)


def _add_script(path: Path, command: str, first: str = "") -> None:
    if not os.path.lexists(path):
        path.write_bytes(os.fsencode(f'#!/bin/sh\n{first}\nexec {command} "$@"\n'))
        path.chmod(0o755)
