"""Starts a fake in place of the real program, however a process found that. Part of `supervisor.py`.

A seccomp filter makes each `execve` of the tree wait for an answer. For a faked program, the caller is
stopped for a moment with ptrace, and gets the fake's path as its argument. Neither needs privileges.
"""

# pathlib takes longer to import than all the rest.
# ruff: noqa: PTH113, PTH115, PTH118, PTH119, PTH120, PTH123, PTH208

import ctypes
import errno
import fcntl
import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from typing import Any, NamedTuple


class _Machine(NamedTuple):
    audit_arch: int
    seccomp: int
    prctl: int
    execve: int
    execveat: int
    arguments: tuple[int, ...]
    """With `stack`, places in the kernel's list of registers."""
    stack: int


_MACHINES = {
    "x86_64": _Machine(0xC000003E, 317, 157, 59, 322, (14, 13, 12), 19),
    "aarch64": _Machine(0xC00000B7, 277, 167, 221, 281, (0, 1, 2), 31),
}
# From linux/seccomp.h, filter.h, prctl.h, ptrace.h and wait.h.
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY, _SKIP = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_MODE_FILTER, _NEW_LISTENER, _SPEC_ALLOW, _CONTINUE = 1, 8, 4, 1
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_SET_DUMPABLE, _SET_NO_NEW_PRIVS = 4, 38
_SEIZE, _INTERRUPT, _GET_REGISTERS, _SET_REGISTERS, _DETACH = 0x4206, 0x4207, 0x4204, 0x4205, 17
_ANY_THREAD = 0x40000000
_RED_ZONE, _PATH_BYTES, _AT_FDCWD = 128, 4096, -100

# Each interpreter, with the words before its script that take the next word as their value.
_INTERPRETERS = {
    "(node|nodejs|bun)": "-[rC]|--(require|import|(experimental-)?loader|conditions|env-file)",
    "python": r"-[A-Za-z]*[WX]",
    "(ba|da|z)?sh": r"[-+][a-z]*[oO]|--rcfile",
    "(ruby|perl)": "-[Ir]",
    "php": "-d",
}
_MODULE = re.compile(r"-[BEIOPSbqsu]*m(.*)")
_RUNS_NO_FILE = {"-c", "-n", "--check"}
_PROJECT_PROGRAMS = ("node_modules/.bin", ".venv/bin", "venv/bin")
_LIBC = ctypes.CDLL(None, use_errno=True)


def start(command: dict[str, Any]) -> "Redirect | None":
    """It holds for this process's children from now on. None without fakes, or on another system."""
    machine = _MACHINES.get(os.uname().machine)
    if not command["fakes"] or sys.platform != "linux" or not machine:
        return None
    # Each is an operation, how many to skip if true and if false, and a value.
    steps = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 8, machine.audit_arch),
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 5, 0, machine.execve),
        (_IF_EQUAL, 4, 0, machine.execveat),
        # A process that is not dumpable would hide which program it starts.
        (_IF_EQUAL, 0, 4, machine.prctl),
        (_LOAD, 0, 0, 16),
        (_IF_EQUAL, 0, 2, _SET_DUMPABLE),
        (_RETURN, 0, 0, _SKIP),
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    listener = _call("syscall", machine.seccomp, _SET_MODE_FILTER, _NEW_LISTENER | _SPEC_ALLOW, program)
    return Redirect(listener, machine, command)


class Redirect:
    def __init__(self, listener: int, machine: _Machine, command: dict[str, Any]) -> None:
        self.listener, self._machine, self._command = listener, machine, command
        self._folder: str = command["fakes"]
        self._names = set(os.listdir(self._folder))
        self._settings = f"{os.path.dirname(self._folder)}/settings.json"
        self._has_started = False

    def answer(self) -> str | None:
        """Answers one `execve`. Says why if it had to be refused."""
        notice = bytearray(80)
        try:
            fcntl.ioctl(self.listener, _RECEIVE, notice)
        except OSError:
            return None  # The caller has ended, or will ask again.
        key, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
        problem = None
        try:
            if self._redirected(pid, arguments, int(number == self._machine.execveat)):
                return None
        except OSError as error:
            problem = f"A program was not started, as a fake could not be put in its place: {error.strerror}."
        with suppress(OSError):
            reply = (-errno.EACCES, 0) if problem else (0, _CONTINUE)
            fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", key, 0, *reply))
            return problem
        return None

    def _redirected(self, pid: int, arguments: list[int], first: int) -> bool:
        """`first` is the place of the path among the arguments."""
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as file:
            memory = file.fileno()
            path, argv = _text(memory, arguments[first]), _texts(memory, arguments[first + 1])
            # The command itself, and the program behind each fake, which may be the real `python`.
            is_first, self._has_started = not self._has_started, True
            if is_first or self._settings in argv:
                return False
            cwd, start = f"/proc/{pid}/cwd", ctypes.c_int(arguments[0]).value if first else _AT_FDCWD
            if not path.startswith("/"):
                folder = os.readlink(cwd if start == _AT_FDCWD else f"/proc/{pid}/fd/{start}")
                path = os.path.join(folder, path).rstrip("/")
            if os.path.dirname(path) == self._folder or not (found := self._faked(path, argv, cwd)):
                return False
            fake = os.fsencode(f"{self._folder}/{found[0]}\0")
            self._restart(pid, memory, first, fake, arguments[first + 1] + 8 * found[1])
            return True

    def _faked(self, path: str, argv: list[str], cwd: str) -> tuple[str, int] | None:
        """The fake's name, and the place in `argv` after which its arguments begin."""
        if name := self._name_of(path):
            return name, 0
        program = os.path.basename(path).rstrip("0123456789.")
        options = next((value for key, value in _INTERPRETERS.items() if re.fullmatch(key, program)), None)
        if not options:
            return None
        place = 1
        while place < len(argv) and argv[place].startswith(("-", "+")):
            if module := program == "python" and _MODULE.fullmatch(argv[place]):
                place += not module[1]
                name = module[1] or "".join(argv[place : place + 1])
                return (name, place) if name in self._names else None
            place += 2 if re.fullmatch(options, argv[place]) else 1
        if place >= len(argv) or _RUNS_NO_FILE.intersection(argv[1:place]):
            return None
        script = os.path.join(cwd, argv[place])
        name = self._name_of(script) if os.path.isfile(script) else None
        return (name, place) if name else None

    def _name_of(self, path: str) -> str | None:
        real = os.path.realpath(path)
        own = os.path.basename(real)
        if names := [name for name in (os.path.basename(path), own) if name in self._names]:
            return names[0]
        # The file behind a link of that name, unless it is a command too, as `busybox` and `rustup` are.
        inside = (f"{self._command['cwd']}/{folder}" for folder in _PROJECT_PROGRAMS)
        folders = [*os.get_exec_path(self._command["env"]), *inside]

        def leads_there(name: str) -> bool:
            links = filter(os.path.exists, (f"{folder}/{name}" for folder in folders))
            return real in map(os.path.realpath, links)

        return None if leads_there(own) else next(filter(leads_there, sorted(self._names)), None)

    def _restart(self, pid: int, memory: int, first: int, path: bytes, argv: int) -> None:
        """The stop interrupts the system call, which then starts again with these arguments."""
        registers = (ctypes.c_uint64 * 64)()
        vector = (ctypes.c_uint64 * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
        places, signal = self._machine.arguments[first:], 0
        _call("ptrace", _SEIZE, pid, 0, 0)
        try:
            _call("ptrace", _INTERRUPT, pid, 0, 0)
            stop = os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT | _ANY_THREAD)
            if stop and stop.si_status >> 8 == 0:
                signal = stop.si_status  # A signal came first. The call is made again after it.
                return
            _call("ptrace", _GET_REGISTERS, pid, 1, vector)
            free = registers[self._machine.stack] - _RED_ZONE - len(path)
            os.pwrite(memory, path, free)
            registers[places[0]], registers[places[1]] = free, argv
            _call("ptrace", _SET_REGISTERS, pid, 1, vector)
        finally:
            _call("ptrace", _DETACH, pid, 0, signal)


def _call(function: str, *arguments: object) -> int:
    values = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_LIBC, function)(*values)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _text(memory: int, address: int) -> str:
    return os.fsdecode(os.pread(memory, _PATH_BYTES, address).partition(b"\0")[0])


def _texts(memory: int, address: int) -> list[str]:
    """Each is cut to the length of a path."""
    pointers: Iterator[int] = (struct.unpack("Q", os.pread(memory, 8, at))[0] for at in count(address, 8))
    return [_text(memory, pointer) for pointer in takewhile(bool, pointers)] if address else []
