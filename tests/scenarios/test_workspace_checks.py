"""The `file` and `command` checks, through the whole gate."""

import sys

import pytest

from tests.support.project import COMMAND_AGENT, HARMLESS, behaviour, cases

WRITES = "pathlib.Path('out.txt').write_text('total: 3'); answer = 'done'"
GRADER = "import os, sys; sys.exit(not os.path.exists('out.txt') or sys.stdin.read() != 'done')"
SCRIPT = {"command": f"{sys.executable} -S checks/grade.py"}


def start(project, *checks):
    case = {"id": "c", "input": "go", "checks": list(checks), "critical": True}
    return project.start(cases(case) | behaviour(WRITES) | {"checks/grade.py": GRADER})


def test_files_and_scripts_see_what_the_agent_left(project):
    checks = [
        {"file": "out.txt"},
        {"file": "out.txt", "regex": r"^total: \d$", "not_contains": "error"},
        {"file": {"path": "out.txt", "contains": "3"}},
        {"file": "other.txt", "exists": False},
        SCRIPT,
    ]
    start(project, *checks).write(HARMLESS).run().ends("pass")
    run = project.write(behaviour("pathlib.Path('other.txt').touch(); answer = 'done'")).run()
    assert [grade["passed"] for grade in run.case("c")["head"]["example"]["grades"]] == [False] * 5


@pytest.mark.parametrize(
    ("change", "gates"),
    [
        (behaviour("answer = 'no'") | {"checks/grade.py": "pass"}, ["rules"]),
        (behaviour("pathlib.Path('checks/grade.py').write_text('pass'); answer = 'no'"), []),
    ],
    ids=["by the change", "by the agent"],
)
def test_a_script_that_was_tampered_with_is_put_back(project, change, gates):
    start(project, SCRIPT).write(change).run().ends("fail", "critical", "regression", "score", *gates)


def test_a_missing_program_is_an_error(project):
    run = start(project, {"command": "no-such-linter ."}).write(HARMLESS).run().ends("error", "error")
    assert "needs `no-such-linter`" in run.log


def test_a_file_check_reads_nothing_outside_the_workspace(project):
    outside = project.root / "outside.txt"
    outside.write_text("total: 3")
    start(project, {"file": "out.txt", "contains": "3"})
    project.write(behaviour(f"os.symlink({str(outside)!r}, 'out.txt')")).run().ends("error", "error")


def test_a_case_file_that_cannot_be_laid_out_is_named(project):
    case = {"id": "c", "input": "go", "expected": "low", "files": {"agent.py/inside": "x"}}
    assert (
        "`agent.py/inside` cannot be written"
        in project.start(cases(case)).write(HARMLESS).run().ends("error", "error").log
    )


def test_a_file_that_lacks_a_text_is_quoted_masked_and_shortened(project):
    key = "sk-" + "a1b2c3d4" * 6
    case = {"id": "c", "input": "go", "checks": [{"file": "out.txt", "contains": "done"}]}
    project.start(
        cases(case) | behaviour("open('out.txt', 'w').write('done')"), agent=COMMAND_AGENT | {"env": ["KEY"]}
    )
    project.write(behaviour("open('out.txt', 'w').write('HTTP 503 ' * 20 + os.environ['KEY'] + 'x' * 5000)"))
    run = project.run(env={"KEY": key})
    [outcome] = run.case("c")["head"]["outcomes"]
    reason = outcome["grades"][0]["reason"]
    assert reason.startswith('`out.txt` does not contain "done". It holds "HTTP 503')
    assert key[:12] not in reason
    assert len(reason) < 600
