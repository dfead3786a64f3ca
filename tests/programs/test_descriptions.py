"""A description counts as evaluated only if Claude Code showed it to the model."""

import json

import pytest

from tests.programs.kits import CLAUDE_CODE, described
from tests.programs.test_gate import start
from tests.support.project import Symlink

pytestmark = pytest.mark.agents
SMALL_BUDGET = {".claude/settings.json": json.dumps({"skillListingBudgetFraction": 0.001})}


@pytest.fixture
def kit():
    return CLAUDE_CODE


@pytest.mark.parametrize(
    "settings",
    [{}, SMALL_BUDGET, {".claude/settings.json": json.dumps({"permissions": {"deny": ["Skill", "Agent"]}})}],
    ids=["roomy", "over budget", "tools denied"],
)
def test_the_trace_names_the_descriptions_that_no_request_held(trial, model, settings):
    files = {
        ".claude/skills/plain/SKILL.md": described("plain"),
        ".claude/skills/folder/SKILL.md": described("renamed"),
        ".claude/skills/long/SKILL.md": described("long").replace("About", "Words " * 400 + "About"),
        ".claude/skills/python/SKILL.md": described("python", extra="paths: '*.py'\n"),
        ".claude/skills/日本語/SKILL.md": described("日本語"),
        ".claude/commands/team/review.md": "---\ndescription: About review\n---\nReview.",
        ".claude/agents/team/file.md": described("checker"),
        "library/linked/SKILL.md": described("linked"),
        "kit/skills/folder/SKILL.md": described("packaged"),
        "kit/commands/team/ship.md": "---\ndescription: About ship\n---\nShip.",
        "kit/agents/file.md": described("helper"),
        "kit/agents/team/file.md": described("nested"),
        "single/SKILL.md": described("alone"),
    }
    link = {".claude/skills/linked": Symlink("../../library/linked")}
    trace = trial(files | link | settings, plugins=["kit", "single"])
    endings = {path: "About" + text.partition("About")[2].partition("\n")[0] for path, text in files.items()}
    unseen = {path for path, ending in endings.items() if ending not in model.seen[0].text}
    assert set(trace.names_only) == unseen
    assert (".claude/skills/plain/SKILL.md" in unseen) is bool(settings)


@pytest.mark.parametrize("check", ["skill_not_used", "skill_used"])
def test_an_edited_description_that_was_not_shown_is_not_evaluated(
    project, kit, model, agent, gate_env, check
):
    if check == "skill_used":
        model.reply = model.in_turn(model.skill("triage"), "done")
    text = described("triage")
    start(project, kit, agent, {kit.skill_path(): text} | SMALL_BUDGET, {"checks": [{check: "triage"}]})
    run = project.write({kit.skill_path(): text.replace("About", "Only for")}).run(env=gate_env)
    assert not any("Only for triage" in seen.text for seen in model.seen)
    assert "whole description" in run.ends("fail", "coverage").finding("coverage")["message"]
