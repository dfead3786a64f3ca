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
from agent_eval.config.cases import Case
from agent_eval.config.key_holders import redirected_key
from agent_eval.config.loading import LoadedSuite, Rules
from agent_eval.config.policies import Policy, Resolution
from agent_eval.config.settings import SuiteConfig
from agent_eval.config.suites import EffectiveCase
from agent_eval.config.world import Folder, as_written
from agent_eval.core.finding import Finding
from agent_eval.core.gates import Gates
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
    "files": policies.same_files,
    "checks": policies.checks,
}
_SUITE: dict[str, Policy] = {
    "cases": policies.keep_base,  # The cases themselves are compared.
    "defaults": policies.keep_base,  # For probes. Each case is compared with what it inherits.
    "blame": policies.keep_base,
    "concurrency": policies.keep_base,
    "judge": policies.may_be_added,
    "guards": policies.only_additions,
    "trials": policies.minimum,
    "probes": policies.minimum,
    "timeout_s": policies.maximum,
    "max_spend_usd": policies.maximum,
}

# These change how much a case counts, or when it runs. An edit of any other key makes it a new test.
_NOT_THE_TEST = {"description", "tags", "critical", "known_failing", "skill", "paths", "trials", "weight"}
_CASE_FIX = "If the new version is right, accept this. Until then, base's version applies too."
_FIX = "Base's version applies until this is accepted."


class RulesComparison:
    """Collects the findings about what head would weaken."""

    def __init__(self, sides: Sides, base: Rules, head: Rules) -> None:
        self.findings: dict[str, Finding] = {}
        """By their JSON, as many suites or cases may give the same one."""
        self.names = list({*sides.base.names, *sides.head.names})
        self.head, self._sides = head, sides
        self._base_configs = [suite.config for suite in base.suites.values()]
        self._compared_folders: set[str] = set()

    def takes_key(self, head: LoadedSuite, section: str) -> bool:
        """Whether this new `agent` or `judge` has to wait, as it would take a key from the gateway."""
        settings = getattr(head.config, section)
        if name := redirected_key(settings, self._base_configs):
            what, line = f"where `{name}` goes, with a new `{section}`", self.head.line(head.name, section)
            self.weaken(what, None, _without_header_values(section, settings), suite=head.name, line=line)
        return bool(name)

    def new_suite(self, head: LoadedSuite) -> SuiteConfig:
        """It applies at once, but cannot exempt files that base does not."""
        exempt = {}
        for key in ("ignore", "untested"):
            wanted = getattr(head.config, key)
            known = [getattr(config, key) for config in self._base_configs]
            if not any(policies.includes(patterns, wanted, self.names) for patterns in known):
                exempt[key] = known[0]
                line = self.head.line(head.name, key)
                self.weaken(f"`{key}`", known[0], wanted, suite=head.name, line=line)
        return head.config.model_copy(update=exempt)

    def compare_folder(self, key: str, before: Folder, after: Folder) -> None:
        if before not in self._compared_folders:
            self._compared_folders.add(before)
            old, new = before.stored, after.stored
            for path in sorted(path for path in old | new if old.get(path) != new.get(path)):
                self.weaken_file(path, f"which is in a case's `{key}`", kind="case-changed")

    def weaken_file(self, path: str, why: str, kind: str) -> None:
        before, after = (tree.text(path) for tree in self._sides)
        self.weaken(f"`{path}`, {why}", before, after, kind=kind, path=path)

    def weaken(self, what: str, before: Any, after: Any, kind: str = "rule-changed", **place: Any) -> None:
        """`place` has the finding's `suite`, `case`, `line` and, unless it is the config, its `path`."""
        if isinstance(before, list) and isinstance(after, list):
            before, after = _differing(before, after)
        place.setdefault("path", self.head.path)
        finding = Finding(
            gate="rules",
            kind=kind,
            fix=_CASE_FIX if "case" in place and after is not None else _FIX,
            message=f"This change {'removes' if after is None else 'alters'} {what}.",
            before=_shown(before),
            after=_shown(after),
            acceptable=True,
            **place,
        )
        self.findings[finding.model_dump_json()] = finding


class SuiteComparison:
    """Of a suite that base has. Each method returns what applies, and tells `rules` what is weakened."""

    def __init__(self, rules: RulesComparison, base: LoadedSuite, head: LoadedSuite) -> None:
        self._rules, self._base, self._head = rules, base, head
        self._weaken = partial(rules.weaken, suite=base.name)
        self._line = partial(rules.head.line, head.name)

    def config(self) -> SuiteConfig:
        table: dict[str, Policy] = _SUITE | {
            "paths": partial(policies.may_grow, self._rules.names),
            "ignore": partial(policies.may_shrink, self._rules.names),
            "untested": partial(policies.may_shrink, self._rules.names),
            "graders": partial(policies.graders, self._rules.names),
            "agent": self._agent,
            "gates": self._gates,
        }
        return _combine(self._base.config, self._head.config, table, partial(self._weaken_key, []))

    def _agent(self, before: AgentSettings, after: AgentSettings) -> Resolution:
        if before.type != after.type:
            return Resolution(before, True)
        agent = _combine(before, after, _AGENT | {"tools": self._tools}, partial(self._weaken_key, ["agent"]))
        return Resolution(repriced(before, agent), False)

    def _gates(self, before: Gates, after: Gates) -> Resolution:
        return Resolution(_combine(before, after, _GATES, partial(self._weaken_key, ["gates"])), False)

    def _weaken_key(self, section: list[str], key: str, before: Any, after: Any) -> None:
        before, after = (_without_header_values(key, value) for value in (before, after))
        kind = "judge-changed" if key == "judge" and after is not None else "rule-changed"
        keys = [*section, key]
        self._weaken(f"`{'.'.join(keys)}`", before, after, kind=kind, line=self._line(*keys))

    def _tools(self, before: list[DeclaredTool], after: list[DeclaredTool]) -> Resolution:
        """What a tool is called and how it is described is the agent. What it answers is the test."""
        earlier, tools = predecessors(before, after), []
        for index, tool in enumerate(after):
            old = earlier.get(tool.name, tool)
            renamed = "" if old.name == tool.name else f", which replaces `{old.name}`"
            for key, value in old.results.items():
                if meaning(value) != meaning(tool.results[key]):
                    what = f"`{key}` of the tool `{tool.name}`{renamed}"
                    line = self._line("agent", "tools", index, key)
                    self._weaken(what, value, tool.results[key], line=line)
            tools.append(tool.model_copy(update=old.results))
        return Resolution(tools, False)

    def cases(self) -> list[EffectiveCase]:
        base, head = self._base, self._head
        kept, edited = [], []
        for name, before in base.cases.items():
            if after := head.cases.get(name):
                kept.append(self._case(before.case, after.case))
                if _is_edited(name, base, head):
                    # It runs beside base's version, so that its result is known before anyone accepts.
                    label = f"{name} (edited)"
                    while label in base.cases or label in head.cases:
                        label += "*"
                    edited.append(after.case.model_copy(update={"id": label}))
            else:
                what = f"the case `{name}`"
                self._weaken(what, before.case, None, kind="case-changed", case=name, path=before.path)
                kept.append(EffectiveCase(before.case))
        new = (placed.case for name, placed in head.cases.items() if name not in base.cases)
        return kept + [EffectiveCase(case, added=True) for case in (*edited, *new)]

    def _case(self, before: Case, after: Case) -> EffectiveCase:
        if before is after:
            return EffectiveCase(before)
        for key, folder in before.folders.items():
            if folder == after.folders.get(key):
                self._rules.compare_folder(key, folder, after.folders[key])
        table = _CASE | {"trials": self._trials}
        case = _combine(before, after, table, partial(self._weaken_case, before.id))
        # A case that loses `known_failing` counts as added.
        is_enabled_again = bool(before.known_failing and not case.known_failing)
        return EffectiveCase(case, added=is_enabled_again, added_checks=len(case.checks) - len(before.checks))

    def _trials(self, before: int | None, after: int | None) -> Resolution:
        if before is None and after is None:
            return Resolution(None, False)
        return policies.minimum(before or self._base.config.trials, after or self._head.config.trials)

    def _weaken_case(self, name: str, key: str, old: Any, new: Any) -> None:
        base, head = self._base, self._head
        old, new, placed = as_written(old), as_written(new), head.cases[name]
        is_own = key in base.cases[name].own_keys | placed.own_keys
        if key == "fakes" and old.names and new.names and _has_same_own_fakes(name, base, head):
            is_own, old, new = False, base.config.defaults.fakes, head.config.defaults.fakes
        if is_own:
            what = f"`{key}` of the case `{name}`"
            self._weaken(what, old, new, kind="case-changed", case=name, path=placed.path, line=placed.line)
        else:
            # The same finding for every case that inherits it, so it is shown once.
            self._weaken(f"`defaults.{key}`", old, new, kind="case-changed", line=self._line("defaults", key))


def as_written_on_head(name: str, base: LoadedSuite, head: LoadedSuite) -> EffectiveCase:
    """Once its edits are accepted, a case is held to the standard of an added one."""
    before, case = base.cases.get(name), head.cases[name].case
    if not before or _is_edited(name, base, head) or (before.case.known_failing and not case.known_failing):
        return EffectiveCase(case, added=True)
    if case is before.case:
        return EffectiveCase(case)
    checks = policies.only_additions(before.case.checks, case.checks).effective
    added_checks = len(checks) - len(before.case.checks)
    return EffectiveCase(case.model_copy(update={"checks": checks}), added_checks=added_checks)


def _is_edited(name: str, base: LoadedSuite, head: LoadedSuite) -> bool:
    """Whether it asks or expects something else. What every case inherits, and added checks, do not count."""
    before, after = base.cases[name], head.cases[name]
    old, new = before.case, after.case
    if old is new:
        return False
    own = before.own_keys | after.own_keys
    if _has_same_own_fakes(name, base, head):
        own.discard("fakes")
    for key in own - _NOT_THE_TEST:
        if _CASE.get(key, policies.fixed)(getattr(old, key), getattr(new, key)).weakened:
            return True
    folders = ((folder, new.folders.get(key)) for key, folder in old.folders.items() if key in own)
    return any(other and folder.stored != other.stored for folder, other in folders)


def _has_same_own_fakes(name: str, base: LoadedSuite, head: LoadedSuite) -> bool:
    old, new = (suite.cases[name].case.fakes.without(suite.config.defaults.fakes) for suite in (base, head))
    return old == new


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


def _without_header_values(key: str, value: Any) -> Any:
    """Someone may have pasted a key there."""
    if key == "headers" and value:
        return dict.fromkeys(value, MASK)
    if isinstance(value, list):
        return [_without_header_values("", item) for item in value]
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: _without_header_values(name, each) for name, each in value})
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
