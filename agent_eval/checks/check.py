"""What a check is, and what it gets to see."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from pydantic import PositiveFloat

from agent_eval.checks.questions import TrialJudge
from agent_eval.core.schema import Strict
from agent_eval.core.transcript import Message, Transcript
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session
from agent_eval.workspaces.edits import FileEdit
from agent_eval.workspaces.workspace import Workspace


@dataclass(frozen=True)
class CheckContext:
    transcript: Transcript
    workspace: Workspace | None
    session: Session
    timeout_s: float
    restore_scripts: Callable[[], None] = lambda: None
    """Puts the graders' scripts into the workspace as the rules have them, whatever the agent did."""
    judge: TrialJudge | None = None
    tied_skills: Sequence[str] = ()
    edits: Sequence[FileEdit] = ()
    """The files that the change edits and that are neither behaviour nor known scripts."""
    input: Sequence[Message] = ()
    vars: Mapping[str, Any] = field(default_factory=dict)
    scripts: Tree | None = None
    """The graders' scripts as the rules have them, and no other file."""
    original_tests: Callable[[str], AbstractContextManager[Sequence[str]]] = lambda command: nullcontext(())
    """For a command that runs tests: puts back for a while those that the agent changed, and gives them."""
    allows_silence: bool = False
    """Whether the case asks for an empty answer, or looks for the result in the workspace."""

    @property
    def answer(self) -> str:
        return self.transcript.answer.strip()

    @property
    def text(self) -> str:
        values = self.transcript.answer_values
        return self.answer if values is None else values.strip()


class CheckResult(NamedTuple):
    passed: bool
    reason: str
    """Says what was found, and so holds whether the check passed or not."""


class Check(Strict):
    """A subclass's first field is its name in a case, and any others are its options."""

    needs_workspace: ClassVar[bool] = False
    needs_judge: ClassVar[bool] = False
    needs_model_calls: ClassVar[bool] = False
    """Whether it could pass because a model call was not seen."""
    passes_if_nothing_happens: ClassVar[bool] = False
    """Whether it could pass because nothing provoked the agent."""

    weight: PositiveFloat = 1
    """This check's share in the trial's score."""

    @classmethod
    def name(cls) -> str:
        return next(key for key in cls.written_keys() if key != "weight")

    @abstractmethod
    def grade(self, context: CheckContext) -> CheckResult:
        """Raises TrialError if it cannot be decided."""

    def json_keys(self) -> Sequence[str]:
        """The keys that a model has to be asked for."""
        return ()

    def allows_silence(self) -> bool:
        """Whether a case with this check may have no answer and no tool call."""
        return False

    def reads_files_written(self) -> bool:
        return self.needs_judge

    def commands(self) -> Sequence[str]:
        return ()
