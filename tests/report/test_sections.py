"""What holds for every rendering, because they print the same sections."""

import json

import pytest

from agent_eval.core.finding import Finding
from agent_eval.report import markdown, sections
from agent_eval.report.findings import ordered_findings
from agent_eval.report.format import Report
from agent_eval.report.headline import headline
from agent_eval.report.model import Badge, Code, Detail, Item, Section
from tests.report import hostile, shapes
from tests.report.test_html import Parsed
from tests.report.test_markdown import FOLD_TAGS, LIVE, OUR_TAGS, TABLE_TAGS, Page
from tests.report.test_terminal import shown


def comment(report):
    return Page(markdown.render(report, max_bytes=2**20))


def page(report):
    return Parsed(report).words


every_rendering = pytest.mark.parametrize("words", [lambda report: comment(report).text, shown, page])


def add_sections(monkeypatch, says):
    """One of each form, with `says(place)` in every place that takes text."""

    def item(number):
        line = [says(f"line{number}"), Code(says("code")), Badge(says("badge"))]
        details = [Detail(says("label"), kind, says(kind)) for kind in ("sentence", "text", "diff")]
        return Item(Badge(says("1")), line, [[says("fact")]], details)

    def row(number):
        return [[says(f"cell{number}")]]

    added = [
        Section(says("Items"), "item", [1, 2], item, note=says("note"), unfolded=1),
        Section(says("Folds"), "item", [3], item, long_items=True),
        Section(says("Rows"), "row", [1, 2], row, [says("column")], unfolded=0),
    ]
    monkeypatch.setattr(sections, "of", lambda *_, **__: added)


@every_rendering
def test_a_new_section_appears_whole(words, monkeypatch):
    said = set()
    add_sections(monkeypatch, lambda place: said.add(f"<{place}>") or f"<{place}>")
    output = words(Report())
    assert {"<line3>", "<cell2>"} <= said
    assert [each for each in said if each not in output] == []


def test_any_text_in_a_new_section_stays_text(monkeypatch):
    add_sections(monkeypatch, str)
    calm, calm_page = comment(Report()), Parsed(Report())
    for piece in hostile.PIECES:
        add_sections(monkeypatch, lambda place, piece=piece: f"{piece} {place} {piece} x")
        rendered = comment(Report())
        assert rendered.tags.keys() <= OUR_TAGS | FOLD_TAGS | TABLE_TAGS
        assert all(rendered.tags[tag] == calm.tags[tag] for tag in ("h4", "details", "li", "td", "pre"))
        assert not LIVE.search(rendered.prose)
        assert {*Parsed(Report()).tags} <= {*calm_page.tags, "del", "ins"}
        output = shown(Report())
        assert "##[" not in output and not hostile.hidden_characters(output)
        assert not any(line.lstrip().startswith("::") for line in output.splitlines())


@every_rendering
def test_a_finding_shows_its_kind(words):
    assert "kind critical-fails" in words(shapes.critical())


@every_rendering
def test_no_note_is_lost(words):
    output = words(Report(notes=[f"Remark {number}." for number in range(30)]))
    assert all(output.count(f"Remark {number}.") == 1 for number in range(30))


@every_rendering
def test_a_stored_report_without_kinds_opens(words):
    stored = json.loads(shapes.critical().model_copy(update={"cases": []}).model_dump_json())
    for finding in stored["findings"]:
        del finding["kind"]
    output = words(Report.model_validate(stored))
    assert output.count("passed 0 of 10 trials") == 1
    assert "kind" not in output


def test_only_the_kind_says_that_a_regression_repeats_a_critical_finding():
    findings = [
        Finding(gate="critical", kind="critical-fails", case="a", message="One."),
        Finding(gate="regression", kind="case-worse", case="a", message="Another."),
        Finding(gate="regression", kind="something-else", case="a", message="One."),
    ]
    assert ordered_findings(Report(findings=findings)) == [findings[0], findings[2]]


@pytest.mark.parametrize(("kind", "reason"), [("more-errors", "errors more"), ("slow-decline", "best level")])
def test_the_headline_goes_by_the_kind(kind, reason):
    assert reason in headline(Report(findings=[Finding(gate="regression", kind=kind, message="x")]))
