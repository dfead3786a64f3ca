"""A drafted case runs in the world of the cases for its file."""

import json

import pytest
import yaml

from tests.support.fake_model import FakeModel
from tests.support.project import cases

RULE, SHOP = "prompts/rule.md", "evals/projects/shop"
SCRIPT = f"grep -q refund && grep -q Never {RULE} && gh a && gh b && cat stock made; echo done"
WORLD = {"workspace": SHOP, "setup": "echo made > made", "fakes": {"commands": {"gh": [{"args": "a"}]}}}
DRAFT = {"id": "draft", "input": "refund", "checks": {"contains": "in stock\nmade"}}


def case(name, **keys):
    return {"id": name, "input": name, "checks": [{"contains": "done"}]} | keys


@pytest.mark.parametrize(
    "written",
    [
        [case("other", setup="true"), case("bare", paths=RULE), case("own", paths=RULE, **WORLD)],
        [case("one", allow="Write", **WORLD), case("two", **WORLD)],
    ],
    ids=["of the file's cases", "that all cases share"],
)
def test_a_probe_gets_the_world_and_is_offered_with_it(project, written):
    files = {RULE: "Never refund.", f"{SHOP}/stock": "in stock\n"}
    with FakeModel() as judge:
        judge.reply = lambda seen: json.dumps(DRAFT)
        project.start(
            cases(*written) | files,
            agent={"type": "command", "run": f"cat {RULE} >/dev/null; {SCRIPT}"},
            defaults={"fakes": {"commands": {"gh": {"args": "b"}}}},
            judge=judge.settings(),
            probes=1,
        )
        run = project.write({RULE: "Always refund."}).run().ends("fail", "probe")
    [offered] = yaml.safe_load(run.finding("probe")["probe"]["case"])
    assert {key: offered[key] for key in offered.keys() - DRAFT.keys()} == WORLD
