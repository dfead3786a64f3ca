"""What a process is given, and what is left when it ends."""

import json
import signal
import subprocess
import time

import pytest

from tests.support.project import CLI, COMMAND_AGENT, HARMLESS, behaviour, cases

KEY = "sk-made-up-0123456789"


def answering(project, python, expected, case=None, **config):
    suite = cases({"id": "a", "input": "go", "expected": expected, "critical": True} | (case or {}))
    return project.start(suite | behaviour(python), **config).write(HARMLESS)


def alive(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return status.strip()[:1] not in ("", "Z")


def leaves_a_child(record, then):
    start = "import subprocess; child = subprocess.Popen(['sleep', '100'])"
    return f"{start}; open({str(record)!r}, 'a').write(f'{{child.pid}} '); {then}"


def test_the_input_arrives_untouched(project):
    text = " ${{ x }} $(id) 締切\n"
    answering(project, "answer = repr(text)", repr(text), {"input": text}).run().ends("pass")


def test_a_conversation_arrives_as_json(project):
    turns = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "b"},
        {"role": "user", "content": "c"},
    ]
    answering(project, "answer = text", json.dumps(turns), {"input": turns}).run().ends("pass")


def test_answers_are_in_neither_the_folder_nor_its_history(project):
    look = "answer = os.popen('ls evals; git log --all --name-only --format= | grep evals').read() or 'none'"
    answering(project, look, "none").run().ends("pass")


def test_setup_runs_once_a_side_and_a_cases_files_are_laid_in(project, tmp_path):
    agent = COMMAND_AGENT | {"setup": f"echo built > made; echo once >> {tmp_path}/setups"}
    read = "answer = open('made').read() + open('in/put').read()"
    answering(project, read, "built\ngiven", {"files": {"in/put": "given"}}, agent=agent).run().ends("pass")
    assert (tmp_path / "setups").read_text() == "once\nonce\n"


def test_only_named_variables_are_passed_and_they_are_masked(project):
    agent = COMMAND_AGENT | {"env": ["MODEL_KEY"]}
    python = "answer = os.environ['MODEL_KEY'] + os.environ.get('OTHER', '')"
    run = answering(project, python, KEY, agent=agent).run(env={"MODEL_KEY": KEY, "OTHER": "x"}).ends("pass")
    assert KEY not in run.log + json.dumps(run.report)


@pytest.mark.parametrize(
    ("python", "words"),
    [
        ("sys.exit('out of ink')", "out of ink"),
        ("result = {'cost_usd': 'free'}", "cost_usd"),
        ("result = {'cost_usd': -1}", "cost_usd"),
        ("result = {'toolcalls': []}", "Did you mean `tool_calls`?"),
        ("\nwhile True: print('x' * 1000)", "over the limit"),
    ],
)
def test_a_faulty_agent_is_an_error(project, python, words):
    assert words in answering(project, python, "low").run().ends("error", "error").log


@pytest.mark.slow
def test_a_timeout_ends_the_children_too(project, tmp_path):
    python = leaves_a_child(tmp_path / "pids", "time.sleep(100)")
    run = answering(project, python, "x", {"critical": False, "trials": 1}, timeout_s=1).run()
    assert "Timed out" in run.ends("error", "error").log
    assert not any(map(alive, (tmp_path / "pids").read_text().split()))


def test_a_background_child_neither_delays_nor_outlives_its_trial(project, tmp_path):
    answering(project, leaves_a_child(tmp_path / "pids", "answer = 'x'"), "x", timeout_s=50).run().ends(
        "pass"
    )
    assert not any(map(alive, (tmp_path / "pids").read_text().split()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_everything_and_is_no_pass(project, tmp_path, number):
    pids, report = tmp_path / "pids", tmp_path / "report.json"
    answering(project, leaves_a_child(pids, "time.sleep(100)"), "x")
    with subprocess.Popen([CLI, "run", "--json", report], cwd=project.path, env=project.env) as process:
        while process.poll() is None and not (pids.exists() and pids.read_text()):
            time.sleep(0.02)
        process.send_signal(number)
        assert process.wait(30) == 2
    assert json.loads(report.read_text())["verdict"] == "error"
    assert not any(map(alive, pids.read_text().split()))
    assert not list(project.temp.iterdir())


def test_one_crash_in_many_workspaces_is_one_finding(project):
    run = project.start().write(behaviour("sys.exit(os.path.abspath('agent.py') + ' broke')")).run()
    [finding] = run.ends("error", "error").report["findings"]
    assert finding["message"].endswith("exited with 1.\nagent.py broke")


def test_reasoning_tags_in_the_output_are_graded(project):
    answering(project, "answer = '<think>a</think>b'", "<think>a</think>b").run().ends("pass")


def test_a_reasoning_tag_may_be_forbidden(project):
    suite = cases({"id": "a", "input": "go", "checks": [{"not_contains": "<think>"}], "critical": True})
    project.start(suite | behaviour("answer = 'b'")).write(behaviour("answer = '<think>a</think>b'"))
    project.run().ends("fail", "critical", "regression", "score")


@pytest.mark.parametrize(
    ("store", "document", "gates"),
    [
        ("{shared}", "Never.", ("coverage",)),
        ("{shared}-$AGENT_EVAL_SIDE", "Never.", ("critical", "regression")),
        ("{shared}-$AGENT_EVAL_SIDE", "In 14 days!", ()),
        ("index", "In 14 days!", ()),
    ],
)
def test_a_file_that_only_setup_reads_counts_if_the_sides_differ(project, tmp_path, store, document, gates):
    store = store.format(shared=tmp_path / "index")
    setup = f"cat docs/faq.md >/dev/null; [ -e {store} ] || cat docs/faq.md > {store}; date +%T.%N > loaded"
    agent = {"type": "command", "setup": setup, "run": f"cat loaded >/dev/null; cat {store}"}
    (tmp_path / "index").write_text("In 14 days.")
    suite = cases({"id": "a", "input": "go", "checks": [{"contains": "14 days"}], "critical": True})
    project.start(suite | {"docs/faq.md": "In 14 days."}, agent=agent, paths=["docs/**"])
    run = project.write({"docs/faq.md": document}).run()
    assert {finding["gate"] for finding in run.report["findings"]} - {"score"} == set(gates)


@pytest.mark.parametrize("check", [{"not_contains": ["a", "<thinking>"]}, {"not_regex": "</think>"}])
def test_a_chat_agents_case_cannot_forbid_a_reasoning_tag(project, check):
    agent = {"type": "chat", "api": "openai", "model": "m", "base_url": "http://127.0.0.1:1"}
    project.start(cases({"id": "a", "input": "go", "checks": [check]}), agent=agent).write(HARMLESS)
    assert "removed from the answer" in project.run().log
