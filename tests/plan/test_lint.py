"""The `lint` gate blocks what a change newly breaks, and nothing else."""

import json

import pytest

from agent_eval.config.settings import SuiteConfig
from agent_eval.plan.lint.gate import all_problems, lint_findings
from agent_eval.repo.diff import changed_paths
from agent_eval.repo.tree import EXECUTABLE, Entry, Sides
from tests.support.project import Symlink
from tests.support.trees import tree_of

SKILL, AGENT, SETTINGS = ".claude/skills/ship/SKILL.md", ".claude/agents/critic.md", ".claude/settings.json"
SCRIPT, STEPS = ".claude/skills/ship/scripts/ship.sh", ".claude/skills/ship/steps.md"
HOOK, MANIFEST, MARKET = "tools/hook.sh", "kit/.claude-plugin/plugin.json", ".claude-plugin/marketplace.json"


def described(name, body="Do it.", description="Does it"):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def hook(command):
    return json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}})


def many(number):
    return {
        f".claude/skills/s{n:03}/SKILL.md": described(f"s{n:03}", description="w" * 900)
        for n in range(number)
    }


BODY = "Run `scripts/ship.sh`, and see [the steps](steps.md)."
WORKING = {
    SKILL: described("ship", BODY),
    SCRIPT: "echo\n",
    STEPS: "Steps.\n",
    AGENT: described("critic"),
    ".claude/commands/go.md": "---\ndescription: Goes\n---\nGo.\n",
    "CLAUDE.md": "@docs/style.md\n\nThe code is in `src/app.py`. Check with `python tools/check.py`.\n",
    "docs/style.md": "@more.md\n",
    "docs/more.md": "Be brief.\n",
    "src/app.py": "",
    "tools/check.py": "",
    SETTINGS: hook('sh "$CLAUDE_PROJECT_DIR"/tools/hook.sh'),
    HOOK: "exit 0\n",
    MARKET: json.dumps(
        {"name": "ours", "owner": {"name": "A"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    ),
    MANIFEST: json.dumps({"name": "kit", "commands": "./more"}),
    "kit/more/a.md": "A.\n",
    "kit/skills/pack/SKILL.md": described("pack"),
    ".gitignore": "out/\n",
}


def configs(**keys):
    usual = {"paths": ".claude/**", "cases": "evals/*.yml", "agent": {"type": "claude-code"}}
    return [SuiteConfig.model_validate(usual | keys)]


def findings(change, base=None, **keys):
    before = WORKING | (base or {})
    sides = Sides(tree_of(before), tree_of(before | change))
    return lint_findings(sides, configs(**keys), set(changed_paths(sides)))


BREAKS = {
    "no opening fence": ({SKILL: WORKING[SKILL][4:]}, SKILL, "does not start with `---`"),
    "no closing fence": ({AGENT: "---\nname: critic\ndescription: A\n"}, AGENT, "not closed"),
    "bad YAML": ({SKILL: described("ship", description='"a" b')}, SKILL, "not valid YAML"),
    "description removed": ({SKILL: "---\nname: ship\n---\nDo."}, SKILL, "`description`"),
    "subagent without a name": ({AGENT: "---\ndescription: A\n---\n"}, AGENT, "`name`"),
    "command": ({".claude/commands/go.md": "description: Goes\n---\n"}, ".claude/commands/go.md", "`---`"),
    "plugin's skill": ({"kit/skills/new/SKILL.md": "Do."}, "kit/skills/new/SKILL.md", "does not offer"),
    "another program's rule": ({".cursor/rules/a.mdc": "globs: a\n---\n"}, ".cursor/rules/a.mdc", "`---`"),
    "letter case": ({"skills/a/skill.md": described("a")}, "skills/a/skill.md", "letter case"),
    "too deep": (
        {".claude/skills/a/b/SKILL.md": described("b")},
        ".claude/skills/a/b/SKILL.md",
        "directly in",
    ),
    "no folder": ({".claude/skills/a.md": described("a")}, ".claude/skills/a.md", "has to be a folder"),
    "same name": (
        {".claude/agents/a.md": described("critic")},
        ".claude/agents/a.md",
        "also called `critic`",
    ),
    "command and skill": ({".claude/commands/ship.md": "Go."}, ".claude/commands/ship.md", "also called"),
    "script deleted": ({SCRIPT: None}, SKILL, "`scripts/ship.sh`"),
    "script misspelled": ({SKILL: WORKING[SKILL].replace("ship.sh", "shp.sh")}, SKILL, "`scripts/shp.sh`"),
    "link moved": ({STEPS: None, ".claude/skills/ship/how.md": "Steps.\n"}, SKILL, "`steps.md`"),
    "link in a linked file": ({STEPS: "See [this](next%20step.md#a)."}, STEPS, "`next step.md`"),
    "import of an import": ({"docs/more.md": None}, "docs/style.md", "`more.md`"),
    "script of the instructions": ({"tools/check.py": None}, "CLAUDE.md", "`tools/check.py`"),
    "hook's script deleted": ({HOOK: None}, SETTINGS, "`tools/hook.sh`"),
    "hook's script misspelled": ({SETTINGS: hook("sh ./tools/hok.sh")}, SETTINGS, "`tools/hok.sh`"),
    "hook's script cannot run": ({SETTINGS: hook("./tools/hook.sh")}, SETTINGS, "not executable"),
    "symlink": ({".claude/skills/a": Symlink("../../lib/a")}, ".claude/skills/a", "leads to"),
    "manifest's folder": ({"kit/more/a.md": None}, MANIFEST, "`./more`"),
    "manifest's path": ({MANIFEST: WORKING[MANIFEST].replace("./", "")}, MANIFEST, "must start with `./`"),
    "marketplace's syntax": ({MARKET: '{"plugins": [],}'}, MARKET, "does not parse"),
    "marketplace's plugin": ({MARKET: WORKING[MARKET].replace("./kit", "./kt")}, MARKET, "`./kt`"),
    "long description": ({SKILL: described("ship", BODY, "w" * 1537)}, SKILL, "first 1,536"),
    "budget": (many(27), ".claude/skills/s025/SKILL.md", "2 skills by name only"),
}
HARMLESS = {
    "BOM and CRLF": {SKILL: "\ufeff" + WORKING[SKILL].replace("\n", "\r\n")},
    "loose YAML": {SKILL: described("ship", description="Use when: asked\nargument-hint: [a] [b]")},
    "no frontmatter needed": {".claude/skills/a/SKILL.md": "# A\n", ".claude/agents/README.md": "Ours."},
    "removed with its mention": {SCRIPT: None, SKILL: described("ship")},
    "skill removed": {SKILL: None, SCRIPT: None, STEPS: None},
    "mentioned in passing": {"src/app.py": None},
    "examples": {SKILL: described("ship", "Example:\n\n- `scripts/a.py`\n\n```\n[a](b.md)\n```\n[c](url)")},
    "built files": {SETTINGS: hook("node ./out/hook.js"), SKILL: described("ship", "[a](out/a.md)")},
    "fixtures": {".claude/skills/ship/evals/files/bad/SKILL.md": "No.", "tests/skills/a/skill.md": "No."},
    "notes that nothing leads to": {".claude/skills/ship/README.md": "[a](gone.md)"},
    "within the budget": many(25),
    "a raised budget": many(27) | {SETTINGS: '{"skillListingBudgetFraction": 0.02}'},
}


def test_a_working_repository_has_no_problem():
    assert all_problems(tree_of(WORKING), configs()) == []


@pytest.mark.parametrize(("change", "path", "words"), BREAKS.values(), ids=BREAKS)
def test_a_break_is_one_finding_and_only_once(change, path, words):
    (found,) = findings(change)
    assert (found.path, words in found.message) == (path, True), found.message
    edited = {path: text + "\n" for path, text in (WORKING | change).items() if isinstance(text, str)}
    assert findings(edited, base=change) == []


@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_what_still_works_is_no_finding(change):
    assert findings(change) == []


def test_an_old_fault_may_move_but_hides_no_new_one():
    old = {".claude/skills/a/SKILL.md": described("a", "[x](gone.md)\nOne.\nTwo.")}
    text = old[".claude/skills/a/SKILL.md"]
    assert findings(dict.fromkeys(old) | {".claude/skills/b/SKILL.md": text}, old) == []
    (found,) = findings(dict.fromkeys(old, text + "[y](lost.md)"), old)
    assert (found.line, "lost.md" in found.message) == (8, True)


def test_a_script_is_found_in_japanese_text():
    (found,) = findings({SCRIPT: None}, {SKILL: described("ship", "まずscripts/ship.shを実行する。")})
    assert "`scripts/ship.sh`" in found.message


def test_a_hook_that_loses_its_mode():
    head = tree_of(WORKING | {SETTINGS: hook("$CLAUDE_PROJECT_DIR/tools/hook.sh")})
    base = head.changed({HOOK: Entry.of(b"exit 0\n", EXECUTABLE)})
    (found,) = lint_findings(Sides(base, head), configs(), {HOOK})
    assert found.fix == "Run `git add --chmod=+x tools/hook.sh`."


def test_a_programs_own_rules_apply_in_the_shared_folder_only_if_it_is_used():
    change = {".agents/skills/a/SKILL.md": "\ufeff" + described("a")}
    assert findings(change) == []
    assert "byte order mark" in findings(change, agent={"type": "codex"})[0].message


def test_ignored_files_are_left_alone():
    assert findings({SCRIPT: None}, ignore=".claude/skills/ship/**") == []


def test_an_untested_skill_is_blocked_until_accepted_and_doctor_lists_it(project):
    files = {SKILL: WORKING[SKILL], SCRIPT: "echo\n", STEPS: "Steps.\n"}
    project.start(files, untested=[".claude/**"]).write({SCRIPT: None})
    token = project.plan().ends("fail", "lint").report["accept_token"]
    project.plan("--accept", token).ends("pass")
    project.cli("doctor", "--json", project.root / "doctor.json")
    found = json.loads((project.root / "doctor.json").read_text())
    assert [(each["kind"], each["path"]) for each in found["lint"]] == [("missing-file", SKILL)]
    assert SKILL not in [each["path"] for each in found["findings"]]
