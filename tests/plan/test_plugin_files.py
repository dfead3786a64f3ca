"""What a plugin ships is behaviour, in every maker's layout."""

import json

import pytest

from agent_eval.plan.permissions.diff import permission_changes
from agent_eval.plan.visibility import is_unseen_edit, reach_of_skill
from agent_eval.repo.agent_files import AgentFiles
from agent_eval.repo.tree import Sides
from tests.support.trees import tree_of

MARKERS = [
    f"{maker}plugin.json"
    for maker in (".claude-plugin/", ".cursor-plugin/", ".plugin/", ".github/plugin/", "")
]
MARKERS.append("gemini-extension.json")
SHIPPED = ["prompts/security.md", "prompts/tests/review.md", "lib/scan.py", "data.csv", "docs/steps.md"]
LEFT = ["README.md", "SECURITY.md", "docs/design.md", "tests/a.md", "evals-extra/a.yml", "lib/test_scan.py"]


def behaviour(files):
    return set(filter(AgentFiles(tree_of(files)).reader, files))


@pytest.mark.parametrize("marker", MARKERS)
def test_all_but_notes_and_tests(marker):
    own = {f"p/{marker}": "{}", "p/agents/a.md": "Follow docs/steps.md."}
    files = own | {f"p/{name}": "x" for name in (*SHIPPED, *LEFT)} | {"src/a.md": "x"}
    assert behaviour(files) == {*own, *(f"p/{name}" for name in SHIPPED)}


def test_a_plugin_at_the_root_leaves_the_projects_own_code_alone():
    own = {
        ".claude-plugin/plugin.json": '{"hooks": "./config/events.json"}',
        "config/events.json": "{}",
        "commands/a.md": 'Run "${CLAUDE_PLUGIN_ROOT}"/lib/run.js on src/index.ts. See [it](../docs/how.md).',
        **dict.fromkeys(("lib/run.js", "lib/util.js", "docs/how.md", "personas/critic.md"), "x"),
    }
    others = dict.fromkeys(("src/index.ts", "package.json", "NOTES.md", "docs/a.md", ".github/a/b.md"), "x")
    assert behaviour(own | others) == set(own)


def test_a_marketplace_marks_a_plugin_and_other_softwares_manifest_does_not():
    market = {".claude-plugin/marketplace.json": '{"plugins": [{"source": "./p"}]}', "p/prompts/a.md": "x"}
    assert behaviour(market | {"panel/plugin.json": "{}", "panel/hooks/use.ts": "x"}) == set(market)


@pytest.mark.parametrize("marker", MARKERS)
@pytest.mark.parametrize("place", ["agents", "reviewers"])
def test_a_subagent_gets_more_tools(marker, place):
    path = f"p/{place}/a.agent.md"

    def side(tools):
        manifest = json.dumps({"agents": ["./reviewers/"]})
        return tree_of({f"p/{marker}": manifest, "p/commands/a.md": "x", path: f"---\ntools: {tools}\n---\n"})

    (change,) = permission_changes(Sides(side("[read]"), side("[read, execute]")), {path: [path]})
    assert change.widens and "`execute`" in change.words


@pytest.mark.parametrize("marker", [*MARKERS, "package.json"])
def test_a_new_version_is_no_behaviour(marker):
    sides = Sides(*(tree_of({f"p/{marker}": json.dumps({"version": v})}) for v in ("1.0.0", "1.1.0")))
    assert is_unseen_edit(sides, f"p/{marker}")


@pytest.mark.parametrize(
    ("edit", "is_unseen"),
    [
        ({"owner": {"name": "B", "email": "b@example.com"}, "metadata": {"version": "2"}}, True),
        ({"plugins": [{"name": "kit", "source": "./kit", "tags": ["a"], "author": {"name": "B"}}]}, True),
        ({"plugins": [{"name": "kit", "source": "./other"}]}, False),
        ({"metadata": {"pluginRoot": "./other"}}, False),
        ({"owner": "B"}, False),
        ({"keywords": "a"}, False),
        ({"homepage": "no address"}, False),
    ],
)
def test_only_valid_fields_for_people_are_passed_over(edit, is_unseen):
    path = ".claude-plugin/marketplace.json"
    before = {"owner": {"name": "A"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    sides = Sides(*(tree_of({path: json.dumps(data)}) for data in (before, before | edit)))
    assert is_unseen_edit(sides, path) == is_unseen
    assert not is_unseen_edit(Sides(sides.base, tree_of({path: "{"})), path)


@pytest.mark.parametrize(
    ("line", "reach"),
    [("license: MIT", "body"), ("metadata: {short-description: B}", "listing"), ("novel: 1", "everything")],
)
def test_how_far_a_new_key_of_a_skill_reaches(line, reach):
    assert reach_of_skill("---\ndescription: A\n---\nDo.", f"---\ndescription: A\n{line}\n---\nDo.") == reach
