"""Follows a config's `file://` and `$ref`. It reads data, and runs and fetches nothing."""

import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from jsonpath import JSONPointer, JSONPointerError

from agent_eval.authoring.importing.conversion import Unsupported
from agent_eval.authoring.importing.sources import Placed, read_document, read_text, typed
from agent_eval.core import limits
from agent_eval.core.errors import FatalError

FILE = "file://"
DATA = (".yaml", ".yml", ".json", ".jsonl")

_NOT_DATA = re.compile(
    r"\.([cm]?[jt]s|py|rb|sh|go|pdf|xlsx?|png|jpe?g|gif|webp|svg|bmp|mp[34]|wav|webm)([:#].*)?$",
    re.IGNORECASE,
)


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith((FILE, "package:"))


class Files:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._documents: dict[Path, Any] = {}
        self._values = 0

    def find(self, reference: str, beside: str | None = None, *, code: bool = False) -> list[Path]:
        """From the config's folder, or else from that of the file `beside`."""
        name = reference.removeprefix(FILE)
        if re.match(r"[a-z]+://|package:|exec:", name) or (_NOT_DATA.search(name) and not code):
            raise Unsupported(f"`{name[:200]}` is code, media or remote, and only local text is read.")
        for folder in (self._folder, *([Path(beside).parent] if beside else [])):
            names = [name, *sorted(glob.glob(name, root_dir=folder, recursive=True))]  # noqa: PTH207
            found = [folder / name for name in dict.fromkeys(names) if os.path.isfile(folder / name)]  # noqa: PTH113
            if found:
                return found
        raise Unsupported(f"`{name[:200]}` finds no file.", "Check the path.")

    def loaded(self, value: Any, beside: str) -> Iterable[Any]:
        """The data of each file that a text names. Any other value stands for itself."""
        return map(self.data, self.find(value, beside)) if isinstance(value, str) else [value]

    def included(self, text: str) -> str:
        """The text, or that of the file which it names."""
        return read_text(self.find(text)[0]) if is_reference(text) else text

    def content(self, path: Path) -> Any:
        return self.data(path) if path.suffix.lower() in DATA else read_text(path).strip()

    def data(self, path: Path) -> Any:
        return self._resolved(self._document(path), path, 0)

    def _document(self, path: Path) -> Any:
        if path not in self._documents:
            self._documents[path] = typed(read_document(path))
        return self._documents[path]

    def _resolved(self, value: Any, path: Path, depth: int) -> Any:
        self._values += 1
        if self._values > limits.YAML_VALUES:
            cause = f"With its references followed, the file holds more than {limits.YAML_VALUES:,} values."
            raise FatalError(cause, fix="Use fewer, or split the file.", path=str(path))
        if isinstance(value, list):
            return [self._resolved(item, path, depth + 1) for item in value]
        if not isinstance(value, Placed):
            return value
        if depth > limits.NESTING:
            cause = f"`$ref` leads in a circle, or more than {limits.NESTING} levels deep."
            raise value.place.problem(cause, "Flatten it.")
        if not value.keys().isdisjoint(("$defs", "definitions")) and "type" in value:
            return value  # A JSON Schema, whose `$ref`s are its own.
        own = {
            key: item if key == "providers" else self._resolved(item, path, depth + 1)
            for key, item in value.items()
        }
        placed = Placed(value.place, own, value.places)
        if not isinstance(value.get("$ref"), str):
            return placed
        target = self._resolved(*self._target(value, path), depth + 1)
        del placed["$ref"]
        if not isinstance(target, Placed):
            return target
        return Placed(target.place, placed.over(target), target.places)

    def _target(self, reference: Placed, path: Path) -> tuple[Any, Path]:
        name, _, pointer = reference["$ref"].removeprefix(FILE).partition("#")
        path = path.parent / name if name else path
        if os.path.isfile(path):  # noqa: PTH113
            with suppress(JSONPointerError):
                steps = JSONPointer(pointer, unicode_escape=False, uri_decode=True)
                return steps.resolve(self._document(path)), path
        cause = f"`{reference['$ref'][:200]}` leads to nothing local."
        raise reference.at("$ref").problem(cause, "Check the file and the keys.")
