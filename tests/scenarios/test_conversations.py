"""Cases in which a scripted or a simulated user answers the agent."""

import json

import pytest

from agent_eval.report.format import Report
from tests.support.fake_model import Call, FakeModel, Say
from tests.support.project import HARMLESS, SKILL, behaviour, cases, config, skill

PROMPT = "prompts/system.md"
ASKS = "Ask for the confirmation number."
BOOKING = {
    "id": "c",
    "input": "Seat 14C.",
    "replies": [{"when": "confirmation", "say": "LL0EZ6", "checks": [{"tool_not_called": "update_seat"}]}],
    "checks": [{"tool_called": {"name": "update_seat", "args": {"booking": "LL0EZ6"}}}],
    "critical": True,
}
SIMULATED = {"id": "c", "input": "Hello.", "user": "You want a refund.", "checks": [{"contains": "ok"}]}


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture
def judge():
    with FakeModel() as server:
        yield server


def chat(project, model, case, api="openai", agent=None, **keys):
    tools = [{"name": "update_seat", "result": "A private result."}]
    agent = {"type": "chat", "instructions": PROMPT, "tools": tools, **model.settings(api), **(agent or {})}
    return project.start(cases(case) | {PROMPT: ASKS}, agent=agent, **keys).write({PROMPT: "Be quick."})


def airline(seen):
    if seen.tool_results:
        return "Changed."
    if "LL0EZ6" in seen.user or ASKS not in seen.system:
        return Call("update_seat", {"booking": "LL0EZ6" if "LL0EZ6" in seen.user else "UNKNOWN"})
    return "Your confirmation number?"


def example(project, side="head"):
    [case] = Report.model_validate_json((project.root / "report.json").read_text()).cases
    return getattr(case, side).example


def echoing(python):
    return behaviour(f"messages = json.loads(text)\nlast = messages[-1]['content']\n{python}")


@pytest.mark.parametrize("api", ["openai", "openai-responses", "anthropic"])
def test_an_agent_that_stops_asking_is_stopped_and_blamed(project, model, api):
    model.reply = airline
    project.write({"prompts/tone.md": "Be kind."})
    chat(project, model, BOOKING, api, agent={"instructions": [PROMPT, "prompts/tone.md"]})
    run = project.write({"prompts/tone.md": "Be friendly."}).run()
    assert "critical" in run.gates and run.case("c")["base"]["passed"] == run.case("c")["base"]["trials"]
    assert [culprit["path"] for culprit in run.finding("critical")["blame"]["culprits"]] == [PROMPT]
    assert "The conversation never came to reply 1." in run.log and "- Scripted user: LL0EZ6" in run.log


@pytest.mark.slow
def test_shards_calibrate_and_mutate_take_a_conversation(project, model):
    model.reply = airline
    chat(project, model, BOOKING)
    for number in "12":
        project.cli("run", "--shard", f"{number}/2", "--json", project.root / "shards" / f"{number}.json")
    merged = project.run(project.root / "shards", command="merge")
    assert "critical" in merged.gates and "- Scripted user: LL0EZ6" in merged.log
    project.write({PROMPT: ASKS})
    assert project.cli("calibrate").returncode == 0
    mutants = project.run(PROMPT, command="mutate").report["mutants"]
    assert [mutant["caught_by"] for mutant in mutants if mutant["kind"] == "delete"] == [["c"]]


def test_suggest_drafts_replies_but_none_that_runs_a_command(project, model, judge):
    model.reply = airline
    draft = {key: BOOKING[key] for key in ("input", "replies", "checks")}
    runs = draft | {"id": "runs", "replies": [{"say": "a", "checks": [{"command": "true"}]}]}
    judge.reply = lambda seen: json.dumps({"cases": [draft | {"id": "asks"}, runs]})
    other = {"id": "other", "input": "LL0EZ6", "expected": "Changed."}
    log = chat(project, model, other, judge=judge.settings()).cli("suggest").stdout
    assert "say: LL0EZ6" in (project.path / "agent-eval-drafts.yml").read_text()
    assert "may not have a `command` check" in log


def test_a_table_can_hold_replies(project):
    table = 'id,input,replies,expected\none,a,"Yes, go on","Yes, go on"\ntwo,a,"[b, {when: b, say: c}]",c\n'
    project.start({"evals/cases.csv": table} | echoing("answer = last"), cases="evals/*.csv")
    assert [case["head"]["passed"] for case in project.write(HARMLESS).run().report["cases"]] == [2, 2]


def test_the_chat_agent_keeps_its_tool_results_and_skills(project, model):
    def reply(seen):
        name = next(name for name in seen.tools if "skill" in name)
        if "Read it." not in seen.user:
            return "Loaded." if seen.tool_results else Call(name, {"name": "triage"})
        return seen.tool_results[1] if seen.tool_results[1:] else Call("read_file", {"path": "notes.md"})

    model.reply = reply
    project.write({SKILL.replace("SKILL.md", "notes.md"): "A note."})
    case = {"id": "c", "input": "Go.", "replies": "Read it.", "expected": "A note."}
    chat(project, model, case, agent={"skills": ".agents/skills", "max_turns": 2}).run().ends("pass")


def test_each_reply_is_said_once_and_the_first_that_fits_goes_first(project):
    replies = [
        {"when": "heard b", "say": "c"},
        "b",
        {"when": "never", "say": "x"},
        {"when": "heard", "say": "d"},
    ]
    case = {"id": "c", "input": "a", "replies": replies, "expected": "heard d after 7"}
    agent = echoing("answer = f'heard {last} after {len(messages)}'")
    project.start(cases(case) | agent).write(HARMLESS).run().ends("pass")


def test_a_replys_checks_see_the_workspace_and_the_calls_of_their_moment(project):
    agent = echoing(
        "open('log.txt', 'a').write(last)\nresult = {'tool_calls': [{'name': last}], 'cost_usd': 0.01}"
    )
    early = [{"file": "log.txt", "not_contains": "second"}, {"tool_not_called": "second"}]
    checks = [{"file": "log.txt", "contains": "firstsecond"}, {"tool_order": ["first", "second"]}]
    case = {"id": "c", "input": "first", "replies": [{"say": "second", "checks": early}], "checks": checks}
    run = project.start(cases(case) | agent).write(HARMLESS).run().ends("pass")
    assert run.case("c")["head"]["passed"] == 2 and run.case("c")["head"]["cost_usd"] == pytest.approx(0.02)


@pytest.mark.slow
def test_one_timeout_covers_all_turns(project):
    case = {"id": "c", "input": "a", "replies": ["b"] * 20, "expected": "low"}
    project.start(cases(case) | behaviour("time.sleep(0.1)"), timeout_s=0.5, trials=1).write(HARMLESS)
    assert (
        "Timed out after 0.5 s (`timeout_s`, for all turns together)"
        in project.run().ends("error", "error").log
    )


def test_an_error_in_a_later_turn_keeps_the_earlier_ones(project):
    case = {"id": "c", "input": "a", "replies": "crash", "expected": "low"}
    project.start(cases(case) | echoing("last == 'crash' and sys.exit(1)"), trials=1).write(HARMLESS)
    project.run().ends("error", "error")
    events = example(project).transcript.load().events
    assert [(event.turn, event.text.strip()) for event in events] == [(1, "a"), (1, "low"), (2, "crash")]


def test_a_simulated_user_sees_only_the_messages_and_costs_the_agent_nothing(project, model, judge):
    model.reply = lambda seen: "ok" if seen.tool_results else Call("update_seat")
    judge.reply = lambda seen: Say("Refund me.", input_tokens=1_000_000, output_tokens=0)
    turns = [{"role": "system", "content": "A private rule."}, {"role": "user", "content": "Hello."}]
    case = SIMULATED | {"input": turns, "replies": "Scripted.", "max_replies": 2}
    price = {"price": {"input": 1, "output": 0}}
    run = chat(project, model, case, agent=price, judge=judge.settings() | price, trials=1).run().ends("pass")
    assert len(judge.seen) == 4 and "You want a refund." in judge.seen[0].system
    longest = max((json.loads(seen.user) for seen in judge.seen), key=len)
    assert [each["text"] for each in longest] == ["Hello.", "ok", "Scripted.", "ok", "Refund me.", "ok"]
    assert run.case("c")["head"]["cost_usd"] == pytest.approx(0.0005)
    assert run.report["spend_usd"] == pytest.approx(4.001)


def test_a_simulated_user_counts_toward_the_spend_cap(project, model, judge):
    judge.reply = lambda seen: Say("More.", input_tokens=1_000_000)
    costly = judge.settings() | {"price": {"input": 1, "output": 0}}
    run = chat(project, model, SIMULATED, judge=costly, max_spend_usd=2).run().ends("error", "error")
    assert "max_spend_usd" in run.log


@pytest.mark.parametrize(
    ("words", "said"), [("[DONE]", []), ("**DONE**", []), ("Yes, go ahead. [DONE]", ["Yes, go ahead."])]
)
def test_a_simulated_user_ends_the_conversation(project, model, judge, words, said):
    judge.reply = lambda seen: words
    chat(project, model, SIMULATED, judge=judge.settings()).run().ends("pass")
    events = example(project).transcript.load().events
    assert [event.text for event in events if getattr(event, "origin", "") == "simulated_user"] == said


@pytest.mark.parametrize("fault", [400, Say(" "), Say("No.", stop="refused"), Say("I wa", stop="truncated")])
def test_a_fault_of_the_simulated_user_is_an_error(project, model, judge, fault):
    judge.reply = lambda seen: fault
    run = chat(project, model, SIMULATED, judge=judge.settings(), trials=1).run().ends("error", "error")
    assert "The simulated user" in run.log


def test_defaults_reach_the_cases_that_do_not_set_the_key(project):
    listed = [{"id": "inherits", "input": "a", "expected": "["}, {"id": "off", "input": "a", "expected": "a"}]
    listed[1]["replies"] = []
    project.start(cases(*listed) | behaviour("answer = text[0]"), defaults={"replies": "b"})
    assert [
        case["head"]["passed"] for case in project.write(HARMLESS).run().ends("pass").report["cases"]
    ] == [2, 2]


def test_editing_a_default_is_one_finding_and_moving_a_key_there_is_none(project):
    plain = [{"id": name, "input": "a", "expected": "low"} for name in "abc"]
    project.start(cases(*(case | {"replies": "b"} for case in plain)), defaults={"max_replies": 2})
    project.write(cases(*plain) | config(defaults={"replies": "b", "max_replies": 3}))
    findings = project.plan().report["findings"]
    assert [finding["message"] for finding in findings] == ["This change alters `defaults.max_replies`."]


@pytest.mark.slow
def test_bases_replies_apply_and_the_cache_knows_them(project):
    def case(reply):
        return cases({"id": "c", "input": "a", "replies": reply, "expected": "b", "critical": True})

    cache = ("--cache", project.root / "cache")
    project.start(case("b") | echoing("answer = last")).write(HARMLESS | case("other"))
    run = project.run(*cache).ends("fail", "rules", "critical", "score")
    assert run.case("c (edited)")["head"]["passed"] == 0
    assert "`replies` of the case `c`" in run.log and run.case("c")["head"]["passed"] == 5
    project.commit().git("branch", "--force", "main")
    assert project.write({SKILL: skill()}).run(*cache).case("c")["head"]["passed"] == 0


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("replies:\n    - ok\n    - {when: '(', say: a}", 6, "not a valid regex"),
        ("replies:\n    - when: a", 5, "`say` is missing"),
        ("replies:\n    - sya: a", 5, "Did you mean `say`?"),
        ("replies:\n    - Note: it is late", 5, "put it in quotes"),
        ("replies:\n    - say: a\n      checks: [{contain: a}]", 6, "Did you mean `contains`?"),
        ("replies:\n    - It is order #12", 5, "as a comment"),
        ("max_replies: 0", 4, "`max_replies` cannot be `0`"),
        ("user: You are angry.", 1, "has a `user`, whom the judge's model plays"),
    ],
)
def test_a_mistake_is_an_error_with_its_line(project, lines, line, cause):
    project.start().write({"evals/new.yml": f"- id: c\n  input: a\n  expected: b\n  {lines}\n"})
    run = project.plan().ends("error", "error")
    assert cause in run.log and run.finding("error")["line"] == line


def test_a_reply_that_no_trial_says_is_a_note(project, model):
    model.reply = lambda seen: "I refuse, ok?" if "Hello" in seen.user else "ok"
    replies = [{"when": "refuse", "say": "Please."}, {"when": "refsue", "say": "I insist."}]
    greeted = {"id": "c", "input": "Hello.", "checks": [{"contains": "ok"}]}
    chat(project, model, greeted, defaults={"replies": replies})
    run = project.write(cases(greeted, greeted | {"id": "d", "input": "Hi."})).run().ends("pass")
    [note] = [note for note in run.report["notes"] if "`when`" in note]
    assert "`refsue` in `c`" in note and "`refuse`" not in note
