import pytest

from agent_eval.config.loading import RulesLoader
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from tests.support.project import Symlink
from tests.support.trees import tree_of

CONFIG = "paths: [prompts/**]\ncases: evals/*.yml\nagent:\n  type: command\n  run: cat\n"
CASE = "- id: a\n  input: hello\n  expected: hello\n"


def load(config=CONFIG, cases=CASE, **files):
    tree = tree_of({"agent-eval.yml": config, "evals/a.yml": cases, **files})
    return RulesLoader("agent-eval.yml").load(tree)


def refusal(**files):
    with pytest.raises(FatalError) as caught:
        load(**files)
    return str(caught.value)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (CONFIG + "trails: 3\n", "agent-eval.yml:6: Unknown key `trails`. Did you mean `trials`?"),
        (CONFIG + "  setpu: x\n", "agent-eval.yml:6: Unknown key `setpu`. Did you mean `setup`?"),
        (CONFIG + "gates:\n  min_score: 80\n", "agent-eval.yml:7: `min_score` cannot be `80`."),
        (CONFIG + "gates:\n  min_score: nan\n", "agent-eval.yml:7: `min_score` cannot be `nan`."),
        (CONFIG + "trials: 0\n", "agent-eval.yml:6: `trials` cannot be `0`."),
        (CONFIG + "ignore:\n", "agent-eval.yml:6: `ignore` is empty."),
        (CONFIG + "guards:\n  - file: a.md\n", "agent-eval.yml:7: A guard checks one file's text"),
        (CONFIG + "guards:\n  - {file: ../a, regex: a}\n", "agent-eval.yml:7: `../a` is not a path inside"),
        (CONFIG + "  env: [GITHUB_TOKEN]\n", "agent-eval.yml:6: `GITHUB_TOKEN` is the runner's"),
        (CONFIG.replace("command", "comand"), "agent-eval.yml:4: Unknown agent type `comand`. Did you mean"),
        (CONFIG.replace("  run: cat\n", ""), "agent-eval.yml:3: `run` is missing."),
        (CONFIG.replace("prompts/**", ""), "agent-eval.yml:1: `paths` is empty."),
        (CONFIG.replace("prompts/**", "'!a'"), "agent-eval.yml:1: `paths` only excludes files."),
        (CONFIG.replace("*.yml", "*.yaml"), "agent-eval.yml:2: `evals/*.yaml` finds no case file."),
        (CONFIG + "suites:\n  a: {}\n  b:\n    trials: x\n", "agent-eval.yml:9: `trials` cannot be `x`."),
        (CONFIG + "trials: x\nsuites:\n  a: {}\n", "agent-eval.yml:6: `trials` cannot be `x`."),
        ("", "agent-eval.yml:1: The config is empty"),
    ],
)
def test_a_faulty_config_is_refused_with_its_line(config, message):
    assert refusal(config=config).startswith(message)


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        (CASE + "  critcal: true\n", "4: Case `a`: Unknown key `critcal`. Did you mean `critical`?"),
        (CASE.replace("expected", "expect"), "3: Case `a`: Unknown key `expect`. Did you mean `expected`?"),
        (CASE + "- {id: b, input: x}\n", "4: Case `b`: It has no check"),
        (CASE + CASE, "4: The id `a` is already used at evals/a.yml:1."),
        (CASE + "  grader: contain\n", "4: Case `a`: Unknown grader `contain`. Did you mean `contains`?"),
        (CASE + "  checks:\n    - regex: '('\n", "5: Case `a`: `(` is not a valid regex"),
        (CASE + "  checks:\n    - contains: ''\n", "5: Case `a`: `contains` is empty."),
        (CASE + "  checks:\n    - contains: a\n      regex: b\n", "6: Case `a`: `contains` and `regex` are"),
        (CASE + "  known_failing: false\n", "4: Case `a`: `known_failing` takes a reason"),
        (CASE + "  files: {../x: y}\n", "4: Case `a`: `../x` is not a path inside"),
        (CASE + "- {input: x, expected: y}\n", "4: Case 2: `id` is missing."),
        ("- {id: a, input: x, expected: {}}\n", "1: Case `a`: `exact_match` has nothing to compare with."),
        (CASE + "  checks: [{tool_not_called: mcp__db}]\n", "4: Case `a`: `mcp__db` is a server's name"),
        (CASE + "  steps: [{say: Hello}]\n", "1: Case `a` has `steps`, which only the gateway"),
        ("# none yet\n", "1: The file holds no cases."),
        ("id: a\n", "1: A case file is a list of cases."),
    ],
)
def test_a_faulty_case_is_refused_with_its_line(cases, message):
    assert refusal(cases=cases).startswith(f"evals/a.yml:{message}")


def test_a_pasted_key_is_not_repeated():
    assert "sk-abc" not in refusal(config=CONFIG + "  env: [KEY=sk-abc]\n")


def test_suites_inherit_sections_key_by_key():
    suites = (
        "gates: {min_score: 0.9}\nsuites:\n  a: {agent: {setup: make}, gates: {max_cost_increase: off}}\n"
    )
    config = load(CONFIG + suites).suites["a"].config
    assert (config.agent.run, config.agent.setup) == ("cat", "make")
    assert (config.gates.min_score, config.gates.max_cost_increase) == (0.9, None)


def test_a_suite_with_another_agent_type_inherits_none_of_its_keys():
    suites = "suites:\n  a: {agent: {type: chat, api: openai, model: m}}\n"
    assert load(CONFIG + suites).suites["a"].config.agent.type == "chat"


def test_a_critical_case_gets_at_least_five_trials():
    cases = (
        load(cases=CASE + "  critical: true\n  trials: 1\n" + CASE.replace("id: a", "id: b"))
        .suites[None]
        .cases
    )
    assert [placed.case.first_trials(2) for placed in cases.values()] == [5, 2]


def test_a_rubric_without_a_judge_suggests_one_that_signs_in_as_the_agent_does():
    rubric = "- id: a\n  input: hello\n  checks: [{rubric: Is polite.}]\n"
    with_codex = CONFIG.replace("command\n  run: cat", "codex")
    assert "Add `judge: {type: codex}`" in refusal(config=with_codex, cases=rubric)
    assert "Add `judge: {api: anthropic" in refusal(cases=rubric)


POINTER = "version https://git-lfs.github.com/spec/v1\n"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"app": Symlink("real"), "real/a": ""}, "`app` leads through a symlink."),
        ({"app/a": POINTER}, "`app/a` is in Git LFS"),
        ({"app/a": "x" * 3000, "app/b": "x" * 3000}, "`app` holds more than"),
    ],
)
def test_a_folder_that_cannot_be_read_whole_is_refused_where_it_is_named(files, cause, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_CHARACTERS", 5000)
    in_case = refusal(cases=CASE + "  files: app\n", **files)
    assert in_case.startswith(f"evals/a.yml:4: Case `a`: `files`: {cause}")
    in_defaults = refusal(config=CONFIG + "defaults:\n  files: app\n", **files)
    assert in_defaults.startswith(f"agent-eval.yml:7: `files`: {cause}")


def test_a_case_file_in_git_lfs_is_refused():
    assert refusal(cases=POINTER).startswith("evals/a.yml: The file is in Git LFS")


def test_a_servers_tools_cannot_be_faked_without_the_gateway():
    server = CONFIG.replace("command", "http") + "  request: {body: {text: '{{input}}'}}\n"
    case = CASE + "  fakes: {tools: [{name: refund, description: Refunds, result: ok}]}\n"
    assert "only the gateway can fake" in refusal(config=server, cases=case)
    assert load(server + "  api: openai\n", case).suites[None].cases["a"].case.fakes.names == ("refund",)
