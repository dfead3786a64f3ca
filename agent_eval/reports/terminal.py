"""The report in a terminal or a job's log.

Lines are never wrapped here, so that a path or a message can be searched for; the terminal wraps them.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from rich.console import Console
from rich.text import Text

from agent_eval.reports import evidence, text, wording
from agent_eval.reports.evidence import Exhibit
from agent_eval.reports.report import Report

_DETAILED_CASES = 5
_WIDEST_COLUMN = 60
_STYLES = {
    "pass": "green",
    "improved": "green",
    "fail": "bold red",
    "regressed": "bold red",
    "failing": "red",
    "error": "bold yellow",
    "unstable": "yellow",
    "accepted": "yellow",
}


def show(report: Report, file: IO[str] | None = None) -> None:
    console = Console(file=file, soft_wrap=True, markup=False, highlight=False, emoji=False)
    clean_plan = report.mode == "plan" and report.verdict == "pass"
    style = "bold" if clean_plan else f"bold {_STYLES[report.verdict]}"
    lines = [Text(wording.headline(report), style), *map(_sentence, wording.scope(report))]
    for title, part in (
        ("Findings", _findings),
        ("Would run", _plan),
        ("Gates", _gates),
        ("Cases", _cases),
        ("Changed files" if report.mode == "plan" else "Behaviour files", _files),
        ("Permissions", _permissions),
        ("Notes", _notes),
        ("Next", _next_steps),
    ):
        if body := list(part(report)):
            lines += [Text(), Text(title, "bold"), *map(_indented, body)]
    totals = "".join(f", {part}" for part in wording.totals(report)).replace("`", "")
    lines += [Text(), Text.assemble((wording.outcome(report), style), (totals, "dim"))]
    for line in lines:
        console.print(_harmless(line, console.encoding))


def _harmless(line: Text, encoding: str) -> Text:
    """GitHub's runner obeys `::command::` at the start of a line and `##[command]` anywhere in one."""
    line.plain = line.plain.encode(encoding, "replace").decode(encoding)
    line.rstrip()
    if "##[" in line.plain:
        line = Text("##\\[").join(line.split("##[", allow_blank=True))
    return Text("\\") + line if line.plain.lstrip().startswith("::") else line


def _indented(line: Text) -> Text:
    return Text("  ") + line


def _plain(content: str, style: str = "") -> Text:
    return Text(text.one_line(content), style)


def _sentence(sentence: str) -> Text:
    parts = text.spans(text.one_line(sentence))
    return Text.assemble(*((f"`{part}`", "cyan") if is_code else part for part, is_code in parts))


def _columns(rows: Sequence[Sequence[Text]]) -> Iterator[Text]:
    """Pads by display width. A cell that is too wide pushes its row out and stays whole."""
    widths = [
        max((cell.cell_len for cell in column if cell.cell_len <= _WIDEST_COLUMN), default=0)
        for column in zip(*rows, strict=True)
    ]
    for row in rows:
        cells = zip(row, widths, strict=True)
        yield Text("  ").join(cell + " " * (width - cell.cell_len) for cell, width in cells)


def _exhibits(exhibits: Iterable[Exhibit]) -> Iterator[Text]:
    for label, kind, content in exhibits:
        if kind == "sentence":
            yield Text.assemble("  ", (f"{label}: ", "dim"), _sentence(content))
            continue
        if label:
            yield Text(f"  {label}{' (- base, + head)' if kind == 'diff' else ''}:", "dim")
        for line in text.visible(content).split("\n"):
            style = {"-": "red", "+": "green"}.get(line[:1], "") if kind == "diff" else ""
            yield Text.assemble(("  | ", "dim"), (line, style))


def _findings(report: Report) -> Iterator[Text]:
    mixed = wording.only_some_acceptable(report)
    for finding in wording.ordered_findings(report):
        style = _STYLES["accepted" if finding.accepted else "error" if finding.gate == "error" else "fail"]
        line = Text.assemble((finding.gate, style))
        if finding.path:
            line += Text("  ") + _plain(wording.place(finding.path, finding.line), "cyan")
        if remarks := wording.remarks(finding, mixed=mixed):
            line += _sentence(f"  ({remarks})")
        yield line
        yield _indented(_sentence(text.lead_and_rest(finding.message)[0]))
        yield from _exhibits(evidence.of_finding(finding))


def _plan(report: Report) -> Iterator[Text]:
    for suite in report.suites if report.mode == "plan" else []:
        size = f"{wording.count(len(suite.cases), 'case')}, {wording.count(suite.calls, 'agent call')}"
        title = f"Suite {wording.name(suite.name)}: " if suite.name else ""
        yield _sentence(f"{title}{size}, and more calls for any case that looks worse")
        for label, items in (
            ("Because of", suite.because),
            ("Cases", suite.cases),
            ("Resting", suite.resting),
        ):
            if items:
                yield Text.assemble((f"  {label}: ", "dim"), _plain(", ".join(items)))


def _gates(report: Report) -> Iterator[Text]:
    rows = [
        [
            _plain(gate.gate + (f" ({gate.suite})" if gate.suite else "")),
            Text(gate.state, _STYLES.get(gate.state, "dim")),
            *map(_plain, (gate.base, gate.head, gate.limit)),
        ]
        for gate in report.gates
    ]
    if rows:
        yield from _columns(
            [[Text(title, "dim") for title in ("gate", "result", "base", "head", "limit")], *rows]
        )


def _cases(report: Report) -> Iterator[Text]:
    changed, others = evidence.split_cases(report)
    failing = [case for case in others if case.status == "failing"]
    for index, case in enumerate(changed + failing):
        yield Text.assemble(
            (f"{evidence.status(case)}: ", _STYLES.get(case.status, "")),
            _plain(wording.case_name(case.suite, case.id), "cyan"),
            f"  {evidence.pass_counts(case)}",
        )
        if index < min(_DETAILED_CASES, len(changed)) and case.status != "improved":
            yield from _exhibits(evidence.of_case(case, report))
            yield Text()
    if same := len(others) - len(failing):
        yield Text(f"{wording.count(same, 'case')} unchanged", "dim")


def _files(report: Report) -> Iterator[Text]:
    rows = []
    for file in sorted(report.files, key=lambda file: not file.behaviour):
        remark = wording.coverage(file)
        if report.mode == "plan":
            why = f"{'behaviour' if file.behaviour else 'not behaviour'}: {file.why}"
            remark = f"{why}; {remark}" if file.coverage in ("untested", "missing") else why
        if file.behaviour or report.mode == "plan":
            rows.append([Text(file.change), _plain(file.path, "cyan" * file.behaviour), _sentence(remark)])
    return _columns(rows)


def _permissions(report: Report) -> Iterator[Text]:
    return _columns(
        [
            [
                Text("wider", "bold red") if change.widens else Text("not wider"),
                _plain(wording.place(change.path, change.line), "cyan"),
                _sentence(change.words),
            ]
            for change in report.permissions
        ]
    )


def _notes(report: Report) -> Iterator[Text]:
    return map(_sentence, report.notes)


def _next_steps(report: Report) -> Iterator[Text]:
    accept = f"run again with {wording.name(f'--accept {report.accept_token}')}"
    return map(_sentence, wording.next_steps(report, retry="run again", accept=accept))
