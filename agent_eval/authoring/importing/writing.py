"""Writes cases as YAML that reads back the same."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from agent_eval.authoring.new_files import write_all
from agent_eval.checks.json_answer import equal
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.nested import map_texts
from agent_eval.core.schema import Unquoted, with_json_literals
from agent_eval.core.text import one_line
from agent_eval.repo.readers.yaml_reader import read_yaml

_OTHER_BREAKS = re.compile("[\x85\u2028\u2029]")
_SHORT_LIST = 60


class _Quoted(str):
    pass


def _with_line_ends(case: dict[str, Any]) -> dict[str, Any]:
    """A check drops the last line break of a block, so text that needs it goes in quotes."""
    checks = map_texts(lambda text: _Quoted(text) if text.endswith("\n") else text, case["checks"])
    return case | {"checks": checks}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, text: str) -> yaml.Node:
        is_literal = not isinstance(with_json_literals(Unquoted(text)), str)
        # A block that keeps its last blank lines would take in the one between two cases.
        ends_blank = text.endswith("\n\n") or text == "\n"
        needs_quotes = isinstance(text, _Quoted) or is_literal or ends_blank or _OTHER_BREAKS.search(text)
        style = '"' if needs_quotes else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)

    def items(self, items: list[Any]) -> yaml.Node:
        is_short = all(isinstance(item, str) and "\n" not in item for item in items)
        flow = is_short and sum(map(len, items)) < _SHORT_LIST
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=flow)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_multi_representer(str, _Dumper.text)
_Dumper.add_representer(list, _Dumper.items)
_Dumper.add_multi_representer(dict, _Dumper.represent_dict)


def as_yaml(cases: Sequence[dict[str, Any]], comments: Iterable[str] = ()) -> str:
    header = "".join(f"# {one_line(comment)}\n" for comment in comments)
    blocks = (
        yaml.dump([case], Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=limits.RULES_FILE_BYTES)
        for case in map(_with_line_ends, cases)
    )
    return "\n".join([header, *blocks]).lstrip("\n")


def code_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}_checks")


def write_new(
    path: Path, cases: Sequence[dict[str, Any]], comments: Iterable[str], code: Mapping[str, bytes]
) -> None:
    folder = code_folder(path)
    if code and (folder.exists() or folder.is_symlink()):
        cause = "The code of the checks would go here, and nothing is ever overwritten."
        raise FatalError(cause, fix="Give `--out` another name.", path=str(folder))
    content = as_yaml(cases, comments).encode()
    if len(content) > limits.RULES_FILE_BYTES:
        cause = f"The cases come to more than {limits.RULES_FILE_BYTES // limits.MIB} MiB."
        raise FatalError(cause, fix="Split the source.", path=str(path))
    for case, read in zip(cases, with_json_literals(read_yaml(str(path), content).data), strict=True):
        if not equal(case, read):
            cause = f"Case `{case['id']}` holds a key or a number that a case file cannot."
            raise FatalError(cause, fix="Take it out of the source, and write it by hand.")
    files = {str(folder / name): source for name, source in code.items()} | {str(path): content}
    write_all(Path(), files, "Name a new file in a folder that you may write to.")
