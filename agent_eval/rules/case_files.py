"""Reads the cases of one file."""

from dataclasses import dataclass

from agent_eval import limits
from agent_eval.changes.tree import Tree
from agent_eval.errors import Problem
from agent_eval.rules.cases import Case
from agent_eval.rules.document import Document
from agent_eval.rules.yaml_reader import read_yaml


@dataclass(frozen=True)
class PlacedCase:
    case: Case
    path: str
    line: int


def read_rules_file(tree: Tree, path: str) -> bytes:
    content = tree.read(path)
    if content is None:
        raise Problem("This leads to no file in the repository.", fix="Mend the symlink.", path=path)
    if len(content) > limits.RULES_FILE_BYTES:
        cause = f"The file is over the limit of {limits.RULES_FILE_BYTES // limits.MIB} MiB."
        raise Problem(cause, fix="Split it.", path=path)
    return content


def read_cases(tree: Tree, path: str) -> list[PlacedCase]:
    return parse_cases(read_yaml(path, read_rules_file(tree, path)))


def parse_cases(document: Document) -> list[PlacedCase]:
    if not document.data:
        raise document.problem((), "The file holds no cases.", "Add one, or delete the file.")
    if not isinstance(document.data, list):
        raise document.problem((), "A case file is a list of cases.", "Start each case with `- id:`.")
    if len(document.data) > limits.CASES:
        raise document.problem(
            (limits.CASES,), f"More than {limits.CASES:,} cases.", "Split them into suites."
        )
    placed = []
    for index, data in enumerate(document.data):
        named = isinstance(data, dict) and isinstance(data.get("id"), str)
        about = f"Case `{data['id']}`: " if named else f"Case {index + 1}: "
        case = document.validate(Case, data, at=[(index,)], about=about)
        placed.append(PlacedCase(case, document.path, document.line((index,))))
    return placed
