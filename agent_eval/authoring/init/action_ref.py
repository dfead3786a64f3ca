"""Where on GitHub this action lives."""

import json
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from agent_eval.core.errors import FatalError
from agent_eval.repo.git import Git

_REPOSITORY = r"([A-Za-z0-9][\w-]*/[\w.-]+?)(?:\.git)?"
_TYPED = re.compile(rf"(?:https://github\.com/)?{_REPOSITORY}/?(?:@(\w[\w./+-]*))?", re.ASCII)
_ON_GITHUB = re.compile(rf"(?:\w+://)?(?:[^/@]+@)?github\.com[:/]{_REPOSITORY}/?", re.ASCII)
_NAMES_THE_GATE = re.compile(r"agent-eval(?![a-z])", re.IGNORECASE)


class ActionRef(NamedTuple):
    repository: str
    ref: str

    def __str__(self) -> str:
        return f"{self.repository}@{self.ref}"

    @property
    def is_known(self) -> bool:
        return self.repository != PLACEHOLDER.repository

    @property
    def is_pinned(self) -> bool:
        return bool(re.fullmatch(r"[0-9a-f]{40}", self.ref))

    def schema(self, name: str) -> str | None:
        url = f"https://raw.githubusercontent.com/{self.repository}/{self.ref}/schemas/{name}.json"
        return url if self.is_known else None


PLACEHOLDER = ActionRef("OWNER/agent-eval", "main")


def parse_action_ref(typed: str) -> ActionRef:
    if not (found := _TYPED.fullmatch(typed.strip())):
        raise FatalError(f"`{typed}` is not an action's address.", fix="Write it as OWNER/agent-eval@REF.")
    if not _NAMES_THE_GATE.search(found[1]):
        raise FatalError(
            f"The gate would not recognise its own job in `{found[1]}`, and could not guard it.",
            fix="Use a repository with `agent-eval` in its name.",
        )
    return ActionRef(found[1], found[2] or PLACEHOLDER.ref)


def installed_from() -> ActionRef:
    """By the record that pip keeps of an install from a git URL or from a clone."""
    with suppress(metadata.PackageNotFoundError, ValueError, KeyError, OSError, FatalError):
        record = json.loads(metadata.distribution("agent-eval-action").read_text("direct_url.json") or "")
        if "vcs_info" in record:
            url, commit = record["url"], record["vcs_info"]["commit_id"]
        else:
            clone = Git(Path(url2pathname(urlsplit(record["url"]).path)))
            if "dir_info" not in record or not (clone.folder / ".git").exists():
                return PLACEHOLDER
            # A runner can fetch only a commit that was pushed.
            commit = clone.text("merge-base", "HEAD", "origin/HEAD")
            url = clone.text("remote", "get-url", "origin")
        if found := _ON_GITHUB.fullmatch(url):
            return parse_action_ref(f"{found[1]}@{commit}")
    return PLACEHOLDER
