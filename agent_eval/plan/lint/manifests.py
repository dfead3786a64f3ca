"""Manifests and marketplaces that a program refuses, or that name something which is not there."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from agent_eval.agents.programs.facts import Field
from agent_eval.core.schema import as_list
from agent_eval.core.text import name as quoted
from agent_eval.plan.lint.files import READERS, LintedFiles
from agent_eval.repo.plugins import FROM_ROOT, PART_KEYS, format_of, local_source
from agent_eval.repo.settings_files import strings_in


def manifest_faults(files: LintedFiles, mark: re.Match[str], data: dict[str, Any]) -> dict[str, str]:
    """Each cause, by the word of the file that it is about."""
    folder, is_marketplace = mark["root"] or "", mark["role"] == "marketplace"
    entries = [entry for entry in as_list(data.get("plugins")) if is_marketplace and isinstance(entry, dict)]
    readers = [each for each in READERS if format_of(mark, data) in each.plugins.formats]
    optional = [key for each in readers for key in each.plugins.may_be_missing if _is_a_folder(data.get(key))]
    needed = {key: value for key, value in data.items() if key not in optional}
    faults = dict(
        _of_entries(files, folder, data, entries) if is_marketplace else _missing(files, folder, needed)
    )
    for reader in readers:
        rules, refuses = reader.plugins, f"{reader.title} does not load"
        fields, what = (rules.marketplace, "marketplace") if is_marketplace else (rules.manifest, "plugin")
        faults |= {key: f"{refuses} the {what}: {why}." for key, why in _unfit(fields, data)}
        for entry in entries:
            name, source = str(entry.get("name")), local_source(data, entry)
            for key, why in _unfit(rules.entry, entry | ({"source": source} if source else {})):
                faults[f"{name} {key}"] = f"{refuses} the plugin {quoted(name)}: {why}."
    return faults


def _is_a_folder(value: Any) -> bool:
    return not any(path.endswith(".md") for path in strings_in(value))


def _unfit(fields: Sequence[Field], data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, fits, demand, is_required in fields:
        if key in data and not fits(data[key]):
            yield key, f"`{key}` {demand}"
        elif key not in data and is_required:
            yield key, f"it has no `{key}`"


def _missing(files: LintedFiles, folder: str, manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key in (*PART_KEYS, "contextFileName"):
        for path in strings_in(manifest.get(key)):
            place = posixpath.join(folder, re.sub(FROM_ROOT, "", path))
            if not re.search(r"://|\*", path) and files.lacks(place):
                yield path, f"`{key}` names {quoted(path)}, which does not exist."


def _of_entries(
    files: LintedFiles, folder: str, marketplace: dict[str, Any], entries: list[dict[str, Any]]
) -> Iterator[tuple[str, str]]:
    for name, uses in Counter(str(entry.get("name")) for entry in entries).items():
        if uses > 1:
            yield name, f"{uses} plugins are called {quoted(name)}, so only one of them can be installed."
    for entry in entries:
        if (source := local_source(marketplace, entry)) is None:
            continue
        if files.lacks(root := posixpath.join(folder, source)):
            name = quoted(str(entry.get("name")))
            yield source, f"The plugin {name} is at {quoted(source)}, which does not exist."
        else:
            yield from _missing(files, root, entry)
