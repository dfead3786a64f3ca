import json
import re
from collections import Counter
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agent_eval.core.finding import Blame, Culprit, Finding
from agent_eval.core.transcript import MessageEvent, ToolCall, Transcript
from agent_eval.core.trial import Grade
from agent_eval.report import escaping, markdown
from agent_eval.report.format import Report
from agent_eval.stats.summaries import _outcomes
from tests.report import hostile, shapes, team
from tests.report.test_evidence import WAYS

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
OUR_TAGS = {"h3", "h4", "p", "strong", "b", "br", "code", "pre", "span", "sub", "ul", "li"}
FOLD_TAGS = {"details", "summary", "blockquote"}
TABLE_TAGS = {"table", "thead", "tbody", "tr", "th", "td"}
# What GitHub turns into a mention, reference, link, emoji or formula outside code.
LIVE = re.compile(r"@|#\w|GH-\d|://|www\.|:smile:|a5c3785|\$", re.ASCII)


class Page(HTMLParser):
    """A rendered comment, whose tags must nest."""

    def __init__(self, source):
        super().__init__()
        self.inside, self.tags, self.prose, self.text = [], Counter(), "", ""
        self.feed(PARSER.render(source))
        assert self.inside == []

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.prose += " "
        if tag == "br":
            self.text += "\n"
        else:
            self.inside.append(tag)

    def handle_endtag(self, tag):
        assert self.inside.pop() == tag

    def handle_data(self, data):
        self.text += data
        if "code" not in self.inside and (self.inside[-1:], data) != (["span"], "$"):
            self.prose += data


def render(report, max_bytes=65_535, run_url=None):
    return markdown.render(report, max_bytes=max_bytes, run_url=run_url)


@pytest.mark.parametrize("shape", sorted(shapes.SHAPES.keys() - {"plan"}))
def test_the_whole_comment(shape, snapshot):
    snapshot(f"{shape}.md", render(shapes.SHAPES[shape](), run_url=shapes.RUN_URL))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(hostile.reports)
def test_untrusted_text_stays_text(report):
    source = render(report)
    page, calm = Page(source), Page(render(hostile.report_of("a", "b")))
    assert page.tags.keys() <= OUR_TAGS | FOLD_TAGS | TABLE_TAGS
    for tag in ("h3", "h4", "details", "summary", "blockquote", "li", "tr", "td", "sub"):
        assert page.tags[tag] == calm.tags[tag]
    assert not LIVE.search(page.prose)
    assert not hostile.hidden_characters(source)
    assert not re.search("`{80}", re.sub("<summary>.*", "", source))
    for copy in (source, page.text):
        assert not re.search(r"^\s*/agent-eval", copy, re.MULTILINE)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"\\$*_~#@&<>[]()!:|. あa1", "www.", "&lt;", "://"])).map("".join))
def test_escaping_changes_no_character(sentence):
    assert Page(f"x {escaping.prose(sentence)} x").text == f"x {sentence.strip()} x\n"


@pytest.mark.parametrize("name", ["a|b", "`a`", " a ", "a\\|b", "<b>&amp;"])
def test_a_name_survives_a_table_cell(name):
    assert f"\n{name}\n" in Page(f"| h |\n| - |\n{escaping.row(escaping.code(name))}").text


def test_at_every_size_the_comment_fits_is_whole_and_says_what_is_missing():
    report = shapes.mixed()
    whole = render(report)
    assert render(report, len(whole.encode())) == whole
    for size in range(0, len(whole.encode()), 23):
        cut = render(report, size)
        assert len(cut.encode()) <= size
        assert size < 120 or ("left out to fit" in cut.lower() and cut.startswith("### ❌ Failed"))
        assert Page(cut).tags["pre"] * 2 == cut.count("```")


def test_the_least_important_part_goes_first():
    report = shapes.critical()
    cut = render(report, len(render(report).encode()) - 1)
    assert "Left out to fit: 1 other file." in cut
    assert "README.md" not in cut and "`no-source`" in cut


def test_thousands_of_huge_answers_leave_room_for_each_part():
    base, head = shapes.side(2, 2, "あ\n" * 260_000), shapes.side(0, 2, "い" * 340_000)
    report = shapes.critical()
    report.cases = [shapes.case(f"c{number}", "regressed", base, head) for number in range(5_000)]
    report.findings = [Finding(gate="regression", case=case.id, message="Worse.") for case in report.cases]
    comment = render(report)
    assert 60_000 < len(comment.encode()) <= 65_535
    assert re.search(r"Left out to fit: [\d,]+ findings, 4,990 changed cases and 1 other file", comment)
    assert all(part in comment for part in ("#### Gates", "+ いい", shapes.SKILL))
    assert Page(comment).tags["details"] == 11


def test_a_long_error_keeps_its_last_line():
    message = "The agent crashed:\n" + "frame\n" * 100_000 + "KeyError: 1"
    assert "KeyError: 1" in render(Report(findings=[Finding(gate="error", message=message)]))


def test_a_link_to_an_odd_path_stays_one_link():
    path = "a b) (c|@d.md"
    report = shapes.critical()
    report.findings[0].path = report.files[0].path = path
    assert "/a%20b%29%20%28c%7C%40d.md?plain=1#L7)" in render(report, run_url=shapes.RUN_URL)


def test_a_long_token_is_printed_whole():
    report = shapes.mixed().model_copy(update={"accept_token": "a-" + "b" * 3000})
    assert f"`/agent-eval accept {report.accept_token}`" in markdown.render(report, max_bytes=65_000)


def test_the_comment_lists_each_way_in_which_a_changed_case_ended():
    assert (
        "9 failed rubric: It breaks the policy.\n"
        "  4 after find_order (2 times) → refund\n"
        '    answer: ```json\\n{"refund": 19.90}\\n```\n'
        "  3 after read_policy → find_order\n"
        "    answer: I escalated it.\n"
        "  2 after Task → search_orders\n"
        "    answer: ההזמנה 7 אבדה, sorry!\n"
        "1 errored: The agent timed out after 60 s.\n"
    ) in render(team.support())


def test_answers_in_other_words_do_not_hide_a_second_kind_of_failure():
    tools = [ToolCall("find_user_id_by_name_and_zip"), ToolCall("cancel_pending_order_of_user")]

    def failed(answer, check):
        grades = tuple(Grade(name, name != check, f"No {name}.") for name in ("contains", "rubric"))
        return shapes.outcome(1, Transcript.of(answer, tool_calls=tools), grades=grades)

    error = f"The agent exited with 1.\nTraceback:\n{'  frame' * 50}\nTypeError: invoke() got no `id`"
    worded = [failed(f"Done, {number}.", "contains") for number in range(20)]
    head = shapes.side_of(*worded, failed("No.", "rubric"), shapes.outcome(1, error=error))
    head.redrawn, head.redrawn_error = 1, error
    comment = render(Report(evaluated=True, cases=[shapes.case("a", "regressed", head=head)]))
    assert (
        "20 failed contains: No contains.\n"
        "  after find_user_id_by_name_and_zip → cancel_pending_order_of_user\n"
        "  one of the answers: Done, 0.\n"
        "1 failed rubric: No rubric.\n"
    ) in comment
    assert comment.count("The agent exited with 1. … TypeError: invoke() got no") == 2


def test_a_hunk_that_several_findings_point_at_is_shown_once():
    hunk = {"path": shapes.SKILL, "line": 7, "diff": shapes.EDIT}
    blame = Blame(culprits=[Culprit(**hunk)], evidence="It alone fails.", calls=4)
    findings = [
        Finding(gate="regression", case=name, message="Worse.", blame=blamed, **hunk)
        for name, blamed in (("a", blame), ("b", None), ("c", blame))
    ]
    findings.append(Finding(gate="regression", case="d", message="Worse.", **hunk | {"line": 70}))
    report = Report(findings=findings)
    comment = render(report)
    assert (comment.count("answer `low`"), comment.count("SKILL.md:7`")) == (2, 3)
    assert report.model_dump_json().count("answer `low`") == 6


def test_a_few_wrong_answers_keep_their_counts():
    head = shapes.side_of(shapes.outcome(5, Transcript.of("low")), shapes.outcome(3, Transcript.of("high")))
    comment = render(Report(cases=[shapes.case("a", "regressed", head=head)]))
    assert "8 failed\n  5 answered: low\n  3 answered: high\n" in comment


def test_the_end_of_a_long_changed_line_shows_without_scrolling():
    start = "Before any action that updates the database, such as a cancellation, a return or an exchange,"
    hunk = f"- {start} ask first.\n+ {start} go ahead."
    comment = render(Report(findings=[Finding(gate="regression", message="Worse.", diff=hunk)]))
    assert f"  - {start}\n  - ask first.\n  + {start}\n  + go ahead.\n" in comment


def test_a_call_that_moved_to_another_turn_shows():
    def side(turn):
        reply = MessageEvent("user", "Yes.", "scripted_reply", turn=2)
        return shapes.side_of(shapes.outcome(2, Transcript((reply, ToolCall("cancel", turn=turn)))))

    comment = render(Report(cases=[shapes.case("a", "regressed", side(2), side(1))]))
    assert "- turn 2: cancel {}\n+ turn 1: cancel {}" in comment


def test_a_case_whose_errors_are_a_finding_is_not_listed_as_unchanged():
    head = shapes.side_of(shapes.outcome(6, passed=True), shapes.outcome(4, error="It crashed."))
    cases = [shapes.case("crashes", head=head), shapes.case("steady")]
    finding = Finding(gate="regression", kind="more-errors", message="Worse.")
    comment = render(Report(findings=[finding], cases=cases))
    assert "4 errored: It crashed." in comment
    assert "1 unchanged case" in comment


def test_the_summary_names_every_changed_case_and_shows_the_answers_of_the_first():
    base, head = shapes.side(2, 2, "before"), shapes.side(0, 2, "after")
    report = shapes.critical()
    report.cases = [shapes.case(f"c{number}", "regressed", base, head) for number in range(5_000)]
    summary = markdown.render(report, max_bytes=2**20)
    assert summary.count("+ after") == 200
    assert summary.count("| regressed |") == 4_800
    assert "4,800 more cases, without answers" in summary
    assert "Left out" not in summary


def comment_on(*head, base=None):
    return render(Report(cases=[shapes.case("a", "regressed", base, shapes.side_of(*head))]))


@pytest.mark.parametrize(
    ("way", "part"),
    [
        ("result", "the result of get (call 1)"),
        ("middle turn", "the assistant's turn 1"),
        ("file", "the file a"),
        ("reason", "the reason of run"),
    ],
)
def test_failures_with_one_answer_show_what_tells_them_apart(way, part):
    trials = [WAYS[way](f"HTTP {status}") for status in (429, 429, 500, 502, *[401] * 6, *[503] * 9)]
    assert (
        f"  5 ways, by {part}:\n    9 × HTTP 503\n    6 × HTTP 401\n    2 × HTTP 429\n    2 in 2 other ways\n"
    ) in comment_on(*_outcomes(trials, trials[0]))


def test_the_heading_of_several_reasons_has_the_commonest():
    rare, common = (shapes.outcome(n, grades=(Grade("run", False, f"Exit {n}."),)) for n in (2, 9))
    assert "11 failed run: Exit 9., or similar\n" in comment_on(rare, common)


def test_ids_and_a_long_shared_start_do_not_hide_the_ways():
    def ended(number):
        calls = [ToolCall("open", result=f"id {number}"), ToolCall("get", result=f"{'x ' * 500}{number % 2}")]
        return shapes.outcome(1, Transcript.of("Sorry.", tool_calls=calls))

    assert (
        f"  2 ways, by the result of get (call 2):\n    3 × … {'x ' * 24}0\n    2 × … {'x ' * 24}1\n"
        "  they also differ in the result of open (call 1)\n"
    ) in comment_on(*map(ended, range(5)))


def test_deeply_nested_arguments_are_shown():
    call = ToolCall("deep", {"a": json.loads("[" * 400 + "]" * 400)})
    assert "+ deep\n+     a:\n" in comment_on(shapes.outcome(2, Transcript.of("ok", tool_calls=[call])))


def test_long_arguments_are_lines_of_text():
    def wrote(line, outcome):
        call = ToolCall("Write", {"path": "a.py", "content": f'print("a")\n{line}'}, outcome)
        return shapes.outcome(2, Transcript.of("Done.", tool_calls=[call]))

    comment = comment_on(wrote("drop()", "denied"), base=shapes.side_of(wrote("keep()", "run")))
    assert '+ Write (denied)\n      content:\n      print("a")\n-     keep()\n+     drop()\n' in comment
    assert 'Write\n    content:\n    print("a")\n    drop()\n    path: a.py\n' in comment
    assert "\\n" not in comment
