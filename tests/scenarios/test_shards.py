"""`--shard` and `merge`."""

import json
import shutil

import pytest

from tests.support.project import (
    CHANGE_B,
    COMMAND_AGENT,
    CRITICAL,
    HARMLESS,
    ORDINARY,
    behaviour,
    cases,
    skill,
)

SUITE = cases(CRITICAL | {"critical": False}, *(ORDINARY | {"id": f"c{n}"} for n in range(4)))


def shard(project, share):
    path = project.root / "shards" / f"{share[0]}.json"
    done = project.cli("run", "--shard", share, "--json", path)
    assert done.returncode == 0 and "no verdict until the merge" in done.stdout, done.stdout
    return path


def merge(project, *args):
    return project.run(project.root / "shards", *args, command="merge")


def summary(run):
    return [(case["id"], case["status"], case["head"]["trials"]) for case in run.report["cases"]]


@pytest.mark.slow
@pytest.mark.parametrize(("change", "end"), [(HARMLESS, ["pass"]), (CHANGE_B, ["fail", "regression"])])
def test_the_merge_decides_as_one_machine_does_on_the_shards_trials(project, change, end):
    costly = behaviour("result = {'cost_usd': 0.25}")
    project.start(SUITE | costly, gates={"max_latency_increase": "off"}, max_spend_usd=140)
    whole = project.write(change).run().ends(*end)
    parts = [json.loads(shard(project, f"{number}/7").read_text()) for number in range(1, 8)]
    merged = merge(project).ends(*end)
    assert summary(merged) == summary(whole)
    for total in ("agent_calls", "spend_usd"):
        assert merged.report[total] == whole.report[total]
    assert [case["id"] for part in parts for case in part["shard"]["cases"]] == [
        row[0] for row in summary(whole)
    ]
    assert parts[0]["agent_calls"] == 2 * whole.case(CRITICAL["id"])["head"]["trials"]


@pytest.mark.parametrize(
    "fault", ["Missing", "repeated", "another run", "one of", "not a whole", "not a shard"]
)
def test_a_wrong_set_of_shards_is_an_error(project, fault):
    first = shard(project.start(SUITE).write(HARMLESS), "1/2")
    second = first.with_name("2.json")
    if fault == "repeated":
        shutil.copy(first, second)
    elif fault == "another run":
        shard(project.write(CHANGE_B), "2/2")
    elif fault == "one of":
        shard(project, "2/3")
    elif fault == "not a whole":
        second.write_text(first.read_text()[:200])
    elif fault == "not a shard":
        project.cli("run", "--json", first)
    assert fault in merge(project).ends("error", "error").finding("error")["message"]


def test_a_shards_errors_reach_the_merge(project):
    project.start(SUITE).write(behaviour("sys.exit(1)"))
    done = project.cli("run", "--shard", "1/1", "--json", project.root / "shards/1.json")
    assert done.returncode == 2 and "20 of 40 trials errored" in done.stdout
    merge(project).ends("error", "error")


def test_the_shards_together_are_held_to_the_cap(project):
    project.start(SUITE | behaviour("result = {'cost_usd': 1}"), max_spend_usd=15).write(HARMLESS)
    shard(project, "1/2"), shard(project, "2/2")
    assert "max_spend_usd" in merge(project).ends("error", "error").log


def test_the_merge_finishes_for_a_shard_that_reached_its_share_of_the_cap(project):
    project.start(cases(ORDINARY) | behaviour("result = {'cost_usd': 1}"), max_spend_usd=8, concurrency=1)
    parts = [json.loads(shard(project.write(HARMLESS), f"{number}/4").read_text()) for number in range(1, 5)]
    assert [part["spend_usd"] for part in parts] == [2, None, None, None]
    merged = merge(project).ends("pass")
    # The call that reached the share gave no trial, and is made again.
    assert (summary(merged)[0][2], merged.report["spend_usd"]) == (2, 5)


def test_shards_inside_the_working_tree_are_no_part_of_it(project):
    project.start(SUITE).write(HARMLESS)
    for number in (1, 2):
        project.cli("run", "--shard", f"{number}/2", "--json", f"{number}.json")
    project.run("1.json", "2.json", command="merge").ends("pass")


@pytest.mark.parametrize("share", ["0/2", "3/2", "1", "a/b"])
def test_a_bad_share_is_explained(project, share):
    run = project.start().run("--shard", share)
    assert run.code == 2 and "such as 1/4" in run.log


def test_a_secret_in_a_skills_name_is_stored_masked_and_still_covers_it(project):
    name, path = "article-preflight", ".agents/skills/article-preflight/SKILL.md"
    reports = behaviour(f"result = {{'skills': [{name!r}], 'files_read': [{path!r}]}}")
    project.start(reports | {path: skill(name=name)}, agent=COMMAND_AGENT | {"env": "NAME"})
    project.write({path: skill("Another rule.", name)}).env["NAME"] = name
    project.cli(
        "run", "--shard", "1/1", "--json", project.root / "shards/1.json", "--cache", project.root / "cache"
    )
    merge(project).ends("pass")
    stored = "".join(file.read_text() for file in (project.root / "cache").rglob("*.jsonl"))
    assert "***" in stored and name not in stored


def test_a_shard_that_a_guard_stopped_is_no_part_of_a_merge(project):
    project.start(SUITE, guards=[{"run": f"test -e {project.root / 'mended'}"}]).write(HARMLESS)
    project.cli("run", "--shard", "1/1", "--json", project.root / "shards/1.json")
    (project.root / "mended").touch()
    assert "This shard did not finish" in merge(project).ends("error", "error").finding("error")["message"]
