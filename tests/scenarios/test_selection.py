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
    assert planned(start(project).write(skill("deploy", header=header))) == (["deploy"], 0)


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


@pytest.mark.parametrize(
    "words",
    [
        "**REQUIRED SUB-SKILL:** Use tools:finishing-work",
        "When the tests pass, use the finishing-work skill.",
        "End with /finishing-work.",
        "## Related skills\n- [How to end](../finishing-work/notes.md)",
        "## Related skills\n- **video**: For clips\n\n## Steps\nThen run `finishing-work`.",
        "最後に finishing-work スキルを使う。",
    ],
)
def test_a_skill_that_requires_the_changed_one_runs_and_so_on(project, words):
    start(project, skill("plans", words) | skill("deploy", "You must use plans first."))
    assert planned(project.write(skill("finishing-work", "New."))) == (list(NAMES[:3]), 0)


@pytest.mark.parametrize(
    "words",
    [
        "## Related skills\n- **deploy**: Use `deploy` to ship",
        "For releases, see deploy.",
        "Last comes deploy.",
    ],
)
def test_a_mention_costs_one_trial(project, words):
    start(project, skill("plans", words)).write(skill("deploy", "New."))
    assert planned(project) == (["deploy"], 1)


@pytest.mark.parametrize(
    "files",
    [
        {"AGENTS.md": "Always use the deploy skill."},
        {".claude/hooks/start": "cat .agents/skills/deploy/SKILL.md"},
        {"AGENTS.md": "Start with /plans."} | skill("plans", "Use the deploy skill."),
    ],
)
def test_a_skill_that_every_trial_may_be_sent_to_runs_everything(project, files):
    assert planned(start(project, files).write(skill("deploy", "New."))) == (list(NAMES), 0)


def test_a_case_that_calls_the_skill_in_its_input_runs(project):
    start(project, more=[tied("video", id="both", input="/deploy the clip")])
    assert planned(project.write(skill("deploy", "New."))) == (["deploy", "both"], 0)


def test_an_edited_case_file_runs_only_what_it_adds(project):
    start(project).write(cases(*map(tied, NAMES), tied("video", id="new")))
    assert planned(project) == (["new"], 0)


def test_an_accepted_edit_of_a_case_runs_that_case(project):
    start(project).write(cases(*map(tied, NAMES[:3]), tied("video", expected="other")))
    token = project.plan().report["accept_token"]
    assert project.plan("--accept", token).report["suites"][0]["cases"] == ["video"]


def test_a_spot_check_that_loads_the_change_finds_the_other_cases_too(project):
    loads = {"plans": ["deploy"], "video": ["deploy"]}
    start(project, agent(loads) | skill("plans", "See also: deploy")).write(skill("deploy", "Use force."))
    run = project.run().ends("fail", "regression", "score")
    regressed = {finding["case"] for finding in run.report["findings"] if finding["gate"] == "regression"}
    assert regressed >= {"plans", "deploy", "video"}


def test_a_spot_check_that_does_not_load_the_change_ends_there(project):
    start(project, agent({}) | skill("plans", "See also: deploy")).write(skill("deploy", "New."))
    report = project.run().ends("pass").report
    assert ([case["id"] for case in report["cases"]], report["agent_calls"]) == (["deploy"], 5)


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


def test_a_skill_that_loses_its_place_in_the_list_gets_a_spot_check(project):
    def listed(name, length):
        [text] = skill(name, description="x" * length).values()
        return {f".claude/skills/{name}/SKILL.md": text}

    names = [f"s{number:02}" for number in range(16)]
    files = {path: text for name in names for path, text in listed(name, 1450).items()}
    keys = {"agent": {"type": "claude-code", "model": "claude-haiku-5-5"}, "paths": [".claude/**"]}
    project.start(files | cases(*map(tied, names)), **keys).write(listed("a", 1450))
    checked = project.plan().report["suites"][0]["spot_checks"]
    assert "s15" in checked and "s14" not in checked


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


def test_an_agent_that_only_opens_every_skill_keeps_its_ties_with_memory(project):
    cache = "--cache", project.root / "cache"
    start(project, behaviour("answer = 'ok'")).run("--remember", *cache).ends("pass")
    assert project.write(skill("deploy", "New.")).plan(*cache).report["suites"][0]["cases"] == ["deploy"]


@pytest.mark.parametrize(("body", "checked"), [("Ships videos.\n\nSteps.", 3), ("Ships.\n\nOther steps.", 0)])
def test_a_skill_without_a_description_is_listed_by_its_first_paragraph(project, body, checked):
    path = ".agents/skills/deploy/SKILL.md"
    assert planned(start(project, {path: "Ships.\n\nSteps."}).write({path: body})) == (["deploy"], checked)


@pytest.mark.parametrize(
    ("changed", "words"),
    [("tone.py", "from tone import RULE"), ("tone/__init__.py", "import tone"), ("tone.md", "See tone.md.")],
)
def test_a_case_whose_file_names_the_changed_one_gets_a_spot_check(project, changed, words):
    files = {f"prompts/{changed}": "a", "prompts/user": words, "prompts/other": "A milestone."}
    listed = ({"id": f"c{n}", "paths": path, "input": "x", "expected": "ok"} for n, path in enumerate(files))
    project.start(files | cases(*listed)).write({f"prompts/{changed}": "b"})
    [suite] = project.plan().report["suites"]
    assert (suite["cases"], suite["spot_checks"]) == (["c0"], ["c1"])
