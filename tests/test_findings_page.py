"""Findings link to docs/findings.md by their kind, so it has a heading for each."""

import ast
import re
from functools import cache

from tests.support.project import ROOT

SOURCE = ROOT / "agent_eval"
PAGE = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
BY_KEYWORD = {"Finding", "_finding", "weaken", "_weaken", "weaken_file"}
BY_FIRST_ARGUMENT = {"Problem", "SetupFinding", "SetupFinding.of", "finding"}
# The files that hand a finding its kind in a variable, with the kinds that no call spells out.
INDIRECT = {
    "authoring/doctor/config_checks.py": {"unknown-tool"},
    "authoring/doctor/gate_steps.py": set(),
    "authoring/doctor/run.py": set(),
    "config/comparison.py": {"rule-changed", "judge-changed"},
    "core/finding.py": {"base-rules-invalid"},
    "plan/lint/budget.py": {"long-instructions", "long-skill"},
    "plan/lint/gate.py": set(),
    "plan/lint/settings.py": {"settings"},
    "run/memory/remembering.py": set(),
    "stats/findings.py": {"more-cost", "more-latency"},
}


def kinds_given(node):
    match node:
        case ast.ClassDef(name=name, bases=bases) if "FatalError" in (name, *map(ast.unparse, bases)):
            return [s.value for s in node.body if isinstance(s, ast.Assign) and s.targets[0].id == "kind"]
        case ast.Call(func=ast.Name() | ast.Attribute() as called):
            names = {ast.unparse(called), getattr(called, "attr", "")}
            if names & BY_KEYWORD or (names == {"cls", ""} and "gate" in [k.arg for k in node.keywords]):
                return [keyword.value for keyword in node.keywords if keyword.arg == "kind"]
            if names & BY_FIRST_ARGUMENT:
                return node.args[:1]
    return []


@cache
def sources():
    return {path.relative_to(SOURCE).as_posix(): path.read_text("utf-8") for path in SOURCE.rglob("*.py")}


def test_the_headings_are_the_kinds_in_the_source():
    kinds, indirect = set().union(*INDIRECT.values()), set()
    for path, text in sources().items():
        if not re.search("[Ff]inding|Problem|FatalError", text):
            continue
        for kind in (kind for node in ast.walk(ast.parse(text)) for kind in kinds_given(node)):
            if isinstance(kind, ast.Constant):
                kinds.add(kind.value)
            else:
                indirect.add(path)
    assert indirect == INDIRECT.keys()
    assert sorted(re.findall(r"^### (.+)", PAGE, re.MULTILINE)) == sorted(kinds)


def test_the_indirect_kinds_still_exist():
    text = "".join(sources().values())
    text = text.replace('f"more-{gate}"', '"more-cost" "more-latency"')
    assert [kind for kinds in INDIRECT.values() for kind in kinds if f'"{kind}"' not in text] == []


def test_each_kind_has_a_cause_a_fix_and_an_example():
    entries = re.findall(r"^### .+\n\n- Cause: .+\n- Fix: .+\n- Example: .+", PAGE, re.MULTILINE)
    assert len(entries) == PAGE.count("\n### ")
