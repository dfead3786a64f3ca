"""How a project is installed: its framework, its tools, and the Python or Node.js that it needs."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

import yaml
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from agent_eval.core.nested import map_texts
from agent_eval.repo.settings_files import settings_at
from agent_eval.repo.tree import Tree

_SETUP_PYTHON = "actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0"
_SETUP_NODE = "actions/setup-node@48b55a011bda9f5d6aeb4c2d9c7362e8dae4041e # v6.4.0"
# The first is the Docker action's. Older ones come next, as more packages have wheels for them.
_PYTHONS = ("3.13", "3.12", "3.11", "3.14", "3.10", "3.9", "3.15")
_LOCKS = {"package-lock.json": "npm", "pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}


@dataclass(frozen=True)
class Folder:
    """A project's files, by their paths from its own folder."""

    tree: Tree
    prefix: str

    def text(self, path: str) -> str:
        return self.tree.text(self.prefix + path) or ""

    def has(self, path: str) -> bool:
        return bool(self.tree.file(self.prefix + path))

    def table(self, path: str, *keys: str) -> dict[str, Any]:
        found: Any = settings_at(self.tree, self.prefix + path)
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}

    @property
    def is_python_package(self) -> bool:
        has_scripts = bool(self.table("pyproject.toml", "project", "scripts"))
        return "build-system" in self.table("pyproject.toml") or self.has("setup.py") or has_scripts


class Framework(NamedTuple):
    file: str
    """The one that showed it."""
    package: str = ""
    prefix: str = ""
    program: str = ""
    service: dict[str, Any] | None = None


def find_framework(folder: Folder, paths: Sequence[str], *, has_start: bool) -> Framework | None:
    """The entry of `frameworks.yml` that fits."""
    for entry in yaml.safe_load(files(__package__).joinpath("frameworks.yml").read_text("utf-8")):
        file, wanted = re.compile(entry.pop("file")), re.compile(entry.pop("text"))
        if entry.pop("fallback", False) and has_start:
            continue
        for path in sorted(paths, key=lambda path: path.count("/")):
            if (named := file.fullmatch(path)) and (found := wanted.search(folder.text(path))):
                values = named.groupdict("") | found.groupdict("NAME")
                values["module"] = values.get("module", "").removesuffix("/__init__").replace("/", ".")
                return Framework(path, **map_texts(partial(_filled, values), entry))
    return None


def _filled(values: dict[str, str], text: str) -> str:
    return re.sub(r"<(\w+)>", lambda key: values.get(key[1], key[0]), text)


class Step(NamedTuple):
    """Of a workflow."""

    uses: str
    key: str
    value: str


class Toolchain(NamedTuple):
    setup: str
    """It also installs uv or pnpm, so that each side has its own version, here as in the workflow."""
    runner: str = ""
    """What runs a program in the project's environment."""
    step: Step | None = None


def python_toolchain(folder: Folder, package: str) -> Toolchain:
    version, more = _python_version(folder), [shlex.quote(package)] * bool(package)
    step = Step(_SETUP_PYTHON, "python-version", version) if version != _PYTHONS[0] else None
    if folder.has("uv.lock"):
        is_locked = f'name = "{package.partition("[")[0]}"' in folder.text("uv.lock")
        added = [] if is_locked else [f"uv pip install -p .venv {each}" for each in more]
        setup = " && ".join(["pip install uv", "uv sync --locked", *added])
        return Toolchain(setup, "uv run --no-sync", step)
    wanted = ["-r requirements.txt"] * folder.has("requirements.txt") + ["-e ."] * folder.is_python_package
    if not wanted and folder.has("pyproject.toml"):
        return Toolchain(" ".join(["pip install uv && uv pip install -r pyproject.toml", *more]), step=step)
    return Toolchain(" ".join(["pip install", *wanted, *more]) if wanted or more else "", step=step)


def _python_version(folder: Folder) -> str:
    if pinned := re.search(r"(?m)^(?:cpython[@-])?(3\.\d+(?:\.\d+)?)", folder.text(".python-version")):
        return pinned[1]
    with suppress(InvalidSpecifier):
        allowed = SpecifierSet(str(folder.table("pyproject.toml", "project").get("requires-python", "")))
        # A version without its last number stands for the newest release of it.
        exact = (each.version for each in allowed if each.operator == "==" and "*" not in each.version)
        return next((each for each in _PYTHONS if f"{each}.99" in allowed), next(exact, _PYTHONS[0]))
    return _PYTHONS[0]


def node_toolchain(folder: Folder) -> Toolchain:
    manifest = folder.table("package.json")
    named = re.match(r"(pnpm|yarn|bun)@(\d+\.\d+\.\d+)", str(manifest.get("packageManager")))
    locked = next((tool for lock, tool in _LOCKS.items() if folder.has(lock)), None)
    tool = named[1] if named else locked or "npm"
    if tool == "npm":
        setup = "npm ci" if locked else "npm install" if folder.has("package.json") else ""
    else:
        # npm has Yarn only up to version 1, and later ones under another name.
        is_berry = named and tool == "yarn" and not named[2].startswith("1.")
        package = f"@yarnpkg/cli-dist@{named[2]}" if named and is_berry else named[0] if named else tool
        setup = f"npm install -g {package} && {tool} install" + " --frozen-lockfile" * (locked == tool)
    setup += f" && {tool} run build" * ("build" in folder.table("package.json", "scripts"))
    pins = [name for name in (".nvmrc", ".node-version") if folder.has(name)]
    pins += ["package.json"] * ("node" in folder.table("package.json", "engines"))
    step = Step(_SETUP_NODE, "node-version-file", folder.prefix + pins[0]) if pins else None
    return Toolchain(setup, step=step)
