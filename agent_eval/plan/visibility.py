"""Which fields of a skill's frontmatter or a plugin's manifest a model can see, and when."""

import json
import re
from typing import Any, Literal

from agent_eval.repo.plugins import MANIFEST
from agent_eval.repo.skills import split_skill
from agent_eval.repo.tree import Sides

Reach = Literal["body", "listing", "everything"]
"""What an edit can affect: trials that load the skill, the choice of a skill, or any trial."""

NEVER_SEEN = ("version", "license", "author", "homepage", "repository", "compatibility", "metadata")
_ONCE_LOADED = ("allowed-tools", "disallowed-tools", "model", "effort", "context", "agent", "hooks")
_LISTED = (
    "description",
    "when_to_use",
    "argument-hint",
    "disable-model-invocation",
    "user-invocable",
    "paths",
)

_URL = re.compile(r"https?://[\w.-]+(?:/\S*)?")
_ANY = re.compile(r".+", re.DOTALL)
# Only a valid value is passed over, as an invalid one can stop the plugin from loading.
_FOR_PEOPLE = {"version": re.compile(r"\w[\w.+-]*"), "homepage": _URL, "repository": _URL}
_FOR_PEOPLE |= dict.fromkeys(("description", "license", "category", "displayName", "logo"), _ANY)
_PERSON = {"name": _ANY, "email": re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"), "url": _URL}


def reach_of_skill(before: str | None, after: str | None) -> Reach:
    """Takes SKILL.md on both sides. A key that is not known here may be in every prompt."""
    if after is None:
        return "everything"
    old, new = (_header(text or "") for text in (before, after))
    # All bytes that are not UTF-8 decode to one character, which could hide an edit.
    keys = {key for key in {*old, *new} if old.get(key) != new.get(key) or "\ufffd" in str(new.get(key))}
    keys -= {*NEVER_SEEN, *_ONCE_LOADED}
    if before is None:
        keys = keys - {"name"} | {"description"}
    if _short_description(old) != _short_description(new):
        keys.add("description")
    return "body" if not keys else "listing" if keys.issubset(_LISTED) else "everything"


def _header(skill_text: str) -> dict[str, Any]:
    """Claude Code lists a skill that has no description by the start of its body."""
    header, body = split_skill(skill_text)
    return header | {"description": header.get("description") or re.split(r"\n\s*\n", body.strip())[0]}


def _short_description(header: dict[str, Any]) -> object:
    """The one part of `metadata` that Codex may list."""
    metadata = header.get("metadata")
    return metadata.get("short-description") if isinstance(metadata, dict) else None


def is_unseen_edit(sides: Sides, path: str) -> bool:
    """Whether this is a plugin's manifest in which only fields for people changed."""
    old, new = (tree.entries.get(path) for tree in sides)
    is_manifest = MANIFEST.fullmatch(path) or path.endswith("/package.json")
    if not is_manifest or not old or not new or old == new or old.mode != new.mode:
        return False
    try:
        before, after = (_effective(json.loads((tree.read(path) or b"").decode())) for tree in sides)
    except (ValueError, RecursionError):
        return False
    return bool(before == after)


def _effective(manifest: Any) -> Any:
    if not isinstance(manifest, dict):
        return manifest
    kept = {key: value for key, value in manifest.items() if not _is_for_people(key, value)}
    if _is_a_person(kept.get("owner")):
        kept["owner"] = "required"
    if isinstance(kept.get("plugins"), list):
        kept["plugins"] = list(map(_effective, kept["plugins"]))
    if "metadata" in kept and (metadata := _effective(kept.pop("metadata"))) != {}:
        kept["metadata"] = metadata
    return kept


def _is_for_people(key: str, value: Any) -> bool:
    if key in ("keywords", "tags"):
        return isinstance(value, list) and all(isinstance(word, str) for word in value)
    return _is_a_person(value) if key == "author" else _fits(_FOR_PEOPLE, key, value)


def _is_a_person(value: Any) -> bool:
    return (
        isinstance(value, dict) and "name" in value and all(_fits(_PERSON, *item) for item in value.items())
    )


def _fits(forms: dict[str, re.Pattern[str]], key: str, value: Any) -> bool:
    return key in forms and isinstance(value, str) and bool(forms[key].fullmatch(value))
