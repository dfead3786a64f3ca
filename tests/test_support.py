"""A command that is forked from the server behaves like one in a new interpreter."""

import os
import signal
import subprocess
import sys
from random import Random
from resource import RLIMIT_NOFILE

import pytest

from agent_eval.cli.main import COMMANDS
from tests.support.processes import LOCALE, run_product

LOOK_AROUND = """\
import gc, resource, tempfile
print(sys.argv[1:], os.getcwd(), dict(os.environ), tempfile.gettempdir(), repr(sys.stdin.read()), "締切")
print([signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE)])
print(os.listdir("/dev/fd"), resource.getrlimit(resource.RLIMIT_NOFILE), gc.isenabled(), __name__)
"""
ENDINGS = {
    LOOK_AROUND: 0,
    "sys.exit(2)": 2,
    "sys.exit(-1)": 255,
    "sys.exit('words')": 1,
    "1 / 0": 1,
    "signal.raise_signal(signal.SIGINT)": -signal.SIGINT,
    "signal.raise_signal(signal.SIGTERM)": -signal.SIGTERM,
    "import atexit, threading; atexit.register(print, 'b'); threading.Timer(0.02, print, 'a').start()": 0,
}


@pytest.fixture
def run(tmp_path):
    def run(python, **how):
        (tmp_path / "script.py").write_text(f"import os, signal, sys, time\n{python}")
        command = [sys.executable, "-I", tmp_path / "script.py", "two words"]
        return run_product(command, cwd=tmp_path, env=LOCALE | {"TMPDIR": str(tmp_path)}, **how)

    # In a background job SIGINT is ignored, and a new interpreter would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield run
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("python", ENDINGS, ids=lambda python: python[:40])
def test_both_ways_give_the_same_output_and_exit_code(run, python):
    forked, new = (run(python, fork=fork, limits={RLIMIT_NOFILE: 99}) for fork in (True, False))
    assert forked.returncode == new.returncode == ENDINGS[python]
    # A traceback also has the server's frames.
    assert forked.stdout.splitlines()[-3:] == new.stdout.splitlines()[-3:]


def test_a_command_leaves_no_state_for_the_next(run):
    python = "import agent_eval, random; print(hasattr(agent_eval, 'x'), random.random()); agent_eval.x = 1"
    assert [run(python).stdout.split() for _ in range(3)] == [["False", str(Random(0).random())]] * 3


def test_a_command_that_hangs_is_ended_and_fails_its_test(run):
    with pytest.raises(subprocess.TimeoutExpired) as error:
        run("print(os.getpid(), flush=True); time.sleep(100)", timeout_s=1)
    for pid in (error.value.output or b"").split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_imports_without_the_server(project, command):
    """The server imports the modules in another order, which could hide an import cycle."""
    done = project.cli(command, "--help", fork=False)
    assert done.returncode == 0, done.stdout
