"""A Claude Code session log. What the model did up to a chosen point becomes a case's `steps`."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from agent_eval.agents.fakes.steps import SKILL_FOLDER
from agent_eval.agents.programs.claude_code_stream import QUESTION_TOOL, SKILL_START
from agent_eval.agents.programs.log import relative, text_of
from agent_eval.authoring.importing import checks
from agent_eval.authoring.importing.conversion import CheckData, Conversion, Unsupported
from agent_eval.authoring.importing.sources import Placed, read_records
from agent_eval.config.cases import id_from
from agent_eval.core.errors import FatalError
from agent_eval.core.nested import map_texts
from agent_eval.models.conversation import Json, Text, ToolRequest, ToolResult
from agent_eval.models.reading import items

_COMMAND = re.compile(
    r"<command-message>.*?<command-name>/?(.+?)</command-name>(?:\s*<command-args>(.*)</)?", re.S
)
# Claude Code writes these in the user's name.
_NOT_SAID = re.compile(
    r"<(command-name|local-command|bash-|task-notification|system-reminder|ide_)|\[Request inter"
)
_EDITING = ("Write", "Edit", "NotebookEdit")
_MOST_LISTED = 60

Entry = Json | str
"""A step, or what the user said."""


def convert(path: Path, conversion: Conversion) -> None:
    records = read_records(path)
    entries = list(_entries(records, conversion))
    if not entries or not isinstance(opening := entries[0], str):
        raise FatalError("The log does not start with a message of the user.", path=str(path))
    end = _end(entries, conversion.choices.until, path)
    steps = [entry for entry in entries[:end] if isinstance(entry, dict)]
    while end < len(entries) and isinstance(entries[end], str):
        end += 1
    with conversion.case(records[0].place):
        replies = [entry for entry in entries[1:end] if isinstance(entry, str)]
        if "say" in steps[-1] and entries[end - 1] is steps[-1]:
            raise Unsupported("The session ends with that step.", "Give `--until` an earlier one.")
        tools = {step.get("tool") for step in steps}
        conversion.add(
            id=id_from(json.dumps([opening, steps]), opening),
            input=opening,
            steps=steps,
            replies=replies,
            allow=[name for name in _EDITING if name in tools],
            checks=_checks(entries[end:], conversion),
        )
        conversion.note(
            "The steps really run, in each trial's own folder. Delete those that the case does not need. "
            "Add `allow` for their commands, and `fakes` for any that acts outside that folder."
        )
        if tools & {"Agent", "Task"}:
            conversion.note("A step starts a subagent, whose model calls are paid for.")
    conversion.note(checks.PERSONAL_DATA)


def _main_line(records: Sequence[Placed]) -> list[Placed]:
    """Without subagents, and without what the user took back by rewinding."""
    own = [record for record in records if not record.get("isSidechain")]
    spoken = [record for record in own if record.get("type") in ("user", "assistant")]
    parents = {
        str(each.get("uuid")): str(each.get("parentUuid") or each.get("logicalParentUuid")) for each in own
    }
    line, at = set(), str(spoken[-1].get("uuid")) if spoken else ""
    while at in parents and at not in line:
        line.add(at)
        at = parents[at]
    # Parallel calls of one reply, and their results, are logged side by side.
    replies = {each.mapping("message").get("id") for each in spoken if str(each.get("uuid")) in line} - {None}
    line |= {str(each.get("uuid")) for each in spoken if each.mapping("message").get("id") in replies}
    return [each for each in spoken if str(each.get("uuid")) in line]


def _entries(records: Sequence[Placed], conversion: Conversion) -> Iterator[Entry]:
    results = {
        item.id: (item, record)
        for record in records
        for item in items(record.get("message"), "user")
        if isinstance(item, ToolResult)
    }
    said: list[str] = []
    skill_folder, has_begun = "", False
    root = next((str(each["cwd"]) for each in records if each.get("cwd")), "")
    for record in _main_line(records):
        message = record.mapping("message")
        if found := SKILL_START.match(text_of(message.get("content"))):
            skill_folder = found[1]
        if record.get("isMeta") or record.get("isCompactSummary") or message.get("model") == "<synthetic>":
            continue
        content = list(items(message, "user"))
        if words := _said_by_user(content):
            # Where the user interrupted, the model had not ended its turn.
            if has_begun:
                yield {"say": "\n\n".join(said) or "Stopped."}
            yield words
            said, has_begun = [], True
        for item in content:
            if isinstance(item, Text) and item.role == "assistant":
                said.append(item.text)
            elif isinstance(item, ToolRequest) and not item.is_built_in:
                said = []
                result, logged = results.get(item.id, (None, record))
                if not result or (result.is_error and not result.text.startswith("Exit code")):
                    conversion.note("Calls that were denied or failed in the session are no steps.")
                    continue
                yield {"tool": item.name, "args": _portable(item.args or {}, root, skill_folder)}
                match logged.get("toolUseResult"):
                    case {"answers": dict(answers)} if item.name == QUESTION_TOOL:
                        yield from map(str, answers.values())
    if said:
        yield {"say": "\n\n".join(said)}


def _portable(args: Json, root: str, skill_folder: str) -> Any:
    """Without the folders of the machine that the session ran on."""
    if skill_folder:
        args = map_texts(lambda text: text.replace(f"{skill_folder}/", f"{SKILL_FOLDER}/"), args)
    return relative(args, root) if root else args


def _said_by_user(content: Sequence[Any]) -> str:
    texts = [item.text for item in content if isinstance(item, Text) and item.role == "user"]
    text = "\n\n".join(each for each in texts if not _NOT_SAID.match(each)).strip()
    return f"/{found[1]} {found[2] or ''}".strip() if (found := _COMMAND.match(text)) else text


def _end(entries: Sequence[Entry], until: str | None, path: Path) -> int:
    """The index after the last step."""
    places = [index for index, entry in enumerate(entries) if isinstance(entry, dict)]
    steps = dict(enumerate((_shown(entry) for entry in entries if isinstance(entry, dict)), 1))
    fitting = [n for n in steps if until and (str(n) == until if until.isdecimal() else until in steps[n])]
    if len(fitting) == 1:
        return places[fitting[0] - 1] + 1
    cause = "Several steps fit `--until`." if fitting else "No step fits `--until`."
    listed = "".join(f"\n{n:4} {steps[n][:100]}" for n in (fitting or list(steps))[-_MOST_LISTED:])
    raise FatalError(
        f"{cause if until else 'A session needs `--until`, which names the last step.'}{listed}\n",
        fix="Give `--until` a step's number, or text that only that step has.",
        path=str(path),
    )


def _shown(step: Json) -> str:
    values = [step["tool"], *step["args"].values()] if "tool" in step else ["says:", step["say"]]
    return " ".join(" ".join(map(str, values)).split())


def _checks(rest: Sequence[Entry], conversion: Conversion) -> list[CheckData]:
    """From what the model did next, until the user spoke again."""
    turn: list[Any] = list(takewhile(lambda entry: isinstance(entry, dict), rest))
    grader = conversion.choices.grader
    if conversion.choices.rubric and not grader:
        return []
    names = [step["tool"] for step in turn if "tool" in step]
    if grader == "tools" or (names and not grader):
        conversion.note(
            "The check demands the calls that followed in the session. Change it if they were wrong."
        )
        return [checks.same_calls(names)]
    if not turn or "say" not in turn[-1]:
        raise Unsupported("No answer follows that step, so there is no reference.", "Use `--rubric`.")
    return [checks.by_judge([turn[-1]["say"]])]
