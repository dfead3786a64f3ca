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
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.settings_files import strings_in
from agent_eval.repo.skills import split_skill
from agent_eval.repo.tree import Tree

_MARKDOWN = (".md", ".mdc", ".markdown")
SUFFIXES = (*_MARKDOWN, *settings_files.SUFFIXES)

_IMPORT = re.compile(r"(?<![\w@./-])@((?:\\ |[^\s@`])+)", re.ASCII)
_AFTER_A_NAME = re.compile(r"[#,;:!?)\]>\"'*、。，）」]|\.+$")
_COMMAND_KEYS = {"command", "bash", "powershell", "apiKeyHelper", "headersHelper", "notify"}
_FILE_KEYS = {"instructions", "fileName", "contextFileName", "read", "model_instructions_file", "config_file"}
_FILE_KEYS |= {"project_doc_fallback_filenames", "hooks", "mcpServers"}

BehaviourRule = Callable[[str], str | None]
"""Says why a name is behaviour, or gives None."""


def references(tree: Tree, path: str) -> Iterator[tuple[str, str]]:
    """Each file, with the verb that leads to it."""
    text = (tree.text(path) or "") if path.endswith(SUFFIXES) else ""
    if path.endswith(_MARKDOWN):
        yield from (("imported", target) for target in imports(tree, path))
        settings = {"hooks": split_skill(text)[0].get("hooks")} if "hooks" in text else {}
    else:
        try:
            settings = settings_files.parse_settings(path, text) if text else {}
        except settings_files.Unparseable:
            return
    yield from _named_in(settings, tree, _folders_above(path))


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
        if tree.file(target := posixpath.normpath(posixpath.join(folder, name.replace("\\ ", " "))))
    ]
    if candidates:
        in_prose = set(_IMPORT.findall(_prose(text)))
        yield from dict.fromkeys(target for mention, target in candidates if mention[1] in in_prose)


def _prose(markdown: str) -> str:
    """The text without its code blocks and code spans."""
    return "\n".join(re.sub(r"(`+)[^`]+\1", " ", block) for block in prose_blocks(markdown))


def prose_blocks(markdown: str) -> list[str]:
    """The paragraphs and headings, which leaves out code blocks."""
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(markdown)
    return [block.content for block in blocks if block.type == "inline"]


def _named_in(settings: dict[str, Any], tree: Tree, folders: list[str]) -> Iterator[tuple[str, str]]:
    waiting: list[Any] = [settings]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
            arguments = shlex.join(strings_in(value.get("args")))
            for key in _COMMAND_KEYS & value.keys():
                command = f"{' '.join(strings_in(value[key]))} {arguments}"
                starts = [
                    posixpath.join(folder, cwd) for cwd in strings_in(value.get("cwd")) for folder in folders
                ]
                for folder in (*starts, *folders):
                    yield from (("run", named.path) for named in named_files(command, tree, folder))
            for key in _FILE_KEYS & value.keys():
                yield from (
                    ("read", path) for name in strings_in(value[key]) for path in _files(name, tree, folders)
                )


def _files(name: str, tree: Tree, folders: list[str]) -> Iterator[str]:
    for folder in folders:
        path = posixpath.normpath(posixpath.join(folder, name))
        if tree.file(path):
            yield path
        elif re.fullmatch(r"[\w./-]*(\*+[\w./-]*){1,4}", path):
            yield from filter(Patterns([f"/{path}"]).matching, tree.names)


def _folders_above(path: str) -> list[str]:
    """Settings name files from their own folder, or from the project or plugin that holds it."""
    folder = posixpath.dirname(path)
    return list(dict.fromkeys([folder, posixpath.dirname(folder), ""]))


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
