"""Lint's rules for every program that a repository ships to, whichever one runs the cases."""

import json

import pytest

from agent_eval.plan.lint.gate import all_problems
from tests.plan.test_lint import (
    AGENT,
    HOOK,
    MANIFEST,
    MARKET,
    SCRIPT,
    SETTINGS,
    SKILL,
    WORKING,
    configs,
    described,
    findings,
    hook,
)
from tests.support.trees import tree_of

PACK, HOOKS, NOTES = "kit/skills/pack/SKILL.md", "kit/hooks/hooks.json", ".github/skills/notes/SKILL.md"
PORTABLE = json.dumps(
    {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "kit"}
)
TWIN, GO = "scripts/ship.sh", ".claude/commands/go.md"
LONG_SKILL = {PACK: described("pack", "w" * 8000)}
RUNS = {"kit/run.sh": "exit 0\n"}


def copilot_skills(number):
    return {
        f".github/skills/s{n:02}/SKILL.md": described(f"s{n:02}", description="w" * 900)
        for n in range(number)
    }


def edited(path, **keys):
    return {path: json.dumps(json.loads(WORKING[path]) | keys)}


def event(name, **group):
    return json.dumps({"hooks": {name: [{"hooks": [{"type": "command", "command": "true"}], **group}]}})


def says(text):
    return {PACK: described("pack", text)}


# The kind, the file, base and the change.
BREAKS = [
    ("long-instructions", "AGENTS.md", {"AGENTS.md": "A"}, {"AGENTS.md": "w" * 32_769}),
    ("long-instructions", "a/AGENTS.md", {"a/AGENTS.md": "w" * 20_000}, {"AGENTS.md": "w" * 20_000}),
    ("long-skill", PACK, LONG_SKILL, {"kit/plugin.json": PORTABLE}),
    ("budget", ".github/skills/s15/SKILL.md", copilot_skills(15), copilot_skills(16)),
    (
        "description",
        PACK,
        {"kit/.codex-plugin/plugin.json": "{}"},
        {PACK: described("pack", "A", "w" * 1025)},
    ),
    ("frontmatter", NOTES, {}, {NOTES: described("notes", description="Use when: asked")}),
    ("skill-name", NOTES, {}, {NOTES: described("my_notes")}),
    ("skill-name", NOTES, {}, {NOTES: described("other")}),
    (
        "skill-name",
        "skills/a/SKILL.md",
        {"skills/a/SKILL.md": described("a")},
        {"skills/a/SKILL.md": described("b")},
    ),
    ("skill-name", PACK, {"kit/.plugin/plugin.json": "{}"}, {PACK: described("kit:pack")}),
    ("description-comment", AGENT, {}, {AGENT: described("critic", description="日本語で #12 を読む")}),
    ("line-ends", HOOK, {}, {HOOK: "exit 0\r\n"}),
    ("line-ends", "a/b.sh", {"a/b.sh": "exit 2\r\n"}, {SETTINGS: hook("sh ./a/b.sh")}),
    ("line-ends", SCRIPT, {}, {SCRIPT: "#!/bin/sh\r\necho\r\n"}),
    ("manifest", MANIFEST, {}, edited(MANIFEST, agents=["./more"])),
    ("manifest", MARKET, {}, edited(MARKET, owner="A")),
    ("manifest", MARKET, {}, edited(MARKET, plugins=[{"name": "kit"}])),
    (
        "manifest",
        "kit/.cursor-plugin/plugin.json",
        {},
        {"kit/.cursor-plugin/plugin.json": '{"rules": "./r"}'},
    ),
    ("manifest", "kit/gemini-extension.json", {}, {"kit/gemini-extension.json": '{"name": "kit"}'}),
    ("missing-file", PACK, {}, says("```\nsh ${CLAUDE_PLUGIN_ROOT}/tools/hook.sh\n```")),
    ("missing-file", SKILL, {TWIN: "echo\n"}, {SCRIPT: None}),
    ("outside-plugin", PACK, {}, says("Read [this](../../../docs/more.md).")),
    ("removed-name", PACK, says("Then offer `/go`."), {GO: None}),
    ("removed-name", SKILL, {SKILL: described("ship", "Use kit:pack.")}, {PACK: None}),
    ("removed-name", PACK, says("Ask the `critic` agent."), {AGENT: described("reader")}),
    ("script", HOOKS, RUNS, {HOOKS: hook("sh '${CLAUDE_PLUGIN_ROOT}/run.sh'")}),
    ("script", HOOKS, RUNS, {HOOKS: hook("sh ./run.sh")}),
    ("broken-hook", SETTINGS, {}, {SETTINGS: event("preToolUse")}),
    ("broken-hook", SETTINGS, {}, {SETTINGS: event("PreToolUse", matcher="Edit|bash")}),
    ("broken-permission", SETTINGS, {}, {SETTINGS: '{"permissions": {"allow": ["Bash"], "deny": ["bash"]}}'}),
    ("broken-hook", HOOKS, {}, {HOOKS: '{"Stop": []}'}),
    ("broken-hook", HOOKS, {}, {HOOKS: '{"hooks": {"Stop": [{"type": "command", "command": "true"}]}}'}),
    ("broken-hook", HOOKS, {}, {HOOKS: '{"hooks": {"Stop": [{"hooks": [{"command": "true"}]}]}}'}),
    ("broken-hook", SETTINGS, {}, {SETTINGS: event("PreToolUse", matcher="Bash(git push:*)")}),
    ("manifest", MARKET, {}, edited(MARKET, plugins=[{"name": "kit", "source": "./kit"}] * 2)),
    ("broken-permission", SETTINGS, {}, {SETTINGS: '{"permissions": {"deny": ["Bash(rm:*"]}}'}),
    ("broken-permission", AGENT, {}, {AGENT: described("critic", description="A\ntools: read, Grep")}),
]
HARMLESS = [
    ({"AGENTS.md": "w" * 40_000}, {"AGENTS.md": "w" * 41_000}),
    ({".codex/config.toml": "project_doc_max_bytes = 65536"}, {"AGENTS.md": "w" * 40_000}),
    ({"kit/.codex-plugin/plugin.json": "{}"}, LONG_SKILL),
    ({}, {PACK: described("kit:pack_it")}),
    ({}, {"skills/a/SKILL.md": described("ours-a")}),
    ({}, {AGENT: described("critic", description='"Reads #12"')}),
    ({}, {AGENT: described("critic", description="Reads C# code # Keep it short")}),
    ({}, {"tools/check.py": "#!/usr/bin/env python\r\n", "tools/other.sh": "echo\r\n"}),
    ({}, edited(MANIFEST, author="A", commands={"a": {"source": "./more/a.md"}})),
    ({}, edited(MARKET, metadata={"pluginRoot": "."}, plugins=[{"name": "kit", "source": "kit"}])),
    ({}, says("In hooks.json, write `${CLAUDE_PLUGIN_ROOT}/check.sh`.")),
    (says("Now go to a/go, or GET /go. This replaces `/go`."), {GO: None}),
    (says("Then offer `/go`."), {GO: None, ".claude/skills/go/SKILL.md": described("go")}),
    (says("Then offer `/go`."), {GO: None, ".claude/workflows/a.js": "export const meta = { name: 'go' }"}),
    (RUNS, {HOOKS: hook("sh -c 'sh ${CLAUDE_PLUGIN_ROOT}/run.sh'")}),
    ({}, {SETTINGS: event("SomeNewEvent"), "kit/hooks/hooks-cursor.json": event("sessionStart")}),
]


@pytest.mark.parametrize(("kind", "path", "base", "change"), BREAKS, ids=[row[0] for row in BREAKS])
def test_a_break_is_named_once(kind, path, base, change):
    assert [(each.kind, each.path) for each in findings(change, base)] == [(kind, path)]
    assert findings({path: (WORKING | base | change)[path] + "\n"}, base | change) == []


@pytest.mark.parametrize(("base", "change"), HARMLESS)
def test_what_still_works_is_no_finding(base, change):
    assert findings(change, base) == []


def test_an_empty_settings_file_parses():
    empty = dict.fromkeys((".codex/config.toml", ".gemini/settings.json", "opencode.json"), "")
    assert all_problems(tree_of(WORKING | empty), configs()) == []


def test_the_chat_agent_has_no_limits():
    change = {"AGENTS.md": "w" * 40_000, "skills/a/SKILL.md": described("記事")}
    agent = {"type": "chat", "model": "m", "api": "openai", "instructions": "AGENTS.md", "skills": "skills"}
    assert findings(change, agent=agent) == []
