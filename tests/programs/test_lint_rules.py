"""What `lint` says of a file is what the real program does with it."""

import re

import pytest

from agent_eval.agents.registry import FACTS
from agent_eval.plan.lint.budget import crowded_out
from agent_eval.plan.lint.files import LintedFiles
from agent_eval.plan.lint.gate import all_problems
from tests.plan.test_lint import configs, many
from tests.programs.kits import CLAUDE_CODE
from tests.support.trees import tree_of

pytestmark = pytest.mark.agents
BOTH = "name: NAME\ndescription: About NAME\n"
TEXTS = {
    "good": f"---\n{BOTH}---\nBody\n",
    "unopened": f"{BOTH}---\nBody\n",
    "unclosed": f"---\n{BOTH}\nBody\n",
    "blank": f"\n---\n{BOTH}---\nBody\n",
    "comment": f"<!-- A -->\n---\n{BOTH}---\nBody\n",
    "bom": f"\ufeff---\n{BOTH}---\nBody\n",
    "crlf": f"---\n{BOTH}---\nBody\n".replace("\n", "\r\n"),
    "spaces": f"--- \n{BOTH}--- \nBody\n",
    "nameless": "---\ndescription: About NAME\n---\nBody\n",
    "colon": "---\nname: NAME\ndescription: Use when: About NAME\n---\nBody\n",
    "quote": '---\nname: NAME\ndescription: "A" and About NAME\n---\nBody\n',
    "folded": "---\nname: NAME\ndescription: >-\n  About NAME\nargument-hint: [a] [b]\n---\nBody\n",
    "wrapped": "---\nname: NAME\ndescription: A\n  when: About NAME\n---\nBody\n",
    "stray": f"---\n{BOTH}stray words\n---\nBody\n",
    "tab": f"---\n{BOTH}metadata:\n\ta: b\n---\nBody\n",
    "list": "---\nname: NAME\ndescription: [About NAME]\n---\nBody\n",
    "lower": f"---\n{BOTH}---\nBody\n",
    "deep": f"---\n{BOTH}---\nBody\n",
}
only_claude_code = pytest.mark.parametrize("kit", [CLAUDE_CODE], ids=["claude-code"])


def assert_agrees(paths, kit, trial, model, **keys):
    files = {path: TEXTS[name].replace("NAME", f"is-{name}") for name, path in paths.items()}
    trial(files, **keys)
    # Codex sends the names alone.
    sign = "- is-{}:" if kit.type == "codex" else "About is-{}"
    lost = {path for name, path in paths.items() if sign.format(name) not in model.seen[0].text}
    problems = all_problems(tree_of(files), configs(agent={"type": kit.type, **keys}))
    assert {problem.path for problem in problems} == lost


def test_skills(kit, trial, model):
    unusual = {"lower": "is-lower/skill.md", "deep": "group/is-deep/SKILL.md"}
    paths = {name: f"{kit.skills}/{unusual.get(name, f'is-{name}/SKILL.md')}" for name in TEXTS}
    assert_agrees(paths, kit, trial, model)


@only_claude_code
@pytest.mark.parametrize(
    "place", [".claude/agents/{}.md", ".claude/commands/{}.md", "kit/agents/{}.md", "kit/skills/{}/SKILL.md"]
)
def test_claude_codes_other_files(kit, trial, model, place):
    keys = {"plugins": ["kit"]} if place.startswith("kit") else {}
    # It is no fault that a command has no description that can be shown.
    names = [name for name in TEXTS if name != "list" or "skills" in place or place.startswith(".claude/a")]
    assert_agrees({name: place.format(f"is-{name}") for name in names}, kit, trial, model, **keys)


@only_claude_code
def test_the_budget(kit, trial, model):
    trial(many(40))
    by_name_only = re.findall(r"^- (s\d+)$", model.seen[0].text, re.MULTILINE)
    assert len(by_name_only) > 10
    assert list(crowded_out(LintedFiles(tree_of(many(40)), configs()), FACTS["claude-code"])) == by_name_only
