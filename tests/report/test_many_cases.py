from agent_eval.core.limits import MIB
from agent_eval.report import markdown
from tests.report import shapes


def test_the_summary_names_every_changed_case_and_shows_the_answers_of_the_first():
    base, head = shapes.side(2, 2, "before"), shapes.side(0, 2, "after")
    report = shapes.critical()
    report.cases = [shapes.case(f"c{number}", "regressed", base, head) for number in range(5_000)]
    summary = markdown.render(report, max_bytes=MIB)
    assert summary.count("+ after") == 200
    assert summary.count("| regressed |") == 4_800
    assert "4,800 more cases, without answers" in summary
    assert "Left out" not in summary
