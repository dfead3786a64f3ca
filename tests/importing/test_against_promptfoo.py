"""The same answers get the same verdicts from promptfoo and from the imported cases."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from agent_eval.authoring.importing.promptfoo.assertions import MAPPED
from benchmarks import rivals
from tests.importing.assertion_table import CALL_ROWS, JUDGED_ROWS, ROWS, TOOLS, VARIABLES, reported
from tests.importing.test_promptfoo import PROJECT, SHEET, verdict
from tests.support.loopback import Loopback

pytestmark = pytest.mark.promptfoo

PROVIDER = """
module.exports = class {
  id() { return 'scripted'; }
  async callApi(prompt, context) {
    const given = JSON.parse(require('fs').readFileSync('answers.json', 'utf8'))[context.vars.n];
    if (!given) return { output: prompt };
    const skillCalls = (given.skills || []).map((name) => ({ name }));
    return { output: given.answer, cost: given.cost, latencyMs: given.ms, metadata: { skillCalls } };
  }
};
"""
JUDGE = """
module.exports = class {
  id() { return 'judge'; }
  async callApi(prompt) {
    const pass = prompt.includes('RIGHT');
    const category = pass ? 'C' : 'D';
    if (prompt.includes('category')) return { output: JSON.stringify({ category, reason: '' }) };
    if (/Y.{1,2} or .{1,2}N/.test(prompt)) return { output: pass ? 'Y' : 'N' };
    return { output: JSON.stringify({ pass, score: +pass, reason: '' }) };
  }
};
"""
# The calls are both the output, in OpenAI's shape, and the spans of a trace.
ON_CALLS = """
const fs = require('fs');
const { assertions, loadApiProvider } = require(process.argv[1]);
const { tools, vars, trials } = JSON.parse(fs.readFileSync('trials.json', 'utf8'));
(async () => {
  const config = { tools, functions: tools.map((tool) => tool.function) };
  const provider = await loadApiProvider('openai:chat:any', { options: { config } });
  const results = [];
  for (const [assertion, calls] of trials) {
    const made = calls.map(([name, args]) => ({ name, arguments: JSON.stringify(args) }));
    const spans = made.map(({ name, arguments: args }, n) => (
      { name: 'span', startTime: n, attributes: { 'tool.name': name, 'tool.arguments': args } }
    ));
    const isOne = assertion.type.endsWith('function-call');
    const output = isOne ? made[0] : made.map((call) => ({ type: 'function', function: call }));
    const given = { assertion, provider, test: { vars }, providerResponse: { output } };
    results.push((await assertions.runAssertion({ ...given, traceId: 'a', traceData: { spans } })).pass);
  }
  fs.writeFileSync('results.json', JSON.stringify(results));
  process.exit(0);
})();
"""


def results_of(command):
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    with Loopback() as dead_end:
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(Path("home").absolute()),
            "HTTPS_PROXY": dead_end.url,
            "HTTP_PROXY": dead_end.url,
            **{f"PROMPTFOO_DISABLE_{name}": "1" for name in off},
        }
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert Path("results.json").exists(), done.stdout + done.stderr
    return json.loads(Path("results.json").read_text())


def promptfoo_results(config, answers=()):
    """With no answers, the provider repeats the prompt."""
    Path("provider.js").write_text(PROVIDER)
    Path("judge.js").write_text(JUDGE)
    Path("answers.json").write_text(json.dumps(list(answers)))
    command = [rivals.promptfoo(), "eval", "-c", config, "-r", "file://provider.js", "-o", "results.json"]
    options = ["--grader", "file://judge.js", "--no-cache", "--no-table", "--no-progress-bar"]
    results = results_of([*command, *options])["results"]["results"]
    return sorted(results, key=lambda result: (result["testIdx"], result["promptIdx"]))


def test_every_assertion_gives_promptfoos_verdict(imported):
    rows = ROWS + JUDGED_ROWS
    assert {assertion["type"] for assertion, _, _ in rows + CALL_ROWS} >= set(MAPPED) - {
        "trajectory:goal-success"
    }
    trials = [
        (assertion, reported(answer), expected)
        for assertion, passing, failing in rows
        for expected, answers in ((True, passing), (False, failing))
        for answer in answers
    ]
    tests = [{"vars": VARIABLES | {"n": n}, "assert": [trial[0]]} for n, trial in enumerate(trials)]
    cases = imported({"config.json": {"prompts": ["Ask {{n}}"], "providers": ["echo"], "tests": tests}}).cases
    results = promptfoo_results("config.json", (answer for _, answer, _ in trials))
    differing = [
        (assertion, answer, result["success"], result.get("error"))
        for (assertion, answer, expected), case, result in zip(trials, cases, results, strict=True)
        if not result["success"] == verdict(case, answer) == expected
    ]
    assert not differing


def test_the_table_of_checks_on_tool_calls_holds_promptfoos_verdicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(row[0], answer["calls"], answer in row[1]) for row in CALL_ROWS for answer in row[1] + row[2]]
    Path("trials.json").write_text(json.dumps({"tools": TOOLS, "vars": VARIABLES, "trials": rows}))
    results = results_of(["node", "-e", ON_CALLS, rivals.promptfoo().parents[1] / "promptfoo"])
    assert [row for row, passed in zip(rows, results, strict=True) if row[2] != passed] == []


@pytest.mark.parametrize("files", [PROJECT, SHEET], ids=["config", "csv"])
def test_the_inputs_and_verdicts_of_a_whole_project_are_promptfoos(imported, files):
    cases, results = imported(files).cases, promptfoo_results(next(iter(files)))
    assert {result["success"] for result in results} == {True, False}
    for case, result in zip(cases, results, strict=True):
        sent = result["response"]["output"]
        messages = json.loads(sent) if sent.startswith("[") else [{"role": "user", "content": sent}]
        assert [message.model_dump() for message in case.input] == messages
        assert verdict(case, sent) == result["success"], case
