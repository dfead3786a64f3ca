"""The files that a behaviour file refers to. A path that prose merely mentions is not one."""

import posixpath
import re
import shlex
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import Any

from agent_eval.repo import settings_files
from agent_eval.repo.commands import named_files
from agent_eval.repo.paths import joined
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.settings_files import mappings_in, settings_at, strings_in
from agent_eval.repo.skills import split_skill
from agent_eval.repo.tree import Tree

_MARKDOWN = (".md", ".mdc", ".markdown")
SUFFIXES = (*_MARKDOWN, *settings_files.SUFFIXES)
CODE_SPAN = re.compile(r"(`+)([^`]+)\1")

_IMPORT = re.compile(r"(?<![\w@./-])@((?:\\ |[^\s@`])+)", re.ASCII)
_AFTER_A_NAME = re.compile(r"[#,;:!?)\]>\"'*、。，）」]|\.+$")
_COMMAND_KEYS = {"command", "bash", "powershell", "apiKeyHelper", "headersHelper", "notify"}
_FILE_KEYS = {"instructions", "fileName", "contextFileName", "read", "model_instructions_file", "config_file"}
_FILE_KEYS |= {"project_doc_fallback_filenames", "hooks", "mcpServers"}

BehaviourRule = Callable[[str], str | None]
"""Says why a name is behaviour, or gives None."""


def references(tree: Tree, path: str) -> Iterator[tuple[str, str]]:
    """Each file, with the verb that leads to it."""
    if path.endswith(_MARKDOWN):
        yield from (("imported", target) for target in imports(tree, path))
        if "hooks" in (text := tree.text(path) or ""):
            yield from _named_in({"hooks": split_skill(text)[0].get("hooks")}, tree, path)
    elif path.endswith(SUFFIXES):
        yield from _named_in(settings_at(tree, path), tree, path)


def imports(tree: Tree, path: str) -> Iterator[str]:
    text = tree.text(path) or ""
    if "@" not in text:
        return
    folders = {posixpath.dirname(name) for name in (path, tree.file(path) or path)}
    candidates = [
        (mention, target)
        for mention in _IMPORT.finditer(text)
        for name in {mention[1], _AFTER_A_NAME.split(mention[1])[0], re.split(r"[^!-~]", mention[1])[0]}
        for folder in folders
        if tree.file(target := joined(folder, name.replace("\\ ", " ")))
    ]
    if candidates:
        in_prose = {
            name for block in prose_blocks(text) for name in _IMPORT.findall(CODE_SPAN.sub(" ", block))
        }
        yield from dict.fromkeys(target for mention, target in candidates if mention[1] in in_prose)


def prose_blocks(markdown: str) -> list[str]:
    """The paragraphs and headings, which leaves out code blocks."""
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(markdown)
    return [block.content for block in blocks if block.type == "inline"]


def _named_in(settings: dict[str, Any], tree: Tree, path: str) -> Iterator[tuple[str, str]]:
    # Settings name files from their own folder, or from the project or plugin that holds it.
    own = posixpath.dirname(path)
    folders = list(dict.fromkeys([own, posixpath.dirname(own), ""]))
    for value in mappings_in(settings):
        for key in _COMMAND_KEYS & value.keys():
            command = " ".join([*strings_in(value[key]), shlex.join(strings_in(value.get("args")))])
            starts = [posixpath.join(each, cwd) for cwd in strings_in(value.get("cwd")) for each in folders]
            for folder in (*starts, *folders):
                yield from (("run", named.path) for named in named_files(command, tree, folder))
        for key in _FILE_KEYS & value.keys():
            for name in strings_in(value[key]):
                yield from (("read", file) for file in _files(name, tree, folders))


def _files(name: str, tree: Tree, folders: list[str]) -> Iterator[str]:
    for folder in folders:
        path = joined(folder, name)
        if tree.file(path):
            yield path
        elif re.fullmatch(r"[\w./-]*(\*+[\w./-]*){1,4}", path):
            yield from filter(Patterns([f"/{path}"]).matching, tree.names)


class ReferenceGraph:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._references: dict[str, list[tuple[str, str]]] = {}

    def names(self, path: str) -> list[str]:
        """A real path, and the other names that lead to it or through it."""
        return [path, *self._other_names.get(path, ())]

    def behaviour(self, rule: BehaviourRule, among: Collection[str]) -> dict[str, str]:
        """Those of the real paths `among` that the rule names or leads to, each with the reason."""
        # The other files lead nowhere, so the rule need not be asked about them.
        asked = dict.fromkeys([*(path for path in among if path in self.tree.entries), *self._referrers])
        roots = [(name, why) for name in asked if (why := rule(name))]
        return {path: why for path, why in self.follow(roots).items() if path in among}

    def follow(self, roots: Iterable[tuple[str, str]]) -> dict[str, str]:
        found: dict[str, str] = {}
        waiting, seen = deque(roots), set()
        while waiting:
            name, why = waiting.popleft()
            if name in seen:
                continue
            seen.add(name)
            if name in self.tree.entries:
                found.setdefault(name, why)
            if route := self.tree.route(name):
                for path in route:
                    found.setdefault(path, f"reached by a symlink as `{name}`, which is {why}")
                if name not in self._references:
                    self._references[name] = list(references(self.tree, name))
                for verb, target in self._references[name]:
                    waiting.append((target, f"{verb} by `{name}`"))
        return found

    @cached_property
    def _referrers(self) -> list[str]:
        tree = self.tree
        return [n for n in tree.names if n.endswith(SUFFIXES) or n in tree.links or n not in tree.entries]

    @cached_property
    def _other_names(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.tree.names:
            if name in self.tree.links or name not in self.tree.entries:
                for path in self.tree.route(name):
                    found[path].append(name)
        return found
