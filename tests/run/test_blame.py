"""Blame through the whole gate."""

import pytest

from tests.support.fake_github import FakeGitHub
from tests.support.fake_model import FakeModel
from tests.support.project import CHANGE_B, EXCEPTION, ORDINARY, SKILL, behaviour, cases, config, skill
from tests.support.runner import run_action

NOTES = ".agents/skills/triage/NOTES.md"
BOTH = "if all('new' in open(p).read() for p in ('prompts/a.md', 'prompts/b.md')): answer = 'low'"


def notes(word):
    return {NOTES: "".join(f"{word} {number}\nkept\n" for number in range(6))}


def test_the_guilty_hunk_of_eight_is_named_with_its_evidence_and_cached(project, tmp_path):
    change = notes("new") | {SKILL: skill(EXCEPTION).replace("Rates", "Judges")}
    project.start(notes("old")).write(change)
    run = project.run("--cache", tmp_path / "cache").ends("fail", "critical", "regression")
    finding = run.finding("critical")
    assert (finding["path"], finding["line"]) == (SKILL, 6)
    assert "with this hunk alone: 0 of 5 pass; without it: 5 of 5." in run.log and f"+ {EXCEPTION}" in run.log
    counted = sum(2 * case["head"]["trials"] for case in run.report["cases"])
    assert run.report["agent_calls"] - counted == finding["blame"]["calls"] <= 50
    again = project.run("--cache", tmp_path / "cache")
    assert (again.finding("critical"), again.report["agent_calls"]) == (finding, 0)


def test_two_hunks_that_only_break_together_each_get_an_annotation(project):
    old, new = ({f"prompts/{name}.md": word for name in "abc"} for word in ("old", "new"))
    with FakeGitHub() as github:
        run_action(project.start(old | behaviour(BOTH)).commit(new), github).ends(
            "fail", "critical", "regression"
        )
    noted = github.checks[0]["output"]["annotations"]
    assert [note["path"] for note in noted] == ["prompts/a.md", "prompts/b.md"]
    assert "these 2 hunks together: 0 of 5 pass" in noted[0]["message"]
    assert "caused by" in github.posted[0]


def test_a_new_model_can_be_the_cause(project):
    with FakeModel() as model:
        model.reply = lambda seen: "low" if seen.body["model"] == "fake-model" else "high"
        agent = {"type": "chat", "instructions": SKILL, **model.settings()}
        project.start(cases(ORDINARY), agent=agent).write(CHANGE_B | config(agent=agent | {"model": "other"}))
        assert project.run().finding("regression")["blame"]["culprits"][0]["what"] == "the `agent` section"


def test_near_the_cap_it_is_undetermined_and_the_verdict_stands(project):
    project.start(notes("old") | behaviour("result = {'cost_usd': 1}"), max_spend_usd=25)
    run = project.write(notes("new") | CHANGE_B).run().ends("fail", "critical", "regression")
    assert "Cause: undetermined, as more trials could have reached `max_spend_usd`" in run.log
    assert run.finding("critical")["path"] and run.report["spend_usd"] < 25


def test_one_hunk_needs_no_search(project):
    assert project.start().write(CHANGE_B | {"README.md": "Hi"}).run().finding("critical")["blame"] is None


@pytest.mark.parametrize(
    "path", ["prompts/new/rules.md", "prompts/old/rules.md"], ids=["renamed", "new mode"]
)
def test_a_moved_files_edits_are_searched_by_hunk(project, path):
    reads = "import glob\nif 'careless' in open(glob.glob('prompts/*/rules.md')[0]).read(): answer = 'low'"
    project.start(behaviour(reads) | {"prompts/old/rules.md": "one\ntwo\nthree\nfour\ncareful\n"})
    project.write({"prompts/old/rules.md": None} | {path: "1\ntwo\nthree\nfour\ncareless\n"})
    (project.path / path).chmod(0o755)
    finding = project.run().finding("critical")
    assert (finding["path"], finding["line"]) == (path, 5)


def test_a_file_that_nobody_listed_can_be_the_cause(project):
    project.start(notes("old") | behaviour("if os.path.exists('lib/flag'): answer = 'low'"))
    assert (
        project.write(notes("new") | {"README.md": "Hi", "lib/flag": "on"}).run().finding("critical")["path"]
        == "lib/flag"
    )
