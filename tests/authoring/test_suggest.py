import json
import re
import shlex
import sys
from itertools import cycle

import pytest
import yaml

from agent_eval.core import limits
from tests.support.fake_model import Call, FakeModel
from tests.support.project import CHANGE_B, ORDINARY, RULE, SKILL, Symlink, behaviour, cases, skill

DRAFTS = "agent-eval-drafts.yml"
MEDIUM = {"id": "stays-medium", "input": "unknown, hurry", "expected": "medium"}
LOW = {"id": "goes-low", "input": "unknown, hurry", "checks": [{"contains": "low"}]}


@pytest.fixture
def judge():
    with FakeModel() as server:
        server.drafts = []
        server.reply = lambda seen: json.dumps({"cases": server.drafts, "exceptions": []})
        yield server


@pytest.fixture
def suggest(project, judge):
    def run(drafts, *args, code=0, file=DRAFTS, **how):
        judge.drafts = drafts
        done = project.cli("suggest", *args, **how)
        assert done.returncode == code and "Internal error" not in done.stdout, done.stdout
        path = project.path / file
        return {
            case["id"]: case for case in yaml.safe_load(path.read_text())
        } if path.exists() else {}, done.stdout

    return run


def test_a_draft_for_a_change_passes_before_it_and_fails_after_it(project, judge, suggest):
    project.start(cases(ORDINARY), judge=judge.settings()).write(CHANGE_B)
    offered, log = suggest([MEDIUM, LOW, ORDINARY | {"id": "blind", "input": "other"}, ORDINARY])
    assert list(offered) == ["stays-medium"] and RULE + " Near" in judge.seen[0].user
    assert "`goes-low`: It fails before the change" in log and "`--intended`" in log
    assert "`blind`: It also passes after the change" in log and "It repeats `documented`" in log
    written = (project.path / DRAFTS).read_text()
    assert written.startswith("# MODEL-WRITTEN") and "# Fails 4 of 4 after the change." in written
    project.run().ends("pass")
    assert project.write({"evals/new.yml": written}).run().report["verdict"] == "fail"


def test_an_intended_change_gets_drafts_that_describe_it_and_nothing_is_overwritten(project, judge, suggest):
    project.start(judge=judge.settings()).write(CHANGE_B | {DRAFTS: "mine"})
    offered, _ = suggest([MEDIUM, LOW], "--intended", file="agent-eval-drafts-2.yml")
    assert list(offered) == ["goes-low"] and (project.path / DRAFTS).read_text() == "mine"


def test_the_command_in_a_coverage_finding_drafts_the_cases_that_clear_it(project, judge, suggest):
    def reply(seen):
        if seen.tool_results:
            return "30 days" if "30 days" in seen.tool_results[0] else "No idea"
        return Call("load_skill", {"name": "refunds"}) if "money" in seen.user else "low"

    new = ".agents/skills/it's $new/SKILL.md"
    with FakeModel() as model:
        model.reply = reply
        agent = {"type": "chat", "skills": ".agents/skills", **model.settings()}
        project.start(cases(ORDINARY), agent=agent, judge=judge.settings())
        run = project.write({new: skill("Refund within 30 days.", "refunds")}).run().ends("fail", "coverage")
        command = shlex.split(re.search("`(agent-eval .*)`", run.finding("coverage")["fix"])[1])
        assert command == ["agent-eval", "suggest", new]
        drafts = [
            {"id": "loads", "input": "My money back!", "trigger": True},
            {"id": "rests", "input": "My parcel?", "trigger": False, "checks": []},
            {"id": "misses", "input": "Refund?", "trigger": True},
            {"id": "period", "input": "When is money returned?", "checks": [{"contains": "30"}]},
            {"id": "vacuous", "input": "And money?", "checks": [{"not_contains": "banana"}]},
        ]
        offered, _ = suggest(drafts, *command[2:])
        assert offered.keys() == {"loads", "rests", "period"}
        assert offered["rests"]["checks"] == [{"skill_not_used": "refunds"}]
        assert suggest(drafts, file="agent-eval-drafts-2.yml")[0] == offered
        project.write({"evals/new.yml": (project.path / DRAFTS).read_text()}).run().ends("pass")


@pytest.mark.slow
def test_one_draft_can_catch_every_survivor_of_a_rule(project, judge, suggest):
    strict = behaviour(f"answer = 'medium' if {RULE + chr(10)!r} in open({SKILL!r}).read() else 'low'")
    files = strict | {SKILL: f"{RULE}\n"}
    files |= cases({"id": "any", "input": "x", "checks": [{"regex": "."}]})
    assert "3 unprotected" in project.start(files, judge=judge.settings()).run(command="mutate").log
    saved, asked = project.root / "report.json", len(judge.seen)
    offered, _ = suggest([MEDIUM], "--mutants", saved)
    assert offered["stays-medium"]["critical"] and len(judge.seen) == asked + 3
    project.write({"evals/new.yml": (project.path / DRAFTS).read_text()})
    assert "3 caught by a case" in project.cli("mutate").stdout
    project.write({SKILL: "Another rule.\n"})
    assert "Run `agent-eval mutate` again" in suggest([], "--mutants", saved, code=2)[1]


def test_a_draft_cannot_run_code_or_break_out_of_the_yaml(project, judge, suggest):
    ran = project.root / "ran"
    odd = 'unknown\n- id: smuggled\n\u2028# \u202e"\x1b[2J\x85{{ x }} &a *a 日本語'
    drafts = [
        MEDIUM | {"id": "a", "checks": [{"command": f"touch {ran}"}]},
        MEDIUM | {"id": "b", "grader": "command", "expected": f"touch {ran}"},
        MEDIUM | {"id": "c", "files": {"prompts/behaviour.py": f"open({str(ran)!r}, 'w')"}},
        {"id": "d", "input": "no check"},
        "text",
        MEDIUM | {"id": "e", "input": f"/triage !`touch {ran}`"},
        MEDIUM | {"id": "x\n- id: y # z", "input": odd, "description": odd},
    ]
    project.start(judge=judge.settings()).write(CHANGE_B)
    offered, log = suggest(drafts)
    assert not ran.exists() and [(name, case["input"]) for name, case in offered.items()] == [
        ("x-id-y-z", odd)
    ]
    assert (project.path / DRAFTS).read_text().isascii() and "\x1b" not in log
    for reason in ("a `command` check", "`grader`", "`files`", "no check", "not a case", "`!` command"):
        assert reason in log


def test_only_the_trigger_of_the_skill_itself_need_not_fail(project, judge, suggest):
    project.start(behaviour("result = {'skills': []}") | {"prompts/a.md": "Be kind."}, judge=judge.settings())
    offered, log = suggest(
        [{"id": "idle", "input": "x", "checks": [{"skill_not_used": "triage"}]}], "prompts/a.md"
    )
    assert not offered and "would not notice" in log


def test_survivors_are_found_from_any_folder_and_in_the_suite_with_a_judge(project, judge, suggest):
    suites = {"a": {"cases": "evals/*.yml"}, "b": {"judge": judge.settings()}}
    files = cases(ORDINARY) | {SKILL: f"{RULE}\n", f"sub/{SKILL}": "A namesake.\n"}
    project.start(files, suites=suites).run(SKILL, command="mutate")
    offered, _ = suggest([MEDIUM], "--mutants", project.root / "report.json", cwd=project.path / "sub")
    assert offered and "# For the suite b." in (project.path / DRAFTS).read_text()


def test_mutants_that_were_not_evaluated_are_not_called_caught(project, judge, suggest):
    project.start(behaviour("sys.exit('it crashed')"), judge=judge.settings()).run(command="mutate")
    saved = project.root / "report.json"
    assert "not evaluated" in suggest([], "--mutants", saved, code=2)[1]
    with saved.open("r+") as file:
        file.truncate(limits.MUTANTS_BYTES + 1)
    assert "over the limit" in suggest([], "--mutants", saved, code=2)[1]


def test_a_flaky_draft_is_dropped(project, judge, suggest):
    with FakeModel() as model:
        answers = cycle(["medium"] * 5 + ["low"])
        model.reply = lambda seen: "low" if "Near a" in seen.system else next(answers)
        agent = {"type": "chat", "instructions": SKILL, **model.settings()}
        project.start(agent=agent, judge=judge.settings()).write(CHANGE_B)
        offered, log = suggest([MEDIUM])
    assert not offered and "It is flaky before the change" in log and "nothing was written" in log


def test_an_error_on_the_change_is_no_failure(project, judge, suggest):
    project.start(behaviour(""), judge=judge.settings()).write(behaviour("sys.exit('it crashed')"))
    offered, log = suggest([MEDIUM], code=2)
    assert not offered and "it crashed" in log


def test_at_the_cap_the_drafts_that_held_up_are_saved(project, judge, suggest):
    keys = {"judge": judge.settings(), "max_spend_usd": 16, "concurrency": 1}
    project.start(behaviour("result = {'cost_usd': 1}"), **keys).write(CHANGE_B)
    offered, log = suggest([MEDIUM, MEDIUM | {"input": "unknown"}], code=2)
    assert list(offered) == ["stays-medium"] and "max_spend_usd" in log


def test_the_file_never_matches_cases(project, judge, suggest):
    files = {"evals/more": Symlink("../more"), "more/README": ""}
    project.start(files, judge=judge.settings(), cases="evals/**/*.yml").write(CHANGE_B)
    for out, cause in (
        ("evals/a.yml", "unreviewed"),
        ("more/a.yml", "unreviewed"),
        ("more/README", "exists"),
    ):
        assert cause in suggest([MEDIUM], "--out", out, code=2)[1]
    assert not judge.seen
    config = (project.path / "agent-eval.yml").read_text().replace("evals/**/*.yml", "'*.yml'")
    project.write({"agent-eval.yml": config})
    assert suggest([MEDIUM], file="agent-eval-drafts.txt")[0].keys() == {"stays-medium"}


def test_what_it_lacks_is_named(project, judge, suggest):
    project.start()
    assert "differs from base" in suggest([], code=2)[1]
    assert "no `judge`" in suggest([], SKILL, code=2)[1]
    assert "not a whole list of mutants" in suggest([], "--mutants", "agent.py", code=2)[1]
    assert "cannot be read" in suggest([], "--mutants", "absent.json", code=2)[1]


@pytest.mark.parametrize(
    ("mishap", "evidence"),
    [("low", "Passes 18 of 19"), (400, "Passes 10 of 10")],
)
def test_one_slip_or_error_does_not_drop_a_draft(project, judge, suggest, mishap, evidence):
    with FakeModel() as model:
        answers = iter([mishap])
        model.reply = lambda seen: "low" if "Near a" in seen.system else next(answers, "medium")
        agent = {"type": "chat", "instructions": SKILL, **model.settings()}
        project.start(agent=agent, judge=judge.settings()).write(CHANGE_B)
        assert list(suggest([MEDIUM])[0]) == ["stays-medium"]
    assert f"# {evidence} before the change." in (project.path / DRAFTS).read_text()


def test_drafts_for_a_prompt_in_python_fail_only_for_want_of_its_rules(project, judge, suggest):
    files = {
        "bot/prompts.py": f"PROMPT = {RULE!r}\n",
        "bot/__main__.py": "import sys\nfrom prompts import PROMPT\n"
        "print('medium' if 'unknown' in sys.stdin.read() and 'medium' in PROMPT else 'low')\n",
    }
    agent = {"type": "command", "run": f"{sys.executable} -S bot"}
    project.start(files | cases(ORDINARY), agent=agent, paths=["bot/**"], judge=judge.settings())
    offered, log = suggest([MEDIUM, ORDINARY | {"id": "blind", "input": "other"}], "bot/prompts.py")
    assert list(offered) == ["stays-medium"] and "`blind`: It also passes without the rules" in log


def test_drafts_that_cannot_be_written_are_printed(project, judge, suggest):
    project.start(cases(ORDINARY), judge=judge.settings()).write(CHANGE_B | {"taken": "Mine."})
    _, log = suggest([MEDIUM], "--out", "taken/drafts.yml", code=2)
    assert "id: stays-medium" in log and "Copy the drafts from above." in log
