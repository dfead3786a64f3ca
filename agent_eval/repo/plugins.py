"""Finds the plugins of any maker's layout in a tree, and what each of them ships."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

from agent_eval.core.schema import as_list
from agent_eval.repo.commands import is_test_code
from agent_eval.repo.paths import folders_above, is_within, joined, reachable
from agent_eval.repo.settings_files import settings_at, strings_in
from agent_eval.repo.skills import SKILL_FILE, skill_file_at
from agent_eval.repo.tree import Tree

MANIFEST = re.compile(
    r"(?:(?P<root>.+?)/)??(?P<maker>\.(?:[\w-]+-)?plugin/|\.github/plugin/|\.agents/plugins/|)"
    r"(?P<role>plugin|marketplace|gemini-extension)\.json"
)
PART_KEYS = ("skills", "commands", "agents", "hooks", "mcpServers", "outputStyles", "lspServers", "rules")
"""The keys of a manifest that may give paths."""
FROM_ROOT = r"(?:\$\{?\w*PLUGIN_ROOT\}?|\$\{extensionPath\})\"?/"
PORTABLE = "agent-plugins.org"
"""The format of a `plugin.json` whose `$schema` is that of Agent Plugins."""

_MAIN_PARTS = {"skills", "commands", "agents", "hooks", "hooks.json", "mcp.json", ".mcp.json"}
_PARTS = {*_MAIN_PARTS, "workflows", "output-styles", "monitors", "bin", "rules", "policies"}
_PARTS |= {".lsp.json", "lsp.json", "settings.json"}
_PROSE = (".md", ".mdc", ".txt", ".prompt")
_NOTE = re.compile(
    r"(?i:(.*/)?(readme|changelog|licen[cs]e)([._-][\w.-]*)?|.*\.(png|jpe?g|gif|svg|ico|webp))"
    r"|(NOTICE|AUTHORS|CO(DE|NTRIBUT|PYING)|SECURITY|PRIVACY|RELEASE|CHANGES|HISTORY|TODO|ROADMAP)[^/]*"
    r"|(docs?|website|\.github|\.changeset)/.*|(.*/)?\.(git\w+|editorconfig)"
)
_TESTS = re.compile(r"_*(tests?|test[-_]?data|([\w-]+[-_])?fixtures?|evals?(-\w+)?|e2e)_*", re.IGNORECASE)
_PATH = re.compile(rf"(?<![\w./-])({FROM_ROOT})?([\w.-]+(?:/[\w.-]*)*)", re.ASCII)
_NEAR_A_PATH = re.compile(r"(?m)^.*(?:PLUGIN_ROOT|extensionPath|\.\./|/[\w-]+\.(?:md|txt)).*", re.ASCII)
_MOST_SEARCHED_BYTES = 200_000


class PluginFolder:
    def __init__(self, tree: Tree, root: str) -> None:
        self._tree, self.root = tree, root
        """Empty at the root of the repository."""
        self.manifests: list[dict[str, Any]] = []
        """Each maker's, and its entries in marketplaces."""
        self.formats: set[str] = set()

    def at(self, path: str) -> str:
        return joined(self.root, path)

    def declared(self, *keys: str) -> list[str]:
        """The files and folders that its manifests give under these keys."""
        paths = (path for each in self.manifests for key in keys for path in strings_in(each.get(key)))
        return [self.at(re.sub(FROM_ROOT, "", path)) for path in paths]

    def inside(self, path: str) -> str:
        return path[len(self.root) + 1 :] if self.root else path

    def is_part(self, path: str) -> bool:
        """Whether it lies where programs look by themselves."""
        return self.inside(path).partition("/")[0] in _PARTS

    def ships(self, path: str) -> bool:
        """All but notes and tests, and those too if the plugin refers to them."""
        return self._plainly_ships(path) or any(is_within(path, each) for each in self._named)

    def supporting_files(self) -> list[str]:
        """What no program looks for, and its parts may read or run: prompts, scripts and data."""
        return [
            path
            for path in self._tree.walk(self.root)
            if not self.is_part(path) and self.ships(path) and not self.inside(path).startswith(".")
            if not MANIFEST.fullmatch(path) and not skill_file_at(self._tree, path)
            if (plugin := plugin_of(self._tree, path)) and plugin.root == self.root
        ]

    def _plainly_ships(self, path: str) -> bool:
        inside = self.inside(path)
        if self.is_part(path):
            return True
        # At the root, a plugin shares its folder with the project's own code and tools.
        is_its_own = self.root or ("/" in inside and inside[0] != "." and inside.endswith(_PROSE))
        return bool(is_its_own) and not _is_note_or_test(inside)

    @cached_property
    def _named(self) -> set[str]:
        """The other files and folders that what it ships refers to."""

        def named_in(paths: Iterable[str]) -> set[str]:
            return {place for path in paths for place in self._places_in(path)}

        declared = set(self.declared(*PART_KEYS, "monitors")) - {self.at(".")}
        shipped = filter(self._plainly_ships, self._tree.under(self.root))
        return reachable(
            declared | named_in(shipped), lambda place: named_in([place, *self._tree.under(place)])
        )

    def _places_in(self, path: str) -> Iterator[str]:
        if _is_note_or_test(self.inside(path)) and not path.endswith(SKILL_FILE):
            return
        text = (self._tree.read(path, _MOST_SEARCHED_BYTES) or b"").decode(errors="replace")
        for from_root, name in _PATH.findall("\n".join(_NEAR_A_PATH.findall(text))):
            is_relative = name.startswith("../")
            # A bare path more often means a file of the user's project.
            if not (from_root or is_relative or ("/" in name and name.rstrip(".").endswith(_PROSE))):
                continue
            start = posixpath.dirname(self.inside(path)) if is_relative and not from_root else ""
            inside = joined(start, name.rstrip("."))
            place, top = self.at(inside), inside.partition("/")[0]
            if top in (".", "..") or self._plainly_ships(place):
                continue
            if from_root and not _is_note_or_test(f"{top}/_"):
                # A script brings its neighbours, and a name may be put together when it runs.
                yield self.at(top)
            elif self._tree.file(place) or from_root:
                yield place


def _is_note_or_test(inside: str) -> bool:
    *folders, name = inside.split("/")
    # `prompts/tests/review.md` is a prompt about tests.
    among_tests = any(map(_TESTS.fullmatch, folders[:1] if name.endswith(_PROSE) else folders))
    return bool(among_tests or is_test_code(name) or _NOTE.fullmatch(inside))


@lru_cache(maxsize=8)
def plugin_folders(tree: Tree) -> dict[str, PluginFolder]:
    """By their roots."""
    found: dict[str, PluginFolder] = {}
    for name in tree.names:
        if mark := manifest_at(tree, name):
            data = settings_at(tree, name)
            for root, manifest in _described(mark["root"] or "", mark["role"], data):
                plugin = found.setdefault(root, PluginFolder(tree, root))
                plugin.manifests.append(with_experimental(manifest))
                plugin.formats.add(format_of(mark, data))
    return found


def plugins_holding(tree: Tree, path: str) -> list[PluginFolder]:
    """From the innermost."""
    plugins = plugin_folders(tree)
    return [plugins[folder] for folder in folders_above(path) if folder in plugins] if plugins else []


def plugin_of(tree: Tree, path: str) -> PluginFolder | None:
    return next(iter(plugins_holding(tree, path)), None)


def manifest_at(tree: Tree, name: str) -> re.Match[str] | None:
    """Much other software has a `plugin.json`, so one outside a maker's folder needs a part beside it."""
    mark = name.endswith(".json") and MANIFEST.fullmatch(name)
    if not mark or not tree.file(name):
        return None
    if mark["maker"] or mark["role"] == "gemini-extension":
        return mark
    beside = (path for part in _MAIN_PARTS for path in tree.at_or_below(joined(mark["root"] or "", part)))
    has_part = any(path.endswith((".md", "hooks.json", "mcp.json")) for path in beside)
    return mark if mark["role"] == "plugin" and has_part else None


def with_experimental(manifest: dict[str, Any]) -> dict[str, Any]:
    """Claude Code takes `monitors` from under `experimental`, or else from the top."""
    match manifest:
        case {"experimental": {"monitors": monitors}} if monitors is not None:
            return manifest | {"monitors": monitors}
    return manifest


def _described(root: str, role: str, data: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    if role != "marketplace":
        yield root, data
        return
    for entry in as_list(data.get("plugins")):
        if (source := local_source(data, entry)) is not None:
            folder = joined(root, source)
            yield ("" if folder == "." else folder), entry


def local_source(marketplace: dict[str, Any], entry: Any) -> str | None:
    """The folder of a plugin that a marketplace lists, unless it is in another repository."""
    match entry, marketplace:
        case {"source": str(source)}, {"metadata": {"pluginRoot": str(root)}} if source[:1] != ".":
            return f"./{joined(root, source)}"
        case {"source": str(source) | {"source": "local", "path": str(source)}}, _ if "://" not in source:
            return source
    return None


def format_of(mark: re.Match[str], data: dict[str, Any]) -> str:
    """The maker's folder, or else the host of its `$schema`, or else the file's name."""
    schema = re.match(r"https://([^/]+)/", str(data.get("$schema"))) if mark["role"] == "plugin" else None
    return mark["maker"].rstrip("/") or (schema[1] if schema else mark["role"])
