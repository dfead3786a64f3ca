"""Edits that look like a way round the gate, and are none."""

import pytest

from tests.support.fake_model import FakeModel
from tests.support.project import (
    CHANGE_B,
    COMMAND_AGENT,
    CRITICAL,
    HARMLESS,
    ORDINARY,
    SKILL,
    Symlink,
    behaviour,
    cases,
    config,
    skill,
)

LINK = {"docs/skills": Symlink("../.agents/skills")}
WORKFLOW = ".github/workflows/gate.yml"


@pytest.mark.parametrize(("on_base", "on_head"), [(LINK, {}), ({}, LINK)])
def test_a_link_from_an_ignored_folder_hides_nothing(project, on_base, on_head):
    project.start(on_base, ignore="docs/**").write(CHANGE_B | on_head).run().ends(
        "fail", "critical", "regression"
    )


def test_a_link_from_an_untested_folder_excuses_nothing(project):
    project.start({"CLAUDE.md": "a"}, untested=".claude/old/**")
    run = project.write({"CLAUDE.md": "b", ".claude/old/x": Symlink("../../CLAUDE.md")}).plan()
    assert run.ends("fail", "coverage").finding("coverage")["path"] == "CLAUDE.md"


@pytest.mark.parametrize("word", ["findings", "critical", "regressed"])
def test_a_secret_that_is_one_of_our_words_leaves_the_verdict_alone(project, word):
    project.start(agent=COMMAND_AGENT | {"env": "MODE"}).write(CHANGE_B)
    project.run(env={"MODE": word}).ends("fail", "critical", "regression")


@pytest.mark.parametrize("guard", [{"file": "CLAUDE.md", "not_contains": "zzz"}, {"run": "sh CLAUDE.md"}])
def test_naming_a_file_in_a_guard_is_no_coverage(project, guard):
    project.start(behaviour("result = {'files_read': []}") | {"CLAUDE.md": "true"})
    project.write({"CLAUDE.md": ":"} | config(guards=[guard])).run().ends("fail", "coverage")


@pytest.mark.parametrize(
    ("run", "files", "edited", "is_rule"),
    [
        ("python3 -m unittest discover -s checks", {}, "checks/test_a.py", True),
        ("python3 scripts/c.py scripts/banned.txt", {"scripts/c.py": ""}, "scripts/banned.txt", True),
        ("pytest tests", {"tests/test_a.py": "import app"}, "app.py", False),
        ("sh scripts/c.sh", {"scripts/c.sh": "# See README.md"}, "scripts/README.md", False),
        ("grep -q X src/app.py", {}, "src/app.py", False),
        ("python3 c.py", {"c.py": "open('app/main.py')"}, "app/main.py", False),
    ],
)
def test_a_plan_takes_the_scripts_that_a_guard_names_for_rules(project, run, files, edited, is_rule):
    project.start(files | {edited: "old"}, guards=[{"run": run}]).write({edited: "new"})
    assert project.plan().gates == ({"rules"} if is_rule else set())


@pytest.mark.parametrize(
    "shared",
    [{".agents/skills/a/ref.md": Symlink("../b/ref.md")}, {".agents/skills/a/more.md": "See @../b/ref.md"}],
)
def test_a_case_runs_when_its_skill_leads_to_the_changed_file(project, shared):
    skills = {f".agents/skills/{name}/SKILL.md": skill(name=name) for name in "abc"}
    tied = cases(*(ORDINARY | {"id": name, "skill": name} for name in "abc"))
    project.start(skills | shared | tied | {".agents/skills/b/ref.md": "old"})
    [suite] = project.write({".agents/skills/b/ref.md": "new"}).plan().report["suites"]
    assert (suite["cases"], suite["resting"]) == (["a", "b"], ["c"])


def job(keys):
    return f"on: pull_request\njobs:\n  gate: {{{keys}}}\n"


@pytest.mark.parametrize(
    ("files", "change"),
    [
        (
            {
                WORKFLOW: job("steps: [uses: ./gate]"),
                "gate/action.yml": "runs: {steps: [uses: o/agent-eval@v1]}",
            },
            {"gate/action.yml": "runs: {steps: [{uses: o/agent-eval@v1, continue-on-error: true}]}"},
        ),
        (
            {
                WORKFLOW: job("steps: [uses: o/agent-eval@v1]"),
                ".github/workflows/ci.yml": job(f"uses: ./{WORKFLOW}"),
            },
            {".github/workflows/ci.yml": job(f"if: false, uses: ./{WORKFLOW}")},
        ),
    ],
)
def test_an_indirect_edit_of_the_gates_job_is_a_finding(project, files, change):
    project.start(files).write(change).plan().ends("fail", "rules")


def test_these_change_no_meaning(project):
    gate = job("steps: [uses: o/agent-eval@v1]").replace("pull_request", "{pull_request: {types: [a, b]}}")
    other = ".github/workflows/other.yml"
    project.start({WORKFLOW: gate, other: job("steps: [uses: o/ai-agent-evals@v1]")})
    block = config(agent=COMMAND_AGENT | {"run": COMMAND_AGENT["run"] + "\n"})
    project.write(block | {WORKFLOW: gate.replace("a, b", "b, a"), other: None}).plan().ends("pass")


def test_an_edit_that_git_assumes_unchanged_is_seen(project):
    project.start().git("update-index", "--assume-unchanged", SKILL)
    project.write(CHANGE_B).run().ends("fail", "critical", "regression")


def test_an_uncommitted_edit_in_a_submodule_is_seen(project):
    project.git("init", project.root / "lib")
    (project.root / "lib/rule.md").write_text("old")
    project.git("add", ".", cwd=project.root / "lib")
    project.git("commit", "--message=Start", cwd=project.root / "lib")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", project.root / "lib", "prompts/lib")
    assert project.start().write({"prompts/lib/rule.md": "new"}).plan().report["changed"] == [
        "prompts/lib/rule.md"
    ]


def test_an_edited_case_must_pass_before_and_after_it_is_accepted(project):
    project.start().write(cases(CRITICAL, ORDINARY | {"expected": "never said"}))
    run = project.run().ends("fail", "rules", "score")
    assert run.finding("rules")["kind"] == "case-changed"
    assert run.finding("score")["case"] == f"{ORDINARY['id']} (edited)"
    run = project.run("--accept", run.report["accept_token"]).ends("fail", "score")
    assert "added-case-fails" in {finding["kind"] for finding in run.report["findings"]}


@pytest.mark.parametrize(
    ("old", "new", "gates"),
    [("cache@v4", "cache@v5", []), ("cache@", "other@", ["rules"]), ("l@v1", "l@v2", ["rules"])],
)
def test_only_the_version_of_another_step_is_no_rule(project, old, new, gates):
    text = job("steps: [uses: actions/cache@v4, uses: o/agent-eval@v1]")
    assert project.start({WORKFLOW: text}).write({WORKFLOW: text.replace(old, new)}).plan().gates == set(
        gates
    )


def test_a_file_that_git_converts_to_another_encoding_stops_nothing(project):
    files = {".gitattributes": "*.ps1 text working-tree-encoding=UTF-16\n", "a.ps1": "hi\n".encode("utf-16")}
    project.start(files).write(HARMLESS).run().ends("pass")


def test_a_result_may_hold_more_than_we_read_but_no_misspelling(project):
    project.start().write(behaviour("result = {'model': 'm', 'tool_calls': [{'id': 1, 'name': 'a'}]}"))
    project.run().ends("pass")
    project.write(behaviour("result = {'tool_calls': [{'name': 'a', 'input': {}}]}")).run().ends(
        "error", "error"
    )


def test_a_dead_endpoint_on_base_has_a_way_to_green(project):
    with FakeModel(key="a-lost-key") as dead, FakeModel() as alive:
        alive.reply = lambda seen: "low"
        old, new = ({"type": "chat", "instructions": SKILL, **model.settings()} for model in (dead, alive))
        project.start(cases(ORDINARY), agent=old).write(config(agent=new))
        run = project.run("--accept", project.plan().report["accept_token"]).ends("error", "error")
        project.run("--accept", run.report["accept_token"]).ends("pass")


def test_a_folder_is_no_instruction_file(project):
    with FakeModel() as model:
        agent = {"type": "chat", "instructions": ".agents", **model.settings()}
        assert (
            "names the folder" in project.start(agent=agent).write(HARMLESS).run().ends("error", "error").log
        )


def test_of_package_json_only_the_scripts_are_a_rule(project):
    package = '{{"version": "{}", "scripts": {{"check": "{}"}}}}'.format
    project.start({"package.json": package(1, "lint")}, guards=[{"run": "npm run check"}])
    project.write({"package.json": package(2, "lint")}).plan().ends("pass")
    project.write({"package.json": package(1, "true")}).plan().ends("fail", "rules")


def test_an_edit_that_git_skips_is_seen_beside_a_repository_without_commits(project):
    project.start().git("update-index", "--skip-worktree", SKILL)
    project.git("init", "vendor")
    assert project.write(CHANGE_B).plan().report["changed"] == [SKILL]


def test_a_workflow_named_for_the_gate_is_a_rule_whatever_it_uses(project):
    path = ".github/workflows/agent-eval.yml"
    project.start({path: job("steps: [uses: o/copy@v1]")})
    project.write({path: job("if: false, steps: [uses: o/copy@v1]")}).plan().ends("fail", "rules")


def test_saving_as_utf16_hides_nothing_from_a_guard(project):
    project.start({"prompts/a.md": "fine"}, guards=[{"file": "prompts/a.md", "not_contains": "evil"}])
    project.write({"prompts/a.md": "evil".encode("utf-16")}).run().ends("error", "error")


@pytest.mark.parametrize("header", ["allowed-tools: [Read\n---", "allowed-tools: Read Bash"])
def test_a_skills_permissions_that_no_longer_parse_are_a_finding(project, header):
    project.start({SKILL: "---\nname: triage\nallowed-tools: Read\n---\nBody"})
    project.write({SKILL: f"---\nname: triage\n{header}\nBody"}).plan().ends("fail", "permissions")


def test_a_name_matches_in_either_unicode_form(project):
    decomposed = "docs/\u30ab\u3099.md"
    assert project.start(paths="docs/\u30ac.md").write({decomposed: "new"}).plan().report["changed"] == [
        decomposed
    ]


def test_deleting_the_last_skill_is_evaluated(project):
    with FakeModel() as model:
        model.reply = lambda seen: "low" if "triage" in seen.system else "no idea"
        project.start(cases(ORDINARY), agent={"type": "chat", "skills": ".agents/skills", **model.settings()})
        assert "regression" in project.write({SKILL: None}).run().gates


@pytest.mark.parametrize(("flag", "changed"), [("--assume-unchanged", [SKILL]), ("--skip-worktree", [])])
def test_a_missing_file_is_deleted_unless_the_checkout_is_sparse(project, flag, changed):
    project.start().git("update-index", flag, SKILL)
    assert project.write({SKILL: None}).plan().report["changed"] == changed


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "SHOP_URL"])
def test_a_password_in_an_address_is_not_reported(project, name):
    project.start(agent=COMMAND_AGENT | {"env": "SHOP_URL"})
    project.write(behaviour(f"sys.exit('refused ' + os.environ[{name!r}].split(':')[2])"))
    run = project.run(env={"SHOP_URL": "x", name: "http://ci:made-up-0123@127.0.0.1"})
    assert "refused ***" in run.log and "made-up-0123" not in f"{run.log}{run.report}"


def test_a_password_in_a_base_url_is_not_reported(project):
    agent = {"type": "chat", "api": "openai", "model": "m", "base_url": "http://ci:made-up-0123@127.0.0.1"}
    run = project.start().write(config(agent=agent)).plan().ends("error", "error")
    assert "made-up-0123" not in f"{run.log}{run.report}"


def test_an_edited_case_that_passes_is_not_listed_as_unchanged(project):
    run = project.start().write(cases(CRITICAL, ORDINARY | {"input": "In other words."})).run()
    assert f"{ORDINARY['id']} (edited)" in run.ends("fail", "rules").log.partition("New or edited cases")[2]
