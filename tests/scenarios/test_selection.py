import json

import pytest

from tests.support.project import behaviour, cases

NAMES = ("plans", "finishing-work", "deploy", "video")
MANIFEST = ".claude-plugin/plugin.json"
PLUGIN = {"name": "tools", "version": "1.0.0", "description": "47 skills"}


def skill(name, body="Steps.", header="", description="Helps."):
    text = f"---\nname: {name}\ndescription: {description}\n{header}---\n{body}\n"
    return {f".agents/skills/{name}/SKILL.md": text}


def tied(name, **keys):
    return {"id": name, "skill": name, "input": name, "expected": "ok"} | keys


def start(project, files=None, more=(), **keys):
    skills = {path: text for name in NAMES for path, text in skill(name).items()}
    return project.start(skills | cases(*map(tied, NAMES), *more) | (files or {}), **keys)


def planned(project):
    """The cases that run, and the number of spot checks."""
    [suite] = project.plan().report["suites"]
    return suite["cases"], len(suite["spot_checks"])


def agent(loads):
    """Each case loads its own skill and those in `loads`, and fails if one of them says so."""
    return behaviour(
        f"names = [text, *{loads!r}.get(text, [])]\n"
        "read = [f'.agents/skills/{name}/SKILL.md' for name in names]\n"
        "answer = 'forced' if any('force' in open(path).read() for path in read) else 'ok'\n"
        "result = {'skills': names, 'files_read': read}"
    )


@pytest.mark.parametrize(
    "header", ["metadata: {version: 1.0.1}\n", "version: 2\nlicense: MIT\n", "model: other\n"]
)
def test_a_field_that_no_other_trial_sees_counts_as_the_body(project, header):
    assert planned(start(project).write(skill("deploy", header=header))) == (["deploy"], 3)


@pytest.mark.parametrize(
    "change",
    [
        skill("deploy", header="always: true\n"),
        skill("new", header="always: true\n"),
        {".agents/skills/deploy/SKILL.md": None},
        {".agents/skills/deploy/SKILL.md": "---\nname: ship\ndescription: Helps.\n---\nSteps.\n"},
    ],
)
def test_an_unknown_field_a_removal_or_a_new_name_runs_everything(project, change):
    assert planned(start(project).write(change)) == (list(NAMES), 0)


def test_a_description_runs_its_skill_the_critical_cases_and_the_trigger_checks(project):
    more = [tied("video", id="c", critical=True), tied("video", id="t", checks={"skill_not_used": "plans"})]
    start(project, more=more).write(skill("deploy", description="Ships."))
    [suite] = project.plan().report["suites"]
    assert (suite["cases"], suite["calls"]) == (["deploy", "c", "t"], 4 + 10 + 4 + 3)


def test_a_skill_that_a_hook_names_runs_everything(project):
    start(project, {".claude/hooks/start": "cat .agents/skills/deploy/SKILL.md"})
    assert planned(project.write(skill("deploy", "New."))) == (list(NAMES), 0)


def test_a_longer_word_does_not_name_a_skill(project):
    start(project, {".claude/hooks/start": "curl /redeploy/1 /auto-deploy/2"})
    assert planned(project.write(skill("deploy", "New."))) == (["deploy"], len(NAMES) - 1)


def test_an_edited_case_file_runs_only_what_it_adds(project):
    start(project).write(cases(*map(tied, NAMES), tied("video", id="new")))
    assert planned(project) == (["new"], 0)


def test_an_accepted_edit_of_a_case_runs_that_case(project):
    start(project).write(cases(*map(tied, NAMES[:3]), tied("video", expected="other")))
    token = project.plan().report["accept_token"]
    assert project.plan("--accept", token).report["suites"][0]["cases"] == ["video"]


def test_cases_that_load_the_change_are_found_though_no_text_says_so(project):
    loads = {"plans": ["deploy"], "video": ["deploy"]}
    start(project, agent(loads)).write(skill("deploy", "Use force."))
    run = project.run().ends("fail", "regression", "score")
    regressed = {finding["case"] for finding in run.report["findings"] if finding["gate"] == "regression"}
    assert regressed >= {"plans", "deploy", "video"}


def test_a_spot_check_that_does_not_load_the_change_ends_there(project):
    start(project, agent({})).write(skill("deploy", "New."))
    report = project.run().ends("pass").report
    assert ([case["id"] for case in report["cases"]], report["agent_calls"]) == (["deploy"], 4 + 3)


def test_a_new_skill_that_takes_over_another_case_is_caught(project):
    steal = "import os\ntaken = text == 'video' and os.path.exists('.agents/skills/' + 'new')\n"
    result = "result = {'skills': ['new' if taken else text]}\nanswer = 'no' if taken else 'ok'"
    start(project, behaviour(steal + result)).write(skill("new", description="Use for any video."))
    assert project.run().ends("fail", "regression").finding("regression")["case"] == "video"


def manifest(**fields):
    return {MANIFEST: json.dumps(PLUGIN | fields)}


def test_a_manifests_version_and_description_run_nothing(project):
    start(project, manifest()).write(manifest(version="1.1.0", description="48 skills", keywords=["a"]))
    report = project.run().ends("pass").report
    assert (report["suites"], report["agent_calls"]) == ([], 0)


def test_a_guard_still_sees_a_manifests_version(project):
    start(project, manifest(), guards=[{"file": MANIFEST, "contains": "1.0.0"}])
    project.write(manifest(version="2.0.0")).run().ends("fail", "guard")
    assert project.write(manifest(description="More")).run().ends("pass").report["agent_calls"] == 0


@pytest.mark.parametrize("fields", [{"name": "other"}, {"skills": "./x"}, {"version": 2}, {"author": "Me"}])
def test_a_manifest_field_that_loads_or_breaks_something_runs_everything(project, fields):
    start(project, manifest(), paths=[".agents/**", MANIFEST])
    assert planned(project.write(manifest(**fields))) == (list(NAMES), 0)


@pytest.mark.parametrize(
    ("name", "body", "is_a_note"),
    [
        ("README.md", "Steps.", True),
        ("docs/why.md", "Steps.", True),
        ("CHANGELOG", "Steps.", True),
        ("README.md", "Read README.md if stuck.", False),
        ("docs/why.md", "More is in docs/.", False),
        ("references/api.md", "Steps.", False),
        ("helper.py", "Steps.", False),
    ],
)
def test_notes_that_nothing_loads_or_names_need_no_case(project, name, body, is_a_note):
    start(project, agent({}) | skill("deploy", body)).write({f".agents/skills/deploy/{name}": "text = 1"})
    assert project.run().gates == (set() if is_a_note else {"coverage"})


def test_a_case_that_memory_shows_to_load_the_change_runs(project):
    cache = "--cache", project.root / "cache"
    start(project, agent({"video": ["deploy"]})).run("--remember", *cache).ends("pass")
    project.write(skill("deploy", "Use force."))
    assert project.plan(*cache).report["suites"][0]["cases"] == ["deploy", "video"]
    run = project.run(*cache)
    assert [case["id"] for case in run.report["cases"] if case["status"] == "regressed"] == [
        "deploy",
        "video",
    ]


def test_memory_skips_a_case_without_a_trial_unless_the_list_of_skills_changed(project):
    cache = "--cache", project.root / "cache"
    start(project, agent({})).run("--remember", *cache).ends("pass")
    assert project.write(skill("deploy", "New.")).plan(*cache).report["suites"][0]["spot_checks"] == []
    [suite] = project.write(skill("deploy", description="Ships.")).plan(*cache).report["suites"]
    assert len(suite["spot_checks"]) == 3


def test_an_agent_that_opens_every_skill_and_reports_nothing_cannot_skip_a_case(project):
    run = start(project, behaviour("answer = 'ok'")).write(skill("deploy", "New.")).run().ends("pass")
    assert {case["id"] for case in run.report["cases"]} == set(NAMES)


def test_a_case_that_uses_a_file_of_another_skill_runs(project):
    table = ".agents/skills/deploy/references/table.md"
    source = (
        "import json, os\ntext = input()\n"
        "json.dump({'skills': [text]}, open(os.environ['AGENT_EVAL_RESULT'], 'w'))\n"
        f"print(open({table!r}).read() if text in ('video', 'deploy') else 'ok')"
    )
    run = start(project, {"agent.py": source, table: "ok"}).write({table: "no"}).run()
    assert {case["id"] for case in run.report["cases"] if case["status"] == "regressed"} == {
        "deploy",
        "video",
    }


@pytest.mark.parametrize(("change", "cases_run"), [({"body": "New."}, 1), ({"description": "Ships."}, 4)])
def test_trials_are_not_carried_over_a_merge_that_could_have_reached_them(project, change, cases_run):
    remember = "--remember", "--cache", project.root / "cache"
    start(project, agent({})).run(*remember).ends("pass")
    project.git("switch", "main")
    run = project.commit(skill("deploy", **change)).run(*remember, "--base", "main~", "--head", "main")
    assert run.ends("pass").report["agent_calls"] == 2 * cases_run
