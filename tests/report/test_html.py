"""The page as a file. test_html_in_browser.py uses it."""

import json
import re
import subprocess
import sys
import tracemalloc
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings

from agent_eval.core.finding import Finding
from agent_eval.core.limits import MIB
from agent_eval.core.masking import Secrets
from agent_eval.core.results import SideResult
from agent_eval.core.transcript import ToolCall, Transcript
from agent_eval.github.job import Job
from agent_eval.report import files, markdown, wording
from agent_eval.report.format import Report
from agent_eval.report.headline import headline
from agent_eval.report.html import case_data, page
from tests.report import hostile, shapes, team


class Parsed(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.attributes, self.words, self.cases = [], [], "", []
        self.source = "".join(page.render(report))
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self.words += data
        elif "application/json" in self.get_starttag_text():
            self.cases.append(json.loads(data))


@pytest.mark.parametrize("name", shapes.SHAPES)
def test_the_verdict_findings_gates_and_files_need_no_script(name):
    report = shapes.SHAPES[name]()
    said = [headline(report), *wording.scope(report), *report.notes]
    said += [line for finding in report.findings for line in finding.message.split("\n")]
    said += [*(gate.limit for gate in report.gates), *(file.path for file in report.files)]
    said += [change.words for change in report.permissions]
    parsed = Parsed(report)
    assert [words for words in said if words.replace("`", "") not in parsed.words] == []
    assert {case["id"] for case in parsed.cases} == {case.id for case in report.cases}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(hostile.reports)
def test_hostile_text_adds_no_markup(report):
    parsed = Parsed(report)
    assert parsed.tags.count("script") == 1 + len(report.cases)
    assert "img" not in parsed.tags
    assert all(value.startswith(("#", "data:")) for name, value in parsed.attributes if name == "href")
    assert len(parsed.cases) == 5
    assert not hostile.hidden_characters(parsed.source + json.dumps(parsed.cases, ensure_ascii=False))


def test_lone_surrogates_are_spelled_out():
    report = shapes.critical()
    report.notes = ["a\ud800"]
    call = ToolCall("\ud800", {"\ud800": "\ud800"})
    report.cases[1].head = shapes.side(0, 2, '["\\ud800"]', tool_calls=(call,), skills=("\ud800",))
    assert b"a\\ud800" in Parsed(report).source.encode()


@pytest.mark.parametrize(
    ("passed", "trials", "expected"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718)), (2, 2, (0.3424, 1))],
)
def test_the_interval_is_wilsons(passed, trials, expected):
    assert case_data.wilson_interval(passed, trials) == pytest.approx(expected, abs=1e-4)


def test_errored_trials_are_neither_passes_nor_failures_in_the_chart():
    report = shapes.crashed()
    report.cases[0].base = SideResult(trials=4, passed=2, errors=2)
    case = Parsed(report).cases[0]
    assert (case["base"]["rate"], case["head"]["rate"]) == ([1, 0.342, 1], None)
    assert case["base"]["passes"] == "2/2 (2 more errored)"


def test_huge_transcripts_are_cut_and_a_late_difference_still_shows():
    calls = (ToolCall("Write", {"content": "x" * 10_000}),) * 1_000
    start = "The same line.\n" * 60_000
    report = shapes.critical()
    report.cases[1].base = shapes.side(2, 2, start + "medium", tool_calls=calls)
    report.cases[1].head = shapes.side(0, 2, start + "low", tool_calls=calls)
    parsed = Parsed(report)
    assert len(parsed.source) < 1.5 * MIB
    case = parsed.cases[0]
    assert case["diff"][-2:] == ["- medium", "+ low"]
    *steps, answer = case["head"]["outcomes"][0]["steps"]
    assert [len(case["texts"][step["args"]]) for step in steps] == [10_010] * 1_000
    assert "more characters in the JSON report" in case["texts"][answer["text"]]
    assert case["texts"][answer["text"]].endswith("line.\nlow")


def test_every_behaviour_file_is_listed_however_many_others_changed():
    report = shapes.passed()
    report.files = [shapes.README] * 1_200 + report.files
    words = Parsed(report).words
    assert shapes.SKILL in words
    assert "The JSON report has 200 more" in words


def test_a_finding_links_to_its_case():
    assert ("href", "#case=git%2Fasks-first") in Parsed(team.report()).attributes


def test_a_report_without_cases_loads_no_heavy_library():
    code = (
        "import sys; from agent_eval.report import files, format\n"
        "for kind in files.FORMATS.values(): kind.render(format.Report())\n"
        "print({'jinja2', 'markdown_it'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def _with_results(cases, characters):
    report = shapes.critical()
    calls = ([ToolCall("Read", result=f"{number} " + "x" * characters)] for number in range(cases))
    report.cases = [shapes.case(f"c{n}", head=shapes.side(2, 2, tool_calls=c)) for n, c in enumerate(calls)]
    return report


@pytest.mark.slow
def test_writing_the_page_holds_one_case_at_a_time(tmp_path):
    report, path = _with_results(200, 100_000), tmp_path / "report.html"
    tracemalloc.start()
    files.write(report, "html", path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert path.stat().st_size > 20_000_000
    assert peak < 3 * MIB


def test_the_cases_share_the_size_of_the_page_and_a_cut_keeps_the_answer(monkeypatch):
    monkeypatch.setattr(case_data, "_PAGE_CHARACTERS", 200_000)
    report = _with_results(40, 50_000)
    report.cases[0].head = shapes.side(2, 2, "the end", tool_calls=[ToolCall("Read")] * 500)
    cases = Parsed(report).cases
    assert len(json.dumps(cases, separators=(",", ":"))) < 210_000
    (outcome,) = cases[0]["head"]["outcomes"]
    assert len(outcome["steps"]) + outcome["stepsLeftOut"] == 501
    assert cases[0]["texts"][outcome["steps"][-1]["text"]] == "the end"


def test_passing_variants_give_way_to_the_size_of_the_page_and_failures_do_not(monkeypatch):
    monkeypatch.setattr(case_data, "_PAGE_CHARACTERS", 20_000)
    ways = [shapes.outcome(1, Transcript.of(f"answer {n}"), passed=n < 30) for n in range(40)]
    head = Parsed(Report(cases=[shapes.case("a", head=shapes.side_of(*ways))])).cases[0]["head"]
    assert ([each.get("passed") for each in head["outcomes"]], head["leftOut"]) == (
        [True] * 3 + [None] * 10,
        27,
    )


@pytest.mark.parametrize(
    ("env", "manual"),
    [
        ({"REPOSITORY": "o/agent-eval", "REF": "v1"}, "https://github.com/o/agent-eval/blob/v1/docs"),
        (
            {"REPOSITORY": "o/wrapper", "REF": "v9", "PATH": "/w/_actions/o/agent-eval/release/1/runner"},
            "https://github.com/o/agent-eval/blob/release/1/docs",
        ),
        ({"REPOSITORY": "o/wrapper", "REF": "v9", "PATH": "/w/project/./runner"}, None),
        ({"REPOSITORY": "", "REF": ""}, None),
    ],
)
def test_a_kind_links_to_the_manual_of_the_action_that_ran(monkeypatch, env, manual):
    env = {f"GITHUB_ACTION_{name}": value for name, value in env.items()}
    monkeypatch.setattr("os.environ", env | {"GITHUB_SERVER_URL": "https://github.com"})
    report = Report(findings=[Finding(gate="regression", kind="case-worse", message="Worse.")])
    report.manual_url = Job.from_environment(Secrets()).manual_url
    for output in (Parsed(report).source, markdown.render(report, max_bytes=MIB)):
        links = re.findall(r"[\w:/.-]*findings\.md[#\w-]*", output)
        assert links == ([f"{manual}/findings.md#case-worse"] if manual else [])


def test_a_note_says_why_two_mean_scores_differ():
    def says_so(mean):
        means = {"score": "0.90", "regression": mean}
        gates = [shapes.gate(name, "pass", "1.00", head, "", unit="score") for name, head in means.items()]
        return "different cases" in Parsed(Report(gates=gates)).words

    assert says_so("0.75") and not says_so("0.90")


def test_the_cases_stand_before_the_files_even_if_none_changed():
    report = Report(cases=[shapes.case("a")], files=[shapes.behaviour()])
    links = [value for name, value in Parsed(report).attributes if name == "href"]
    assert links.index("#cases") < links.index("#changed-files")
