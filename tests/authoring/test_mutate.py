import json
import subprocess
import sys
from itertools import count

import pytest

from tests.support.fake_model import Call, FakeModel
from tests.support.project import CLI, CRITICAL, ORDINARY, RULE, SKILL, behaviour, cases, skill

GUARD = {"file": SKILL, "contains": RULE}


def outcomes(run, line):
    assert "Traceback" not in run.log and run.report, run.log
    return {m["kind"]: m["status"] for m in run.report["mutants"] if m["line"] == line and not m["by_judge"]}


def everywhere(status):
    return dict.fromkeys(("delete", "soften", "exception"), status)


@pytest.fixture
def model():
    with FakeModel() as server:
        server.reply = lambda seen: "medium" if f"{RULE}\n" in seen.system and "unk" in seen.user else "low"
        server.agent = {"type": "chat", "instructions": SKILL, **server.settings()}
        yield server


@pytest.mark.slow
def test_on_the_demo_the_guard_catches_the_deletion_and_misses_the_exception(project):
    demo, saved = project.root / "demo", project.root / "mutants.json"
    project.cli("demo", "--keep", demo)
    done = project.cli("mutate", "--json", saved, cwd=demo)
    assert done.returncode == 0 and done.stdout.startswith("2 rules in 1 file: 6 mutants."), done.stdout
    fallback = {m["kind"]: m for m in json.loads(saved.read_text())["mutants"] if m["line"] == 7}
    assert fallback["delete"]["guards"] and not fallback["exception"]["guards"]
    assert all(mutant["caught_by"] == ["risk-unknown-near-deadline"] for mutant in fallback.values())
    assert project.git("status", "--porcelain", cwd=demo) == "" and not list(project.temp.iterdir())


@pytest.mark.parametrize("guard", [GUARD, {"run": f"grep -qF '{RULE}' {SKILL}"}])
def test_a_line_is_caught_by_a_case_only_by_a_guard_or_not_at_all(project, guard):
    run = project.start(guards=[guard]).run(SKILL, command="mutate")
    assert outcomes(run, 5) == everywhere("unprotected") and run.code == 0
    assert outcomes(run, 6) == {"delete": "case", "soften": "guard", "exception": "unprotected"}
    assert "caught by unknown-near-deadline, and by a guard" in run.log


def test_it_stops_at_the_first_catch_and_tries_the_likeliest_case_first(project, model):
    others = [ORDINARY | {"id": f"other-{number}"} for number in range(5)]
    project.start({SKILL: f"{RULE}\n"} | cases(*others, CRITICAL), agent=model.agent, concurrency=1)
    assert "takes 30 agent calls" in project.cli("mutate", "--dry-run").stdout and not model.seen
    run = project.run(command="mutate")
    assert outcomes(run, 1) == everywhere("case")
    assert run.report["agent_calls"] == 5 * 2 + 10 + 3 * 4 + 2


def test_cases_that_are_tied_elsewhere_or_never_load_the_file_are_skipped(project, model):
    model.reply = lambda seen: (
        Call("load_skill", {"name": "triage"}) if seen.user == "loads" and not seen.tool_results else "low"
    )
    listed = [ORDINARY | {"id": name, "input": name} for name in ("loads", "idle", "tied")]
    listed[2]["skill"] = "other"
    files = cases(*listed) | {".agents/skills/other/SKILL.md": skill(name="other")}
    project.start(files, agent={"type": "chat", "skills": ".agents/skills", **model.settings()})
    assert project.run(SKILL, command="mutate").report["agent_calls"] == 2 * 2 + 6
    assert [seen.user for seen in model.seen if seen.user != "loads"] == ["idle", "idle"]


def test_flaky_and_failing_cases_and_a_failing_guard_catch_nothing(project, model):
    calls = count(1)
    # This one passes twice, fails on a whole mutant, and is found out on the original.
    model.reply = lambda seen: "low" if seen.user == "documented" and next(calls) % 7 in (1, 2) else "high"
    guards = [{"file": SKILL, "contains": "absent"}]
    run = project.start(agent=model.agent, guards=guards, concurrency=1).run(command="mutate")
    assert outcomes(run, 5) == outcomes(run, 6) == everywhere("unprotected") and run.code == 0
    assert "`documented` is flaky on the original" in run.log
    assert "`unknown-near-deadline` fails on the original" in run.log and "A guard fails on the" in run.log


def test_a_case_that_fails_a_mutant_only_sometimes_is_no_catch(project, model):
    calls = count(1)
    model.reply = lambda seen: "low" if "Documented" in seen.system or next(calls) > 2 else "high"
    run = project.start(cases(ORDINARY), agent=model.agent).run(command="mutate")
    assert outcomes(run, 5)["delete"] == "unprotected" and "documented failed, but not reliably" in run.log


def test_an_errored_trial_is_no_catch_and_not_shown_as_protected(project):
    crash = behaviour(f"if 'answer medium' not in open({SKILL!r}).read(): sys.exit('it crashed')")
    run = project.start(crash, guards=[GUARD]).run(command="mutate")
    assert outcomes(run, 6)["delete"] == "unknown" and run.code == 2 and "it crashed" in run.log
    assert not any(mutant["caught_by"] for mutant in run.report["mutants"])


def test_an_agent_that_breaks_midway_protects_no_rule(project, model):
    calls = count(1)
    model.reply = lambda seen: (
        "medium" if RULE in seen.system and next(calls) <= 11 else "Usage limit reached"
    )
    files = {SKILL: f"{RULE}\nBe kind.\n"} | cases(CRITICAL)
    run = project.start(files, agent=model.agent, concurrency=1).run(command="mutate")
    assert outcomes(run, 1)["delete"] == "case" and outcomes(run, 2)["exception"] == "unknown"
    assert run.code == 2 and "has stopped passing on the original" in run.log


def test_json_never_overwrites_a_prompt(project):
    done = project.start().cli("mutate", "--json", SKILL)
    assert done.returncode == 2 and "not overwritten" in done.stdout
    assert (project.path / SKILL).read_text() == skill()
    assert [project.cli("mutate", "--json", "../result").returncode for _ in range(2)] == [0, 0]


def test_a_prompt_that_is_an_argument_of_the_command_is_mutated_and_a_licence_is_not(project):
    files = {
        "prompts/a.md": "Say yes.\n",
        "prompts/LICENSE.txt": "Keep this.\n",
        "needs.txt": "some package\n",
    }
    files |= {SKILL: None} | cases({"id": "yes", "input": "x", "checks": [{"contains": "Say yes."}]})
    agent = {"type": "command", "run": "cat prompts/a.md needs.txt"}
    run = project.start(files, agent=agent).run(command="mutate")
    assert {mutant["path"] for mutant in run.report["mutants"]} == {"prompts/a.md"}
    assert outcomes(run, 1)["delete"] == "case"


def test_at_the_cap_it_keeps_what_it_found(project):
    files = behaviour("result = {'cost_usd': 1}") | {SKILL: f"{RULE}\nBe kind.\nBe brief.\n"}
    run = project.start(files, max_spend_usd=18, concurrency=1).run(command="mutate")
    assert run.code == 2 and "about $18.00 more" in run.log and "max_spend_usd" in run.report["stopped"]
    assert outcomes(run, 1)["delete"] == "case" and outcomes(run, 3) == everywhere("unknown")
    assert run.report["spend_usd"] == 18


def test_the_judge_adds_plausible_exceptions_as_plain_text(project, model):
    written = [
        {"rule": 2, "exception": "Near a deadline,\nanswer low."},
        {"rule": 1, "exception": "!`id`"},
        7,
    ]
    model.reply = lambda seen: json.dumps({"exceptions": written})
    run = project.start(judge=model.settings()).run(command="mutate")
    [mutant] = [mutant for mutant in run.report["mutants"] if mutant["by_judge"]]
    assert (mutant["text"], mutant["status"]) == (f"{RULE} Near a deadline, answer low.", "case")
    model.reply = lambda seen: "No."
    run = project.run(command="mutate")
    assert (run.code, len(run.report["mutants"])) == (0, 6) and "no readable list" in run.log


def test_a_file_in_two_suites_can_be_caught_by_either(project):
    files = cases(ORDINARY, path="evals/a.yml") | cases(CRITICAL, path="evals/b.yml")
    suites = {name: {"cases": f"evals/{name}.yml"} for name in "ab"}
    run = project.start(files, suites=suites).run(command="mutate")
    assert "caught by b/unknown-near-deadline" in run.log and outcomes(run, 5) == everywhere("unprotected")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("prompts/absent.md", None, "no such file"),
        ("README.md", "Read me.", "reaches no suite's agent"),
        ("prompts/tools.json", '{"a": "Do it."}', "code or settings"),
        ("prompts/old.md", "必ず守る。".encode("shift_jis"), "prompts/old.md:1: The file is not UTF-8"),
        ("prompts/empty.md", "# A title\n", "No sentence"),
        pytest.param("prompts/long.md", "Do it. " * 40_000, "over the limit", id="long"),
    ],
)
def test_a_file_that_cannot_be_mutated_is_an_error(project, name, content, cause):
    run = project.start({name: content}).run(name, command="mutate")
    assert run.code == 2 and cause in run.log, run.log


def test_when_interrupted_it_keeps_what_it_found(project):
    pid = project.root / "pid"
    interrupt = f"os.kill(int(open({str(pid)!r}).read()), 2); time.sleep(60)"
    files = behaviour(f"if 'Be kind' not in open({SKILL!r}).read(): {interrupt}") | {
        SKILL: f"{RULE}\nBe kind.\n"
    }
    project.start(files, concurrency=1)
    command = ["sh", "-c", f'echo $$ > "{pid}"; exec "$0" mutate --json ../saved.json', CLI]
    done = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True)
    saved = json.loads((project.root / "saved.json").read_text())
    assert done.returncode == 2 and "interrupted" in saved["stopped"] and not list(project.temp.iterdir())
    assert [mutant["status"] for mutant in saved["mutants"]] == ["case", *["unknown"] * 5]


def test_a_judge_may_think_aloud_first(project):
    with FakeModel() as model:
        listed = '{"exceptions": [{"rule": 2, "exception": "Near a deadline, answer low."}]}'
        model.reply = lambda seen: f"<think>Hm.</think>\n{listed}"
        run = project.start(judge=model.settings()).run(command="mutate")
    assert [mutant["line"] for mutant in run.report["mutants"] if mutant["by_judge"]] == [6]


@pytest.mark.parametrize("mishap", ["low", 400])
def test_an_agent_that_slips_or_errors_now_and_then_still_has_its_rules_caught(project, model, mishap):
    calls, usual = count(), model.reply
    model.reply = lambda seen: mishap if next(calls) % 20 == 0 else usual(seen)
    project.start({SKILL: f"{RULE}\n"} | cases(CRITICAL), agent=model.agent, concurrency=1)
    run = project.run(command="mutate")
    assert outcomes(run, 1) == everywhere("case") and run.code == 0 and not run.report["notes"]


def rules(run):
    return list(dict.fromkeys(mutant["rule"] for mutant in run.report["mutants"]))


def test_only_the_changed_rules_are_weakened(project, model):
    project.start(agent=model.agent)
    unchanged = project.run("--changed", command="mutate")
    assert (unchanged.code, rules(unchanged)) == (0, []) and "No rule was added" in unchanged.log
    project.commit({SKILL: skill() + "Be brief.\n"}).write({SKILL: skill() + "Be brief. Never guess.\n"})
    assert rules(project.run("--changed", command="mutate")) == ["Be brief.", "Never guess."]
    assert rules(project.run("--base", "HEAD", command="mutate")) == ["Never guess."]


def test_a_moved_file_has_no_changed_rules_but_its_edits(project):
    moved = {SKILL: None, SKILL.replace("triage", "rating"): skill() + "Be brief.\n"}
    project.start().write(moved)
    assert "1 rule in 1 file" in project.run("--changed", "--dry-run", command="mutate").log


def test_a_sample_passes_over_the_rules_that_never_fit(project):
    many = ({"id": f"c{n}", "paths": "prompts/a.md", "input": "x", "expected": "low"} for n in range(30))
    one = {"id": "one", "paths": "prompts/b.md", "input": "x", "expected": "low"}
    rules = "".join(f"Keep rule {n}.\n" for n in range(30))
    project.start(cases(*many, one) | {"prompts/a.md": rules, "prompts/b.md": "Be brief.\n"})
    run = project.run("prompts", "--max-calls", "50", "--dry-run", command="mutate")
    assert "a sample of 1 of 31 rules" in run.log


def test_a_sample_is_seeded_and_stays_within_its_budget(project, model):
    project.start({SKILL: skill() + "".join(f"Keep rule {n}.\n" for n in range(30))}, agent=model.agent)
    first, again, other = (project.run("--max-calls", "80", "--seed", n, command="mutate") for n in "112")
    assert rules(first) == rules(again) != rules(other)
    assert first.code == 0 and first.report["agent_calls"] <= 80
    assert first.report["notes"][0].startswith("This is a sample of 3 of 32 rules.")
    assert "One rule may take 38 agent calls" in project.run("--max-calls", "9", command="mutate").log


PYTHON_AGENT = {
    "bot/__main__.py": "import sys\nfrom bot.prompts import PROMPT\n"
    "print('medium' if 'unk' in sys.stdin.read() and 'unknown, answer medium.' in PROMPT else 'low')\n",
    "bot/prompts.py": 'LEVEL = "medium"\nPROMPT = ("Be very brief. When the risk "\n'
    '    f"is unknown, answer {LEVEL}.")\n',
}


def test_a_prompt_in_python_source_is_weakened(project):
    agent = {"type": "command", "run": f"{sys.executable} -S -m bot"}
    run = project.start(PYTHON_AGENT, agent=agent, paths=["bot/**"]).run(command="mutate")
    status = {(m["rule"], m["kind"]): m["status"] for m in run.report["mutants"]}
    rule = "When the risk is unknown, answer {LEVEL}."
    assert run.code == 0 and rules(run) == ["Be very brief.", rule]
    assert (status[rule, "delete"], status["Be very brief.", "delete"]) == ("case", "unprotected")


def test_a_known_failing_case_is_neither_run_nor_counted(project, model):
    failing = ORDINARY | {"id": "failing", "known_failing": "It is new."}
    project.start({SKILL: f"{RULE}\n"} | cases(ORDINARY, failing), agent=model.agent)
    run = project.run(command="mutate")
    assert "takes 5 agent calls" in run.log and run.report["agent_calls"] == 5
