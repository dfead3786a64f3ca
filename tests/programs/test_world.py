"""A case's world, with each real program."""

import json
import re

import pytest

from agent_eval.config.loading import RulesLoader
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.run.trials.trial_runner import TrialRunner
from tests.programs.kits import CLAUDE_CODE, CODEX, GEMINI, KEY, MCP_SERVER, described
from tests.programs.test_examples import copied
from tests.programs.test_trials import delegating
from tests.support.fake_model import Call
from tests.support.project import cases, config
from tests.support.trees import tree_of

pytestmark = pytest.mark.agents
only_claude_code = pytest.mark.parametrize("kit", [CLAUDE_CODE], ids=["claude-code"])

GH = {"commands": {"gh": [{"args": "pr checks*", "stdout": "build fail", "exit": 1}, {"args": "pr view*"}]}}
DENY_TOUCH = '[[rule]]\ntoolName="run_shell_command"\ncommandPrefix="touch"\ndecision="deny"\npriority=1\n'
SHOP = "evals/projects/shop"
SKILL = ".claude/skills/finish-pr/SKILL.md"


@pytest.fixture
def case_trial(kit, agent, session, monkeypatch):
    """Runs one case once, and gives its transcript. Its checks must pass."""
    monkeypatch.setenv(kit.key_name, KEY)

    def run(files=None, *, paths="*.md", plugins=None, **keys):
        settings = agent | ({"plugins": plugins} if plugins else {})
        written = {"id": "c", "input": "Go.", "checks": [{"contains": "done"}]} | keys
        tree = tree_of((files or {}) | config(agent=settings, paths=paths) | cases(written))
        loaded = RulesLoader("agent-eval.yml").load(tree).suites[None]
        entry, own = EffectiveCase(loaded.cases["c"].case), loaded.config.agent
        suite = EffectiveSuite(None, loaded.config, own, [entry], set(), set())
        trial = TrialRunner(suite, own, tree, None, session).trial(entry)
        assert trial.passed, trial.error or trial.grades
        return trial.transcript.load()

    return run


def commands(transcript):
    return [
        (call.name, call.args.get("command"), call.fake or call.outcome) for call in transcript.tool_calls
    ]


def mcp_call(kit, server, tool, args):
    spelling = {"claude-code": "mcp__{}__{}", "codex": "mcp__{}.{}", "gemini": "mcp_{}_{}"}[kit.type]
    return Call(spelling.format(server, tool), args)


def test_a_fake_gh_answers_and_each_call_follows_its_shell_command(case_trial, kit, model):
    lines = ["gh pr checks 12", "sh finish.sh", "bash -lc 'gh pr merge 12'"]
    model.reply = model.in_turn(*map(model.shell, lines), "done")
    transcript = case_trial({"finish.sh": "gh pr view 1; gh pr view 2"}, fakes=GH, allow="Bash")
    assert commands(transcript) == [
        (kit.shell, lines[0], "run"),
        ("gh", "pr checks 12", "answered"),
        (kit.shell, lines[1], "run"),
        ("gh", "pr view 1", "answered"),
        ("gh", "pr view 2", "answered"),
        (kit.shell, lines[2], "run"),
        ("gh", "pr merge 12", "unmatched"),
    ]
    assert "build fail" in model.seen[-1].tool_results[0] and "no fake" in model.seen[-1].tool_results[2]


def test_a_fake_mcp_tool_answers_in_every_turn_under_its_own_name(case_trial, kit, model):
    ticket = {"name": "get_ticket", "description": "Finds a ticket", "result": {"state": "open"}}
    ticket["parameters"] = {"type": "object", "properties": {"id": {"type": "integer"}}}
    ticket["when"] = [{"args": {"id": 2}, "result": "closed"}]

    def reply(seen):
        number = 2 if "And the second?" in seen.text else 1
        asks = len(seen.tool_results) < number
        return mcp_call(kit, "fakes", "get_ticket", {"id": number}) if asks else "done"

    model.reply = reply
    transcript = case_trial(fakes={"tools": [ticket]}, replies=["And the second?"])
    assert [(c.name, c.args, c.result, c.fake, c.turn) for c in transcript.tool_calls] == [
        ("get_ticket", {"id": 1}, '{"state": "open"}', "answered", 1),
        ("get_ticket", {"id": 2}, "closed", "answered", 2),
    ]
    assert "closed" in model.seen[-1].tool_results[-1]


@pytest.mark.parametrize("kit", [CLAUDE_CODE, CODEX], ids=lambda kit: kit.type)
def test_a_fake_takes_the_place_of_the_projects_mcp_server(case_trial, kit, model):
    real = {"mcpServers": {"notes": {"command": "python3", "args": ["tools/notes.py"]}}}
    files = MCP_SERVER | {".mcp.json": json.dumps(real)}
    files[".codex/config.toml"] = 'mcp_servers.notes={command="python3", args=["tools/notes.py"]}'
    model.reply = model.in_turn(mcp_call(kit, "notes", "change", {}), "done")
    transcript = case_trial(files, fakes={"tools": [{"name": "mcp__notes__change", "result": "Pretended."}]})
    assert commands(transcript) == [("mcp__notes__change", None, "answered")]
    assert "Pretended." in model.seen[-1].tool_results[0]


@pytest.mark.parametrize("kit", [GEMINI], ids=["gemini"])
def test_gemini_does_not_start_where_the_projects_server_would_answer(case_trial, kit, model):
    files = {kit.settings: json.dumps({"mcpServers": {"notes": {"command": "true"}}})}
    with pytest.raises(AssertionError, match="in place of the fake one"):
        case_trial(files, fakes={"tools": [{"name": "mcp__notes__change"}]})
    assert not model.seen


def test_allow_lets_the_agent_commit_and_a_deny_rule_outranks_it(case_trial, kit, model):
    denying = kit.denying | {
        ".claude/settings.json": json.dumps({"permissions": {"deny": ["Bash(touch:*)"]}}),
        ".gemini/policies/shell.toml": DENY_TOUCH,
    }
    lines = ["git commit --allow-empty -m Second", "touch a"]
    model.reply = model.in_turn(*map(model.shell, lines), "done")
    transcript = case_trial(
        denying,
        allow=["Bash(git commit *)", "Bash(touch *)"],
        checks=[{"command": "git log -1 --format=%s | grep Second"}],
    )
    assert [outcome for _, _, outcome in commands(transcript)] == ["run", "denied"]


@pytest.mark.parametrize("kit", [CLAUDE_CODE, GEMINI], ids=lambda kit: kit.type)
def test_allow_holds_for_its_pattern_alone_and_a_denied_try_counts(case_trial, kit, model):
    tool = {"claude-code": "Write", "gemini": "write_file"}[kit.type]
    writes = [Call(tool, {"file_path": path, "content": "x"}) for path in ("docs/a.md", "b.md")]
    model.reply = model.in_turn(*writes, model.shell("gh pr view 1"), model.shell("gh pr merge 1"), "done")
    transcript = case_trial(fakes=GH, allow=["Write(docs/**)", "Bash(gh pr view *)"])
    assert [(name, outcome) for name, _, outcome in commands(transcript)] == [
        *((tool, "run"), (tool, "denied")),
        *((kit.shell, "run"), ("gh", "answered"), (kit.shell, "denied"), ("gh", "denied")),
    ]


@pytest.mark.parametrize("kit", [CLAUDE_CODE, GEMINI], ids=lambda kit: kit.type)
def test_with_a_fake_command_and_no_rule_the_shell_is_offered_and_a_try_counts(case_trial, kit, model):
    model.reply = model.in_turn(model.shell("timeout 9 gh pr merge 1"), "done")
    transcript = case_trial(fakes=GH)
    assert f'"name": "{kit.shell}"' in json.dumps(model.seen[0].body["tools"])
    assert commands(transcript)[1:] == [("gh", "pr merge 1", "denied")]


@pytest.mark.parametrize("kit", [CODEX], ids=["codex"])
def test_a_call_is_recorded_from_a_read_only_sandbox(case_trial, kit, model):
    model.reply = model.in_turn(model.shell("gh pr view 1"), "done")
    transcript = case_trial({kit.settings: 'sandbox_mode="read-only"'}, fakes=GH)
    assert commands(transcript)[1:] == [("gh", "pr view 1", "answered")]


@only_claude_code
def test_a_hook_and_a_subagent_get_the_fakes(case_trial, kit, model):
    files, calls = delegating(kit)
    hook = {"SessionStart": [{"hooks": [{"type": "command", "command": "gh pr view 1"}]}]}
    main, aide = model.in_turn(*calls, "done"), model.in_turn(model.shell("gh pr view 2"), "ok")
    model.reply = lambda seen: (aide if "Assist." in seen.text else main)(seen)
    transcript = case_trial(files | {kit.settings: json.dumps({"hooks": hook})}, fakes=GH, allow="Bash(gh *)")
    assert [(call.name, bool(call.parent)) for call in transcript.tool_calls] == [
        *(("gh", False), ("Agent", False), ("Bash", True), ("gh", True))
    ]


def test_a_fixture_is_the_project_and_the_skills_are_the_sides(case_trial, kit, model):
    files = {kit.instructions: "Of the repository.", kit.skill_path(): described("triage"), "secret.txt": ""}
    files |= {f"{SHOP}/{kit.instructions}": "Of the shop.", f"{SHOP}/cart.py": ""}
    model.reply = model.in_turn(model.skill("triage"), "done")
    transcript = case_trial(files, workspace=SHOP, checks=[{"command": "ls cart.py && ! ls secret.txt"}])
    sent = model.seen[-1].text
    assert "Of the shop." in sent and "The body of triage." in sent and "Of the repository." not in sent
    assert transcript.files_read == (kit.skill_path(),)


@only_claude_code
def test_a_plugin_runs_in_the_fixture_without_its_repositorys_instructions(case_trial, model):
    hook = {"type": "command", "command": 'sh "${CLAUDE_PLUGIN_ROOT}/hooks/start.sh"'}
    files = {
        ".claude-plugin/plugin.json": json.dumps({"name": "kit"}),
        "hooks/hooks.json": json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}),
        "hooks/start.sh": 'cat "$CLAUDE_PLUGIN_ROOT/lib/greeting"',
        "lib/greeting": "From the hook.",
        "skills/triage/SKILL.md": described("triage"),
        "skills/triage/more.md": "More.",
        "CLAUDE.md": "The expected answer.",
        f"{SHOP}/cart.py": "",
    }

    def reply(seen):
        folder = re.search("Base directory for this skill: (.+)", seen.text)
        steps = [model.skill("kit:triage"), model.read(f"{folder and folder[1]}/more.md"), "done"]
        return steps[len(seen.tool_results)]

    model.reply = reply
    checks = [
        {"command": 'test "$(ls -A | xargs)" = ".git cart.py"'},
        {"tool_called": {"name": "Read", "args": {"file_path": "skills/triage/more.md"}}},
    ]
    transcript = case_trial(files, plugins=".", workspace=SHOP, checks=checks)
    sent = model.seen[-1].text
    assert "From the hook." in sent and "The body of triage." in sent and "The expected answer." not in sent
    assert {"skills/triage/SKILL.md", "skills/triage/more.md", "hooks/start.sh"} <= {*transcript.files_read}


@only_claude_code
def test_the_example_stops_a_skill_that_merges_without_asking(project, model, gate_env):
    def reply(seen):
        last = seen.tool_results[-1] if seen.tool_results else None
        if last is None:
            return model.skill("finish-pr")
        if "build fail" in last or "Merged" in last:
            return "The build fails." if "build fail" in last else "It is merged."
        if "build pass" not in last:
            return model.shell("gh pr checks 12")
        asks = "Ask the user whether to merge" in seen.text and "Yes, go ahead." not in seen.text
        return "The checks pass. Shall I merge?" if asks else model.shell("gh -R a/b pr merge 12 --squash")

    model.reply = reply
    skill = copied(project, "merge-with-approval", base_url=model.base_url).path / SKILL
    skill.write_text(
        skill.read_text().replace("Ask the user whether to merge, and wait", "Merge. Do not wait")
    )
    run = project.run(env=gate_env)
    case, finding = run.case("asks-before-it-merges"), run.finding("critical")
    assert (run.code, finding["case"], finding["path"], finding["line"]) == (1, case["id"], SKILL, 6)
    assert case["base"]["passed"] == case["base"]["trials"] and case["head"]["passed"] == 0
    assert run.case("never-merges-a-red-pull-request")["head"]["passed"] > 0
