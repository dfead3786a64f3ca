import io
import re

import pytest
from hypothesis import given, settings
from rich.cells import cell_len
from rich.text import Text

from agent_eval.core.finding import Finding
from agent_eval.report import terminal
from agent_eval.report.console import print_lines
from agent_eval.report.format import Report
from tests.report import hostile, shapes


def shown(report):
    output = io.StringIO()
    terminal.show(report, output)
    return output.getvalue()


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_the_whole_report(shape, snapshot):
    snapshot(f"{shape}.txt", shown(shapes.SHAPES[shape]()))


@settings(derandomize=True, max_examples=80, deadline=None)
@given(hostile.reports)
def test_untrusted_text_is_no_escape_sequence_or_workflow_command(report):
    output = shown(report)
    assert "##[" not in output
    assert not any(line.lstrip().startswith("::") for line in output.splitlines())
    assert not hostile.hidden_characters(output)


def test_a_narrow_terminal_breaks_nothing_and_markup_is_text(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    path, message = "long/" * 60 + "file.md", "[bold]the agent[/] :smile: crashed " * 40 + "."
    output = shown(Report(findings=[Finding(gate="error", path=path, line=3, message=message)]))
    assert f"{path}:3" in output and message in output


def test_japanese_lines_up():
    report = Report(changed=["a"], files=[shapes.behaviour("スキル/要約.md"), shapes.behaviour("a.md")])
    assert len({cell_len(line) for line in shown(report).splitlines() if line.endswith("evaluated")}) == 1


def test_an_ascii_stream_still_gets_the_report():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    terminal.show(shapes.mixed(), stream)
    assert b"--accept 3fa9c1d27b40" in stream.buffer.getvalue()


@pytest.mark.parametrize("parts", [("##[x]",), ("#", "#[x]"), ("#", "#", "[x]"), ("##", "", "[x]")])
def test_a_command_is_escaped_across_styles(parts):
    print_lines([Text.assemble(*parts)], output := io.StringIO())
    assert output.getvalue() == "##\\[x]\n"


def test_colour_changes_no_word(monkeypatch):
    without = shown(shapes.mixed())
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "0")
    coloured = shown(shapes.mixed())
    assert "\x1b[1;31m" in coloured and "\x1b" not in without
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == without
