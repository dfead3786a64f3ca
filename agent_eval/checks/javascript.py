"""The check that JavaScript decides, with promptfoo's conventions for `output`, `context` and results."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from agent_eval.agents.programs.installing import node
from agent_eval.checks.check import CheckContext, CheckResult
from agent_eval.checks.code import CodeCheck, request_of
from agent_eval.checks.text import is_silent
from agent_eval.checks.tools import reported_calls
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import JsonObject, OneOrMore, ShellCommand
from agent_eval.core.text import clip
from agent_eval.core.transcript import MessageEvent
from agent_eval.repo.paths import joined
from agent_eval.repo.tree import Tree
from agent_eval.workspaces.workspace import INHERITED

_RUNNER = Path(__file__).with_name("javascript_runner.cjs")
_CODE = (".js", ".cjs", ".mjs")
_FILE = re.compile(r"(?:file://)?([\w./@-]+\.[cm]?js)(?::([\w$]+))?")
_MODULE = re.compile(r"""\b(?:require\s*\(|import\s*\(?|from)\s*["'](\.\.?/[^"'\n]{1,200})["']""")
_DATA = re.compile(r"""["']([\w./ -]{1,200}\.\w+)["']""")
_USE = re.compile(
    r"""
    # Texts, comments and regexes are passed over: they may name a file such as `output.txt`.
    "(?:\\.|[^"\\\n]){0,1000}+" | '(?:\\.|[^'\\\n]){0,1000}+' | //.*
    | (?:^|[(,=>:!&|?])\s*+/(?:\\.|[^/\\\n])++/
    | (?<![\w)\]?]\.)\b(output)\b (?: \??\.(?!length\b)(\w++)(?!\s*\() | \[["']([^"']+)["']\] )?
    """,
    re.VERBOSE,
)


class JavaScript(CodeCheck):
    needs_model_calls = True

    javascript: ShellCommand
    """An expression or a function's body, over `output` and `context`. Or `FILE`, or `FILE:FUNCTION`."""
    output: Literal["answer", "tool_calls", "conversation", "files"] = "answer"
    """What `output` holds. `files` is the paths that the agent created, one on each line."""
    transform: OneOrMore[ShellCommand] = []
    """Code whose result takes the place of `output`."""
    threshold: float | None = None
    """The least score that passes. Without it, any score above 0 does."""
    negated: bool = False
    """Turns the verdict around. An exception still fails."""
    config: JsonObject = {}
    """The value of `context.config`."""

    @property
    def file(self) -> str | None:
        named = _FILE.fullmatch(self.javascript)
        return posixpath.normpath(named[1]) if named else None

    @staticmethod
    def files_needed(tree: Tree, path: str, is_data: Callable[[str], bool], /) -> set[str]:
        def exists(name: str, is_module: bool) -> bool:
            return bool(tree.file(name)) and (is_module or is_data(name))

        return set(files_used(path, lambda name: tree.text(name) or "", exists))

    def json_keys(self) -> Sequence[str]:
        """Code that reads only fields of `output` was written for a provider that parses the answer."""
        first = [*self.transform, "" if self.file else self.javascript][0]
        keys = [dotted or quoted for is_use, dotted, quoted in _USE.findall(first) if is_use]
        return sorted(set(keys)) if self.output == "answer" and all(keys) else ()

    def reads_files_written(self) -> bool:
        return self.output == "files"

    def grade(self, context: CheckContext) -> CheckResult:
        calls, prompt = context.transcript.tool_calls, request_of(context)
        named = _FILE.fullmatch(self.javascript)
        if self.output == "answer" and is_silent(context) and not (calls or context.allows_silence):
            return CheckResult(False, "The agent gave no answer and called no tool.")
        request = {
            "code": self.javascript,
            "file": self.file,
            "name": named and named[2],
            "transform": ["JSON.parse(output)", *self.transform] if self.json_keys() else self.transform,
            "output": self._output(context),
            "prompt": prompt if isinstance(prompt, str) else json.dumps(prompt, ensure_ascii=False),
            "vars": dict(context.vars),
            "toolCalls": None if calls is None else list(map(asdict, calls)),
            **self.model_dump(include={"threshold", "negated", "config"}),
        }
        label = clip(" ".join(self.javascript.split()), 160).replace("`", "'")
        env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        return self._run(label, [node(context.session), str(_RUNNER)], env, request, context)

    def _output(self, context: CheckContext) -> Any:
        transcript = context.transcript
        if self.output == "tool_calls":
            reported_calls(context)
            return None  # The runner builds it.
        if self.output == "conversation":
            said = (e for e in transcript.events if isinstance(e, MessageEvent) and e.parent is None)
            return "\n---\n".join(f"{e.role.title()}: {e.text}" for e in said if e.role != "system")
        if self.output == "answer":
            return context.answer
        if transcript.files_written is None or transcript.more_files_written:
            raise TrialError("The agent has no workspace, or wrote more files than can be listed.")
        return "\n".join(file.path for file in transcript.files_written if file.change == "added")


def files_used(path: str, text_of: Callable[[str], str], exists: Callable[[str, bool], bool]) -> list[str]:
    """The file, the modules that it imports at any depth, and the data that these name in their folders."""
    found = [path]
    for module in found:
        if module.endswith(_CODE):
            for name, is_module in _named(module, text_of(module)):
                if name not in found and exists(name, is_module):
                    found.append(name)
    return found


def _named(module: str, text: str) -> Iterator[tuple[str, bool]]:
    folder = posixpath.dirname(module)
    for name in _MODULE.findall(text):
        for ending in ("", ".js", ".json", "/index.js"):
            yield joined(folder, name + ending), True
    # At the root, a name may as well be one of the agent's files.
    for name in _DATA.findall(text):
        path = joined(folder, name)
        if folder and path.startswith(f"{folder}/") and "/." not in path[len(folder) :]:
            yield path, False
