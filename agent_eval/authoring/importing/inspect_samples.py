"""Samples of Inspect."""

import os
import string
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing import checks, datasets
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Placed, listed, read_text

GRADERS = ("judge", "includes", "match", "exact")

_AROUND = string.whitespace + string.punctuation
_LETTERS = string.ascii_uppercase


def convert(path: Path, conversion: Conversion) -> None:
    grader = datasets.chosen_grader(conversion, GRADERS)
    for record in datasets.records(path):
        datasets.name_unread(record, ("input", "target", "choices", "files", "sandbox", "setup"), conversion)
        for key in filter(record.get, ("sandbox", "setup")):
            conversion.lose(
                record.at(key).problem(
                    f"`{key}` is for Inspect's sandbox, and a trial has none.", "Add `setup` to the new case."
                )
            )
        with conversion.case(record.place):
            request, targets = checks.conversation(record.get("input")), datasets.references(record, "target")
            name = datasets.record_id(record, request, path.stem)
            if record.get("choices"):
                request, check = _multiple_choice(request, listed(record["choices"]), targets)
            else:
                check = _check(grader or "judge", targets)
                if not grader:
                    conversion.note(
                        "The file names no scorer, so a judge compares each answer with its `target`. "
                        "`--grader` chooses another."
                    )
            files = _files(record.mapping("files"), path.parent)
            conversion.add(record.place, id=name, input=request, files=files, checks=[check])


def _check(grader: str, targets: list[str]) -> CheckData:
    if grader == "judge":
        return datasets.by_judge(targets)
    if grader == "includes":
        return checks.any_of(targets) | {"ignore_case": True}
    if grader == "exact":
        return {"one_of": targets, "ignore_case": True}
    endings = [checks.escaped(target.strip(_AROUND)) for target in targets]
    if not all(endings):
        raise Unsupported("`target` is only punctuation, which `match` ignores.")
    return {"regex": rf"(?:{'|'.join(endings)})[\s!-/:-@\[-`{{-~]*$", "ignore_case": True}


def _multiple_choice(request: Any, choices: list[Any], targets: list[str]) -> tuple[str, CheckData]:
    letters, target = list(_LETTERS[: len(choices)]), targets[0].strip().upper()
    if (
        not isinstance(request, str)
        or len(targets) > 1
        or len(choices) > len(letters)
        or target not in letters
    ):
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
