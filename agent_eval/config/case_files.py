"""Reads the cases of one file."""

import posixpath
from typing import Any, NoReturn

from agent_eval.agents.programs.claude_code_plugins import plugins_with
from agent_eval.config import plugin_evals, skill_evals
from agent_eval.config.cases import Case, LocatedCase
from agent_eval.config.folders import Fixtures
from agent_eval.config.spreadsheet_cases import read_spreadsheet
from agent_eval.config.world import NoFiles
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import as_list
from agent_eval.repo.readers.document import Document
from agent_eval.repo.readers.file_text import decoded, within_limit
from agent_eval.repo.readers.json_reader import read_json, read_jsonl
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.stored import is_lfs_pointer, require_stored_whole
from agent_eval.repo.tree import Tree

_FOREIGN_KEYS = {"assert", "ideal", "outputs"}
_NOT_FOR_THE_AGENT = ("id", "description", "tags", "skill", "paths", "grader", "critical", "known_failing")


def read_rules_file(tree: Tree, path: str) -> bytes:
    content = tree.read(path, most=limits.RULES_FILE_BYTES + 1)
    if content is None:
        raise FatalError("This leads to no file in the repository.", fix="Fix the symlink.", path=path)
    if is_lfs_pointer(content):
        require_stored_whole(tree, path)
    return within_limit(path, content)


def read_cases(tree: Tree, path: str) -> list[LocatedCase]:
    content, suffix = read_rules_file(tree, path), _suffix(path)
    if posixpath.basename(path) in plugin_evals.MAIN_FILES and (main := plugin_evals.main_file(tree, path)):
        folder = posixpath.dirname(main)
        ours = plugin_evals.plugin_case(tree, main)
        return _with_files(ours, frozenset(tree.under(folder)), workspace=NoFiles(folder))
    if suffix in (".csv", ".tsv"):
        return parse_cases(read_spreadsheet(path, decoded(path, content)))
    if suffix in (".jsonl", ".ndjson"):
        return parse_cases(_without_nulls(read_jsonl(path, decoded(path, content))))
    if suffix == ".json":
        document = read_json(path, decoded(path, content))
        is_a_skills = skill_evals.entries(document.data)
        return _skill_cases(tree, document) if is_a_skills else parse_cases(_without_nulls(document))
    document = read_yaml(path, content)
    document.refuse_cut_text(lambda location: len(location) > 1 and location[1] not in _NOT_FOR_THE_AGENT)
    return parse_cases(document)


def is_self_contained(path: str) -> bool:
    """Whether the file's bytes determine its cases. A skill's evals also depend on the files around them."""
    return _suffix(path) != ".json" and posixpath.basename(path) not in plugin_evals.MAIN_FILES


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def _without_nulls(document: Document) -> Document:
    """An export from a table gives every case every key."""
    if not isinstance(document.data, list):
        return document
    for case in document.data:
        if isinstance(case, dict):
            for key in [key for key in case if case[key] is None]:
                del case[key]
    return document


def _skill_cases(tree: Tree, document: Document) -> list[LocatedCase]:
    def refuse(problem: FatalError) -> NoReturn:
        raise problem

    named = skill_evals.named_skill(document.data)
    skill = skill_evals.owning_skill(tree, document.path, named)
    folder = posixpath.dirname(document.path)
    fixtures = Fixtures(tree, folder, [*([skill.folder] if skill else []), posixpath.dirname(folder), folder])
    plugins = plugins_with(tree, skill.path) if skill else []
    place = skill_evals.SkillPlace(skill.name if skill else named, fixtures.at, fixtures.folder, plugins)
    ours = skill_evals.skill_cases(document, place, refuse)
    return _with_files(ours, frozenset(fixtures.private))


def _with_files(ours: Document, private: frozenset[str], **keys: Any) -> list[LocatedCase]:
    cases = []
    for placed, data in zip(parse_cases(ours), ours.data, strict=True):
        # Validation would turn a binary file into plain text.
        files = {path: data["files"].get(path, text) for path, text in placed.case.files.items()}
        case = placed.case.model_copy(update={"files": files, **keys})
        cases.append(placed._replace(case=case, fixtures=private))
    return cases


def _tool_names(case: Any) -> int:
    """Counted before validation, which turns each name in a list into a large object."""
    if not isinstance(case, dict):
        return 0
    checks = [*as_list(case.get("checks")), {str(case.get("grader")): case.get("expected")}]
    items = (item for check in checks if isinstance(check, dict) for item in check.items())
    return sum(len(value) for key, value in items if key.startswith("tool_") and isinstance(value, list))


def _is_foreign(case: dict[str, Any]) -> bool:
    return not _FOREIGN_KEYS.isdisjoint(case) or ("vars" in case and case.keys().isdisjoint(["id", "input"]))


def parse_cases(document: Document) -> list[LocatedCase]:
    if not document.data:
        raise document.problem((), "The file holds no cases.", "Add one, or delete the file.")
    if not isinstance(document.data, list):
        raise document.problem((), "A case file is a list of cases.", "Start each case with `- id:`.")
    if isinstance(first := document.data[0], dict) and _is_foreign(first):
        fix = "Convert it with `agent-eval import`."
        raise document.problem((0,), "This is in another tool's format.", fix)
    if len(document.data) > limits.CASES:
        raise document.problem(
            (limits.CASES,), f"More than {limits.CASES:,} cases.", "Split them into suites."
        )
    if sum(map(_tool_names, document.data)) > limits.TOOL_NAMES:
        cause = f"The checks list more than {limits.TOOL_NAMES:,} tools."
        raise document.problem((), cause, "Use globs, or split the file.")
    placed = []
    for index, data in enumerate(document.data):
        named = isinstance(data, dict) and isinstance(data.get("id"), str)
        about = f"Case `{data['id']}`: " if named else f"Case {index + 1}: "
        case = document.validate(Case, data, at=[(index,)], about=about)
        lines = {key: document.line((index, key)) for key in case.folders}
        placed.append(LocatedCase(case, document.path, document.line((index,)), folder_lines=lines))
    return placed
