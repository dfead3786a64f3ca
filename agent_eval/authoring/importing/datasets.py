"""What data sets share: a list of records, and a grader that is kept elsewhere."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Place, Placed, listed, read_document, typed
from agent_eval.config.cases import id_from
from agent_eval.config.skill_evals import NO_NOTE
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import did_you_mean


def records(path: Path) -> list[Placed]:
    document = read_document(path)
    found = listed(typed(document))
    for index, record in enumerate(found):
        if not isinstance(record, Placed):
            raise Place(str(path), document.line((index,))).problem("Each record must be a JSON object.")
    return found


def name_unread(record: Placed, read: Collection[str], conversion: Conversion) -> None:
    """A key that may hold a check is a loss. Any other is named."""
    for key in record:
        if key in (*read, "id") or record[key] in (None, "", [], {}):
            continue
        if NO_NOTE.search(key) or re.search(r"(?i)evaluator|scorer|metric|ideal|target|outputs", key):
            conversion.lose(
                record.at(key).problem(f"`{key}` may hold a check, and is not part of the format.")
            )
        else:
            conversion.note(f"`{key}` was not written.")


def chosen_grader(conversion: Conversion, known: Collection[str]) -> str | None:
    grader = conversion.choices.grader
    if grader and grader not in known:
        raise FatalError(f"This format has no grader `{grader}`.", fix=did_you_mean(grader, known))
    return grader


def references(record: Placed, key: str) -> list[str]:
    """Any one of them is right."""
    values = listed(record.get(key))
    texts = [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values]
    if not texts or not all(text.strip() for text in texts):
        raise Unsupported(f"`{key}` is missing or empty, so there is nothing to check.")
    return texts


def by_judge(texts: list[str]) -> CheckData:
    if len(texts) == 1:
        return {"rubric": f"The answer gives the substance of this reference: {texts[0]}"}
    choices = "".join(f"\n- {text}" for text in texts)
    return {"rubric": f"The answer gives the substance of one of these references:{choices}"}


def record_id(record: Placed, request: Any, prefix: str) -> str:
    """A bare number gets the prefix, as each file counts from 1."""
    own = record.get("id")
    if isinstance(own, str | int) and str(own).strip():
        return f"{prefix}-{own}" if str(own).isdecimal() else str(own)
    if isinstance(request, str):
        return id_from(request)
    return id_from(json.dumps(request), request[-1]["content"] if request else None)
