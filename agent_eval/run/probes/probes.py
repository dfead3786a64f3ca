"""Probes: cases that the judge drafts from the diff, run on both sides and then thrown away."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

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


class _Drafted(NamedTuple):
    target: ProbeTarget
    draft: Draft
    judge: ProbeJudge


class Probes:
    def __init__(self, plan: Plan, of_cases: Comparison, options: Options, session: Session) -> None:
        """Gets the drafts and reads the cache, before any code of the pull request's agent runs.
        Where only code changed, that waits until the cases have shown whether probes are needed."""
        self._plan, self._status, self._options = plan, of_cases.sampler.status, options
        self._targets = [] if options.narrowed else list(probe_targets(plan.sides, plan.selections))
        self._drafts: dict[CaseKey, _Drafted] = {}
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
        targets = [target for target in self._targets if target.suite is suite]
        judges = [ProbeJudge(runner, target) for target in targets]
        drafted = dict(
            runner.pool.run([partial(self._draft, *each) for each in zip(targets, judges, strict=True)])
        )
        for index, (target, judge) in enumerate(zip(targets, judges, strict=True)):
            if not (drafted[index] or self._errors or self._notes or self._lacks_key):
                self._notes.append(
                    f"No probe was drafted for {text.name(target.path)}: {judge.why_no_draft()}"
                )
            for draft in drafted[index]:
                # The drafts of two files may have one id.
                key = CaseKey(suite.name, f"probe-{len(cases) + 1}")
                self._drafts[key] = _Drafted(target, draft, judge)
                cases.append(EffectiveCase(draft.runnable(suite).case.model_copy(update={"id": key.id})))
        return runner.with_cases(cases)

    def _draft(self, target: ProbeTarget, judge: ProbeJudge) -> list[Draft]:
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
        designs = [CaseDesign(key, each.target.suite.config.trials) for key, each in self._drafts.items()]
        tried: dict[Sample, bool] = {}
        excused: list[Sample] = []
        try:
            if designs and not self._status.stopped_by:
                tried = try_probes(designs, self._comparison.draw, measurement.alpha_left)
            worse = [(self._of(sample), sample) for sample in tried if tried[sample]]
            excused = [sample for of, sample in worse if of.judge.only_wording_differs(of.draft, sample)]
        except FatalError as error:
            self._status.stop(error)
        confirmed = [sample for sample in tried if tried[sample] and sample not in excused]
        errored = [sample for sample in tried if sample.has_errors("head")]
        errors = [sample for sample in errored if not self._is_drafts_fault(sample, tried)]
        self._comparison.sampler.keep_errors({sample.case.key for sample in tried if sample not in errors})
        files = [self._summary(target, tried, confirmed) for target in self._targets]
        findings = [*measurement.findings, *self._findings(confirmed), *self._errors]
        findings += map(self._error_finding, errors[:1])
        left_out = self._left_out(excused, [sample for sample in errored if sample not in errors])
        gates, notes = [*measurement.gates, *_gate_rows(files)], [*measurement.notes, *self._notes, *left_out]
        return replace(measurement, findings=findings, gates=gates, probes=files, notes=notes)

    def _of(self, sample: Sample) -> _Drafted:
        return self._drafts[sample.case.key]

    def _summary(self, target: ProbeTarget, tried: Collection[Sample], confirmed: list[Sample]) -> ProbedFile:
        own = [sample for sample in tried if self._of(sample).target is target]
        counts = {
            "drafted": len(own),
            "usable": sum(each in confirmed or (holds_on_base(each) and self._reaches(each)) for each in own),
            "confirmed": sum(sample in confirmed for sample in own),
        }
        return target.summary().model_copy(update=counts)

    def _reaches(self, sample: Sample) -> bool:
        """Whether its file may have borne on the trials. Every trial sees a skill's description."""
        target, draft, _ = self._of(sample)
        if draft.only_tests_the_trigger_of(skill_at(target.versions.base, target.path)):
            return True
        return Loaded(self._plan.sides, sample.pairs).includes(target.change) is not False

    def _is_drafts_fault(self, sample: Sample, tried: Collection[Sample]) -> bool:
        """Base cannot complete it either, although the agent and the judge work."""
        if not sample.has_errors("base"):
            return False
        if all(cause.startswith(NOT_REPORTED) for cause in _causes(sample)):
            return True
        is_judged = self._of(sample).draft.case.needs_judge
        return any(
            other.case.key.suite == sample.case.key.suite
            and (self._of(other).draft.case.needs_judge or not is_judged)
            for other in tried
            if not other.errored
        )

    def _left_out(self, excused: Sequence[Sample], unfinished: Sequence[Sample]) -> Iterator[str]:
        for sample in excused[:_MOST_NOTES]:
            reason = text.clip(_reason(_failure(sample)), _NOTE_CHARACTERS)
            yield (
                f"A probe of {text.name(self._of(sample).target.path)} fails on head, and the judge found "
                f"that the answers differ only in wording: {text.name(reason)}"
            )
        for sample in unfinished[:1]:
            yield (
                f"Left out: {text.count(len(unfinished), 'probe')} that neither side could complete: "
                f"{text.name(text.clip(_causes(sample)[0], _NOTE_CHARACTERS))}"
            )

    def _error_finding(self, sample: Sample) -> Finding:
        target, draft, _ = self._of(sample)
        return Finding(
            gate="error",
            kind="probe-error",
            suite=target.suite.name,
            message=f"A probe of {text.name(target.path)} errored on head: {_causes(sample)[0]}",
            cause=cause_of(_causes(sample)[0]),
            probe=Probe(input=_input(draft), case=draft.source),
        )

    def _findings(self, confirmed: list[Sample]) -> list[Finding]:
        """One for each probe, since a pull request may state one change and not another. It names no case,
        so that an acceptance holds under other drafts."""
        found: dict[tuple[str | None, str, str], Finding] = {}
        for number, sample in enumerate(sorted(confirmed, key=lambda sample: len(sample.pairs))):
            target, draft, _ = self._of(sample)
            finding = _finding(sample, target, draft)
            # A probe that was drafted for one file may be broken by the change to another.
            key, config = sample.case.key, self._options.config
            if number < MOST_CASES and (blame := blame_case(key, self._plan, self._comparison, config)):
                place = [each.model_dump(include={"path", "line", "diff"}) for each in blame.culprits]
                finding = finding.model_copy(update={"blame": blame, **next(iter(place), {})})
            subject = subject_of(self._plan.sides, finding.path or "")
            found.setdefault((finding.suite, subject, meaning(draft.case)), finding)
        return list(found.values())


def _causes(sample: Sample) -> list[str]:
    return [pair.head.error for pair in sample.pairs if pair.head.error and pair.head.error != NOT_RUN.error]


def _failure(sample: Sample) -> Trial:
    return next(trial for trial in sample.completed("head") if not trial.passed)


def _reason(failure: Trial) -> str:
    return next(grade.reason for grade in failure.grades if not grade.passed)


def _finding(sample: Sample, target: ProbeTarget, draft: Draft) -> Finding:
    base, head = sample.completed("base"), sample.completed("head")
    passes, failure = [trial for trial in base if trial.passed], _failure(sample)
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
            input=_input(draft),
            base_answer=text.clip(answer_of(passes[0]), _ANSWER_CHARACTERS),
            head_answer=text.clip(answer_of(failure), _ANSWER_CHARACTERS),
            reason=_reason(failure),
            case=draft.source,
        ),
        acceptable=True,
    )


def _likeliest_hunk(target: ProbeTarget, rule: str) -> diff.Hunk:
    """For when blame finds none: the nearest to the rule."""
    on_base = target.versions.base.text(target.path) or ""
    line = on_base.count("\n", 0, max(0, on_base.find(rule)))
    return min(diff.hunks(target.versions, target.path), key=lambda hunk: abs(hunk.removed.start - line))


def _input(draft: Draft) -> str:
    return "\n".join(message.content for message in draft.case.input)


def _gate_rows(files: Sequence[ProbedFile]) -> Iterator[GateResult]:
    for suite in dict.fromkeys(file.suite for file in files):
        usable = sum(file.usable for file in files if file.suite == suite)
        broken = sum(file.confirmed for file in files if file.suite == suite)
        if not usable:
            yield GateResult(gate="probe", suite=suite, state="not measured")
            continue
        base, head = f"{usable} {'holds' if usable == 1 else 'hold'}", f"{broken} changed"
        yield GateResult(gate="probe", suite=suite, state="pass", base=base, head=head, limit="none unstated")
