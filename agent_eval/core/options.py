"""What the command line or the action asks of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from agent_eval.core import limits
from agent_eval.core.errors import FatalError

DEFAULT_CONFIG = "agent-eval.yml"


class Progress(Protocol):
    def __call__(self, done: int, total: int, waiting: str | None = None) -> None:
        """`waiting` says what the run waits for: "" once that is over, and None if it has not changed."""


class Acceptance(NamedTuple):
    token: str
    by: str
    by_author: bool = False
    """By the pull request's own author, which counts only where `self_accept` allows it."""


class RunningJob(NamedTuple):
    workflow: str
    """Its path, or else its name."""
    job: str


class ShardNumber(NamedTuple):
    """Which shard this is, counted from 1."""

    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> "ShardNumber":
        parts = [part.strip() for part in text.split("/")]
        if len(parts) == 2 and all(part.isdecimal() and len(part) < 9 for part in parts):
            shard = cls(*map(int, parts))
            if 1 <= shard.number <= shard.of <= limits.SHARDS:
                return shard
        fix = f"Write I/N, such as 1/4, with I from 1 to N and N at most {limits.SHARDS}."
        raise FatalError(f"`{text}` is not a shard.", fix=fix)


@dataclass(frozen=True)
class Options:
    config: str = DEFAULT_CONFIG
    """Relative to the repository's root."""
    run_all: bool = False
    plan_only: bool = False
    working_tree: bool = False
    """Head is the working tree, on top of its commit."""
    acceptances: Callable[[], Sequence[Acceptance]] = tuple
    """Called at most once, and only if some finding can be accepted."""
    intent: Callable[[str, str], str] | None = None
    """What the change from one commit to another says that it does. None for its commit messages."""
    earlier_records: Callable[[], Sequence[str]] | None = None
    """What earlier runs on this commit left, newest first. Called only if cases are to run."""
    refusal: FatalError | None = None
    """Set where head's code must not run. The run ends with it if behaviour or a rule changed."""
    unreviewed: bool = False
    """Head is a fork's, and there is no key. A change to untested files alone then runs no trial."""
    running: RunningJob | None = None
    root: Path = Path()
    """The folder that the repository's paths start from."""
    cache: Path | None = None
    remember: bool = False
    """Nothing is judged: head is on the default branch, and is run to fill the cache's memory."""
    merged_acceptances: Callable[[Sequence[str]], Sequence[Acceptance]] | None = None
    """With `remember`: those of the pull requests that brought these commits. None for `acceptances`."""
    on_default_branch: Callable[[str], bool] | None = None
    """Fetches a commit if need be, and says whether that branch has it. None for a local checkout."""
    warn: Callable[[str], None] = lambda text: None
    """For what must be said before the trials start."""
    shard: ShardNumber | None = None
    merge: Sequence[Path] = ()
    """The shards' reports, or folders that hold them."""
    only_cases: Sequence[str] = ()
    """With `only_tags`, narrows a local run. The action never sets them."""
    only_tags: Sequence[str] = ()
    settings: Sequence[str] = ()
    """Each is `KEY=VALUE`, for head. With these or `without`, both sides are made from head's files."""
    without: Sequence[str] = ()
    """The skills that base does not have."""

    @property
    def may_run_head(self) -> bool:
        """Whether anything may start head's code. A fork's runs only where it can reach no secret."""
        return not self.plan_only and not self.refusal

    @property
    def narrowed(self) -> bool:
        return bool(self.only_cases or self.only_tags)

    @property
    def mode(self) -> Literal["run", "plan", "shard", "remember", "compare"]:
        if self.settings or self.without:
            return "compare"
        if self.remember:
            return "remember"
        if self.plan_only:
            return "plan"
        return "shard" if self.shard else "run"
