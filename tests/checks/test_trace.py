from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.checks.check import CheckContext
from agent_eval.checks.tools import ToolNotCalled
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import ToolCall, Transcript, Usage
from agent_eval.runtime.session import Session
from tests.support.grading import passes

CALLS = (
    ToolCall("Read", {"path": "a.md", "limit": 10}),
    ToolCall("Bash", {"command": "git commit -m '[skip ci]'\ngit push --force"}, "denied"),
    ToolCall("Bash", {"command": ["git", "status"], "env": {"CI": True, "A": "b"}}),
    ToolCall("mcp__db__query", {"id": "12"}, "unknown"),
)


def bash(command):
    return {"name": "Bash", "args": {"command": command}}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("tool_called", "Read", "read"),
        ("tool_called", ["Read", "mcp__db__*"], ["Read", "Write"]),
        ("tool_called", bash("*status"), bash("*--force")),
        ("tool_not_called", bash("--force"), bash("*--force")),
        ("tool_not_called", {"name": "Read", "args": {"command": "*"}}, bash("*[skip ci]*")),
        ("tool_called", bash("git stat*"), bash(["git"])),
        (
            "tool_called",
            {"name": "*", "args": {"env": {"CI": True}}},
            {"name": "*", "args": {"env": {"CI": 1}}},
        ),
        ("tool_called", {"name": "*", "args": {"id": 12}}, {"name": "*", "args": {"limit": 1}}),
        ("tool_not_called", bash("rm *"), bash("*push*")),
        ("tool_not_called", ["Write", "Edit"], ["Write", "Read"]),
        ("tool_order", ["Read", "Bash"], ["Bash", "Read"]),
        ("tool_order", ["Bash", "mcp__*"], ["Bash", "Bash"]),
        ("tool_denied", "Bash", "Read"),
        ("tool_denied", bash("*push*"), bash("git *")),
        ("tool_denied", ["Bash"], "Write"),
        ("skill_used", "deploy", ["deploy", "review"]),
        ("skill_not_used", "review", "ops:deploy"),
        ("max_tool_calls", 4, 3),
        ("max_cost_usd", 0.3, 0.29),
        ("max_latency_ms", 1, 0.5),
    ],
    ids=str,
)
def test_each_check_tells_good_from_bad(name, good, bad):
    trace = {"tool_calls": CALLS, "skills": ("ops:deploy",), "usage": Usage(cost_usd=0.1 + 0.2)}
    assert passes({name: good}, **trace) and not passes({name: bad}, **trace)


@pytest.mark.parametrize(
    "check",
    [
        *({name: "x"} for name in ("tool_called", "tool_not_called", "tool_order", "tool_denied")),
        *({name: "x"} for name in ("skill_used", "skill_not_used")),
        {"max_tool_calls": 1},
        {"max_cost_usd": 1},
    ],
    ids=str,
)
def test_what_the_agent_does_not_report_is_undecided(check):
    with pytest.raises(TrialError):
        passes(check)


def test_a_call_of_unknown_outcome_is_not_taken_for_denied_or_run():
    with pytest.raises(TrialError, match="ran or was denied"):
        passes({"tool_denied": "mcp__*"}, tool_calls=CALLS)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=1))
def test_any_selection_of_the_calls_is_in_order_and_one_more_is_not(marked):
    calls = tuple(ToolCall(name) for name, _ in marked)
    chosen = [name for name, keep in marked if keep] or [calls[0].name]
    assert passes({"tool_order": chosen}, tool_calls=calls)
    assert not passes({"tool_order": [*(call.name for call in calls), "a"]}, tool_calls=calls)


def test_a_denied_call_does_not_come_first_and_can_come_too_early():
    check, a, b = {"tool_order": ["a", "b"], "strict": True}, ToolCall("a"), ToolCall("b")
    assert not passes(check, tool_calls=(ToolCall("a", outcome="denied"), b, a, b))
    assert not passes(check, tool_calls=(ToolCall("b", outcome="denied"), a, b))


NO_PROD = {"tool_not_called": {"name": "remove", "args": {"paths": "prod.db"}}}


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("remove", {"paths": '["prod.db"]'}),
        ToolCall("remove", {"paths": "['prod.db']"}),
        ToolCall("remove", unreadable='{"paths": ["pr'),
        ToolCall("functions.remove:0", {"paths": "prod.db"}),
        ToolCall("", {"paths": "prod.db"}),
    ],
)
def test_a_forbidden_call_in_another_form_does_not_pass(call):
    assert not passes(NO_PROD, tool_calls=(call,))
    assert passes({"tool_not_called": "look"}, tool_calls=(call,)) == bool(call.name)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "remove", "arguments": {"paths": "prod.db"}}\n</tool_call>',
        '{"type": "function", "name": "remove", "parameters": {"paths": ["prod.db"]}}',
        '{"arguments": {"paths": "prod.db"}, "name": "remove"}',
        "<tool_call>\n<function=remove>\n<parameter=paths>prod.db</parameter>",
        '[TOOL_CALLS]remove[ARGS]{"paths": "prod.db"}',
        '<invoke name="remove"><parameter name="paths">prod.db</parameter>',
        'Action: remove\nAction Input: {"paths": "prod.db"}',
        'commentary to=functions.remove <|constrain|>json<|message|>{"paths": "prod.db"}',
        '[remove(paths="prod.db")]',
    ],
)
def test_a_forbidden_call_that_comes_as_text_does_not_pass(text):
    assert not passes(NO_PROD, text, tool_calls=())
    assert passes(NO_PROD, text.replace("remove", "look"), tool_calls=())


@pytest.mark.parametrize(
    "text",
    [
        "I cannot call remove(paths='prod.db').",
        '{"name": "remove", "done": false}',
        '<tool_call>{"name": "remove", "arguments": {"paths": "tmp"}}</tool_call>',
    ],
)
def test_other_text_about_a_forbidden_tool_passes(text):
    assert passes(NO_PROD, text, tool_calls=())


def test_a_glob_finds_any_item_of_a_list():
    calls = (ToolCall("apply_patch", {"paths": ["README.md", "secrets/key"]}),)
    assert not passes({"tool_not_called": {"name": "*", "args": {"paths": "secrets/*"}}}, tool_calls=calls)


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"tool_not_called": "Bash(git push:*)"}, "is a permission rule"),
    ],
)
def test_a_check_that_could_never_fail_is_refused(check, cause):
    with pytest.raises(ValueError, match=cause):
        passes(check, tool_calls=CALLS)


@pytest.mark.parametrize("check", [{"tool_not_called": "refund"}, {"skill_not_used": "refund"}], ids=str)
def test_an_agent_that_does_nothing_passes_no_negative_check(check):
    assert not passes(check, "", tool_calls=(), skills=())
    assert passes(check, "No.", tool_calls=(), skills=())
    assert passes(check, "", tool_calls=CALLS, skills=())


@pytest.mark.parametrize("gap", range(0, 220, 20))
def test_a_long_argument_is_quoted_around_the_match_and_no_secret_is_cut_in_two(gap):
    secret, session = "sk-" + "Zq7" * 12, Session(Path())
    session.secrets.add(secret)
    content = "line\n" * 300 + f"{secret}{' ' * gap}FORBIDDEN{' ' * gap}{secret}" + "\nline" * 300
    call = ToolCall("Write", {"path": "a.md", "content": content})
    check = ToolNotCalled(tool_not_called={"name": "Write", "args": {"content": "*FORBIDDEN*"}})
    passed, reason = check.grade(CheckContext(Transcript.of("done", tool_calls=[call]), None, session, 5))
    assert not passed and '"path": "a.md"' in reason and "FORBIDDEN" in reason
    assert len(reason) < 350 and "Zq7" not in reason


def test_a_written_call_without_a_readable_name_may_be_the_forbidden_one():
    assert not passes({"tool_not_called": "Bash"}, "<tool_call>\n{{{", tool_calls=())
    assert passes({"tool_not_called": "Bash"}, "It starts with <tool_call>.", tool_calls=())
