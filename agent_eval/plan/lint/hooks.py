"""Hooks and permission rules that can never apply. One that only changed is for the `permissions` gate."""

import difflib
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from agent_eval.agents.programs.facts import Hooks, Program
from agent_eval.core.schema import as_list
from agent_eval.core.text import name as quoted
from agent_eval.plan.permissions.frontmatter import TOOL
from agent_eval.repo.settings_files import strings_in

Fault = tuple[str, str, str]
"""The word that it is about, the cause and the fix."""

_TOOL_KEYS = ("tools", "allowed-tools", "disallowed-tools", "disallowedTools")
_ALIKE = 0.9


def hook_faults(program: Program, data: dict[str, Any]) -> Iterator[Fault]:
    if not (rules := program.hooks):
        return
    for event in data.keys() & rules.events:
        yield event, f"`{event}` is not under `hooks`, so it never runs.", "Put it inside `hooks`."
    if not isinstance(events := data.get("hooks"), dict):
        return
    for event, groups in events.items():
        if (meant := _meant(event, rules.events)) and meant not in events:
            cause = f"{program.title} has no event {quoted(event)}, so its hooks never run."
            yield event, cause, f"Write `{meant}`."
        elif event in rules.events:
            for group in as_list(groups):
                yield from _group_faults(program, rules, event, group)


def _group_faults(program: Program, rules: Hooks, event: str, group: Any) -> Iterator[Fault]:
    if not isinstance(group, dict) or not isinstance(group.get("hooks"), list):
        cause = f"An entry of `{event}` has no list of `hooks`, so it never runs."
        yield event, cause, 'Write it as `{"hooks": [{"type": "command", "command": "…"}]}`.'
        return
    for hook in group["hooks"]:
        if not isinstance(hook, dict) or hook.get("type") not in rules.types:
            cause = f"A hook on `{event}` has no `type` that {program.title} knows, so it never runs."
            yield event, cause, f"Use one of {', '.join(rules.types)}."
    matcher = str(group.get("matcher") or "") if "Tool" in event else ""
    if (rule := re.fullmatch(r"(\w+)\(.*[ :]\*\)", matcher)) and rule[1] in program.tools:
        cause = f"A matcher sees only the tool's name, so {quoted(matcher)} never matches."
        yield matcher, cause, f"Write `{rule[1]}`, and look at the arguments in the hook."
    elif re.fullmatch(r"[\w|]+", matcher):
        yield from _misspelled(program, matcher.split("|"), "this hook never runs for it")


def rule_faults(program: Program, data: dict[str, Any]) -> Iterator[Fault]:
    """In settings, or in the frontmatter of a skill, a command or a subagent."""
    section = data.get("permissions")
    lists = [section.get(key) for key in ("allow", "ask", "deny")] if isinstance(section, dict) else []
    rules = list(map(strings_in, lists))
    for rule in chain(*rules):
        if "(" in rule and not rule.rstrip().endswith(")"):
            yield rule, f"{quoted(rule)} does not end with `)`, so it never applies.", "Close the bracket."
    for each in (*rules, *(TOOL.findall(" ".join(strings_in(data.get(key)))) for key in _TOOL_KEYS)):
        yield from _misspelled(program, [rule.partition("(")[0] for rule in each], "its rule never applies")


def _misspelled(program: Program, tools: list[str], effect: str) -> Iterator[Fault]:
    for tool in tools:
        # With both spellings, the file is written for several programs.
        if (meant := _meant(tool, program.tools)) and meant not in tools:
            yield tool, f"{program.title} has no tool {quoted(tool)}, so {effect}.", f"Write `{meant}`."


def _meant(word: str, known: Collection[str]) -> str | None:
    """Only a near miss counts, since a newer version of the program may know other names."""
    by_letters = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower().replace("_", ""), by_letters, 1, _ALIKE)
    return by_letters[close[0]] if close and word not in known else None
