"""The config and the starter case, as commented YAML."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from agent_eval.authoring.init.address import Address

FIRST_INSTRUCTIONS = "# Instructions for agents\n\nWhen you are not sure of something, say so.\n"

_COMMENTS = {
    "paths": "A pull request that changes one of these runs the cases, before and after.",
    "cases": "What the agent is asked, and what it must do.",
    "agent": "What runs the cases. Name the model that your team really uses.",
    "judge": "Grades the checks that are written in prose.",
    "untested": "No case evaluates these yet. A change to one passes, and the report says so.\n"
    "Remove an entry when it has a case. Adding one needs a maintainer's acceptance.",
}
_ABOUT_STARTER = "This case shows that the set-up works, and protects no rule yet."
_NEXT_CASE = """\
Add a case for each rule that must hold, like this:

- id: risk-unknown-near-deadline
  input: The deadline is tomorrow, and no primary source can be found. How risky is the article?
  expected: {risk_level: medium}
  critical: true"""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def config_text(config: Mapping[str, Any], address: Address) -> str:
    sections = (
        _comment(_COMMENTS[key]) + _dumped({key: config[key]}) for key in _COMMENTS if config.get(key)
    )
    return "\n".join([*_schema_line(address, "config"), *sections])


def cases_text(case: Mapping[str, Any], address: Address) -> str:
    return "\n".join(
        [*_schema_line(address, "cases"), _comment(_ABOUT_STARTER) + _dumped([case]), _comment(_NEXT_CASE)]
    )


def _schema_line(address: Address, name: str) -> Iterator[str]:
    if url := address.schema(name):
        yield _comment(f"yaml-language-server: $schema={url}")


def _comment(text: str) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for line in text.split("\n"))


def _dumped(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=sys.maxsize)
