"""No behaviour change goes unevaluated."""

import json

import pytest

from tests.support.project import CHANGE_B, CRITICAL, HARMLESS, SKILL, Symlink, behaviour, cases, skill

OTHER = ".agents/skills/deploy/SKILL.md"
NOTES = ".agents/skills/triage/references/notes.md"
OTHER_EDITED = {OTHER: skill("Skip the tests.", "deploy")}


def reporting(**result):
    return behaviour(f"result = {result!r}") | {OTHER: skill("Deploy.", "deploy"), NOTES: "old"}


def coverage(run):
    return {file["path"]: file["coverage"] for file in run.report["files"]}


def test_known_agent_files_count_wherever_they_are(project):
    names = [
        "web/CLAUDE.md",
        ".github/prompts/a.md",
        "x/.cursor/rules/a.mdc",
        ".clinerules",
        "kit/a/run.py",
        "p/bin/t",
    ]
    project.start({"kit/a/SKILL.md": skill(), "p/.claude-plugin/plugin.json": "{}"})
    run = project.write(dict.fromkeys([*names, "kit/b.py", "p/README.md", "docs/claude.md"], "new")).plan()
    assert {finding["path"] for finding in run.ends("fail", "coverage").report["findings"]} == set(names)


def test_an_edit_behind_a_symlinked_folder(project):
    real = "skills/triage/SKILL.md"
    project.start({SKILL: None, real: skill(), ".agents/skills": Symlink("../skills")}).write(
        {real: CHANGE_B[SKILL]}
    )
    run = project.run().ends("fail", "critical", "regression")
    assert run.report["changed"] == [real] == [run.finding("critical")["path"]]


def test_pointing_a_link_elsewhere(project):
    skills = {"good/triage/SKILL.md": skill(), "bad/triage/SKILL.md": CHANGE_B[SKILL], SKILL: None}
    project.start(skills | {".agents/skills": Symlink("../hop"), "hop": Symlink("good")}).write(
        {"hop": Symlink("bad")}
    )
    assert project.run().ends("fail", "critical", "regression").report["changed"] == ["hop"]


def test_imports_are_followed_but_not_prose_or_code(project):
    text = "See @../docs/a.md, docs/prose.md, `@../docs/span.md`, me@../docs/mail.md\n"
    text += "```\n@../docs/fence.md\n```\n"
    text += "詳細は@../docs/ja.mdを参照\n"
    docs = {f"docs/{name}.md": "" for name in ("a", "deep/b", "prose", "span", "mail", "fence", "ja")}
    project.start(docs | {"prompts/main.md": text, "docs/a.md": "@deep/b.md @a.md"})
    project.write({path: "@deep/b.md new" if path == "docs/a.md" else "new" for path in docs})
    files = {file["path"]: file["why"] for file in project.plan().report["files"] if file["behaviour"]}
    assert files == {
        "docs/a.md": "imported by `prompts/main.md`",
        "docs/deep/b.md": "imported by `docs/a.md`",
        "docs/ja.md": "imported by `prompts/main.md`",
    }


def test_scripts_and_files_that_settings_name(project):
    hook = {"hooks": [{"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/bin/hook.sh'}]}
    settings = {
        ".claude/settings.json": json.dumps({"hooks": {"PreToolUse": [hook]}}),
        ".mcp.json": json.dumps({"mcpServers": {"a": {"command": "node", "args": ["bin/server.js"]}}}),
        ".codex/config.toml": '[mcp_servers.b]\ncommand = "python"\nargs = ["-m", "bin.tool"]\n',
        "opencode.jsonc": '{"instructions": ["guides/*.md",] /* all */}',
        ".aider.conf.yml": "read: CONVENTIONS.md",
    }
    named = ["CONVENTIONS.md", "bin/hook.sh", "bin/server.js", "bin/tool.py", "guides/a.md"]
    project.start(settings | dict.fromkeys(named, "")).write(dict.fromkeys([*named, "bin/other.sh"], "new"))
    assert project.plan().ends("fail", "coverage").report["changed"] == named


def test_a_skill_must_be_loaded(project):
    project.start(reporting(skills=["triage"])).write(HARMLESS | OTHER_EDITED | {NOTES: "new"})
    run = project.run().ends("fail", "coverage")
    assert coverage(run) == {SKILL: "evaluated", OTHER: "missing", NOTES: "evaluated"}
    project.run("--accept", run.report["accept_token"]).ends("pass")


def test_a_file_must_be_read(project):
    project.start(reporting(files_read=[f"./{SKILL}"])).write(HARMLESS | {NOTES: "new"})
    assert coverage(project.run().ends("fail", "coverage")) == {SKILL: "evaluated", NOTES: "missing"}


def test_an_agent_that_reports_nothing_is_observed(project):
    assert coverage(project.start().write(HARMLESS).run().ends("pass")) == {SKILL: "evaluated"}


def test_an_lfs_pointer_is_not_the_file(project):
    project.start().write({"prompts/big.md": "version https://git-lfs.github.com/spec/v1\n"}).plan().ends(
        "fail", "coverage"
    )


def test_untested_files_need_no_coverage_but_still_meet_the_cases(project):
    project.start(reporting(skills=[]), untested=[".agents/**", "GEMINI.md"]).write(
        OTHER_EDITED | {"GEMINI.md": ""}
    )
    assert "not evaluated" in project.run().ends("pass").log
    project.write(CHANGE_B).run().ends("fail", "critical", "regression")


TIED = cases(
    CRITICAL | {"skill": "triage"},
    *(
        {"id": name, "input": "x", "expected": "low"} | tie
        for name, tie in {
            "untied": {},
            "triage": {"skill": "triage"},
            "deploy": {"skill": "deploy"},
            "tone": {"paths": "prompts/tone.md"},
            "typo": {"skill": "depoly"},
        }.items()
    ),
)


@pytest.mark.parametrize(
    ("change", "resting"),
    [
        (OTHER_EDITED, ["triage", "tone"]),
        ({NOTES: "new"}, ["deploy", "tone"]),
        ({"prompts/tone.md": "new"}, ["triage", "deploy"]),
        ({OTHER: skill("Deploy.", "deploy").replace("Rates risk", "Use always")}, ["triage", "tone"]),
        ({".agents/skills/new/SKILL.md": skill(name="new")}, ["triage", "deploy", "tone"]),
        (OTHER_EDITED | {"prompts/other.md": "new"}, []),
    ],
)
def test_cases_tied_to_other_things_rest(project, change, resting):
    project.start(reporting() | TIED | {"prompts/tone.md": ""}).write(change)
    assert project.plan().report["suites"][0]["resting"] == resting


def test_a_change_for_which_every_case_rests_is_not_green(project):
    tied = cases({"id": "a", "input": "x", "expected": "low", "skill": "triage"})
    run = project.start(reporting(skills=["triage"]) | tied).write(OTHER_EDITED).run()
    assert run.ends("fail", "coverage").report["agent_calls"] == 1, "only the spot check runs"


def test_an_error_that_was_redrawn_does_not_excuse_a_file_that_no_trial_loaded(project, tmp_path):
    mark = str(tmp_path / "crashed")
    once = f"if 'Skip' in open({OTHER!r}).read() and not os.path.exists({mark!r}):"
    agent = f"result = {{'skills': ['triage']}}\n{once}\n open({mark!r}, 'w'); sys.exit(1)"
    project.start(reporting() | behaviour(agent), concurrency=1).write(OTHER_EDITED)
    run = project.run().ends("fail", "coverage")
    assert sum(case["head"]["redrawn"] for case in run.report["cases"]) == 1
    assert coverage(run) == {OTHER: "missing"}


def test_a_head_that_always_errors_leaves_coverage_unknown(project):
    agent = f"result = {{'skills': ['triage']}}\nif 'Skip' in open({OTHER!r}).read(): sys.exit(1)"
    run = project.start(reporting() | behaviour(agent)).write(OTHER_EDITED).run().ends("error", "error")
    assert coverage(run) == {OTHER: "unknown"}
