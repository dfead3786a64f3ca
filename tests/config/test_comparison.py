"""Base's rules against head's."""

import pytest
from pydantic import create_model

from agent_eval.config import settings as config_module
from agent_eval.config.effective import effective_rules
from agent_eval.core.errors import FatalError
from agent_eval.repo.tree import Sides
from tests.support.project import COMMAND_AGENT, Symlink, cases, config
from tests.support.trees import tree_of

CASE = {"id": "a", "input": "x", "checks": [{"contains": "y"}, {"exact_match": {"ok": True}}]}
CHAT = {"type": "chat", "api": "openai", "model": "m"}
JUDGE = {"api": "openai", "model": "m"}
GUARD = {"file": "a.md", "contains": "x"}
WORKFLOW = """\
on: [pull_request]
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: acme/agent-eval@v1
  lint:
    steps: [{run: make lint}]
"""


def settle(base, head):
    start = config() | cases(CASE) | {"prompts/a.md": "", "prompts/deep/b.txt": ""}
    return effective_rules(Sides(tree_of(start | base), tree_of(start | base | head)), "agent-eval.yml")


def weakens(base, head):
    return bool(settle(base, head).findings)


@pytest.mark.parametrize(
    ("loose", "strict"),
    [
        ({"gates": {"min_score": 0.4}}, {}),
        ({}, {"gates": {"min_score_gain": 0.1}}),
        ({"gates": {"max_score_drop": 0.1}}, {}),
        ({"gates": {"max_cost_increase": "off"}}, {}),
        ({}, {"gates": {"max_latency_ms": 900}}),
        ({"trials": 1}, {}),
        ({"timeout_s": 900}, {}),
        ({"max_spend_usd": 90}, {}),
        ({}, {"self_accept": False}),
        ({}, {"guards": [GUARD]}),
        ({}, {"judge": JUDGE}),
        ({"paths": ["prompts/**"]}, {}),
        ({"paths": ["prompts/*.md"]}, {"paths": ["prompts/**"]}),
        ({"paths": ["prompts/a.md", "prompts/deep/b.txt"]}, {"paths": ["prompts/**"]}),
        ({"paths": ["prompts/**", "!prompts/later/**"]}, {"paths": ["prompts/**"]}),
        ({"ignore": ["*.txt"]}, {}),
        ({"ignore": ["prompts/**"]}, {"ignore": ["prompts/**", "!*.md"]}),
        ({"paths": ["prompts/**"]}, {"paths": ["prompts/**", "later/[ab].md"]}),
        ({"paths": ["prompts/**", "!prompts/[xy].md"]}, {"paths": ["prompts/**"]}),
        ({"untested": ["skills/**"]}, {"untested": ["skills/a/**", "skills/b/**"]}),
    ],
    ids=str,
)
def test_config_may_only_get_stricter(loose, strict):
    tightened, loosened = settle(config(**loose), config(**strict)), settle(config(**strict), config(**loose))
    assert not tightened.findings and [finding.gate for finding in loosened.findings] == ["rules"]
    for rules in (tightened, loosened):
        assert rules.self_accept == strict.get("self_accept", True)
        for key in {*loose, *strict} - {"paths", "self_accept"}:
            assert getattr(rules.suites[0].config, key) == getattr(
                settle(config(**strict), {}).suites[0].config, key
            )


@pytest.mark.parametrize(
    ("loose", "strict"),
    [
        ({}, {"critical": True}),
        ({}, {"trials": 9}),
        ({"known_failing": "later"}, {}),
        ({"skill": "a"}, {}),
        ({"paths": ["a"]}, {"paths": ["a", "b"]}),
        ({"checks": CASE["checks"][:1]}, {}),
    ],
    ids=str,
)
def test_a_case_may_only_get_stricter(loose, strict):
    assert not weakens(cases(CASE | loose), cases(CASE | strict))
    assert weakens(cases(CASE | strict), cases(CASE | loose))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (cases(CASE), cases(CASE | {"input": "other"})),
        (cases(CASE), cases(CASE | {"id": "b"})),
        (cases(CASE), cases(CASE | {"weight": 2})),
        (cases(CASE), cases(CASE | {"files": {"a": "b"}})),
        (cases(CASE), cases(CASE | {"checks": [{"contains": "y"}, {"exact_match": {"ok": 1}}]})),
        (config(), config(agent=CHAT)),
        (config(), config(agent=COMMAND_AGENT | {"setup": "make"})),
        (config(), config(agent=COMMAND_AGENT | {"env": ["KEY"]})),
        (config(agent=CHAT), config(agent=CHAT | {"base_url": "http://localhost:1"})),
        (config(agent=CHAT), config(agent=CHAT | {"price": {"input": 0, "output": 0}})),
        (config(judge=JUDGE), config(judge=JUDGE | {"model": "other"})),
    ],
)
def test_other_changes_of_meaning_weaken_either_way(one, other):
    assert weakens(one, other) and weakens(other, one)


@pytest.mark.parametrize(
    "head",
    [
        {"evals/cases.yml": None} | cases(CASE, path="evals/moved.yml"),
        cases(CASE | {"checks": CASE["checks"][::-1], "description": "new", "tags": ["t"], "weight": 1}),
        cases(
            {
                "id": "a",
                "input": [{"role": "user", "content": "x"}],
                "expected": {"ok": True},
                "checks": [{"contains": ["y"]}],
            }
        ),
        config(paths=["./prompts/**", ".agents/skills/**"], cases=["evals/"], trials=2, concurrency=1),
        config(suites={"named": {}}),
        config(suites={"first": {}, "second": {"paths": "more/**"}}),
    ],
)
def test_the_same_meaning_is_no_finding(head):
    assert not weakens({}, head)


def test_only_the_cases_that_differ_are_compared():
    start = config(defaults={"allow": "Write"}) | cases(CASE, CASE | {"id": "b", "vars": {"n": 1}})
    rules = settle(start, cases(CASE, CASE | {"id": "b", "vars": {"n": True}}))
    assert [finding.case for finding in rules.findings] == ["b"]
    assert rules.head_suites[0].cases[0].case is rules.suites[0].base_cases["a"]


def test_a_finding_shows_before_and_after_at_its_line():
    [finding] = settle({}, config(gates={"min_score": 0.1})).findings
    assert (finding.before, finding.after, finding.path, finding.line) == ("0.5", "0.1", "agent-eval.yml", 10)


def test_what_the_agent_is_belongs_to_each_side_and_how_it_is_reached_to_base():
    rules = settle(
        config(agent=CHAT), config(agent=CHAT | {"model": "new", "base_url": "http://localhost:1"})
    )
    assert [(agent.model, agent.base_url) for agent in rules.suites[0].agents] == [("m", None), ("new", None)]
    assert [agent.base_url for agent in rules.head_suites[0].agents] == [None, "http://localhost:1"]


def test_a_key_added_in_future_is_a_rule(monkeypatch):
    later = create_model("Later", __base__=config_module.SuiteConfig, leniency=(int, 0))
    monkeypatch.setattr(config_module, "SuiteConfig", later)
    assert weakens({}, config(leniency=1)) and weakens(config(leniency=1), config())


def test_a_new_suite_cannot_exempt_files():
    rules = settle(config(suites={"old": {}}), config(suites={"old": {}, "new": {"untested": "**"}}))
    assert rules.findings and rules.suites[1].config.untested == []


@pytest.mark.parametrize(
    ("edit", "weakened"),
    [
        ({"ci/check.py": "pass"}, True),
        ({"ci/other.py": "changed", "notes.txt": "changed"}, False),
    ],
)
def test_the_script_that_a_guard_names_is_a_rule(edit, weakened):
    files = {"ci/check.py": "import json, helper", "ci/helper.py": "", "ci/other.py": "", "notes.txt": ""}
    assert weakens(files | config(guards=[{"run": "python ci/check.py notes.txt"}]), edit) == weakened


@pytest.mark.parametrize(
    ("after", "weakened"),
    [
        (None, True),
        ("jobs: [", True),
        (WORKFLOW.replace("    runs-on", "    if: false\n    runs-on"), True),
        (WORKFLOW.replace("@v1", "@v1\n        continue-on-error: true"), True),
        (WORKFLOW.replace("[pull_request]", "{pull_request: {paths: [docs]}}"), True),
        (WORKFLOW.replace("    runs-on", "    timeout-minutes: 90\n    runs-on"), False),
        (WORKFLOW.replace("[pull_request]", "pull_request") + "# Tidied.\n", False),
        (WORKFLOW.replace("make lint", "make check").replace("- uses", "- name: Gate\n        uses"), False),
    ],
)
def test_the_gates_own_job_is_a_rule(after, weakened):
    assert weakens({".github/workflows/ci.yml": WORKFLOW}, {".github/workflows/ci.yml": after}) == weakened


@pytest.mark.parametrize(("model", "keeps_price"), [("m", True), ("unlisted", True), ("gpt-4.1", False)])
def test_bases_price_does_not_cover_a_change_to_a_listed_model(model, keeps_price):
    agent = CHAT | {"price": {"input": 0.1, "output": 0.1}}
    settled = settle(config(agent=agent), config(agent=agent | {"model": model}))
    assert not settled.findings
    assert bool(settled.suites[0].config.agent.price) == keeps_price


def test_a_price_of_zero_does_not_hide_a_dearer_model():
    agent = CHAT | {"model": "gpt-4.1-mini", "price": {"input": 0, "output": 0}}
    assert (
        not settle(config(agent=agent), config(agent=agent | {"model": "gpt-4.1"}))
        .suites[0]
        .config.agent.price
    )


def test_a_discount_is_kept_when_one_listed_model_replaces_another():
    agent = CHAT | {"model": "gpt-4.1-mini", "price": {"input": 0.04, "output": 0.1}}
    price = (
        settle(config(agent=agent), config(agent=agent | {"model": "gpt-4.1"})).suites[0].config.agent.price
    )
    assert (price.input, price.output, price.cache_read) == (pytest.approx(0.2), pytest.approx(0.5), None)


PASTED = {"headers": {"x-key": "pasted-by-mistake"}}
SERVER = {"type": "http", "run": "serve", "request": {"body": {"text": "{{input}}"}}}
WITH_HEADERS = {
    "chat": {"agent": CHAT | PASTED},
    "judge": {"judge": JUDGE | PASTED},
    "own agent": {"agent": COMMAND_AGENT | {"api": "openai"} | PASTED},
    "one of its providers": {"agent": COMMAND_AGENT | {"api": ["anthropic", {"api": "openai"} | PASTED]}},
    "request": {"agent": SERVER | {"request": SERVER["request"] | PASTED}},
}


@pytest.mark.parametrize("other", [COMMAND_AGENT | {"api": "gemini"}, CHAT, SERVER], ids=lambda a: a["type"])
@pytest.mark.parametrize("place", WITH_HEADERS)
def test_a_finding_shows_a_headers_name_and_never_its_value(place, other):
    sides = config(**WITH_HEADERS[place]), config(agent=other, judge=JUDGE)
    for base, head in (sides, sides[::-1]):
        shown = "".join(finding.model_dump_json() for finding in settle(base, head).findings)
        assert "x-key" in shown and "pasted-by-mistake" not in shown


def test_a_removed_suite_still_runs():
    more = cases(CASE | {"id": "b"}, path="more/cases.yml")
    rules = settle(more | config(suites={"a": {}, "b": {"cases": "more/"}}), config(suites={"a": {}}))
    assert [(each.kind, each.suite, each.before) for each in rules.findings] == [
        ("case-changed", "b", '["b"]')
    ]
    assert [[each.case.id for each in suite.cases] for suite in rules.suites] == [["a"], ["b"]]
    assert [suite.name for suite in rules.head_suites] == ["a"]


def test_an_edited_case_cannot_take_the_id_of_another():
    rules = settle({}, cases(CASE | {"input": "new"}, CASE | {"id": "a (edited)"}))
    assert [each.case.id for each in rules.suites[0].cases] == ["a", "a (edited)*", "a (edited)"]


def test_no_config_on_either_side_is_an_error():
    with pytest.raises(FatalError, match="no config on base or on head"):
        settle({"agent-eval.yml": None}, {})


def test_a_base_config_that_cannot_be_read_forbids_self_acceptance():
    rules = settle({"agent-eval.yml": Symlink("gone.yml")}, config())
    assert ([each.kind for each in rules.findings], rules.self_accept) == (["base-rules-invalid"], False)


def test_a_unit_test_that_grades_a_fixture_project_is_a_rule():
    case = CASE | {"workspace": "fixtures/app", "checks": [{"command": "pytest tests/test_app.py"}]}
    files = {"fixtures/app/app.py": "", "tests/test_app.py": "assert False"}
    [finding] = settle(files | cases(case), {"tests/test_app.py": ""}).findings
    assert (finding.kind, finding.path) == ("grader-changed", "tests/test_app.py")


@pytest.mark.parametrize(("path", "weakened"), [("checks/words.json", True), ("checks/other.json", False)])
def test_the_data_that_a_javascript_check_names_is_a_rule(path, weakened):
    files = {"checks/tone.js": "fs.readFileSync(path.join(__dirname, 'words.json'))", path: "[]"}
    base = files | cases(CASE | {"checks": [{"javascript": "checks/tone.js"}]})
    assert weakens(base, {path: "[1]"}) == weakened


@pytest.mark.parametrize(
    ("run", "path", "weakened"),
    [
        ("$PYTHON wording.py", "wording.py", True),
        ('"$TOOL" check.py', "check.py", True),
        ('for f in checks/*.sh; do sh "$f"; done', "checks/a.sh", True),
        ("uv run --with pyyaml check.py", "check.py", True),
        ("python -W ignore scripts/lint.py", "scripts/lint.py", True),
        ("$LINTER app.py", "app.py", False),
        ("$LINTER src/validate.py", "src/validate.py", False),
        ("ruff check validate.py", "validate.py", False),
    ],
)
def test_a_guards_script_may_be_started_through_a_variable_or_after_options(run, path, weakened):
    assert weakens(config(guards=[{"run": run}]) | {path: "a = 1"}, {path: "a = 2"}) == weakened
