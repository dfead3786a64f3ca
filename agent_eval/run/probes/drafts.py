"""Has the judge draft cases, for probes and for `suggest`, and lets only harmless, valid ones through."""

import itertools
import json
import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import yaml

from agent_eval.agents.programs.claude_code_plugins import plugins_with
from agent_eval.checks.judge import Judge, json_in
from agent_eval.config.case_files import parse_cases
from agent_eval.config.cases import Case
from agent_eval.config.settings import SuiteConfig
from agent_eval.config.suites import EffectiveCase, EffectiveSuite
from agent_eval.core import text
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import as_list
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.skills import Skill
from agent_eval.run.probes.draft_requests import Request, Subject, requests_for
from agent_eval.run.probes.draft_worlds import as_data, world_for
from agent_eval.run.trials.suite_runner import SuiteRunner
from agent_eval.runtime.session import Session

# Nothing here runs code or touches the workspace. `files` is left out too: it could add a hook.
_KEYS = ("id", "description", "input", "replies", "expected", "checks", "trigger")
TEXT_CHECKS = ("exact_match", "contains", "not_contains", "starts_with", "one_of", "regex", "not_regex")
_ON_CALLS = ("tool_called", "tool_not_called", "tool_order", "tool_denied", "skill_used", "skill_not_used")
_CHECKS = (*TEXT_CHECKS, *_ON_CALLS, "rubric")
# Agent programs give these to a shell without asking their model.
_SHELL_ESCAPE = re.compile(r"\A\s*!|![`{]|```!")
# A draft fits into a block of the comment, so that it can be pasted from there.
_LONGEST_DRAFT, _LONGEST_ID, _EXAMPLES, _LONGEST_EXAMPLE, _QUOTED_CHARACTERS = 4_000, 60, 3, 1_000, 200

_log = logging.getLogger(__name__)


class Dropped(Exception):
    """Says why a draft is not used."""


class Said(NamedTuple):
    text: str
    problem: str | None = None
    """Why the reply is not whole."""


Ask = Callable[[Request], Said]


@dataclass(frozen=True)
class Draft:
    source: str
    """Its YAML. `case` is read from this, so that what is tried is what is offered."""
    case: Case
    rule: str | None
    """The words that it tests, if the judge quoted them correctly."""

    def runnable(self, suite: EffectiveSuite) -> EffectiveCase:
        return EffectiveCase(self.case.with_defaults(suite.config.defaults))

    def within(self, world: dict[str, Any]) -> "Draft":
        """`world` comes from a case that people wrote, with its folders' files."""
        source = _as_yaml(yaml.safe_load(self.source)[0] | as_data(world)) if world else self.source
        return Draft(source, self.case.model_copy(update=world), self.rule)

    def only_tests_the_trigger_of(self, skill: Skill | None) -> bool:
        own = [{name: [skill.name]} for name in ("skill_used", "skill_not_used")] if skill else []
        return all(
            check.model_dump(mode="json", exclude_defaults=True) in own for check in self.case.all_checks
        )


class Drafter:
    """Drafts for one suite. None repeats a case of the suite."""

    def __init__(self, suite_runner: SuiteRunner, ids: set[str], ask: Ask | None = None) -> None:
        """`ids` are taken, and gain those of the drafts."""
        suite, self._ids = suite_runner.suite, ids
        assert suite_runner.judge
        self._ask = ask or partial(ask_judge, suite_runner.judge, suite.config, suite_runner.session)
        # What a pull request adds must not steer the drafts that test it.
        self._cases = [each.case for each in suite.cases if not (each.added or each.added_checks)]
        self._defaults = suite.config.defaults
        self.dropped: list[tuple[str, str]] = []
        """Each draft's id, and why."""
        self.unreadable: list[str] = []
        """What the judge said in place of a draft."""

    def drafts(self, subject: Subject, most: int, earlier: Sequence[Draft] = ()) -> Iterator[Draft]:
        """One call for each draft, and one to spare: a small model loses its way in a list.
        Raises TrialError if the judge cannot be asked."""
        known = {meaning(case): case.id for case in (*self._cases, *(draft.case for draft in earlier))}
        world = world_for(subject, self._cases, self._defaults)
        inputs: list[str] = []
        seen: list[Any] = []
        for request in requests_for(subject, most, self._examples(subject.skill), inputs):
            for written in self._written(request):
                if written in seen:
                    continue
                seen.append(written)
                name = _free_id(written, self._ids)
                self._ids.add(name)
                try:
                    draft = _read_draft(written, name, subject, request.trigger)
                    if (first := known.setdefault(meaning(draft.case), name)) != name:
                        raise Dropped(f"It repeats {text.name(first)}.")
                except Dropped as why:
                    _log.debug("Draft %s is dropped: %s", name, why)
                    self.dropped.append((name, str(why)))
                    continue
                inputs.append(draft.case.input[-1].content)
                yield draft.within(world)
                if len(inputs) == most:
                    return

    def _examples(self, skill: Skill | None) -> list[Any]:
        cases = sorted(self._cases, key=lambda case: not (skill and skill.name in case.skill))
        shown = (meaning(case) for case in cases if _refused_check(case) is None)
        short = (json.loads(each) for each in shown if len(each) <= _LONGEST_EXAMPLE)
        return [
            {**each, "input": each["input"][-1]["content"]} for each in itertools.islice(short, _EXAMPLES)
        ]

    def _written(self, request: Request) -> list[Any]:
        """Without a schema, a model may wrap its case in a list, or write several."""
        said = self._ask(request)
        _log.debug("Drafted: %s", " ".join(said.text.split()))
        for value, _ in reversed(list(json_in(said.text))):
            found = value.get("cases", [value]) if isinstance(value, dict) else value
            if isinstance(found, list) and (value != found or any(isinstance(each, dict) for each in found)):
                return found
        self.unreadable.append(said.problem or f"It said: {text.clip(said.text, _QUOTED_CHARACTERS)}")
        return []


def ask_judge(judge: Judge, config: SuiteConfig, session: Session, request: Request) -> Said:
    reply = judge.ask(request.instructions, judge.as_data(request.data), config.timeout_s, request.schema)
    cut_short = "Its reply was cut short. Raise `max_tokens` in its `params`."
    problem = cut_short if reply.stop == "truncated" else reply.gave_up
    return Said(session.secrets.mask(reply.text), problem)


def meaning(case: Case) -> str:
    return case.model_dump_json(include={"input", "replies", "checks"}, exclude_defaults=True, by_alias=True)


def _free_id(written: Any, taken: Collection[str]) -> str:
    given = written.get("id") if isinstance(written, dict) else None
    stem = "-".join(re.findall(r"\w+", given.lower()))[:_LONGEST_ID] if isinstance(given, str) else ""
    stem = stem or "draft"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def _read_draft(written: Any, name: str, subject: Subject, asked_trigger: bool | None) -> Draft:
    """Raises Dropped."""
    if not isinstance(written, dict):
        raise Dropped("It is not a case.")
    if refused := [key for key in written if key not in (*_KEYS, "rule")]:
        raise Dropped(f"A draft may not have {text.names([text.clip(key, 40) for key in refused], 3)}.")
    data = {key: written[key] for key in _KEYS if written.get(key) not in (None, "", [])} | {"id": name}
    trigger = data.pop("trigger", None if "checks" in data or "expected" in data else asked_trigger)
    checks = as_list(data.pop("checks", []))
    if subject.skill and isinstance(trigger, bool):
        loads = {"skill_used" if trigger else "skill_not_used": subject.skill.name}
        plugins = plugins_with(subject.versions[0], subject.skill.path)
        checks = [{**loads, "plugin": plugins} if plugins else loads, *checks]
    added = {"checks": checks, "skill": subject.skill and subject.skill.name, "critical": subject.critical}
    try:
        source = _as_yaml({"id": name} | data | {key: value for key, value in added.items() if value})
        if len(source) > _LONGEST_DRAFT:
            raise Dropped(f"It is longer than {_LONGEST_DRAFT:,} characters.")
        [placed] = parse_cases(read_yaml(name, source))
    except RecursionError:
        raise Dropped("It is nested too deeply.") from None
    except FatalError as problem:
        raise Dropped(f"It is not valid. {problem.cause.removeprefix(f'Case `{name}`: ')}") from None
    if check := _refused_check(placed.case):
        raise Dropped(f"A draft may not have a `{check}` check.")
    said = [
        *(message.content for message in placed.case.input),
        *(reply.say for reply in placed.case.replies),
    ]
    if any(map(_SHELL_ESCAPE.search, said)):
        raise Dropped("Its input has a `!` command, which an agent program would run.")
    rule = written["rule"].strip() if isinstance(written.get("rule"), str) else ""
    is_quoted = rule and " ".join(rule.split()) in " ".join(subject.text.split())
    return Draft(source, placed.case, rule if is_quoted else None)


def _refused_check(case: Case) -> str | None:
    return next((check.name() for check in case.all_checks if check.name() not in _CHECKS), None)


def _as_yaml(case: dict[str, Any]) -> str:
    """If it holds a character that a reviewer could not see, all but ASCII is escaped."""
    flat = json.dumps(case, ensure_ascii=False)
    return yaml.safe_dump([case], sort_keys=False, allow_unicode=text.visible(flat) == flat, width=110)
