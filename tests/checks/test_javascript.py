"""When a `javascript` check takes the answer for JSON."""

import pytest

from agent_eval.checks.javascript import JavaScript
from agent_eval.core.transcript import ToolCall
from tests.config.test_case_files import read
from tests.support.grading import passes


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        ("output.risk === 'low' && output?.why && output['a b']", ["a b", "risk", "why"]),
        ("output.file === 'the output' && `${output.n}` === '1'", ["file", "n"]),
        ("output.total / 2 > output.part / 3", ["part", "total"]),
        ("/it's/.test(output.note) // All of the output.", ["note"]),
        ("output.length > 0 && output.risk", []),
        ("[...output].length && output.risk", []),
        ("context.toolCalls.some((call) => call.args.path === 'output.txt')", []),
        ('context.toolCalls.some((call) => call.args.path === "a\\"/output.txt")', []),
        ("context.toolCalls.some((call) => /^output.txt/.test(call.args.path))", []),
        ("context.toolCalls.some((call) => call.args.output.format)", []),
    ],
)
def test_only_a_field_of_output_itself_asks_for_json(code, keys):
    assert list(JavaScript(javascript=code).json_keys()) == keys


def test_a_plugins_grader_may_look_for_a_file_called_output():
    graders = "graders: [{type: tool_used, tool: Write, input_match: output.txt}]"
    [case] = read("evals/a/case.yaml", f"execution: {{prompt: Go}}\n{graders}")
    assert passes(case.checks[0], "Done.", tool_calls=[ToolCall("Write", {"path": "output.txt"})])


def test_a_spreadsheets_cell_of_code_may_start_with_a_bracket():
    code = "['a'].includes(output)"
    [case] = read("a.csv", f"id,input,javascript\na,b,{code}\n")
    assert case.checks[0].javascript == code
