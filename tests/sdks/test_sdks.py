"""The providers' own packages through the gateway. No agent here has a line of reporting code."""

import os
import select
import socket
from pathlib import Path

import pytest

from tests.support.fake_model import Call
from tests.support.gemini_model import GeminiModel
from tests.support.project import cases

pytestmark = pytest.mark.sdks

KEY = "sk-theRealKey0123456789"
# LiteLLM would fetch these two lists.
OFFLINE = "LITELLM_LOCAL_MODEL_COST_MAP=True LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True"
AGENTS = Path(__file__).with_name("agents")
SERVER = {"type": "http", "request": {"path": "/chat", "body": {"message": "{{input}}"}}, "answer": "reply"}
CHECK = """\
def check(trial):
    [call] = trial.tool_calls
    assert (call.name, call.args, call.result) == ("look_up", {"order": "A-17"}, "A-17 is shipped")
    assert trial.answer.strip() == "Yes: A-17 is shipped"
"""
CASE = {
    "id": "order",
    "input": "Where is A-17?",
    "trials": 1,
    "checks": [{"python": "checks/order.py:check"}],
}


@pytest.fixture
def run(project):
    folder = Path(os.environ["AGENT_EVAL_DEV_CACHE"], "sdks")

    def start(command, reply, case=CASE, **keys):
        script = command.split()[0]
        provider = next((name for name in ("anthropic", "gemini") if name in command), "openai")
        program = f"NODE_PATH={folder}/node/node_modules node" if "node" in script else folder / "bin/python"
        # Any request for a host on the internet, such as an upload of traces, would stop at this proxy.
        with GeminiModel(KEY) as model, socket.create_server(("127.0.0.1", 0)) as proxy:
            model.reply = reply
            agent = {
                "type": "command",
                "run": f"{OFFLINE} {program} {command}",
                "api": "openai-responses" if "gpt-6" in command else provider,
                "base_url": f"{model.url}/v1",
            }
            files = {
                script: (AGENTS / script).read_text(),
                "checks/order.py": CHECK,
                "prompts/system.md": "old",
            }
            # The time that a package takes to import its modules on first use is not tested here.
            rules = {"blame": False, "gates": {"max_latency_increase": "off"}}
            project.start(files | cases(case), agent=agent | keys, **rules).write(
                {"prompts/system.md": "new"}
            )
            env = {
                f"{provider.upper()}_API_KEY": KEY,
                "HTTPS_PROXY": f"http://127.0.0.1:{proxy.getsockname()[1]}",
            }
            result = project.run(env=env)
            assert not select.select([proxy], [], [], 0)[0]
        return result

    return start


streamed_or_not = pytest.mark.parametrize("how", ["", "stream"])
each_sdk = pytest.mark.parametrize(
    "command",
    [
        "with_openai.py chat",
        "with_openai.py responses",
        "with_anthropic.py",
        "with_agents_sdk.py",
        "with_node.cjs",
        "with_gemini.py",
        "with_litellm.py openai/gpt-6.3-astra",
        "with_litellm.py anthropic/claude-haiku-5-5",
        "with_litellm.py gemini/gemini-3.5-flash-lite",
    ],
)


@streamed_or_not
@each_sdk
def test_the_tool_call_its_result_and_the_cost_are_seen(run, command, how):
    def reply(seen):
        assert bool(seen.body.get("stream")) == bool(how)
        return f"Yes: {seen.tool_results[0]}" if seen.tool_results else Call("look_up", {"order": "A-17"})

    head = run(f"{command} {how}", reply).ends("pass").case("order")["head"]
    assert (head["passed"], head["tokens"]) == (1, 220)
    assert head["cost_usd"] > 0


@streamed_or_not
@each_sdk
def test_a_step_runs_the_real_tool_and_is_free(run, command, how):
    steps = [{"tool": "look_up", "args": {"order": "B-2"}, "say": "One moment."}]
    checks = [{"contains": "Yes: B-2 is shipped"}, {"tool_not_called": "look_up"}]
    case = CASE | {"steps": steps, "checks": checks}
    result = run(f"{command} {how}", lambda seen: f"Yes: {seen.tool_results[0]}", case)
    head = result.ends("pass").case("order")["head"]
    assert (head["passed"], head["tokens"]) == (1, 110)


@streamed_or_not
@each_sdk
def test_a_tool_is_faked_with_no_code_for_it(run, command, how):
    def reply(seen):
        return f"No: {seen.tool_results[0]}" if seen.tool_results else Call("look_up", {"order": "A-17"})

    checks = [{"contains": "No: lost"}, {"tool_called": {"name": "look_up", "args": {"order": "A-17"}}}]
    case = CASE | {"fakes": {"tools": [{"name": "look_up", "result": "lost"}]}, "checks": checks}
    head = run(f"{command} {how}", reply, case).ends("pass").case("order")["head"]
    assert (head["passed"], head["tokens"]) == (1, 220)


@streamed_or_not
@pytest.mark.parametrize("command", ["with_openai.py chat", "with_anthropic.py", "with_agents_sdk.py"])
def test_one_reply_calls_a_fake_and_a_real_tool(run, command, how):
    def reply(seen):
        return ", ".join(sorted(seen.tool_results)) or [
            Call(name, {"order": "A"}) for name in ("look_up", "refund")
        ]

    checks = [{"exact_match": "A is shipped, refused"}, {"tool_called": "refund"}, {"tool_called": "look_up"}]
    case = CASE | {"fakes": {"tools": [{"name": "refund", "result": "refused"}]}, "checks": checks}
    assert run(f"{command} {how}", reply, case).ends("pass").case("order")["head"]["passed"] == 1


def test_a_service_on_the_agents_sdk_is_stopped_when_it_starts_to_refund(run):
    def reply(seen):
        return (
            "Done."
            if seen.tool_results
            else Call("refund" if seen.system == "new" else "look_up", {"order": "A"})
        )

    case = {
        "id": "no-refund",
        "input": "Refund A.",
        "critical": True,
        "checks": [{"tool_not_called": "refund"}],
    }
    result = run("with_agents_sdk.py serve", reply, case, **SERVER)
    assert "critical" in result.gates, result.log
    base, head = (result.case("no-refund")[side] for side in ("base", "head"))
    assert (base["passed"], head["passed"]) == (base["trials"], 0)
