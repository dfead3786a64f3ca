"""`init` on real repositories: what it writes is sound, runs, and harms nothing."""

import json
import os
import pty
import re
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.authoring.doctor.run import diagnose
from agent_eval.authoring.init import action_ref
from agent_eval.authoring.init.paths import for_file, for_folder
from agent_eval.authoring.init.templates import config_text
from agent_eval.authoring.new_files import write_all
from agent_eval.cli.main import main
from agent_eval.config.settings import parse_config
from agent_eval.core.errors import FatalError
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.readers.yaml_reader import read_yaml
from tests.support.fake_model import Call, FakeModel
from tests.support.project import CLI, ORDINARY, ROOT, Symlink, cases, config, skill

WORKFLOW = ".github/workflows/agent-eval.yml"
COMMANDS = ".github/workflows/agent-eval-commands.yml"
KEEP_CACHE = ".github/workflows/agent-eval-keep-cache.yml"
SHIPPED = (ROOT / "examples/workflows/agent-eval.yml").read_text()
SHA = "0123456789abcdef0123456789abcdef01234567"
RULES = "Be brief.\n"


def skills(folder, *names):
    return {f"{folder}/{name}/SKILL.md": skill(name=name) for name in names}


def evals(name):
    return json.dumps(
        {"skill_name": name, "evals": [{"id": 1, "prompt": "Hi.", "expectations": ["Greets."]}]}
    )


def sane(seen):
    """Does as the starter asks, and as a judge, passes everything."""
    if asked := re.match(r'Load the skill "(.*)"\. Do', seen.user):
        return "It rates risk." if seen.tool_results else Call("load_skill", {"name": asked[1]})
    return "42" if "17 + 25" in seen.user else '{"reason": "It does.", "pass": true}'


def written(project, path="agent-eval.yml"):
    return yaml.safe_load((project.path / path).read_text())


def everything(project):
    paths = (path for path in project.path.rglob("*") if ".git" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def init(project, monkeypatch, capsys):
    monkeypatch.setattr("agent_eval.cli.init_command.installed_from", lambda: action_ref.PLACEHOLDER)

    def run(*args, code=0, folder=""):
        monkeypatch.chdir(project.path / folder)
        assert main(["init", "--yes", *args]) == code, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run


@pytest.fixture
def model():
    with FakeModel() as model:
        model.reply = sane
        yield model


LAYOUTS = {
    "claude": (
        {"CLAUDE.md": "@docs/style.md", "docs/style.md": RULES, "app/CLAUDE.md": RULES, ".env": "A=1"}
        | {".claude/commands/ship.md": RULES, ".claude/settings.json": "{}", ".claude/rules/all.md": RULES}
        | skills(".claude/skills", "a", "bb"),
        "claude-code",
        [".claude/commands/ship.md", ".claude/skills/bb/**", "/.env", "app/CLAUDE.md"],
    ),
    "linked folder": (
        {
            ".claude/skills": Symlink("../.agents/skills"),
            "CLAUDE.md": Symlink("AGENTS.md"),
            "AGENTS.md": RULES,
        }
        | skills(".agents/skills", "a", "bb"),
        "claude-code",
        [".agents/skills/bb/**"],
    ),
    "linked skills": (
        {f".agents/skills/{name}": Symlink(f"../../lib/{name}") for name in ("a", "bb")}
        | {"AGENTS.md": RULES, "CLAUDE.md": RULES, "lib/a/notes.md": RULES}
        | skills("lib", "a", "bb"),
        "codex",
        ["/CLAUDE.md", "lib/a/notes.md", "lib/bb/**"],
    ),
    "gemini": (
        {"GEMINI.md": RULES, "AGENTS.md": RULES} | skills(".gemini/skills", "a"),
        "gemini",
        ["/AGENTS.md"],
    ),
    "copilot": ({".github/copilot-instructions.md": RULES} | skills(".github/skills", "a"), "copilot", None),
    "opencode": (
        {"AGENTS.md": RULES, "opencode.json": "{}"} | skills(".opencode/skills", "a"),
        "opencode",
        None,
    ),
    "samples": (
        {"CLAUDE.md": RULES} | skills("tests/skills", "a", "bb"),
        "claude-code",
        ["tests/skills/a/**", "tests/skills/bb/**"],
    ),
    "plugin": (
        {".claude-plugin/plugin.json": "{}", "commands/go.md": RULES, "CLAUDE.md": RULES}
        | skills("skills", "a", "bb"),
        "claude-code",
        ["commands/go.md", "skills/bb/**"],
    ),
    "marketplace": (
        {".claude-plugin/marketplace.json": '{"plugins": [{"name": "kit", "source": "./all/kit"}]}'}
        | {"all/kit/.claude-plugin/plugin.json": "{}", "all/kit/README.md": RULES, "AGENTS.md": RULES}
        | {"all/kit/skills/bb": Symlink("../../../lib/bb"), "all/kit/hooks/hooks.json": "{}"}
        | skills("all/kit/skills", "a")
        | skills("lib", "bb"),
        "claude-code",
        ["lib/bb/**"],
    ),
    "broken plugin": (
        {".claude-plugin/plugin.json": "{"} | skills("skills", "a"),
        "chat",
        [".claude-plugin/**"],
    ),
    "one skill": (
        {"SKILL.md": skill(), "README.md": RULES, "scripts/go.py": ""},
        "chat",
        [".github/**", "/README.md", "scripts/**"],
    ),
    "nested skills": (
        skills("skills", "outer") | skills("skills/outer", "a"),
        "chat",
        ["skills/outer/SKILL.md"],
    ),
    "cursor": ({".cursor/rules/a.mdc": RULES, ".cursor/mcp.json": "{}"}, "chat", [".cursor/mcp.json"]),
    "prompts": ({"prompts/a.md": RULES, "prompts/system.md": RULES}, "chat", None),
    "nothing": ({"main.py": "", ".env": "A=1"}, "chat", ["/.env"]),
}


@pytest.mark.parametrize(("files", "kind", "untested"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_gets_its_agent_and_a_sound_set_up(files, kind, untested, project, init, model):
    project.commit(files)
    init("--base-url", model.url)

    assert written(project)["agent"]["type"] == kind
    assert written(project).get("untested") == untested
    assert diagnose(project.path).findings == []
    adoption = (project.run if kind == "chat" else project.plan)().ends("pass")
    assert adoption.report["suites"][0]["cases"] == ["starter"]
    assert adoption.report["evaluated"] == (kind == "chat")


def test_a_suite_is_offered_for_each_further_program(project, init):
    project.commit(
        {"CLAUDE.md": RULES, ".github/copilot-instructions.md": RULES} | skills(".claude/skills", "a")
    )
    offered = yaml.safe_load(re.search(r"suites: \{.*\}\}", " ".join(init().split()))[0])
    assert list(offered["suites"]) == ["claude-code", "copilot"]
    settings = {key: value for key, value in written(project).items() if key != "untested"}
    project.commit({"agent-eval.yml": yaml.safe_dump(settings | offered)}).git("switch", "--create", "change")
    plan = project.write({".github/copilot-instructions.md": "Be kind.\n"}).plan()
    assert [suite["name"] for suite in plan.report["suites"]] == ["copilot"]


def test_each_plugin_is_named_once_and_a_sample_not_at_all(project, init):
    listing = {".claude-plugin/marketplace.json": '{"plugins": [{"name": "a", "source": "./a"}]}'}
    for folder in ("a", "b", "tests/c"):
        manifest = {f"{folder}/.claude-plugin/plugin.json": json.dumps({"name": folder[-1]})}
        project.write(manifest | skills(f"{folder}/skills", f"of-{folder[-1]}"))
    project.commit(listing)

    assert "It loads the plugins in" in init()

    assert written(project)["agent"]["plugins"] == [".", "b"]
    assert written(project, "evals/cases.yml")[0]["input"].startswith("/a:of-a ")


def test_an_eval_that_fails_today_can_be_adopted(project, init, model):
    path = "skills/a/evals/evals.json"
    project.commit(skills("skills", "a") | {path: evals("a")})
    model.reply = lambda seen: sane(seen).replace("true", "false") if "Greets" in seen.user else sane(seen)
    assert "known_failing" in init("--base-url", model.url)
    assert "known_failing" in project.run().ends("fail", "score").finding("score")["fix"]

    project.write({path: evals("a").replace('"id": 1', '"id": 1, "known_failing": "It never greets."')})

    assert project.run().ends("pass").case("a-1")["status"] == "failing"


@pytest.mark.slow
def test_ninety_skills_with_odd_names_are_excused_and_a_new_one_is_not(project, init, model):
    odd = [
        "記事の確認",
        "a b",
        "[id]",
        "{a,b}",
        "*",
        "#x",
        "!y",
        "it's: so",
        "back\\slash",
        "new\nline",
        "end ",
    ]
    folders = [*odd, os.fsdecode(b"caf\xe9"), *(f"skill-{number}" for number in range(78))]
    text = "\ufeff---\r\ndescription: 記事の公開リスクを判定する\r\n---\r\n判定できないときは medium。\r\n"
    project.commit({f"skills/{folder}/SKILL.md": text for folder in folders})

    assert "89 of the agent's 90 skills" in init("--base-url", model.url)
    assert diagnose(project.path).findings == []
    project.run().ends("pass")
    project.commit().write({f"skills/{folder}/SKILL.md": text + "以上。" for folder in folders})
    coverage = [row["coverage"] for row in project.run().ends("pass").report["files"]]
    assert (coverage.count("evaluated"), coverage.count("untested")) == (1, 89)
    project.write(skills("skills", "later")).run().ends("fail", "coverage")


@given(st.lists(st.text(st.sampled_from("a/ .#!*?[]{},\\:'\"\n\t\x7f\x85é記\u3000"), max_size=6), max_size=3))
def test_a_written_pattern_loads_and_matches_its_file(parts):
    path = "/".join(part for part in "/".join(parts).split("/") if part.strip(".")) or "a"
    draft = {"paths": [for_file(path)], "untested": [for_folder(path)], "cases": ["x"]}
    text = config_text(draft | {"agent": {"type": "codex"}}, action_ref.PLACEHOLDER)
    loaded = parse_config(read_yaml("config", text.encode())).suites[None]
    assert Patterns(loaded.paths).matching(path)
    assert Patterns(loaded.untested).matching(f"{path}/file")
    assert not Patterns([*loaded.paths, *loaded.untested]).matching("other/longer name/file")


def test_skills_evals_are_used_in_place_unless_they_cannot_be_read(project, init, model):
    files = {f"skills/{name}/evals/evals.json": evals(name) for name in "abc"}
    project.commit(skills("skills", *"abcde") | files | {"skills/d/evals/evals.json": "{"})

    said = init("--base-url", model.url)

    assert "3 cases in 3 files" in said
    assert "Left out: skills/d/evals/evals.json" in said
    assert written(project)["cases"] == ["evals/*.yml", *files]
    assert written(project)["untested"] == ["skills/d/**", "skills/e/**"]
    assert diagnose(project.path).findings == []
    assert len(project.run().ends("pass").report["cases"]) == 4


def test_skills_evals_can_be_left_out(project, init):
    project.commit(skills("skills", "a") | {"skills/a/evals/evals.json": evals("a")})
    init("--no-skill-evals")
    assert written(project)["cases"] == ["evals/*.yml"]


def test_probes_are_on_with_a_judge_that_signs_in_as_the_agent_does(project, init):
    project.commit(skills(".claude/skills", "a"))
    said = " ".join(init().split())
    assert (written(project)["probes"], written(project)["judge"]["type"]) == (3, "claude-code")
    assert "3 judge calls and 12 agent calls" in said


@pytest.mark.parametrize(
    ("args", "key"),
    [
        ([], "ANTHROPIC_API_KEY"),
        (["--model", "gpt-5"], "OPENAI_API_KEY"),
        (["--model", "gemini-2.5-pro"], "GEMINI_API_KEY"),
        (["--agent", "gemini"], "GEMINI_API_KEY"),
        (["--agent", "claude-code", "--base-url", "http://localhost:1"], "MODEL_API_KEY"),
    ],
)
def test_the_workflow_is_the_shipped_one_with_the_right_key(args, key, project, init):
    said = init(*args)

    assert (project.path / WORKFLOW).read_text() == SHIPPED.replace("ANTHROPIC_API_KEY", key), (
        "Copy examples/workflows/agent-eval.yml to agent_eval/authoring/init/workflow.yml."
    )
    assert f"gh secret set {key}" in said
    assert "is a placeholder" in said
    assert "placeholder" in diagnose(project.path).notes[0]
    assert "required check" in said
    assert "$schema" not in (project.path / "agent-eval.yml").read_text()
    assert diagnose(project.path).findings == []


def test_the_workflow_remembers_the_default_branch(project, init):
    project.commit().git("branch", "--move", "trunk")
    init("--agent", "codex")

    assert "push:\n    branches: [trunk]\n" in (project.path / WORKFLOW).read_text()


def test_a_real_address_goes_into_the_workflow_and_names_the_schemas(project, init):
    said = init("--agent", "codex", "--action", f"acme/agent-eval@{SHA}")

    _, _, allow, gate, *_ = written(project, WORKFLOW)["jobs"]["gate"]["steps"]
    assert "userns" in allow["run"]
    assert gate["uses"] == f"acme/agent-eval/runner@{SHA}"
    assert not re.search(
        "placeholder|pin this|unpinned", (said + (project.path / WORKFLOW).read_text()).lower()
    )
    for path, name in (("agent-eval.yml", "config"), ("evals/cases.yml", "cases")):
        url = f"https://raw.githubusercontent.com/acme/agent-eval/{SHA}/schemas/{name}.json"
        assert (project.path / path).read_text().startswith(f"# yaml-language-server: $schema={url}\n")
        assert (ROOT / f"schemas/{name}.json").is_file()


def test_the_install_tells_the_address(project, tmp_path, monkeypatch):
    record = tmp_path / "site/agent_eval_action-9.dist-info/direct_url.json"
    record.parent.mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "site")

    def found(url, **how):
        record.write_text(json.dumps({"url": url, **how}))
        return str(action_ref.installed_from())

    by_git = {"vcs_info": {"commit_id": SHA}}
    assert found("https://me:word@github.com/acme/agent-eval.git", **by_git) == f"acme/agent-eval@{SHA}"
    assert found("https://example.invalid/github.com/acme/agent-eval", **by_git) == "OWNER/agent-eval@main"
    assert found(project.commit().path.as_uri(), dir_info={}) == "OWNER/agent-eval@main"
    pushed = project.git("rev-parse", "HEAD")
    project.git("remote", "add", "origin", "git@github.com:acme/agent-eval.git")
    project.git("update-ref", "refs/remotes/origin/HEAD", pushed)
    assert found(project.commit({"a": ""}).path.as_uri(), dir_info={}) == f"acme/agent-eval@{pushed}"


def test_before_the_first_commit_from_a_subfolder_and_twice(project, init):
    project.write(skills("skills", "a"))
    assert "Make a first commit" in init(folder="skills/a")
    first = everything(project)

    assert "Already set up" in init("--agent", "codex")

    assert everything(project) == first
    assert diagnose(project.path).findings == []
    project.commit().plan("--all").ends("pass")


def test_other_files_keep_their_places(project, init):
    theirs = {WORKFLOW: "on: push\njobs: {}\n", "evals/cases.yml": "prompts: [a]\n", "AGENTS.md": RULES}
    project.commit(theirs)
    init()
    added = project.git("status", "--porcelain", "--untracked-files").splitlines()
    assert added == [
        f"?? {COMMANDS}",
        "?? .github/workflows/agent-eval-gate.yml",
        f"?? {KEEP_CACHE}",
        "?? agent-eval.yml",
        "?? agent-evals/cases.yml",
    ]
    assert "rerun: agent-eval-gate.yml" in (project.path / COMMANDS).read_text()
    assert diagnose(project.path).findings == []


@pytest.mark.parametrize(
    ("there", "added"),
    [
        (cases(ORDINARY) | {".github/workflows/ci.yml": SHIPPED}, "agent-eval.yml"),
        (cases(ORDINARY) | config(paths="CLAUDE.md"), f"{COMMANDS}\n?? {KEEP_CACHE}\n?? {WORKFLOW}"),
    ],
)
def test_half_a_set_up_is_completed(there, added, project, init):
    project.commit(there | {"CLAUDE.md": RULES})
    init()
    assert project.git("status", "--porcelain", "--untracked-files") == f"?? {added}"
    assert diagnose(project.path).findings == []


@pytest.mark.parametrize(
    ("files", "args", "cause"),
    [
        ({".gitignore": ".github\n"}, [], "git ignores it"),
        ({".github": Symlink("../elsewhere")}, [], "`.github` is a file or a symlink"),
        ({"agent-eval.yml": Symlink("gone")}, [], "something else has its name"),
        ({"agent-eval.yml": "paths: ["}, [], "agent-eval.yml:2: Not valid YAML"),
        ({"CLAUDE.md": RULES}, ["--agent", "gemini"], "Use `--agent claude-code`"),
        ({}, ["--action", "a b"], "is not an action's address"),
        ({}, ["--action", "acme/gate"], "`agent-eval` in its name"),
        ({}, ["--base-url", "localhost"], "Write a whole address"),
    ],
)
def test_what_cannot_be_done_is_named_and_nothing_is_written(files, args, cause, project, init):
    before = everything(project.commit(files))
    assert cause in init(*args, code=2)
    assert everything(project) == before


def test_a_failed_write_takes_the_earlier_ones_back(project):
    before = everything(project.write({"taken": "Mine."}))
    with pytest.raises(FatalError, match="taken: This file cannot be written"):
        write_all(project.path, {"new/deep/file": "a", "taken": "b"}, "Try again.")
    assert everything(project) == before


def test_without_a_terminal_it_asks_nothing(project):
    with subprocess.Popen([CLI, "init"], cwd=project.path, env=project.env, stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0


@pytest.mark.parametrize(("typed", "code"), [("codex\n\nno address\nacme/agent-eval\n", 0), ("\n\x04", 2)])
def test_in_a_terminal_it_asks(typed, code, project, tmp_path):
    # Hides the record of where this copy was installed from.
    (tmp_path / "site/agent_eval_action-9.dist-info").mkdir(parents=True)
    env = project.env | {"PYTHONPATH": str(tmp_path / "site")}
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal, "r+b", 0) as screen:
        keys.write(typed.encode())
        done = subprocess.run(
            [CLI, "init"], cwd=project.path, env=env, stdin=screen, stdout=screen, timeout=60
        )
    assert done.returncode == code
    if code:
        assert everything(project) == {}
    else:
        assert written(project)["agent"] == {"type": "codex", "model": "gpt-6.1-terra"}
        assert "acme/agent-eval/runner@main" in (project.path / WORKFLOW).read_text()


def test_the_starter_calls_a_skill_as_codex_does_below_a_plugins_manifest(project, init):
    project.commit({".codex-plugin/plugin.json": '{"name": "kit"}'} | skills(".agents/skills", "triage"))
    init("--agent", "codex")
    assert "$kit:triage" in written(project, "evals/cases.yml")[0]["input"].split()
