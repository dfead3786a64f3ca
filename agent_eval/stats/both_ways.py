"""For `compare`: a gain is confirmed by the tests for a drop, with the two sides swapped."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agent_eval.core.finding import Finding
from agent_eval.core.results import CaseResult, Measurement
from agent_eval.core.trial import CaseKey, Pair
from agent_eval.stats.decide import decide
from agent_eval.stats.design import Draw, SuiteDesign

_WORSE = ("case-worse", "score-drop", "more-errors")
_ROWS = ("regression", "cost", "latency")


def decide_both_ways(suites: Sequence[SuiteDesign], draw: Draw) -> Measurement:
    """Its findings are errors, and what is confirmed worse. Each direction has a false-alarm budget."""
    drawn: dict[CaseKey, list[Pair]] = defaultdict(list)

    def from_the_start(*, swapped: bool) -> Draw:
        """Both directions read each case's pairs in one order, so neither chooses the other's evidence."""
        used: Counter[CaseKey] = Counter()

        def next_pairs(counts: Mapping[CaseKey, int]) -> dict[CaseKey, list[Pair]]:
            used.update(counts)
            if missing := {key: more for key in counts if (more := used[key] - len(drawn[key])) > 0}:
                for key, pairs in draw(missing).items():
                    drawn[key] += pairs
            own = {key: drawn[key][used[key] - count : used[key]] for key, count in counts.items()}
            return {key: [Pair(head, base) for base, head in own[key]] for key in own} if swapped else own

        return next_pairs

    drops = decide(suites, from_the_start(swapped=False))
    gains = decide(suites, from_the_start(swapped=True))
    findings = [_plain(each) for each in drops.findings if each.gate == "error" or each.kind in _WORSE]
    errors = [each for each in gains.findings if each.gate == "error"]
    if errors and not any(each.gate == "error" for each in findings):
        message = "The trials that would confirm a gain could not be completed."
        findings.append(Finding(gate="error", kind="unfinished", message=message, cause=errors[0].cause))
    worse = {each.suite for each in findings if each.gate == "regression"}
    rows = [row for row in drops.gates if row.gate in _ROWS]
    for row in rows:
        if row.state == "fail" and row.suite not in worse:
            row.state = "pass"
    notes = [each.message for each in drops.findings if each.kind in ("not-exercised", "check-cannot-fail")]
    swapped = {case.key: case for case in gains.cases}
    return replace(
        drops,
        findings=findings,
        gates=rows,
        cases=[_with_gain(case, swapped[case.key]) for case in drops.cases],
        notes=[*drops.notes, *notes],
        gained=any(each.kind in _WORSE for each in gains.findings),
    )


def _plain(finding: Finding) -> Finding:
    """Nothing can be accepted here."""
    fix = None if finding.acceptable else finding.fix
    return finding.model_copy(update={"acceptable": False, "fix": fix})


def _with_gain(case: CaseResult, swapped: CaseResult) -> CaseResult:
    if swapped.status == "regressed" and case.status not in ("regressed", "error"):
        return case.model_copy(update={"status": "improved", "base": swapped.head, "head": swapped.base})
    return case.model_copy(update={"status": "unstable"}) if case.status == "improved" else case
