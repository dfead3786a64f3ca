"""Samples of openai/evals."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing import checks, datasets
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Placed, read_document, read_text, typed
from agent_eval.core.errors import FatalError

GRADERS = ("match", "includes", "includes-ignore-case", "json-match", "exact", "judge")

_CLASSES = {"Match": "match", "Includes": "includes", "JsonMatch": "json-match"}


def convert(path: Path, conversion: Conversion) -> None:
    grader = datasets.chosen_grader(conversion, GRADERS) or _registered_grader(path, conversion)
    for record in datasets.records(path):
        datasets.name_unread(record, ("input", "ideal"), conversion)
        with conversion.case(record.place):
            request = checks.conversation(record.get("input"))
            check = _check(grader, datasets.references(record, "ideal"))
            name = datasets.record_id(record, request, path.stem)
            conversion.add(record.place, id=name, input=request, checks=[check])
    conversion.note(checks.TRIMMED)


def _check(grader: str, ideals: list[str]) -> CheckData:
    if grader == "match":
        return {"starts_with": checks.one_or_list([ideal.lstrip() for ideal in ideals])}
    if grader == "exact":
        return {"one_of": ideals} if len(ideals) > 1 else {"exact_match": ideals[0]}
    if grader == "json-match":
        return checks.json_equal_to(list(map(_json, ideals)))
    if grader == "judge":
        return datasets.by_judge(ideals)
    return checks.any_of(ideals) | ({} if grader == "includes" else {"ignore_case": True})


def _json(ideal: str) -> Any:
    try:
        value = json.loads(ideal)
    except (ValueError, RecursionError):
        raise Unsupported("`ideal` is not JSON, so JsonMatch could never pass.") from None
    if _holds_null(value):
        raise Unsupported("`ideal` holds `null`, which JsonMatch never matches.")
    return value


def _holds_null(value: Any) -> bool:
    waiting = [value]
    while waiting:
        if (item := waiting.pop()) is None:
            return True
        if isinstance(item, dict | list):
            waiting += item.values() if isinstance(item, dict) else item
    return False


def _registered_grader(path: Path, conversion: Conversion) -> str:
    entry = _registry_entry(path.absolute())
    if entry is None:
        conversion.note(
            "The file names no grader, so Match was used: the answer starts with an `ideal`. "
            "`--grader` chooses another."
        )
        return "match"
    name, args = str(entry.get("class")).rpartition(":")[2], entry.mapping("args")
    if name not in _CLASSES:
        fix = "Choose what stands in for it with `--grader`."
        raise entry.at("class").problem(f"The grader `{name}` has no equivalent.", fix)
    if args.get("num_few_shot"):
        conversion.lose(args.at("num_few_shot").problem("The few-shot examples are not part of the samples."))
    conversion.note(f"The grader is {name}, as {Path(entry.place.path).name} says.")
    return "includes-ignore-case" if name == "Includes" and args.get("ignore_case") else _CLASSES[name]


def _registry_entry(path: Path) -> Placed | None:
    """A registry holds `data/NAME/samples.jsonl`, and names it in `evals/*.yaml`."""
    for data in (folder for folder in path.parents if folder.name == "data"):
        name = path.relative_to(data).as_posix()
        for file in sorted(data.with_name("evals").glob("*.y*ml")):
            with suppress(FatalError):
                entries = typed(read_document(file)) if name in read_text(file) else None
                if not isinstance(entries, dict):
                    continue
                for entry in entries.values():
                    if isinstance(entry, Placed) and entry.mapping("args").get("samples_jsonl") == name:
                        return entry
    return None
