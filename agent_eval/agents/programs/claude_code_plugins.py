"""The Claude Code plugins that a repository holds: which there are, and which of their files are which."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from agent_eval.agents.programs.facts import Field, PluginFormat, is_text_like
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import as_list
from agent_eval.models.conversation import Json
from agent_eval.repo.paths import joined
from agent_eval.repo.plugins import plugin_folders
from agent_eval.repo.settings_files import Unparseable, parse_settings, strings_in
from agent_eval.repo.skills import SKILL_FILE
from agent_eval.repo.tree import Tree

_MANIFEST, CATALOGUE = ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"
MCP = ".mcp.json"
_AT_START = (_MANIFEST, "hooks/hooks.json", "settings.json", ".lsp.json", "monitors/monitors.json")
# By a manifest's key, the folder that is searched without it.
_PARTS = {"skills": "skills", "commands": "commands", "agents": "agents", "outputStyles": "output-styles"}


class Plugin(NamedTuple):
    entry: str
    """Its name in a marketplace."""
    folder: str
    manifest: Json
    marketplace: str | None = None
    """The folder of the marketplace that lists it."""
    listing: Json | None = None

    @property
    def name(self) -> str:
        return str(self.manifest.get("name") or self.entry)

    def at(self, path: str) -> str:
        return joined(self.folder, path)

    def places(self, part: str) -> list[str]:
        listed, own = (strings_in(source.get(part)) for source in (self.listing or {}, self.manifest))
        # Entries that share a marketplace's root each have only the skills that they list.
        replaced = (listed and self.folder == self.marketplace) if part == "skills" else own
        return [self.at(path) for path in (*listed, *own, *([] if replaced else [_PARTS[part]]))]

    def skill_files(self, tree: Tree) -> list[str]:
        found = [
            path
            for place in self.places("skills")
            for path in tree.walk(place)
            if re.fullmatch(rf"([^/]+/)?{SKILL_FILE}", posixpath.relpath(path, place))
        ]
        return found or list(filter(tree.file, [self.at(SKILL_FILE)]))

    def markdown(self, tree: Tree, part: str) -> Iterator[tuple[str, str]]:
        """Each file of that kind, with the name that its path gives it."""
        for place in self.places(part):
            for path in tree.at_or_below(place):
                name = posixpath.basename(path) if path == place else posixpath.relpath(path, place)
                if name.endswith(".md"):
                    yield path, name.removesuffix(".md").replace("/", ":")

    def described(self, tree: Tree) -> list[str]:
        others = (path for part in ("commands", "agents") for path, _ in self.markdown(tree, part))
        return [*self.skill_files(tree), *others]

    def at_start(self) -> list[str]:
        return [
            *map(self.at, _AT_START),
            *([joined(self.marketplace, CATALOGUE)] if self.marketplace else []),
        ]

    def files(self, tree: Tree) -> list[str]:
        """All that Claude Code may load of it."""
        folders = [*map(posixpath.dirname, self.skill_files(tree)), self.at("bin"), self.at("workflows")]
        folders += [self.at("hooks"), *self.places("outputStyles")]
        inside = (path for folder in folders for path in (folder, *tree.walk(folder)))
        shipped = plugin_folders(tree).get("" if self.folder == "." else self.folder)
        others = shipped.supporting_files() if shipped else []
        return [*self.at_start(), self.at(MCP), *self.described(tree), *inside, *others]


@lru_cache(maxsize=8)
def find_plugins(tree: Tree, folders: tuple[str, ...]) -> list[Plugin]:
    """Raises TrialError if a folder holds none, or its own manifest does not parse."""
    found: dict[tuple[str, str], Plugin] = {}
    for folder in folders:
        if not (plugins := list(_in_folder(tree, folder))):
            raise TrialError(f"`agent.plugins` names `{folder}`, where this side has no plugin.")
        for plugin in plugins:
            found.setdefault((plugin.folder, plugin.name), plugin)
    return list(found.values())


def folder_to_name(tree: Tree, path: str) -> str | None:
    """The folder that `agent.plugins` would have to name for this file to load."""
    folder = path
    while folder != ".":
        folder = posixpath.dirname(folder) or "."
        is_marked = any(tree.file(joined(folder, name)) for name in (_MANIFEST, CATALOGUE))
        if is_marked and path in files_of(tree, (folder,)):
            return folder
    return None


def plugins_with(tree: Tree, skill_file: str) -> list[str]:
    """The names of the plugins that have this skill."""
    folder = folder_to_name(tree, skill_file)
    plugins = usable_plugins(tree, (folder,)) if folder else None
    return sorted({plugin.name for plugin in plugins or () if skill_file in plugin.skill_files(tree)})


def usable_plugins(tree: Tree, folders: tuple[str, ...]) -> list[Plugin] | None:
    try:
        return find_plugins(tree, folders)
    except TrialError:
        return None


@lru_cache(maxsize=8)
def files_of(tree: Tree, folders: tuple[str, ...]) -> set[str]:
    return {path for plugin in usable_plugins(tree, folders) or () for path in plugin.files(tree)}


def _in_folder(tree: Tree, folder: str) -> Iterator[Plugin]:
    listed = list(_listed(tree, folder))
    yield from listed
    if tree.file(joined(folder, _MANIFEST)):
        own = [] if any(plugin.folder == folder for plugin in listed) else [folder]
    elif listed:
        own = []
    else:
        children = (
            path.removesuffix(f"/{_MANIFEST}") for path in tree.walk(folder) if path.endswith(_MANIFEST)
        )
        own = [child for child in children if (posixpath.dirname(child) or ".") == folder]
    for path in own:
        manifest = read_json(tree, joined(path, _MANIFEST)) if path == folder else _manifest(tree, path)
        yield Plugin(_entry_name(manifest.get("name"), path), path, manifest)
    if not listed and not own and (bare := Plugin(_entry_name(None, folder), folder, {})).described(tree):
        yield bare


def _listed(tree: Tree, folder: str) -> Iterator[Plugin]:
    """A source that is not a path is somewhere else, and so is no part of either side."""
    catalogue = read_json(tree, joined(folder, CATALOGUE))
    for entry in as_list(catalogue.get("plugins")):
        match entry, catalogue:
            case {"source": str(source)}, {"metadata": {"pluginRoot": str(root)}} if source[:1] != ".":
                path = joined(folder, root, source)
            case {"source": str(source)}, _:
                path = joined(folder, source)
            case _:
                continue
        yield Plugin(str(entry.get("name")), path, _manifest(tree, path), folder, entry)


def _entry_name(name: object, folder: str) -> str:
    return name if isinstance(name, str) and name else posixpath.basename(folder).strip(".") or "plugin"


def _manifest(tree: Tree, folder: str) -> Json:
    """Claude Code leaves out a plugin whose manifest does not parse, says so, and loads the others."""
    try:
        return read_json(tree, joined(folder, _MANIFEST))
    except TrialError:
        return {}


def read_json(tree: Tree, path: str) -> Json:
    try:
        return parse_settings(path, tree.text(path) or "{}")
    except Unparseable as why:
        raise TrialError(f"Claude Code cannot use `{path}`, which does not parse.\n{why}") from None


def _paths(key: str, pattern: str, what: str, inline: Callable[[Any], bool] = lambda value: False) -> Field:
    is_path = is_text_like(rf"(?!.*(?<![^/])\.\.(?![^/]))(?:{pattern})")
    return Field(
        key,
        lambda value: inline(value) or all(map(is_path, as_list(value))),
        f"must start with `./`, and name {what} inside the plugin",
    )


def _is_mapping(value: Any) -> bool:
    return isinstance(value, dict)


def _has_mappings(value: Any) -> bool:
    return any(map(_is_mapping, as_list(value)))


def _person(key: str, *, required: bool = False) -> Field:
    return Field(key, lambda v: _is_mapping(v) and "name" in v, "must be an object with a `name`", required)


_NAME = Field("name", is_text_like(r"[^ ]+"), "must be text without spaces", required=True)
_VERSION = Field("version", is_text_like(".*"), "must be text")
_FIELDS = (
    _NAME,
    _VERSION,
    _paths("skills", r"\.|\./.*(?<!\.md)", "folders"),
    _paths("commands", r"\./.*", "files or folders", _is_mapping),
    _paths("agents", r"\./.*\.md", "`.md` files"),
    _paths("hooks", r"\./.*\.json", "`.json` files", _has_mappings),
    _paths("outputStyles", r"\./.*", "files or folders"),
    _paths("mcpServers", r"\./.*|\w+://.*", "files", _has_mappings),
    _paths("lspServers", r"\./.*", "files", _has_mappings),
    Field("dependencies", lambda value: isinstance(value, list), "must be a list"),
)
_SOURCE = Field(
    "source", lambda v: _is_mapping(v) or is_text_like(r"\.|\./.*")(v), "must start with `./`", True
)

FORMAT = PluginFormat(
    (".claude-plugin",),
    manifest=_FIELDS,
    marketplace=(_NAME, _person("owner", required=True)),
    entry=(*_FIELDS, _SOURCE, _person("author")),
)
