"""Recognises a repository that ships its own agent, and guesses how to install and start it."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from agent_eval.repo.agent_files import AgentFiles, is_sample
from agent_eval.repo.commands import is_test_code
from agent_eval.repo.settings_files import Unparseable, parse_settings
from agent_eval.repo.tree import Tree

_PYTHON_SDK = re.compile(
    r"^\s*(?:from|import) (openai|anthropic|litellm|crewai|pydantic_ai|llama_index|smolagents|dspy"
    r"|google\.(?:genai|adk)|google(?= import genai\b)"
    r"|claude_agent_sdk|lang(?:chain|graph)\w*|agents(?= import[^.]*?\b(?:Agent|Runner)\b))\b",
    re.MULTILINE,
)
_NODE_SDK = re.compile(
    r"(?:from |require\(|import\()"
    r"[\"'](openai|ai|@google/genai|@(?:openai|anthropic-ai|ai-sdk|langchain|mastra)/[\w-]+)[\"'/]"
)
# Of two APIs with as many imports, the earlier is chosen.
_SDKS_OF = {"openai": r"openai|^agents$", "anthropic": r"anthropic|claude", "gemini": r"google(?!.*vertex)"}
_NODE_SOURCE = (".js", ".mjs", ".cjs", ".ts", ".mts")
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt")
_NODE_INSTALLS = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "npx --yes pnpm install --frozen-lockfile",
    "yarn.lock": "npx --yes yarn install --frozen-lockfile",
    "package.json": "npm install",
}
_TOOLING = re.compile(r"(?:^|/)(?:\.[^/]+|scripts|docs|benchmarks)/")
_USUAL_ENTRIES = ("__main__", "main", "cli", "agent", "index", "app")
_PYTHON_APP = re.compile(r"^(\w+)(?:: *\w+)? *= *(?:\w+\.)?(FastAPI|Starlette|Flask)\(", re.MULTILINE)
_SERVER = re.compile(r"\b(?:uvicorn\.run\(|(?:express|createServer|Hono|[Ff]astify)\(|\.listen\()")
_POST_ROUTE = re.compile(r"""\.(?:post|route(?=\([^)]*POST))\(\s*["'](/[\w/-]*)["']""")
_READY_ROUTE = re.compile(r"""\.(?:get|route)\(\s*["'](/(?:health|ready)\w*)["']""")
_INPUT_LOOP = re.compile(r"while True:[^\0]{0,400}?\binput\w*\(")


class OwnAgent(NamedTuple):
    api: str
    setup: str
    run: str
    entry: str
    """The file that starts it, or else one that calls the model."""
    sources: list[str]
    """Files, and folders that end in a slash."""
    is_node: bool
    warning: str | None
    """Why `run` will not answer as it is."""
    service: dict[str, Any] | None
    """For a server, the keys that only `type: http` has."""


def find_own_agent(tree: Tree) -> OwnAgent | None:
    """The project with the most files that import a model's SDK."""
    catalogue = AgentFiles(tree)
    code = [
        path
        for path in tree.entries
        if path.endswith((".py", *_NODE_SOURCE)) and path.isprintable()
        if not (is_sample(path) or is_test_code(path) or _TOOLING.search(path) or catalogue.reader(path))
    ]
    projects: dict[tuple[str, bool], dict[str, list[str]]] = {}
    for path in code:
        is_node = path.endswith(_NODE_SOURCE)
        sdks = (_NODE_SDK if is_node else _PYTHON_SDK).findall(tree.text(path) or "")
        manifests = ("package.json",) if is_node else _PYTHON_MANIFESTS
        roots = (
            f for f in PurePosixPath(path).parents if any(tree.file(f"{f}/{name}") for name in manifests)
        )
        if sdks and (root := next(roots, None)):
            projects.setdefault((str(root), is_node), {})[path] = sdks
    if not projects:
        return None
    (folder, is_node), callers = max(projects.items(), key=lambda item: len(item[1]))
    return _Project(tree, folder, is_node, code).agent(callers)


class _Project:
    """Its paths start at its own folder."""

    def __init__(self, tree: Tree, folder: str, is_node: bool, code: Sequence[str]) -> None:
        self._tree, self._is_node = tree, is_node
        self._prefix = "" if folder == "." else f"{folder}/"
        own = (path for path in code if path.startswith(self._prefix) and path.endswith(".py") != is_node)
        self._code = [path.removeprefix(self._prefix) for path in own]

    def agent(self, sdks: dict[str, list[str]]) -> OwnAgent:
        callers = [path.removeprefix(self._prefix) for path in sdks]
        used = [sdk for found in sdks.values() for sdk in found]
        api = max(_SDKS_OF, key=lambda api: sum(bool(re.search(_SDKS_OF[api], sdk)) for sdk in used))
        entry = self._entry(callers)
        setup, run = self._node_commands(entry) if self._is_node else self._python_commands(entry)
        enter = f"cd {shlex.quote(self._prefix[:-1])} && " if self._prefix else ""
        sources = [self._prefix + part for part in self._sources([entry, *callers])]
        return OwnAgent(
            api,
            enter + setup,
            enter + run,
            self._prefix + entry,
            sources,
            self._is_node,
            self._warning(entry),
            self._service(entry),
        )

    def _text(self, path: str) -> str:
        return self._tree.text(self._prefix + path) or ""

    def _has(self, path: str) -> bool:
        return bool(self._tree.file(self._prefix + path))

    def _table(self, path: str, *keys: str) -> dict[str, Any]:
        with suppress(Unparseable, KeyError, TypeError, ValueError):
            found = parse_settings(path, self._text(path))
            for key in keys:
                found = found[key]
            return dict(found)
        return {}

    def _entry(self, callers: Sequence[str]) -> str:
        def rank(path: str) -> tuple[bool, bool, int, bool]:
            stem = PurePosixPath(path).stem
            starts = not self._is_node and "__main__" in path + self._text(path)
            usual = _USUAL_ENTRIES.index(stem) if stem in _USUAL_ENTRIES else len(_USUAL_ENTRIES)
            is_near = "/" not in path or _top(path) in map(_top, callers)
            return not is_near, not starts, usual, path not in callers

        return min(self._code, key=rank)

    def _python_commands(self, entry: str) -> tuple[str, str]:
        pyproject, scripts = (
            self._table("pyproject.toml"),
            self._table("pyproject.toml", "project", "scripts"),
        )
        module = entry.removeprefix("src/").removesuffix(".py").removesuffix("/__main__").replace("/", ".")
        is_package = "build-system" in pyproject or self._has("setup.py") or bool(scripts)
        is_module = "/" in entry and (is_package or not entry.startswith("src/"))
        # Only a script that is run by its path finds the modules beside it.
        beside = (PurePosixPath(path).stem for path in self._code if _folder(path) == _folder(entry))
        is_module = is_module and not any(self._imports(entry, name) for name in beside if name != "agents")
        own = [name for name, target in scripts.items() if str(target).startswith(module.partition(".")[0])]
        run = shlex.join(own[:1] or (["python", "-m", module] if is_module else ["python", entry]))
        if app := _PYTHON_APP.search(self._text(entry)):
            run = _serving(entry, module if is_module else None, app[1], is_flask=app[2] == "Flask")
        if self._has("uv.lock"):
            return "pip install uv && uv sync --locked", f"uv run --no-sync {run}"
        wanted = ["-r requirements.txt"] * self._has("requirements.txt") + ["-e ."] * is_package
        if not wanted:
            return "pip install uv && uv pip install -r pyproject.toml", run
        return f"pip install {' '.join(wanted)}", run

    def _node_commands(self, entry: str) -> tuple[str, str]:
        package, scripts = self._table("package.json"), self._table("package.json", "scripts")
        setup = next(command for lock, command in _NODE_INSTALLS.items() if self._has(lock))
        setup += " && npm run build" * ("build" in scripts)
        if "start" in scripts:
            return setup, "npm start --silent"
        named = (*self._table("package.json", "bin").values(), package.get("bin"), package.get("main"))
        files = (name for name in named if isinstance(name, str) and (self._has(name) or "build" in scripts))
        file = next(files, entry)
        return setup, shlex.join(["npx", "--yes", "tsx", file] if file.endswith("ts") else ["node", file])

    def _imports(self, path: str, name: str) -> bool:
        start = r"[\"']\.\.?/(?:\.\./)*" if self._is_node else r"(?m)^\s*(?:from|import) "
        return bool(re.search(rf"{start}{re.escape(name)}\b", self._text(path)))

    def _sources(self, starts: Sequence[str]) -> Iterator[str]:
        """The top folders and files that hold these, and those that they import. Then the prompts."""
        found, tops = list(dict.fromkeys(map(_top, starts))), dict.fromkeys(map(_top, self._code))
        for top in found:
            files = [path for path in self._code if _top(path) == top]
            others = (other for other in tops if other not in found)
            found += [o for o in others if any(self._imports(f, PurePosixPath(o).stem) for f in files)]
        yield from found
        if "prompts/" not in found and self._tree.walk(f"{self._prefix}prompts"):
            yield "prompts/"

    def _service(self, entry: str) -> dict[str, Any] | None:
        text = self._text(entry)
        if not (_PYTHON_APP.search(text) or _SERVER.search(text)):
            return None
        routes = (route for path in (entry, *self._code) for route in _POST_ROUTE.findall(self._text(path)))
        path = min(routes, key=lambda route: "chat" not in route, default="/")
        ready = {"ready": found[1]} if (found := _READY_ROUTE.search(text)) else {}
        return ready | {"request": {"path": path, "body": {"message": "{{input}}"}}}

    def _warning(self, entry: str) -> str | None:
        text = self._text(entry)
        if _INPUT_LOOP.search(text) and "EOFError" not in text:
            return "asks for input in a loop. Make it stop at `EOFError`, and merge that first: base runs too"
        return None


def _serving(entry: str, module: str | None, app: str, *, is_flask: bool) -> str:
    if is_flask:
        words = ["flask", "--app", f"{module or entry}:{app}", "run"]
    else:
        words = ["uvicorn", f"{module or PurePosixPath(entry).stem}:{app}"]
        words += ["--app-dir", _folder(entry)] if not module and _folder(entry) else []
    return f"{shlex.join(words)} --port $PORT"


def _folder(path: str) -> str:
    return posixpath.dirname(path)


def _top(path: str) -> str:
    return "".join(path.partition("/")[:2])
