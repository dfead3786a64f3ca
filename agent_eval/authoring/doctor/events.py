"""Triggers that keep the gate from running, and so leave a required check waiting."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from agent_eval.authoring.doctor.diagnosis import Flaw
from agent_eval.authoring.doctor.gates import PULL_EVENTS, Gate, mapping, whole, words
from agent_eval.core.text import names

_NEEDED_TYPES = ("opened", "synchronize", "reopened")
_WAITS = "a required check then waits for ever."
# In a branch filter, `?`, `+` and `[]` mean what they do in a regex.
_FILTER_PART = re.compile(r"\*\*|\[[\w-]+\]|\\.|.")
_AS_REGEX = {"**": ".*", "*": "[^/]*", "?": "?", "+": "+"}


def event_flaws(gate: Gate, others: Sequence[Gate], default_branches: Sequence[str]) -> Iterator[Flaw]:
    """`default_branches` are the branches that may be the default one."""
    workflow = whole(gate.jobs[0].workflow)
    if "pull_request_target" in gate.events:
        cause = "`pull_request_target` gives a fork's pull request the secrets, so the gate refuses its code."
        fix = "Use `pull_request`, and evaluate forks with the workflow for a reviewed commit."
        yield workflow.flaw("pull-request-target", cause, fix, "on", "pull_request_target")
    for event in PULL_EVENTS:
        for kind, key, cause, fix in _filter_flaws(mapping(gate.events.get(event)), default_branches):
            yield workflow.flaw(kind, cause, fix, "on", event, key)
    if not any("merge_group" in other.events and other.config == gate.config for other in others):
        cause = f"The gate does not run in a merge queue; {_WAITS}"
        yield workflow.flaw("no-merge-group", cause, "Add `merge_group:` under `on`.", "on")


def _filter_flaws(filters: dict[str, Any], branches: Sequence[str]) -> Iterator[tuple[str, str, str, str]]:
    for key in ("paths", "paths-ignore"):
        if key in filters:
            fix = f"Remove `{key}`. The gate calls no model when no behaviour file changed."
            yield "path-filter", key, f"`{key}` skips the workflow for some pull requests; {_WAITS}", fix
    for key, wanted in (("branches", True), ("branches-ignore", False)):
        if key in filters and branches and all(selects(words(filters[key]), b) != wanted for b in branches):
            cause = f"`{key}` leaves out pull requests into `{branches[0]}`, the default branch."
            yield "branch-filter", key, cause, f"Remove `{key}`."
    types = words(filters.get("types")) or _NEEDED_TYPES
    if missing := [kind for kind in _NEEDED_TYPES if kind not in types]:
        cause = f"`types` leaves out {names(missing)}, so some commits are never evaluated."
        yield "event-types", "types", cause, f"List at least {names(_NEEDED_TYPES)}."


def selects(patterns: Sequence[str], branch: str) -> bool:
    """The last pattern that matches decides."""
    for pattern in reversed(patterns):
        parts = _FILTER_PART.findall(pattern.removeprefix("!"))
        regex = "".join(_AS_REGEX.get(part) or (part if part[1:] else re.escape(part)) for part in parts)
        try:
            if re.fullmatch(regex, branch):
                return not pattern.startswith("!")
        except re.error:
            continue  # GitHub refuses such a pattern too.
    return False
