"""A diagnosis in a terminal, and as JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from rich.text import Text

from agent_eval.authoring.doctor.diagnosis import Diagnosis
from agent_eval.core import text
from agent_eval.report import files
from agent_eval.report.console import print_lines, sentence


def write_json(diagnosis: Diagnosis, path: Path) -> None:
    files.save(json.dumps({"format": 1, **asdict(diagnosis)}, indent=2) + "\n", path)


def show(diagnosis: Diagnosis) -> None:
    print_lines(_lines(diagnosis))


def _lines(diagnosis: Diagnosis) -> Iterator[Text]:
    for flaw in diagnosis.findings:
        place = ":".join(str(part) for part in (flaw.path, flaw.line) if part)
        yield Text.assemble((text.one_line(place), "bold"), "  ", (flaw.kind, "red"))
        yield Text("  ") + sentence(flaw.cause)
        if flaw.fix:
            yield Text("  Fix: ") + sentence(flaw.fix)
        yield Text()
    yield from map(sentence, [*diagnosis.notes, *diagnosis.errors])
    found = text.count(len(diagnosis.findings), "finding") if diagnosis.findings else "No findings"
    unfinished = ", but the examination is incomplete" if diagnosis.errors else ""
    yield Text(f"{found}{unfinished}.", ("bold green", "bold red", "bold yellow")[diagnosis.exit_code])
