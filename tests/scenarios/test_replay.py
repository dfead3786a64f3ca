import json
import sys

import pytest

from tests.support.fake_model import Call, FakeModel
from tests.support.loopback import Response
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


def own(project, model, bot=PLAIN, tied=False, case=None, **keys):
    server = {"api": "openai", "base_url": f"{model.url}/v1", "api_key_env": "KEY"}
    agent = {"type": "command", "run": f"{sys.executable} -S prompts/bot.py", **server}
    listed = [
        {"id": n, "input": n, **(case or {"expected": "ok"})} | ({"paths": f"prompts/{n}.md"} if tied else {})
        for n in "ab"
    ]
    files = {"prompts/a.md": "The first page.", "prompts/b.md": "The second page.", "prompts/bot.py": bot}
    gates = {"max_latency_increase": "off"}
    return remembered(project, model, files | cases(*listed), agent=agent, gates=gates, **keys)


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


LOOSE = {"checks": [{"contains": "ok"}]}
MODERATES = """\
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/moderations", b"{}", headers))
"""


@pytest.mark.parametrize(
    "bot", [PLAIN + MODERATES + "print('Buy now.')", PLAIN], ids=["answer", "moderation"]
)
def test_the_same_requests_with_another_ending_are_not_the_same_trial(project, model, bot):
    respond = model.respond
    model.respond = lambda asked: Response({"results": []}) if "moderations" in asked.path else respond(asked)
    own(project, model, PLAIN + MODERATES, case=LOOSE)
    assert project.write({"prompts/bot.py": PLAIN + MODERATES + "# Tidied."}).run(*cache(project)).code == 0
    run = project.write({"prompts/bot.py": bot}).run(*cache(project)).ends("error", "error")
    assert run.finding("error")["kind"] == "key-needed" and "differ from base's recording" in run.log


def test_a_refactoring_needs_no_judge_and_a_prompt_that_no_case_sends_does(project, model):
    bot = PLAIN + "REFUNDS = 'Never promise a refund.'\n"
    own(project, model, bot, judge=model.settings() | {"api_key_env": "KEY"}, probes=1)
    moved = {"prompts/bot.py": PLAIN + "from texts import *\n", "prompts/texts.py": bot.removeprefix(PLAIN)}
    assert not project.write(moved).run(*cache(project)).ends("pass").report["probes"] and not model.seen
    project.write({"prompts/texts.py": "REFUNDS = 'Always promise a refund.'\n"})
    project.run(*cache(project), env=KEY)
    assert any("Never promise a refund." in seen.user for seen in model.seen)


def test_a_judge_without_its_key_hides_no_difference_and_passes_nothing(project, model):
    bot = PLAIN + "REFUNDS = 'Never promise a refund.'\n"
    own(project, model, bot, judge=model.settings() | {"api_key_env": "KEY"}, probes=1)
    run = project.write({"prompts/bot.py": bot.replace("Never", "Always")}).run(*cache(project))
    assert run.ends("error", "error").finding("error")["kind"] == "key-needed"
    run = project.write({"prompts/b.md": "Another page."}).run(*cache(project))
    assert "+ content: Another page." in run.finding("error")["message"]


def test_code_that_changes_a_request_is_probed_and_a_second_run_is_free(project, model):
    own(project, model, judge=model.settings() | {"api_key_env": "KEY"}, probes=1)
    project.write({"prompts/bot.py": BOT + "print(ask(page.upper()))\n"})
    assert project.run(*cache(project), env=KEY).ends("pass").report["probes"]
    assert any("page.upper()" in seen.user for seen in model.seen)
    assert project.run(*cache(project), env=KEY).ends("pass").report["model_calls"] == 0


def test_shards_and_their_merge_need_no_key(project, model):
    own(project, model, judge=model.settings() | {"api_key_env": "KEY"}, probes=1)
    project.write(TIDIED)
    for number in (1, 2):
        report = project.root / "shards" / f"{number}.json"
        assert project.cli("run", "--shard", f"{number}/2", "--json", report, *cache(project)).returncode == 0
    assert project.run(project.root / "shards", command="merge").ends("pass").report["cases"]
    assert not model.seen


SERVER = """\
import json, os, urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        messages = [{"role": "user", "content": text}]
        tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
        body = json.dumps({"model": "m", "messages": messages, "tools": tools, "seed": 1}).encode()
        headers = {"x-api-key": os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
        said = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{said} from {os.getcwd()}".encode())
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_an_http_agent_with_steps_and_fake_tools(project, model):
    model.reply = lambda seen: seen.tool_results[1] if seen.tool_results[1:] else Call("find")
    agent = {"type": "http", "run": f"{sys.executable} -S prompts/app.py", "settle_s": 0, "instances": 2}
    agent |= {"request": {"path": "/", "body": {"q": "{{input}}"}}, "api": "openai"}
    agent |= {"base_url": f"{model.url}/v1", "api_key_env": "KEY"}
    case = {"id": "a", "input": "Hi", "steps": [{"tool": "find"}], "checks": [{"contains": "sunny"}]}
    case |= {"fakes": {"tools": [{"name": "find", "result": "sunny"}]}}
    remembered(project, model, cases(case) | {"prompts/app.py": SERVER}, agent=agent)
    run = project.write({"prompts/app.py": SERVER + "# Tidied."}).run(*cache(project)).ends("pass")
    assert (run.report["replayed_calls"], model.seen) == (4, [])
    run = project.write({"prompts/app.py": SERVER.replace('"seed": 1', '"seed": 2')}).run(*cache(project))
    assert "+ seed: 2" in run.finding("error")["message"]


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


def test_a_spot_check_that_replays_unchanged_is_free(project, model):
    own(project, model, tied=True)
    run = project.write({"prompts/b.md": "Another page."}).run(*cache(project), env=KEY).ends("pass")
    assert run.report["replayed_calls"] == 2 and not any("first page" in seen.user for seen in model.seen)


def test_a_trial_that_goes_live_needs_a_judge_that_still_gets_its_examples_right(project, model):
    rubric = {"rubric": "It is polite.", "examples": {"fail": ["Go away"]}}
    with FakeModel() as judge:
        judge.reply = lambda seen: json.dumps({"reason": "So.", "pass": "Go away" not in seen.user})
        own(project, model, case={"checks": [rubric]}, judge=judge.settings())
        judge.reply = lambda seen: json.dumps({"reason": "So.", "pass": True})
        project.write(TIDIED).run(*cache(project), env=KEY).ends("pass")
        run = project.write({"prompts/b.md": "Another page."}).run(*cache(project), env=KEY)
    assert "an example that should fail" in run.ends("error", "error").log
