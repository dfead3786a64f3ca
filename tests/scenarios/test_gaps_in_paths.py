"""Findings that follow from given traces, without running an agent."""

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.core.transcript import Reads, Transcript
from agent_eval.core.trial import Pair, Trial
from agent_eval.plan.plan import make_plan
from agent_eval.repo.tree import Sides
from agent_eval.run.coverage.coverage import Loaded, cover
from agent_eval.run.coverage.unwatched import gaps_in_paths
from agent_eval.runtime.session import open_session
from tests.support.project import CRITICAL, SKILL, cases, config, skill
from tests.support.trees import tree_of


def findings(files, change=None, keys=None, **seen):
    base = tree_of({SKILL: skill()} | cases(CRITICAL) | config(**keys or {}) | files)
    sides = Sides(base, base.changed(tree_of(change or {}).entries))
    with open_session(Secrets()) as session:
        plan = make_plan(sides, Options(run_all=True), session)
    trial = Trial.of(Transcript(**seen))
    loaded = {None: Loaded(sides, [Pair(trial, trial)])}
    covered = filter(None, (cover(sides, each, loaded)[1] for each in plan.changes))
    return [*covered, *gaps_in_paths(plan, loaded, "agent-eval.yml")]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Follow [the policy](../../../docs/policy.md#refunds).", True),
        ("Read `docs/policy.md` first.", True),
        ("詳細はdocs/policy.mdを参照", True),
        ("Read ${CLAUDE_PROJECT_DIR}/docs/policy.md.", True),
        ("Read old/docs/policy.md and docs/policy.md.bak.", False),
        ("Look around.", False),
    ],
)
def test_a_coding_agents_reads_count_where_its_instructions_name_them(text, named):
    files = {SKILL: skill(text), "docs/policy.md": "See src/app.py", "src/app.py": ""}
    found = findings(files, files_read=tuple(files))
    assert [finding.path for finding in found] == ["docs/policy.md"] * named


def test_an_agent_that_reads_the_whole_tree_gets_one_finding_whose_lines_work():
    files = dict.fromkeys([*(f"{top}/{n}" for top in "abcdef" for n in "xyz"), "README", "[a] b", "g/#h"], "")
    reads = Reads(trial=(*files, SKILL))
    [finding] = findings(files, reads=reads)
    lines = [line.strip('"').replace("\\\\", "\\") for line in finding.fix.split("`")[1::2][:-2]]
    assert len(lines) == 9
    assert findings(files, keys={"ignore": lines}, reads=reads) == []
    assert findings(files, keys={"paths": lines}, reads=reads) == []


def test_a_manifest_that_only_setup_was_seen_to_read():
    found = findings({"uv.lock": "", "README.md": ""}, reads=Reads(setup=("uv.lock", "README.md")))
    assert [finding.path for finding in found] == ["uv.lock"]


def test_where_reads_cannot_be_seen_the_agent_has_to_report_them():
    change, hidden = {"prompts/a.md": "new"}, Reads(visible=False)
    [finding] = findings({}, change, reads=hidden)
    assert "noatime" in finding.fix
    assert findings({}, change, reads=hidden, files_read=("prompts/a.md",)) == []
