"""`compare`: two sides made from the working tree."""

import os

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.plan.variation import variation_plan
from agent_eval.repo.local import working_tree
from agent_eval.runtime.session import open_session
from tests.support.project import COMMAND_AGENT, CRITICAL, ORDINARY, SKILL, Symlink, cases, config

LOW = "agent.run=echo low"


def compare(project, *args, **how):
    return project.run(*args, command="compare", **how)


def planned(project, **options):
    with open_session(Secrets()) as session:
        return variation_plan(working_tree(session, project.path), Options(**options), session)


def test_a_worse_setting_exits_1_and_changes_no_file(project):
    project.start().write({"notes.txt": "untracked"})
    before = project.git("status", "--porcelain", "--ignored")
    run = compare(project, "--set", LOW).ends("fail", "regression")
    assert "Worse: 1 regressed of 2 cases; score 1.00 → 0.50; cost unknown; time" in run.log
    assert (run.report["difference"], run.report["accept_token"]) == ("worse", None)
    assert "accept" not in run.log
    assert project.git("status", "--porcelain", "--ignored") == before


def test_a_gain_takes_the_trials_that_the_same_drop_takes(project):
    project.start()
    gain, drop = compare(project, "--without", "triage").ends("pass"), compare(project, "--set", LOW)
    assert (gain.report["difference"], gain.case(CRITICAL["id"])["status"]) == ("better", "improved")
    assert gain.case(CRITICAL["id"])["head"]["passed"] == drop.case(CRITICAL["id"])["head"]["trials"] > 4


def test_what_would_fail_a_pull_request_makes_no_side_worse(project):
    project.start(
        agent=COMMAND_AGENT | {"run": "echo low"},
        gates={"min_score": 1, "min_score_gain": 0.5, "max_latency_ms": 0},
        guards=[{"run": "false"}],
    )
    run = compare(project, "--set", f"{LOW} # the same", "--case", "*").ends("pass")
    assert "No confirmed difference: 2 cases ran" in run.log


@pytest.mark.parametrize("world", [{}, {"workspace": "app"}])
def test_each_side_has_its_own_name(project, world):
    project.start(
        cases(ORDINARY | world) | {"app/a.txt": ""}, agent=COMMAND_AGENT | {"run": "echo $AGENT_EVAL_SIDE"}
    )
    case = compare(project, "--set", "agent.run=echo ${AGENT_EVAL_SIDE}").case(ORDINARY["id"])
    assert case["base"]["example"]["trace"]["answer"] != case["head"]["example"]["trace"]["answer"]


def test_a_head_that_cannot_run_is_an_error(project):
    run = compare(project.start(), "--set", "agent.run=exit 3").ends("error", "error")
    assert run.report["difference"] is None


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("--set", "agent.rnu=x"), "Did you mean `run`?"),
        (("--set", "agnet.run=x"), "Did you mean `agent`?"),
        (("--set", "agent.type=comand"), "Did you mean `command`?"),
        (("--set", "agent.run"), "takes KEY=VALUE"),
        (("--set", LOW, "--set", "trials=many"), "`trials` cannot be `many`"),
        (("--set", "trials=3"), "No case could show a difference"),
        (("--set", "suites.x.agent.run=x"), "has no `suites`"),
        (("--without", "traige"), "Did you mean `triage`?"),
    ],
)
def test_a_mistake_is_named_before_any_trial(project, args, said):
    run = compare(project.start(), *args).ends("error", "error")
    assert said in " ".join(run.log.split()) and not run.report["agent_calls"]


def test_a_key_is_set_in_every_suite_unless_one_is_named(project):
    project.start(suites={"a": {"agent": {"run": "echo a"}}, "b": {"trials": 3}})
    runs = {s.name: s.config.agent.run for s in planned(project, settings=[LOW]).suites}
    assert runs == {"a": "echo low", "b": "echo low"}
    assert [each.suite.name for each in planned(project, settings=[f"suites.b.{LOW}"]).selections] == ["b"]


def test_base_loses_the_skill_with_its_links_and_no_check_asks_for_it(project):
    used = {"skill_used": "triage"}
    listed = cases(ORDINARY | {"checks": [used]}, {"id": "loads", "input": "Hi", "checks": [used]})
    link = {".claude/skills/triage": Symlink("../../.agents/skills/triage")}
    plan = planned(project.start(listed | link | {".agents/skills/triage/a.md": "A"}), without=["triage"])
    assert plan.sides.head.entries.keys() - plan.sides.base.entries.keys() == {
        SKILL,
        ".agents/skills/triage/a.md",
        *link,
    }
    assert [len(entry.case.checks) for entry in plan.selections[0].cases] == [1]


def test_nothing_that_only_one_side_can_do_is_compared(project):
    def loads(name):
        return {"name": "Skill", "args": {"skill": name}}

    result = {"contains": "medium"}
    one_sided = [
        {"rubric": {"preset": "skill"}},
        {"skill_not_used": "triage"},
        {"tool_called": "Skill"},
        {"tool_called": {"name": "load_skill", "args": {"name": "triage"}}},
        {"tool_order": [loads("triage"), "Bash"]},
        {"tool_called": {"name": "Read", "args": {"file_path": "*/skills/triage/*"}}},
        {"javascript": 'context.toolCalls.some((call) => call.name === "Skill")'},
    ]
    fair = [result, {"rubric": "Is kind."}, {"tool_called": loads("ship")}, {"contains": "Skill"}]
    written = {
        "step": {"steps": [{"tool": "Skill", "args": {"skill": "kit:triage"}}]},
        "read": {"steps": [{"tool": "Bash", "args": {"command": f"cat {SKILL}"}}]},
        "command": {"input": "/triage this"},
        "setup": {"setup": "sh .agents/skills/triage/start.sh"},
        "only-use": {"checks": one_sided},
        "mixed": {"checks": fair + one_sided, "replies": [{"say": "Go.", "checks": one_sided}]},
        "other": {"input": "Triage /triage/a", "steps": [{"tool": "Skill", "args": {"skill": "ship"}}]},
    }
    listed = cases(
        *({"id": name, "input": "Hi", "checks": [result]} | keys for name, keys in written.items())
    )
    project.start(
        listed | {".agents/skills/ship/SKILL.md": "---\nname: ship\n---\n"},
        agent=COMMAND_AGENT | {"api": "openai"},
        judge={"api": "openai", "model": "m"},
    )
    plan = planned(project, without=["triage"])
    assert {each.case.id: len(each.case.all_checks) for each in plan.selections[0].cases} == {
        "mixed": len(fair),
        "other": 1,
    }
    assert "`only-use`" in plan.notes[1] and "`mixed`" in plan.notes[2]


def test_base_does_not_look_for_a_plugin_that_was_only_the_skill(project):
    files = {f"{name}/SKILL.md": f"---\nname: {name}\ndescription: Does it.\n---\n" for name in ("a", "b")}
    project.start(files, agent={"type": "claude-code", "plugins": ["a", "b"]})
    [suite] = planned(project, without=["a"]).suites
    assert [agent.plugins for agent in suite.agents] == [["b"], ["a", "b"]]


def test_a_grader_in_the_skills_folder_grades_both_sides(project):
    grader = ".agents/skills/triage/evals/grade.py"
    case = ORDINARY | {"checks": [{"python": f"{grader}:grade"}]}
    project.start(cases(case) | {grader: "def grade(*args):\n    return True\n"})
    assert compare(project, "--without", "triage").ends("pass").report["agent_calls"]


def test_latest_becomes_an_exact_version(project, monkeypatch, tmp_path):
    (npm := tmp_path / "npm").write_text(
        '#!/bin/sh\n[ "$1 $2" = "view @openai/codex@latest" ] && echo 9.8.7\n'
    )
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    project.start(config(agent={"type": "codex", "version": "1.2.3"}))
    [suite] = planned(project, settings=["agent.version=latest"]).suites
    assert [agent.version for agent in suite.agents] == ["1.2.3", "9.8.7"]


def test_open_gives_the_page_to_the_browser(project, tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\ncp "${{1#file://}}" {tmp_path}/seen\n')
    browser.chmod(0o755)
    project.start().run("--open", env={"BROWSER": str(browser), "TMPDIR": str(tmp_path)}).ends("pass")
    assert "<html" in (tmp_path / "seen").read_text()
