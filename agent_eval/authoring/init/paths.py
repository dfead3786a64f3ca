"""Works out the patterns for `paths` and `untested`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.programs.claude_code_plugins import Plugin
from agent_eval.agents.programs.files import SideFiles
from agent_eval.agents.registry import FACTS, PROGRAMS
from agent_eval.authoring.init.scan import RepositoryScan
from agent_eval.config.effective import effective_rules
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.plan.behaviour import Change, ChangeClassifier
from agent_eval.repo.agent_files import AgentFiles
from agent_eval.repo.paths import folders_above
from agent_eval.repo.patterns import Pattern, Patterns
from agent_eval.repo.skills import SKILL_FILE, Skill
from agent_eval.repo.tree import SUBMODULE, SYMLINK, Sides, Tree

_OWN_FOLDERS = tuple(
    f"{each}/" for program in FACTS.values() for each in (program.folder, *program.skill_folders)
)
_SPECIAL = re.compile(r"[][*?{}]|^[!#]")
# These cannot be typed, or would be read as something else. `?` stands for each.
_UNSPELLABLE = re.compile(r"[\\\x00-\x1f\x85\u2028\u2029\ud800-\udfff]|^\s|\s\Z")
_FEWEST_ALIKE = 3


def source_paths(sources: Iterable[str]) -> list[str]:
    return [for_folder(path[:-1]) if path.endswith("/") else for_file(path) for path in sources]


def watched_paths(scan: RepositoryScan, kind: str) -> list[str]:
    """What the agent looks for, and where its symlinks lead."""
    tree = scan.tree
    if kind == "chat":
        folders = ("**" if folder == "." else for_folder(folder) for folder in scan.skill_folders)
        if scan.skill_folders == ["."] and not AgentFiles(tree).reader("_"):
            # The root holds a collection, and not one skill.
            own = (skill.folder for skill in scan.skills(kind))
            folders = (for_folder(folder) if folder else for_file(SKILL_FILE) for folder in own)
        return shortened([*map(for_file, scan.instructions), *folders])
    read = scan.read_by(kind)
    patterns = list(dict.fromkeys(map(pattern_for, read)))
    for name in read:
        real = tree.file(name) or name
        # Other targets are watched too, as whatever a symlink brings along.
        if ("/" not in name or name.startswith(_OWN_FOLDERS)) and not Patterns(patterns).matching(real):
            patterns.append(_link_target(tree, name, real))
    parts = (pattern for plugin in scan.plugins(kind) for pattern in _plugin_patterns(tree, plugin))
    return list(dict.fromkeys([*patterns, *shortened(parts)]))


def _plugin_patterns(tree: Tree, plugin: Plugin) -> Iterator[str]:
    """Its parts, and not its README or its tests."""
    if is_one_skill := plugin.at(SKILL_FILE) in plugin.skill_files(tree):
        yield "**" if plugin.folder == "." else for_folder(plugin.folder)
    for name in filter(tree.file, plugin.files(tree)):
        part, below, _ = posixpath.relpath(name, plugin.folder).partition("/")
        if part == ".." or not is_one_skill:
            yield for_folder(plugin.at(part)) if below and part != ".." else for_file(name)
        if (real := tree.file(name)) and real != name:
            yield _link_target(tree, name, real)


def pattern_for(name: str) -> str:
    if ".github" in (parts := name.split("/")):
        # Most of that folder is not for an agent.
        return for_folder("/".join(parts[:2])) if parts[0] == ".github" and parts[2:] else for_file(name)
    if folder := next(filter(name.startswith, _OWN_FOLDERS), None):
        return f"{folder}**"
    if folder := next((program.folder for program in FACTS.values() if f"/{program.folder}/" in name), None):
        return f"**/{folder}/**"
    return for_file(posixpath.basename(name)).removeprefix("/")


def _link_target(tree: Tree, name: str, real: str) -> str:
    for folder in _folders(name):
        if (resolved := tree.resolve(folder)) and resolved.links and resolved.path:
            return for_folder(resolved.path)
    return for_file(real)


def untested_paths(
    tree: Tree, kind: str, plugins: Collection[Plugin], tested: Collection[Skill], starter: Skill | None
) -> list[str]:
    """`tree` holds the new files. The starter case reaches its skill's SKILL.md, and no more of it."""
    sides = Sides(tree, tree)
    suites = effective_rules(sides, DEFAULT_CONFIG).suites
    agent = suites[0].config.agent
    changes = ChangeClassifier(sides, tree.entries).classified_by(suites)
    reached = {tree.file(name) for name in loaded_at_start(tree, kind, agent, plugins)}
    reached |= {tree.file(skill.path) for skill in (*tested, starter) if skill}
    reached |= {tree.file(name) for skill in tested for name in tree.walk(skill.folder) if skill.folder}
    reached |= {change.path for change in changes if agent.is_own_code and change.matches}
    needing = [change for change in changes if change.path not in reached and _needs_a_case(tree, change)]
    # A plugin that no case tests is listed whole, so that what it gains later is untested too.
    with_cases = {folder for skill in (*tested, starter) if skill for folder in _folders(skill.path)}
    return _listing(tree, needing, {plugin.folder for plugin in plugins} - with_cases)


def _listing(tree: Tree, needing: list[Change], whole_plugins: set[str]) -> list[str]:
    listed_files = {change.path for change in needing}
    listed_files |= {path for path in tree.links if _is_in_skill(tree, path)}
    others = [path for path in tree.entries if path not in listed_files]
    # A folder is listed only if it holds nothing else, and a skill that is added later needs a case.
    mixed = {folder for path in others for folder in _folders(path)}
    skill_files = (path for path in tree.entries if posixpath.basename(path) == SKILL_FILE)
    mixed |= {folder for path in skill_files for folder in _folders(path)[:-1]}
    catalogue = AgentFiles(tree)
    one_by_one: set[str] = set()
    foreign: set[str] = set()
    for change in needing:
        if plugin := next((folder for folder in _folders(change.path) if folder in whole_plugins), None):
            one_by_one.add(for_folder(plugin))
            continue
        in_skill = _is_in_skill(tree, change.path)
        whole_folders = (f for f in _folders(change.path) if f not in mixed and catalogue.reader(f"{f}/_"))
        folder = next(whole_folders, None) if in_skill or not change.matches else None
        entry = for_folder(folder) if folder else for_file(change.path)
        (foreign if folder and not in_skill else one_by_one).add(entry)
    return sorted([*one_by_one, *shortened(sorted(foreign), others)])


def _needs_a_case(tree: Tree, change: Change) -> bool:
    mode = tree.entries[change.path].mode
    if mode == SUBMODULE or (mode == SYMLINK and change.matches):
        return False  # What it leads to is listed, by its real path.
    return any(match.needs_coverage for match in change.matches) if change.matches else bool(change.known)


def _is_in_skill(tree: Tree, path: str) -> bool:
    return any(posixpath.join(folder, SKILL_FILE) in tree.entries for folder in folders_above(path))


def _folders(path: str) -> list[str]:
    """Those that hold it, from the outermost."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


def loaded_at_start(
    tree: Tree, kind: str, agent: AgentSettings, plugins: Collection[Plugin]
) -> Iterator[str]:
    if kind not in PROGRAMS:
        yield from filter(tree.file, agent.prompt_paths())
        return
    names = PROGRAMS[kind].loaded_at_start(tree)
    of_plugins = (name for plugin in plugins for name in (*plugin.at_start(), plugin.at(".mcp.json")))
    names += filter(tree.file, of_plugins)
    yield from names
    followed = (name for name in names if FACTS[kind].follows_imports or not name.endswith(".md"))
    yield from SideFiles(tree).followed(followed)


def for_file(path: str) -> str:
    return _escaped(path) if "/" in path else f"/{_escaped(path)}"


def for_folder(path: str) -> str:
    return f"{_escaped(path)}/**"


def shortened(patterns: Iterable[str], never: Collection[str] = ()) -> list[str]:
    """Patterns that differ only in one folder become one, unless that would match one of `never`."""
    result = list(dict.fromkeys(patterns))
    for depth in range(max((pattern.count("/") for pattern in result), default=0) - 1, 0, -1):
        groups = defaultdict(list)
        for pattern in result:
            parts = pattern.split("/")
            # The part before `**` is what tells a folder of skills from its neighbours.
            if depth < len(parts) - (2 if parts[-1] == "**" else 1) and "*" not in parts:
                parts[depth] = "*"
            groups["/".join(parts)].append(pattern)
        result = []
        for joint, alike in groups.items():
            is_safe = len(alike) >= _FEWEST_ALIKE and not any(map(Pattern(joint).matches, never))
            result += [joint] if is_safe else alike
    return result


def _escaped(path: str) -> str:
    parts = _UNSPELLABLE.split(path)
    return "?".join(_SPECIAL.sub(r"\\\g<0>", part) for part in parts)
