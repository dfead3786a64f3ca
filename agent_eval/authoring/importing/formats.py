"""The formats that can be imported, and which one a file is in."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from agent_eval.authoring.importing import inspect_samples, langsmith, logs, openai_evals, sessions, skills
from agent_eval.authoring.importing.conversion import Conversion, ImportOptions
from agent_eval.authoring.importing.promptfoo import suite, table
from agent_eval.authoring.importing.sources import TABLES, listed, read_document
from agent_eval.authoring.importing.writing import code_folder
from agent_eval.config import skill_evals
from agent_eval.core.errors import FatalError
from agent_eval.repo.local import checkout_around


class SourceFormat(NamedTuple):
    convert: Callable[[Path, Conversion], None]
    keys: tuple[str, ...]
    """Any of these in a record identifies the format."""
    choices: tuple[str, ...]


FORMATS = {
    "promptfoo": SourceFormat(
        suite.convert, ("vars", "assert", "tests", "prompts", "defaultTest"), ("prompt", "grader")
    ),
    "skill-evals": SourceFormat(skills.convert, (), ("skill",)),
    "openai-evals": SourceFormat(openai_evals.convert, ("ideal",), ("grader",)),
    "inspect": SourceFormat(inspect_samples.convert, ("target",), ("grader",)),
    "langsmith": SourceFormat(langsmith.convert, ("inputs",), ("prompt", "grader", "output_key")),
    "claude-code": SourceFormat(sessions.convert, ("parentUuid",), ("grader", "until")),
    "log": SourceFormat(logs.convert, (), ("grader",)),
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


def detect(path: Path) -> str:
    if path.suffix.lower() in TABLES or table.has_own_columns(path):
        if table.is_our_own(path):
            raise FatalError("This table needs no import.", fix=_IN_PLACE, path=str(path))
        return "promptfoo"
    data = read_document(path).data
    if not data:
        raise FatalError("The file holds no cases.", path=str(path))
    if skill_evals.entries(data):
        return "skill-evals"
    for record in (record for record in listed(data) if isinstance(record, dict)):
        for name, known in FORMATS.items():
            if not record.keys().isdisjoint(known.keys):
                return name
        if "input" in record and not record.keys().isdisjoint(("checks", "expected")):
            raise FatalError("These cases need no import.", fix=_IN_PLACE, path=str(path))
    if any(isinstance(record, dict) and logs.is_log(record) for record in listed(data)):
        return "log"
    fix = f"If it is one of {', '.join(FORMATS)}, say so with `--format`."
    raise FatalError("The format of this file is not one that can be imported.", fix=fix, path=str(path))
