"""The whole gate on a model API."""

import random

import pytest

from tests.support.fake_model import FakeModel, error
from tests.support.project import SKILL, cases, skill

PROMPT = "prompts/system.md"


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


def chat(project, model, listed, api="openai", **config):
    agent = {"type": "chat", "instructions": PROMPT, **model.settings(api)}
    return project.start(cases(*listed) | {PROMPT: "old"}, agent=agent, **config).write({PROMPT: "new"})


def numbered(count):
    return [{"id": f"c{n}", "input": str(n), "expected": "ok"} for n in range(count)]


@pytest.mark.parametrize("api", ["openai", "openai-responses", "anthropic"])
def test_each_side_gets_its_own_prompt_through_a_rate_limit(project, model, api):
    model.reply = lambda seen: 429 if len(model.seen) == 1 else "ok" if seen.system == "old" else "no"
    run = chat(project, model, numbered(1), api).run().ends("fail", "regression", "score")
    assert run.case("c0")["base"]["passed"] == run.case("c0")["base"]["trials"]


def test_the_progress_line_says_what_the_run_waits_for(project, model):
    limited = error(429, headers={"retry-after-ms": "750"})
    model.reply = lambda seen: limited if len(model.seen) == 1 else "ok"
    assert (
        "waiting for the rate limit of 127.0.0.1" in chat(project, model, numbered(1)).run().ends("pass").log
    )


def test_a_wrong_key_stops_the_run_at_once(project, model):
    model.key = "the-right-key"
    run = chat(project, model, numbered(50), concurrency=2).run(env={"OPENAI_API_KEY": "a-wrong-key"})
    assert "a-wrong-key" not in run.ends("error", "error").log
    assert len(model.requests) <= 2


def test_an_outage_on_head_is_no_regression(project, model):
    down = error(503, headers={"retry-after": "3600"})
    model.reply = lambda seen: down if seen.system == "new" else "ok"
    chat(project, model, numbered(1)).run().ends("error", "error")


def test_a_misspelt_instruction_file_is_an_error(project, model):
    run = chat(project, model, numbered(1)).write({PROMPT: None}).run().ends("error", "error")
    assert PROMPT in run.log and not model.requests


@pytest.mark.parametrize(("broken", "gates"), [(None, ()), ("7", ("regression",))])
def test_noise_passes_and_a_broken_case_among_it_is_named(project, model, broken, gates):
    dice = {}

    def reply(seen):
        chance = 0 if (seen.system, seen.user) == ("new", broken) else 0.85 if int(seen.user) % 2 == 0 else 1
        die = dice.setdefault((seen.system, seen.user), random.Random(seen.system + seen.user))
        return "ok" if die.random() < chance else "no"

    model.reply = reply
    run = chat(project, model, numbered(20), concurrency=1).run().ends("fail" if broken else "pass", *gates)
    assert [case["id"] for case in run.report["cases"] if case["status"] == "regressed"] == ["c7"] * len(
        gates
    )


@pytest.mark.parametrize(
    ("check", "gates"), [({"skill_not_used": "triage"}, set()), ({"contains": "ok"}, {"coverage"})]
)
def test_a_description_is_covered_only_by_a_case_about_that_skill(project, model, check, gates):
    agent = {"type": "chat", "skills": ".agents/skills", **model.settings()}
    project.start(cases({"id": "c", "input": "Hi", "checks": [check]}), agent=agent)
    assert project.write({SKILL: skill().replace("Rates", "Judges")}).run().gates == gates
