"""The keys that say where a case runs: its project, files, set-up, permissions and fakes."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, WrapValidator, field_serializer

from agent_eval.agents.fakes.settings import Fakes
from agent_eval.core.schema import FilePath, OneOrMore, ShellCommand, Strict, Text, closest, invalid
from agent_eval.repo.tree import Entry

_RULE = re.compile(r"([\w*-]+)(\(.+\))?")
_USUAL_TOOLS = ("Bash", "Edit", "Read", "Write", "WebFetch", "WebSearch", "NotebookEdit")


class Folder(str):
    """A folder that a case names, with what it holds on the side that the case was read from."""

    entries: Mapping[str, Entry] = {}
    """By their paths inside it. They are filled in when the rules are loaded."""

    @property
    def stored(self) -> dict[str, Entry]:
        return {f"{self}/{path}": entry for path, entry in self.entries.items()}


class NoFiles(Folder):
    """A `workspace` that starts empty."""


class FolderFiles(dict[str, str]):
    """`files`, where it was written as the name of a folder."""

    def __init__(self, folder: Folder, files: Mapping[str, str] | None = None) -> None:
        super().__init__(files or {})
        self.folder = folder


def as_written(value: Any) -> Any:
    return value.folder if isinstance(value, FolderFiles) else value


def _files_or_folder(value: Any, validate: Callable[[Any], Any]) -> Any:
    if isinstance(value, list):
        raise invalid("`files` is a list.", "Name one folder, or write `path: content` lines.")
    if isinstance(value, str):
        return FolderFiles(Folder(TypeAdapter(FilePath).validate_python(value)))
    return validate(value)


def _permission_rule(rule: str) -> str:
    if not (found := _RULE.fullmatch(rule)):
        fix = 'Write a tool, such as `Write`, or a tool with a pattern, such as `"Bash(gh *)"`.'
        raise invalid(f"`{rule}` is not a permission rule.", fix)
    usual = {name.lower(): name for name in _USUAL_TOOLS}
    meant = usual.get(closest(found[1].lower(), usual, 0.75) or "")
    if meant and meant != found[1] and "_" not in found[1]:
        raise invalid(f"No agent has a tool called `{found[1]}`.", f"Did you mean `{meant}`?")
    return rule


class World(Strict):
    workspace: Annotated[FilePath, AfterValidator(Folder)] | None = None
    """A folder that is the trial's project, in place of the repository."""
    files: Annotated[
        dict[FilePath, str], WrapValidator(_files_or_folder, json_schema_input_type=dict[str, str] | str)
    ] = {}
    """Files to lay into the workspace: `path: content`, or a folder of the repository."""
    setup: ShellCommand | None = None
    """A shell command that runs in the workspace before the agent starts."""
    allow: OneOrMore[Annotated[Text, AfterValidator(_permission_rule)]] = []
    """Permissions for the trial, such as `Write` or `Bash(gh *)`. The project's deny rules outrank them."""
    fakes: Fakes = Field(default_factory=Fakes)
    """Commands and tools that answer with canned results."""

    @property
    def folders(self) -> dict[str, Folder]:
        """By the key that names each."""
        named = {"workspace": self.workspace, "files": as_written(self.files)}
        return {key: folder for key, folder in named.items() if isinstance(folder, Folder)}

    @field_serializer("workspace", "files")
    def _with_contents(self, value: Any) -> Any:
        """Whatever is keyed on a case is then keyed on its folders' files too."""
        folder = as_written(value)
        if not isinstance(folder, Folder):
            return value
        contents = {ascii(path): entry[:2] for path, entry in folder.entries.items()}
        return {"folder": str(folder), "contents": contents} if contents else str(folder)
