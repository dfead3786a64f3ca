"""Recognises a repository that ships its own agent, and guesses how to start it."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath
from posixpath import dirname
from typing import Any, NamedTuple

from agent_eval.authoring.init.toolchain import (
    Folder,
    Framework,
    Step,
    find_framework,
    node_toolchain,
    python_toolchain,
)
from agent_eval.repo.agent_files import AgentFiles, is_sample
from agent_eval.repo.commands import is_test_code
from agent_eval.repo.tree import Tree

_PYTHON_SDK = re.compile(
    r"^\s*(?:from|import) (openai|anthropic|litellm|crewai|pydantic_ai|llama_index|smolagents|dspy"
    r"|google\.(?:genai|adk)|google(?= import genai\b)"
    r"|claude_agent_sdk|lang(?:chain|graph)\w*|agents(?= import[^.]*?\b(?:Agent|Runner)\b))\b",
    re.MULTILINE,
)
_NODE_SDK = re.compile(
    r"(?:from |require\(|import\()"
    r"[\"'](openai|ai|@google/(?:genai|adk)|@(?:openai|anthropic-ai|ai-sdk|langchain|mastra)/[\w-]+)[\"'/]"
)
# A model's name says more than an import. Of two APIs with as many of each, the earlier is chosen.
_SIGNS_OF = {
    "openai": (r"""["'/:](?:gpt-\d|o[134]\b)""", r"openai|^agents$"),
    "anthropic": (r"""["'/:]claude-""", r"anthropic|claude"),
    "gemini": (r"""["'/:]gemini-""", r"google(?!.*vertex)"),
}
_CALLS_A_MODEL = re.compile(
    r"(?im)api\.(?:openai|anthropic)\.com|generativelanguage\.googleapis|/chat/completions"
    r"|\b(?:OPENAI|ANTHROPIC|GEMINI)_API_KEY"
    r"|^\s*(?:(?:import|from|use|using|require)\b|\"[\w.]+/).*(?:openai|anthropic|genai|langchain|springframework\.ai)"
)
_ANY_SOURCE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|scala|cs|rb|php|exs?|swift|dart|sh)$")
_NODE_SOURCE = (".js", ".mjs", ".cjs", ".ts", ".mts")
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile")
_TOOLING = re.compile(r"(?:^|/)(?:\.[^/]+|scripts|docs|benchmarks)/")
_USUAL_ENTRIES = ("__main__", "main", "cli", "agent", "index", "app")
_PYTHON_APP = re.compile(r"^(\w+)(?:: *\w+)? *= *(?:\w+\.)?(FastAPI|Starlette|Flask)\(", re.MULTILINE)
_SERVER = re.compile(r"\b(?:uvicorn\.run\(|(?:express|createServer|Hono|[Ff]astify)\(|\.listen\()")
_POST_ROUTE = re.compile(r"""\.(?:post|route(?=\([^)]*POST))\(\s*["'](/[\w/-]*)["']""")
NO_RUN = "echo 'Set agent.run in agent-eval.yml.' >&2; exit 1"


class OwnAgent(NamedTuple):
    apis: list[str]
    setup: str
    run: str
    entry: str
    """The file that starts it, or else one that calls the model."""
    sources: list[str]
    """Files, and folders that end in a slash."""
    is_node: bool = False
    service: dict[str, Any] | None = None
    """For a server, the keys that only `type: http` has."""
    step: Step | None = None


def find_own_agent(tree: Tree, *, needs_manifest: bool = True) -> OwnAgent | None:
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
        folders = PurePosixPath(path).parents
        roots = (folder for folder in folders if any(tree.file(f"{folder}/{name}") for name in manifests))
        if sdks and (root := next(roots, None if needs_manifest else ".")):
            projects.setdefault((str(root), is_node), {})[path] = sdks
    if not projects:
        return None
    (folder, is_node), callers = max(projects.items(), key=lambda item: len(item[1]))
    return _Project(Folder(tree, "" if folder == "." else f"{folder}/"), is_node, code).agent(callers)


def find_model_caller(tree: Tree) -> OwnAgent | None:
    """Code in any language that calls a model, where nothing tells how to start it."""
    code = [p for p in tree.entries if _ANY_SOURCE.search(p) and p.isprintable() and not is_test_code(p)]
    texts = {path: tree.text(path) or "" for path in code if path[0] != "."}
    signs = (_CALLS_A_MODEL, _PYTHON_SDK, _NODE_SDK)
    callers = {path: text for path, text in texts.items() if any(sign.search(text) for sign in signs)}
    if not callers:
        return None
    api = _likeliest_api(callers.values(), [text.lower() for text in callers.values()])
    return OwnAgent([api], "", NO_RUN, next(iter(callers)), list(dict.fromkeys(map(_top, callers))))


def _likeliest_api(texts: Collection[str], sdks: Collection[str]) -> str:
    def signs(api: str) -> tuple[int, int]:
        model, sdk = _SIGNS_OF[api]
        return sum(bool(re.search(model, t)) for t in texts), sum(bool(re.search(sdk, s)) for s in sdks)

    return max(_SIGNS_OF, key=signs)


class _Project:
    """Its paths start at its own folder."""

    def __init__(self, folder: Folder, is_node: bool, code: Sequence[str]) -> None:
        self._folder, self._is_node, self._text = folder, is_node, folder.text
        own = (path for path in code if path.startswith(folder.prefix) and path.endswith(".py") != is_node)
        self._code = [path.removeprefix(folder.prefix) for path in own]

    def agent(self, sdks: dict[str, list[str]]) -> OwnAgent:
        folder, prefix = self._folder, self._folder.prefix
        callers = [path.removeprefix(prefix) for path in sdks]
        entry = self._entry(callers)
        service = self._service(entry)
        has_start = bool(service) or "__main__" in entry + self._text(entry) or bool(self._scripts(entry))
        marks = [*self._code, *["langgraph.json"] * (not self._is_node)]
        known = find_framework(folder, marks, has_start=has_start) or Framework(entry)
        if known.program:
            entry, service = known.file, None
        tools = node_toolchain(folder) if self._is_node else python_toolchain(folder, known.package)
        program = known.program or (self._node_program if self._is_node else self._python_program)(entry)
        enter = f"cd {shlex.quote(prefix[:-1])} && " if prefix else ""
        # A Node.js framework's own program also does the build.
        exports = f"export {known.prefix} && " if known.prefix and self._is_node else ""
        used = [sdk for found in sdks.values() for sdk in found]
        return OwnAgent(
            [_likeliest_api([self._text(path) for path in self._code], used)],
            tools.setup and enter + exports + tools.setup,
            enter + " ".join(filter(None, (known.prefix, tools.runner, program))),
            prefix + entry,
            [prefix + part for part in self._sources([entry, *callers])],
            self._is_node,
            known.service or service,
            tools.step,
        )

    def _entry(self, callers: Sequence[str]) -> str:
        def rank(path: str) -> tuple[bool, bool, int, bool]:
            stem = PurePosixPath(path).stem
            starts = not self._is_node and "__main__" in path + self._text(path)
            usual = _USUAL_ENTRIES.index(stem) if stem in _USUAL_ENTRIES else len(_USUAL_ENTRIES)
            is_near = "/" not in path or _top(path) in map(_top, callers)
            return not is_near, not starts, usual, path not in callers

        return min(self._code, key=rank)

    def _scripts(self, entry: str) -> list[str]:
        package = re.split(r"[/.]", entry.removeprefix("src/"))[0]
        scripts = self._folder.table("pyproject.toml", "project", "scripts")
        return [name for name, target in scripts.items() if str(target).startswith(package)]

    def _python_program(self, entry: str) -> str:
        module = entry.removeprefix("src/").removesuffix(".py").removesuffix("/__main__").replace("/", ".")
        is_module = "/" in entry and (self._folder.is_python_package or not entry.startswith("src/"))
        # Only a script that is run by its path finds the modules beside it.
        beside = (PurePosixPath(path).stem for path in self._code if dirname(path) == dirname(entry))
        is_module = is_module and not any(self._imports(entry, name) for name in beside if name != "agents")
        if app := _PYTHON_APP.search(self._text(entry)):
            return _serving(entry, module if is_module else None, app[1], is_flask=app[2] == "Flask")
        python = ["python", "-m", module] if is_module else ["python", entry]
        return shlex.join(self._scripts(entry)[:1] or python)

    def _node_program(self, entry: str) -> str:
        folder = self._folder
        package, scripts = folder.table("package.json"), folder.table("package.json", "scripts")
        if "start" in scripts:
            return "npm start --silent"
        named = (*folder.table("package.json", "bin").values(), package.get("bin"), package.get("main"))
        files = (name for name in named if isinstance(name, str) and (folder.has(name) or "build" in scripts))
        file = next(files, entry)
        return shlex.join(["npx", "--yes", "tsx", file] if file.endswith("ts") else ["node", file])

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
        if "prompts/" not in found and self._folder.tree.walk(f"{self._folder.prefix}prompts"):
            yield "prompts/"

    def _service(self, entry: str) -> dict[str, Any] | None:
        text = self._text(entry)
        if not (_PYTHON_APP.search(text) or _SERVER.search(text)):
            return None
        routes = (route for path in (entry, *self._code) for route in _POST_ROUTE.findall(self._text(path)))
        path = min(routes, key=lambda route: "chat" not in route, default="/")
        return {"request": {"path": path, "body": {"message": "{{input}}"}}}


def _serving(entry: str, module: str | None, app: str, *, is_flask: bool) -> str:
    if is_flask:
        words = ["flask", "--app", f"{module or entry}:{app}", "run"]
    else:
        words = ["uvicorn", f"{module or PurePosixPath(entry).stem}:{app}"]
        words += ["--app-dir", dirname(entry)] if not module and dirname(entry) else []
    return f"{shlex.join(words)} --port $PORT"


def _top(path: str) -> str:
    return "".join(path.partition("/")[:2])
