"""Variables, Python files, simulated users and fixtures: what is more than an input and a check on text."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from agent_eval.checks.check import CheckContext
from agent_eval.checks.javascript import JavaScript
from agent_eval.cli.main import main
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.transcript import MessageEvent, Transcript
from agent_eval.runtime.session import Session
from tests.config.test_case_files import read
from tests.importing.assertion_table import calls
from tests.importing.test_promptfoo import FINE, one_test, verdict
from tests.support.grading import passes


def test_variables_that_the_prompt_does_not_use_are_kept(imported):
    variables = {"q": "Hi", "tier": ["gold", "1"], "cart": {"n": 2}}
    chat = json.dumps([{"role": "user", "content": '{{ q | default("") }}'}])
    cases = imported(one_test(FINE, prompt=chat, vars=variables)).cases
    assert [case.vars for case in cases] == [{"tier": tier, "cart": {"n": 2}} for tier in ("gold", "1")]
    backward = imported(one_test(FINE, prompt=chat, vars=variables | {"tier": ["1", "gold"]})).cases
    assert [case.id for case in cases] == [case.id for case in backward[::-1]]


def test_langsmiths_other_inputs_are_kept_and_its_tool_is_a_call(imported):
    example = {"inputs": {"q": "Hi", "tier": "gold"}, "outputs": {"expected_tool": "search"}}
    [case] = imported({"d.json": [example]}, "--prompt", "{{q}}").data
    assert (case["vars"], case["checks"]) == ({"tier": "gold"}, [{"tool_called": "search"}])


def test_a_field_is_a_call_only_where_a_provider_has_tools(imported):
    files = one_test({"type": "javascript", "value": "output.name === 'weather'"}, {"type": "is-json"})
    assert verdict(imported(files).cases[0], '{"name": "weather"}')
    files["config.json"]["providers"] = [{"id": "a", "config": {"functions": "file://f.json"}}]
    run = imported(files | {"f.json": [{"name": "weather"}]})
    answers = (calls("weather"), calls("other"), '{"name": "weather"}')
    assert [verdict(run.cases[0], answer) for answer in answers] == [True, False, False]


def test_a_javascript_file_runs_from_base_with_what_it_needs(project, monkeypatch):
    test = {"type": "javascript", "value": "file://js/assert.js:isWanted"}
    config = one_test(test, prompt="{{q}}", vars={"q": "unknown"})["config.json"]
    source = "const wanted = require('../data/wanted');\nexports.isWanted = (o, c) => o === wanted[c.vars.q];"
    files = {
        "c.json": json.dumps(config),
        "js/assert.js": source,
        "data/wanted.json": '{"unknown": "medium"}',
    }
    project.start({f"old/{name}": text for name, text in files.items()})
    monkeypatch.chdir(project.path / "old")
    assert main(["import", "c.json", "--out", "../evals/new.yml"]) == 0
    project.run("--case", "unknown-*").ends("pass")
    project.commit()
    project.git("branch", "-f", "main")
    project.write({"evals/new_checks/data/wanted.json": "{}"}).run().ends("fail", "rules")


@pytest.mark.parametrize(
    "code",
    [
        *(
            "outpt.length > 1",
            "output ===",
            "require('not-installed')",
            "output.split('')",
            "process.exit(0)",
        ),
        *("try { context['trace'] } catch {} return true", "context.toolCalls.length === 0", "for (;;);"),
    ],
)
def test_javascript_that_is_broken_gives_no_verdict(code):
    context = CheckContext(Transcript.of("a", 1), None, Session(Path()), 1 if "for" in code else 30)
    with pytest.raises(TrialError):
        JavaScript(javascript=code, negated=True).grade(context)


def test_a_python_file_runs_under_the_gate_with_what_it_needs(project, monkeypatch):
    source = """\
import json, pathlib
from words import cleaned

async def get_assert(output, context):
    wanted = json.loads((pathlib.Path(__file__).parent / "wanted.json").read_text())
    return cleaned(output) == wanted[context["vars"]["q"]] and ".env" != ""
"""
    test = one_test({"type": "python", "value": "file://py/assert.py"}, prompt="{{q}}", vars={"q": "unknown"})
    files = {"assert.py": source, "words.py": "cleaned = str.lower", ".env": "A=1"}
    files |= {"wanted.json": json.dumps({"unknown": "medium"})}
    project.start(
        {"old/c.json": json.dumps(test["config.json"])} | {f"old/py/{k}": v for k, v in files.items()}
    )
    monkeypatch.chdir(project.path / "old")
    assert main(["import", "c.json", "--out", "../evals/new.yml"]) == 0
    assert not (project.path / "evals/new_checks/.env").exists()
    run = project.run("--case", "unknown-*")
    run.ends("pass")


def test_a_missing_package_is_no_verdict(imported):
    [case] = imported(one_test({"type": "not-python", "value": "import not_installed\nreturn 0"})).cases
    with pytest.raises(ImportError):
        verdict(case, "a")


def test_a_folder_of_checks_is_never_overwritten(imported, capsys):
    imported(one_test({"type": "python", "value": "True"}))
    Path("out/cases.yml").unlink()
    assert main(["import", "config.json", "--out", "out/cases.yml"]) == 2
    assert "cases_checks" in capsys.readouterr().err and not Path("out/cases.yml").exists()


def test_a_simulated_user_keeps_its_instructions_from_the_agent(imported):
    provider = {"id": "promptfoo:simulated-user", "config": {"maxTurns": 3}}
    goal = {"type": "trajectory:goal-success", "value": {"goal": "Books for {{name}}"}}
    variables = {"instructions": "You are {{name}}.", "name": "Mia"}
    files = one_test(
        FINE | {"value": "seat"}, goal, prompt="You sell seats.", provider=provider, vars=variables
    )
    run = imported(files)
    [data], [case] = run.data, run.cases
    assert (data["user"], data["max_replies"], data["vars"]) == ("You are Mia.", 3, {"name": "Mia"})
    assert [message["content"] for message in data["input"]] == ["You sell seats.", "Hello."]
    assert data["checks"][1] == {"rubric": "The agent reaches this goal: Books for Mia"}
    for early, expected in (("Which seat?", True), ("Yes?", False)):
        said = [("system", "You sell seats."), ("assistant", early), ("user", "14C"), ("assistant", "Bye.")]
        transcript = Transcript(tuple(MessageEvent(*each) for each in said))
        assert case.checks[0].grade(CheckContext(transcript, None, Session(Path()), 5)).passed is expected
    variables["initialMessages"] = [{"role": "user", "content": "I am {{name}}."}]
    assert imported(files).data[0]["input"][1:] == [{"role": "user", "content": "I am Mia."}]


def evals(**keys):
    entry = {"id": 1, "prompt": "Ship it.", "assertions": [{"kind": "output", "text": "Ships."}]} | keys
    return {
        "ship/evals/evals.json": json.dumps({"evals": [entry]}),
        "ship/SKILL.md": "---\nname: ship\n---\n",
        "ship/evals/fixtures/shop/app.py": "",
        "ship/evals/prepare.sh": "git init",
    }


@pytest.mark.parametrize("fixture", ["evals/fixtures/shop", "shop", "ship/evals/fixtures/shop/"])
def test_a_skills_fixture_is_the_workspace(imported, fixture):
    [case] = imported(evals(fixture=fixture, setup=["evals/prepare.sh", {"command": "git add ."}])).data
    assert (case["workspace"], case["checks"]) == ("ship/evals/fixtures/shop", [{"rubric": "Ships."}])
    assert case["setup"] == "set -e\nbash ./evals/prepare.sh\ngit add ."
    assert (case["input"], case["files"]) == ("Ship it.", {"evals/prepare.sh": "git init"})


def test_a_fixture_is_read_in_place_too():
    files = evals(fixture="shop", setup="git add .")
    [case] = read(*next(iter(files.items())), files)
    assert (case.workspace, case.setup) == ("ship/evals/fixtures/shop", "git add .")


def test_an_axis_scenario_keeps_its_weights_and_steps(imported):
    steps = [
        {"action": "run_script", "command": text} for text in ('cp -r "$AXIS_CONFIG_DIR"/ .', "git init")
    ]
    files = {
        "s.json": {"name": "a", "prompt": "Go.", "judge": [{"check": "Goes.", "weight": 0.3}], "setup": steps}
    }
    assert imported(files).is_refused("Only AXIS sets")
    [case] = imported(files, "--skip-unsupported").data
    assert (case["setup"], case["checks"]) == ("git init", [{"rubric": "Goes.", "weight": 0.3}])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"setup": "A repository with two branches."}, "not a shell command"),
        ({"fixture": "shap"}, "`shap` is not in the skill's folder"),
        ({"fixture": "../other"}, "not a path inside the skill"),
        ({"assertions": [{"kind": "not_contains", "text": "password"}]}, "not a sentence"),
    ],
)
def test_a_skills_eval_that_is_unclear_is_refused(imported, keys, message):
    assert imported(evals(**keys)).is_refused(message)


def test_an_empty_git_folder_is_not_the_repositorys_root(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / ".git").mkdir()
    (tmp_path / "work/config.json").write_text(
        json.dumps(one_test({"type": "python", "value": "'a' in output"})["config.json"])
    )
    with contextlib.chdir(tmp_path / "work"):
        assert main(["import", "config.json", "--out", "cases.yml"]) == 0
    assert "python: cases_checks/" in (tmp_path / "work/cases.yml").read_text()


def test_node_is_installed_on_need_only_in_the_actions_image(tmp_path, monkeypatch):
    """apt-get is a script here, which links this machine's Node.js."""
    link = f"{shutil.which('ln')} -s {shutil.which('node')} {tmp_path}/node"
    (tmp_path / "apt-get").write_text(f'#!/bin/sh\ncase "$*" in *install*nodejs) {link};; esac\n')
    (tmp_path / "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("AGENT_EVAL_IMAGE", raising=False)
    with pytest.raises(FatalError, match=r"Install Node\.js"):
        passes({"javascript": "output === 'done'"})
    monkeypatch.setenv("AGENT_EVAL_IMAGE", "1")
    assert passes({"javascript": "output === 'done'"})
