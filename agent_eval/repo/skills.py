"""Finds skills in a tree and reads their frontmatter."""

import posixpath
import re
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml

from agent_eval.core import limits
from agent_eval.repo.tree import Sides, Tree

SKILL_FILE = "SKILL.md"

_FENCE = re.compile(r"(?<![^\r\n])---[ \t]*(?:\r\n?|\n|\Z)")
_ENTRY_START = re.compile(r"^(?=[\w-]+:)", re.MULTILINE)
# Every scalar stays text, so that a skill may be called `no` or `1.10`.
_LOADER = yaml.CBaseLoader
_MOST_ALIASED_CHARACTERS = 10_000


class Skill(NamedTuple):
    name: str
    description: str
    path: str
    """Its SKILL.md, as it was reached: there may be symlinks on the way."""
    folder: str

    @property
    def names(self) -> set[str]:
        """Agents and cases call a skill by its own name or by its folder's."""
        return {self.name, posixpath.basename(self.folder)}


def split_skill(text: str) -> tuple[dict[str, Any], str]:
    """The frontmatter, in which every scalar is text, and the body."""
    text = text.removeprefix("\ufeff")
    opening = _FENCE.match(text.lstrip())
    closing = opening and _FENCE.search(text.lstrip(), opening.end())
    if not opening or not closing:
        return {}, text
    header = re.sub(r"\r\n?", "\n", closing.string[opening.end() : closing.start()])
    return yaml_mapping(header) or _entry_by_entry(header), closing.string[closing.end() :]


def tools_in(text: str) -> list[str]:
    """Of a key such as `allowed-tools`, split at commas and spaces outside brackets."""
    return re.findall(r"""(?:[^\s,()\[\]"']|\((?:[^()]|\([^()]*+\)?)*+\)?)++""", text)


def find_skills(tree: Tree, folders: Iterable[str]) -> list[Skill]:
    """Each skill at or below these folders, once however many links lead to it."""
    found: dict[str, Skill] = {}
    for folder in folders:
        for path in tree.at_or_below(folder):
            real = tree.file(path) if posixpath.basename(path) == SKILL_FILE else None
            if real and real not in found:
                found[real] = _read(tree, path)
    return list(found.values())


def skill_at(tree: Tree, path: str) -> Skill | None:
    """The nearest skill whose folder holds `path`."""
    file = skill_file_at(tree, path)
    return _read(tree, file) if file else None


def skill_file_at(tree: Tree, path: str) -> str | None:
    while path.strip("/"):
        path = posixpath.dirname(path)
        candidate = posixpath.join(path, SKILL_FILE)
        if tree.file(candidate):
            return candidate
    return None


def subject_of(sides: Sides, path: str) -> str:
    """What a probe's finding is about: the skill that holds the file on either side, or else the file."""
    return skill_file_at(sides.head, path) or skill_file_at(sides.base, path) or path


def _read(tree: Tree, path: str) -> Skill:
    frontmatter, _ = split_skill(tree.text(path) or "")
    folder = posixpath.dirname(path)
    name, description = (str(frontmatter.get(key, "")).strip() for key in ("name", "description"))
    return Skill(name or posixpath.basename(folder) or SKILL_FILE, description, path, folder)


def _entry_by_entry(header: str) -> dict[str, Any]:
    """Agents accept `description: Use when: asked`, which YAML does not."""
    entries: dict[str, Any] = {}
    for entry in filter(_ENTRY_START.match, _ENTRY_START.split(header)):
        key, _, value = entry.partition(":")
        entries |= yaml_mapping(entry) or {key: textwrap.dedent(value).strip()}
    return entries


def yaml_mapping(source: str) -> dict[str, Any] | None:
    try:
        loaded = yaml.load(source, _LOADER) if _is_within_limits(source) else None
    except (yaml.YAMLError, UnicodeError):
        return None
    return loaded if isinstance(loaded, dict) else None


def _is_within_limits(source: str) -> bool:
    """False where aliases or nesting would make the result too large to print or compare."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    size = aliased = 0
    for event in yaml.parse(source, _LOADER):
        if isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        if aliased > _MOST_ALIASED_CHARACTERS or len(opened) > limits.NESTING:
            return False
    return True
