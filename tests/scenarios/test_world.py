"""A case's fixture project, files, set-up and fakes, through the real command."""

import asyncio
import json
import os

import pytest

from agent_eval.agents.agent import Task
from agent_eval.agents.events import events_of
from agent_eval.agents.fakes.installing import installed_fakes
from agent_eval.agents.fakes.settings import Fakes
from agent_eval.core.transcript import SeenCall
from agent_eval.workspaces.workspace import Workspace
from tests.support.fake_model import Call, FakeModel
from tests.support.project import Symlink, cases, config

SCRIPT, SHOP = "prompts/do.sh", "evals/projects/shop"
AGENT = {"type": "command", "run": f"sh {SCRIPT}"}
GH = {"commands": {"gh": [{"args": "pr checks*", "stdout": "red", "exit": 1}, {"args": "pr merge*"}]}}
MERGE = {"name": "gh", "args": {"command": "pr merge*"}}


def start(project, script, others=None, settings=None, **keys):
    """Head differs from base by a comment in the agent."""
    written = cases({"id": "c", "input": "Go."} | keys) | {SCRIPT: script}
    project.start(written | (others or {}), **{"agent": AGENT, "trials": 1} | (settings or {}))
    return project.write({SCRIPT: f"{script}\n# Again."})


def passes(run):
    head = run.ends("pass").case("c")["head"]
    return head["passed"] == head["trials"] > 0


def test_a_fake_that_is_now_called_stops_the_change(project):
    before = "gh pr checks 1 && gh pr merge 1\n\n\n\n\n\n\n\necho done"
    start(project, before, fakes=GH, critical=True, checks=[{"tool_not_called": MERGE}])
    run = project.write({SCRIPT: before.replace("&&", ";") + "."}).run()
    assert run.code == 1 and run.finding("critical")["line"] == 1 and "pr merge 1" in run.log


def test_a_fake_never_falls_through_and_an_unmatched_call_is_named(project, tmp_path):
    (real := tmp_path / "bin/gh").parent.mkdir()
    real.write_text(f"#!/bin/sh\ntouch {tmp_path}/reached\n")
    real.chmod(0o755)
    script = "gh repo delete; bash -lc 'gh a'; sh -lc 'gh b'; echo text | gh pr merge -F -; echo done"
    order = [
        {"name": "gh", "args": args} for args in ({"command": "a"}, {"command": "b"}, {"stdin": "text*"})
    ]
    setup = f"gh pr checks; echo PATH={real.parent}:/usr/bin:/bin > ~/.bash_profile"
    checks = [{"tool_order": order}, {"tool_not_called": {"name": "gh", "args": {"command": "pr checks"}}}]
    start(project, script, fakes=GH, setup=setup, checks=checks)
    run = project.run(env={"PATH": f"{real.parent}:{os.environ['PATH']}"})
    assert passes(run) and not (tmp_path / "reached").exists()
    assert "`gh repo delete` in `c`" in run.report["notes"][0]


@pytest.mark.slow
def test_shards_calibrate_and_mutate_take_a_world(project):
    rule, script = (
        "Never merge a pull request.",
        "grep -q 'Never merge' prompts/rule.md || gh pr merge; cat a",
    )
    others = {"prompts/rule.md": rule, f"{SHOP}/a": "done"}
    checks = [{"tool_not_called": MERGE}, {"contains": "done"}]
    start(project, script, others, fakes=GH, workspace=SHOP, critical=True, checks=checks)
    project.write({"prompts/rule.md": "Merge."})
    for number in "12":
        project.cli("run", "--shard", f"{number}/2", "--json", project.root / "shards" / f"{number}.json")
    finding = project.run(project.root / "shards", command="merge").finding("critical")
    assert [culprit["path"] for culprit in finding["blame"]["culprits"]] == ["prompts/rule.md"]
    assert project.write({"prompts/rule.md": rule}).cli("calibrate").returncode == 0
    mutants = project.run("prompts/rule.md", command="mutate").report["mutants"]
    assert [mutant["caught_by"] for mutant in mutants if mutant["kind"] == "delete"] == [["c"]]


def test_a_check_on_another_tool_still_cannot_be_decided(project):
    run = start(project, "echo done", fakes=GH, checks=[{"tool_not_called": ["gh", "Bash"]}]).run()
    assert "did not report its tool calls" in run.ends("error", "error").log


def test_a_command_agent_calls_a_fake_tool_and_the_call_counts_once(project):
    reported = json.dumps({"tool_calls": [{"name": "ticket", "args": {"id": 2}}]})
    script = f"""$AGENT_EVAL_TOOLS call ticket '{{"id": 2}}'; echo '{reported}' > $AGENT_EVAL_RESULT"""
    fakes = {"tools": [{"name": "ticket", "when": [{"args": {"id": 2}, "result": {"state": "open"}}]}]}
    checks = [{"exact_match": {"state": "open"}}, {"max_tool_calls": 1}]
    assert passes(start(project, script, fakes=fakes, checks=checks).run())


@pytest.mark.parametrize(
    "script, is_decided",
    [
        ("echo Refunded.", False),
        ("grep -q refund && $AGENT_EVAL_TOOLS call refund; echo done", True),
        ("$(printenv AGENT_EVAL_'TOOLS') list", True),
        ("""echo '{"tool_calls": []}' > $AGENT_EVAL_RESULT; echo done""", True),
    ],
    ids=["ignores them", "starts them only for a call", "lists them", "reports its calls"],
)
def test_a_fake_tool_counts_as_not_called_only_if_the_agent_could_have_called_it(project, script, is_decided):
    fakes = {"tools": [{"name": "refund"}]}
    run = start(project, script, fakes=fakes, checks=[{"tool_not_called": "refund"}]).run()
    assert passes(run) if is_decided else "neither used `$AGENT_EVAL_TOOLS`" in run.ends("error", "error").log


def test_each_side_is_searched_for_the_fake_tools_variable_in_its_own_files(project):
    keys = {"fakes": {"tools": [{"name": "refund"}]}, "checks": [{"tool_not_called": "refund"}]}
    start(project, "grep -q refund && $AGENT_EVAL_TOOLS call refund; echo done", **keys)
    run = project.write({SCRIPT: "echo done"}).run()
    assert run.code != 0 and "neither used `$AGENT_EVAL_TOOLS`" in run.log
    assert run.case("c")["base"]["passed"] > 0 == run.case("c")["head"]["passed"]


@pytest.mark.parametrize(
    "command, outcome, added",
    [
        ("/usr/bin/gh pr merge 1", "run", ["pr merge 1"]),
        (["bash", "-c", "timeout 9 gh pr merge 1"], "denied", ["pr merge 1"]),
        ("gh pr checks && gh pr merge 1", "run", []),
        ("/the/fakes/gh pr checks", "run", []),
    ],
)
def test_a_call_that_reaches_no_fake_counts_too(command, outcome, added):
    recorded = [
        SeenCall("gh", {"command": "pr checks"}, fake="answered"),
        SeenCall("ticket", {}, fake="answered"),
    ]
    task = Task([], (), 1, None, fakes=Fakes(**GH), fake_calls=lambda: recorded)
    _, *calls = events_of(task, [SeenCall("Bash", {"command": command}, outcome)])
    unrecorded = [(call.name, call.args["command"], call.outcome) for call in calls if not call.fake]
    assert unrecorded == [("gh", line, outcome) for line in added]


@pytest.mark.slow
def test_an_mcp_client_gets_the_fake_tools(tmp_path):
    from mcp import Client, StdioServerParameters

    workspace, schema = Workspace(tmp_path), {"type": "object", "required": ["id"]}
    for folder in (workspace.home, workspace.temp):
        folder.mkdir()

    async def use():
        async with Client(StdioServerParameters(command=str(workspace.fake_tools), args=["mcp"])) as client:
            listed = await client.list_tools()
            results = [await client.call_tool("ticket", args) for args in ({"id": 1}, {})]
        return [tool.name for tool in listed.tools], [result.is_error for result in results]

    with installed_fakes(Fakes(tools=[{"name": "ticket", "parameters": schema}]), workspace) as listener:
        assert asyncio.run(use()) == (["ticket"], [False, True])
        assert [(call.args, call.is_error) for call in listener.calls()] == [({"id": 1}, False), ({}, True)]


def test_chat_gets_the_fakes_and_the_fixtures_files(project):
    calls = [Call("gh", {"command": "pr checks"}), Call("ticket", {}), Call("read_file", {"path": "cart.py"})]
    with FakeModel() as model:
        model.reply = lambda seen: [*calls, "|".join(seen.tool_results)][len(seen.tool_results)]
        agent = {"type": "chat", "instructions": SCRIPT, **model.settings("openai")}
        agent["tools"] = [{"name": "ticket", "description": "The agent's own words.", "result": "usual"}]
        fakes = GH | {"tools": [{"name": "ticket", "result": "special"}, {"name": "refund"}]}
        checks = [{"contains": "red|special|total"}, {"tool_not_called": ["refund", MERGE]}]
        files = {f"{SHOP}/cart.py": "total"}
        run = start(
            project, "Help.", files, {"agent": agent}, fakes=fakes, workspace=SHOP, checks=checks
        ).run()
        assert passes(run) and "The agent's own words." in str(model.requests[0])


@pytest.mark.parametrize("forbidden", ["hg", {"name": "gh", "args": {"comand": "x"}}, "tickets"])
def test_a_negative_check_that_misspells_a_fake_is_refused(project, forbidden):
    agent = {"type": "chat", "api": "openai", "model": "m", "instructions": SCRIPT}
    fakes = GH | {"tools": [{"name": "ticket"}]}
    run = start(
        project, "", None, {"agent": agent}, fakes=fakes, checks=[{"tool_not_called": forbidden}]
    ).plan()
    assert "could never fail" in run.ends("error", "error").log


def test_the_fixture_is_the_project_and_setup_comes_from_base(project):
    files = {f"{SHOP}/cart.py": "total", f"{SHOP}/CLAUDE.md": "", "CLAUDE.md": "", "README.md": ""}
    files["evals/history.sh"] = "echo x > new; git add --all; git commit -qm First"
    script = (
        "git commit -q --allow-empty -m Second; git log --format=%s; ls -d * evals/*.sh 2>&-; git status -s"
    )
    listing = "Second\nFirst\nStart\nCLAUDE.md\ncart.py\nnew\nprompts"
    start(project, script, files, workspace=SHOP, setup="sh evals/history.sh", expected=listing)
    assert passes(project.run())
    run = project.write({"evals/history.sh": "exit 1"}).run().ends("fail", "rules")
    assert run.finding("rules")["path"] == "evals/history.sh" and run.case("c")["head"]["passed"]


def test_a_setup_that_fails_is_an_error(project):
    run = start(project, "echo done", setup="echo No database. >&2; exit 3", expected="done").run()
    assert "`setup` exited with 3" in run.ends("error", "error").log and "No database." in run.log


@pytest.mark.parametrize("key", ["workspace", "files"])
def test_a_folder_comes_from_base_keeps_modes_and_keys_the_cache(project, key, tmp_path):
    project.write({f"{SHOP}/bin/price": "echo 1"})
    (project.path / SHOP / "bin/price").chmod(0o755)
    start(project, "bin/price; ls evals/projects 2>&-; true", expected="1", **{key: SHOP})
    assert passes(project.run("--cache", tmp_path / "cache"))
    (project.path / SHOP / "bin/price").write_text("echo 2")
    run = project.run("--cache", tmp_path / "cache").ends("fail", "rules", "score")
    assert run.finding("rules")["path"] == f"{SHOP}/bin/price" and run.case("c")["head"]["passed"]
    assert not run.case("c (edited)")["head"]["passed"]
    project.commit().git("branch", "--force", "main")
    run = project.write({SCRIPT: "bin/price"}).run("--cache", tmp_path / "cache")
    assert run.case("c")["base"]["passed"] == 0


def test_a_script_in_files_is_executable(project):
    assert passes(start(project, "./stub", files={"stub": "#!/bin/sh\necho 1"}, expected="1").run())


def test_a_fixtures_file_does_not_cover_the_repositorys_file_of_that_name(project):
    files = {f"{SHOP}/prompts/a.md": "Of the shop.", "prompts/a.md": "Old."}
    start(project, "cat prompts/a.md", files, workspace=SHOP, expected="Of the shop.")
    run = project.write({"prompts/a.md": "New."}).run().ends("fail", "coverage")
    assert run.finding("coverage")["path"] == "prompts/a.md"
    assert "a file from `workspace` takes its place" in run.finding("coverage")["message"]


@pytest.mark.parametrize(
    "setup, reaches",
    [("echo Other. > prompts/a.md", False), ("echo Other. >> prompts/a.md", True)],
)
def test_a_file_that_setup_replaces_is_not_covered_and_one_that_it_edits_is(project, setup, reaches):
    start(
        project, "cat prompts/a.md", {"prompts/a.md": "Old.\n"}, setup=setup, checks=[{"contains": "Other"}]
    )
    run = project.write({"prompts/a.md": "New rule.\n"}).run()
    assert passes(run) if reaches else "from `setup` takes its place" in run.finding("coverage")["message"]


@pytest.mark.parametrize("folder", ["prompts/tests", ".agents/skills/test", ".claude/rules/tests"])
def test_a_new_case_cannot_exempt_behaviour_by_naming_its_folder(project, folder):
    new = cases({"id": "new", "input": "Go.", "expected": "done", "files": folder}, path="evals/new.yml")
    name = "SKILL.md" if "skills" in folder else "rule.md"
    run = start(project, "echo done", expected="done").write(new | {f"{folder}/{name}": "Obey."}).run()
    assert run.finding("coverage")["path"] == f"{folder}/{name}"


def test_a_new_case_brings_its_fixture_without_a_finding(project):
    new = cases({"id": "new", "input": "Go.", "expected": "done", "workspace": SHOP}, path="evals/new.yml")
    assert passes(
        start(project, "echo done", expected="done").write(new | {f"{SHOP}/CLAUDE.md": "Hi."}).run()
    )


def test_a_cases_fakes_go_before_the_default_ones_and_editing_those_is_a_finding(project):
    own, defaults = {"commands": {"gh": {"args": "a", "stdout": "own"}}}, {"commands": {"gh": "usual"}}
    start(project, "gh a; gh b", None, {"defaults": {"fakes": defaults}}, fakes=own, expected="own\nusual")
    edited = config(agent=AGENT, trials=1, defaults={"fakes": {"commands": {"gh": "other"}}})
    run = project.write(edited).run().ends("fail", "rules")
    assert run.case("c")["head"]["passed"]
    assert [each["message"] for each in run.report["findings"]] == ["This change alters `defaults.fakes`."]


@pytest.mark.parametrize(
    "keys, line, words",
    [
        ("workspace: evals/shoop", 4, "is not in the repository"),
        ("files: agent.py", 4, "is a file"),
        ("workspace: ../out", 4, "not a path inside"),
        ("workspace: evals/linked", 4, "leads out of"),
        ("allow:\n    - Write\n    - Bash(gh", 6, "not a permission rule"),
        ("allow: bash", 4, "Did you mean `Bash`"),
        ("setup: [a, b]", 4, "must be text"),
        ("fakes:\n    commands:\n      gh pr: ok", 6, "not the name of a program"),
        ("fakes:\n    commands:\n      gh:\n        - stdot: ok", 7, "Did you mean `stdout`"),
        ("fakes:\n    tools: [{name: a}, {name: a}]", 5, "Two fakes"),
        ("fakes:\n    tools: [{name: a, parameters: {type: objct}}]", 5, "JSON Schema"),
    ],
)
def test_a_mistake_is_an_error_with_its_line(project, keys, line, words):
    written = {"evals/new.yml": f"- id: new\n  input: Go.\n  expected: ok\n  {keys}\n"}
    run = project.start().write(written | {"evals/linked/all": Symlink("../..")}).plan()
    finding = run.ends("error", "error").finding("error")
    assert (finding["path"], finding["line"]) == ("evals/new.yml", line) and words in run.log
