"""Installs a repository's plugins for a trial of Claude Code, and finds what of them it used.

They are installed from their own folders. `--plugin-dir` would ignore a marketplace's entries, and
would have every write below the folder denied, which for a plugin at the root is the whole workspace.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from agent_eval.agents.programs.claude_code_plugins import CATALOGUE, MCP, Plugin, read_json
from agent_eval.agents.programs.files import defining
from agent_eval.agents.programs.log import ProgramLog
from agent_eval.agents.programs.program import write_file
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import BrokenPlugin
from agent_eval.models.conversation import Json
from agent_eval.repo.skills import skill_at
from agent_eval.repo.tree import Tree
from agent_eval.workspaces.workspace import Workspace

_OWN_MARKETPLACE = "agent-eval"


def _identified(plugins: Sequence[Plugin]) -> dict[str, Plugin]:
    """Marketplaces get names of ours, since their own may be reserved, or lead to a remote copy."""
    folders = list(dict.fromkeys([None, *(plugin.marketplace for plugin in plugins)]))
    return {f"{p.entry}@{_OWN_MARKETPLACE}-{folders.index(p.marketplace)}": p for p in plugins}


def install(plugins: Sequence[Plugin], workspace: Workspace) -> Json:
    """Gives the user settings that turn them on."""
    if not plugins:
        return {}
    by_id, path_of = _identified(plugins), workspace.path_of
    entries = [
        {"name": plugin.entry, "source": f"./{path_of(plugin.folder).relative_to(workspace.root)}"}
        for plugin in plugins
        if not plugin.marketplace
    ]
    catalogue = {"name": f"{_OWN_MARKETPLACE}-0", "owner": {"name": _OWN_MARKETPLACE}, "plugins": entries}
    write_file(workspace.root / CATALOGUE, catalogue)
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
    for key, plugin in _identified(plugins).items():
        said = errors.get(key, [])
        try:
            read_json(tree, plugin.at(MCP))
        except TrialError as error:
            said = [str(error)]
        if key in loaded and not said:
            continue
        lost = [*plugin.at_start(), plugin.at(MCP)] if key in loaded else plugin.files(tree)
        # The marketplace's list still serves the other plugins.
        files = filter(None, (tree.file(path) for path in lost if not path.endswith(CATALOGUE)))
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
