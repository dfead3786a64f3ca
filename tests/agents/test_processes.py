"""The end of a process tree, and fakes that are started in place of real programs."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from agent_eval.core.errors import TrialError
from agent_eval.runtime.processes import Processes, shell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper and seccomp")

PYTHON = f"{shlex.quote(sys.executable)} -S"
DAEMONS = (
    "for start in 'timeout 60' setsid 'env -i setsid -f'; do "
    "$start /bin/sh -c 'echo $$ >> pids; exec sleep 60' >/dev/null 2>&1 & done; "
    'until [ "$(cat pids | wc -l)" = 3 ]; do sleep 0.01; done'
)


@pytest.fixture
def processes():
    made = Processes()
    yield made
    made.end_all()


def run(processes, folder, command):
    return processes.run(shell(command), cwd=folder, env={"PATH": os.defpath}, timeout_s=30)


def alive(folder):
    return [Path("/proc", pid).exists() for pid in (folder / "pids").read_text().split()]


def test_a_tree_ends_with_its_command_or_its_scope_and_no_other_does(processes, tmp_path):
    (other := tmp_path / "other").mkdir()
    with processes.scope(other):
        run(processes, other, DAEMONS)
        run(processes, tmp_path, DAEMONS)
        assert (alive(tmp_path), alive(other)) == ([False] * 3, [True] * 3)
    assert alive(other) == [False] * 3


def test_a_program_that_cannot_start_is_named(processes, tmp_path):
    with pytest.raises(TrialError, match=r"Could not start no-such-program: .*No such file"):
        processes.run(["no-such-program"], cwd=tmp_path, env={}, timeout_s=30)


@pytest.fixture
def faked(processes, tmp_path):
    programs = {"fakes/bin/ship": 'echo fake "$@"', "real/ship": "echo real", "lib/cli.sh": "echo real"}
    for name, line in programs.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "node_modules/.bin").mkdir(parents=True)
    (tmp_path / "node_modules/.bin/ship").symlink_to("../../lib/cli.sh")
    (tmp_path / "alias").symlink_to("real/ship")
    with processes.scope(tmp_path, tmp_path / "fakes/bin"):
        yield lambda command: run(processes, tmp_path, command).stdout


@pytest.mark.parametrize(
    "command",
    [
        "PATH=$PWD/real ship it",
        "env -i $PWD/real/ship it",
        "cd real; exec ./ship it",
        "bash -c 'PATH=node_modules/.bin; ship it; true'",
        "./alias it",
        "lib/cli.sh it",
        "sh -e lib/cli.sh it",
        "setsid -w timeout 9 real/ship it",
        "bash -euo pipefail real/ship it",
        "bash +x -O extglob lib/cli.sh it",
        f"{PYTHON} -m ship it",
        f"{PYTHON} -W ignore -um ship it",
        f"{PYTHON} -mship it",
        f"{PYTHON} -X utf8 real/ship it",
        f"{PYTHON} -c \"import subprocess; subprocess.run(['real/ship', 'it'])\"",
        f"{PYTHON} -c \"import os; os.execve(os.open('real/ship', 0), ['x', 'it'], {{}})\"",
        f"{PYTHON} -c \"import os, threading as t; t.Timer(0, os.execv, ('alias', ['x', 'it'])).start()\"",
        f"{PYTHON} -c \"import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.execv('alias', ['x', 'it'])\"",
    ],
)
def test_the_fake_runs_however_the_real_program_is_found(faked, command):
    assert faked(command) == "fake it\n"


def test_to_read_the_real_program_is_no_call(faked):
    assert faked("sh -n real/ship; tail -n 1 real/ship") == "echo real\n"
