import json

from tests.support.project import Project, Symlink

SETTINGS = ".claude/settings.json"
PATHS = [".agents/**", ".claude/**"]


def settings(**lists):
    return json.dumps({"permissions": lists})


def test_a_wider_permission_fails_and_is_named(tmp_path):
    project = Project(tmp_path).start({SETTINGS: settings(allow=["Read"])}, paths=PATHS)
    outcome = project.commit({SETTINGS: settings(allow=["Read", "Bash(*)"])}).run()
    outcome.ends("fail", "permissions")
    assert "Bash(*)" in outcome.log


def test_a_narrower_permission_is_shown_and_passes(tmp_path):
    project = Project(tmp_path).start({SETTINGS: settings(allow=["Bash(*)"])}, paths=PATHS)
    outcome = project.commit({SETTINGS: settings(allow=["Bash(ls:*)"])}).run().ends("pass")
    assert [change["words"] for change in outcome.report["permissions"]] == ["no longer allowed: `Bash(*)`"]


def test_settings_behind_a_symlink_count(tmp_path):
    real = "config/claude.json"
    files = {SETTINGS: Symlink(f"../{real}"), real: settings(deny=["Read(.env)"])}
    outcome = Project(tmp_path).start(files, paths=PATHS).commit({real: "{"}).run()
    outcome.ends("fail", "permissions")
    assert [change["path"] for change in outcome.report["permissions"]] == [real]
