"""What the record for a re-run holds. tests/scenarios/test_reruns.py has what a re-run does with it."""

import base64
import zlib
from random import Random

import pytest

from agent_eval.core.finding import Finding
from agent_eval.core.masking import Secrets
from agent_eval.core.results import Measurement
from agent_eval.core.transcript import SentPart, Transcript
from agent_eval.report import record
from tests.report import shapes

RELEASED = b"""{"format":2,"run":"a","measurement":{"evaluated":true},"keys":[]}
{"id":"a","status":"same","base":{},"head":{"trials":2,"passed":2,"outcomes":[{"count":2,\
"distinct_answers":1,"passed":true,"score":1.0,"grades":[],"error":null,"reused":false,\
"transcript":{"events":[{"role":"assistant","text":"Hello."}]}}]}}
"""


def kept(measurement):
    """What a re-run gets back."""
    whole = record.Record(
        format=2, run="a", measurement=measurement, keys=["key"] * len(measurement.findings)
    )
    texts = (record._encoded(*parts, Secrets()) for parts in record._smaller_and_smaller(whole))
    return record._decoded(next(filter(None, texts)))


def test_the_record_of_an_earlier_release_opens():
    [case] = record._decoded(base64.b64encode(zlib.compress(RELEASED)).decode()).measurement.cases
    assert (case.head.outcomes[0].count, case.head.example.trace.answer) == (2, "Hello.")


def test_a_transcript_comes_back_whole_but_for_the_requests():
    transcript = Transcript.of("Hello.", fakes=("gh",), sent=(SentPart(1, "instructions", "", "Private."),))
    case = shapes.case("a", head=shapes.side_of(shapes.outcome(2, transcript)))
    [again] = kept(Measurement(cases=[case])).measurement.cases
    assert again == case
    assert again.head.outcomes[0].transcript.load().sent == ()


@pytest.mark.parametrize(("count", "acceptable"), [(20, 19), (60, 14)])
def test_where_little_fits_the_findings_that_cannot_be_accepted_stay(count, acceptable):
    noise = Random(0).randbytes
    findings = [
        Finding(gate="regression", case=str(n), message=noise(800).hex(), acceptable=n < count - 1)
        for n in range(count)
    ]
    again = kept(Measurement(findings=findings, cases=[shapes.case(noise(20_000).hex())]))
    assert again.run is None and findings[-1] in again.measurement.findings
    assert sum(each.acceptable for each in again.measurement.findings) == acceptable
