"""Probes: cases that the judge drafts from the diff, run on both sides and then thrown away."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from agent_eval.config.suites import EffectiveCase
from agent_eval.core import text
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.finding import Finding, Probe
from agent_eval.core.options import Options, Progress
from agent_eval.core.results import GateResult, Measurement, ProbedFile
from agent_eval.core.trial import NOT_RUN, CaseKey, Trial
from agent_eval.plan.plan import Plan
from agent_eval.plan.probes import ProbeTarget, probe_targets
from agent_eval.repo import diff
from agent_eval.repo.skills import skill_at
from agent_eval.run.blame.blaming import MOST_CASES, blame_case
from agent_eval.run.blame.pieces import hunk_text
from agent_eval.run.cache import LIFETIME_S, Cache
from agent_eval.run.draft_requests import Request, Subject
from agent_eval.run.drafts import Draft, Drafter, Said, ask_judge
from agent_eval.run.scheduler import Scheduler
from agent_eval.run.store import digest
from agent_eval.run.suite_runner import SuiteRunner, suite_runners
from agent_eval.runtime.session import Session
from agent_eval.stats.design import CaseDesign
from agent_eval.stats.probes import holds_on_base, try_probes
from agent_eval.stats.samples import Sample

_SUFFIX = ".draft.json"
_ANSWER_CHARACTERS, _RULE_CHARACTERS = 1_500, 600


class Probes:
    def __init__(
        self, plan: Plan, of_cases: Scheduler, options: Options, session: Session, progress: Progress | None
    ) -> None:
        """Gets the drafts and reads the cache, before any code of the pull request's agent runs."""
        self._plan, self._of_cases, self._options = plan, of_cases, options
        self._targets = [] if options.narrowed else list(probe_targets(plan.sides, plan.selections))
        self._drafts: dict[CaseKey, tuple[ProbeTarget, Draft]] = {}
        self._errors: list[Finding] = []
        cache = options.cache if self._targets else None
        if cache:
            _prepare(cache)
        probed = {target.suite.name for target in self._targets}
        missing = probed - {runner.suite.name for runner in of_cases.suites}
        without_cases = [each for each in plan.selections if each.suite.name in missing]
        runners = [*of_cases.suites, *suite_runners(plan, without_cases, session)]
        suites = [self._with_drafts(runner) for runner in runners if runner.suite.name in probed]
        # Their trials stay apart from those of the cases, so that they never count as coverage.
        self._new_scheduler = partial(Scheduler, suites, progress, [Cache(cache, suites)] if cache else [])

    def _with_drafts(self, runner: SuiteRunner) -> SuiteRunner:
        suite = runner.suite
        cases: list[EffectiveCase] = []
        targets = [target for target in self._targets if target.suite is suite]
        drafted = dict(runner.pool.run([partial(self._draft, runner, target) for target in targets]))
        for index, target in enumerate(targets):
            for draft in drafted[index]:
                # The drafts of two files may have one id.
                key = CaseKey(suite.name, f"probe-{len(cases) + 1}")
                self._drafts[key] = target, draft
                cases.append(EffectiveCase(draft.runnable(suite).case.model_copy(update={"id": key.id})))
        return runner.with_cases(cases)

    def _draft(self, runner: SuiteRunner, target: ProbeTarget) -> list[Draft]:
        suite = target.suite
        ids = {entry.case.id for entry in suite.cases}
        drafter = Drafter(runner, ids, partial(_ask_once, runner, self._options.cache))
        subject = Subject(target.path, target.versions, skill_at(target.versions.base, target.path))
        drafts: list[Draft] = []
        try:
            drafts.extend(drafter.drafts(subject, suite.config.probes) if not self._errors else ())
        except TrialError as error:
            message = f"The probes for {text.name(target.path)} could not be drafted. {error}"
            fix = "Check the `judge` in the config, and that its server is up."
            self._errors = [Finding(gate="error", suite=suite.name, message=message, fix=fix)]
        return drafts

    @cached_property
    def _scheduler(self) -> Scheduler:
        """Made after the cases have run, as it takes over the progress bar."""
        return self._new_scheduler()

    def added_to(self, measurement: Measurement) -> Measurement:
        """Runs them. Whatever the cases showed stays as it is."""
        if not self._targets:
            return measurement
        designs = [CaseDesign(key, target.suite.config.trials) for key, (target, _) in self._drafts.items()]
        tried: dict[Sample, bool] = {}
        try:
            if designs and not self._of_cases.stopped_by:
                tried = try_probes(designs, self._scheduler.draw, measurement.alpha_left)
        except FatalError as error:
            self._scheduler.stopped_by = error
        self._scheduler.cache_errors({sample.case.key for sample in tried if not self._is_error(sample)})
        confirmed = [sample for sample, is_confirmed in tried.items() if is_confirmed]
        files = [self._summary(target, list(tried), confirmed) for target in self._targets]
        findings = [*measurement.findings, *self._findings(confirmed), *self._errors, *self._errored(tried)]
        self._of_cases.stopped_by = self._of_cases.stopped_by or self._scheduler.stopped_by
        self._of_cases.reused += self._scheduler.reused
        gates = [*measurement.gates, *_gate_rows(files)]
        return replace(measurement, findings=findings, gates=gates, probes=files)

    def _summary(self, target: ProbeTarget, tried: list[Sample], confirmed: list[Sample]) -> ProbedFile:
        own = [sample for sample in tried if self._drafts[sample.case.key][0] is target]
        counts = {
            "drafted": len(own),
            "usable": sum(map(holds_on_base, own)),
            "confirmed": sum(sample in confirmed for sample in own),
        }
        return target.summary().model_copy(update=counts)

    def _is_error(self, sample: Sample) -> bool:
        """An error on base only makes the draft unusable, where head completes it, or where it asks about
        tools or skills, which not every agent reports."""
        checks = self._drafts[sample.case.key][1].case.all_checks
        may_be_undecidable = any(check.name().startswith(("tool_", "skill_")) for check in checks)
        return sample.has_errors("head") and not (may_be_undecidable and sample.has_errors("base"))

    def _errored(self, tried: dict[Sample, bool]) -> Iterator[Finding]:
        for sample in [sample for sample in tried if self._is_error(sample)][:1]:
            target, draft = self._drafts[sample.case.key]
            cause = next(p.head.error for p in sample.pairs if p.head.error not in (None, NOT_RUN.error))
            yield Finding(
                gate="error",
                suite=target.suite.name,
                message=f"A probe of {text.name(target.path)} errored on head: {cause}",
                probe=Probe(input=_input(draft), case=draft.source),
            )

    def _findings(self, confirmed: list[Sample]) -> list[Finding]:
        """One for each file. It names no case, so that it is the same finding under other drafts."""
        clearest: dict[tuple[str | None, str], Sample] = {}
        for sample in sorted(confirmed, key=lambda sample: len(sample.pairs)):
            clearest.setdefault((sample.case.key.suite, self._drafts[sample.case.key][0].path), sample)
        found: dict[tuple[str | None, str | None], Finding] = {}
        for number, sample in enumerate(clearest.values()):
            finding = _finding(sample, *self._drafts[sample.case.key])
            # A probe that was drafted for one file may be broken by the change to another.
            key, config = sample.case.key, self._options.config
            if number < MOST_CASES and (blame := blame_case(key, self._plan, self._scheduler, config)):
                place = [each.model_dump(include={"path", "line", "diff"}) for each in blame.culprits]
                finding = finding.model_copy(update={"blame": blame, **next(iter(place), {})})
            found.setdefault((finding.suite, finding.path), finding)
        return list(found.values())


def _finding(sample: Sample, target: ProbeTarget, draft: Draft) -> Finding:
    base, head = sample.completed("base"), sample.completed("head")
    passes, failure = [trial for trial in base if trial.passed], next(t for t in head if not t.passed)
    on_head = f"{sum(trial.passed for trial in head)} of {len(head)} on head"
    hunk = _likeliest_hunk(target, draft.rule or "")
    return Finding(
        gate="probe",
        suite=target.suite.name,
        message=f"A case that the judge drafted from this change passed {len(passes)} of "
        f"{text.count(len(base), 'trial')} on base and {on_head}.",
        path=target.path,
        line=diff.line_on_head(target.versions, hunk),
        diff=hunk_text(target.versions, hunk),
        probe=Probe(
            rule=draft.rule and text.clip(draft.rule, _RULE_CHARACTERS),
            input=_input(draft),
            base_answer=_answer(passes[0]),
            head_answer=_answer(failure),
            reason=next(grade.reason for grade in failure.grades if not grade.passed),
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


def _answer(trial: Trial) -> str:
    return text.clip(trial.transcript.load().answer.strip(), _ANSWER_CHARACTERS) if trial.transcript else ""


def _gate_rows(files: Sequence[ProbedFile]) -> Iterator[GateResult]:
    for suite in dict.fromkeys(file.suite for file in files):
        usable = sum(file.usable for file in files if file.suite == suite)
        broken = sum(file.confirmed for file in files if file.suite == suite)
        if not usable:
            yield GateResult(gate="probe", suite=suite, state="not measured")
            continue
        base, head = f"{usable} {'holds' if usable == 1 else 'hold'}", f"{broken} broken"
        yield GateResult(gate="probe", suite=suite, state="pass", base=base, head=head, limit="none broken")


def _prepare(cache: Path) -> None:
    Cache(cache, [])  # Makes the folder, and keeps it out of git.
    for file in cache.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > LIFETIME_S:
                file.unlink()


def _ask_once(runner: SuiteRunner, cache: Path | None, request: Request) -> Said:
    """With the same drafts, a second run finds its trials in the cache too."""
    if not cache:
        return ask_judge(runner, request)
    file, as_json = cache / f"{digest(runner.suite.config.judge, ascii(request))}{_SUFFIX}", TypeAdapter(Said)
    with suppress(OSError, ValidationError):
        return as_json.validate_json(file.read_bytes())
    said = ask_judge(runner, request)
    # The cache reports a folder that cannot be written.
    with suppress(OSError, ValueError):
        file.write_bytes(as_json.dump_json(said))
    return said
