"""Claude Code plugins that the repository holds."""

import json

import pytest

from agent_eval.agents.registry import AGENTS
from agent_eval.core.errors import TrialError
from tests.programs.kits import CLAUDE_CODE, MCP_SERVER, described
from tests.support.fake_model import Call
from tests.support.project import Symlink, cases, config
from tests.support.trees import tree_of

MANIFEST, CATALOGUE = ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"
SKILL = "skills/triage/SKILL.md"
PLUGIN = {MANIFEST: '{"name": "kit"}', SKILL: described("triage")}
SHARED_ROOT = {"name": "kit", "source": "./", "strict": False, "skills": ["./skills/triage"]}


@pytest.fixture
def kit():
    return CLAUDE_CODE


def inside(folder, files):
    return {f"{folder}/{path}".removeprefix("./"): text for path, text in files.items()}


def marketplace(*entries, name="team", **keys):
    return {CATALOGUE: json.dumps({"name": name, "owner": {"name": "team"}, "plugins": entries, **keys})}


@pytest.mark.agents
@pytest.mark.parametrize("folder", [".", "plugins/kit"])
def test_files_read_are_those_that_reached_it(trial, model, folder):
    hook = {"type": "command", "command": 'sh "${CLAUDE_PLUGIN_ROOT}/scripts/start.sh"'}
    server = {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/tools/notes.py"]}
    reached = PLUGIN | MCP_SERVER
    reached |= {
        "commands/team/review.md": "Review it. !`sh ${CLAUDE_PLUGIN_ROOT}/scripts/facts.sh`",
        "scripts/facts.sh": "echo The facts.",
        "agents/check.md": described("checker"),
        "hooks/hooks.json": json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}),
        "scripts/start.sh": "echo The hook ran.",
        ".mcp.json": json.dumps({"mcpServers": {"notes": server}}),
    }
    unreached = {
        "skills/idle/SKILL.md": described("idle", "Unreached."),
        "commands/idle.md": described("idle", "Unreached."),
        "agents/idle.md": described("idle", "Unreached."),
        "bin/idle": "Unreached.",
    }
    allowed = {".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash"]}})}
    delegate = Call("Agent", {"subagent_type": "kit:checker", "prompt": "Check.", "description": "Check"})
    main = model.in_turn(model.skill("triage"), delegate, "done")
    model.reply = lambda seen: "checked" if "The body of checker." in seen.text else main(seen)
    trace = trial(inside(folder, reached | unreached) | allowed, "/kit:team:review", plugins=folder)
    assert set(trace.files_read) == set(inside(folder, reached) | allowed)
    assert set(trace.skills) == {"triage", "kit:triage", "kit:team:review"}
    assert all(text in model.seen[0].text for text in ("The hook ran.", "The facts.", "About triage"))
    assert not any("Unreached." in seen.text for seen in model.seen)


@pytest.mark.agents
@pytest.mark.parametrize(
    ("files", "folder"),
    [
        (PLUGIN, "./"),
        (PLUGIN | marketplace({"name": "kit", "source": "./"}), "."),
        (PLUGIN | marketplace({"name": "kit", "source": {"source": "github", "repo": "a/b"}}), "."),
        ({SKILL: PLUGIN[SKILL]} | marketplace(SHARED_ROOT, name="anthropic-agent-skills"), "."),
        (inside("all/kit", PLUGIN) | marketplace({"name": "kit", "source": "./all/kit"}), "."),
        (
            inside("all/kit", PLUGIN)
            | marketplace({"name": "kit", "source": "kit"}, metadata={"pluginRoot": "./all"}),
            ".",
        ),
        (inside("all/kit", PLUGIN), "all"),
        ({f"kit/{SKILL}": PLUGIN[SKILL]}, "kit"),
    ],
)
def test_each_layout_loads_and_leaves_the_workspace_writable(trial, model, files, folder):
    edits = {".claude/settings.json": json.dumps({"permissions": {"defaultMode": "acceptEdits"}})}
    model.reply = model.in_turn(model.skill("triage"), model.shell("touch a"), "done")
    trace = trial(files | edits, plugins=[folder])
    assert "kit:triage" in trace.skills and set(trace.files_read) == set(files | edits) - unused(files)
    assert [call.outcome for call in trace.tool_calls] == ["run", "run"]


def unused(files):
    """A catalogue of remote plugins loads nothing."""
    return {CATALOGUE} if "github" in files.get(CATALOGUE, "") else set()


@pytest.mark.agents
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"README.md": "Hello."}, "names `.`, where this side has no plugin"),
        (PLUGIN | {MANIFEST: "{"}, "plugin.json`, which does not parse"),
        (PLUGIN | {MANIFEST: '{"name": "kit", "skills": 3}'}, "The plugin in `.`: .*skills"),
        (PLUGIN | {"hooks/hooks.json": '{"hooks": 3}'}, "The plugin in `.`: hooks"),
        (inside("kit", PLUGIN | {".mcp.json": "{"}), "`kit/.mcp.json`, which does not parse"),
        (marketplace({"name": "kit", "source": "./gone"}), "The plugin in `gone`"),
    ],
)
def test_a_plugin_that_does_not_load_is_an_error(trial, files, cause):
    with pytest.raises(TrialError, match=cause):
        trial(files, plugins=".")


TWO = inside("kit", PLUGIN) | inside(
    "other", {MANIFEST: '{"name": "other"}', "skills/a/SKILL.md": described("a")}
)
TWO |= marketplace({"name": "kit", "source": "./kit"}, {"name": "other", "source": "./other"})
INVALID, NOT_JSON = ({f"other/{MANIFEST}": text} for text in ('{"name": "other", "skills": 3}', "{"))


@pytest.mark.agents
@pytest.mark.parametrize(
    ("base", "head", "blocks"),
    [
        (INVALID, {f"kit/{SKILL}": described("triage", "A new step.")}, False),
        (NOT_JSON, {f"kit/{SKILL}": described("triage", "A new step.")}, False),
        (NOT_JSON, TWO, False),
        (INVALID, {"other/skills/a/SKILL.md": described("a", "A new step.")}, True),
        ({}, NOT_JSON, True),
        ({}, {"other/hooks/hooks.json": '{"hooks": 3}'}, True),
        ({}, {path: None for path in TWO if path.startswith("other/")}, True),
    ],
    ids=["invalid", "not JSON", "fixed", "edited", "broken", "hooks broken", "deleted but listed"],
)
def test_a_broken_plugin_of_several_blocks_only_a_change_to_it(
    project, model, agent, gate_env, base, head, blocks
):
    model.reply = model.in_turn(model.skill("triage"), "done")
    keys = {"paths": ["kit/**", "other/**"], "trials": 1, "gates": {"max_latency_increase": "off"}}
    files = TWO | base | cases({"id": "a", "input": "Go.", "checks": [{"skill_used": "triage"}]})
    run = project.start(files, agent=agent | {"plugins": ["."]}, **keys).write(head).run(env=gate_env)
    assert (run.report["verdict"], "coverage" in run.gates) == ("fail" if blocks else "pass", blocks), run.log
    assert not blocks or "the plugin in `other` does not load" in run.finding("coverage")["message"]
    assert run.case("a")["head"]["score"] == 1


@pytest.mark.agents
def test_each_side_has_its_own_plugins(project, model, agent, gate_env):
    model.reply = model.in_turn(model.skill("triage"), "done")
    keys = {"paths": ["skills/**"], "trials": 1, "gates": {"max_latency_increase": "off"}}
    project.start(PLUGIN | cases({"id": "a", "input": "Go.", "checks": [{"skill_used": "triage"}]}))
    project.git("switch", "main")
    project.commit(config(agent=agent, **keys)).git("switch", "--force-create", "change")
    project.write({SKILL: described("triage", "A new step."), "README.md": "Not behaviour."})
    assert "`.` in `agent.plugins`" in project.plan().ends("fail", "coverage").finding("coverage")["message"]
    run = project.write(config(agent=agent | {"plugins": ["."]}, **keys)).run(env=gate_env).ends("pass")
    assert (run.case("a")["base"]["passed"], run.case("a")["head"]["score"]) == (0, 1)
    assert run.report["changed"] == ["agent-eval.yml", SKILL]


@pytest.mark.parametrize(
    ("path", "others", "plugins", "reason", "shown"),
    [
        (SKILL, PLUGIN, [], "only with `.` in `agent.plugins`", False),
        (SKILL, PLUGIN, ["."], None, True),
        (f"kit/{SKILL}", inside("kit", PLUGIN) | PLUGIN, ["."], "only with `kit` in", False),
        ("skills/triage/more.md", PLUGIN, ["."], None, False),
        ("skills/other/SKILL.md", marketplace(SHARED_ROOT), ["."], "does not read `skills`", False),
        (".agents/skills/a/SKILL.md", PLUGIN, ["."], "does not read `.agents/skills`", False),
        (".agents/skills/a/SKILL.md", {MANIFEST: '{"skills": "./.agents/skills"}'}, ["."], None, True),
        ("lib/a/SKILL.md", PLUGIN | {"skills/a": Symlink("../lib/a")}, ["."], None, False),
    ],
)
def test_what_is_known_without_running(path, others, plugins, reason, shown):
    settings = AGENTS["claude-code"](type="claude-code", plugins=plugins)
    tree = tree_of(others | {path: described("a")})
    said = settings.never_loads(path, tree)
    assert reason in said if reason else said is None
    assert settings.shows_description(path, tree) is shown


@pytest.mark.agents
@pytest.mark.parametrize("as_json", [False, True])
def test_a_skill_that_a_hook_prints_reached_the_model(trial, model, as_json):
    added = "{'hookEventName': 'SessionStart', 'additionalContext': text}"
    output = f"json.dumps({{'hookSpecificOutput': {added}}})" if as_json else "text"
    hook = {"type": "command", "command": 'python3 "${CLAUDE_PLUGIN_ROOT}/hooks/start.py"'}
    files = PLUGIN | {
        "skills/idle/SKILL.md": described("idle"),
        "hooks/hooks.json": json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}),
        "hooks/start.py": f"import json; text = open({SKILL!r}).read(); print({output})",
    }
    model.reply = model.in_turn("done")
    trace = trial(files, plugins=".")
    assert "The body of triage." in model.seen[0].text
    assert SKILL in trace.files_read and "skills/idle/SKILL.md" not in trace.files_read
    assert trace.skills == ()
