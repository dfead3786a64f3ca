from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_eval.core.finding import Finding
from agent_eval.core.results import SideResult
from agent_eval.report import junit
from agent_eval.report.format import Report
from tests.report import hostile, shapes, team

BROKEN = shapes.side_of(shapes.outcome(2, error="It timed out."))


def parsed(report):
    return ElementTree.fromstring(junit.render(report).encode())


def results(report):
    """Each test's name, with `failure`, `error` or `pass`."""
    return {
        test.get("name"): next((part.tag for part in test if part.tag != "system-out"), "pass")
        for test in parsed(report).iter("testcase")
    }


def assert_agrees_with_the_verdict(report):
    root = parsed(report)
    for group in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            assert int(group.get(total)) == len(group.findall(f".//{tag}"))
    tests = root.findall(".//testcase")
    assert len({(test.get("classname"), test.get("name")) for test in tests}) == len(tests) > 0
    assert all(len(test) <= 1 and test.find("skipped") is None for test in tests)
    open_gates = {finding.gate for finding in report.findings if not finding.accepted}
    assert (root.get("failures") != "0") == (report.verdict == "fail")
    assert (root.get("errors") != "0") == ("error" in open_gates)


@pytest.mark.parametrize("name", shapes.SHAPES)
def test_each_shape_agrees_with_its_verdict(name):
    assert_agrees_with_the_verdict(shapes.SHAPES[name]())


def test_the_whole_file(snapshot):
    snapshot("mixed.xml", junit.render(shapes.mixed()))


findings = st.builds(
    Finding,
    gate=st.sampled_from(["critical", "regression", "rules", "cost", "error"]),
    message=st.just("Wrong."),
    suite=st.sampled_from([None, "s"]),
    case=st.sampled_from([None, "a", "b", "gone"]),
    accepted=st.booleans(),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(findings, max_size=5))
def test_any_findings_agree_with_the_verdict(found):
    cases = [shapes.case("a", "unstable"), shapes.case("b", "error", BROKEN), shapes.case("a", suite="s")]
    assert_agrees_with_the_verdict(Report(findings=found, cases=cases))


def test_accepted_findings_and_noise_pass_and_stay_in_sight():
    report = shapes.passed()
    report.findings = [
        Finding(gate="cost", case="sourced", message="Dearer.", accepted=True, accepted_by="maintainer")
    ]
    assert set(results(report).values()) == {"pass"}
    assert "accepted by `maintainer`" in parsed(report).findtext(".//*[@name='sourced']/system-out")
    assert "Unstable: passed 9/12 on base" in parsed(report).findtext(".//*[@name='tone']/system-out")


def test_each_case_of_a_shared_error_is_an_error():
    cases = [shapes.case("a", "error", head=BROKEN), shapes.case("b", "error", BROKEN), shapes.case("c")]
    cases.append(shapes.case("never", "error", SideResult(), SideResult()))
    report = Report(findings=[Finding(gate="error", message="4 trials errored.")], cases=cases)
    assert results(report) == {"error": "error", "a": "error", "b": "error", "never": "error", "c": "pass"}
    message = parsed(report).find(".//*[@name='a']/error").get("message")
    assert message == "2 trials errored on head: It timed out."


def test_an_accepted_error_on_base_stays_a_pass_beside_an_error_on_head():
    report = Report(
        findings=[
            Finding(gate="error", message="Base broke.", accepted=True),
            Finding(gate="error", message="Head broke.", case="a"),
        ],
        cases=[shapes.case("a", "error", head=BROKEN), shapes.case("b", "error", BROKEN)],
    )
    assert results(report) == {"error": "pass", "a": "error", "b": "pass"}


def test_a_case_that_failed_and_errored_shows_both():
    report = Report(
        findings=[Finding(gate=gate, case="a", message="Wrong.") for gate in ("critical", "error")],
        cases=[shapes.case("a", "error", head=BROKEN)],
    )
    assert results(report) == {"a": "failure", "error: a": "error"}


def test_names_that_would_collide_are_numbered():
    paths = ["a", "a (2)", "a", "a", "a (3)"]
    report = Report(findings=[Finding(gate="guard", path=path, message="Gone.") for path in paths])
    assert list(results(report).values()) == ["failure"] * len(paths)


def test_a_run_with_nothing_to_test_has_one_test_that_says_so():
    assert results(shapes.unchanged()) == {"Passed: no behaviour file changed": "pass"}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(hostile.reports)
def test_hostile_text_stays_text(report):
    assert_agrees_with_the_verdict(report)
    assert not hostile.hidden_characters(junit.render(report))


def test_characters_that_xml_forbids_are_spelled_out():
    report = shapes.mixed()
    forbidden = "".join(map(chr, range(32))) + "\ud800\udfff\ufffe\uffff]]>"
    report.findings[0].message = report.cases[0].id = report.cases[0].suite = f"a{forbidden}"
    report.cases[1].head = shapes.side(0, 2, '["\\ud800"]', (forbidden, forbidden))
    assert "\\ud800\\udfff\\ufffe\\uffff]]>" in parsed(report).findtext(".//*[@name='asks-first']/failure")


def test_an_answer_cannot_have_a_file_attached():
    report = shapes.passed()
    report.cases[-1].head = shapes.side(0, 2, "[[[ATTACHMENT|notes.txt]]")
    written = junit.render(report)
    assert "ATTACHMENT|notes.txt" in written
    assert "[[ATTACHMENT" not in written


def test_every_one_of_thousands_of_cases_is_a_test():
    assert len(parsed(team.report(5_000)).findall(".//testcase")) == 5_000 + 2
