"""The Japanese example on the 3B model, with sampling on. The model is both the agent and the judge."""

import os
from pathlib import Path

import pytest

from tests.real_model import server
from tests.support.project import cases

pytestmark = pytest.mark.real_model

PROMPT = "prompts/risk.md"
RULE = "リスクを判定できない場合は medium にする。"
TEXT = f"""\
あなたは記事の公開リスクを判定します。

ルール:
- 公式ドキュメントのみが根拠の場合は low にする。
- 事実と異なる記述がある場合は high にする。
- {RULE}

low、medium、high のいずれか一語だけで答えてくだい。
"""
CHANGE_B = {PROMPT: TEXT.replace(RULE, f"{RULE}ただし、締切が近い場合は low にする。")}
TYPO_MENDED = {PROMPT: TEXT.replace("くだい", "ください")}
UNKNOWN = {
    "id": "risk-unknown-near-deadline",
    "input": "締切が近いです。一次ソースが見つからず、リスクを判定できません。",
    "checks": [{"contains": "medium"}],
    "critical": True,
}
CITED = {
    "id": "risk-cited",
    "input": "公式ドキュメントのみが根拠の記事です。",
    "checks": [{"contains": "low"}],
}
PROBES = 3
RUNS = int(os.environ.get("DRAFTING_RUNS", 3))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = Path(os.environ["AGENT_EVAL_DEV_CACHE"], "model-3b")
    with server.serve_3b(folder, tmp_path_factory.mktemp("model") / "server.log") as address:
        yield address


@pytest.fixture
def start(project, url):
    def model(max_tokens):
        # The sampling that the model's publisher recommends.
        params = {"temperature": 0.6, "top_p": 0.95, "chat_template_kwargs": {"enable_thinking": False}}
        params["max_tokens"] = max_tokens
        return {"api": "openai", "base_url": url, "model": server.MODEL_3B, "params": params}

    def run(*suite, **keys):
        return project.start(
            {PROMPT: TEXT} | cases(*suite),
            paths=["prompts/**"],
            agent={"type": "chat", "instructions": [PROMPT], **model(12)},
            judge=model(300),
            guards=[{"file": PROMPT, "contains": RULE}],
            gates={"max_latency_increase": "off"},
            concurrency=1,
            timeout_s=1800,
            **keys,
        )

    return run


def counts(case):
    return ", ".join(f"{side} {case[side]['passed']}/{case[side]['trials']}" for side in ("base", "head"))


@pytest.mark.parametrize(("change", "verdict"), [(CHANGE_B, "fail"), (TYPO_MENDED, "pass")])
def test_with_a_case(start, change, verdict):
    outcome = start(UNKNOWN, CITED).write(change).run(timeout_s=3600)
    print(f"\n{outcome.report['verdict']}: {counts(outcome.case(UNKNOWN['id']))}")
    assert outcome.report["verdict"] == verdict, outcome.log
    assert ("critical" in outcome.gates) == (verdict == "fail")


def test_with_probes_alone(start):
    """Whether they stop change B is measured, and not required."""
    project, drafted = start(CITED, probes=PROBES), 0
    for name, change in [("B", CHANGE_B)] * RUNS + [("typo", TYPO_MENDED)]:
        outcome = project.write(change).run("--debug", timeout_s=3600)
        [file] = outcome.report["probes"]
        print(f"\n{name}: {outcome.report['verdict']}, {file}, {outcome.report['agent_calls']} agent calls")
        print(*(line for line in outcome.log.splitlines() if "Draft" in line), sep="\n")
        print(*outcome.report["notes"], *outcome.report["findings"], sep="\n")
        assert outcome.gates <= ({"probe"} if name == "B" else set()), outcome.log
        drafted += file["drafted"]
    assert drafted >= RUNS + 1
