"""What an import gathers: cases, what could not be carried over, and what the user should know."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing.sources import Place, Placed
from agent_eval.config.cases import Case, fingerprint
from agent_eval.config.skill_evals import NO_NOTE
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.repo.readers.document import Document

CheckData = dict[str, Any]

_KEY_ORDER = (
    *("id", "description", "skill", "tags", "critical", "trials", "known_failing"),
    *("input", "vars", "steps", "replies", "user", "max_replies"),
    *("workspace", "files", "setup", "allow", "fakes", "checks"),
)
_MAY_CHECK = re.compile("evaluator|scorer|metric|ideal|target|outputs", re.IGNORECASE)


class Unsupported(Exception):
    """A part of the source that no case can express."""

    def __init__(self, cause: str, fix: str | None = None) -> None:
        super().__init__(cause)
        self.cause, self.fix = cause, fix


def require_valid(case: dict[str, Any], about: str = "") -> None:
    try:
        Document("", case).validate(Case, case, at=[()], about=about)
    except FatalError as problem:
        raise Unsupported(problem.cause, problem.fix) from None


@dataclass(frozen=True)
class ImportOptions:
    """What the user says where the file is silent."""

    prompt: str | None = None
    grader: str | None = None
    output_key: str | None = None
    skill: str | None = None
    rubric: str | None = None
    until: str | None = None


@dataclass
class Conversion:
    choices: ImportOptions
    root: Path
    """The repository that the cases are for."""
    folder: str
    """Where `files` go, from the root."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The code of checks."""
    losses: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    left_out: int = 0
    """Whole cases."""
    _cases: list[dict[str, Any]] = field(default_factory=list)
    _characters: int = 0

    def lose(self, problem: FatalError) -> None:
        self.losses[str(problem)] = None

    def note(self, text: str) -> None:
        self.notes[text] = None

    def name_unread(self, record: Placed, read: Collection[str]) -> None:
        """A key that may hold a check is a loss. Any other is named."""
        for key, value in record.items():
            if key in (*read, "id") or value in (None, "", [], {}):
                continue
            if NO_NOTE.search(key) or _MAY_CHECK.search(key):
                self.lose(record.at(key).problem(f"`{key}` may hold a check, and is not part of the format."))
            else:
                self.note(f"`{key}` was not written.")

    @contextmanager
    def part(self, place: Place) -> Iterator[None]:
        """What is unsupported ends the block, and is noted with its place."""
        try:
            yield
        except Unsupported as error:
            self.lose(place.problem(error.cause, error.fix))

    @contextmanager
    def case(self, place: Place) -> Iterator[None]:
        """The block calls `add`, or else its case is left out."""
        before = len(self._cases)
        with self.part(place):
            yield
        self.left_out += len(self._cases) == before
        if len(self._cases) + self.left_out > limits.CASES:
            raise place.problem(f"More than {limits.CASES:,} cases.", "Split the file.")
        if self._characters > limits.RULES_FILE_BYTES:
            cause = f"The cases come to more than {limits.RULES_FILE_BYTES // limits.MIB} MiB."
            raise place.problem(cause, "Split the file.")

    def add(self, **keys: Any) -> None:
        if self.choices.rubric:
            keys["checks"] = [*keys["checks"], {"rubric": self.choices.rubric}]
        case = {key: keys[key] for key in _KEY_ORDER if keys.get(key)}
        if "checks" not in case:
            raise Unsupported(
                "The case is left with no check, so it could never fail.", "`--rubric` adds one."
            )
        if "input" not in case:
            raise Unsupported("The input is empty.")
        require_valid(case)
        self._characters += len(json.dumps(case, ensure_ascii=False))
        self._cases.append(case)

    def cases(self) -> list[dict[str, Any]]:
        """Cases that share an id are told apart by their content, and only identical ones by their order."""
        ids = [case["id"] for case in self._cases]
        for keys in (["input"], ["input", "checks"], ["input", "checks", "vars", "user", "fakes"]):
            uses = Counter(ids)
            ids = [
                f"{case['id']}-{fingerprint(json.dumps([case.get(key) for key in keys]))}"
                if uses[name] > 1
                else name
                for name, case in zip(ids, self._cases, strict=True)
            ]
        seen: Counter[str] = Counter()
        cases = []
        for name, case in zip(ids, self._cases, strict=True):
            seen[name] += 1
            cases.append(case | {"id": name if seen[name] == 1 else f"{name}-{seen[name]}"})
        return cases
