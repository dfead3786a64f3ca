"""What the command line or the action asks of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent_eval.errors import Problem

DEFAULT_CONFIG = "agent-eval.yml"


@dataclass(frozen=True)
class Acceptance:
    token: str
    by: str
    by_author: bool = False
    """By the pull request's own author, which counts only where `self_accept` allows it."""


@dataclass(frozen=True)
class Options:
    config: str = DEFAULT_CONFIG
    """Relative to the repository's root."""
    run_all: bool = False
    plan_only: bool = False
    acceptances: Callable[[], Sequence[Acceptance]] = tuple
    """Called at most once, and only if some finding can be accepted."""
    refusal: Problem | None = None
    """Set where head's code must not run. The run ends with it if there is anything to evaluate."""
