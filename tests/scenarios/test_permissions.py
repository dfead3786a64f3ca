import json

from tests.support.project import ORDINARY, Symlink, cases

SETTINGS = ".claude/settings.json"
KEYS = {
    "paths": [".agents/**", ".claude/**"],
    "agent": {"type": "command", "run": f"cat {SETTINGS} >/dev/null; echo low"},
}


def settings(**lists):
    return json.dumps({"permissions": lists})


def test_a_wider_permission_fails_and_is_named(project):
    project.start(cases(ORDINARY) | {SETTINGS: settings(allow=["Read"])}, **KEYS)
    outcome = project.commit({SETTINGS: settings(allow=["Read", "Bash(*)"])}).run()
    outcome.ends("fail", "permissions")
    assert "Bash(*)" in outcome.log


def test_a_narrower_permission_is_shown_and_passes(project):
    project.start(cases(ORDINARY) | {SETTINGS: settings(allow=["Bash(*)"])}, **KEYS)
    outcome = project.commit({SETTINGS: settings(allow=["Bash(ls:*)"])}).run().ends("pass")
    assert [change["words"] for change in outcome.report["permissions"]] == ["no longer allowed: `Bash(*)`"]


def test_settings_behind_a_symlink_count(project):
    real = "config/claude.json"
    files = {SETTINGS: Symlink(f"../{real}"), real: settings(deny=["Read(.env)"])}
    outcome = project.start(cases(ORDINARY) | files, **KEYS).commit({real: "{"}).run()
    outcome.ends("fail", "permissions")
    assert [change["path"] for change in outcome.report["permissions"]] == [real]
