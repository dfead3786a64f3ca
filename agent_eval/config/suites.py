"""The rules that a run uses, whichever side each came from."""

from dataclasses import dataclass, field

from agent_eval.agents.agent import AgentSettings
from agent_eval.config.cases import Case
from agent_eval.config.settings import SuiteConfig
from agent_eval.repo.tree import Entry
from agent_eval.workspaces.edits import FileEdit


@dataclass(frozen=True)
class EffectiveCase:
    case: Case
    added: bool = False
    """Or edited. Head must then pass most of its trials."""
    added_checks: int = 0
    """How many of its checks, counted from the end, the pull request adds."""


@dataclass(frozen=True)
class EffectiveSuite:
    name: str | None
    config: SuiteConfig
    """Its `agent` is head's."""
    base_agent: AgentSettings
    cases: list[EffectiveCase]
    rule_files: set[str]
    """The config and the case files, of both sides."""
    case_files: set[str]
    scripts: dict[str, Entry | None] = field(default_factory=dict)
    old_scripts: set[str] = field(default_factory=set)
    """Those that base's guards and checks run. A change to one is a `rules` finding."""
    edited_tests: set[str] = field(default_factory=set)
    """The project's own tests and task files that the commands run and the change edits. They are no rules,
    and each side has its own."""
    added: bool = False
    other_edits: list[FileEdit] = field(default_factory=list)
    """The changed files that are neither behaviour nor scripts. No check may pass only because of them."""
    base_cases: dict[str, Case] = field(default_factory=dict)
    """By id, as base writes them."""

    @property
    def agents(self) -> tuple[AgentSettings, AgentSettings]:
        return self.base_agent, self.config.agent

    @property
    def secret_names(self) -> set[str]:
        judge = self.config.judge.secret_names() if self.config.judge else []
        return {*judge, *(name for agent in self.agents for name in agent.secret_names())}
