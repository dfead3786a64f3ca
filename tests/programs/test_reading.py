"""Reading the programs' output, in the cases that a scripted model cannot bring about."""

import json
import struct

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.agents.agent import Task
from agent_eval.agents.programs import claude_code_stream, codex_log, gemini_stream
from agent_eval.agents.programs.files import SideFiles
from agent_eval.agents.programs.log import Bill, LoggedRequest, ProgramLog, json_lines
from agent_eval.agents.programs.prompt import Prompt
from agent_eval.agents.programs.transcripts import _placed, usage_of
from agent_eval.core.errors import FatalError
from agent_eval.core.transcript import Message, ModelCall, SeenCall, Usage
from agent_eval.models.conversation import Tokens
from agent_eval.models.settings import Price
from agent_eval.runtime.processes import ProcessResult
from tests.programs.kits import described
from tests.support.trees import tree_of


@given(st.lists(st.dictionaries(st.text(), st.text(), min_size=1)))
def test_events_are_found_among_other_lines(events):
    lines = "".join(f"A warning\n{json.dumps(event, ensure_ascii=False)}\r\n[1]\n" for event in events)
    assert json_lines(lines + '{"half": ') == events


def test_a_slash_command_stays_at_the_start_of_a_conversation():
    turns = [("user", "First."), ("assistant", "Second."), ("user", "/review it")]
    prompt = Prompt.of(Task([Message(role=role, content=text) for role, text in turns], (), 1, None))
    assert prompt.whole.startswith("/review it\n\n") and "<assistant>\nSecond.\n</assistant>" in prompt.whole


def test_requests_are_priced_one_by_one_and_those_not_logged_are_added():
    model, request = "gemini-2.5-pro", Tokens(150_000, 0)
    one = usage_of(Bill([(model, request)]), None, None)
    three = usage_of(Bill([(model, request)] * 2, {model: Tokens(450_000, 0)}), None, None)
    assert (three.input_tokens, three.cost_usd) == (450_000, pytest.approx(3 * one.cost_usd))


def test_a_price_in_the_config_outranks_the_programs_own_figure():
    bill = Bill([("private", Tokens(1_000_000, 0))], stated_usd=5)
    assert usage_of(bill, Price(input=1, output=1), None).billed_usd == 1


def test_a_programs_own_figure_is_the_cost_unless_it_holds_a_cache_discount():
    def cost(tokens):
        return usage_of(Bill([("private", tokens)], stated_usd=5), None, None).cost_usd

    assert (cost(Tokens(100, 10)), cost(Tokens(100, 10, 50))) == (5, None)


def reached(files, command, output, outcome="run"):
    call = SeenCall("Bash", {"command": command}, outcome, output)
    skills, read = SideFiles(tree_of(files)).reached(ProgramLog(), [call])
    return tuple(skills), set(read)


def test_a_command_reads_only_what_it_shows():
    files = {"docs/a.md": "The first.", "docs/b.md": "The second."}
    assert reached(files, "cat docs/*.md | head -1", "The first.") == ((), {"docs/a.md"})
    assert reached(files, "wc -l docs/a.md", "1 docs/a.md") == ((), set())
    assert reached(files, "cat docs/a.md", "The first.", "denied") == ((), set())


def test_a_skill_is_loaded_by_any_command_that_shows_it():
    files = {"skills/a/SKILL.md": described("a"), "skills/b/SKILL.md": described("b")}
    assert reached(files, "find . -path '*/a/*' -exec cat {} +", described("a"))[0] == ("a",)
    assert reached(files, "grep -rh name: skills", "name: a\nname: b\n")[0] == ()


def test_a_skills_script_brings_the_files_that_it_names():
    used = {"s/run.py": "import helper", "s/helper.py": "open('table.csv')", "s/data/table.csv": "1"}
    files = used | {"s/SKILL.md": described("s"), "s/idle.py": "pass"}
    assert reached(files, "python3 s/run.py", "") == ((), set(used))


def test_claude_code_with_nothing_but_a_result_reports_no_calls():
    log = claude_code_stream.read([{"type": "result", "result": "ok", "is_error": False}], [])
    assert (log.answer, log.hides_calls) == ("ok", True)


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"api_error_status": 529, "result": "API Error: 529"}, "is_passing"),
        ({"result": "API Error: Connection dropped (ECONNRESET)."}, "is_passing"),
        ({"api_error_status": 400, "result": "Credit balance is too low"}, "is_out_of_credit"),
    ],
)
def test_claude_codes_api_errors_call_themselves_a_success(fields, kind):
    log = claude_code_stream.read([{"type": "result", "subtype": "success", "is_error": True} | fields], [])
    assert log.answer is None and getattr(log.fault, kind)


def test_the_gateways_calls_take_the_places_that_the_program_logged():
    seen = [
        ModelCall(name, Usage(tokens, 1))
        for name, tokens in (("router", 5), ("a", 9), ("b", 7), ("title", 3))
    ]
    marks = [
        LoggedRequest("m", Tokens(tokens, 1), parent) for tokens, parent in ((7, "x"), (8, None), (9, None))
    ]
    assert [[(call.model, call.parent) for call in calls] for calls in _placed(seen, marks)] == [
        [("router", None), ("b", "x")],
        [],
        [("a", None)],
        [("title", None)],
    ]


def codex_trace(root, result, status="completed", *, tool="exec_command", started=False, version=3):
    invocation = {"tool_name": tool, "payload": {"arguments": '{"cmd": "make"}'}}
    events = [
        {"type": "tool_call_started", "kind": {}, "invocation_payload": {"raw_payload_id": "a"}},
        *[{"type": "tool_call_runtime_started"}] * started,
        {"type": "tool_call_ended", "status": status, "result_payload": {"raw_payload_id": "b"}},
    ]
    records = ({"schema_version": version, "payload": event | {"tool_call_id": "1"}} for event in events)
    (root / "trace-1/payloads").mkdir(parents=True)
    (root / "trace-1/trace.jsonl").write_text("\n".join(map(json.dumps, records)))
    payloads = {
        key: json.dumps(value).encode() for key, value in ((b"a", invocation), (b"b", result)) if value
    }
    packed = b"".join(
        struct.pack("<HQ", 1, len(content)) + key + content for key, content in payloads.items()
    )
    (root / "trace-1/payloads/1.zst").write_bytes(zstandard.compress(packed))
    return codex_log.read(root)


@pytest.mark.parametrize(
    ("result", "how", "outcome"),
    [
        ({"value": {"output": "Operation not permitted"}}, {"started": True}, "run"),
        ({"value": {"output": "Something else"}}, {}, "unknown"),
        ({"error": "failed to parse function arguments"}, {"status": "failed"}, "unknown"),
        ({"value": {"text": "The order was rejected"}}, {"status": "failed", "tool": "order"}, "unknown"),
    ],
)
def test_a_codex_call_is_denied_only_on_codexs_word(tmp_path, result, how, outcome):
    assert codex_trace(tmp_path, result, **how).calls[0].outcome == outcome


def test_a_codex_trace_of_another_form_or_with_gaps_reports_no_calls(tmp_path):
    assert codex_trace(tmp_path / "newer", {"value": "ok"}, version=4).hides_calls
    assert codex_trace(tmp_path / "cut", None).hides_calls


def test_a_sandbox_that_cannot_start_stops_the_run(tmp_path):
    output = "bwrap: Creating new namespace failed: Operation not permitted\n"
    with pytest.raises(FatalError, match="sandbox cannot start"):
        codex_trace(tmp_path, {"value": {"chunk_id": "1", "output": output}})


def test_geminis_thoughts_count_as_output():
    used = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 150, "cached": 30}
    result = {"type": "result", "status": "success", "stats": {"models": {"m": used}}}
    assert gemini_stream.read(ProcessResult(0, json.dumps(result), "", 0), []).bill.totals == {
        "m": Tokens(100, 50, 30)
    }
