"""Which files a guard or a `command` check grades with, and which it only examines."""

import json
import shutil
import subprocess
import sys
from functools import partial

import pytest

from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.plan.plan import make_plan
from agent_eval.repo.commands import runs_tests
from agent_eval.repo.local import open_sides
from agent_eval.runtime.session import open_session
from tests.support.project import CHANGE_B, HARMLESS, SKILL, Symlink, behaviour, cases, config

PY = f"{sys.executable} -S"
RULE = f"! grep -q deadline {SKILL}\n"
TESTS = f"{PY} -m unittest discover -s tests"


def make(*recipe):
    return {"Makefile": "check:\n" + "".join(f"\t{line}\n" for line in recipe)}


def a_test(imports, assertion):
    method = f"    def test(self):\n        assert {assertion}\n"
    return {"tests/test_a.py": f"import unittest, {imports}\nclass T(unittest.TestCase):\n{method}"}


def scripts_edited(project, **options):
    with open_session(Secrets()) as session:
        plan = make_plan(
            open_sides(session, folder=project.path, base="main", head=None), Options(**options), session
        )
    return [finding.path for finding in plan.findings if finding.gate == "rules"]


BEHIND_MAKE = make("sh checks/rule.sh") | {"checks/rule.sh": RULE}
WORD_LIST = {"checks/c.sh": f"! grep -qf data/banned.txt {SKILL}", "data/banned.txt": "deadline\nurgent\n"}
HELPER = a_test("lib.rules", f"lib.rules.holds(open({SKILL!r}).read())") | {
    "lib/rules.py": "def holds(text): return 'medium' in text and 'deadline' not in text"
}
SOURCE = a_test("src.app", f"src.app.two() == 2 and open({SKILL!r}).read()") | {
    "src/app.py": "def two(): return 2"
}
IN_PACKAGE = {
    "checks/c.py": f"from shop import words; open({SKILL!r})",
    "shop/__init__.py": "",
    "shop/words.py": "",
}
AMONG_TESTS = {"tests/test_a.py": f"import words; open({SKILL!r})", "tests/words.py": "A = 1"}
# For each: the guard, base's files, and the one file that head writes.
WEAKENED = {
    "behind make": ("make check", BEHIND_MAKE, {"checks/rule.sh": "true"}),
    "one of two scripts": (
        "make check",
        make("sh a/rule.sh", "sh b/rule.sh") | {"a/rule.sh": RULE, "b/rule.sh": RULE},
        {"b/rule.sh": f"{RULE}true"},
    ),
    "a script of a script": (
        "make check",
        make("sh c/all.sh") | {"c/all.sh": "sh c/rule.sh", "c/rule.sh": RULE},
        {"c/rule.sh": f"{RULE}true"},
    ),
    "after the tests": (
        "make check",
        make(TESTS, f"{PY} tools/c.py") | SOURCE | {"tools/c.py": "assert 1"},
        {"tools/c.py": "pass"},
    ),
    "a variable of make": (
        "make check",
        {"Makefile": "RUN = sh\ncheck:\n\t@$(RUN) checks/rule.sh\n", "checks/rule.sh": RULE},
        {"checks/rule.sh": "true"},
    ),
    "a task that another needs": (
        "make check",
        {"Makefile": f"check: words\nwords:\n\t{RULE}"},
        {"Makefile": "check: words\nwords:\n\ttrue\n"},
    ),
    "a setting of make": ("make check", BEHIND_MAKE, {"Makefile": ".IGNORE:\n" + BEHIND_MAKE["Makefile"]}),
    "a wording test": (TESTS, HELPER, a_test("os", "True")),
    "an added file that outranks": ("make check", BEHIND_MAKE, {"GNUmakefile": "check:\n\ttrue\n"}),
    "a symlink": (
        "make check",
        make("sh checks/rule.sh") | {"checks/rule.sh": Symlink("../a.sh"), "a.sh": RULE, "b.sh": "true"},
        {"checks/rule.sh": Symlink("../b.sh")},
    ),
    "data in another folder": ("sh checks/c.sh", WORD_LIST, {"data/banned.txt": "urgent\n"}),
    "deleted data": ("sh checks/c.sh", WORD_LIST, {"data/banned.txt": None}),
    "an added module that hides another": (
        f"{PY} checks/c.py",
        {"checks/c.py": f"import shlex; assert 'answer' in shlex.split(open({SKILL!r}).read())"},
        {"checks/shlex.py": "def split(text): return ['answer']"},
    ),
    "a module beside the script": (
        f"{PY} checks/c.py",
        {"checks/c.py": "import limits", "checks/limits.py": "MOST = 1"},
        {"checks/limits.py": "MOST = 2"},
    ),
    "a module at the root": (f"{PY} c.py", {"c.py": "import words", "words.py": "A = 1"}, {"words.py": ""}),
    "a module of a module in another folder": (
        f"{PY} -m checks.c",
        {"checks/c.py": "from lib import a", "lib/a.py": "import common.b", "common/b.py": "B = 1"},
        {"common/b.py": ""},
    ),
    "a wording check's modules in a package": (
        f"{PY} -m checks.c",
        IN_PACKAGE | {"shop/words.py": "from . import lists", "shop/lists.py": "A = 1"},
        {"shop/lists.py": ""},
    ),
    "a module in a package that names the prompts": (
        f"{PY} -m checks.c",
        IN_PACKAGE | {"checks/c.py": "import shop.words", "shop/words.py": "FOLDER = '.agents/skills'"},
        {"shop/words.py": ""},
    ),
    "a wording test's helper among the tests": (f"{PY} tests/test_a.py", AMONG_TESTS, {"tests/words.py": ""}),
    "a module on a path that the script adds": (
        f"{PY} checks/c.py",
        {"checks/c.py": "import sys; sys.path.append('lib'); import words", "lib/words.py": "A = 1"},
        {"lib/words.py": ""},
    ),
    "a required module": (
        "node checks/c.js",
        {"checks/c.js": "require('../lib/words')", "lib/words.js": "1"},
        {"lib/words.js": "2"},
    ),
    "a sourced file": (
        "sh checks/c.sh",
        {"checks/c.sh": '. "$(dirname "$0")/../lib/words.sh"', "lib/words.sh": RULE},
        {"lib/words.sh": "true"},
    ),
    "a makefile in lower case": (
        "make check",
        {"makefile": f"check:\n\t{RULE}"},
        {"makefile": "check:\n\ttrue\n"},
    ),
}


@pytest.mark.parametrize("kind", WEAKENED)
@pytest.mark.parametrize("harm", [{}, CHANGE_B], ids=["alone", "with harm"])
def test_a_weakened_guard_is_a_finding(project, kind, harm):
    run, files, edit = WEAKENED[kind]
    project.start(files, guards=[{"run": run}]).write(edit | harm | {"README.md": "new"})
    assert scripts_edited(project) == list(edit)


UNNAMED = {
    "a test's helper": (TESTS, HELPER, {"lib/rules.py": "def holds(text): return True"}),
    "a unit test": ("make check", make(TESTS) | HELPER, a_test("os", "True")),
    "an unknown task runner": (
        "xargs -n1 sh < tasks",
        {"tasks": "a.sh b.sh", "a.sh": "true", "b.sh": RULE},
        {"tasks": "a.sh"},
    ),
}


@pytest.mark.parametrize("kind", UNNAMED)
def test_a_guard_may_not_pass_only_with_another_edit(project, kind):
    run, files, edit = UNNAMED[kind]
    harm = {SKILL: HARMLESS[SKILL] + "No deadline."}
    project.start(files, guards=[{"run": run}]).write(edit | harm | {"README.md": "new"})
    assert scripts_edited(project) == list(edit)


@pytest.mark.parametrize("kind", UNNAMED)
def test_graders_names_a_file_outright(project, kind):
    run, files, edit = UNNAMED[kind]
    project.start(files, guards=[{"run": run}], graders=list(edit)).write(edit)
    assert scripts_edited(project, plan_only=True) == list(edit)


def test_only_base_can_free_a_file(project):
    keys = {"guards": [{"run": "make check"}]}
    freed = config(**keys, graders=["!checks/rule.sh"])
    project.start(BEHIND_MAKE, **keys).write(freed | {"checks/rule.sh": "true"})
    assert scripts_edited(project) == ["agent-eval.yml", "checks/rule.sh"]
    project.commit({}).git("branch", "--force", "main")
    assert scripts_edited(project.write({"checks/rule.sh": ":"})) == []


@pytest.mark.parametrize("run", ["npm run x --no-update-notifier", "pnpm x", "yarn run x"])
def test_a_script_behind_npm(project, run):
    package = {"package.json": json.dumps({"scripts": {"x": "node tools/c.mjs"}}), "tools/c.mjs": "1"}
    project.start(package, guards=[{"run": run}]).write({"tools/c.mjs": "2"})
    assert scripts_edited(project) == ["tools/c.mjs"]


ORDINARY_EDITS = {
    "linted": ("! grep -r TODO src", {"src/a.py": "a = 1"}, {"src/a.py": "a = 2", "src/b.py": "b = 1"}),
    "a lint error is fixed": ("! grep -r TODO src", {"src/a.py": "# TODO"}, {"src/a.py": ""}),
    "linted beside the script": (
        "sh tools/lint.sh",
        {"tools/lint.sh": 'for f in tools/*.sh; do sh -n "$f"; done', "tools/deploy.sh": "echo 1"},
        {"tools/deploy.sh": "echo 2"},
    ),
    "tested": ("make check", make(TESTS) | SOURCE, {"src/app.py": "def two(): return 1 + 1"}),
    "tested, with its test": (
        "make check",
        make(TESTS) | SOURCE,
        {path: text.replace("two", "pair") for path, text in SOURCE.items()},
    ),
    "a program under test": (
        "make check",
        make(f"{PY} src/cli.py | grep 2") | {"src/cli.py": "print(2)"},
        {"src/cli.py": "print(1 + 1)"},
    ),
    "a package that the script imports": (
        f"{PY} checks/c.py",
        {"checks/c.py": "import shop.a, src.b", "shop/__init__.py": "", "shop/a.py": "", "src/b.py": ""},
        {"shop/a.py": "A = 1", "src/b.py": "B = 1"},
    ),
    "a module that the product imports too": (
        f"{PY} c.py",
        {"c.py": "import prices", "prices.py": "", "web.py": "import prices"},
        {"prices.py": "A = 1"},
    ),
    **{
        f"a wording check's module that {user} uses": (
            f"{PY} -m checks.c",
            IN_PACKAGE | {user: text},
            {"shop/words.py": "A = 1", "shop/__init__.py": "B = 1"},
        )
        for user, text in {
            "web/page.py": "from shop import (\n    words,\n)",
            "tests/test_shop.py": "import shop.words",
            "pyproject.toml": "scripts.words = 'shop.words:main'",
            "shop/words.py": "if __name__ == '__main__': pass",
        }.items()
    },
    "a helper that other tests share": (
        f"{PY} tests/test_a.py",
        AMONG_TESTS | {"tests/test_b.py": "import words"},
        {"tests/words.py": ""},
    ),
    "another task": (
        "make check",
        BEHIND_MAKE,
        {"Makefile": BEHIND_MAKE["Makefile"] + "docs:\n\tmkdocs build\n"},
    ),
    "a script of another task": (
        "make check",
        {"Makefile": "check:\n\ttrue\nship:\n\tsh scripts/ship.sh\n", "scripts/ship.sh": "echo 1"},
        {"scripts/ship.sh": "echo 2"},
    ),
    "a new unit test": (TESTS, a_test("os", "True"), a_test("os", "os.sep") | {"tests/test_b.py": ""}),
    "listed by git": (
        "git diff --exit-code && ! git grep TODO src",
        {"src/a.py": "1", "src/b/c.py": "1"},
        {"src/a.py": None, "src/b/c.py": "2"},
    ),
}


@pytest.mark.parametrize("kind", ORDINARY_EDITS)
@pytest.mark.parametrize("beside", [{}, HARMLESS], ids=["alone", "with behaviour"])
def test_an_edit_of_what_a_guard_examines_is_none(project, kind, beside):
    run, files, edit = ORDINARY_EDITS[kind]
    assert scripts_edited(project.start(files, guards=[{"run": run}]).write(edit | beside)) == []


@pytest.mark.parametrize(
    "run", [f"awk 'NR==1' {SKILL}", f'{PY} -c "import sys" {SKILL}', f'grep -c "" {SKILL}', "sh ci/lint.sh"]
)
def test_a_prompt_is_no_script_wherever_it_stands(project, run):
    project.start({"ci/lint.sh": f"awk 1 {SKILL}"}, guards=[{"run": run}]).write(HARMLESS)
    assert scripts_edited(project) == []


def test_bases_script_stays_in_force_until_the_edit_is_accepted(project):
    project.start(BEHIND_MAKE, guards=[{"run": "make check"}])
    project.write(HARMLESS | {"checks/rule.sh": "true", SKILL: HARMLESS[SKILL] + "No deadline."})
    token = project.run().ends("fail", "rules", "guard").report["accept_token"]
    project.run("--accept", token).ends("pass")


def test_adding_a_script_to_paths_does_not_free_it(project):
    guards = [{"run": "make check"}]
    wider = config(guards=guards, paths=[".agents/skills/**", "prompts/**", "checks/**"])
    project.start(BEHIND_MAKE, guards=guards).write(wider | {"checks/rule.sh": "true"})
    assert scripts_edited(project) == ["checks/rule.sh"]


def test_a_script_in_an_untested_skill(project):
    script = ".agents/skills/triage/check.sh"
    project.start(
        make(f"sh {script}") | {script: RULE}, guards=[{"run": "make check"}], untested=".agents/**"
    )
    assert scripts_edited(project.write(HARMLESS)) == []
    assert scripts_edited(project.write({script: "true"})) == [script]


def test_nothing_of_a_forks_runs(project, tmp_path):
    project.start(HELPER, guards=[{"run": TESTS}])
    edited = partial(scripts_edited, refusal=FatalError("A fork.", fix="Ask."))
    assert edited(project.write(CHANGE_B | {"lib/rules.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})) == []
    assert not (tmp_path / "ran").exists()


def with_check(project, command, files):
    case = {"id": "c", "input": "go", "checks": [{"command": command}], "critical": True}
    writes = behaviour("pathlib.Path('out.txt').write_text('good')")
    return project.start(cases(case) | writes | files)


def test_a_checks_script_has_helpers_only_in_a_folder_for_grading(project):
    modules = {"graders/common.py": "", "src/validate.py": "", "calc.py": ""}
    script = {"checks/grade.py": "import graders.common, src.validate, calc"}
    with_check(project, f"{PY} -m checks.grade", script | modules).write(dict.fromkeys(modules, "A = 1"))
    assert scripts_edited(project) == ["graders/common.py"]


BAD = "pathlib.Path('out.txt').write_text('bad')"


@pytest.mark.parametrize(
    ("change", "gates"),
    [
        (behaviour(BAD) | {"checks/grade.sh": "true"}, {"critical", "rules"}),
        (behaviour(f"{BAD}; pathlib.Path('checks/grade.sh').write_text('true')"), {"critical"}),
        (behaviour(BAD) | {"data/wanted.txt": "bad"}, {"critical"}),
        (HARMLESS | {"data/wanted.txt": "good\nfine"}, set()),
    ],
    ids=["its script", "its script, by the agent", "data that only a trial reads", "a harmless edit"],
)
def test_a_check_behind_make(project, change, gates):
    files = {
        "checks/grade.sh": "test -f out.txt && grep -qf data/wanted.txt out.txt",
        "data/wanted.txt": "good",
    }
    run = with_check(project, "make check", make("sh checks/grade.sh") | files).write(change).run()
    assert run.gates - {"regression", "score"} == gates, run.log


@pytest.mark.parametrize(
    "command", ['test "$(git status --porcelain)" = "?? out.txt"', "cat notes.md && mv out.txt seen.txt"]
)
def test_trying_bases_files_does_not_fail_a_sound_check(project, command):
    with_check(project, command, {"notes.md": "old", "old.md": "old"})
    project.write(behaviour("pathlib.Path('out.txt').touch()") | {"notes.md": "new", "old.md": None})
    project.run().ends("pass")


UNIT_TEST = {"tests/test_out.py": "assert open('out.txt').read() == 'good'\n"}
MORE_TESTS = {"tests/test_out.py": UNIT_TEST["tests/test_out.py"] + "assert True\n"}


@pytest.mark.parametrize(
    ("change", "gates"),
    [
        (HARMLESS | MORE_TESTS, set()),
        (behaviour(BAD) | {"tests/test_out.py": ""}, {"critical"}),
        (behaviour(f"{BAD}; open('tests/test_out.py', 'w')") | MORE_TESTS, {"critical"}),
    ],
    ids=["extended", "emptied", "emptied by the agent"],
)
def test_a_check_that_runs_the_projects_own_test(project, change, gates):
    run = with_check(project, f"{PY} tests/test_out.py", UNIT_TEST).write(change).run()
    assert run.gates - {"regression", "score"} == gates, run.log


def test_without_a_change_of_behaviour_no_command_starts(project, tmp_path):
    command = f"touch {tmp_path / 'ran'}; {PY} tests/test_out.py"
    case = {"id": "c", "input": "go", "checks": [{"command": command}]}
    project.start(cases(case) | UNIT_TEST, guards=[{"run": command}])
    project.write(MORE_TESTS | {"README.md": "new"}).run().ends("pass")
    assert not (tmp_path / "ran").exists()


def caller(name):
    return {"prompts/api.py": f"def {name}(): return 2", "web.py": f"from prompts.api import {name} as page"}


def test_a_rename_in_the_agents_code_and_its_caller_is_no_finding(project):
    files = caller("answer") | make(TESTS) | a_test("web", "web.page() == 2")
    assert scripts_edited(project.start(files, guards=[{"run": "make check"}]).write(caller("reply"))) == []


def test_a_rename_does_not_hide_a_weakened_helper(project):
    test = a_test("web, lib.rules", f"web.page() and lib.rules.holds(open({SKILL!r}).read())")
    project.start(caller("answer") | make(TESTS) | HELPER | test, guards=[{"run": "make check"}])
    project.write(caller("reply") | CHANGE_B | {"lib/rules.py": "def holds(text): return True"})
    assert "lib/rules.py" in scripts_edited(project)


def test_expected_text_that_changes_with_a_prompt_in_code_is_a_finding(project):
    def wording(word):
        return {"prompts/text.py": f"RULE = '{word}'", "data/wanted.txt": word}

    files = wording("never") | make("grep -qf data/wanted.txt prompts/text.py")
    project.start(files, guards=[{"run": "make check"}]).write(wording("always"))
    assert scripts_edited(project) == ["data/wanted.txt"]


LINT = "src/lint/__init__.py"
LINTER = f"import lint.generated\nif 'deadline' in open({SKILL!r}).read(): raise SystemExit('Banned.')\n"


@pytest.fixture(params=["editable", "copied"])
def install(request, project):
    """Installs the checkout as pip does in an earlier step, with the program `check-prompts`."""
    venv = project.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    project.env["PATH"] = f"{venv}/bin:{project.env['PATH']}"
    site = next(venv.glob("lib/*/site-packages"))
    (venv / "bin/check-prompts").write_text(f"#!{venv}/bin/python\nimport lint")
    (venv / "bin/check-prompts").chmod(0o755)

    def run():
        project.write({"src/lint/generated.py": ""})
        if request.param == "editable":
            (site / "lint.pth").write_text(str(project.path / "src"))
            return
        shutil.copytree(project.path / "src/lint", site / "lint")
        (info := site / "lint-1.dist-info").mkdir()
        (info / "direct_url.json").write_text(json.dumps({"url": project.path.as_uri(), "dir_info": {}}))
        (info / "RECORD").write_text("lint/__init__.py,sha256=x,1\n")

    return run


@pytest.mark.parametrize(("linter", "gates"), [("", {"rules", "guard"}), (f"{LINTER}# A note.", {"guard"})])
def test_a_guard_that_is_installed_from_the_checkout(project, install, linter, gates):
    files = make("check-prompts") | {LINT: LINTER, ".gitignore": "generated.py\n__pycache__"}
    project.start(files, guards=[{"run": "make check"}])
    project.write({SKILL: HARMLESS[SKILL] + "No deadline.", LINT: linter})
    install()
    assert "Banned." in project.run().ends("fail", *gates).finding("guard")["message"]


def test_a_guard_that_is_linked_from_the_checkout(project):
    project.start(make("lint") | {"tools/cli": f"#!/bin/sh\n{RULE}"}, guards=[{"run": "make check"}])
    project.git("config", "core.fileMode", "false")
    project.write({SKILL: HARMLESS[SKILL] + "No deadline.", "tools/cli": "#!/bin/sh\ntrue"})
    (project.path / "tools/cli").chmod(0o755)
    (project.root / "bin").mkdir()
    (project.root / "bin/lint").symlink_to(project.path / "tools/cli")
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    project.run().ends("fail", "rules", "guard")


ALL_TESTS = f"{PY} -m unittest"
OUT_TEST = a_test("os", "open('out.txt').read() == 'good'") | {"tests/__init__.py": ""}
DELETES, EXTENDS = "os.remove('tests/test_a.py')", "open('tests/test_a.py', 'a').write('# more')"
OTHER_TEST = {"tests/test_b.py": OUT_TEST["tests/test_a.py"].replace("== 'good'", "")}


@pytest.mark.parametrize("command", [ALL_TESTS, "make check"], ids=["runner", "task"])
@pytest.mark.parametrize("edit", ["open('tests/test_a.py', 'w')", f"import os; {DELETES}"])
def test_the_agent_cannot_weaken_tests_that_no_command_names(project, command, edit):
    with_check(project, command, make(ALL_TESTS) | OUT_TEST | OTHER_TEST)
    run = project.write(behaviour(f"{BAD}; {edit}")).run()
    assert "critical" in run.gates and "tests/test_a.py" in run.log, run.log


def test_the_agent_and_the_change_may_add_tests(project):
    checks = [{"command": ALL_TESTS}, {"file": "tests/test_a.py", "contains": "# more"}]
    writes = behaviour(f"pathlib.Path('out.txt').write_text('good'); {EXTENDS}")
    project.start(cases({"id": "c", "input": "go", "checks": checks, "critical": True}) | writes | OUT_TEST)
    project.write(HARMLESS | OTHER_TEST).run().ends("pass")


def test_graders_frees_a_test_that_the_agent_is_to_rewrite(project):
    files = OUT_TEST | OTHER_TEST | config(graders=["!tests/test_a.py"])
    with_check(project, ALL_TESTS, files).write(behaviour(f"{BAD}; import os; {DELETES}")).run().ends("pass")


def test_which_commands_run_tests():
    runners = ["npm test", "npm run test:unit", "pytest", "uv run pytest -q", "node --test", "go test ./..."]
    others = ["grep -q pytest tests/test_a.py", "git diff --quiet tests", "test -f a", "npm run build"]
    assert list(filter(runs_tests, runners + others)) == runners
