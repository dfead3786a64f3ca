"""Finding the change, in real repositories."""

import pytest

from tests.support.project import CHANGE_B, HARMLESS, SKILL, Project, config, skill


def changed(project, *args, **how):
    return project.plan(*args, **how).report["changed"]


def test_the_checkout_is_left_as_found(project):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in project.path.rglob("*")}

    project.start().write(CHANGE_B | {"prompts/untracked.md": "new"})
    before = snapshot()
    assert project.run().report["changed"] == [SKILL, "prompts/untracked.md"]
    assert snapshot() == before and not list(project.temp.iterdir())


def test_what_main_gained_since_is_no_part_of_the_change(project):
    project.start().commit({"README.md": "new"}).git("switch", "main")
    project.commit(HARMLESS)
    assert changed(project, "--head", "change") == []


@pytest.mark.parametrize("name", ["prompts/日本 語.md", "prompts/a\nb/c.md", 'prompts/"-x".md'])
def test_any_file_name(project, name):
    assert project.start().commit({name: "new"}).run().ends("pass").report["changed"] == [name]


def test_a_name_that_is_not_utf_8(project):
    assert len(project.start().commit({"prompts/\udce9.md": "new"}).run().ends("pass").report["changed"]) == 1


def test_both_ends_of_a_rename_and_a_mode(project):
    project.start({"prompts/a.md": "text", "prompts/run.sh": ""})
    project.write({"prompts/a.md": None, "prompts/b.md": "text"})
    (project.path / "prompts/run.sh").chmod(0o755)
    assert changed(project) == ["prompts/a.md", "prompts/b.md", "prompts/run.sh"]


def test_export_ignore_hides_nothing(project):
    project.start({".gitattributes": ".agents export-ignore\n"}).commit(HARMLESS).run().ends("pass")


def test_files_that_the_config_names_count_without_being_listed(project):
    project.start({"notes.md": "a", "check.sh": ""}, guards=[{"file": "notes.md", "contains": "a"}])
    project.write({"notes.md": "ab", "agent.py": "", "check.sh": "changed"})
    assert changed(project) == ["agent.py", "notes.md"]


def test_ignore_wins(project):
    project.start(ignore="*.txt").write({"prompts/a.txt": "", ".claude/a.txt": ""})
    report = project.plan().ends("pass").report
    assert {file["why"] for file in report["files"]} == {"ignored by `*.txt`"}


def test_from_a_subfolder_with_a_config_of_another_name(project):
    project.start({"agent-eval.yml": None, "ci/gate.yml": config()["agent-eval.yml"]}).write(HARMLESS)
    assert changed(project, "--config", "gate.yml", cwd=project.path / "ci") == [SKILL]


@pytest.fixture
def with_submodule(project, tmp_path):
    kit = Project(tmp_path / "kit").commit({"triage/SKILL.md": skill()})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", kit.path, ".agents/skills")
    project.start({SKILL: skill()}).write(CHANGE_B)
    project.git("commit", "--all", "--message=Add an exception", cwd=project.path / ".agents/skills")
    return project.commit()


def test_a_submodules_files_are_evaluated(with_submodule):
    assert with_submodule.run().ends("fail", "critical", "regression").report["changed"] == [
        ".agents/skills",
        SKILL,
    ]


def test_a_submodule_that_is_not_at_hand_is_not_green(with_submodule, tmp_path):
    with_submodule.git("clone", with_submodule.path, tmp_path / "clone")
    run = with_submodule.plan("--base", "origin/main", cwd=tmp_path / "clone").ends("fail", "coverage")
    assert run.finding("coverage")["path"] == ".agents/skills"
