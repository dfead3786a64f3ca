"""The formats that can be imported, and which one a file is in."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from agent_eval.authoring.importing import datasets, logs, samples, sessions, skills
from agent_eval.authoring.importing.conversion import Conversion, ImportOptions
from agent_eval.authoring.importing.promptfoo import suite, table
from agent_eval.authoring.importing.sources import listed, read_document, read_text
from agent_eval.authoring.importing.writing import code_folder
from agent_eval.config import plugin_evals, skill_evals
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import did_you_mean
from agent_eval.repo.local import checkout_around


class SourceFormat(NamedTuple):
    convert: Callable[[Path, Conversion], None]
    keys: tuple[str, ...]
    """A record of the format has all the keys of one of these."""
    graders: tuple[str, ...]
    options: tuple[str, ...] = ()
    """Those that apply beside `--rubric` and `--grader`."""


_PROMPTFOO = ("vars assert", "vars description", "prompts tests", "prompts providers", "tests providers")
_LANGSMITH = ("inputs outputs", "inputs dataset_id")
_DEEPEVAL = ("input expected_output", "input expected_tools", "input expectedOutput", "input expectedTools")
FORMATS = {
    "promptfoo": SourceFormat(suite.convert, (*_PROMPTFOO, "defaultTest"), ("judge",), ("prompt",)),
    "skill-evals": SourceFormat(skills.convert, (), (), ("skill",)),
    "openai-evals": SourceFormat(samples.openai_evals, ("input ideal",), samples.OPENAI_GRADERS),
    "inspect": SourceFormat(samples.inspect, ("input target",), samples.INSPECT_GRADERS),
    "langsmith": SourceFormat(datasets.langsmith, _LANGSMITH, datasets.GRADERS, ("prompt", "output_key")),
    "deepeval": SourceFormat(datasets.deepeval, _DEEPEVAL, datasets.GRADERS),
    "pydantic-evals": SourceFormat(datasets.pydantic_evals, (), datasets.GRADERS, ("prompt",)),
    "claude-session": SourceFormat(sessions.convert, ("parentUuid type",), ("tools", "judge"), ("until",)),
    "log": SourceFormat(logs.convert, (), ("tools", "judge")),
}
_NOT_IMPORTED = {
    "waza": ("inputs expected", "inputs graders", "tasks graders", "tasks skill", "tasks metrics"),
    "DeepEval's conversations": ("scenario expected_outcome", "scenario expectedOutcome", "scenario turns"),
}
_IN_PLACE = "List it under `cases:` as it is."


def convert(path: Path, name: str, choices: ImportOptions, out: Path) -> Conversion:
    source, grader = FORMATS[name], choices.grader
    applying = {"rubric", *source.options} | ({"grader"} if source.graders else set())
    for choice, value in vars(choices).items():
        if value is not None and choice not in applying:
            raise FatalError(f"`--{choice.replace('_', '-')}` does not apply to {name}.", fix="Leave it out.")
    if grader and grader not in source.graders:
        raise FatalError(f"This format has no grader `{grader}`.", fix=did_you_mean(grader, source.graders))
    folder = code_folder(out).resolve()
    here = Path.cwd() if folder.is_relative_to(Path.cwd()) else folder.parent
    root = checkout_around(folder.parent) or here
    conversion = Conversion(choices, root, folder.relative_to(root).as_posix())
    source.convert(path, conversion)
    return conversion


def _has(record: dict[str, Any], choices: tuple[str, ...]) -> bool:
    return any(record.keys() >= {*keys.split()} for keys in choices)


def _refuse_plugin_evals(path: Path) -> None:
    if path.is_dir():
        mains = [file for name in plugin_evals.MAIN_FILES for file in path.rglob(name)]
    else:
        mains = [path] if path.name in plugin_evals.MAIN_FILES else []
    if any(file.with_name("graders").is_dir() or "schema_version" in read_text(file) for file in mains):
        cause = "The cases of `claude plugin eval` need no import."
        raise FatalError(cause, fix="List their folder under `cases:` as it is.", path=str(path))


def detect(path: Path) -> str:
    _refuse_plugin_evals(path)
    if table.is_table(path):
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
        for name, keys in _NOT_IMPORTED.items():
            if _has(record, keys):
                cause = f"This is in the format of {name}, which cannot be imported."
                raise FatalError(cause, fix="Write its prompts and checks as cases.", path=str(path))
        for name, source in FORMATS.items():
            if _has(record, source.keys):
                return name
    if records and all(map(suite.holds_only_tests, records)):
        return "promptfoo"
    if any(map(logs.is_log, records)):
        return "log"
    fix = f"If it is one of {', '.join(FORMATS)}, say so with `--format`."
    raise FatalError("The format of this file is not one that can be imported.", fix=fix, path=str(path))
