"""How a turn's events are made from what the agent, the gateway and the fakes saw."""

import subprocess
import sys
from unittest.mock import Mock

import pytest

from agent_eval.agents.agent import Task
from agent_eval.agents.events import events_of
from agent_eval.agents.fakes.installing import installed_fakes
from agent_eval.agents.fakes.settings import Fakes
from agent_eval.agents.fakes.stub import NOT_RECORDED
from agent_eval.agents.own_agent import Report
from agent_eval.checks.tools import ToolOrder
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import Message, MessageEvent, SeenCall
from agent_eval.workspaces.workspace import PLUGINS_FOLDER, Workspace
from tests.support.fake_model import Call, FakeModel
from tests.support.project import SKILL, cases, skill

FAKES = Fakes(commands={"gh": "ok"}, tools=[{"name": "ticket"}])
AGENT = """
import json, os, subprocess, urllib.request

def gh(words):
    return subprocess.run(["gh", words], capture_output=True, text=True).stdout

gh("at-start")
about = {"description": "", "parameters": {"type": "object"}}
tools = [{"type": "function", "function": {"name": name} | about} for name in ("look", "merge", "approve")]
messages = [{"role": "user", "content": open("%s").read()}]
while True:
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
    url, key = os.environ["OPENAI_BASE_URL"] + "/chat/completions", os.environ["OPENAI_API_KEY"]
    request = urllib.request.Request(url, body, {"authorization": "Bearer " + key})
    messages.append(said := json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    if not said.get("tool_calls"):
        break
    for call in said["tool_calls"]:
        name = call["function"]["name"]
        result = "approved" if name == "approve" else gh(name)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
gh("at-end")
print(said["content"])
"""


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([], ["at-start", "Look", "look", "Merge", "merge", "Approve", "at-end"]),
        ([{"tool": "look"}], ["Merge", "merge", "Approve", "at-end"]),
    ],
)
def test_a_fake_command_follows_the_tool_that_ran_it(project, steps, expected):
    def pattern(word):
        return word.lower() if word.istitle() else {"name": "gh", "args": {"command": word}}

    checks = [{"tool_order": [*map(pattern, expected)]}, {"max_tool_calls": len(expected)}]
    case = {"id": "c", "input": "Go.", "steps": steps, "fakes": {"commands": {"gh": "ok"}}, "checks": checks}
    with FakeModel() as model:
        model.reply = lambda seen: [Call("look"), Call("merge"), Call("approve"), "done"][
            len(seen.tool_results)
        ]
        run = f"{sys.executable} -S bot.py"
        agent = {"type": "command", "run": run, "api": "openai", "base_url": model.settings()["base_url"]}
        project.start(cases(case) | {"bot.py": AGENT % SKILL}, agent=agent, trials=1)
        head = project.write({SKILL: skill("New.")}).run().ends("pass").case("c")["head"]
    assert head["passed"] == head["trials"] > 0


def events(seen, recorded=(), **keys):
    task = Task([], (), 1, keys.pop("workspace", None), fakes=FAKES, fake_calls=lambda: recorded, **keys)
    return events_of(task, seen)


def test_a_later_turn_has_its_number_and_only_its_own_input():
    reply = MessageEvent("user", "Yes.", "scripted_reply")
    task = Task([Message(role="user", content="Go.")], (), 1, None, turn=2, reply=reply)
    said, call = events_of(task, [SeenCall("ls", {})])
    assert (said.text, said.turn, call.turn) == ("Yes.", 2, 2)


def test_a_call_that_the_agent_and_a_fake_both_saw_counts_once():
    reported = SeenCall("mcp__fakes__ticket", {"id": 1}, "unknown", id="a", parent="b")
    [call] = events([reported], [SeenCall("ticket", {"id": 1}, result="open", fake="answered")])
    assert (call.name, call.id, call.parent, call.outcome, call.result) == ("ticket", "a", "b", "run", "open")


@pytest.mark.parametrize(("at", "place", "parent"), [(1, 0, None), (4, 2, "a"), (6, 3, "a"), (10, 3, None)])
def test_a_fake_follows_its_shell_command_and_a_hooks_comes_before_the_next_call(at, place, parent):
    seen = [
        SeenCall("Agent", {}, id="a", started_at=2, ended_at=9),
        SeenCall("Read", {}, parent="a", started_at=3, ended_at=3),
        SeenCall("Bash", {"command": "sh x"}, parent="a", started_at=5, ended_at=7),
        MessageEvent("assistant", "Done."),
    ]
    call = events(seen, [SeenCall("gh", {"command": "pr"}, ended_at=at)])[place]
    assert (call.name, call.parent) == ("gh", parent)


def test_a_plugins_path_is_the_repositorys_in_a_fakes_call_too(tmp_path):
    recorded = [SeenCall("gh", {"command": f"-F {PLUGINS_FOLDER}/body.md"})]
    [call] = events([], recorded, workspace=Workspace(tmp_path))
    assert call.args == {"command": "-F body.md"}


@pytest.mark.parametrize(
    ("name", "result", "cause"),
    [("ticket", "real", "other than the case's fake"), ("Bash", f"{NOT_RECORDED}: No.", "not be recorded")],
)
def test_a_call_that_missed_its_fake_is_an_error(name, result, cause):
    with pytest.raises(TrialError, match=cause):
        events([SeenCall(name, {}, result=result)])


def test_the_listener_leaves_out_a_checks_calls_and_notices_that_its_pipe_is_gone(tmp_path):
    workspace = Workspace(tmp_path)
    for folder in (workspace.home, workspace.temp):
        folder.mkdir()

    def gh(word):
        subprocess.run([workspace.fake_commands / "gh", word], check=True, capture_output=True)

    with installed_fakes(FAKES, workspace) as listener:
        gh("agent")
        with listener.paused():
            gh("check")
        assert [call.args for call in listener.calls()] == [{"command": "agent"}]
        listener.pipe.unlink()
        with pytest.raises(TrialError, match="emptied"):
            listener.calls()


@pytest.mark.parametrize(
    ("timed", "reported", "order", "expected"),
    [
        ("", "read", "read gh", None),
        ("", "read", "gh read", None),
        ("", "read", "gh git", True),
        ("", "read", "git gh", False),
        ("", "read", "read gh write", False),
        ("", "gh read", "gh read", True),
        ("", "gh read", "read gh", False),
        ("", "git", "gh git", True),
        ("", "git", "git gh", False),
        ("ask", "read", "read ask", None),
        ("ask", "gh", "gh ask", None),
        ("ask", "read ask write", "read ask write", True),
        ("ask", "read ask write", "ask read", False),
    ],
)
def test_tool_order_does_not_guess(timed, reported, order, expected):
    """Fakes saw `gh` and then `git`, and the gateway saw `timed` after them."""
    recorded = [SeenCall(name, {"command": ""}, ended_at=at) for at, name in enumerate(("gh", "git"), 1)]
    task = Task([], (), 1, None, fakes=Fakes(commands={"gh": "", "git": ""}), fake_calls=lambda: recorded)
    asked = [SeenCall(timed, {}, started_at=3, ended_at=4)]
    recording = Mock(events=lambda: asked) if timed else None
    report = Report("Done.", tool_calls=[SeenCall(name, {}) for name in reported.split()])
    context = Mock(transcript=report.transcript(task, 0, recording))
    check = ToolOrder(tool_order=order.split())
    if expected is None:
        with pytest.raises(TrialError, match="their order is not known"):
            check.grade(context)
    else:
        assert check.grade(context).passed is expected
