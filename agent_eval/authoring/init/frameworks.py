"""Finds the entry of `frameworks.yml` that fits a project."""

import json
import re
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import yaml


class Framework(NamedTuple):
    file: str
    """The one that showed it."""
    package: str = ""
    prefix: str = ""
    program: str = ""
    service: dict[str, Any] | None = None


def find_framework(paths: Sequence[str], text: Callable[[str], str], *, has_start: bool) -> Framework | None:
    for entry in yaml.safe_load(files(__package__).joinpath("frameworks.yml").read_text("utf-8")):
        file, wanted = re.compile(entry.pop("file")), re.compile(entry.pop("text"))
        if entry.pop("fallback", False) and has_start:
            continue
        for path in sorted(paths, key=lambda path: path.count("/")):
            if (named := file.fullmatch(path)) and (found := wanted.search(text(path))):
                values = named.groupdict("") | found.groupdict("NAME")
                values["module"] = values.get("module", "").removesuffix("/__init__").replace("/", ".")
                filled = json.dumps(entry)
                for key, value in values.items():
                    filled = filled.replace(f"<{key}>", json.dumps(value)[1:-1])
                return Framework(path, **json.loads(filled))
    return None
