"""The repository files that a Python file needs, found without running it."""

import ast
import posixpath
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.repo.tree import Tree

_LONGEST_PATH = 255


def parsed(tree: Tree, path: str) -> ast.Module:
    source = tree.read(path, most=limits.RULES_FILE_BYTES + 1) or b""
    if len(source) > limits.RULES_FILE_BYTES:
        cause = f"The file is over the limit of {limits.RULES_FILE_BYTES // limits.MIB} MiB."
        raise FatalError(cause, fix="Move its data to another file.", path=path)
    return parse_python(path, source)


def parse_python(path: str, source: str | bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        cause = f"This is not valid Python {version}: {getattr(error, 'msg', 'it is nested too deeply')}."
        fix = "Fix it, or run agent-eval on the version of Python that the file needs."
        raise FatalError(cause, fix=fix, path=path, line=getattr(error, "lineno", None) or None) from None


def import_roots(path: str) -> list[str]:
    """The folders in which a file's imports are looked for, in order."""
    return list(dict.fromkeys([posixpath.dirname(path), "", "src"]))


def direct_imports(tree: Tree, path: str, roots: list[str]) -> Iterator[str]:
    """Every file that its import statements could load, whether or not it exists."""
    with suppress(FatalError):
        for node in ast.walk(parsed(tree, path)):
            yield from _imported(node, path, roots)


def files_needed(tree: Tree, path: str, is_data: Callable[[str], bool] = lambda path: True) -> set[str]:
    """The file, the modules that it imports at any depth, and the data that these name in their folders."""
    roots, data = import_roots(path), set[str]()
    modules, waiting = set[str](), [path]
    while waiting:
        module = waiting.pop()
        if module in modules or not tree.file(module):
            continue
        modules.add(module)
        # A module that cannot be parsed fails when it is imported, with Python's own message.
        with suppress(FatalError):
            for node in ast.walk(parsed(tree, module)):
                waiting += _imported(node, module, roots)
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    data.update(_named(node.value, posixpath.dirname(module), tree))
    return modules.union(filter(is_data, data))


def _imported(node: ast.AST, module: str, roots: list[str]) -> Iterator[str]:
    """Every file that the statement could load."""
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        if node.level:
            package = PurePosixPath(module).parts[: -node.level]
            names, roots = [".".join([*package, name]) for name in names], [""]
    else:
        return
    for parts in (name.split(".") for name in names):
        for stem in (posixpath.join(root, *parts[: end + 1]) for root in roots for end in range(len(parts))):
            yield from (f"{stem}.py", f"{stem}/__init__.py")


def _named(text: str, folder: str, tree: Tree) -> Iterator[str]:
    """At the root a name is as likely to be of a file that the code examines, so none counts there."""
    if not folder or len(text) > _LONGEST_PATH:
        return
    for path in {posixpath.normpath(text), posixpath.normpath(f"{folder}/{text}")}:
        if path.startswith(f"{folder}/"):
            yield from filter(tree.file, [path, *tree.walk(path)])
