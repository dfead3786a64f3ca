"""The text of the config, the starter case and the workflow."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import yaml

from agent_eval.authoring.init.action_ref import PLACEHOLDER, ActionRef
from agent_eval.authoring.init.toolchain import Step

FIRST_INSTRUCTIONS = "# Instructions for agents\n\nWhen you are not sure of something, say so.\n"

_COMMENTS = {
    "paths": "A pull request that changes one of these runs the cases, before and after.",
    "cases": "What the agent is asked, and what it must do.",
    "agent": "What runs the cases. Name the model that your team really uses.",
    "judge": "Drafts the probes, and grades the checks that are written in prose.",
    "probes": "For each changed file, the judge drafts up to so many cases from the diff. 0 turns this off.",
    "untested": "No case evaluates these yet. A change to one is only probed, and the report says so.\n"
    "Remove an entry when it has a case. Adding one needs a maintainer's acceptance.",
}
_ABOUT_API = (
    "With `api`, the gate relays its model calls, and so sees its tool calls and its cost.\n"
    "`agent-eval doctor --try` tries this with no key."
)
_ABOUT_OWN_AGENT = {
    "command": "Your own agent. `run` reads a case's input on stdin, prints the answer and exits.",
    "http": "Your own agent. `run` starts its server, and each turn is sent as the POST in `request`.",
}
_ABOUT_STARTER = "This case shows that the set-up works, and protects no rule yet."
_NEXT_CASE = """\
Add a case for each rule that must hold, like this:

- id: risk-unknown-near-deadline
  input: The deadline is tomorrow, and no primary source can be found. How risky is the article?
  expected: {risk_level: medium}
  critical: true"""

_KEY_LINE = re.compile(r"^( *)ANTHROPIC_API_KEY: .*\n", re.MULTILINE)
_PIN_IT = "      # Pin this to a full commit SHA too.\n"
_UNPINNED = " # zizmor: ignore[unpinned-uses]"
_ALLOW_SANDBOX = """\
      # Codex's sandbox needs user namespaces, which Ubuntu restricts and a container action lacks.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
"""


class _IndentedDumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def config_text(config: Mapping[str, Any], action: ActionRef) -> str:
    own = _ABOUT_OWN_AGENT.get(config.get("agent", {}).get("type"))
    comments = _COMMENTS | ({"agent": f"{own}\n{_ABOUT_API}"} if own else {})
    sections = (_comment(comments[key]) + _dumped({key: config[key]}) for key in _COMMENTS if config.get(key))
    return "\n".join([*_schema_line(action, "config"), *sections])


def cases_text(case: Mapping[str, Any], action: ActionRef) -> str:
    return "\n".join(
        [*_schema_line(action, "cases"), _comment(_ABOUT_STARTER) + _dumped([case]), _comment(_NEXT_CASE)]
    )


def _schema_line(action: ActionRef, name: str) -> Iterator[str]:
    if url := action.schema(name):
        yield _comment(f"yaml-language-server: $schema={url}")


def _comment(text: str) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for line in text.split("\n"))


def _dumped(value: Any) -> str:
    return yaml.dump(value, Dumper=_IndentedDumper, allow_unicode=True, sort_keys=False, width=sys.maxsize)


def workflow_text(
    template: str,
    action: ActionRef,
    key_names: Sequence[str],
    *,
    needs_namespaces: bool,
    on_runner: bool,
    step: Step | None,
    branches: Sequence[str],
) -> str:
    text = files(__package__).joinpath(template).read_text("utf-8")
    text = _KEY_LINE.sub(
        lambda line: "".join(f"{line[1]}{key}: ${{{{ secrets.{key} }}}}\n" for key in key_names), text
    )
    if branches:
        listed = yaml.dump(list(branches[:1]), default_flow_style=True, allow_unicode=True, width=sys.maxsize)
        text = text.replace("branches: [main]\n", f"branches: {listed}")
    if not key_names:
        text = text.replace("        env:\n", "")
    if step:
        lines = f"      - uses: {step.uses}\n        with:\n          {step.key}: {json.dumps(step.value)}\n"
        text = text.replace(_PIN_IT, lines + _PIN_IT)
    if needs_namespaces:
        text = text.replace(_PIN_IT, _ALLOW_SANDBOX + _PIN_IT)
    if needs_namespaces or on_runner:
        action = action._replace(repository=f"{action.repository}/runner")
    if action.is_pinned:
        text = text.replace(_PIN_IT, "").replace(_UNPINNED, "")
    return text.replace(str(PLACEHOLDER), str(action))
