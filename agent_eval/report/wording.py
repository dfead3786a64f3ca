"""The words for what a run covered and cost, for errors and for tool calls. Nothing is escaped yet."""

import json
from collections.abc import Iterator

from agent_eval.core import limits, text
from agent_eval.core.crashes import cause_of
from agent_eval.core.results import PlannedSuite, ProbedFile, Sensitivity
from agent_eval.core.text import count, dollars, listed, name, names
from agent_eval.core.transcript import ToolCall
from agent_eval.report.format import Report

_SHORT_ARGUMENTS = 100


def price(suites: list[PlannedSuite]) -> str:
    """Of the first round. Dollars and minutes only where every suite has them."""
    parts = [count(sum(suite.calls for suite in suites), "agent call")]
    if judged := sum(suite.judge_calls for suite in suites):
        parts.append(f"up to {count(judged, 'judge call')}")
    usd = [suite.usd for suite in suites if suite.usd is not None]
    minutes = [suite.minutes for suite in suites if suite.minutes is not None]
    if len(usd) == len(suites):
        parts.append(f"about {dollars(sum(usd))}")
    if len(minutes) == len(suites):
        parts.append(
            f"about {count(round(sum(minutes)), 'minute')}" if sum(minutes) >= 1 else "under a minute"
        )
    return listed(parts)


def scope(report: Report) -> list[str]:
    """What the verdict is based on, and what it could have missed."""
    return [*_scope_of_cases(report), *_probes(report)]


def _probes(report: Report) -> Iterator[str]:
    if report.mode == "plan" and report.probes:
        most, calls = sum(file.most for file in report.probes), sum(file.calls for file in report.probes)
        yield (
            f"The judge would draft up to {count(most, 'probe')} for {_paths(report.probes)}. Running "
            f"them takes {count(calls, 'agent call')}, and more to confirm a difference."
        )
        return
    if held := [file for file in report.probes if file.usable and not file.confirmed]:
        yield (
            f"No difference was confirmed by {count(sum(file.usable for file in held), 'probe')} that the "
            f"judge drafted for {_paths(held)}. Probes do not count as coverage."
        )
    has_error = any(finding.gate == "error" for finding in report.findings)
    if not has_error and (without := [file for file in report.probes if not file.usable]):
        yield f"Not probed: {_paths(without)}. No draft both passed on base and reached the file."


def _paths(files: list[ProbedFile]) -> str:
    return names(list(dict.fromkeys(text.clip(file.path, 80) for file in files)), 3)


def _scope_of_cases(report: Report) -> list[str]:
    if report.evaluated:
        saw_nothing = report.verdict == "pass" and report.difference != "better"
        drops = [_detectable_drop(item) for item in report.sensitivity if saw_nothing]
        return [*_skipped(report), *_redrawn(report), *_unstable(report), *_from_memory(report), *drops]
    if report.verdict == "fail" and report.mode == "run" and not report.probes:
        return ["No case was run."]
    if report.verdict == "pass" and not report.changed and not report.suites:
        watched = f"`paths` ({names(report.watched, 20)}), " if report.watched else ""
        return [
            f"Checked {count(len(report.files), 'changed file')} against {watched}"
            "the config, the cases and the files that known agents read. No model was called."
        ]
    return []


def _skipped(report: Report) -> Iterator[str]:
    ran = {case.key for case in report.cases}
    others = {(suite.name, case) for suite in report.suites for case in suite.resting}
    if skipped := len(others - ran):
        yield f"Skipped {count(skipped, 'case')} that this run does not concern."
    if also := len(others & ran):
        yield (
            f"Also ran {count(also, 'case')} that this change did not seem to concern, "
            "because a spot check loaded the change or to judge the `score` gate."
        )


def error_in_short(error: str) -> str:
    lines = dict.fromkeys([text.lead_and_rest(error)[0], cause_of(error)])
    return " … ".join(text.clip(line, 160) for line in lines)


def arguments(call: ToolCall) -> str:
    """One line of JSON, or else a line break and then a line for each value."""
    line = json.dumps(call.args, ensure_ascii=False, sort_keys=True, default=str)
    is_short = len(line) <= _SHORT_ARGUMENTS and "\\" not in line
    return call.unreadable or (line if is_short else _unescaped(call.args, "\n"))


def _unescaped(value: object, newline: str) -> str:
    has_room = newline.count("  ") < limits.NESTING
    if value and has_room and isinstance(value, dict):
        return "".join(f"{newline}{key}:{_unescaped(value[key], newline + '  ')}" for key in sorted(value))
    if value and has_room and isinstance(value, list):
        return "".join(f"{newline}-{_unescaped(each, newline + '  ')}" for each in value)
    shown = value if isinstance(value, str) else json.dumps(value, default=str)
    return f"\n{shown}" if "\n" in shown else f" {shown}"


def _redrawn(report: Report) -> Iterator[str]:
    base = sum(case.base.redrawn for case in report.cases)
    head = sum(case.head.redrawn for case in report.cases)
    causes = (side.redrawn_error for case in report.cases for side in (case.head, case.base))
    if cause := next(filter(None, causes), None):
        yield (
            f"Drew {count(base + head, 'errored trial')} again ({base:,} on base, {head:,} on head). "
            f"One error: {name(error_in_short(cause))}"
        )


def _from_memory(report: Report) -> Iterator[str]:
    if lost := [f"{name(c.name)} (at {name(c.last_passed[:7])})" for c in report.cases if c.last_passed]:
        yield f"Used to pass on the default branch, and now failing on both sides: {listed(lost, 5)}."
    if remembered := sum(bool(case.base.remembered) for case in report.cases):
        yield f"For {count(remembered, 'case')}, base's results are remembered from earlier runs."


def _unstable(report: Report) -> list[str]:
    unstable = [case.name for case in report.cases if case.status == "unstable"]
    return [f"Unstable, with too much noise to decide: {names(unstable)}."] if unstable else []


def _detectable_drop(sensitivity: Sensitivity) -> str:
    subject = f"In suite {name(sensitivity.suite)}, this run" if sensitivity.suite else "This run"
    drops = {"one case's score": sensitivity.case_drop, "the mean score": sensitivity.suite_drop}
    seen = [f"{drop:.2f} in {where}" for where, drop in drops.items() if drop is not None]
    if not seen:
        return f"{subject} had too few trials to be likely to see a drop of any size."
    return f"{subject} could have seen a drop of {', or of '.join(seen)}. A smaller one may go unnoticed."


def totals(report: Report) -> list[str]:
    """What was compared and what it took."""
    commits = {"base": report.base, "working tree on" if report.working_tree else "head": report.head}
    parts = [
        f"{side} {name(commit[:7] if len(commit) in (40, 64) else commit)}"
        for side, commit in commits.items()
        if commit
    ]
    if report.agent_calls:
        parts += bill(report.agent_calls, report.spend_usd)
    if report.model_calls or report.replayed_calls:
        replayed = f" and {report.replayed_calls:,} replayed" if report.replayed_calls else ""
        parts.append(count(report.model_calls, "paid model call") + replayed)
    if report.reused_trials:
        parts.append(f"{count(report.reused_trials, 'trial')} reused")
    minutes, seconds = divmod(round(report.duration_s), 60)
    return [*parts, f"{minutes} min {seconds} s" if minutes else f"{report.duration_s:.1f} s"]


def bill(trials: int, spend_usd: float | None) -> list[str]:
    return [count(trials, "trial"), "cost unknown" if spend_usd is None else dollars(spend_usd)]
