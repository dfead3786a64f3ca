"""One side's rules: its config and every case that the config names."""

from typing import NamedTuple

from agent_eval.checks.code import code_checks
from agent_eval.checks.workspace import File
from agent_eval.config import plugin_evals
from agent_eval.config.case_files import is_self_contained, read_cases, read_rules_file
from agent_eval.config.cases import Case, LocatedCase
from agent_eval.config.folders import FolderReader
from agent_eval.config.settings import Config, SuiteConfig, parse_config
from agent_eval.config.world import World
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.models.thoughts import THOUGHT_TAGS
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.tree import Tree

_TEXT_KEYS = {"contains", "not_contains", "regex", "not_regex", "description", "result", "when", "defaults"}


class LoadedSuite(NamedTuple):
    name: str | None
    config: SuiteConfig
    cases: dict[str, LocatedCase]

    @property
    def case_files(self) -> set[str]:
        fixtures = {placed.fixtures for placed in self.cases.values()}
        return {placed.path for placed in self.cases.values()}.union(*fixtures)


class Rules(NamedTuple):
    tree: Tree
    config: Config
    suites: dict[str | None, LoadedSuite]

    @property
    def path(self) -> str:
        return self.config.document.path

    def line(self, suite: str | None, *keys: str | int) -> int:
        return self.config.document.line(self.config.location(suite, *keys))


class RulesLoader:
    """Parses each case file once, however many suites and sides hold it."""

    def __init__(self, config_path: str) -> None:
        self._config_path = config_path
        self._parsed: dict[tuple[str, bytes | Tree | None], list[LocatedCase]] = {}
        self._cases: dict[tuple[str | None, str], Case] = {}

    def load(self, tree: Tree) -> Rules | None:
        """None if that side has no config."""
        if self._config_path not in tree.entries and not tree.file(self._config_path):
            return None
        document = read_yaml(self._config_path, read_rules_file(tree, self._config_path))
        document.refuse_cut_text(lambda location: not _TEXT_KEYS.isdisjoint(location))
        config = parse_config(document)
        return Rules(tree, config, {name: self._suite(tree, config, name) for name in config.suites})

    def _suite(self, tree: Tree, config: Config, name: str | None) -> LoadedSuite:
        cases: dict[str, LocatedCase] = {}
        folders = FolderReader(tree, config, name)
        settings = folders.filled_config()
        for path in _case_files(tree, config, name):
            key = (path, read_rules_file(tree, path) if is_self_contained(path) else tree)
            if key not in self._parsed:
                self._parsed[key] = read_cases(tree, path)
            for written in self._parsed[key]:
                placed = self._shared(name, folders.filled(written.with_defaults(settings.defaults)))
                if (first := cases.setdefault(placed.case.id, placed)) is not placed:
                    cause = f"The id `{placed.case.id}` is already used at {first.path}:{first.line}."
                    raise placed.problem(cause, "Give each case its own.")
                _require_runnable(placed, settings, tree)
            if len(cases) > limits.CASES:
                cause = f"More than {limits.CASES:,} cases."
                raise FatalError(cause, fix="Split them into suites.", path=path)
        return LoadedSuite(name, settings, cases)

    def _shared(self, suite: str | None, placed: LocatedCase) -> LocatedCase:
        """A case that both sides have alike is one object, so it need not be compared key by key."""
        other = self._cases.setdefault((suite, placed.case.id), placed.case)
        is_a_copy = other is not placed.case and other.is_identical(placed.case)
        return placed._replace(case=other) if is_a_copy else placed


def _case_files(tree: Tree, config: Config, name: str | None) -> list[str]:
    patterns = Patterns(config.suites[name].cases)
    names = [path for path in tree.names if patterns.matching(path) and path != config.document.path]
    for index, pattern in enumerate(patterns.patterns):
        if not (pattern.negated and names) and not any(map(pattern.matches, names)):
            raise config.document.problem(
                (*config.location(name, "cases"), index),
                f"`{pattern.line}` finds no case file.",
                "Check the folder and the extension, and that git does not ignore the files.",
            )
    return sorted({tree.file(path) or path for path in plugin_evals.case_files(tree, names)})


def _require_runnable(placed: LocatedCase, settings: SuiteConfig, tree: Tree) -> None:
    """With this suite's agent and judge, and with the scripts that this side has."""
    case, agent = placed.case, settings.agent
    if not settings.judge and case.needs_judge:
        need = "a `user`, whom the judge's model plays" if case.user else "a `rubric`"
        cause = f"Case `{case.id}` has {need}, and the config has no `judge`."
        raise placed.problem(cause, settings.how_to_add_a_judge)
    if case.steps and agent.is_own_code and not agent.gateways():
        cause = f"Case `{case.id}` has `steps`, which only the gateway can give to your own agent."
        raise placed.problem(cause, "Set `api` for the agent.")
    if sum(not step.tool for step in case.steps) > len(case.replies):
        cause = f"Case `{case.id}` has a step without `tool`, which ends a turn, and no reply to follow it."
        raise placed.problem(cause, "Add one to `replies`.")
    if not agent.has_folder_per_trial:
        _require_no_workspace(placed, bool(agent.gateways()))
    if agent.declared_tools() is not None:
        _require_no_thought_tag(placed)
    for check in code_checks(case.all_checks):
        check.require_defined(tree, placed.problem)


def _require_no_thought_tag(placed: LocatedCase) -> None:
    for check in placed.case.all_checks:
        unwanted = (*getattr(check, "not_contains", ()), getattr(check, "not_regex", None))
        if tags := [tag for tag in THOUGHT_TAGS if tag in unwanted]:
            cause = f"`{tags[0]}` marks reasoning, which is removed from the answer, so it is never found."
            raise placed.problem(cause, "Remove it from the check.")


def _require_no_workspace(placed: LocatedCase, has_gateway: bool) -> None:
    """A server never sees a trial's folder, so a check on that folder would test nothing."""
    case = placed.case
    if case.fakes.tools and not has_gateway:
        cause = f"Case `{case.id}` has `fakes`, and only the gateway can fake an `http` agent's tools."
        raise placed.problem(cause, "Set `api` for the agent.")
    in_folder = {key: getattr(case, key) for key in World.model_fields} | {"fakes": case.fakes.commands}
    used = [f"`{key}`" for key, value in in_folder.items() if value]
    used += ["a `file` check" for check in case.all_checks if isinstance(check, File)]
    if used:
        cause = f"Case `{case.id}` has {used[0]}, but an `http` agent's server has one folder for all trials."
        fix = "Give the data as `vars`, or move the case to a suite with a `command` agent."
        raise placed.problem(cause, fix)
