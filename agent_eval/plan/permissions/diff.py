"""Which files hold permissions, and how these differ between two sides, in words."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from agent_eval.core.results import PermissionChange
from agent_eval.core.text import decode
from agent_eval.plan.permissions import rules, settings
from agent_eval.plan.permissions.grants import Difference, Grant, Item, Permissions, differences
from agent_eval.repo import renames
from agent_eval.repo.paths import is_within
from agent_eval.repo.plugins import manifest_at, plugin_of, plugins_holding
from agent_eval.repo.settings_files import Unparseable
from agent_eval.repo.tree import Sides, Tree

# Each search for a line reads the whole file.
_MOST_LINES_FOUND = 200
# Other settings files apply only when a program is told to load them.
_OF_A_PROJECT = re.compile(r"((?:.*/)?\.claude)/(?:settings(?:\.local)?\.json|(?:skills|commands|agents)/.*)")


class _Family(NamedTuple):
    ending: str
    """A regex for the end of the path, from the start of a name."""
    read: Callable[[str, str], Permissions]
    """Takes the path and the text, which is empty for a missing file."""
    identity: Callable[[str, str], str] = lambda path, text: path
    """What stays the same when the file is moved to no effect."""


def _folder(path: str, text: str) -> str:
    return posixpath.dirname(path)


_AGENT = r"\.(claude|agents|codex|gemini|cursor|github|opencode|windsurf|devin|cline|kiro|roo)"
_FAMILIES = (
    _Family(r"SKILL\.md", rules.skill_file, rules.holder_name),
    _Family(rf"{_AGENT}/commands?/.+\.md", rules.skill_file, rules.holder_name),
    _Family(rf"{_AGENT}/(agents?|chatmodes)/.+\.md", rules.subagent_file, rules.holder_name),
    _Family(r"\.claude/settings[^/]*\.json", settings.claude_settings),
    _Family(r"\.claude-plugin/plugin\.json", settings.plugin_manifest),
    _Family(r"\.claude-plugin/marketplace\.json", settings.marketplace),
    _Family(r"\.codex/(agents/[^/]+|([^/]+\.)?config)\.toml", settings.codex_config),
    _Family(r"\.codex/rules/.+\.rules", rules.codex_rules, _folder),
    _Family(r"\.gemini/settings\.json|gemini-extension\.json", settings.gemini_settings),
    _Family(r"\.gemini/policies/.+\.toml", rules.gemini_policy, _folder),
    _Family(rf"\.mcp\.json|({_AGENT}|\.vscode)/(settings/)?mcp\.json", settings.mcp_file),
    _Family(rf"({_AGENT}|hooks)/hooks\.json|\.github/hooks/[^/]+\.json", settings.hooks_file, _folder),
    _Family(rf"{_AGENT}/\.?lsp\.json", settings.lsp_file),
    _Family(r"\.claude/monitors/monitors\.json", settings.monitors_file),
    _Family(r"\.cursor/cli\.json", settings.cursor_settings),
    _Family(r"opencode\.jsonc?", settings.opencode_settings, _folder),
    _Family(r"\.vscode/settings\.json", settings.vscode_settings),
    _Family(r"\.(gemini|cursor|windsurf|codeium|devin|cline|kiro|aider)ignore", rules.ignore_file),
)
_BY_ENDING = {re.compile(rf"/({family.ending})\Z", re.DOTALL): family for family in _FAMILIES}
_DECLARED = {
    "hooks": "hooks.json",
    "mcpServers": "mcp.json",
    "lspServers": "lsp.json",
    "monitors": "monitors/monitors.json",
    "agents": "agents/_.md",
    "commands": "commands/_.md",
}


class _Held(NamedTuple):
    """What one file grants on one side."""

    scope: str
    """Files of one scope are loaded together."""
    permissions: Permissions


def permission_changes(sides: Sides, changed: Mapping[str, Sequence[str]]) -> list[PermissionChange]:
    """`changed` has each changed real path, with all the names that lead to it on either side."""
    leads_to = {name: path for path, names in changed.items() for name in (path, *names)}
    families = {name: family for name in leads_to if (family := _family_of(name, sides))}
    moved = renames.origins(sides, [name for name in families if any(name in tree.entries for tree in sides)])
    held, problems = {}, {}
    for name, old_name in _names_on_base(sides, families).items():
        before, after, problems[name] = _read(sides, families[name], old_name, name)
        held[name] = (
            _Held(_scope(old_name, sides.base), before),
            _Held(_scope(name, sides.head, moved.get(name, "")), after),
        )
    found: dict[tuple[str, str, bool], PermissionChange] = {}
    for name, (before, after) in zip(held, _without_moves(list(held.values())), strict=True):
        on_head = sides.head.file(name)
        path = on_head if on_head in changed and on_head else leads_to[name]
        text = (sides.head.text(path) or "") if path == on_head else ""
        for count, (words, widens, subject) in enumerate((*problems[name], *differences(before, after))):
            line = _line(text, subject) if count < _MOST_LINES_FOUND else None
            found[path, words, widens] = PermissionChange(path=path, line=line, words=words, widens=widens)
    return sorted(found.values(), key=lambda change: (change.path, not change.widens))


def _family_of(name: str, sides: Sides) -> _Family | None:
    for path in (name, *_as_in_claude(name, sides.base), *_as_in_claude(name, sides.head)):
        for ending, family in _BY_ENDING.items():
            if ending.search(f"/{path}"):
                return family
    return None


def _as_in_claude(name: str, tree: Tree) -> Iterator[str]:
    """Every maker's plugin is laid out like `.claude`, unless its manifest gives other places."""
    if mark := manifest_at(tree, name):
        yield f".claude-plugin/{mark['role']}.json"
    for plugin in plugins_holding(tree, name):
        if plugin.is_part(name):
            yield f".claude/{plugin.inside(name)}"
        for key, usual in _DECLARED.items():
            is_declared = any(is_within(name, place) for place in plugin.declared(key))
            if is_declared and posixpath.splitext(name)[1] == posixpath.splitext(usual)[1]:
                yield f".claude/{usual}"


def _names_on_base(sides: Sides, families: Mapping[str, _Family]) -> dict[str, str]:
    """For each name, the one to compare it with: itself, or where a moved file came from."""

    def identity(tree: Tree, name: str) -> tuple[_Family, str]:
        return families[name], families[name].identity(name, tree.text(name) or "")

    base, head = sides
    gone: dict[tuple[_Family, str], dict[str, str]] = {}
    for name in families:
        if (real := base.file(name)) and head.file(real) != real:
            gone.setdefault(identity(base, name), {}).setdefault(real, name)
    origins = {}
    for name in families:
        if head.file(name) and not base.file(name) and (old := gone.get(identity(head, name))):
            same = (other for other in old.values() if base.read(other) == head.read(name))
            origins[name] = next(same, next(iter(old.values())))
    moved = {base.file(name) for name in origins.values()}
    return {
        name: origins.get(name, name) for name in families if head.file(name) or base.file(name) not in moved
    }


def _read(
    sides: Sides, family: _Family, old_name: str, name: str
) -> tuple[Permissions, Permissions, list[Difference]]:
    """Before, after, and what keeps them from being compared."""
    old, new = sides.base.text(old_name) or "", sides.head.text(name) or ""
    problems = []
    if sides.head.resolve(name) is None:
        problems.append(Difference("now a symlink that leads out of the repository", True, ""))
    if sides.base.read(old_name) == sides.head.read(name):
        return {}, {}, problems
    try:
        before, was_read = family.read(old_name, old), True
    except Unparseable:
        before, was_read = family.read(old_name, ""), False
    try:
        after = family.read(name, new)
        _require_decoded(after, sides.head.read(name) or b"")
    except Unparseable as cause:
        state = "no longer parses" if was_read and old else "does not parse"
        return {}, {}, [*problems, Difference(f"{state}, so its limits may not apply: {cause}", True, "")]
    if len(before) == len(after) == 1:
        # A skill or subagent stays the same holder when only its name changes.
        before = dict(zip(after, before.values(), strict=True))
    return before, after, problems


def _require_decoded(permissions: Permissions, content: bytes) -> None:
    """All bad bytes decode to one character, so they are refused in a permission. A comment may have them."""
    try:
        decode(content)
    except UnicodeDecodeError:
        if r"\ufffd" in ascii(permissions):
            raise Unparseable("it is not UTF-8 text") from None


def _line(text: str, subject: str) -> int | None:
    if not subject:
        return None
    last_key = subject.rpartition(".")[2]
    for needle in (f'"{subject}"', subject, f'"{last_key}"', f"{last_key} ="):
        if (place := text.find(needle)) >= 0:
            return text.count("\n", 0, place) + 1
    return None


def _scope(name: str, tree: Tree, renamed_from: str = "") -> str:
    if project := _OF_A_PROJECT.fullmatch(name):
        return project[1]
    if plugin := plugin_of(tree, name):
        # A plugin whose folder is renamed is the same plugin.
        inside = f"/{plugin.inside(name)}"
        return f"plugin {renamed_from.removesuffix(inside) if renamed_from.endswith(inside) else plugin.root}"
    return posixpath.dirname(posixpath.dirname(name)) if name.endswith("/SKILL.md") else name


def _without_moves(files: Sequence[tuple[_Held, _Held]]) -> Iterator[tuple[Permissions, Permissions]]:
    """Each file's permissions before and after, without those that left one file and entered another where
    they have the same effect."""
    before, after = (
        {(file[side].scope, holder) for file in files for holder in file[side].permissions} for side in (0, 1)
    )
    staying = before & after

    def place(scope: str, holder: str, side: int) -> tuple[str, str]:
        # A skill or a command that goes may come back renamed, or be merged into another of its plugin.
        is_free = (scope, holder) not in staying or (side == 1 and scope.startswith("plugin "))
        return scope, "skill" if is_free and holder.startswith(("skill ", "command ")) else holder

    def only_on(side: int, file: tuple[_Held, _Held]) -> dict[tuple[str, Item], object]:
        """The grants that one side has, each with what it shares with the same grant in another file."""
        held, other = file[side], file[1 - side].permissions
        return {
            (holder, item): (place(held.scope, holder, side), item)
            for holder, items in held.permissions.items()
            for item in set(items).difference(other.get(holder, ()))
            if isinstance(item, Grant) and not item.kind.only_selects
        }

    lost, gained = ([only_on(side, file) for file in files] for side in (0, 1))
    left, came = ({key for grants in side for key in grants.values()} for side in (lost, gained))
    moved = left & came

    def without(held: _Held, changed: Mapping[tuple[str, Item], object]) -> Permissions:
        return {
            holder: [item for item in items if changed.get((holder, item)) not in moved]
            for holder, items in held.permissions.items()
        }

    for (old, new), of_old, of_new in zip(files, lost, gained, strict=True):
        yield without(old, of_old), without(new, of_new)
