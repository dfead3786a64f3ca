"""Probes: cases that the judge drafts from the diff, run on both sides and then thrown away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from agent_eval.checks.tools import NOT_REPORTED
from agent_eval.config.suites import EffectiveCase
from agent_eval.core import text
from agent_eval.core.crashes import cause_of
from agent_eval.core.errors import FatalError, KeyNeeded, TrialError
from agent_eval.core.finding import Finding, Probe
from agent_eval.core.options import Options
from agent_eval.core.results import GateResult, Measurement, ProbedFile
from agent_eval.core.trial import NOT_RUN, CaseKey, Trial
from agent_eval.plan.plan import Plan
from agent_eval.plan.probes import ProbeTarget, changes_only_code, probe_targets
from agent_eval.repo import diff
from agent_eval.repo.skills import skill_at, subject_of
from agent_eval.repo.tree import Sides
from agent_eval.run.blame.blaming import MOST_CASES, blame_case
from agent_eval.run.blame.pieces import hunk_text
from agent_eval.run.coverage.loaded import Loaded
from agent_eval.run.probes.drafts import Draft, meaning
from agent_eval.run.probes.probe_judge import ProbeJudge, answer_of
from agent_eval.run.sampling.comparison import Comparison
from agent_eval.run.sampling.sampler import Sampler
from agent_eval.run.stored.trial_cache import TrialCache
from agent_eval.run.trials.suite_runner import SuiteRunner
from agent_eval.runtime.session import Session
from agent_eval.stats.design import CaseDesign
from agent_eval.stats.probes import holds_on_base, try_probes
from agent_eval.stats.samples import Sample

_ANSWER_CHARACTERS, _RULE_CHARACTERS, _NOTE_CHARACTERS = 1_500, 600, 200
_MOST_NOTES = 3


@dataclass(eq=False)
class _Probe:
    """A draft that was tried."""

    judge: ProbeJudge
    draft: Draft
    sample: Sample
    is_worse: bool
    is_excused: bool = False
    """The judge found that the answers differ only in wording."""

    @property
    def target(self) -> ProbeTarget:
        return self.judge.target

    @property
    def is_confirmed(self) -> bool:
        return self.is_worse and not self.is_excused

    @property
    def causes(self) -> list[str]:
        """Of head's errors."""
        errors = (pair.head.error for pair in self.sample.pairs)
        return [error for error in errors if error and error != NOT_RUN.error]

    @property
    def failure(self) -> Trial:
        return next(trial for trial in self.sample.completed("head") if not trial.passed)

    @property
    def reason(self) -> str:
        return next(grade.reason for grade in self.failure.grades if not grade.passed)

    @property
    def input(self) -> str:
        return "\n".join(message.content for message in self.draft.case.input)


class Probes:
    def __init__(self, plan: Plan, of_cases: Comparison, options: Options, session: Session) -> None:
        """Gets the drafts and reads the cache, before any code of the pull request's agent runs.
        Where only code changed, that waits until the cases have shown whether probes are needed."""
        self._plan, self._status, self._options = plan, of_cases.sampler.status, options
        self._targets = [] if options.narrowed else list(probe_targets(plan.sides, plan.selections))
        self._drafts: dict[CaseKey, tuple[ProbeJudge, Draft]] = {}
        self._notes: list[str] = []
        self._errors: list[Finding] = []
        self._of_cases, self._session = of_cases, session
        may_replay = self._targets and (options.cache or options.merge)
        self._awaits_replay = may_replay and changes_only_code(plan.sides, plan.selections, self._targets)
        self._lacks_key: KeyNeeded | None = None
        if not self._awaits_replay:
            self._prepare()

    def _prepare_after_replay(self) -> None:
        """A suite whose model saw nothing new in any case needs none."""
        for each in self._plan.selections:
            keys = {CaseKey(each.suite.name, entry.case.id) for entry in (*each.cases, *each.spot_checks)}
            if self._status.stopped_by or (keys and keys <= self._of_cases.unchanged.keys()):
                self._targets = [target for target in self._targets if target.suite is not each.suite]
        if self._of_cases.sampler.paid:
            # Head's code has run, and could have written these.
            self._session.store.unread |= {"drafts", "trials"}
        try:
            self._prepare()
        except FatalError as error:
            self._status.stop(error)
            self._targets = []

    def _prepare(self) -> None:
        plan, of_cases, session = self._plan, self._of_cases, self._session
        probed = {target.suite.name for target in self._targets}
        missing = probed - {runner.suite.name for runner in of_cases.suites}
        without_cases = [each for each in plan.selections if each.suite.name in missing]
        runners = [*of_cases.suites, *(SuiteRunner(plan, each, session) for each in without_cases)]
        suites = [self._with_drafts(runner) for runner in runners if runner.suite.name in probed]
        # Their trials stay apart from those of the cases, so that they never count as coverage.
        self._comparison = Comparison(suites, Sampler(self._status, TrialCache(session.store, suites)))

    def _with_drafts(self, runner: SuiteRunner) -> SuiteRunner:
        suite = runner.suite
        cases: list[EffectiveCase] = []
        judges = [ProbeJudge(runner, target) for target in self._targets if target.suite is suite]
        drafted = dict(runner.pool.run([partial(self._draft, judge) for judge in judges]))
        for index, judge in enumerate(judges):
            if not (drafted[index] or self._errors or self._notes or self._lacks_key):
                path = text.name(judge.target.path)
                self._notes.append(f"No probe was drafted for {path}: {judge.why_no_draft()}")
            for draft in drafted[index]:
                # The drafts of two files may have one id.
                key = CaseKey(suite.name, f"probe-{len(cases) + 1}")
                self._drafts[key] = judge, draft
                cases.append(EffectiveCase(draft.runnable(suite).case.model_copy(update={"id": key.id})))
        return runner.with_cases(cases)

    def _draft(self, judge: ProbeJudge) -> list[Draft]:
        target = judge.target
        try:
            return [] if self._errors or self._lacks_key else judge.drafts()
        except KeyNeeded as error:
            if not self._options.cache:
                raise
            # The cases come first, to show what the model would see differently.
            self._lacks_key = error
            return []
        except TrialError as error:
            message = f"The probes for {text.name(target.path)} could not be drafted. {error}"
            fix = "Check the `judge` in the config, and that its server is up."
            self._errors = [
                Finding(gate="error", kind="probe-error", suite=target.suite.name, message=message, fix=fix)
            ]
            return []

    def added_to(self, measurement: Measurement) -> Measurement:
        """Runs them. Whatever the cases showed stays as it is."""
        if self._awaits_replay:
            self._prepare_after_replay()
        if self._lacks_key:
            self._status.stop(self._lacks_key)
            return measurement
        if not self._targets:
            return measurement
        tried = self._tried(measurement.alpha_left)
        errored = [probe for probe in tried if probe.sample.has_errors("head")]
        errors = [probe for probe in errored if not _is_drafts_fault(probe, tried)]
        self._comparison.sampler.keep_errors(
            {probe.sample.case.key for probe in tried if probe not in errors}
        )
        files = [_summary(target, tried, self._plan.sides) for target in self._targets]
        findings = [*measurement.findings, *self._findings(tried), *self._errors]
        findings += map(_error_finding, errors[:1])
        left_out = _left_out(tried, [probe for probe in errored if probe not in errors])
        gates, notes = [*measurement.gates, *_gate_rows(files)], [*measurement.notes, *self._notes, *left_out]
        return replace(measurement, findings=findings, gates=gates, probes=files, notes=notes)

    def _tried(self, alpha_left: float) -> list[_Probe]:
        designs = [
            CaseDesign(key, judge.target.suite.config.trials) for key, (judge, _) in self._drafts.items()
        ]
        tried: list[_Probe] = []
        try:
            if designs and not self._status.stopped_by:
                results = try_probes(designs, self._comparison.draw, alpha_left).items()
                tried = [_Probe(*self._drafts[sample.case.key], sample, worse) for sample, worse in results]
            for probe in tried:
                probe.is_excused = probe.is_worse and probe.judge.only_wording_differs(
                    probe.draft, probe.sample
                )
        except FatalError as error:
            self._status.stop(error)
        return tried

    def _findings(self, tried: Sequence[_Probe]) -> list[Finding]:
        """One for each probe, since a pull request may state one change and not another. It names no case,
        so that an acceptance holds under other drafts."""
        confirmed = sorted(
            (each for each in tried if each.is_confirmed), key=lambda each: len(each.sample.pairs)
        )
        found: dict[tuple[str | None, str, str], Finding] = {}
        for number, probe in enumerate(confirmed):
            finding = _finding(probe)
            # A probe that was drafted for one file may be broken by the change to another.
            if number < MOST_CASES:
                blamed = blame_case(probe.sample.case.key, self._plan, self._comparison, self._options.config)
                finding = finding.model_copy(update=blamed)
            subject = subject_of(self._plan.sides, finding.path or "")
            found.setdefault((finding.suite, subject, meaning(probe.draft.case)), finding)
        return list(found.values())


def _summary(target: ProbeTarget, tried: Sequence[_Probe], sides: Sides) -> ProbedFile:
    own = [probe for probe in tried if probe.target is target]
    counts = {
        "drafted": len(own),
        "usable": sum(
            each.is_confirmed or (holds_on_base(each.sample) and _reaches(each, sides)) for each in own
        ),
        "confirmed": sum(each.is_confirmed for each in own),
    }
    return target.summary().model_copy(update=counts)


def _reaches(probe: _Probe, sides: Sides) -> bool:
    """Whether its file may have borne on the trials. Every trial sees a skill's description."""
    target = probe.target
    if probe.draft.only_tests_the_trigger_of(skill_at(target.versions.base, target.path)):
        return True
    return Loaded(sides, probe.sample.pairs).includes(target.change) is not False


def _is_drafts_fault(probe: _Probe, tried: Sequence[_Probe]) -> bool:
    """Base cannot complete it either, although the agent and the judge work."""
    if not probe.sample.has_errors("base"):
        return False
    if all(cause.startswith(NOT_REPORTED) for cause in probe.causes):
        return True
    completed = (
        each for each in tried if each.target.suite is probe.target.suite and not each.sample.errored
    )
    return any(each.draft.case.needs_judge or not probe.draft.case.needs_judge for each in completed)


def _left_out(tried: Sequence[_Probe], unfinished: Sequence[_Probe]) -> Iterator[str]:
    for probe in [each for each in tried if each.is_excused][:_MOST_NOTES]:
        yield (
            f"A probe of {text.name(probe.target.path)} fails on head, and the judge found "
            f"that the answers differ only in wording: {text.name(text.clip(probe.reason, _NOTE_CHARACTERS))}"
        )
    if unfinished:
        yield (
            f"Left out: {text.count(len(unfinished), 'probe')} that neither side could complete: "
            f"{text.name(text.clip(unfinished[0].causes[0], _NOTE_CHARACTERS))}"
        )


def _error_finding(probe: _Probe) -> Finding:
    return Finding(
        gate="error",
        kind="probe-error",
        suite=probe.target.suite.name,
        message=f"A probe of {text.name(probe.target.path)} errored on head: {probe.causes[0]}",
        cause=cause_of(probe.causes[0]),
        probe=Probe(input=probe.input, case=probe.draft.source),
    )


def _finding(probe: _Probe) -> Finding:
    target, draft, sample = probe.target, probe.draft, probe.sample
    base, head = sample.completed("base"), sample.completed("head")
    passes = [trial for trial in base if trial.passed]
    on_head = f"{sum(trial.passed for trial in head)} of {len(head)} on head"
    hunk = _likeliest_hunk(target, draft.rule or "")
    return Finding(
        gate="probe",
        kind="probe-fails",
        suite=target.suite.name,
        message=f"A case that the judge drafted from this change passed {len(passes)} of "
        f"{text.count(len(base), 'trial')} on base and {on_head}.",
        path=target.path,
        line=diff.line_on_head(target.versions, hunk),
        diff=hunk_text(target.versions, hunk),
        probe=Probe(
            rule=draft.rule and text.clip(draft.rule, _RULE_CHARACTERS),
            input=probe.input,
            base_answer=text.clip(answer_of(passes[0]), _ANSWER_CHARACTERS),
            head_answer=text.clip(answer_of(probe.failure), _ANSWER_CHARACTERS),
            reason=probe.reason,
            case=draft.source,
        ),
        acceptable=True,
    )


def _likeliest_hunk(target: ProbeTarget, rule: str) -> diff.Hunk:
    """For when blame finds none: the nearest to the rule."""
    on_base = target.versions.base.text(target.path) or ""
    line = on_base.count("\n", 0, max(0, on_base.find(rule)))
    return min(diff.hunks(target.versions, target.path), key=lambda hunk: abs(hunk.removed.start - line))


def _gate_rows(files: Sequence[ProbedFile]) -> Iterator[GateResult]:
    for suite in dict.fromkeys(file.suite for file in files):
        usable = sum(file.usable for file in files if file.suite == suite)
        broken = sum(file.confirmed for file in files if file.suite == suite)
        if not usable:
            yield GateResult(gate="probe", suite=suite, state="not measured")
            continue
        base, head = f"{usable} {'holds' if usable == 1 else 'hold'}", f"{broken} changed"
        yield GateResult(gate="probe", suite=suite, state="pass", base=base, head=head, limit="none unstated")
