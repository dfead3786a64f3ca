"""The Claude Code plugins that a repository holds: which there are, and which of their files are which.

They are installed from their own folders. `--plugin-dir` would ignore a marketplace's entries, and
would have every write below the folder denied, which for a plugin at the root is the whole workspace.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from agent_eval.agents.programs.files import defining
from agent_eval.agents.programs.log import ProgramLog
from agent_eval.agents.programs.program import write_file
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import as_list
from agent_eval.core.transcript import BrokenPlugin
from agent_eval.models.conversation import Json
from agent_eval.repo.plugins import plugin_folders
from agent_eval.repo.settings_files import Unparseable, parse_settings, strings_in
from agent_eval.repo.skills import SKILL_FILE, skill_at
from agent_eval.repo.tree import Tree
from agent_eval.workspaces.workspace import Workspace

_MANIFEST, _CATALOGUE = ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"
_MCP = ".mcp.json"
_OWN_MARKETPLACE = "agent-eval"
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
        return _join(self.folder, path)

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
            for path in [place] if tree.file(place) else tree.walk(place):
                name = posixpath.basename(path) if path == place else posixpath.relpath(path, place)
                if name.endswith(".md"):
                    yield path, name.removesuffix(".md").replace("/", ":")

    def described(self, tree: Tree) -> list[str]:
        others = (path for part in ("commands", "agents") for path, _ in self.markdown(tree, part))
        return [*self.skill_files(tree), *others]

    def at_start(self) -> list[str]:
        return [
            *map(self.at, _AT_START),
            *([_join(self.marketplace, _CATALOGUE)] if self.marketplace else []),
        ]

    def files(self, tree: Tree) -> list[str]:
        """All that Claude Code may load of it."""
        folders = [*map(posixpath.dirname, self.skill_files(tree)), self.at("bin"), self.at("workflows")]
        folders += [self.at("hooks"), *self.places("outputStyles")]
        inside = (path for folder in folders for path in (folder, *tree.walk(folder)))
        shipped = plugin_folders(tree).get("" if self.folder == "." else self.folder)
        others = shipped.supporting_files() if shipped else []
        return [*self.at_start(), self.at(_MCP), *self.described(tree), *inside, *others]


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
        is_marked = any(tree.file(_join(folder, name)) for name in (_MANIFEST, _CATALOGUE))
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
    if tree.file(_join(folder, _MANIFEST)):
        own = [] if any(plugin.folder == folder for plugin in listed) else [folder]
    elif listed:
        own = []
    else:
        children = (
            path.removesuffix(f"/{_MANIFEST}") for path in tree.walk(folder) if path.endswith(_MANIFEST)
        )
        own = [child for child in children if (posixpath.dirname(child) or ".") == folder]
    for path in own:
        manifest = _read(tree, _join(path, _MANIFEST)) if path == folder else _manifest(tree, path)
        yield Plugin(_entry_name(manifest.get("name"), path), path, manifest)
    if not listed and not own and (bare := Plugin(_entry_name(None, folder), folder, {})).described(tree):
        yield bare


def _listed(tree: Tree, folder: str) -> Iterator[Plugin]:
    """A source that is not a path is somewhere else, and so is no part of either side."""
    catalogue = _read(tree, _join(folder, _CATALOGUE))
    for entry in as_list(catalogue.get("plugins")):
        match entry, catalogue:
            case {"source": str(source)}, {"metadata": {"pluginRoot": str(root)}} if source[:1] != ".":
                path = _join(folder, root, source)
            case {"source": str(source)}, _:
                path = _join(folder, source)
            case _:
                continue
        yield Plugin(str(entry.get("name")), path, _manifest(tree, path), folder, entry)


def _entry_name(name: object, folder: str) -> str:
    return name if isinstance(name, str) and name else posixpath.basename(folder).strip(".") or "plugin"


def _manifest(tree: Tree, folder: str) -> Json:
    """Claude Code leaves out a plugin whose manifest does not parse, says so, and loads the others."""
    try:
        return _read(tree, _join(folder, _MANIFEST))
    except TrialError:
        return {}


def _read(tree: Tree, path: str) -> Json:
    try:
        return parse_settings(path, tree.text(path) or "{}")
    except Unparseable as why:
        raise TrialError(f"Claude Code cannot use `{path}`, which does not parse.\n{why}") from None


def _join(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def identified(plugins: Sequence[Plugin]) -> dict[str, Plugin]:
    """Marketplaces get names of ours, since their own may be reserved, or lead to a remote copy."""
    folders = list(dict.fromkeys([None, *(plugin.marketplace for plugin in plugins)]))
    return {f"{p.entry}@{_OWN_MARKETPLACE}-{folders.index(p.marketplace)}": p for p in plugins}


def install(plugins: Sequence[Plugin], workspace: Workspace) -> Json:
    """Gives the user settings that turn them on."""
    if not plugins:
        return {}
    by_id, path_of = identified(plugins), workspace.path_of
    entries = [
        {"name": plugin.entry, "source": f"./{path_of(plugin.folder).relative_to(workspace.root)}"}
        for plugin in plugins
        if not plugin.marketplace
    ]
    catalogue = {"name": f"{_OWN_MARKETPLACE}-0", "owner": {"name": _OWN_MARKETPLACE}, "plugins": entries}
    write_file(workspace.root / _CATALOGUE, catalogue)
    places = {
        key.rpartition("@")[2]: str(path_of(plugin.marketplace) if plugin.marketplace else workspace.root)
        for key, plugin in by_id.items()
    }
    # Otherwise it writes these two files in the background, too late for the first request.
    known = {
        name: {"source": {"source": "directory", "path": place}, "installLocation": place, "lastUpdated": ""}
        for name, place in places.items()
    }
    write_file(workspace.home / ".claude/plugins/known_marketplaces.json", known)
    copies = {
        key: [{"scope": "user", "installPath": str(path_of(each.folder))}] for key, each in by_id.items()
    }
    write_file(workspace.home / ".claude/plugins/installed_plugins.json", {"version": 2, "plugins": copies})
    return {"enabledPlugins": dict.fromkeys(by_id, True)}


def broken(
    plugins: Sequence[Plugin], tree: Tree, listed: Sequence[Json], start: Json
) -> Iterator[tuple[Plugin, BrokenPlugin]]:
    """A session leaves out a broken plugin, or its broken parts, silently. `plugin list` says why."""
    errors = {row["id"]: list(row.get("errors", ())) for row in listed}
    loaded = {plugin.get("source") for plugin in start.get("plugins", ())} & errors.keys()
    for key, plugin in identified(plugins).items():
        said = errors.get(key, [])
        try:
            _read(tree, plugin.at(_MCP))
        except TrialError as error:
            said = [str(error)]
        if key in loaded and not said:
            continue
        lost = [*plugin.at_start(), plugin.at(_MCP)] if key in loaded else plugin.files(tree)
        # The marketplace's list still serves the other plugins.
        files = filter(None, (tree.file(path) for path in lost if not path.endswith(_CATALOGUE)))
        yield (
            plugin,
            BrokenPlugin(plugin.folder, " ".join(said) or "It did not load.", tuple(dict.fromkeys(files))),
        )


def note_use(plugin: Plugin, tree: Tree, log: ProgramLog, chosen: Iterable[object]) -> None:
    """`chosen` names the subagents and the output style that were used."""
    prefix = f"{plugin.name}:"
    for path in set(log.skill_files).intersection(plugin.skill_files(tree)):
        skill = skill_at(tree, path)
        log.skills += [prefix + skill.name] if skill else []
    commands = plugin.markdown(tree, "commands")
    log.applied += [
        *plugin.at_start(),
        *(path for path, name in commands if prefix + name in log.skills),
    ]
    names = [name.rpartition(":")[2] for name in map(str, chosen) if name.startswith(prefix)]
    for place in (*plugin.places("agents"), *plugin.places("outputStyles")):
        log.applied += defining(tree, place, names)
    ran = (str(call.args.get("command")) for call in log.calls if call.outcome == "run")
    words = set(re.findall(r"[\w.-]+", " ".join(ran)))
    log.applied += [path for path in tree.walk(plugin.at("bin")) if posixpath.basename(path) in words]
