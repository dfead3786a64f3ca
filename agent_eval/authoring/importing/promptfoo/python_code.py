"""Writes the files that `python` and `javascript` checks name. The source's code is copied, never run."""

import ast
import json
import keyword
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import read_bytes, read_text
from agent_eval.checks.javascript import files_used
from agent_eval.config.cases import fingerprint

_CHECKS, _RULES = "promptfoo_checks.py", "promptfoo_rules.py"
_CONTEXT_KEY = re.compile(r"""\bcontext(?:\[|\.get\()\s*["'](?!(?:prompt|vars|config)["'])(\w+)""")


class PythonCode:
    def __init__(self, conversion: Conversion) -> None:
        self._folder, self._files = conversion.folder, conversion.files
        self._functions: dict[str, str] = {}
        self._modules: dict[Path, tuple[str, str]] = {}

    def check(self, rule: str, *args: Any, function: str | None = None, **options: Any) -> CheckData:
        """Calls a function of the rules' file. `function` is the source's own, which comes first."""
        given = [*filter(None, [function]), "trial", *map(_literal, args)]
        given += [f"{key}={_literal(value)}" for key, value in options.items() if value is not None]
        call = f"promptfoo_rules.{rule}({', '.join(given)})"
        name = self._define(rule, "(trial):\n", f"    return {call}")
        return {"python": f"{self._folder}/{_CHECKS}:{name}"}

    def inline(self, code: str) -> str:
        """One line is an expression, and several are a function's body."""
        indent = re.search(r"^(?!\s*$)\s+", code, re.MULTILINE)
        lines = code.split("\n") if "\n" in code else [f"return {code.strip()}"]
        margin = indent[0] if indent and "\n" in code else "    "
        body = "\n".join(margin + line for line in lines).rstrip()
        tree = _parsed(f"def main(output, context):\n{body}", "The Python code")
        if len(tree.body) > 1 or not any(isinstance(node, ast.Return) for node in ast.walk(tree)):
            raise Unsupported("The Python code returns nothing, so it always failed there.", "Add `return`.")
        _require_known_context(code)
        return self._define("inline", "(output, context):\n", body)

    def from_file(self, path: Path, function: str) -> str:
        if path not in self._modules:
            self._modules[path] = self._copy(path)
        module, source = self._modules[path]
        names = function.split(".")
        if not all(name.isidentifier() and re.search(rf"\b{name}\b", source) for name in names):
            raise Unsupported(f"`{path.name}` has no function `{function[:60]}`.")
        # Imported in the call, so that one file's missing package does not stop the other checks.
        body = f"    import {module} as source\n\n    return source.{function}(output, context)"
        return self._define("from_file", "(output, context):\n", body)

    def copy_javascript(self, path: Path) -> str:
        """With the files that it uses, which keep their places around it. Gives the copy's path."""
        start = path.resolve().as_posix()
        used = files_used(start, lambda name: read_text(Path(name)), lambda name, _: os.path.isfile(name))  # noqa: PTH113
        root = os.path.commonpath([Path(name).parent for name in used])
        for file in map(Path, used):
            name, content = file.relative_to(root).as_posix(), read_bytes(file)
            if self._is_taken(name, content):
                raise Unsupported(f"Two assertions need different files called `{name}`.")
            self._files[name] = content
        return f"{self._folder}/{Path(start).relative_to(root).as_posix()}"

    def finish(self) -> None:
        if not self._functions:
            return
        code = "\n\n\n".join(self._functions.values())
        used = "".join(f"import {name}\n" for name in ("json", "math") if re.search(rf"\b{name}\b", code))
        head = f'"""Checks imported from promptfoo."""\n\n{used}import promptfoo_rules'
        rules = Path(__file__).with_name(_RULES).read_bytes()
        self._files |= {_CHECKS: f"{head}\n\n\n{code}\n".encode(), _RULES: rules}

    def _define(self, kind: str, signature: str, body: str) -> str:
        name = f"{kind}_{fingerprint(body)}"
        while self._functions.setdefault(name, text := f"def {name}{signature}{body}") != text:
            name += "_"
        return name

    def _copy(self, path: Path) -> tuple[str, str]:
        """With the modules and data of its folder that it names. Gives its module's name and its source."""
        content = read_bytes(path)
        source = content.decode(errors="replace")
        _require_known_context(source)
        module = re.sub(r"\W|^(?=\d)", "_", path.stem, flags=re.ASCII)
        while keyword.iskeyword(module) or self._is_taken(f"{module}.py", content):
            module += "_"
        copies, waiting = {f"{module}.py": content}, [path]
        for file in waiting:
            for found in _named_files(_parsed(read_bytes(file), f"`{file.name}`"), path.parent):
                name = found.relative_to(path.parent).as_posix()
                if name not in copies:
                    copies[name] = read_bytes(found)
                    waiting += [found] if found.suffix == ".py" else []
                if self._is_taken(name, copies[name]):
                    raise Unsupported(f"Two Python assertions need different files called `{name}`.")
        self._files |= copies
        return module, source

    def _is_taken(self, name: str, content: bytes) -> bool:
        return name in (_CHECKS, _RULES) or self._files.get(name, content) != content


def _literal(value: Any) -> str:
    return repr(json.loads(json.dumps(value)))


def _parsed(source: str | bytes, what: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "", "exec", dont_inherit=True)
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Unsupported(f"{what} is not valid Python: {getattr(error, 'msg', error)}.") from None


def _require_known_context(source: str) -> None:
    if used := _CONTEXT_KEY.search(source):
        fix = "Write a `python` check, which gets the tool calls and the transcript."
        raise Unsupported(f"The Python code reads `{used[1]}` of the context, which only promptfoo has.", fix)


def _named_files(tree: ast.Module, folder: Path) -> Iterator[Path]:
    """Never a hidden file, such as `.env`, or one outside the folder."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                names = [f"{alias.name.partition('.')[0]}.py" for alias in aliases]
            case ast.ImportFrom(module=str(module), level=0):
                names = [f"{module.partition('.')[0]}.py"]
            case ast.Constant(value=str(text)) if re.fullmatch(r"[\w./ -]{1,200}\.\w+", text):
                names = [os.path.normpath(text)]
            case _:
                continue
        for name in (name for name in names if not name.startswith(("/", ".."))):
            package = folder.joinpath(name[:-3]).rglob("*.py") if name.endswith(".py") else ()
            for path in (folder / name, *sorted(package)):
                is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
                if not is_hidden and os.path.isfile(path) and path.resolve().is_relative_to(folder.resolve()):  # noqa: PTH113
                    yield path
