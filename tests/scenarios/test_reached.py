"""What a `command` agent really read and ran decides coverage."""

import json
import subprocess
import sys

import pytest

from tests.support.project import cases, config

PY = sys.executable
CASE = cases({"id": "refund", "input": "refund?", "expected": "no", "critical": True})
GOOD, BAD, STILL_GOOD = ({"src/bot.py": f"print({text})\n"} for text in ("'no'", "'yes'", '"no"'))
SITE = "$(python -c 'import site; print(site.getsitepackages()[0])')"


def start(project, files, run, setup=None, **keys):
    agent = {"type": "command", "run": run} | ({"setup": setup} if setup else {})
    keys = {"paths": ["src/**"], "agent": agent, "blame": False} | keys
    project.commit(files | CASE | config(**keys)).git("switch", "--create", "change")
    return project


@pytest.fixture
def shared_site(project):
    venv = project.root / "venv"
    subprocess.run([PY, "-m", "venv", "--without-pip", venv], check=True)
    project.env["PATH"] = f"{venv}/bin:{project.env['PATH']}"
    return next(venv.glob("lib/*/site-packages"))


def test_an_editable_install_of_the_checkout_is_named(project, shared_site):
    (shared_site / "bot.pth").write_text(str(project.path / "src"))
    run = start(project, GOOD, "python -m bot").write(STILL_GOOD).run().ends("fail", "coverage")
    assert "editable install" in run.finding("coverage")["fix"]


def test_each_side_installs_for_itself_and_sees_the_shared_packages(project, shared_site):
    (shared_site / "library.py").touch()
    (shared_site / "checkout.pth").write_text(str(project.path / "src"))
    start(project, GOOD, "python -c 'import library, bot'", f"cp src/bot.py {SITE}")
    project.write(BAD).run().ends("fail", "critical", "regression", "score")
    assert not (shared_site / "bot.py").exists()


def test_an_install_outside_the_workspace_is_an_error(project, shared_site):
    start(project, GOOD, "python -m bot", f"cp src/bot.py {shared_site}/").write(STILL_GOOD)
    assert "outside its workspace" in project.run().ends("error", "error").finding("error")["message"]


def test_a_script_that_installs_elsewhere_covers_nothing(project):
    files = GOOD | {
        "install.sh": f"cat src/bot.py > {project.root}/bot$$; mv {project.root}/bot$$ {project.root}/b"
    }
    start(project, files, f"{PY} {project.root}/b", "sh install.sh")
    run = project.write({"src/bot.py": GOOD["src/bot.py"] + "\nLIMIT = 2\n"}).run()
    assert "no trial used" in run.ends("fail", "coverage").finding("coverage")["message"]


def test_a_file_that_setup_builds_from_is_evaluated(project):
    start(project, GOOD | {"README.md": ""}, f"{PY} built", "grep -r x .; cat src/* > built")
    project.write(STILL_GOOD).run().ends("pass")


@pytest.mark.parametrize(
    ("setup", "run"),
    [("pwd > where", "cd $(cat where)"), ('ln -s "$PWD" "$HOME/link"', "cd ~/link")],
)
def test_a_path_that_setup_stored_leads_to_the_trials_own_copy(project, setup, run):
    script = f"{run}; cat src/a >/dev/null; test -e mark && echo leaked || echo no; touch mark; rm -f where"
    start(project, {"src/a": "1"}, script, setup, concurrency=1).write({"src/a": "2"}).run().ends("pass")


def test_a_stored_path_that_cannot_be_rewritten_is_an_error(project):
    start(project, {"src/a": "1"}, "touch $(base64 -d < where)/mark; echo no", "pwd | base64 > where")
    run = project.write({"src/a": "2"}).run()
    assert run.code == 2 and "not its own copy" in run.log


@pytest.mark.parametrize(
    ("setup", "run"),
    [
        (None, f"PYTHONPATH=lib {PY} src/bot.py"),
        (f"{PY} -m compileall lib", f"PYTHONPATH=lib {PY} src/bot.py"),
        (f"cp -r lib ~/lib; {PY} -m compileall ~/lib", f"PYTHONPATH=~/lib {PY} src/bot.py"),
    ],
    ids=["source", "bytecode", "installed"],
)
def test_an_imported_module_that_nothing_watches(project, setup, run):
    files = {"src/bot.py": "import rule", "lib/rule.py": "print('no')", "lib/unused.py": "1"}
    outcome = start(project, files, run, setup).write({"src/bot.py": "import rule\n"}).run()
    [finding] = outcome.ends("fail", "coverage").report["findings"]
    assert finding["path"] == "lib/rule.py" and "Add `lib/rule.py` to `paths`" in finding["fix"]


def test_a_folder_of_many_is_one_finding_whose_fix_works(project):
    files = {f"data/deep/{n}.json": "1" for n in range(20)} | {"src/a": "1"}
    start(project, files, "grep -r x src data; echo no").write({"src/a": "2"})
    [finding] = project.run().ends("fail", "coverage").report["findings"]
    assert "Add `data/deep/**` to `paths`" in finding["fix"]
    path = project.path / "agent-eval.yml"
    path.write_text(path.read_text().replace("- src/**", "- src/**\n- data/deep/**"))
    project.run().ends("pass")


def test_the_line_for_ignore_spares_what_is_watched(project):
    files = {f"app/{name}": "1" for name in ("a", "b", "data/c", "data/d", "prompt.md")}
    start(project, files, "grep -r x app; echo no", paths=["*.md"]).write({"app/prompt.md": "2"})
    fix = project.run().ends("fail", "coverage").finding("coverage")["fix"]
    assert "`app/**` to `paths`, or `app/a`, `app/b`, `app/data/**` to `ignore`" in fix


def test_what_git_and_build_backends_read_is_no_finding(project):
    files = dict.fromkeys(["src/a", "README.md", "LICENSE", ".gitignore", "docs/a.md", "notes"], "1")
    run = "git status >&2; cat pyproject.toml README.md LICENSE notes src/a >&2; echo no"
    start(project, files | {"pyproject.toml": ""}, "sh run.sh", ignore=["notes"], paths=["src", "*.toml"])
    project.commit({"run.sh": run}).git("branch", "--force", "main")
    project.write({"src/a": "2"}).run().ends("pass")


def test_a_change_to_only_the_lock_file_runs_the_cases(project):
    files = {"src/a": "", "package-lock.json": "no", "web/package-lock.json": "1"}
    start(project, files, "cat installed", "npm() { cat package-lock.json > installed; }; npm ci")
    assert project.write({"web/package-lock.json": "2"}).plan().report["changed"] == []
    assert "critical" in project.write({"package-lock.json": "yes"}).run().gates


def test_paths_that_match_nothing(project):
    start(project, {"app/src/a": ""}, "echo no").write({"app/src/a": "2"}).plan().ends("error", "error")
    path = project.path / "agent-eval.yml"
    path.write_text(path.read_text().replace("- src/**", "- app/src/**"))
    assert "error" not in project.plan().gates


@pytest.mark.parametrize("paths", [["src/**"], ["src/**", "other"]])
def test_moving_the_last_match_away(project, paths):
    start(project, {"src/a": "1", "other": ""}, "echo no", paths=paths).write({"src/a": None, "app/a": "2"})
    assert "Add `app/a` to `paths`" in project.plan().ends("fail", "coverage").finding("coverage")["fix"]


def test_deleting_the_last_match_of_one_pattern_is_no_finding(project):
    start(project, {"src/a": "1", "other": ""}, "echo no", paths=["src/**", "other"])
    project.write({"src/a": None}).plan().ends("pass")


@pytest.mark.parametrize(
    ("more", "ending"), [({}, "exit 1"), ({}, "sleep 60"), ({"tool_call": []}, "true")], ids=str
)
def test_a_trial_that_ends_in_an_error_is_held_to_the_cap(project, more, ending):
    run = f"echo '{json.dumps({'cost_usd': 5} | more)}' > $AGENT_EVAL_RESULT; {ending}"
    start(project, {"src/a": "1"}, run, max_spend_usd=1, concurrency=1, timeout_s=1)
    outcome = project.write({"src/a": "2"}).run()
    assert (outcome.code, outcome.report["spend_usd"]) == (2, 5) and "max_spend_usd" in outcome.log


PACKAGE = {"bot/__init__.py": "print('no')", "bot/lazy.py": "1", "bot/test_bot.py": "1"}


@pytest.mark.parametrize("paths", [["bot/**"], ["prompt.md"]])
def test_a_command_with_its_packages_name_has_to_read_the_change(project, shared_site, paths):
    (shared_site / "bot.pth").write_text(str(project.path))
    script = shared_site.parents[2] / "bin/bot"
    script.write_text(f"#!{script.with_name('python')} -B\nimport bot")
    script.chmod(0o755)
    start(project, PACKAGE | {"prompt.md": ""}, "bot", paths=paths).write({"bot/__init__.py": 'print("no")'})
    assert "editable install" in project.run().ends("fail", "coverage").finding("coverage")["fix"]


def test_own_code_is_covered_by_being_read_whatever_the_agent_reports(project):
    run = f"""{PY} -m bot; echo '{{"files_read": []}}' > $AGENT_EVAL_RESULT"""
    start(project, PACKAGE | {"bot/__main__.py": "", "src/a": ""}, run)
    outcome = project.write({"bot/__init__.py": 'print("no")', "bot/test_bot.py": "2"}).run().ends("pass")
    assert [file["coverage"] for file in outcome.report["files"]] == ["evaluated", None]


def test_an_installed_module_that_no_trial_imports_is_not_evaluated(project):
    start(project, GOOD | {"src/lazy.py": "1"}, "python -m bot", f"cp src/*.py {SITE}")
    outcome = project.write(STILL_GOOD | {"src/lazy.py": "2"}).run().ends("pass")
    assert "not evaluated: src/lazy.py" in outcome.log


COMPILE = "mkdir out; for f in main unused; do tr a-z A-Z < lib/$f.ts > out/$f.js; done"


@pytest.mark.parametrize(
    ("setup", "built", "unwatched"),
    [
        (COMPILE, "out/main.js", ["lib/main.ts"]),
        ("cat README.md lib/* > main.js", "main.js", ["lib/main.ts", "lib/unused.ts"]),
        (f"{COMPILE}; sleep 0.05; cat out/* > ~/bot", "~/bot", ["lib/main.ts", "lib/unused.ts"]),
        ("mkdir node_modules; cat lib/* > node_modules/a", "node_modules/a", []),
    ],
    ids=["file by file", "a bundle", "in two steps", "only packages"],
)
def test_compiled_source_that_nothing_watches(project, setup, built, unwatched):
    files = {
        name: name for name in ("lib/main.ts", "lib/unused.ts", "lib/main.test.ts", "README.md", "src/a")
    }
    start(project, files | {"build.sh": setup}, f"cat src/a {built} >&2; echo no", "sh build.sh")
    outcome = project.write({"src/a": "2"}).run()
    assert [finding["path"] for finding in outcome.report["findings"]] == unwatched, outcome.log


@pytest.mark.parametrize(
    ("beside", "passes"), [([], False), ([{"exact_match": ""}], True), ([{"file": "out"}], True)], ids=str
)
def test_silence_passes_a_check_on_tools_only_where_the_case_expects_it(project, beside, passes):
    run = """cat src/a; touch out; echo '{"tool_calls": []}' > $AGENT_EVAL_RESULT"""
    case = {"id": "a", "input": "go", "critical": True, "checks": [{"tool_not_called": "refund"}, *beside]}
    start(project, {"src/a": "No."}, run).commit(cases(case)).git("branch", "--force", "main")
    assert project.write({"src/a": ""}).run().code == (0 if passes else 1)
