"""One version of a repository, under its own rules, for the commands that study it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from agent_eval.changes.tree import Sides, Tree
from agent_eval.errors import Problem
from agent_eval.masking import Secrets
from agent_eval.options import Options
from agent_eval.pipeline import planned
from agent_eval.planning.plan import Plan
from agent_eval.session import Session, open_session
from agent_eval.trials.rig import Rig, rigs_for


@dataclass(frozen=True)
class Workbench:
    plan: Plan
    """Has the tree on both sides, and every case selected."""
    session: Session

    @classmethod
    def on(cls, tree: Tree, config: str, session: Session) -> "Workbench":
        return cls(planned(Sides(tree, tree), Options(config=config, run_all=True), session), session)

    @property
    def tree(self) -> Tree:
        return self.plan.sides.head

    @cached_property
    def rigs(self) -> list[Rig]:
        """One for each suite."""
        return rigs_for(self.plan, self.plan.selections, self.session)


@contextmanager
def masked_session(secrets: Secrets) -> Iterator[Session]:
    """Whatever ends the block leaves it as a Problem without secrets."""
    try:
        with open_session(secrets) as session:
            yield session
    except Exception as error:
        raise Problem(secrets.mask(str(Problem.of(error)))) from None
