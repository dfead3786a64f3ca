"""The manifests and lock files that a command is likely to use, for use before anything has run."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from agent_eval.repo.commands import named_files
from agent_eval.repo.paths import joined, reachable
from agent_eval.repo.tree import Tree

_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in")
_NODE = ("package.json", ".npmrc")
_NPM = (*_NODE, "package-lock.json", "npm-shrinkwrap.json")
_BY_TOOL = {
    "pip": _PYTHON,
    "uv": (*_PYTHON, "uv.lock", "uv.toml", ".python-version"),
    "poetry": (*_PYTHON, "poetry.lock", "poetry.toml"),
    "pdm": (*_PYTHON, "pdm.lock"),
    "hatch": (*_PYTHON, "hatch.toml"),
    "pipenv": ("Pipfile", "Pipfile.lock"),
    "pixi": ("pixi.toml", "pixi.lock", "pyproject.toml"),
    "node": ("package.json",),
    "npm": _NPM,
    "npx": _NPM,
    "yarn": (*_NODE, "yarn.lock", ".yarnrc", ".yarnrc.yml"),
    "pnpm": (*_NODE, "pnpm-lock.yaml", "pnpm-workspace.yaml"),
    "bun": (*_NODE, "bun.lock", "bun.lockb", "bunfig.toml"),
    "deno": ("package.json", "deno.json", "deno.jsonc", "deno.lock"),
    "go": ("go.mod", "go.sum", "go.work"),
    "cargo": ("Cargo.toml", "Cargo.lock"),
    "bundle": ("Gemfile", "Gemfile.lock"),
    "composer": ("composer.json", "composer.lock"),
    "mvn": ("pom.xml",),
}
_NAMES = {name for names in _BY_TOOL.values() for name in names}
_REQUIREMENTS = re.compile(r"(^|/)[^/]*(requirements|constraints)[^/]*(/[^/]+)?\.(txt|in)$")
_INCLUDE = re.compile(r"(?m)^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)")
_METADATA = re.compile(r"(?i)(readme|licen[cs]e|copying|notice|authors|changelog)([.-].*)?")
_WORD = re.compile(r"[\w./@+-]+")
_COMMENT = re.compile(r"(^|\s)#.*")


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in _NAMES or bool(_REQUIREMENTS.search(path))


def is_project_metadata(path: str) -> bool:
    """Build tools copy these into a package's description."""
    return bool(_METADATA.fullmatch(posixpath.basename(path)))


def manifests(commands: Iterable[str], tree: Tree) -> list[str]:
    commands = list(commands)
    named = [file.path for command in commands for file in named_files(command, tree, thorough=True)]
    scripts = [_text(tree, path) for path in named if _is_shell_script(path, tree)]
    words = _WORD.findall("\n".join([*commands, *scripts]))
    requirements = _requirements([*named, *words], tree)
    words += (word for path in requirements for word in _WORD.findall(_text(tree, path)) if word[0] == ".")
    folders = {posixpath.normpath(word) for word in words if word[0] != "/"}
    folders = {folder for folder in folders if folder == "." or tree.under(folder)}
    # Most tools also look upwards, from the working folder or from the file that they run.
    above = {".", *(str(parent) for path in (*folders, *named) for parent in PurePosixPath(path).parents)}
    paths = (
        joined(folder, name)
        for tool in {posixpath.basename(word).rstrip("0123456789.") for word in words} & _BY_TOOL.keys()
        for folder in (folders if tool == "pip" else folders | above)
        for name in _BY_TOOL[tool]
    )
    return sorted({*requirements, *filter(tree.file, paths)})


def _requirements(words: Iterable[str], tree: Tree) -> set[str]:
    """Requirements files, with those that they include."""

    def included(path: str) -> Iterator[str]:
        names = _INCLUDE.findall(_text(tree, path))
        return filter(tree.file, (joined(posixpath.dirname(path), name) for name in names))

    named = (posixpath.normpath(word) for word in words if _REQUIREMENTS.search(word))
    return reachable(filter(tree.file, named), included)


def _is_shell_script(path: str, tree: Tree) -> bool:
    is_recipe = path.endswith((".sh", ".bash", "Makefile", "justfile"))
    return is_recipe or bool(re.match(rb"#!.*sh\b", tree.read(path, 100) or b""))


def _text(tree: Tree, path: str) -> str:
    return _COMMENT.sub("", tree.text(path) or "")
