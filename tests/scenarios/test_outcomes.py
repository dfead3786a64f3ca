"""What the JSON report holds of the trials."""

import json
import tracemalloc

from agent_eval.core.results import CaseResult, Outcome, SideResult
from agent_eval.core.transcript import Transcript
from agent_eval.core.trial import StoredTranscript
from agent_eval.report.format import Report, json_chunks
from tests.support.project import CHANGE_B, CRITICAL, EXCEPTION, ORDINARY, behaviour, cases

CALL = {"name": "look", "args": {"id": 1}, "result": "found"}


def test_each_way_in_which_a_side_ended_has_its_count_and_transcript(project):
    count = str(project.root / "count")
    in_turn = f"""
open({count!r}, 'a').write('.')
number = os.path.getsize({count!r})
if number == 1: sys.exit('crashed')
answer, result = ('refunded', 'escalated')[number % 2], {{'tool_calls': [{CALL!r}]}}
"""
    project.start(cases(ORDINARY), concurrency=1).write(behaviour(in_turn))
    case = project.run().case(ORDINARY["id"])
    head = case["head"]
    assert sum(outcome["count"] for outcome in head["outcomes"]) == head["trials"]
    assert [(each["count"], each["passed"]) for each in case["base"]["outcomes"]] == [(head["trials"], True)]
    *failed, errored = head["outcomes"]
    assert errored["count"] == 1 and "crashed" in errored["error"]
    events = [outcome["transcript"]["events"] for outcome in failed]
    assert {each[-1]["text"].strip() for each in events} == {"refunded", "escalated"}
    assert [event["result"] for event in events[0] if event["kind"] == "tool_call"] == ["found"]
    trace = head["example"]["trace"]
    assert trace["answer"] == events[0][-1]["text"]
    assert trace["tool_calls"] == [{"name": "look", "args": {"id": 1}, "outcome": "run"}]
    assert set(trace) == {"answer", "gave_up", "latency_ms", "usage", "tool_calls", "skills", "files_read"}


def test_a_gate_has_numbers_and_a_finding_has_its_changed_line(project):
    run = project.start().write(CHANGE_B).run().ends("fail", "critical", "regression")
    rows = {row["gate"]: row for row in run.report["gates"]}
    figures = [
        rows["score"][name] for name in ("base_value", "head_value", "head", "unit", "limits", "cases")
    ]
    assert figures == [1, 0.5, "0.50", "score", {"min_score": 0.5}, []]
    assert (rows["critical"]["head_value"], rows["critical"]["cases"]) == (0, [CRITICAL["id"]])
    assert run.finding("critical")["diff"].endswith(f"\n+ {EXCEPTION}")


def report_of(answers):
    sides = [SideResult(outcomes=[Outcome(transcript=StoredTranscript(Transcript.of(a)))]) for a in answers]
    return Report(cases=[CaseResult(id="a", status="same", base=side, head=SideResult()) for side in sides])


def test_the_pieces_of_json_make_the_whole_report():
    for report in (Report(), report_of(["two\nlines\n}", "日本語"])):
        assert json.loads("".join(json_chunks(report))) == report.model_dump(mode="json")


def test_json_is_written_one_transcript_at_a_time():
    report = report_of(["word " * 20_000] * 100)
    tracemalloc.start()
    try:
        written = sum(map(len, json_chunks(report)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert written > 20_000_000 and peak < 2_000_000
