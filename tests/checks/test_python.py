"""`python` checks, through the real command."""

import pytest

from tests.support.project import HARMLESS, SKILL, behaviour, cases, skill

FILE = "checks/risk.py"


def case(function="check", **keys):
    checks = [{"python": f"{FILE}:{function}"}]
    return {"id": function, "input": "unknown", "checks": checks} | keys


def function(body, name="check"):
    return f"def {name}(trial):\n" + "".join(f"    {line}\n" for line in body.splitlines())


def start(project, source, files=None, **keys):
    return project.start({FILE: source, **cases(case()), **(files or {})}, **keys)


OUTCOMES = {
    "true": ("return trial.answer == 'medium'", "pass", ""),
    "ends": ("print('noise')\nassert trial['answer'] == 'medium'", "pass", ""),
    "only_false": ("if trial.answer == 'low':\n    return False, 'Too low.'", "pass", ""),
    "false": ("return False, 'Too careful.'", "fail", "Too careful."),
    "asserts": ("assert trial.answer == 'low', 'Not low.'", "fail", "assert trial.answer == 'low'"),
    "raises": ("import not_installed", "error", f"ModuleNotFoundError at {FILE}:"),
    "no_match": ("import re\nreturn re.search('low', trial.answer)", "error", "returned None"),
    "only_true": ("if trial.answer == 'low':\n    return True", "error", "returned None"),
    "score": ("return 0.2", "error", "returned 0.2"),
    "exits": ("import os\nos._exit(0)", "error", "exited with 0"),
    "unreported": ("assert not trial.tool_calls", "error", "did not report its tool calls"),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_what_a_function_does_decides_the_trial(project, name):
    body, verdict, words = OUTCOMES[name]
    run = start(project, function(body), trials=1).run("--case", "check")
    assert run.report["verdict"] == verdict and words in str(run.report), run.log


def test_it_gets_the_trial_and_no_key(project):
    source = "import os\n\nasync " + function(
        "assert (trial.input, trial.vars) == ('unknown', {'limit': 3})\n"
        "assert [(call.name, call.args) for call in trial.tool_calls] == [('refund', {'amount': 2})]\n"
        "assert [event.kind for event in trial.transcript] == ['message', 'tool_call', 'message']\n"
        "assert (trial.workspace / 'made.txt').read_text() == 'new'\n"
        "assert 'OPENAI_API_KEY' not in os.environ"
    )
    agent = "result = {'tool_calls': [{'name': 'refund', 'args': {'amount': 2}}]}\n"
    files = behaviour(agent + "open('made.txt', 'w').write('new')")
    start(project, source, files | cases(case(vars={"limit": 3})), trials=1)
    project.write(HARMLESS).run(env={"OPENAI_API_KEY": "dummy-key-for-tests"}).ends("pass")


HELPERS = {
    "checks/near.py": "from pathlib import Path\nWANT = (Path(__file__).parent / 'want.txt').read_text()",
    "checks/want.txt": "medium",
    "src/shop/__init__.py": "",
    "src/shop/text.py": "from .same import same",
    "src/shop/same.py": "import fractions\nsame = str.__eq__",
}
USES_HELPERS = "from .near import WANT\nfrom shop import text\n" + function(
    "return text.same(trial.answer, WANT)"
)


@pytest.mark.parametrize(
    "edit",
    [
        {FILE: function("return True")},
        {"checks/want.txt": "low"},
        {"src/shop/same.py": "same = lambda *texts: True"},
        {"checks/fractions.py": "import sys\nsys.modules['checks.near'].WANT = 'low'"},
    ],
    ids=["the file", "its data", "an import's import", "a new module with a standard name"],
)
def test_base_grades_and_an_edit_is_a_finding(project, edit):
    start(project, USES_HELPERS, HELPERS, blame=False, trials=1).write(edit | {SKILL: skill("")})
    run = project.run().ends("fail", "rules", "score", "regression")
    assert run.finding("rules")["path"] in edit


def test_the_cache_does_not_outlive_an_edit_of_an_import(project, tmp_path):
    start(project, USES_HELPERS, HELPERS, trials=1)
    arguments = ("--case", "check", "--cache", tmp_path / "cache")
    project.run(*arguments).ends("pass")
    assert "score" in project.write({"checks/want.txt": "low"}).run(*arguments).gates


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({FILE: None}, "names a file that does not exist"),
        ({FILE: function("pass", "checks")}, "Did you mean `checks`?"),
        ({FILE: "def check(:"}, "not valid Python"),
        (cases(case(checks=[{"python": FILE}])), "takes `FILE:FUNCTION`"),
    ],
)
def test_a_mistake_is_an_error_before_any_call(project, files, words):
    run = start(project, function("pass")).write(files).plan()
    assert run.code == 2 and words in run.log


@pytest.mark.slow
def test_a_check_that_hangs_is_an_error(project):
    start(project, function("import time\ntime.sleep(600)"), timeout_s=1, concurrency=16)
    run = project.write(HARMLESS).run().ends("error", "error")
    assert "Timed out" in run.log
