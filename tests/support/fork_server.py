"""Imports the product once, then forks a process for each command that `processes.py` sends.

Nothing here runs a command or reads a variable before the fork, so each child starts without state.
"""

import atexit
import gc
import json
import os
import random
import resource
import runpy
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

LAZY_LIBRARIES = (
    *("genai_prices", "genai_prices.data", "httpcore", "jinja2", "markdown_it", "regex", "rich.console"),
    *("jsonpath", "rapidjson", "uvicorn.protocols.http.h11_impl", "zstandard"),
    *("encodings.ascii", "encodings.idna", "encodings.utf_8_sig", "concurrent.futures.thread"),
)


def preload():
    import agent_eval

    package = Path(agent_eval.__file__).parent
    paths = (path.relative_to(package.parent) for path in sorted(package.rglob("[!_]*.py")))
    # It runs in a process of its own, and its libraries would make every fork slower.
    paths = (path for path in paths if path.name != "tool_server.py")
    for name in (*(".".join(path.with_suffix("").parts) for path in paths), *LAZY_LIBRARIES):
        # A module that cannot be imported fails again in the command that needs it.
        with suppress(Exception):
            import_module(name)
    build_validators(import_module("pydantic").BaseModel)
    fill_caches()


def fill_caches():
    """Of functions whose results depend on the source alone, and that most commands call."""
    from agent_eval.core.trial import _adapter
    from agent_eval.repo.agent_files import _catalogue
    from agent_eval.runtime.store import own_code
    from agent_eval.stats.sensitivity import STEPS, _case_drop

    _adapter(), _catalogue(), own_code()
    for trials in (1, 2, 5):
        _case_drop(STEPS, trials, 2**-6), _case_drop(STEPS, trials, 2**-7)


def build_validators(model):
    for subclass in model.__subclasses__():
        subclass.model_rebuild(raise_errors=False)
        build_validators(subclass)


def set_limits(limits):
    for kind, most in limits:
        resource.setrlimit(kind, (most, most))


def run_command(request, output):
    """Does what the interpreter would do for `python SCRIPT ARGS`, but for freeing memory at the end."""
    os.chdir(request["cwd"])
    set_limits(request["limits"])
    os.environ.clear()
    os.environ.update(request["env"])
    tempfile.tempdir = None
    for number, name, errors in ((1, "stdout", "strict"), (2, "stderr", "backslashreplace")):
        os.dup2(output, number)
        stream = open(number, "w", 1 if number == 2 else -1, errors=errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.close(output)
    sys.argv = request["argv"]
    random.seed(0)  # The order of trials decides which of them get a scripted model's slips.
    gc.enable()
    code = run_script(sys.argv[0])
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    if code < 0:
        signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)


def run_script(path):
    """The exit code, or minus the signal that the interpreter would end with."""
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, int | None):
            return (end.code or 0) % 256
        print(end.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.excepthook(*sys.exc_info())
        return -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def serve(control):
    """A request is two descriptors, for the command and its output. The replies are its id and exit code."""
    while descriptors := socket.recv_fds(control, 1, 2)[1]:
        source, output = descriptors
        if not (pid := os.fork()):
            control.close()
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with open(source) as file:  # noqa: PTH123
                request = json.load(file)
            run_command(request, output)
        os.close(source)
        os.close(output)
        control.sendall(b"%d\n" % pid)
        control.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


if __name__ == "__main__":
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    preload()
    gc.freeze()
    serve(socket.socket(fileno=int(sys.argv[1])))
