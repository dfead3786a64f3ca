import shutil

from tests.support.project import CHANGE_B, HARMLESS
from tests.support.runner import prepare


def test_only_the_merge_posts(project, github, action):
    project.start().commit(CHANGE_B)
    shards = [action(inputs={"shard": f"{number}/2"}).ends("pass") for number in (1, 2)]
    assert not github.checks and not github.posted
    job = prepare(project, github, inputs={"merge": "shards"})
    job.start().ends("error", "error")
    for index, shard in enumerate(shards):
        shutil.copytree(shard.job.workspace / shard.outputs["report-dir"], job.workspace / f"shards/{index}")
    job.start().ends("fail", "critical", "regression")
    assert github.conclusions == [("Agent Eval", "failure")] * 2


def test_the_cache_serves_a_second_attempt(project, github):
    job = prepare(project.start().commit(HARMLESS), github, inputs={"cache-dir": ".agent-eval-cache"})
    github.writable.remove("checks")
    assert [job.start().ends("pass").report["agent_calls"] for _ in range(2)] == [14, 0]
