"""Findings that follow from given traces, without running an agent."""

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.core.transcript import Reads, Transcript
from agent_eval.core.trial import Pair, Trial
from agent_eval.plan.plan import make_plan
from agent_eval.repo.tree import Sides
from agent_eval.run.coverage.coverage import covered
from agent_eval.run.coverage.loaded import Loaded
from agent_eval.run.coverage.unwatched import gaps_in_paths
from agent_eval.runtime.session import open_session
from tests.support.project import CRITICAL, SKILL, Symlink, cases, config, skill
from tests.support.trees import tree_of


def findings(files, change=None, keys=None, **seen):
    base = tree_of({SKILL: skill()} | cases(CRITICAL) | config(**keys or {}) | files)
    sides = Sides(base, base.changed(tree_of(change or {}).entries))
    with open_session(Secrets()) as session:
        plan = make_plan(sides, Options(run_all=True), session)
    trial = Trial.of(Transcript.of("", **seen))
    loaded = {None: Loaded(sides, [Pair(trial, trial)])}
    return [*covered(sides, plan.changes, loaded)[1], *gaps_in_paths(plan, loaded, "agent-eval.yml")]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Follow [the policy](../../../docs/policy.md#refunds).", True),
        ("Read `docs/policy.md` first.", True),
        ("詳細はdocs/policy.mdを参照", True),
        ("Read ${CLAUDE_PROJECT_DIR}/docs/policy.md.", True),
        ("Read old/docs/policy.md and docs/policy.md.bak.", False),
        ("Look around.", False),
    ],
)
def test_a_coding_agents_reads_count_where_its_instructions_name_them(text, named):
    files = {SKILL: skill(text), "docs/policy.md": "See src/app.py", "src/app.py": ""}
    found = findings(files, files_read=tuple(files))
    assert [finding.path for finding in found] == ["docs/policy.md"] * named


def test_source_that_the_instructions_name_is_the_agents_work():
    files = {SKILL: skill("See src/app.py and package.json."), "src/app.py": "", "package.json": "{}"}
    assert findings(files, files_read=tuple(files)) == []


@pytest.mark.parametrize(
    ("changed", "ran", "blocks"),
    [
        ("src/invoices.py", "src/bot.py", False),
        ("src/web/page.css", "src/bot.py", False),
        ("src/prompts.sql", "src/bot.py", True),
        ("src/billing/tax.py", "main.py", False),
        ("src/shop/tools.py", "main.py", True),
        ("src/invoices.py", SKILL, True),
        ("src/prompts.py", "src/bot.py", True),
        ("src/tone.md", "src/bot.py", True),
    ],
)
def test_source_that_no_trial_loads_blocks_only_if_it_may_have_run_from_elsewhere(changed, ran, blocks):
    files, keys = {"src/bot.py": "", "main.py": "import shop"}, {"paths": ["src/**", "main.py", SKILL]}
    found = findings(files, {changed: "new"}, keys, reads=Reads(trial=(ran,)))
    assert [finding.path for finding in found] == [changed] * blocks


def test_a_new_skill_is_one_finding_and_a_test_is_none():
    new = ".agents/skills/ship"
    files = {f"{new}/a.py": "", f"{new}/SKILL.md": skill(name="ship"), f"{new}/test_a.py": ""}
    [finding] = findings({}, files, skills=())
    assert finding.path == f"{new}/SKILL.md" and "1 related file" in finding.message
    assert f"add `{new}/**` to `untested`" in finding.fix
    assert findings(files, {f"{new}/test_a.py": "new"}, skills=()) == []


@pytest.mark.parametrize(
    ("name", "file", "blocks"),
    [("ship", "tests/data/a.json", False), ("check", "test_a.py", False), ("check", "scripts/a.py", True)],
)
def test_a_skills_tests_are_told_by_their_path_inside_it(name, file, blocks):
    files, path = {f".agents/skills/{name}/SKILL.md": skill(name=name)}, f".agents/skills/{name}/{file}"
    assert [finding.path for finding in findings(files, {path: "new"}, skills=())] == [path] * blocks


def test_the_fix_never_lists_the_folder_of_something_tested():
    files = {"p/.claude-plugin/plugin.json": "{}", "p/skills/a/SKILL.md": skill(name="a")}
    new = {"p/commands/c.md": "", "p/skills/a/more.py": ""}
    found = findings(files, new, {"paths": ["p/**"]}, skills=("a",), files_read=())
    assert ["list it under `untested`" in finding.fix for finding in found] == [True, True]


@pytest.mark.parametrize(("listed", "blocks"), [("p/skills/*/SKILL.md", False), ("p/skills/a/**", True)])
def test_a_new_file_in_an_untested_plugin(listed, blocks):
    files = {"p/.claude-plugin/plugin.json": "{}"} | {f"p/skills/{n}/SKILL.md": skill(name=n) for n in "ab"}
    found = findings(
        files, {"p/commands/c.md": "", "p/skills/a/more.py": ""}, {"untested": listed}, skills=()
    )
    assert [finding.path for finding in found] == ["p/commands/c.md"] * blocks


@pytest.mark.parametrize(
    ("more", "blocks"), [("", False), ("policy: {allow_implicit_invocation: false}", True)]
)
def test_a_skills_icon_needs_no_case(more, blocks):
    folder = SKILL.removesuffix("SKILL.md")
    settings = f"interface: {{icon_small: ./assets/a.svg}}\n{more}"
    found = findings({}, {f"{folder}agents/openai.yaml": settings, f"{folder}assets/a.svg": ""}, skills=())
    assert [finding.path for finding in found] == [f"{folder}agents/openai.yaml"] * blocks


def test_showing_a_skill_to_another_program_needs_no_case():
    shown = {".codex/skills/a": Symlink(f"../../{SKILL}".removesuffix("/SKILL.md"))}
    assert findings({}, shown | {".agents/plugins/marketplace.json": "{}"}, skills=()) == []


def test_an_agent_that_reads_the_whole_tree_gets_one_finding_whose_lines_work():
    files = dict.fromkeys([*(f"{top}/{n}" for top in "abcdef" for n in "xyz"), "README", "[a] b", "g/#h"], "")
    reads = Reads(trial=(*files, SKILL))
    [finding] = findings(files, reads=reads)
    lines = [line.strip('"').replace("\\\\", "\\") for line in finding.fix.split("`")[1::2][:-2]]
    assert len(lines) == 9
    assert findings(files, keys={"ignore": lines}, reads=reads) == []
    assert findings(files, keys={"paths": lines}, reads=reads) == []


def test_a_manifest_that_only_setup_was_seen_to_read():
    found = findings({"uv.lock": "", "README.md": ""}, reads=Reads(setup=("uv.lock", "README.md")))
    assert [finding.path for finding in found] == ["uv.lock"]


def test_where_reads_cannot_be_seen_the_agent_has_to_report_them():
    change, hidden = {"prompts/a.md": "new"}, Reads(visible=False)
    [finding] = findings({}, change, reads=hidden)
    assert "noatime" in finding.fix
    assert findings({}, change, reads=hidden, files_read=("prompts/a.md",)) == []
