"""`--cache`: the same comparison is paid for once."""

import os
import re
import time

import pytest

from tests.support.fake_model import FakeModel
from tests.support.project import CHANGE_B, COMMAND_AGENT, HARMLESS, ORDINARY, SKILL, behaviour, cases


def counts(run):
    return run.report["agent_calls"], run.report["reused_trials"]


def test_a_second_run_reuses_every_trial_with_its_figures(project):
    project.start(behaviour("result = {'cost_usd': 0.01}")).write(CHANGE_B)
    first, second = (project.run("--cache", ".trials", "--markdown", "out.md") for _ in range(2))
    assert counts(second.ends("fail", "critical", "regression")) == (0, first.report["agent_calls"])
    assert second.report["spend_usd"] is None
    assert (second.report["findings"], second.report["gates"]) == (
        first.report["findings"],
        first.report["gates"],
    )
    assert second.case("documented")["head"]["example"]["reused"]
    assert ".trials" not in project.git("status", "--short")


def test_a_red_that_was_luck_is_not_washed_out_and_repeats_stay_distinct(project, tmp_path):
    once = f"open({str(tmp_path / 'failed')!r}, 'x'); answer = 'no'"
    flaky = f"try:\n if 'unknown' in text: {once}\nexcept FileExistsError: pass"
    project.start(concurrency=1, gates={"min_critical_pass_rate": 1}).write(behaviour(flaky))
    runs = [project.run("--cache", tmp_path / "cache").ends("fail", "critical") for _ in range(2)]
    head = runs[1].case("unknown-near-deadline")["head"]
    assert head["passed"] == head["trials"] - 1
    project.run("--cache", tmp_path / "cache", "--accept", runs[1].report["accept_token"]).ends("pass")


def test_errors_are_run_again_and_the_rest_is_kept(project, tmp_path):
    outage = tmp_path / "outage"
    outage.touch()
    project.start().write(behaviour(f"if os.path.exists({str(outage)!r}): sys.exit(1)"))
    project.run("--cache", tmp_path / "cache").ends("error", "error")
    outage.unlink()
    assert counts(project.run("--cache", tmp_path / "cache").ends("pass")) == (7, 7)


@pytest.mark.slow
def test_a_second_run_does_not_hide_that_head_errors_more_often(project, tmp_path):
    every_other = (
        f"file = open({str(tmp_path / 'calls')!r}, 'a')\nif file.write('x') and file.tell() % 2: sys.exit(1)"
    )
    project.start(cases(ORDINARY), concurrency=1).write(behaviour(every_other))
    first, second = (project.run("--cache", tmp_path / "cache").ends("fail", "regression") for _ in range(2))
    assert second.report["findings"] == first.report["findings"]
    assert second.report["agent_calls"] == 0


@pytest.mark.parametrize("change", ["a file", "a variable", "time", "a torn file"])
def test_nothing_is_reused_after(change, project, tmp_path):
    cache = tmp_path / "cache"
    project.start(agent=COMMAND_AGENT | {"env": "MODE"}).write(HARMLESS).run("--cache", cache).ends("pass")
    project.write({"data.txt": "new"} if change == "a file" else {})
    for file in cache.glob("*/trials/*"):
        if change == "time":
            file.write_text(re.sub(r"(?m)^\[[\d.]+", f"[{time.time() - 31 * 86_400}", file.read_text()))
        if change == "a torn file":
            file.write_bytes(file.read_bytes()[:40])
    env = {"MODE": "fast"} if change == "a variable" else {}
    # Base is still remembered, unless the agent's settings differ.
    calls = 14 if env else 9
    assert counts(project.run("--cache", cache, env=env).ends("pass")) == (calls, 0)
    assert counts(project.run("--cache", cache, env=env)) == (0, calls)


def test_a_users_own_files_in_the_cache_folder_stay(project, tmp_path):
    mine = [tmp_path / "cache" / name for name in ("tsconfig.base.json", "my.trials.jsonl", "a.draft.json")]
    mine[0].parent.mkdir()
    for file in mine:
        file.write_text("{}")
        os.utime(file, (0, 0))
    project.start().write(HARMLESS).run("--cache", tmp_path / "cache").ends("pass")
    added = {path.name for path in (tmp_path / "cache").iterdir()} ^ {file.name for file in mine}
    assert added == {"agent-eval-store", "agent-eval-store.json"}


def test_remembering_spends_nothing_if_the_cache_cannot_be_written(project, tmp_path):
    (cache := tmp_path / "cache").touch()
    project.start()
    assert (
        project.run("--remember", "--cache", cache, "--head", "main")
        .ends("error", "error")
        .report["agent_calls"]
        == 0
    )


def test_a_chat_agents_trials_outlive_files_that_it_cannot_read(project, tmp_path):
    with FakeModel() as model:
        model.reply = lambda seen: "low"
        agent = {"type": "chat", "instructions": SKILL, **model.settings()}
        project.start(cases(ORDINARY), agent=agent).write(HARMLESS).run("--cache", tmp_path / "cache")
        assert counts(project.write({"README.md": "Hello"}).run("--cache", tmp_path / "cache")) == (0, 4)
        assert counts(project.write(CHANGE_B).run("--cache", tmp_path / "cache")) == (3, 0)


def test_a_change_cannot_bring_its_own_cache(project):
    run = project.start().commit(HARMLESS | {"cache/a.trials.jsonl": ""}).run("--cache", "cache")
    assert run.ends("error", "error").finding("error")["path"] == "cache"
