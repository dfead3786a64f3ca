"""The program behind every fake command. It runs with `python -I -S`, so it has only the standard library."""

import fcntl
import json
import os
import sys
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

NOT_RECORDED = "agent-eval could not record this call"


def record(pipe: str, **call: object) -> None:
    """A pipe, unlike a file, can be written to from a read-only sandbox, and cannot be edited afterwards."""
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        sys.exit(f"{NOT_RECORDED}: {error.strerror}.")
    os.set_blocking(descriptor, True)
    with os.fdopen(descriptor, "w", encoding="ascii") as file:
        with suppress(OSError):  # macOS cannot lock a pipe.
            fcntl.flock(file, fcntl.LOCK_EX)
        file.write(f"\n{json.dumps(call | {'at': time.time()})}\n")


def answer(name: str, entries: list[dict[str, Any]], line: str) -> tuple[str, str, int, bool]:
    """Its output, its error output, its exit code, and whether an entry fits."""
    for entry in entries:
        if _fits(entry["args"], line):
            return _as_lines(entry["stdout"]), _as_lines(entry["stderr"]), entry["exit"], True
    return "", f"{name}: no fake answer for: {line}\n", 1, False


def _as_lines(text: str) -> str:
    return text and text.removesuffix("\n") + "\n"


def _fits(glob: str, text: str) -> bool:
    """As in a check, brackets may also mean themselves."""
    return any(fnmatchcase(text, each) for each in (glob, glob.replace("[", "[[]")))


def _reads_stdin(arguments: list[str]) -> bool:
    """Only if asked to, as by `--body-file -`. Otherwise it would take a script's own input, or wait."""
    is_asked = any(word in ("-", "/dev/stdin") or word.endswith(("=-", "@-")) for word in arguments)
    return is_asked and sys.stdin is not None and not sys.stdin.isatty()


def main(settings_file: str, name: str, *words: str) -> int:
    with open(settings_file, encoding="ascii") as file:  # noqa: PTH123
        settings = json.load(file)
    arguments = [os.fsencode(word).decode(errors="replace") for word in words]
    args = {"command": " ".join(arguments)}
    if _reads_stdin(arguments):
        args["stdin"] = sys.stdin.buffer.read().decode(errors="replace")
    out, err, code, fits = answer(name, settings["commands"][name], args["command"])
    result = (out + err).removesuffix("\n")
    record(settings["pipe"], name=name, args=args, result=result, failed=bool(code), fits=fits)
    sys.stdout.buffer.write(out.encode(errors="replace"))
    sys.stderr.buffer.write(err.encode(errors="replace"))
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
