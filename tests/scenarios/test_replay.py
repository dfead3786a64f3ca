import sys

import pytest

from tests.support.fake_model import Call, FakeModel
from tests.support.project import cases

KEY = {"KEY": "sk-madeUpKey0123456789"}
BOT = """\
import json, os, sys, time, urllib.request
from concurrent.futures import ThreadPoolExecutor
def ask(text):
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
    return json.load(reply)["choices"][0]["message"]["content"]
page = open(f"prompts/{input()}.md").read()
"""
PLAIN = BOT + "print(ask(page))\n"
TIDIED = {"prompts/bot.py": PLAIN + "# Tidied.\n"}


@pytest.fixture
def model():
    with FakeModel(KEY["KEY"]) as model:
        model.reply = lambda seen: "no" if "BROKEN" in seen.user else "ok"
        yield model


def cache(project):
    return "--cache", project.root / "cache"


def remembered(project, model, files, **keys):
    run = project.start(files, **keys).run("--remember", *cache(project), env=KEY).ends("pass")
    model.seen.clear()
    return run


def own(project, model, bot=PLAIN, tied=False):
    server = {"api": "openai", "base_url": f"{model.url}/v1", "api_key_env": "KEY"}
    agent = {"type": "command", "run": f"{sys.executable} -S prompts/bot.py", **server}
    listed = [
        {"id": n, "input": n, "expected": "ok"} | ({"paths": f"prompts/{n}.md"} if tied else {}) for n in "ab"
    ]
    files = {"prompts/a.md": "The first page.", "prompts/b.md": "The second page.", "prompts/bot.py": bot}
    gates = {"max_latency_increase": "off"}
    return remembered(project, model, files | cases(*listed), agent=agent, gates=gates)


def test_a_refactoring_needs_no_key_with_calls_at_once_and_its_folder_in_the_prompt(project, model):
    model.reply = lambda seen: seen.user.split()[0]
    bot = BOT + (
        "said = list(ThreadPoolExecutor().map(ask, [f'{os.getcwd()} {n}' for n in ORDER]))\n"
        "print('ok' if said == [os.getcwd()] * 3 else said)\n"
    )
    own(project, model, bot.replace("ORDER", "'xyz'"))
    run = project.write({"prompts/bot.py": bot.replace("ORDER", "'zyx'")}).run(*cache(project)).ends("pass")
    assert (run.report["model_calls"], run.report["replayed_calls"], model.seen) == (0, 12, [])
    assert "0 paid model calls and 12 replayed" in run.log


def test_without_a_key_what_the_model_would_see_is_shown(project, model):
    own(project, model)
    project.write({"prompts/b.md": "Another page."})
    assert project.plan(*cache(project)).report["suites"][0]["likely_free"] == ["a"]
    run = project.run(*cache(project)).ends("error", "error")
    assert run.finding("error")["kind"] == "key-needed" and not model.seen
    assert "- content: The second page.\n+ content: Another page." in run.finding("error")["message"]


def test_only_what_the_model_sees_differently_is_paid_for(project, model):
    own(project, model)
    run = project.write({"prompts/b.md": "BROKEN"}).run(*cache(project), env=KEY)
    assert run.finding("regression")["case"] == "b"
    assert {seen.user for seen in model.seen} == {"BROKEN", "The second page."}
    assert run.report["model_calls"] == len(model.seen)


def test_a_replay_finds_the_case_whose_tie_is_wrong(project, model):
    own(project, model, BOT + "print(ask(page + open('prompts/b.md').read()))", tied=True)
    run = project.write({"prompts/b.md": "BROKEN"}).run(*cache(project), env=KEY)
    assert {case["id"] for case in run.report["cases"] if case["status"] == "regressed"} == {"a", "b"}


def test_heads_replies_are_not_recorded(project, model):
    own(project, model)
    recordings = project.root / "cache/agent-eval-store/recordings"
    project.write({"prompts/b.md": "Another page."}).run(*cache(project), env=KEY).ends("pass")
    assert KEY["KEY"] not in "".join(file.read_text() for file in recordings.iterdir())
    run = project.write(TIDIED).run(*cache(project)).ends("error", "error")
    assert "Another page." in run.finding("error")["message"]


@pytest.mark.parametrize("damage", [lambda texts: [""] * 4, lambda texts: texts[1:] + texts[:1]])
def test_a_damaged_or_swapped_recording_only_costs_calls(project, model, damage):
    own(project, model)
    files = sorted((project.root / "cache/agent-eval-store/recordings").iterdir())
    for file, text in zip(files, damage([file.read_text() for file in files]), strict=True):
        file.write_text(text)
    report = project.write(TIDIED).run(*cache(project), env=KEY).ends("pass").report
    assert report["replayed_calls"] == 0 < report["model_calls"]


def test_a_merge_that_the_model_does_not_see_is_remembered_for_free(project, model):
    own(project, model)
    project.git("switch", "main")
    project.commit(TIDIED).run("--remember", *cache(project), "--base", "main~", "--head", "main").ends(
        "pass"
    )
    project.git("switch", "--create", "next")
    assert project.write({"prompts/bot.py": PLAIN}).run(*cache(project)).ends("pass").report["replayed_calls"]


def test_a_note_shows_why_requests_never_repeat(project, model):
    run = own(project, model, BOT + "print(ask(f'It is {time.time()}'))")
    [note] = [note for note in run.report["notes"] if "never repeat" in note]
    assert "+ content: It is " in note


@pytest.mark.parametrize(("api", "name"), [("anthropic", "fake-model"), ("openai", "gpt-6")])
def test_chat_with_several_turns_a_simulated_user_and_a_judge(project, model, api, name):
    def reply(seen):
        if "You grade" in seen.system:
            return f'{{"reason": "So.", "pass": {"false" if "rude" in seen.user else "true"}}}'
        if "You play a user" in seen.system:
            return "Go on. [DONE]"
        return "ok" if seen.tool_results else Call("load_skill", {"name": "triage"})

    model.reply = reply
    settings = model.settings(api) | {"api_key_env": "KEY", "model": name}
    rubric = {"rubric": "It is polite.", "examples": {"pass": ["Hello"], "fail": ["rude"]}}
    case = {"id": "a", "input": "Hi", "user": "You are in a hurry.", "checks": [rubric]}
    other = ".agents/skills/other/SKILL.md"
    files = cases(case, case | {"id": "b"}) | {other: "---\nname: other\ndescription: Other.\n---\nOld.\n"}
    agent = {"type": "chat", "skills": [".agents/skills"], **settings}
    remembered(project, model, files, agent=agent, judge=settings, untested=[other], probes=0)
    run = project.write({other: files[other].replace("Old", "New")}).run(*cache(project)).ends("pass")
    assert run.report["replayed_calls"] >= 4 * 4 and not model.seen
