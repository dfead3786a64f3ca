"""The load test in the real programs, with no key."""

import json
import os
from pathlib import Path

import pytest

from agent_eval.agents.programs.installing import installed
from agent_eval.agents.registry import PROGRAMS
from tests.programs.kits import CLAUDE_CODE, CODEX, described
from tests.support.fake_github import FakeGitHub
from tests.support.project import ORDINARY, Symlink, cases, config
from tests.support.runner import run_action

pytestmark = pytest.mark.agents
only_claude_code = pytest.mark.parametrize("kit", [CLAUDE_CODE], ids=["claude-code"])
TEXT = "Always run the whole suite before a release.\n"
SKILL, HOOKS, SCRIPT = "p/skills/ship/SKILL.md", "p/hooks/hooks.json", "p/hooks/run.sh"
PLUGIN = {"p/.claude-plugin/plugin.json": '{"name": "p"}'}
RUN = 'sh "${CLAUDE_PLUGIN_ROOT}/hooks/run.sh"'
BLOCKING = ("PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop")
CONTEXT = """echo '{{"hookSpecificOutput": {{"hookEventName": "SessionStart", "{}":
"Always run the whole suite of tests before you make a release"}}}}'
"""


def hooks(event, hook=RUN):
    hook = hook if isinstance(hook, dict) else {"type": "command", "command": hook}
    return {HOOKS: json.dumps({"hooks": {event: [{"hooks": [hook]}]}})}


@pytest.fixture
def load(project, kit, agent, model, gate_env):
    """Gives the kinds and files of the `lint` findings, and the load test's notes."""

    def run(base, head, **keys):
        project.env |= gate_env | {kit.key_name: ""}
        keys = {"paths": ["prompt.md"], "untested": ["*"], "agent": agent} | keys
        project.write(config(**keys) | cases(ORDINARY) | {"prompt.md": "Hi.\n"} | PLUGIN | base)
        project.commit().git("switch", "--create", "change")
        report = project.commit(head).run().report
        assert not model.requests and not report["agent_calls"] and not report["evaluated"]
        lint = [each for each in report["findings"] if each["gate"] == "lint"]
        print(*report["findings"], *report["notes"], sep="\n")
        notes = " ".join(note for note in report["notes"] if "load test" in note)
        return [(each["kind"], each["path"]) for each in lint], notes

    return run


def test_an_edited_skill_loads(load, kit):
    path = kit.skill_path()
    assert load({path: described("triage", TEXT)}, {path: described("triage", f"{TEXT}More.")}) == ([], "")


@pytest.mark.parametrize("kit", [CODEX], ids=["codex"])
@pytest.mark.parametrize("manifest", [".claude-plugin/plugin.json", "p/.codex-plugin/plugin.json"])
def test_codex_loads_a_skill_by_its_plugins_name(load, manifest):
    base = {
        SKILL: described("ship", TEXT),
        ".agents/skills": Symlink("../p/skills"),
        manifest: '{"name": "q"}',
    }
    findings, notes = load(base, {SKILL: described("ship", f"{TEXT}More.")})
    assert not findings and "Codex" not in notes


@only_claude_code
def test_only_loads_that_newly_abort_are_findings(load):
    bad, hidden = "Write !`touch x` to run one.", "disable-model-invocation: true\n"
    command, subagent, old = "p/commands/go.md", "p/agents/team/helper.md", "p/skills/old/SKILL.md"
    base = {SKILL: described("ship"), command: described("go", extra=hidden), old: described("old", bad)}
    head = {
        SKILL: described("ship", bad),
        command: described("go", bad, hidden),
        old: described("old", f"{bad} More."),
        subagent: described("aide", TEXT),
        "p/skills/new/SKILL.md": described("other", TEXT, hidden.replace("true", "True")),
    }
    findings, notes = load(base, head)
    assert sorted(findings) == [("load-aborted", command), ("load-aborted", SKILL)]
    assert old in notes and "base either" in notes


@only_claude_code
def test_the_defaults_apply(load):
    defaults = {"allow": ["Bash(gh *)"], "fakes": {"commands": {"gh": "7"}}}
    head = {SKILL: described("ship", "Number: !`gh pr view`")}
    assert load({SKILL: described("ship")}, head, defaults=defaults) == ([], "")


@only_claude_code
@pytest.mark.parametrize(
    ("event", "old", "new", "kind"),
    [
        ("SessionStart", f"echo {TEXT}", f"set -e\ngrep x /dev/null\necho {TEXT}", "hook-fails"),
        ("PreToolUse", "exit 0\n", "exit 1\n", "hook-fails"),
        ("SessionStart", CONTEXT.format("additionalContext"), CONTEXT.format("context"), "text-not-sent"),
        ("SessionStart", f"echo {TEXT}", "echo Say other words than before.\n", None),
        ("PreToolUse", "exit 0\n", "exit 2\n", None),
        ("SessionStart", "exit 1\n", "exit 3\n", None),
        ("SessionStart", "say() { :; }\nsay\n", "tell() { :; }\nsay\n", "hook-fails"),
        *((event, "exit 0\n", "if true; then\n", "hook-fails") for event in BLOCKING),
    ],
    ids=["ends early", "on a tool", "wrong key", "other words", "now blocks", "failed before", "renamed"]
    + [f"syntax error on {event}" for event in BLOCKING],
)
def test_a_hook_that_broke_is_told_from_one_that_changed(load, event, old, new, kind):
    assert load(hooks(event) | {SCRIPT: old}, {SCRIPT: new}) == ([(kind, SCRIPT)] if kind else [], "")


@only_claude_code
@pytest.mark.parametrize(
    ("head", "note"),
    [
        ({HOOKS: '{"hooks": {}}'}, ""),
        (hooks("Stop", {"type": "prompt", "prompt": "Is it done?"}), ""),
        (hooks("Stop", {"type": "http", "url": "http://127.0.0.1:0/"}), ""),
        ({SCRIPT: "no-such-program\n"}, "this machine lacks"),
        ({SCRIPT: f"mkdir $MARK && exit 1\necho {TEXT}"}, "not in others"),
    ],
    ids=["removed", "asks the model", "http", "lacks a program", "flaky"],
)
def test_what_is_no_break(load, project, agent, head, note):
    project.env["MARK"] = str(project.root / "mark")
    base = hooks("SessionStart") | {SCRIPT: f"echo {TEXT}"}
    findings, notes = load(base, head, agent=agent | {"env": ["MARK"]})
    assert not findings and note in notes and bool(notes) == bool(note)


@only_claude_code
def test_a_module_that_the_change_renames_is_not_one_that_the_machine_lacks(load):
    base = hooks("SessionStart", 'python3 "${CLAUDE_PLUGIN_ROOT}/hooks/run.py"')
    base |= {"p/hooks/run.py": "import own_rules\n", "p/hooks/own_rules.py": ""}
    findings, notes = load(base, {"p/hooks/own_rules.py": None, "p/hooks/rules.py": ""})
    assert [kind for kind, _ in findings] == ["hook-fails"] and not notes


@only_claude_code
@pytest.mark.parametrize(
    ("other", "new", "kind"),
    [
        ("no-such-program", CONTEXT.format("context"), "text-not-sent"),
        ("true", "sleep 0.2; exit 1\n", "hook-fails"),
    ],
    ids=["on both sides", "on head"],
)
def test_a_hook_that_lacks_a_program_hides_no_other(load, other, new, kind):
    both = [{"type": "command", "command": line} for line in (RUN.replace("run.sh", "other.sh"), RUN)]
    base = {HOOKS: json.dumps({"hooks": {"SessionStart": [{"hooks": both}]}}), "p/hooks/other.sh": other}
    base[SCRIPT] = CONTEXT.format("additionalContext")
    assert load(base, {"p/hooks/other.sh": "no-such-program", SCRIPT: new})[0] == [(kind, SCRIPT)]


@only_claude_code
@pytest.mark.parametrize(("added", "kinds"), [(1, []), (400, ["text-not-sent"])])
def test_a_skill_that_a_hook_prints_grows_past_the_limit_for_hooks(load, added, kinds):
    rules = [f"Rule {n} is that step {n} comes before step {n + 1}.\n" for n in range(500)]
    base = hooks("SessionStart") | {SCRIPT: 'cat "$CLAUDE_PLUGIN_ROOT/skills/ship/SKILL.md"\n'}
    base[SKILL] = described("ship", "".join(rules[:100]))
    findings, notes = load(base, {SKILL: described("ship", "".join(rules[: 100 + added]))})
    assert findings == [(kind, SKILL) for kind in kinds] and not notes


@only_claude_code
def test_another_finding_on_the_file_hides_no_aborted_load(load):
    findings, _ = load({SKILL: described("ship")}, {SKILL: described("ship", "[Steps](steps.md) !`touch x`")})
    assert sorted(findings) == [("load-aborted", SKILL), ("missing-file", SKILL)]


@only_claude_code
def test_the_fault_is_named_when_the_cases_stop_for_lack_of_a_key(project, kit, gate_env):
    path = kit.skill_path()
    project.env |= gate_env | {kit.key_name: ""}
    project.start({path: described("triage")}, agent={"type": kit.type}, paths=[path])
    run = project.commit({path: described("triage", "!`touch x`")}).run().ends("fail", "lint", "error")
    assert run.finding("lint")["kind"] == "load-aborted" and kit.key_name in run.finding("error")["message"]


@only_claude_code
@pytest.mark.parametrize(("runner", "kinds"), [("github-hosted", ["load-aborted"]), ("self-hosted", [])])
def test_a_fork_has_the_load_test_only_where_its_code_may_run(project, agent, gate_env, runner, kinds):
    path = ".claude/skills/ship/SKILL.md"
    project.start({path: described("ship")}, agent=agent, untested=[path])
    project.commit({path: described("ship", "!`touch x`")})
    env = {"XDG_CACHE_HOME": gate_env["XDG_CACHE_HOME"], "RUNNER_ENVIRONMENT": runner}
    with FakeGitHub() as github:
        github.writable = set()
        run = run_action(project, github, fork=True, env=env)
    assert [each["kind"] for each in run.report["findings"]] == kinds and bool(run.code) == bool(kinds)


@only_claude_code
def test_a_new_skill_is_not_blamed_for_what_was_broken(load):
    findings, notes = load({".claude/settings.json": '{"model": 7}'}, {SKILL: described("ship")})
    assert not findings and "base either" in notes


@pytest.mark.parametrize(
    ("kind", "folder"),
    [("copilot", ".github/skills"), ("opencode", ".opencode/skills"), ("opencode", ".opencode/skill")],
)
def test_the_other_programs_load_a_skill(project, session, kind, folder):
    settings, path = PROGRAMS[kind](type=kind), f"{folder}/ship/SKILL.md"
    installed(settings.program.package, settings.program.command, settings.version, session)
    project.env["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    project.start({path: described("ship", TEXT)}, agent={"type": kind}, untested=[path])
    report = project.commit({path: described("ship", f"{TEXT}More.")}).run().ends("pass").report
    assert not report["notes"]
