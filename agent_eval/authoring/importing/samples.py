"""The samples of openai/evals and of Inspect: an input and its right answers, but no grader."""

import json
import os
import string
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing import checks
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import (
    Placed,
    listed,
    read_document,
    read_records,
    read_text,
    typed,
)
from agent_eval.core.errors import FatalError
from agent_eval.core.nested import leaves

OPENAI_GRADERS = ("match", "includes", "includes-ignore-case", "json-match", "exact", "judge")
INSPECT_GRADERS = ("judge", "includes", "match", "exact")

_CLASSES = {"Match": "match", "Includes": "includes", "JsonMatch": "json-match"}


def _references(record: Placed, key: str) -> list[str]:
    """Any one of them is right."""
    values = listed(record.get(key))
    texts = [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values]
    if not texts or not all(text.strip() for text in texts):
        raise Unsupported(f"`{key}` is missing or empty, so there is nothing to check.")
    return texts


def openai_evals(path: Path, conversion: Conversion) -> None:
    grader = conversion.choices.grader or _registered_grader(path, conversion)
    for record in read_records(path):
        conversion.name_unread(record, ("input", "ideal"))
        with conversion.case(record.place):
            request = checks.conversation(record.get("input"))
            check = _openai_check(grader, _references(record, "ideal"))
            conversion.add(id=checks.record_id(record, request), input=request, checks=[check])
    conversion.note(checks.TRIMMED)


def _openai_check(grader: str, ideals: list[str]) -> CheckData:
    if grader == "match":
        return {"starts_with": checks.one_or_list([ideal.lstrip() for ideal in ideals])}
    if grader == "exact":
        return {"one_of": ideals} if len(ideals) > 1 else {"exact_match": ideals[0]}
    if grader == "json-match":
        return checks.json_equal_to(list(map(_json, ideals)))
    if grader == "judge":
        return checks.by_judge(ideals)
    return checks.any_of(ideals) | ({} if grader == "includes" else {"ignore_case": True})


def _json(ideal: str) -> Any:
    try:
        value = json.loads(ideal)
    except (ValueError, RecursionError):
        raise Unsupported("`ideal` is not JSON, so JsonMatch could never pass.") from None
    if None in leaves(value):
        raise Unsupported("`ideal` holds `null`, which JsonMatch never matches.")
    return value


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


def inspect(path: Path, conversion: Conversion) -> None:
    for record in read_records(path):
        conversion.name_unread(record, ("input", "target", "choices", "files", "sandbox", "setup"))
        for key in filter(record.get, ("sandbox", "setup")):
            cause = f"`{key}` is for Inspect's sandbox, and a trial has none."
            conversion.lose(record.at(key).problem(cause, "Add `setup` to the new case."))
        with conversion.case(record.place):
            request, targets = checks.conversation(record.get("input")), _references(record, "target")
            name = checks.record_id(record, request)
            if record.get("choices"):
                request, check = _multiple_choice(request, listed(record["choices"]), targets)
            else:
                check = _inspect_check(targets, conversion)
            files = _files(record.mapping("files"), path.parent)
            conversion.add(id=name, input=request, files=files, checks=[check])


def _inspect_check(targets: list[str], conversion: Conversion) -> CheckData:
    if not (grader := conversion.choices.grader):
        conversion.note(
            "The file names no scorer, so a judge compares each answer with its `target`. "
            "`--grader` chooses another."
        )
    if not grader or grader == "judge":
        return checks.by_judge(targets)
    if grader == "includes":
        return checks.any_of(targets) | {"ignore_case": True}
    if grader == "exact":
        return {"one_of": targets, "ignore_case": True}
    endings = [checks.escaped(target.strip(string.whitespace + string.punctuation)) for target in targets]
    if not all(endings):
        raise Unsupported("`target` is only punctuation, which `match` ignores.")
    return {"regex": rf"(?:{'|'.join(endings)})[\s!-/:-@\[-`{{-~]*$", "ignore_case": True}


def _multiple_choice(request: Any, choices: list[Any], targets: list[str]) -> tuple[str, CheckData]:
    letters, target = list(string.ascii_uppercase[: len(choices)]), targets[0].strip().upper()
    is_one_letter = len(targets) == 1 and target in letters
    if not isinstance(request, str) or not is_one_letter or len(choices) > len(letters):
        raise Unsupported("With `choices`, only a text `input` and one letter as `target` are carried over.")
    options = "\n".join(f"{letter}) {choice}" for letter, choice in zip(letters, choices, strict=True))
    text = f"{request}\n\n{options}\n\nReply with only `ANSWER: X`, where X is the letter of your choice."
    # As in Inspect, the last line that starts with `ANSWER:` counts, or else the last mention.
    marker = r"(?ms)\A(?>.*^ANSWER\s*:|.*ANSWER\s*:)\s*"
    letter = rf"(?:{target}|\*\*\s*{target}\s*\*\*|\$\s*{target}\s*\$|\({target}\)(?=\s*(?:[,.]|$)))"
    others = "".join(other for other in letters if other != target) or target
    pattern = rf"{marker}{letter}[ ,]*+(?!\w|[/&;+|] *[{others}] *(?:[^\w ]|$|(?:or|and)\b))"
    return text, {"regex": pattern, "ignore_case": True}


def _files(files: Placed, folder: Path) -> dict[str, str]:
    """Each value is a file beside the samples, or else the content itself."""
    found = {}
    for name, value in files.items():
        if not isinstance(value, str) or value.startswith(("data:", "http://", "https://", "s3://")):
            raise Unsupported(f"The file `{name}` is neither text nor a local file.")
        source = folder / value  # `os.path` takes a name that is too long for no file, where `Path` raises.
        if value and os.path.isdir(source):  # noqa: PTH112
            raise Unsupported(f"The file `{name}` is a folder.")
        found[name] = read_text(source) if os.path.isfile(source) else value  # noqa: PTH113
    return found
