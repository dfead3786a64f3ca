"""Doctor on real repositories: each mistake is found at its line, and sound set-ups are left alone."""

import json

import pytest

from agent_eval.authoring.doctor.run import diagnose
from agent_eval.authoring.doctor.workflow_checks import selects
from tests.support.loopback import Loopback, Response
from tests.support.project import ORDINARY, ROOT, SKILL, Symlink, cases, config, skill

FILE = ".github/workflows/gate.yml"
ACTION = "- uses: OWNER/agent-eval@main"
TYPES = "types: [opened, synchronize, reopened, edited]"
ON = f"on: {{pull_request: {{{TYPES}}}, merge_group: }}"
WORKFLOW = f"""\
on:
  pull_request:
    {TYPES}
  merge_group:
permissions: {{contents: read, statuses: write, checks: write, pull-requests: write}}
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      {ACTION}
        env: {{ANTHROPIC_API_KEY: secret}}
"""
CHAT = {"type": "chat", "api": "anthropic", "model": "m", "skills": ".agents/skills"}
TOKEN = "dummy-token-for-doctor"


def edited(old, new):
    assert old in WORKFLOW
    return {FILE: WORKFLOW.replace(old, new)}


def job(line):
    return edited("    steps:", f"    {line}\n    steps:")


def step(line):
    return edited(ACTION, f"{ACTION}\n        {line}")


def trigger(line):
    return edited("  pull_request:", f"  pull_request:\n    {line}")


def script(line):
    return edited(ACTION, f"- run: {line}")


def rules(**keys):
    return config(**{"paths": [".agents/skills/**"], "agent": CHAT} | keys)


def skills(*names):
    return {f".agents/skills/{name}/SKILL.md": skill(name=name) for name in names}


def tied(**ties):
    return cases(ORDINARY | ties)


def called_by(line):
    caller = f"{ON}\njobs:\n  call:\n    uses: ./{FILE}\n    {line}\n"
    return edited(f"pull_request:\n    {TYPES}\n  merge_group", "workflow_call") | {
        ".github/workflows/ci.yml": caller
    }


@pytest.fixture
def repo(project):
    return project.commit({FILE: WORKFLOW, SKILL: skill(), **cases(ORDINARY), **rules()})


SHARDED = (
    ON
    + """
jobs:
  shards:
    permissions: {contents: read}
    steps: [{uses: OWNER/agent-eval@main, with: {shard: 1/2}, env: {ANTHROPIC_API_KEY: secret}}]
  gate:
    needs: shards
    if: ${{ !cancelled() }}
    permissions: write-all
    steps: [{uses: OWNER/agent-eval@main, env: {ANTHROPIC_API_KEY: secret}}]
"""
)
SOUND = [
    {FILE: SHARDED},
    {FILE: "\ufeff" + WORKFLOW.replace("\n", "\r\n")},
    job("needs: build\n    if: always()"),
    job("if: github.event_name != 'push'"),
    job("if: always() && (github.event_name == 'pull_request' || github.event_name == 'merge_group')"),
    step("continue-on-error: false"),
    step("with: {config: '${{ matrix.config }}'}"),
    trigger("branches: ['ma*', release/**]"),
    script("agent-eval run || exit 1"),
    script("agent-eval run | tee log\n        shell: bash"),
    script("agent-eval run; rm log || true"),
    called_by("secrets: inherit"),
    {FILE: WORKFLOW.replace("ANTHROPIC", "OTHER")} | rules(agent=CHAT | {"base_url": "http://models/v1"}),
    {".github/workflows/other.yml": "a: [", "README.md": "text"},
    {".claude/skills": Symlink("../.agents/skills")},
    {"CLAUDE.md": "text"} | rules(untested=["CLAUDE.md"]),
    skills("a") | tied(skill="triage", paths=".agents/skills/a/**"),
    skills("a") | tied(skill="triage") | rules(untested=[".agents/skills/a/**"]),
]


@pytest.mark.parametrize("files", SOUND)
def test_a_sound_set_up_has_no_findings(repo, files):
    assert diagnose(repo.write(files).path).findings == []


def test_the_shipped_workflows_are_sound(repo):
    examples = {p.name: p.read_text() for p in (ROOT / "examples/workflows").glob("*.yml")}
    repo.write({FILE: None} | {f".github/workflows/{name}": text for name, text in examples.items()})
    assert diagnose(repo.path).findings == []


MISTAKES = [
    (job("if: github.actor != 'bot'"), "job-if", "if:"),
    (job("if: github.event_name == 'pull_request'"), "job-if", "if:"),
    (job("if: always() && !(github.event_name == 'merge_group')"), "job-if", "if:"),
    (job("needs: build"), "needs", "needs:"),
    (job("continue-on-error: true"), "continue-on-error", "continue-on-error"),
    (job("name: Agent Eval"), "job-name", "Agent Eval"),
    (job("permissions: {contents: read}"), "permission", "{contents: read}"),
    (step("if: steps.changed.outputs.any"), "step-if", "if:"),
    (step("continue-on-error: true"), "continue-on-error", "continue-on-error"),
    (step("with: {check-name: gate}"), "job-name", "gate:"),
    (step("with: {config: evals.yml}"), "config-input", "config:"),
    (step("with: {base: main}"), "no-gate", "on:"),
    (script("agent-eval run --all || true"), "exit-code-lost", "run:"),
    (script("agent-eval run 2>&1 | tee log"), "exit-code-lost", "run:"),
    (trigger("paths: [prompts/**]"), "path-filter", "paths:"),
    (trigger("branches: [master]"), "branch-filter", "branches:"),
    (trigger("branches-ignore: ['**']"), "branch-filter", "branches-ignore:"),
    (edited(TYPES, "types: opened"), "event-types", "types:"),
    (edited(", edited", ""), "event-types", "types:"),
    (edited(TYPES, ""), "event-types", "pull_request:"),
    ({FILE: SHARDED.replace(ON, "on: [pull_request, merge_group]")}, "event-types", "on:"),
    (called_by("if: false"), "job-if", "if:"),
    (edited("pull_request", "pull_request_target"), "pull-request-target", "pull_request_target"),
    (edited("pull_request", "push"), "no-gate", "on:"),
    (edited("  merge_group:\n", ""), "no-merge-group", "on:"),
    (edited("permissions", "# permissions"), "permission", "gate:"),
    (edited("ANTHROPIC", "OPENAI"), "key", "uses:"),
    (edited("ubuntu-latest", "a: b"), "invalid-workflow", "a: b"),
    (rules(judge={"api": "openai", "model": "m"}), "key", "uses:"),
    (rules(agent={"type": "codex", "env": "ANTHROPIC_API_KEY"}), "key", "uses:"),
    (rules(agent={"type": "codex", "base_url": "http://localhost:1", "api_key_env": "K"}), "key", "uses:"),
    (rules(trails=3), "invalid-rules", "trails"),
    (rules(paths=[".agents/**", "promts/**"]), "pattern", "promts"),
    (rules(paths=[".Agents/**"]), "pattern", ".Agents"),
    (rules(untested=["gone/**"]), "pattern", "gone"),
    (tied(skill="triage", paths="gone/**"), "pattern", "id:"),
    (tied(skill=["triage", "triag"]), "unknown-skill", "id:"),
    (rules(agent=CHAT | {"instructions": ["AGENT.md"]}), "missing-file", "AGENT.md"),
    ({"AGENTS.md": "text"}, "unwatched", "paths:"),
    ({"AGENTS.md": "text"} | rules(paths=[".agents/**", "AGENTS.md"]), "never-loaded", "paths:"),
    (skills("a") | tied(skill="triage"), "skill-without-case", "---"),
    (tied(skill="triage") | rules(untested=[SKILL]), "stale-untested", SKILL),
]


@pytest.mark.parametrize(("files", "kind", "at"), MISTAKES)
def test_a_mistake_is_found_once_at_its_line(repo, files, kind, at):
    (finding,) = diagnose(repo.write(files).path).findings
    assert finding.kind == kind
    assert at in (repo.path / finding.path).read_text().splitlines()[finding.line - 1]
    assert finding.fix


@pytest.mark.parametrize(
    ("judge", "kind"), [({}, "invalid-rules"), ({"judge": {"api": "anthropic", "model": "m"}}, "key")]
)
def test_a_team_with_a_subscription_is_offered_claude_code_as_the_judge(repo, judge, kind):
    keys = {"agent": {"type": "claude-code"}, "paths": ["CLAUDE.md"]}
    files = edited("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN") | {SKILL: None, "CLAUDE.md": "text"}
    repo.write(files | cases({"id": "kind", "input": "x", "checks": [{"rubric": "It is kind."}]}))
    [finding] = diagnose(repo.write(rules(**keys, **judge)).path).findings
    assert finding.kind == kind and "`judge: {type: claude-code}`" in finding.fix
    assert diagnose(repo.write(rules(**keys, judge={"type": "claude-code"})).path).findings == []


@pytest.mark.parametrize(
    ("patterns", "selected"),
    [(["*"], False), (["**"], True), (["v[0-9]+/x?y"], True), (["**", "!v*/*"], False), (["+"], False)],
)
def test_branch_filters_are_read_as_github_reads_them(patterns, selected):
    assert selects(patterns, "v10/y") is selected


def test_ninety_skills_give_two_short_findings(repo):
    repo.write(skills(*(f"s{n}" for n in range(90))))
    repo.write({f".claude/skills/t{n}/SKILL.md": skill(name=f"t{n}") for n in range(90)})
    found = diagnose(repo.path).findings
    assert [finding.kind for finding in found] == ["skill-without-case", "unwatched"]
    assert all(len(finding.cause) < 300 for finding in found)
    assert "`.claude/skills/**`" in found[1].fix


def test_the_command_goes_on_past_a_bad_config(repo):
    repo.write(job("needs: build") | rules(**{"##[error]\x1b": 1}))
    done = repo.cli("doctor", "--json", repo.root / "found.json")
    found = json.loads((repo.root / "found.json").read_text())["findings"]
    assert (done.returncode, [finding["kind"] for finding in found]) == (1, ["needs", "invalid-rules"])
    assert f"{FILE}:9" in done.stdout and "Set GITHUB_TOKEN" in done.stdout
    assert "##[" not in done.stdout and "\x1b" not in done.stdout


def test_outside_a_repository_it_cannot_look(repo):
    assert repo.cli("doctor", cwd=repo.temp).returncode == 2


class Settings(Loopback):
    def __init__(self, classic, rulesets):
        super().__init__()
        required = {"enforcement_level": "non_admins", "contexts": classic}
        self.replies = {
            "": Response({"default_branch": "main"}),
            "/branches/main": Response({"protection": {"required_status_checks": required}}),
            "/rules/branches/main": rulesets,
        }

    def respond(self, request):
        assert request.headers["Authorization"].endswith(TOKEN)
        return self.replies[request.path.removeprefix("/repos/acme/agents")]


def ruleset(kind, **item):
    return Response([{"type": "deletion"}, {"type": kind, "parameters": {kind: [item]}}])


@pytest.mark.parametrize(
    ("classic", "rulesets", "code", "said"),
    [
        ([], ruleset("required_status_checks", context="Agent Eval"), 0, "`main` requires `Agent Eval`"),
        ([], ruleset("workflows", path=FILE, repository_id=1), 0, "`main` requires"),
        (["gate"], Response({"message": "Not Found"}, 404), 0, "`main` requires `gate`"),
        (["lint"], ruleset("required_status_checks", context="Agent Eval (push)"), 1, "not-required"),
        ([], Response({"message": f"Bad credentials {TOKEN}"}, 401), 2, "401"),
    ],
)
def test_with_a_token_it_asks_what_is_required(repo, classic, rulesets, code, said):
    repo.git("remote", "add", "origin", "git@git.example.invalid:acme/agents.git")
    with Settings(classic, rulesets) as github:
        done = repo.cli("doctor", env={"GH_TOKEN": TOKEN, "GITHUB_API_URL": github.url})
    assert done.returncode == code, done.stdout
    assert said in done.stdout and TOKEN not in done.stdout


@pytest.mark.parametrize(("required", "kinds"), [("Agent Eval", ["no-status"]), ("gate", []), (None, [])])
def test_a_missing_status_permission_is_a_finding_where_the_check_is_required(
    repo, monkeypatch, required, kinds
):
    repo.write(edited("statuses: write, ", ""))
    with Settings([required], Response([])) as github:
        env = {"GITHUB_TOKEN": TOKEN, "GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": "acme/agents"}
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        diagnosis = diagnose(repo.path, ask_github=bool(required))
    assert [finding.kind for finding in diagnosis.findings] == kinds
    assert any("statuses: write" in note for note in diagnosis.notes) == (required is None)


def test_the_token_never_goes_to_a_host_that_only_the_remote_names(repo):
    with Settings([], Response([])) as host:
        repo.git("remote", "add", "origin", f"{host.url}/acme/agents.git")
        done = repo.cli("doctor", env={"GITHUB_TOKEN": TOKEN})
    assert (done.returncode, host.requests) == (0, [])
    assert "set GITHUB_API_URL" in done.stdout


def test_a_misspelt_skill_that_could_never_be_used_is_found(repo):
    case = ORDINARY | {"checks": [{"skill_not_used": ["traige"]}]}
    [finding] = diagnose(repo.write(cases(case)).path).findings
    assert finding.kind == "unknown-skill" and finding.fix.startswith("Did you mean `triage`?")


def test_a_run_of_some_cases_is_no_gate(repo):
    findings = diagnose(repo.write(script("agent-eval run --tag quick")).path).findings
    assert [finding.kind for finding in findings] == ["no-gate"]


def test_a_merge_needs_the_key_too(repo):
    keyless = SHARDED.replace("@main, env: {ANTHROPIC_API_KEY: secret}", "@main")
    assert [finding.kind for finding in diagnose(repo.write({FILE: keyless}).path).findings] == ["key"]


@pytest.mark.parametrize(
    ("given", "is_missing"),
    [
        ("ANTHROPIC_API_KEY", False),
        ("CLAUDE_CODE_OAUTH_TOKEN", False),
        ("CLAUDE_CODE_USE_BEDROCK", False),
        ("OTHER", True),
    ],
)
def test_any_way_for_claude_code_to_sign_in_is_enough(repo, given, is_missing):
    repo.write(config(agent={"type": "claude-code", "model": "a-model"}) | edited("ANTHROPIC_API_KEY", given))
    assert ("key" in [finding.kind for finding in diagnose(repo.path).findings]) == is_missing
