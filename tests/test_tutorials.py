"""Runs each tutorial's commands as written, in one shell. Only the installation and the port differ."""

import os
import re
import signal
import socket
import subprocess
from contextlib import suppress

import pytest

from tests.support.project import CLI, ROOT

INSTALL = "python3 -m venv .venv && . .venv/bin/activate && pip install .\n"
END = "end of a block"
# Any command that fails ends the shell, also inside `a && b`.
CHECK = f"[ $? = 0 ] || exit 1\necho {END}\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorial-*.md")), ids=lambda page: page.name)
def test_a_tutorial_works_as_written(page, tmp_path):
    text = re.sub(r"\b876\d\b", free_port(), page.read_text(encoding="utf-8"))
    install, *blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert install == ("sh", INSTALL)
    commands, shown = [], []
    for language, block in blocks:
        if language == "sh":
            commands.append(re.sub(r" +# exits (\d)", r" && exit 1 || [ $? = \1 ]", block) + CHECK)
        else:
            shown.append((len(commands) - 1, block.strip()))
    (tmp_path / ".gitconfig").write_text("[user]\nname = tests\nemail = tests@example.invalid\n")
    env = {"PATH": f"{CLI.parent}:{os.environ['PATH']}", "HOME": tmp_path, "TMPDIR": tmp_path}
    with (log := tmp_path / "log").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", "".join(commands)],
            cwd=ROOT,
            env=env | {"LANG": "C.UTF-8", "COLUMNS": "200"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        code = shell.wait(300)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = log.read_text(encoding="utf-8")
    assert code == 0, printed
    assert shown
    for index, words in shown:
        assert re.search(rf"\b{re.escape(words)}\b", printed.split(END)[index]), printed
