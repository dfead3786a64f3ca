"""The formats that can be imported, and which one a file is in."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from agent_eval.authoring.importing import (
    goldens,
    inspect_samples,
    langsmith,
    logs,
    openai_evals,
    sessions,
    skills,
)
from agent_eval.authoring.importing.conversion import Conversion, ImportOptions
from agent_eval.authoring.importing.promptfoo import suite, table
from agent_eval.authoring.importing.sources import TABLES, listed, read_document, read_text
from agent_eval.authoring.importing.writing import code_folder
from agent_eval.config import plugin_evals, skill_evals
from agent_eval.core.errors import FatalError
from agent_eval.repo.local import checkout_around


class SourceFormat(NamedTuple):
    convert: Callable[[Path, Conversion], None]
    keys: tuple[str, ...]
    """A record of the format has all the keys of one of these."""
    choices: tuple[str, ...]


_PROMPTFOO = ("vars assert", "vars description", "prompts tests", "prompts providers", "tests providers")
FORMATS = {
    "promptfoo": SourceFormat(suite.convert, (*_PROMPTFOO, "defaultTest"), ("prompt", "grader")),
    "skill-evals": SourceFormat(skills.convert, (), ("skill",)),
    "openai-evals": SourceFormat(openai_evals.convert, ("input ideal",), ("grader",)),
    "inspect": SourceFormat(inspect_samples.convert, ("input target",), ("grader",)),
    "langsmith": SourceFormat(
        langsmith.convert, ("inputs outputs", "inputs dataset_id"), ("prompt", "grader", "output_key")
    ),
    "deepeval": SourceFormat(
        goldens.deepeval,
        ("input expected_output", "input expected_tools", "input expectedOutput", "input expectedTools"),
        ("grader",),
    ),
    "pydantic-evals": SourceFormat(goldens.pydantic_evals, (), ("prompt", "grader")),
    "claude-session": SourceFormat(sessions.convert, ("parentUuid type",), ("grader", "until")),
    "log": SourceFormat(logs.convert, (), ("grader",)),
}
_NOT_IMPORTED = {
    "waza": ("inputs expected", "inputs graders", "tasks graders", "tasks skill", "tasks metrics"),
    "DeepEval's conversations": ("scenario expected_outcome", "scenario expectedOutcome", "scenario turns"),
}
_IN_PLACE = "List it under `cases:` as it is."


def convert(path: Path, name: str, choices: ImportOptions, out: Path) -> Conversion:
    for choice, value in vars(choices).items():
        if value is not None and choice not in ("rubric", *FORMATS[name].choices):
            raise FatalError(f"`--{choice.replace('_', '-')}` does not apply to {name}.", fix="Leave it out.")
    folder = code_folder(out).resolve()
    here = Path.cwd() if folder.is_relative_to(Path.cwd()) else folder.parent
    root = checkout_around(folder.parent) or here
    conversion = Conversion(choices, root, folder.relative_to(root).as_posix())
    FORMATS[name].convert(path, conversion)
    return conversion


def _has(record: dict[str, Any], choices: tuple[str, ...]) -> bool:
    return any(record.keys() >= {*keys.split()} for keys in choices)


def _refuse_plugin_evals(path: Path) -> None:
    folder = path if path.is_dir() else path.parent
    mains = [
        file
        for name in plugin_evals.MAIN_FILES
        for file in folder.glob(f"**/{name}" if path.is_dir() else name)
    ]
    cases = [
        file for file in mains if file.with_name("graders").is_dir() or "schema_version" in read_text(file)
    ]
    if cases and (path.is_dir() or path in mains):
        cause = "The cases of `claude plugin eval` need no import."
        raise FatalError(cause, fix="List their folder under `cases:` as it is.", path=str(path))


def detect(path: Path) -> str:
    _refuse_plugin_evals(path)
    if path.suffix.lower() in TABLES or table.has_own_columns(path):
        if table.is_our_own(path):
            raise FatalError("This table needs no import.", fix=_IN_PLACE, path=str(path))
        return "promptfoo"
    data = read_document(path).data
    if not data:
        raise FatalError("The file holds no cases.", path=str(path))
    if skill_evals.entries(data):
        return "skill-evals"
    records = [record for record in listed(data) if isinstance(record, dict)]
    for record in records:
        if "input" in record and not record.keys().isdisjoint(("checks", "expected")):
            raise FatalError("These cases need no import.", fix=_IN_PLACE, path=str(path))
        if any(isinstance(case, dict) and "inputs" in case for case in listed(record.get("cases"))):
            return "pydantic-evals"
        for name in (name for name, keys in _NOT_IMPORTED.items() if _has(record, keys)):
            cause = f"This is in the format of {name}, which cannot be imported."
            raise FatalError(cause, fix="Write its prompts and checks as cases.", path=str(path))
        for name in (name for name, known in FORMATS.items() if _has(record, known.keys)):
            return name
    if records and all(map(suite.holds_only_tests, records)):
        return "promptfoo"
    if any(map(logs.is_log, records)):
        return "log"
    fix = f"If it is one of {', '.join(FORMATS)}, say so with `--format`."
    raise FatalError("The format of this file is not one that can be imported.", fix=fix, path=str(path))
