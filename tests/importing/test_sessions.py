"""Claude Code's session logs. tests/programs/test_steps.py imports one that the real program wrote."""

import json

import pytest
import yaml


def record(name, parent, role, content, reply=None, **more):
    message = {"role": role, "content": content} | ({"id": reply} if reply else {})
    return {
        "uuid": name,
        "parentUuid": parent,
        "type": role,
        "cwd": "/home/a/shop",
        "message": message,
        **more,
    }


def call(name, parent, tool, reply=None, **args):
    return record(
        name, parent, "assistant", [{"type": "tool_use", "id": name, "name": tool, "input": args}], reply
    )


def result(of, text="ok", is_error=False, **more):
    block = {"type": "tool_result", "tool_use_id": of, "content": text, "is_error": is_error}
    return record(f"{of}-result", of, "user", [block], **more)


COMMAND = "<command-message>ship</command-message>\n<command-name>/ship</command-name>"
COMMAND += "\n<command-args>v2</command-args>"
SESSION = [
    {"type": "summary", "summary": "Shipping"},
    record("clear", None, "user", "<command-name>/clear</command-name>"),
    record("start", "clear", "user", COMMAND),
    record(
        "skill", "start", "user", "Base directory for this skill: /home/a/.claude/ship\n\nShip.", isMeta=True
    ),
    call("rewound", "skill", "Bash", command="rm -r src"),
    result("rewound"),
    call("read", "skill", "Read", "both", file_path="/home/a/.claude/ship/more.md"),
    result("read"),
    call("test", "skill", "Bash", "both", command="npm test"),
    result("test", "Exit code 1", is_error=True),
    call("sub", None, "Grep", pattern="a") | {"isSidechain": True},
    call("denied", "test-result", "Bash", command="git push"),
    result("denied", "The user doesn't want to proceed.", is_error=True),
    call("ask", "denied-result", "AskUserQuestion", questions=[{"question": "Which?"}]),
    result("ask", toolUseResult={"answers": {"Which?": "Minor"}}),
    call("write", "ask-result", "Write", file_path="/home/a/shop/NOTES.md", content="no"),
    result("write"),
    call("pr", "write-result", "Bash", command="gh pr create"),
    result("pr"),
    record("end", "pr-result", "assistant", [{"type": "text", "text": "Shipped."}]),
]


def imported(project, *options, start="", newline="\n"):
    project.write({"session.jsonl": start + newline.join(map(json.dumps, SESSION))})
    return project.cli("import", "session.jsonl", "--out", "cases.yml", *options)


@pytest.mark.parametrize(
    ("until", "saved"), [("4", {}), ("NOTES.md", {"start": "\ufeff", "newline": "\r\n"})]
)
def test_the_steps_are_what_was_really_done_up_to_that_point(project, until, saved):
    done = imported(project, "--until", until, **saved)
    assert done.returncode == 0, done.stdout
    [case] = yaml.safe_load((project.path / "cases.yml").read_text())
    assert (case["input"], case["replies"], case["allow"]) == ("/ship v2", ["Minor"], ["Write"])
    assert case["steps"] == [
        {"tool": "Read", "args": {"file_path": "${CLAUDE_SKILL_DIR}/more.md"}},
        {"tool": "Bash", "args": {"command": "npm test"}},
        {"tool": "AskUserQuestion", "args": {"questions": [{"question": "Which?"}]}},
        {"tool": "Write", "args": {"file_path": "NOTES.md", "content": "no"}},
    ]
    assert case["checks"] == [{"tool_order": ["Bash"]}]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "5 Bash gh pr create"),
        (("--until", "Bash"), "Several steps fit"),
        (("--until", "99"), "No step fits"),
        (("--until", "Shipped"), "ends with that step"),
    ],
)
def test_a_point_that_is_not_clear_writes_nothing(project, options, said):
    done = imported(project, *options)
    assert done.returncode == 2 and said in done.stdout
    assert not (project.path / "cases.yml").exists()


def test_after_the_last_call_a_judge_compares_the_answer(project):
    assert imported(project, "--until", "gh pr").returncode == 0
    [case] = yaml.safe_load((project.path / "cases.yml").read_text())
    assert case["checks"] == [{"rubric": "The answer gives the substance of this reference: Shipped."}]
