"""The report in a terminal or a job's log."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

from agent_eval.core import text
from agent_eval.core.results import GateResult
from agent_eval.report import evidence, wording
from agent_eval.report.console import Text, columns, indented, plain, print_lines, sentence, titled
from agent_eval.report.evidence import Detail
from agent_eval.report.format import CaseResult, Report
from agent_eval.report.next_steps import next_steps

_DETAILED_CASES = 5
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


def show(report: Report, file: IO[str] | None = None, *, every_case: bool = False) -> None:
    undecided = report.mode != "run" and report.verdict == "pass"
    style = "bold" if undecided else f"bold {_STYLES[report.verdict]}"
    lines = [Text(wording.headline(report), style), *map(sentence, wording.scope(report))]
    for title, part in (
        ("Findings", _findings),
        ("Would run", _plan),
        ("Gates", _gates),
        ("Cases", partial(_cases, every_case=every_case)),
        ("Changed files" if report.mode == "plan" else "Behaviour files", _files),
        ("Permissions", _permissions),
        ("Notes", _notes),
        ("Next", _next_steps),
    ):
        lines += titled(title, part(report))
    totals = "".join(f", {part}" for part in wording.totals(report)).replace("`", "")
    lines += [Text(), Text.assemble((wording.outcome(report), style), (totals, "dim"))]
    print_lines(lines, file)


def _details(details: Iterable[Detail]) -> Iterator[Text]:
    for label, kind, content in details:
        if kind == "sentence":
            yield Text.assemble("  ", (f"{label}: ", "dim"), sentence(content))
            continue
        if label:
            yield Text(f"  {label}{' (- base, + head)' if kind == 'diff' else ''}:", "dim")
        for line in text.visible(content).split("\n"):
            style = {"-": "red", "+": "green"}.get(line[:1], "") if kind == "diff" else ""
            yield Text.assemble(("  | ", "dim"), (line, style))


def _findings(report: Report) -> Iterator[Text]:
    mixed = wording.only_some_acceptable(report)
    for finding in evidence.shown_findings(report):
        style = _STYLES[wording.tone(finding)]
        line = Text.assemble((finding.gate, style))
        if finding.path:
            line += Text("  ") + plain(text.place(finding.path, finding.line), "cyan")
        if remarks := wording.remarks(finding, mixed=mixed):
            line += sentence(f"  ({remarks})")
        yield line
        yield indented(sentence(text.lead_and_rest(finding.message)[0]))
        yield from _details(evidence.of_finding(finding))


def _plan(report: Report) -> Iterator[Text]:
    for suite in report.suites if report.mode == "plan" else []:
        size = f"{text.count(len(suite.cases), 'case')}, {wording.price([suite])}"
        title = f"Suite {text.name(suite.name)}: " if suite.name else ""
        yield sentence(f"{title}{size}, and more calls for any case that looks worse")
        for label, items in (
            ("Because of", suite.because),
            ("Cases", suite.cases),
            ("One trial, to see if they load the change", suite.spot_checks),
            ("Skipped", [case for case in suite.resting if case not in suite.spot_checks]),
        ):
            if items:
                yield Text.assemble((f"  {label}: ", "dim"), plain(", ".join(items)))


def _gates(report: Report) -> Iterator[Text]:
    def result(gate: GateResult) -> Text:
        cases = wording.failed_cases(gate, report)
        return Text.assemble((gate.state, _STYLES.get(gate.state, "dim")), sentence(cases and f" {cases}"))

    rows = [
        [
            plain(gate.gate + (f" ({gate.suite})" if gate.suite else "")),
            result(gate),
            *map(plain, (gate.base, gate.head, gate.limit)),
        ]
        for gate in report.gates
    ]
    return columns(rows, ("gate", "result", "base", "head", "limit"))


def _cases(report: Report, *, every_case: bool) -> Iterator[Text]:
    changed, others = evidence.split_cases(report)
    listed = changed + [case for case in others if every_case or case.status == "failing"]
    for index, case in enumerate(listed):
        yield Text.assemble(
            (f"{evidence.status(case)}: ", _STYLES.get(case.status, "")),
            plain(text.case_name(case.suite, case.id), "cyan"),
            f"  {evidence.pass_counts(case)}",
        )
        if every_case or (index < min(_DETAILED_CASES, len(changed)) and case.status != "improved"):
            yield from _details([*evidence.of_case(case, report), *_denied_calls(case)])
            yield Text()
        elif case.status == "failing" and (reason := evidence.why_failed(case)):
            yield from _details([Detail("Failed on head", "sentence", reason)])
    reworded = [] if every_case else list(filter(evidence.answer_changed, others))
    if reworded:
        names = text.names([text.case_name(case.suite, case.id) for case in reworded])
        yield sentence(f"Still passing, with a changed answer: {names}")
    if same := len(report.cases) - len(listed) - len(reworded):
        yield Text(f"{text.count(same, 'case')} unchanged", "dim")


def _denied_calls(case: CaseResult) -> Iterator[Detail]:
    transcript = evidence.finished_transcript(case.head)
    for call in (transcript and transcript.tool_calls) or ():
        if call.outcome == "denied":
            yield Detail("Denied on head", "sentence", text.name(f"{call.name} {evidence.arguments(call)}"))


def _files(report: Report) -> Iterator[Text]:
    rows = []
    for file in sorted(report.files, key=lambda file: not file.behaviour):
        remark = wording.coverage(file)
        if report.mode == "plan":
            why = f"{'behaviour' if file.behaviour else 'not behaviour'}: {file.why}"
            remark = f"{why}; {remark}" if file.coverage in ("untested", "missing") else why
        if file.behaviour or report.mode == "plan":
            rows.append([Text(file.change), plain(file.path, "cyan" * file.behaviour), sentence(remark)])
    return columns(rows)


def _permissions(report: Report) -> Iterator[Text]:
    return columns(
        [
            [
                Text("wider", "bold red") if change.widens else Text("not wider"),
                plain(text.place(change.path, change.line), "cyan"),
                sentence(change.words),
            ]
            for change in report.permissions
        ]
    )


def _notes(report: Report) -> Iterator[Text]:
    return map(sentence, report.notes)


def _next_steps(report: Report) -> Iterator[Text]:
    accept = f"run again with {text.name(f'--accept {report.accept_token}')}"
    return map(sentence, next_steps(report, retry="run again", accept=accept))
