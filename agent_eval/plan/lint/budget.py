"""Descriptions that a program cuts or leaves out, so that the model cannot choose the skill by them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from agent_eval.core.text import count, names
from agent_eval.plan.lint.files import CLAUDE, GEMINI, Definition, LintedFiles, Problem, line_with
from agent_eval.repo.settings_files import Unparseable, parse_settings

_SETTINGS = ".claude/settings.json"
_LONGEST_BY_FORMAT = 1024
# Claude Code's figures, in characters, at the version that the gate installs.
_LONGEST = 1536
_FRACTION = 0.01
_WINDOW, _SMALL_WINDOW = 3_000_000, 800_000
_SMALL_MODEL = "haiku-4"
_BUILT_IN = 6_370
"""What its own skills take of the list."""


def long_descriptions(files: LintedFiles) -> Iterator[Problem]:
    by_claude = {files.real(each.path) for each in files.definitions if each.program == CLAUDE}
    is_chat = all(config.agent.type == "chat" for config in files.configs)
    longest = _number(_settings(files), "skillListingMaxDescChars", _LONGEST)
    for each in files.definitions:
        path = files.real(each.path)
        if each.program == CLAUDE and each.kind != "subagent":
            limit, effect = int(longest), f"{CLAUDE} shows the model only the first"
        elif (
            each.kind == "skill"
            and each.program != GEMINI
            and (each.program or not (is_chat or path in by_claude))
        ):
            limit, effect = _LONGEST_BY_FORMAT, "the Agent Skills format allows"
        else:
            continue
        if (length := len(_description(files, each) or "")) > limit:
            cause = f"The description has {length:,} characters, and {effect} {limit:,}."
            line = line_with(files.tree.text(path) or "", "description:")
            yield Problem("description", path, line, cause, "Shorten it, and move the details to the body.")


def crowded_out(files: LintedFiles) -> tuple[dict[str, str], int]:
    """The names that Claude Code lists without their description, each with its file, and the budget."""
    settings = _settings(files)
    agents = [config.agent for config in files.configs if config.agent.type == "claude-code"]
    model = str(settings.get("model") or next((getattr(agent, "model", "") for agent in agents), ""))
    window = _SMALL_WINDOW if _SMALL_MODEL in model else _WINDOW
    budget = window * _number(settings, "skillListingBudgetFraction", _FRACTION)
    budget = int(_number(settings.get("env"), "SLASH_COMMAND_TOOL_CHAR_BUDGET", budget))
    longest = int(_number(settings, "skillListingMaxDescChars", _LONGEST))
    worst: dict[str, str] = {}
    # Users install plugins one by one, so each has to fit only beside the project's own skills.
    for scope, prefix in {
        ".claude": "",
        **{f"{p.folder}:{p.name}": f"{p.name}:" for p in files.plugins},
    }.items():
        listed = {
            (prefix if each.in_plugin else "") + each.default_name: (files.real(each.path), text[:longest])
            for each in sorted(files.definitions, key=lambda each: (each.in_plugin, each.kind != "skill"))
            if each.scope in (".claude", scope) and each.kind != "subagent"
            if (text := _description(files, each)) is not None
        }
        worst |= _left_out(listed, budget - _BUILT_IN)
    return worst, budget


def _left_out(listed: Mapping[str, tuple[str, str]], room: int) -> dict[str, str]:
    """Every name is listed. Then each description is added, in order, if it still fits."""
    room -= sum(len(f"- {name}\n") for name in listed)
    left = {}
    for name, (path, description) in listed.items():
        if len(f": {description}") <= room:
            room -= len(f": {description}")
        elif description:
            left[name] = path
    return left


def over_budget(files: LintedFiles, base: LintedFiles | None, changed: Collection[str]) -> Iterator[Problem]:
    """Which ones are left out varies with each user's habits, so only a rise in their number is new."""
    left, budget = crowded_out(files)
    before = crowded_out(base)[0] if left and base else {}
    if len(left) <= len(before):
        return
    new = [name for name in left if name not in before]
    listed = (files.real(each.path) for each in files.definitions if each.program == CLAUDE)
    suspects = [*(left[name] for name in new), *listed, _SETTINGS]
    cause = (
        f"The descriptions overflow {CLAUDE}'s budget of {budget:,} characters. It lists "
        f"{count(len(left), 'skill')} by name only{f', up from {len(before):,}' if before else ''}, "
        f"such as {names(new[:3])}."
    )
    fix = f"Shorten descriptions, or raise `skillListingBudgetFraction` in `{_SETTINGS}`."
    yield Problem(
        "budget", next((path for path in suspects if path in changed), suspects[0]), None, cause, fix
    )


def _description(files: LintedFiles, each: Definition) -> str | None:
    """None for one that is not listed at all."""
    header = files.header(each.path)
    if each.program == CLAUDE and (header.get("disable-model-invocation") == "true"):
        return None
    keys = ("description", "when_to_use") if each.program == CLAUDE else ("description",)
    return " - ".join(str(header[key]).strip() for key in keys if header.get(key))


def _settings(files: LintedFiles) -> dict[str, Any]:
    with suppress(Unparseable):
        return parse_settings(_SETTINGS, files.tree.text(_SETTINGS) or "{}")
    return {}


def _number(settings: Any, key: str, default: float) -> float:
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if 0 < (value := float(settings[key])) < 1e9:
            return value
    return default
