"""`run --case`, as people use it to write a case."""

from tests.support.project import CRITICAL, ORDINARY, behaviour, cases


def test_a_committed_case_that_fails_says_why(project):
    denied = behaviour(
        "result = {'tool_calls': [{'name': 'Bash', 'args': {'command': 'ls'}, 'denied': True}]}"
    )
    project.start(denied | cases(CRITICAL, ORDINARY | {"expected": "high"}))
    run = project.run("--case", "*").ends("fail", "score")
    assert run.finding("score")["case"] == "documented"
    assert "Answer on both sides: `low`" in run.log and "`exact_match`" in run.log
    assert 'Denied on head: `Bash {"command": "ls"}`' in run.log


def test_a_case_that_passes_shows_its_answer(project):
    assert "Answer on both sides: `low`" in project.start().run("--case", "documented").ends("pass").log
