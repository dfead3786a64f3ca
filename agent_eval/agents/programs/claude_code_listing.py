"""Which descriptions Claude Code showed the model. Over its budget, it lists some skills by name only."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from agent_eval.agents.programs.claude_code_plugins import Plugin
from agent_eval.models.conversation import Json
from agent_eval.repo.skills import split_skill
from agent_eval.repo.tree import Tree

_OWN = re.compile(r"\.claude/(?:skills/([^/]+)/SKILL|(?:agents|commands)/(.+))\.md")
# Such as "- folder (name): description", or "- folder" alone.
_ENTRY = re.compile(r"^- (.+?)(?: \(.+?\))?: (.+)$", re.MULTILINE)
_CUT = "…"


def described(tree: Tree, plugins: Sequence[Plugin]) -> dict[str, set[str]]:
    """Each file whose description is meant for the model, with the names under which it may be listed."""
    found = {}
    for path, prefix, name in _candidates(tree, plugins):
        header = split_skill(tree.text(path) or "")[0]
        if header.get("disable-model-invocation") != "true":
            own = header.get("name") or name
            # A plugin's subagent keeps its subfolder before its own name.
            nested = ":".join([*name.split(":")[:-1], str(own)])
            found[path] = {f"{prefix}{each}" for each in (name, own, nested)}
    return found


def not_shown(files: Mapping[str, set[str]], tree: Tree, records: Sequence[Json]) -> list[str]:
    """The real paths of those whose description was left out or cut."""
    names: set[str] = set()
    for record in records:
        match record.get("attachment"):
            case {"type": "skill_listing", "content": str(content)}:
                names.update(name for name, text in _ENTRY.findall(content) if not text.endswith(_CUT))
            case {"type": "agent_listing_delta", "addedTypes": types}:
                names.update(types)
    shown = {tree.file(path) for path, own in files.items() if own & names}
    return sorted(filter(None, set(map(tree.file, files)) - shown))


def _candidates(tree: Tree, plugins: Sequence[Plugin]) -> Iterator[tuple[str, str, str]]:
    for path in tree.walk(".claude"):
        if own := _OWN.fullmatch(path):
            yield path, "", (own[1] or own[2]).replace("/", ":")
    for plugin in plugins:
        named = [(path, posixpath.basename(posixpath.dirname(path))) for path in plugin.skill_files(tree)]
        for path, name in (*named, *plugin.markdown(tree, "commands"), *plugin.markdown(tree, "agents")):
            yield path, f"{plugin.name}:", name
