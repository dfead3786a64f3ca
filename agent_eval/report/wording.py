"""The sentences that every rendering shares. Identifiers stand in `backticks`; nothing is escaped yet."""

from collections.abc import Iterator
from typing import get_args

from agent_eval.core import text
from agent_eval.core.crashes import cause_of
from agent_eval.core.finding import Finding, Gate
from agent_eval.core.results import GateResult, PlannedSuite, ProbedFile, Sensitivity
from agent_eval.core.text import case_name, count, dollars, listed, name, names
from agent_eval.report import difference
from agent_eval.report.format import Report

GATE_ORDER: tuple[Gate, ...] = get_args(Gate)

_REASONS: dict[Gate, str] = {
    "guard": "a guard does not hold",
    "score": "the score is too low",
    "regression": "the suite regressed",
    "cost": "cost is over its limit",
    "latency": "latency is over its limit",
    "rules": "the change weakens its own rules",
    "lint": "the change breaks an agent file",
    "permissions": "the agent is allowed more",
    "error": "not everything was evaluated",
}
# A stored report without kinds has the gate's name in their place.
_CASE_WORSE = ("case-worse", "regression")
_REASONS_BY_KIND = {
    "more-errors": "head errors more often than base",
    "slow-decline": "head is under the best level of the default branch",
}
_CHANGES_A_TEST = ("case-changed", "grader-changed")


def changes_a_test(finding: Finding) -> bool:
    return finding.kind in _CHANGES_A_TEST


def is_stated(finding: Finding) -> bool:
    return bool(finding.probe and finding.probe.stated)


def split_by_old_tests(report: Report) -> tuple[list[Finding], list[Finding]]:
    """The open findings that come from base's version of a case that head edits, and the others."""
    findings = open_findings(report)
    edited = {(each.suite, each.case) for each in findings if changes_a_test(each) and each.case}
    worse = {(case.suite, case.id) for case in report.cases if case.status == "regressed"}

    def is_explained(finding: Finding) -> bool:
        if finding.kind in ("score-drop", "under-min-score"):
            own = {key for key in worse if key[0] == finding.suite}
            return bool(own) and own <= edited
        is_about_worse = finding.kind in (*_CASE_WORSE, "critical-fails")
        return is_about_worse and (finding.suite, finding.case) in edited & worse

    return list(filter(is_explained, findings)), [each for each in findings if not is_explained(each)]


def open_findings(report: Report) -> list[Finding]:
    return [finding for finding in ordered_findings(report) if not finding.accepted]


def ordered_findings(report: Report) -> list[Finding]:
    """Open ones first. A regression that only repeats its case's critical finding is left out."""

    def key(finding: Finding) -> tuple[object, ...]:
        return finding.suite, finding.case, finding.acceptable, finding.accepted

    critical = {key(finding) for finding in report.findings if finding.gate == "critical"}
    distinct = [item for item in report.findings if item.kind not in _CASE_WORSE or key(item) not in critical]
    return sorted(distinct, key=lambda finding: (finding.accepted, GATE_ORDER.index(finding.gate)))


def headline(report: Report) -> str:
    """The verdict and its reason, as one plain line."""
    return "".join(part for part, _ in text.spans(text.one_line(f"{outcome(report)}: {reason(report)}")))


def outcome(report: Report) -> str:
    if report.difference and report.verdict != "error":
        return difference.OUTCOMES[report.difference]
    if report.mode == "plan":
        return "Plan"
    if report.mode == "remember" and report.verdict == "pass":
        return "Remembered"
    if report.shard:
        return f"Shard {report.shard.number}/{report.shard.of}"
    return {"pass": "Passed", "fail": "Failed", "error": "Error"}[report.verdict]


def reason(report: Report) -> str:
    if report.verdict == "error":
        main = _why_error(report)
    elif report.difference:
        return "; ".join([difference.reason(report), *_failures_without_a_finding(report)])
    elif report.verdict == "fail":
        main = ("a run would fail, as " if report.mode == "plan" else "") + _why_failed(report)
    else:
        main = _why_passed(report)
    untested = [text.clip(file.path, 80) for file in report.files if file.coverage == "untested"]
    not_evaluated = [f"not evaluated: {names(untested, 3)}"] if untested else []
    return "; ".join(
        [main, *_changes_that_pass(report), *_failures_without_a_finding(report), *not_evaluated]
    )


def _changes_that_pass(report: Report) -> Iterator[str]:
    if improved := [case for case in report.cases if case.status == "improved"]:
        noun = "new or edited case" if all(case.added for case in improved) else "case"
        yield f"{count(len(improved), noun)} improved"
    if stated := sum(is_stated(finding) and finding.accepted for finding in report.findings):
        yield f"{count(stated, 'stated change')} of behaviour"


def _failures_without_a_finding(report: Report) -> Iterator[str]:
    found = {(finding.suite, finding.case) for finding in report.findings}
    cases = [case for case in report.cases if (case.suite, case.id) not in found]
    if failing := sum(case.status == "failing" for case in cases):
        yield f"{count(failing, 'case')} {'fails' if failing == 1 else 'fail'} on both sides"
    flaky = [
        f"{name(text.clip(case_name(case.suite, case.id), 80))} ({failures:,} of {completed:,})"
        for case in cases
        if case.critical and case.known_failing is None
        if (failures := (completed := case.head.trials - case.head.errors) - case.head.passed)
    ]
    if flaky:
        yield f"some trials failed in critical case{'' if len(flaky) == 1 else 's'} {listed(flaky, 5)}"


def price(suites: list[PlannedSuite]) -> str:
    """Of the first round. Dollars and minutes only where every suite has them."""
    parts = [count(sum(suite.calls for suite in suites), "agent call")]
    if judged := sum(suite.judge_calls for suite in suites):
        parts.append(f"up to {count(judged, 'judge call')}")
    usd, minutes = (
        [each for suite in suites if (each := getattr(suite, key)) is not None] for key in ("usd", "minutes")
    )
    if len(usd) == len(suites):
        parts.append(f"about {dollars(sum(usd))}")
    if len(minutes) == len(suites):
        parts.append(
            f"about {count(round(sum(minutes)), 'minute')}" if sum(minutes) >= 1 else "under a minute"
        )
    return listed(parts)


def _why_passed(report: Report) -> str:
    if report.mode == "remember":
        return "pull requests onto this commit can use any results that were kept"
    if report.shard:
        return f"{count(len(report.shard.cases), 'case')} ran, and there is no verdict until the merge"
    if report.mode == "plan" and (report.probes or any(suite.calls for suite in report.suites)):
        return f"{_would_run(report)}; nothing has been evaluated"
    if others := sum(not is_stated(finding) for finding in ordered_findings(report)):
        accepted = f"{count(others, 'finding')} accepted"
        return f"{accepted}, and no other regression confirmed" if report.evaluated else accepted
    if report.evaluated:
        return f"no regression confirmed in {count(len(report.cases), 'case')}"
    if report.mode == "plan":
        return "no case would run" if report.changed else "no behaviour file changed, so nothing would run"
    if usable := sum(file.usable for file in report.probes):
        return f"{count(usable, 'probe')} ran, and no case"
    return "no case was run" if report.changed else "no behaviour file changed"


def _would_run(report: Report) -> str:
    probes = count(sum(file.most for file in report.probes), "probe")
    if not any(suite.calls for suite in report.suites):
        return f"up to {probes} would run, and no case"
    cases = count(sum(len(suite.cases) for suite in report.suites), "case")
    also = f" and up to {probes}" if report.probes else ""
    return f"{cases}{also} would run, in at least {price(report.suites)}"


def _why_error(report: Report) -> str:
    measured = any(side.trials > side.errors for case in report.cases for side in (case.base, case.head))
    extent = "not everything was evaluated" if measured or report.shard else "nothing was evaluated"
    first = open_findings(report)[0]
    if broken := [case.id for case in report.cases if case.status == "error"]:
        return f"{extent}, as {_subject(broken, 'case')} could not be measured"
    if first.path:
        return f"{extent}, because of a problem in {name(text.clip(first.path, 80))}"
    cause = text.lead_and_rest(first.message)[0].split(". ")[0].rstrip(".:")
    return f"{extent}. {cause}" if 0 < len(cause) <= 90 else extent


def _why_failed(report: Report) -> str:
    expected, findings = split_by_old_tests(report)
    critical = {(finding.suite, finding.case) for finding in findings if finding.gate == "critical"}
    by_gate: dict[Gate, list[Finding]] = {}
    for finding in findings:
        if finding.gate != "regression" or (finding.suite, finding.case) not in critical:
            by_gate.setdefault(finding.gate, []).append(finding)
    reasons = [_gate_reason(report, gate, found) for gate, found in by_gate.items()]
    if len(reasons) > 2:
        return f"{reasons[0]}, and {count(len(reasons) - 1, 'more gate')} failed"
    if cases := list(dict.fromkeys(finding.case for finding in expected if finding.case)):
        reasons.append(f"base's version of {_subject(cases, 'case')} does not pass on head")
    return ", and ".join(reasons)


def _gate_reason(report: Report, gate: Gate, findings: list[Finding]) -> str:
    keys = {(finding.suite, finding.case) for finding in findings}
    cases = [case for _, case in keys if case]
    if gate == "critical":
        regressed = keys <= {(case.suite, case.id) for case in report.cases if case.status == "regressed"}
        return f"{_subject(cases, 'critical case')} {'regressed' if regressed else 'did not pass'}"
    if gate == "coverage" and not {file.path for file in report.files} & {each.path for each in findings}:
        return "`paths` leaves out files that the agent uses"
    if gate == "coverage":
        return f"no case evaluated {_subject([finding.path or '' for finding in findings], 'changed file')}"
    if gate == "probe":
        files = _subject(list(dict.fromkeys(each.path or "" for each in findings)), "file")
        if all(map(is_stated, findings)):
            return f"a stated change of behaviour in {files} needs acceptance"
        return f"a probe shows a change of behaviour in {files} that is not stated"
    if all(map(changes_a_test, findings)):
        return "the pull request changes the tests"
    if cases and gate in ("regression", "score"):
        return f"{_subject(cases, 'case')} {'regressed' if gate == 'regression' else 'did not pass'}"
    if len(kinds := {finding.kind for finding in findings}) == 1 and kinds <= _REASONS_BY_KIND.keys():
        return _REASONS_BY_KIND[findings[0].kind]
    if gate == "score" and report.cases and not any(case.head.passed for case in report.cases):
        return "no trial passed on head"
    return _REASONS[gate]


def _subject(identifiers: list[str], noun: str) -> str:
    if len(identifiers) > 1:
        return count(len(identifiers), noun)
    return f"{noun} {name(text.clip(identifiers[0], 80))}" if any(identifiers) else f"a {noun}"


def failed_cases(gate: GateResult, report: Report) -> str:
    """What follows a gate's result where single cases fail it, since its figures are the whole suite's."""
    own = [finding for finding in report.findings if (finding.gate, finding.suite) == (gate.gate, gate.suite)]
    if not gate.cases or gate.state not in ("fail", "accepted"):
        return ""
    overall = "" if all(finding.case for finding in own) else "overall and "
    return f"{overall}on {count(len(gate.cases), 'case')}"


def tone(finding: Finding) -> str:
    if finding.accepted:
        return "accepted"
    return "error" if finding.gate == "error" else "fail"


def pointer(finding: Finding) -> str:
    """What stands before a finding's place."""
    if finding.blame and finding.blame.culprits:
        return "caused by"
    return "look first at" if finding.case and finding.path and finding.gate != "rules" else ""


def remarks(finding: Finding, *, mixed: bool) -> str:
    """Its suite, and who accepted it or, where only some findings can be, that this one can."""
    parts = [f"suite {name(finding.suite)}"] if finding.suite else []
    if is_stated(finding) and not finding.accepted_by:
        parts.append("stated" if finding.accepted else "stated, but `self_accept` is off")
    elif finding.accepted:
        parts.append(f"accepted by {name(finding.accepted_by)}" if finding.accepted_by else "accepted")
    elif mixed and finding.acceptable:
        parts.append("can be accepted")
    return ", ".join(parts)


def only_some_acceptable(report: Report) -> bool:
    return len({finding.acceptable for finding in open_findings(report)}) > 1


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
    ran = {(case.suite, case.id) for case in report.cases}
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


def _redrawn(report: Report) -> Iterator[str]:
    base, head = (sum(getattr(case, side).redrawn for case in report.cases) for side in ("base", "head"))
    causes = (side.redrawn_error for case in report.cases for side in (case.head, case.base))
    if cause := next(filter(None, causes), None):
        yield (
            f"Drew {count(base + head, 'errored trial')} again ({base:,} on base, {head:,} on head). "
            f"One error: {name(error_in_short(cause))}"
        )


def _from_memory(report: Report) -> Iterator[str]:
    if lost := [case for case in report.cases if case.last_passed]:
        named = [f"{name(case_name(c.suite, c.id))} (at {name((c.last_passed or '')[:7])})" for c in lost]
        yield f"Used to pass on the default branch, and now failing on both sides: {listed(named, 5)}."
    if remembered := sum(bool(case.base.remembered) for case in report.cases):
        yield f"For {count(remembered, 'case')}, base's results are remembered from earlier runs."


def _unstable(report: Report) -> list[str]:
    unstable = [case_name(case.suite, case.id) for case in report.cases if case.status == "unstable"]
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
    parts = [
        f"{side} {name(commit[:7] if len(commit) in (40, 64) else commit)}"
        for side, commit in (
            ("base", report.base),
            ("working tree on" if report.working_tree else "head", report.head),
        )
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
