"""What `lint` says of a file is what the real program does with it."""

import json
import os
import re
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_eval.agents.programs.installing import cache_folder, installed
from agent_eval.agents.registry import FACTS, PROGRAMS
from agent_eval.core.errors import TrialError
from agent_eval.plan.lint.budget import crowded_out
from agent_eval.plan.lint.files import LintedFiles
from agent_eval.plan.lint.gate import all_problems
from tests.plan.test_lint import configs, described, many
from tests.plan.test_lint_programs import PORTABLE, copilot_skills
from tests.programs.kits import CLAUDE_CODE, CODEX, GEMINI
from tests.support.trees import tree_of

pytestmark = pytest.mark.agents
BOTH = "name: NAME\ndescription: About NAME\n"
TEXTS = {
    "good": f"---\n{BOTH}---\nBody\n",
    "unopened": f"{BOTH}---\nBody\n",
    "unclosed": f"---\n{BOTH}\nBody\n",
    "blank": f"\n---\n{BOTH}---\nBody\n",
    "comment": f"<!-- A -->\n---\n{BOTH}---\nBody\n",
    "bom": f"\ufeff---\n{BOTH}---\nBody\n",
    "crlf": f"---\n{BOTH}---\nBody\n".replace("\n", "\r\n"),
    "spaces": f"--- \n{BOTH}--- \nBody\n",
    "nameless": "---\ndescription: About NAME\n---\nBody\n",
    "colon": "---\nname: NAME\ndescription: Use when: About NAME\n---\nBody\n",
    "quote": '---\nname: NAME\ndescription: "A" and About NAME\n---\nBody\n',
    "folded": "---\nname: NAME\ndescription: >-\n  About NAME\nargument-hint: [a] [b]\n---\nBody\n",
    "wrapped": "---\nname: NAME\ndescription: A\n  when: About NAME\n---\nBody\n",
    "stray": f"---\n{BOTH}stray words\n---\nBody\n",
    "tab": f"---\n{BOTH}metadata:\n\ta: b\n---\nBody\n",
    "list": "---\nname: NAME\ndescription: [About NAME]\n---\nBody\n",
    "lower": f"---\n{BOTH}---\nBody\n",
    "deep": f"---\n{BOTH}---\nBody\n",
}
only_claude_code = pytest.mark.parametrize("kit", [CLAUDE_CODE], ids=["claude-code"])


def assert_agrees(paths, kit, trial, model, **keys):
    files = {path: TEXTS[name].replace("NAME", f"is-{name}") for name, path in paths.items()}
    trial(files, **keys)
    # Codex sends the names alone.
    sign = "- is-{}:" if kit.type == "codex" else "About is-{}"
    lost = {path for name, path in paths.items() if sign.format(name) not in model.seen[0].text}
    problems = all_problems(tree_of(files), configs(agent={"type": kit.type, **keys}))
    assert {problem.path for problem in problems} == lost


def test_skills(kit, trial, model):
    unusual = {"lower": "is-lower/skill.md", "deep": "group/is-deep/SKILL.md"}
    paths = {name: f"{kit.skills}/{unusual.get(name, f'is-{name}/SKILL.md')}" for name in TEXTS}
    assert_agrees(paths, kit, trial, model)


@only_claude_code
@pytest.mark.parametrize(
    "place", [".claude/agents/{}.md", ".claude/commands/{}.md", "kit/agents/{}.md", "kit/skills/{}/SKILL.md"]
)
def test_claude_codes_other_files(kit, trial, model, place):
    keys = {"plugins": ["kit"]} if place.startswith("kit") else {}
    # It is no fault that a command has no description that can be shown.
    names = [name for name in TEXTS if name != "list" or "skills" in place or place.startswith(".claude/a")]
    assert_agrees({name: place.format(f"is-{name}") for name in names}, kit, trial, model, **keys)


@only_claude_code
def test_the_budget(kit, trial, model):
    trial(many(40))
    by_name_only = re.findall(r"^- (s\d+)$", model.seen[0].text, re.MULTILINE)
    assert len(by_name_only) > 10
    assert list(crowded_out(LintedFiles(tree_of(many(40)), configs()), FACTS["claude-code"])) == by_name_only


def problems_of(files, kind):
    return [each for each in all_problems(tree_of(files), configs()) if each.kind == kind]


def test_a_hash_cuts_a_description(kit, trial, model):
    if kit is CODEX:
        pytest.skip("Codex sends the names alone.")
    files = {kit.skill_path("a"): described("a", description="Posts to #releases-channel")}
    trial(files)
    assert "Posts to" in model.seen[0].text and "releases-channel" not in model.seen[0].text
    assert problems_of(files, "description-comment")


@pytest.fixture
def program(tmp_path, session):
    """Runs a program's own command line. Its model and its proxy are one server, which refuses everything."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.rfile.read(int(self.headers["content-length"])).decode())
            self.send_error(400)

    def run(kind, files, *arguments):
        for path, text in files.items():
            (tmp_path / "r" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "r" / path).write_text(text)
        subprocess.run(["git", "init", "-q", tmp_path / "r"], check=True)
        version = PROGRAMS[kind](type=kind).version
        executable = installed(FACTS[kind].package, FACTS[kind].command, version, session)
        done = subprocess.run(
            [executable, *arguments],
            env=env,
            cwd=tmp_path / "r",
            input="",
            capture_output=True,
            text=True,
            timeout=90,
        )
        return done, requests

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "HTTPS_PROXY": url, "KEY": "dummy"}
        env["COPILOT_PKG_CACHE_HOME"] = str(cache_folder() / "copilot-unpacked")
        env |= {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": url, "COPILOT_MODEL": "gpt-4.1"}
        env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "GEMINI_API_KEY": "dummy"}
        (tmp_path / ".codex").mkdir()
        (tmp_path / ".codex/config.toml").write_text(
            f'model_provider = "m"\n[model_providers.m]\nname = "m"\nbase_url = "{url}"\nenv_key = "KEY"\n'
            f'[projects."{tmp_path}/r"]\ntrust_level = "trusted"\n'
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield run
        server.shutdown()


def test_what_copilot_lists(program):
    files = {
        f".github/skills/is-{n}/SKILL.md": t.replace("NAME", f"is-{n}")
        for n, t in TEXTS.items()
        if n not in ("lower", "deep")
    }
    files |= {
        ".github/skills/is-long/SKILL.md": described("is-long", description="About is-long" + "w" * 1024)
    }
    _, (request, *_) = program("copilot", files, "-p", "Go.")
    lost = {path for path in files if f"About {path.split('/')[2]}" not in request}
    assert {each.path for each in all_problems(tree_of(files), configs())} == lost


def test_copilots_budget(program):
    _, (request, *_) = program("copilot", copilot_skills(20), "-p", "Go.")
    by_name_only = re.findall(r"s\d\d", request.partition("(invoke by name)")[2][:100])
    assert (
        list(crowded_out(LintedFiles(tree_of(copilot_skills(20)), configs()), FACTS["copilot"]))
        == by_name_only
        != []
    )


@pytest.mark.parametrize("settings", ["", "project_doc_max_bytes = 1000"])
def test_where_codex_cuts(program, settings):
    def lines(mark):
        return "".join(f"{mark}{n:06}.\n" for n in range(4000))

    listed = [{"name": "kit", "source": {"source": "local", "path": "./kit"}}]
    files = {
        ".agents/plugins/marketplace.json": json.dumps({"name": "m", "plugins": listed}),
        ".codex/config.toml": settings,
        "kit/plugin.json": PORTABLE,
        "kit/skills/a/SKILL.md": described("a", lines("ss")),
        "AGENTS.md": lines("ii"),
    }
    program("codex", files, "plugin", "marketplace", "add", "./")
    program("codex", {}, "plugin", "add", "kit@m")
    _, (request, *_) = program("codex", {}, "exec", "$kit:a")
    for kind in ("long-instructions", "long-skill"):
        (cut,) = problems_of(files, kind)
        last, first_cut = files[cut.path].splitlines()[cut.line - 2 : cut.line]
        assert last in request and first_cut not in request


MANIFESTS = [
    {}, {"author": "A", "keywords": "a", "other": 1}, {"commands": {"a": {"source": "./a.md"}}},
    {"skills": "."},
    {"name": "a b"}, {"version": 1}, {"agents": "./skills"}, {"agents": ["a.md"]}, {"hooks": "./skills"},
    {"skills": ["./skills/s/SKILL.md"]}, {"skills": [{"name": "s"}]}, {"skills": "./../skills"},
    {"dependencies": {}},
]  # fmt: skip
MARKETPLACES = [{"owner": "A"}, {"name": "m m"}]
MARKETPLACES += (
    {"plugins": [{"name": "kit", **entry}]}
    for entry in ({}, {"source": "kit"}, {"source": "./kit", "author": "A"})
)


@pytest.mark.parametrize(
    ("own", "shop"), [*((m, {}) for m in MANIFESTS), *(({}, m) for m in MARKETPLACES)], ids=str
)
def test_manifests_that_claude_code_refuses(program, own, shop):
    usual = {"name": "m", "owner": {"name": "A"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    files = {
        ".claude-plugin/marketplace.json": json.dumps(usual | shop),
        "kit/.claude-plugin/plugin.json": json.dumps({"name": "kit"} | own),
        "kit/a.md": described("a"),
        "kit/skills/s/SKILL.md": described("s"),
    }
    program("claude-code", files, "plugin", "marketplace", "add", "./")
    program("claude-code", {}, "plugin", "install", "kit@m")
    rows = json.loads(program("claude-code", {}, "plugin", "list", "--json")[0].stdout)
    loads = any(row["id"] == "kit@m" and not row.get("errors") for row in rows)
    assert loads != bool(problems_of(files, "manifest"))


@pytest.mark.parametrize(
    "manifest", [{"name": "Kit", "version": "1"}, {"name": "a_b", "version": "1"}, {"name": "a"}], ids=str
)
def test_manifests_that_gemini_refuses(program, manifest):
    files = {"gemini-extension.json": json.dumps(manifest)}
    done, _ = program(GEMINI.type, files, "extensions", "validate", ".")
    assert bool(done.returncode) == bool(problems_of(files, "manifest")), done.stderr


def _blocking(event="PreToolUse", command='sh "${CLAUDE_PLUGIN_ROOT}/no.sh"', kind="command", **group):
    return {"hooks": {event: [{"hooks": [{"type": kind, "command": command}], **group}]}}


GUARDS = {
    "hook": _blocking(matcher="Bash"),
    "event": _blocking("preToolUse"),
    "type": _blocking(kind="shell"),
    "matcher": _blocking(matcher="bash"),
    "arguments": _blocking(matcher="Bash(touch:*)"),
    "unwrapped": _blocking()["hooks"],
    "flat": {"hooks": {"PreToolUse": _blocking()["hooks"]["PreToolUse"][0]["hooks"]}},
    "quotes": _blocking(command="bash '${CLAUDE_PLUGIN_ROOT}/no.sh'"),
    "relative": _blocking(command="bash ./no.sh"),
    "line ends": _blocking(command='bash "${CLAUDE_PLUGIN_ROOT}/crlf.sh"'),
    "rule": "Bash(touch:*)",
    "rule's case": "bash(touch:*)",
    "rule's bracket": "Bash(touch:*",
}


@only_claude_code
@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_a_hook_or_a_rule_is_broken_if_it_lets_the_call_through(kit, trial, model, guard):
    is_rule = isinstance(guard, str)
    files = {
        kit.settings: json.dumps({"permissions": {"allow": ["Bash"], "deny": [guard] if is_rule else []}}),
        "kit/.claude-plugin/plugin.json": '{"name": "kit"}',
        "kit/hooks/hooks.json": json.dumps({"hooks": {}} if is_rule else guard),
        "kit/no.sh": "exit 2\n",
        "kit/crlf.sh": "true\r\n[ $? = 0 ] && exit 2\r\n",
    }
    model.reply = lambda seen: "done" if seen.tool_results else model.shell("touch ran && expr 87654320 + 1")
    with suppress(TrialError):  # For some of these, the program says that the plugin does not load.
        trial(files, plugins=["kit"])
    assert model.seen[-1].tool_results
    ran = "87654321" in str(model.seen[-1].tool_results)
    assert ran == bool(all_problems(tree_of(files), configs()))


def test_copilot_loads_a_plugin_whose_manifest_names_a_missing_folder(program):
    manifest = {"name": "kit", "skills": "./skills/", "agents": "./agents/"}
    files = {"kit/plugin.json": json.dumps(manifest), "kit/skills/a/SKILL.md": described("a", "A", "About-a")}
    _, (request, *_) = program("copilot", files, "--plugin-dir", "kit", "-p", "Go.")
    assert "About-a" in request
    assert not problems_of(files, "manifest")
