"""The load test where its program is missing. The real programs are in `tests/programs`."""

import shutil

from tests.support.project import HARMLESS, skill

OWN = ".claude/skills/triage/SKILL.md"


def notes(result):
    return " ".join(note for note in result.report["notes"] if "load test" in note)


def test_without_node_it_says_what_was_not_tested(project, tmp_path):
    project.start({OWN: skill()}, agent={"type": "claude-code"}, untested=[".claude/**"])
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    said = notes(project.write({OWN: skill("New.")}).run(env={"PATH": str(tmp_path / "bin")}).ends("pass"))
    assert OWN in said and "Node.js" in said


def test_an_own_agents_run_installs_no_program(project):
    project.start({OWN: skill(), "AGENTS.md": "Be brief.\n"}, untested=[".claude/**"])
    assert not notes(project.write(HARMLESS).run().ends("pass"))
    assert "not installed" in notes(project.write({OWN: skill("New.")}).run().ends("pass"))
    assert not (project.root / "home/.cache/agent-eval").exists()
