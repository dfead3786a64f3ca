"""Adding an agent type takes a module and a line in the registry, because no other code knows the types."""

import ast
from pathlib import Path

import pytest

import agent_eval
from agent_eval.agents.own_agent import OwnCodeAgent
from agent_eval.agents.own_code import OwnCodeSettings
from agent_eval.agents.registry import AGENTS, FACTS, PROGRAMS
from agent_eval.repo.agent_files import AgentFiles
from tests.support.trees import tree_of

SOURCE = Path(agent_eval.__file__).parent
CLASSES = {kind.__name__ for kind in (*AGENTS.values(), OwnCodeSettings, OwnCodeAgent)}
# An API may have the name of its vendor's program.
NAMES = {*PROGRAMS, *(program.title for program in FACTS.values())} - {p.api for p in FACTS.values()}


def knows_a_type(node):
    match node:
        case ast.alias(name=name):
            return name in CLASSES
        case ast.Call(func=ast.Name(id="isinstance"), args=[_, classes]):
            return "ProgramSettings" in ast.unparse(classes)
        case ast.Compare(left=ast.Attribute(attr="type"), comparators=[other]):
            return any(getattr(part, "value", None) in AGENTS for part in ast.walk(other))
        case ast.Constant(value=value):
            return value in NAMES
    return False


@pytest.mark.parametrize(
    "code",
    [
        "from x import ChatSettings",
        "isinstance(a, ProgramSettings)",
        "a.type in ('http', 'x')",
        "{'codex': 1}",
    ],
)
def test_the_ways_to_ask_for_a_type_are_found(code):
    assert any(map(knows_a_type, ast.walk(ast.parse(code))))


def test_nothing_outside_the_package_asks_which_type_an_agent_has():
    found = [
        f"{path.relative_to(SOURCE)}:{node.lineno}"
        for path in SOURCE.rglob("*.py")
        if not path.is_relative_to(SOURCE / "agents")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if knows_a_type(node)
    ]
    assert found == []


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_programs_files_are_read_by_it_and_count_as_agent_files(kind):
    program = FACTS[kind]
    skills = (f"{folder}/a/SKILL.md" for folder in program.skill_folders)
    for path in (*program.instructions, *program.at_start, *skills):
        tree = tree_of({path: "Text."})
        assert PROGRAMS[kind].reads(path, tree) and AgentFiles(tree).reader(path), path
