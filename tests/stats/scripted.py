"""Agents that do as they are told, and a short way to judge them."""

from itertools import cycle
from random import Random

from agent_eval.core.gates import Gates
from agent_eval.core.transcript import Transcript, Usage
from agent_eval.core.trial import CaseKey, Trial
from agent_eval.stats.design import CaseDesign
from benchmarks.noise import Imagined, simulate


def trial(score=1, *, ms=10, usd=None, tokens=None, grades=()):
    passed = score == 1 and all(grade.passed for grade in grades)
    transcript = Transcript.of("answer", ms, Usage(output_tokens=tokens, cost_usd=usd))
    return Trial.of(transcript, passed, score, grades)


OK, BAD, CRASH = trial(), trial(0), Trial(error="It crashed.")


def _agent(script):
    if callable(script):
        return script
    trials = cycle(script if isinstance(script, list) else [script])
    return lambda _: next(trials)


def case(name, base=OK, head=OK, *, suite=None, **design):
    """A side is a trial, a list of trials to go round, or a function of a random source."""
    design.setdefault("trials", 5 if design.get("critical") else 2)
    return Imagined(CaseDesign(CaseKey(suite, name), **design), _agent(base), _agent(head))


def many(count, base=OK, head=OK, *, prefix="c", **design):
    return [case(f"{prefix}{index}", base, head, **design) for index in range(count)]


class Judged:
    def __init__(self, *cases, seed=0, **gates):
        run = simulate(cases, Gates(**gates), Random(seed))
        self.decision, self.draws, self.calls = run.decision, run.draws, run.calls
        self.findings = run.decision.findings
        self.found = [(finding.gate, finding.case, finding.acceptable) for finding in self.findings]
        self.cases = {result.id: result for result in run.decision.cases}
        self.rows = {row.gate: row for row in run.decision.gates}
