"""Base's rules against head's, by meaning: what applies at once, and what weakens."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agent_eval.agents.agent import AgentSettings
from agent_eval.agents.chat_tools import DeclaredTool, predecessors
from agent_eval.config import policies
from agent_eval.config.case_files import LocatedCase
from agent_eval.config.cases import Case
from agent_eval.config.key_holders import redirected_key
from agent_eval.config.loading import LoadedSuite, Rules
from agent_eval.config.policies import Policy, Resolution
from agent_eval.config.settings import SuiteConfig
from agent_eval.config.suites import EffectiveCase
from agent_eval.config.world import Folder, as_written
from agent_eval.core.finding import Finding
from agent_eval.core.keys import meaning
from agent_eval.core.masking import MASK
from agent_eval.models.prices import carried_over
from agent_eval.repo.tree import Sides

Model = TypeVar("Model", bound=BaseModel)
Weakened = Callable[[str, Any, Any], None]

# A key that none of these tables names is a rule: any change to it is a finding.
_GATES: dict[str, Policy] = {
    "min_score": policies.minimum,
    "min_critical_pass_rate": policies.minimum,
    "min_score_gain": policies.minimum,
    "max_score_drop": policies.maximum,
    "max_cost_increase": policies.maximum,
    "max_latency_increase": policies.maximum,
    "max_cost_usd": policies.maximum,
    "max_latency_ms": policies.maximum,
}
_WHAT_THE_AGENT_IS = ("model", "params", "instructions", "skills", "plugins", "version", "max_turns")
_AGENT: dict[str, Policy] = {
    **dict.fromkeys(_WHAT_THE_AGENT_IS, policies.use_head),
    "env": policies.same_members,
    "instances": policies.keep_base,
}
_CASE: dict[str, Policy] = {
    "description": policies.keep_base,
    "tags": policies.keep_base,
    "critical": policies.minimum,
    "known_failing": policies.may_be_removed,
    "skill": policies.ties,
    "paths": policies.ties,
    "files": lambda base, head: Resolution(base, meaning(as_written(base)) != meaning(as_written(head))),
}
_SUITE: dict[str, Policy] = {
    "cases": policies.keep_base,  # The cases themselves are compared.
    "defaults": policies.keep_base,  # For probes. Each case is compared with what it inherits.
    "blame": policies.keep_base,
    "concurrency": policies.keep_base,
    "judge": policies.may_be_added,
    "trials": policies.minimum,
    "probes": policies.minimum,
    "timeout_s": policies.maximum,
    "max_spend_usd": policies.maximum,
}

# These change how much a case counts, or when it runs. An edit of any other key makes it a new test.
_NOT_THE_TEST = {"description", "tags", "critical", "known_failing", "skill", "paths", "trials", "weight"}
_CASE_FIX = "If the new version is right, accept this. Until then, base's version applies too."


class RulesComparison:
    """Each method returns what applies, and adds to `findings` what head would weaken."""

    def __init__(self, sides: Sides, base: Rules, head: Rules) -> None:
        self.findings: list[Finding] = []
        self._sides, self._head = sides, head
        self._base_configs = [suite.config for suite in base.suites.values()]
        self._compared_folders: set[str] = set()
        self._names = list({*sides.base.names, *sides.head.names})

    def config(self, base: LoadedSuite, head: LoadedSuite) -> SuiteConfig:
        def weakened(*section: str) -> Weakened:
            def note(key: str, before: Any, after: Any) -> None:
                line = self._head.line(head.name, *section, key)
                before, after = (_without_header_values(key, value) for value in (before, after))
                what = f"`{'.'.join([*section, key])}`"
                kind = "judge-changed" if key == "judge" and after is not None else "rule-changed"
                self.weaken(what, before, after, base.name, self._head.path, line, kind=kind)

            return note

        def agent(before: AgentSettings, after: AgentSettings) -> Resolution:
            if before.type != after.type:
                return Resolution(before, True)
            table = _AGENT | {"tools": partial(self._tools, base, head)}
            return Resolution(repriced(before, _combine(before, after, table, weakened("agent"))), False)

        table: dict[str, Policy] = _SUITE | {
            "paths": policies.may_grow(self._names),
            "ignore": policies.may_shrink(self._names),
            "untested": policies.may_shrink(self._names),
            "guards": _only_additions,
            "graders": policies.graders(self._names),
            "agent": agent,
            "gates": lambda before, after: Resolution(
                _combine(before, after, _GATES, weakened("gates")), False
            ),
        }
        return _combine(base.config, head.config, table, weakened())

    def takes_key(self, head: LoadedSuite, section: str) -> bool:
        """Whether this new `agent` or `judge` has to wait, as it would take a key from the gateway."""
        settings = getattr(head.config, section)
        if name := redirected_key(settings, self._base_configs):
            what, line = f"where `{name}` goes, with a new `{section}`", self._head.line(head.name, section)
            after = _without_header_values(section, settings)
            self.weaken(what, None, after, head.name, self._head.path, line)
        return bool(name)

    def new_suite(self, head: LoadedSuite, base: Rules) -> SuiteConfig:
        """It applies at once, but cannot exempt files that base does not."""
        exempt = {}
        for key in ("ignore", "untested"):
            wanted = getattr(head.config, key)
            known = [getattr(suite.config, key) for suite in base.suites.values()]
            if not any(policies.includes(patterns, wanted, self._names) for patterns in known):
                exempt[key] = known[0]
                line = self._head.line(head.name, key)
                self.weaken(f"`{key}`", known[0], wanted, head.name, self._head.path, line)
        return head.config.model_copy(update=exempt)

    def cases(self, base: LoadedSuite, head: LoadedSuite) -> list[EffectiveCase]:
        kept, edited = [], []
        for name, before in base.cases.items():
            if after := head.cases.get(name):
                kept.append(self._case(base, head, before, after))
                if _is_edited(name, base, head):
                    # It runs beside base's version, so that its result is known before anyone accepts.
                    label = f"{name} (edited)"
                    while label in base.cases or label in head.cases:
                        label += "*"
                    edited.append(after.case.model_copy(update={"id": label}))
            else:
                self.weaken(f"the case `{name}`", before.case, None, base.name, before.path, None, case=name)
                kept.append(EffectiveCase(before.case))
        new = (placed.case for name, placed in head.cases.items() if name not in base.cases)
        return kept + [EffectiveCase(case, added=True) for case in (*edited, *new)]

    def weaken(
        self,
        what: str,
        before: Any,
        after: Any,
        suite: str | None,
        path: str,
        line: int | None,
        case: str | None = None,
        kind: str = "rule-changed",
    ) -> None:
        if isinstance(before, list) and isinstance(after, list):
            before, after = _differing(before, after)
        self.findings.append(
            Finding(
                gate="rules",
                kind="case-changed" if case else kind,
                fix=_CASE_FIX if case and after is not None else None,
                message=f"This change {'removes' if after is None else 'alters'} {what}.",
                suite=suite,
                case=case,
                path=path,
                line=line,
                before=_shown(before),
                after=_shown(after),
                acceptable=True,
            )
        )

    def _tools(self, base: LoadedSuite, head: LoadedSuite, before: list[Any], after: list[Any]) -> Resolution:
        """What a tool is called and how it is described is the agent. What it answers is the test."""
        if not all(isinstance(tool, DeclaredTool) for tool in (*before, *after)):
            return Resolution(after, False)
        earlier, tools = predecessors(before, after), []
        for index, tool in enumerate(after):
            old = earlier.get(tool.name, tool)
            renamed = "" if old.name == tool.name else f", which replaces `{old.name}`"
            for key, value in old.results.items():
                if meaning(value) != meaning(tool.results[key]):
                    line = self._head.line(head.name, "agent", "tools", index, key)
                    what = f"`{key}` of the tool `{tool.name}`{renamed}"
                    self.weaken(what, value, tool.results[key], base.name, self._head.path, line)
            tools.append(tool.model_copy(update=old.results))
        return Resolution(tools, False)

    def _case(
        self, base: LoadedSuite, head: LoadedSuite, placed: LocatedCase, after: LocatedCase
    ) -> EffectiveCase:
        before = placed.case

        def weakened(key: str, old: Any, new: Any) -> None:
            old, new = as_written(old), as_written(new)
            is_own = any(key in each.case.model_fields_set - each.inherited for each in (placed, after))
            defaults = base.config.defaults.fakes, head.config.defaults.fakes
            if (
                key == "fakes"
                and old.names
                and new.names
                and old.without(defaults[0]) == new.without(defaults[1])
            ):
                is_own, (old, new) = False, defaults
            if is_own:
                what = f"`{key}` of the case `{before.id}`"
                self.weaken(what, old, new, base.name, after.path, after.line, case=before.id)
            else:
                # The same finding for every case that inherits it, so it is shown once.
                line = self._head.line(head.name, "defaults", key)
                self.weaken(
                    f"`defaults.{key}`", old, new, base.name, self._head.path, line, kind="case-changed"
                )

        def trials(old: int | None, new: int | None) -> Resolution:
            least, wanted = old or base.config.trials, new or head.config.trials
            both_inherit = old is None and new is None
            return Resolution(
                old if both_inherit else max(least, wanted), not both_inherit and wanted < least
            )

        def checks(old: list[Any], new: list[Any]) -> Resolution:
            # An edited check beside its old self is one that no answer could pass.
            resolution = _only_additions(old, new)
            return Resolution(old, True) if resolution.weakened else resolution

        if before is after.case:
            return EffectiveCase(before)
        for key, folder in before.folders.items():
            if folder == after.case.folders.get(key) and folder not in self._compared_folders:
                self._folder(key, folder, after.case.folders[key])
        case = _combine(before, after.case, _CASE | {"checks": checks, "trials": trials}, weakened)
        # A case that loses `known_failing` counts as added.
        is_enabled_again = bool(before.known_failing and not case.known_failing)
        return EffectiveCase(case, added=is_enabled_again, added_checks=len(case.checks) - len(before.checks))

    def _folder(self, key: str, before: Folder, after: Folder) -> None:
        self._compared_folders.add(before)
        old, new = before.stored, after.stored
        for path in sorted(path for path in old | new if old.get(path) != new.get(path)):
            texts = (tree.text(path) for tree in self._sides)
            what = f"`{path}`, which is in a case's `{key}`"
            self.weaken(what, next(texts), next(texts), None, path, None, kind="case-changed")


def as_written_on_head(name: str, base: LoadedSuite, head: LoadedSuite) -> EffectiveCase:
    """Once its edits are accepted, a case is held to the standard of an added one."""
    before, case = base.cases.get(name), head.cases[name].case
    if not before or _is_edited(name, base, head) or (before.case.known_failing and not case.known_failing):
        return EffectiveCase(case, added=True)
    if case is before.case:
        return EffectiveCase(case)
    checks = _only_additions(before.case.checks, case.checks).effective
    added_checks = len(checks) - len(before.case.checks)
    return EffectiveCase(case.model_copy(update={"checks": checks}), added_checks=added_checks)


def _is_edited(name: str, base: LoadedSuite, head: LoadedSuite) -> bool:
    """Whether it asks or expects something else. What every case inherits, and added checks, do not count."""
    before, after = base.cases[name], head.cases[name]
    old, new = before.case, after.case
    if old is new:
        return False
    own = (old.model_fields_set - before.inherited) | (new.model_fields_set - after.inherited)
    if old.fakes.without(base.config.defaults.fakes) == new.fakes.without(head.config.defaults.fakes):
        own.discard("fakes")
    for key in own - _NOT_THE_TEST:
        policy = _only_additions if key == "checks" else _CASE.get(key, policies.fixed)
        if policy(getattr(old, key), getattr(new, key)).weakened:
            return True
    folders = ((folder, new.folders.get(key)) for key, folder in old.folders.items() if key in own)
    return any(other and folder.stored != other.stored for folder, other in folders)


def _combine(base: Model, head: Model, table: Mapping[str, Policy], weakened: Weakened) -> Model:
    update = {}
    for key in type(base).model_fields:
        before, after = getattr(base, key), getattr(head, key)
        resolution = table.get(key, policies.fixed)(before, after)
        if resolution.weakened:
            weakened(key, before, after)
        if key in head.model_fields_set or resolution.effective != before:
            update[key] = resolution.effective
    return base.model_copy(update=update)


def _only_additions(base: list[Any], head: list[Any]) -> Resolution:
    before, after = set(map(meaning, base)), set(map(meaning, head))
    return Resolution(base + [item for item in head if meaning(item) not in before], not before <= after)


def _without_header_values(key: str, value: Any) -> Any:
    """Someone may have pasted a key there."""
    if key == "headers" and value:
        return dict.fromkeys(value, MASK)
    if request := getattr(value, "request", None):
        value = value.model_copy(update={"request": _without_header_values("request", request)})
    if headers := getattr(value, "headers", None):
        return value.model_copy(update={"headers": dict.fromkeys(headers, MASK)})
    return value


def _differing(before: list[Any], after: list[Any]) -> tuple[list[Any], list[Any]]:
    """Long lists are shown without what they share."""
    shared = {*map(meaning, before)} & {*map(meaning, after)}
    if len(shared) <= 3 or len(shared) == len(before) == len(after):
        return before, after
    return (
        ["…", *(item for item in before if meaning(item) not in shared)],
        ["…", *(item for item in after if meaning(item) not in shared)],
    )


def _shown(value: Any) -> str | None:
    def plain(item: Any) -> Any:
        if isinstance(item, BaseModel):
            return item.model_dump(mode="json", exclude_defaults=True, by_alias=True)
        return list(map(plain, item)) if isinstance(item, list) else to_jsonable_python(item)

    if value is None or (isinstance(value, str) and "\n" in value):
        return value  # A file's text is compared line by line.
    if isinstance(value, Case):
        return yaml.safe_dump(plain(value), allow_unicode=True, sort_keys=False)
    return json.dumps(plain(value), ensure_ascii=False)


def repriced(base: AgentSettings, head: AgentSettings) -> AgentSettings:
    """`price` was written for base's model, and would hide a change to one that costs more."""
    old, new, price = getattr(base, "model", None), getattr(head, "model", None), getattr(head, "price", None)
    if not new or new == old or not price:
        return head
    return head.model_copy(update={"price": carried_over(price, old, new, getattr(head, "base_url", None))})
