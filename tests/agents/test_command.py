import json

import pytest

from agent_eval.agents.command import _read_result
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import SeenCall


@pytest.fixture
def read(tmp_path):
    def written(**result):
        (tmp_path / "result.json").write_text(json.dumps(result))
        return _read_result(tmp_path / "result.json")

    return written


def test_nulls_and_further_keys_do_no_harm(read):
    call = {"name": "ls", "args": None, "denied": None, "output": "a"}
    result = read(input_tokens=1, output_tokens=2, total_tokens=3, cached_tokens=0, tool_calls=[call])
    assert (result.output_tokens, vars(result.tool_calls[0].seen())) == (2, vars(SeenCall("ls", {})))


def test_arguments_under_another_name_are_refused(read):
    with pytest.raises(TrialError, match="`arguments`"):
        read(tool_calls=[{"name": "ls", "arguments": {"path": "a"}}])
