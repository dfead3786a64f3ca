"""All that one run keeps for the next, in a subfolder of the cache folder.

A missing, damaged or expired entry reads as empty. A folder that cannot be written only sets `failure`."""

import hashlib
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from agent_eval.core.keys import KEY_LENGTH

T = TypeVar("T")

FOLDER = "agent-eval-store"
LIFETIME_S = 30 * 86_400

_LASTING = ".lasting.jsonl"
_ANY_KEY = "[0-9a-f]" * KEY_LENGTH


class Store:
    def __init__(self, cache: Path | None = None) -> None:
        """Without a cache folder it keeps nothing. Nothing is created before the first write."""
        self.cache = cache
        self.failure: str | None = None
        """Why something could not be written. The run goes on without it."""
        self.unread: set[str] = set()
        """Tables that read as empty from now on."""
        self._is_open = False

    def table(self, name: str, of: type[T], *, lasting: bool = False) -> "Table[T]":
        """Values expire, and only the same code of agent-eval reads them, unless they are `lasting`."""
        return Table(self, name, of, lasting)

    def open(self) -> None:
        """Creates the folder, and removes what has expired."""
        if self._is_open or not self.cache:
            return
        with self.writing():
            self.cache.mkdir(parents=True, exist_ok=True)
            if not any(self.cache.iterdir()):
                (self.cache / ".gitignore").write_text("*\n", encoding="utf-8")
            (self.cache / FOLDER).mkdir(exist_ok=True)
            # Workflows save the cache folder only if `hashFiles` finds a JSON file at its top.
            with suppress(FileExistsError), (self.cache / f"{FOLDER}.json").open("xb") as file:
                file.write(b"{}\n")
            self._is_open = True
            for entry in (self.cache / FOLDER).glob(f"*/{_ANY_KEY}.*"):
                # Another run may be removing the same files.
                with suppress(OSError):
                    if not entry.name.endswith(_LASTING) and time.time() - entry.stat().st_mtime > LIFETIME_S:
                        entry.unlink()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = f"The cache `{self.cache}` could not be used in full: {error.strerror}."


class Table(Generic[T]):
    """Values of one type. A key from `key_of` has a file, with a line for each value and its time."""

    def __init__(self, store: Store, name: str, of: type[T], lasting: bool) -> None:
        self._store, self._of, self._lasting = store, of, lasting
        self._folder = store.cache / FOLDER / name if store.cache else None

    def get(self, key: str) -> T | None:
        return next((value for _, value in self.read(key)), None)

    def put(self, key: str, value: T) -> None:
        self.replace(key, [(time.time(), value)])

    def stored_keys(self) -> list[str]:
        with suppress(OSError):
            if self._folder:
                return [file.name[:KEY_LENGTH] for file in self._folder.glob(_ANY_KEY + self._suffix)]
        return []

    def read(self, key: str) -> Iterator[tuple[float, T]]:
        """The values in the order of writing, each with its time."""
        if not self._folder or self._folder.name in self._store.unread:
            return
        with suppress(OSError), (self._folder / f"{key}{self._suffix}").open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    written, value = self._line.validate_json(line)
                    if self._lasting or 0 <= time.time() - written <= LIFETIME_S:
                        yield written, value

    def append(self, key: str, value: T) -> None:
        if path := self._for_writing(key):
            with self._store.writing(), path.open("ab") as file:
                file.write(self._lines([(time.time(), value)]))

    def replace(self, key: str, values: Iterable[tuple[float, T]]) -> None:
        """Whole or not at all, also when two runs share the folder."""
        if path := self._for_writing(key):
            with self._store.writing():
                partial = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}.part")
                partial.write_bytes(self._lines(values))
                partial.replace(path)

    def trim(self, most_bytes: int) -> None:
        """Removes the oldest entries, until the rest fit."""
        with suppress(OSError):
            files = [(file.stat(), file) for file in self._folder.iterdir()] if self._folder else []
            for status, file in sorted(files, key=lambda each: -each[0].st_mtime):
                most_bytes -= status.st_size
                if most_bytes < 0:
                    file.unlink()

    @cached_property
    def _line(self) -> TypeAdapter[tuple[float, T]]:
        return TypeAdapter(tuple[float, self._of])  # type: ignore[name-defined]

    @cached_property
    def _suffix(self) -> str:
        return _LASTING if self._lasting else f".{own_code()}.jsonl"

    def _for_writing(self, key: str) -> Path | None:
        if self._folder:
            self._store.open()
            with self._store.writing():
                self._folder.mkdir(exist_ok=True)
                return self._folder / f"{key}{self._suffix}"
        return None

    def _lines(self, values: Iterable[tuple[float, T]]) -> bytes:
        lines = []
        for each in values:
            # Text that is not valid Unicode cannot be written.
            with suppress(ValueError):
                # The line break comes first, in case a crash cut the last line short.
                lines.append(b"\n" + self._line.dump_json(each))
        return b"".join(lines)


@cache
def own_code() -> str:
    """A digest of this very program."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:KEY_LENGTH]
