"""Python runs this at the start of a guard or a check, to import the project's modules from the workspace.

It runs in the user's Python, so it imports only the standard library and works from Python 3.8.
"""

from __future__ import annotations

import json
import os
import sys
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

_CHECKOUT, _WORKSPACE = Path(os.environ["AGENT_EVAL_CHECKOUT"]), Path(os.environ["AGENT_EVAL_WORKSPACE"])


class WorkspaceFinder:
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = (f for f in sys.meta_path[sys.meta_path.index(cls) + 1 :] if hasattr(f, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        own = _own_copy(Path(spec.origin), name) if spec and spec.origin and spec.has_location else None
        if not spec or not own:
            return spec
        # The installed folder may also hold generated modules, which git does not have.
        installed = spec.submodule_search_locations
        folders = None if installed is None else [str(own.parent), *installed]
        return spec_from_file_location(name, own, submodule_search_locations=folders)


def _own_copy(file: Path, module: str) -> Path | None:
    depth = module.count(".") + (file.stem == "__init__")
    sources = [file]
    if depth < len(file.parents):
        site = file.parents[depth]
        inner = file.relative_to(site)
        for project, listed in _installed_from_folders(site):
            if inner.as_posix() in listed:
                sources += [project / "src" / inner, project / inner]
    for source in sources:
        real = source.resolve()
        if _CHECKOUT in real.parents and (own := _WORKSPACE / real.relative_to(_CHECKOUT)).is_file():
            return own
    return None


@lru_cache(maxsize=None)  # noqa: UP033
def _installed_from_folders(site: Path) -> list[tuple[Path, set[str]]]:
    """Each project that `pip install FOLDER` copied here, with its files."""
    projects = []
    for origin in site.glob("*.dist-info/direct_url.json"):
        source, record = json.loads(origin.read_bytes()), origin.with_name("RECORD")
        if "dir_info" in source and record.is_file():
            listed = {line.rsplit(",", 2)[0] for line in record.read_text(encoding="utf-8").splitlines()}
            projects.append((Path(unquote(urlsplit(source["url"]).path)), listed))
    return projects


def _run_the_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


_run_the_hidden_sitecustomize()
sys.meta_path.insert(0, WorkspaceFinder)
