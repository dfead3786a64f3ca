"""Runs the load test's trials, and keeps only the faults that show each time."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from agent_eval.agents.agent import Task
from agent_eval.agents.fakes.settings import Step
from agent_eval.agents.fakes.steps import Steps
from agent_eval.agents.programs import facts
from agent_eval.agents.programs.claude_code_plugins import folder_to_name, usable_plugins
from agent_eval.agents.programs.installing import is_installed
from agent_eval.agents.programs.log import relative
from agent_eval.agents.programs.settings import ProgramSettings
from agent_eval.agents.registry import FACTS, PROGRAMS
from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.finding import Finding
from agent_eval.core.text import clip, names
from agent_eval.core.transcript import Message, ModelCall, Transcript
from agent_eval.models.calls import Answer, Call, Send
from agent_eval.models.scripted import without_a_model
from agent_eval.models.sent import with_sent_parts
from agent_eval.plan.lint.files import Definition
from agent_eval.plan.plan import Plan
from agent_eval.repo.skills import split_skill
from agent_eval.repo.tree import Sides, Tree
from agent_eval.run.coverage.cut_off import kept_lines
from agent_eval.run.load_test.faults import new_faults
from agent_eval.run.load_test.targets import Target, targets
from agent_eval.run.trials.projects import Project, in_fixture
from agent_eval.run.trials.world import TrialWorld
from agent_eval.runtime.pool import Pool
from agent_eval.runtime.processes import TimedOut
from agent_eval.runtime.session import Session, open_session
from agent_eval.workspaces.workspace import WorkspacePool

# A hook that fails half of the time by chance then gives a finding in one run of 1,024.
_ROUNDS = 5
_TIMEOUT_S = 120
# This also satisfies a hook that asks the model.
_REPLY = '{"ok": true}'
_START = "Start."
_UNSET = "AGENT_EVAL_NO_KEY"
# Such a finding already says why its file does not load or run. Accepting any other must hide nothing.
_EXPLAINED = {"frontmatter", "file-name", "name-clash", "manifest", "script", "line-ends"}
_EXPLAINED |= {"broken-hook", "broken-permission", "long-instructions", "long-skill"}

_Findings = dict[tuple[str, str | None], Finding]
"""By their kind and file."""


def load_tested(plan: Plan, session: Session) -> Plan:
    """Adds its findings and notes. Its trials are no evidence for coverage: loading is not behaving."""
    reported = {finding.path for finding in plan.findings if finding.kind in _EXPLAINED}
    wanted = [each for each in targets(plan) if _is_wanted(plan, each) and not reported >= set(each.paths)]
    if not wanted:
        return plan
    # A session of its own, as the run's has stopped if the cases had no key.
    with open_session(session.secrets) as own:
        tester = _Tester(plan, replace(own, defers_keys=True))
        jobs = [partial(tester.test, target) for target in wanted]
        results = dict(Pool(max(2, os.cpu_count() or 2), own).run(jobs))
    findings: _Findings = {}
    untested: dict[tuple[str, str], list[str]] = {}
    for index, target in enumerate(wanted):
        result = results[index]
        if isinstance(result, str):
            untested.setdefault((FACTS[target.kind].title, result), []).extend(target.paths)
        else:
            findings |= {key: each for key, each in result.items() if each.path not in reported}
    notes = [
        f"The load test in {title} says nothing of {names(paths)}. {clip(' '.join(why.split()), 400)}"
        for (title, why), paths in untested.items()
    ]
    return replace(plan, findings=[*plan.findings, *findings.values()], notes=[*plan.notes, *notes])


def _is_wanted(plan: Plan, target: Target) -> bool:
    """A team's own agent may read files of the shared formats, with no program in sight."""
    is_own = target.plugin or any(f"{FACTS[target.kind].folder}/" in path for path in target.paths)
    return bool(is_own) or any(suite.config.agent.type in PROGRAMS for suite in plan.suites)


class _Tester:
    def __init__(self, plan: Plan, session: Session) -> None:
        self._plan, self._session = plan, session
        self._workspaces: dict[object, WorkspacePool] = {}
        self._unavailable: dict[str, str] = {}

    def test(self, target: Target) -> _Findings | str:
        """The findings, or why it was not tested."""
        try:
            return self._unavailable.get(target.kind) or self._confirmed(target)
        except FatalError as error:
            self._unavailable[target.kind] = why = f"{error.cause} {error.fix or ''}"
            return why
        except TrialError as error:
            return str(error)

    def _confirmed(self, target: Target) -> _Findings:
        if not (agreed := self._one_round(target)):
            return {}
        for _ in range(_ROUNDS - 1):
            agreed = {key: each for key, each in self._one_round(target).items() if key in agreed}
            if not agreed:
                raise TrialError("It failed in some trials, and not in others.")
        return agreed

    def _one_round(self, target: Target) -> _Findings:
        """Raises TrialError if the trials say nothing of the change."""
        sides, head = self._plan.sides, self._trial(target, 1)
        # Most skills load whole, and base then has nothing to add.
        needs_base = not target.head or any(new_faults(target, sides, None, head))
        faults = list(new_faults(target, sides, self._trial(target, 0), head)) if needs_base else []
        if head.gave_up and not faults:
            raise TrialError(f"It does not load on base either. {head.gave_up}")
        if needs_base and target.base and not faults and _has_no_text(sides, target.paths[0], head):
            raise TrialError("Its text reached the model on neither side.")
        if faults and all(fault.is_lack for fault in faults):
            raise TrialError(f"It needs something that this machine lacks. {faults[0].finding.message}")
        return {(each.kind, each.path): each for each, is_lack in faults[::-1] if not is_lack}

    def _trial(self, target: Target, side: int) -> Transcript:
        """`gave_up` says why the load was aborted. Where base lacks the file, it only starts."""
        session, tree, suites = self._session, self._plan.sides[side], self._plan.suites
        suite = next((each for each in suites if each.config.agent.type == target.kind), suites[0])
        definition = target.head if side else target.base
        plugin = folder_to_name(tree, definition.path) if definition else target.plugin
        plugins = usable_plugins(tree, (plugin,)) if plugin and target.plugin else None
        if plugins and all(each.manifest.get("dependencies") for each in plugins):
            raise TrialError("Its plugin depends on others, and is tested by itself.")
        project = Project(tree, self._settings(target.kind, suite, side, plugin if plugins else None))
        words, calls = _script(target.kind, definition, tree)
        case = Case.model_construct(id="load", input=[Message(role="user", content=words)], steps=[])
        case = case.with_defaults(suite.config.defaults)
        if folder := case.folders.get("workspace"):
            project = in_fixture(folder, tree, project.agent, suite.config.paths)
        agent = project.agent.build(project.tree, session)
        pool = WorkspacePool(project.tree, session, lambda workspace: None)
        pool = self._workspaces.setdefault((side, folder and (target.kind, target.plugin)), pool)
        steps = Steps([Step(tool=tool, args=args) for tool, args in calls], case.fakes, True)
        requests: list[ModelCall] = []

        def model(call: Call, send: Send) -> Answer:
            if call.route.api:
                requests.append(ModelCall(call.request.model, sent=call.content))
            return without_a_model(steps, _REPLY)(call, send)

        with (
            pool.acquire() as workspace,
            TrialWorld(case, suite, project, workspace).opened(session) as world,
        ):
            timeout_s = min(_TIMEOUT_S, suite.config.timeout_s)
            task = Task(case.input, [], timeout_s, workspace, case.files, stand_in=model)
            try:
                done = world.around(agent.conversation())(task)
            except TimedOut:
                raise
            except TrialError as error:
                return Transcript(gave_up=session.secrets.mask(str(error)))
            if not (requests or done.aborted_load or (done.failed_hooks and not definition)):
                raise TrialError("The program sent no request to the gate.")
            problem = steps.problem(done) if definition and calls else None
            why = done.aborted_load or (problem and re.sub(r"^Step 1 [^.]*\. ", "", problem))
            if problem and not done.seen_calls:
                raise TrialError("The program does not offer the tool that loads it.")
            why = relative(why, str(workspace.folder))
            done = with_sent_parts(replace(done, events=tuple(requests)), session.scratch, workspace.root)
        return session.secrets.mask_all(replace(done, gave_up=why))

    def _settings(self, kind: str, suite: EffectiveSuite, side: int, plugin: str | None) -> ProgramSettings:
        """With no way to sign in, so that every call comes to the gateway."""
        usual = PROGRAMS[kind].model_validate({"type": kind})
        named = (each for each in (suite.agents[side], suite.config.agent) if isinstance(each, type(usual)))
        settings, program = next(named, usual), usual.program
        installs = any(each.config.agent.installs_a_program() for each in self._plan.suites)
        is_there = is_installed(program.package, program.command, usual.version)
        if settings is usual and not (installs or is_there):
            raise FatalError("It is not installed.", fix=f"A suite with `type: {kind}` would install it.")
        signing_in = {*usual.key_names, *usual.secret_names(), *program.header_variables, settings.key_name}
        update = {"api_key_env": _UNSET, "env": [name for name in settings.env if name not in signing_in]}
        if program.has_plugins:
            update["plugins"] = [plugin] if plugin else []
        return settings.model_copy(update=update)


def _has_no_text(sides: Sides, path: str, head: Transcript) -> bool:
    return bool(kept_lines(sides, path, None)) and not kept_lines(sides, path, head)


def _script(kind: str, definition: Definition | None, tree: Tree) -> tuple[str, Sequence[facts.Call]]:
    """What the user says, and what the model then calls."""
    program = FACTS[kind]
    if not definition:
        return _START, program.hooks.triggers if program.hooks else ()
    header = split_skill(tree.text(definition.path) or "")[0]
    name, call = _name(definition, str(header.get("name") or "")), program.load_calls.get(definition.kind)
    if call and (definition.kind == "subagent" or not program.loading.hides(header)):
        return _START, [call(name)]
    return program.asking_for(name, definition.path, tree), ()


def _name(definition: Definition, own: str) -> str:
    if definition.kind == "subagent" and definition.in_plugin:
        return definition.prefix + re.sub(
            r"[^:]*$", lambda last: own or last[0], definition.default_name, count=1
        )
    by_path = definition.kind == "command" or (
        definition.kind == "skill" and definition.loading.calls_by_folder
    )
    return definition.prefix + (definition.default_name if by_path or not own else own)
