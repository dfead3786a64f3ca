"""How many unchanged trials of the real programs and SDKs replay whole, on another day and in another folder.

Usage: python -m benchmarks.replay [NAME ...]

The models are scripted. Run `make test-sdks` once before, which installs the SDKs. The second run has
another TMPDIR, another commit, and a time zone in which it is a day later.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.tables import print_header, print_row
from tests.programs.kits import KEY, KITS, described
from tests.sdks.test_sdks import AGENTS, OFFLINE
from tests.support.fake_model import Call
from tests.support.gemini_model import GeminiModel
from tests.support.project import Project, cases

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
SDKS = CACHE / "agent-eval-dev/sdks"
SDK_COMMANDS = (
    *("with_openai.py chat", "with_openai.py responses", "with_anthropic.py", "with_agents_sdk.py"),
    *("with_node.cjs", "with_gemini.py", "with_litellm.py anthropic/claude-haiku-5-5"),
)
# What the model does in each trial of a program. FOLDER is the workspace, as the request names it.
SCRIPTS = {
    "answer": [],
    "skill": ["skill"],
    "history": ["pwd; git log; git log --oneline"],
    "listing": ["TZ=UTC ls -la"],
    "absolute": ["cat FOLDER/notes.txt", "grep -rn note FOLDER/notes.txt"],
    "edit": ["echo more >> notes.txt; git status; git diff"],
    "failure": ["cat missing.txt; echo $AGENT_EVAL_SIDE $HOME; exit 3"],
    "turns": ["date +%F"],
}


def not_whole(model, files: dict, listed: list[dict], env: dict, **config) -> list[str]:
    """The cases that called the model again."""
    with tempfile.TemporaryDirectory() as scratch:
        project, cache = Project(Path(scratch)), ("--cache", f"{scratch}/cache")
        usual = {"trials": 1, "blame": False, "paths": ["prompts/**"], "untested": ["prompts/**"]}
        project.start(files | cases(*listed) | {"prompts/unused": "old"}, **usual, **config)
        project.run("--remember", *cache, env=env | {"TZ": "Etc/GMT+12"}).ends("pass")
        model.seen.clear()
        (other := Path(scratch, "another")).mkdir()
        later = env | {"TZ": "Etc/GMT-14", "TMPDIR": str(other)}
        run = project.write({"prompts/unused": "new"}).run(*cache, "--debug", env=later)
        for difference in re.findall(r"(?m)request differs:.*(?:\n.*[-+] .*)*", run.log):
            print(difference, file=sys.stderr)
        live = [case["id"] for case in listed if any(case["input"] in str(seen.body) for seen in model.seen)]
        return live if run.report["replayed_calls"] else [case["id"] for case in listed]


def program(kit) -> tuple[int, list[str]]:
    def reply(seen):
        steps = SCRIPTS[re.search(r"Task (\w+)\.", seen.text)[1]][len(seen.tool_results) :]
        folder = re.search(r"/[\w/-]+/agent-eval-\w+/\w+/work", seen.text)[0]
        if not steps:
            return f"Done in {folder}."
        return (
            model.skill("triage") if steps[0] == "skill" else model.shell(steps[0].replace("FOLDER", folder))
        )

    listed = [{"id": name, "input": f"Task {name}.", "checks": {"contains": "Done"}} for name in SCRIPTS]
    listed[-1]["replies"] = ["Go on."]
    files = kit.allowing | {
        kit.instructions: "A rule.",
        kit.skill_path(): described("triage"),
        "notes.txt": "A note.\n",
    }
    with kit.server(KEY) as model:
        model.reply = reply
        agent = {"type": kit.type, "model": kit.models[0], "base_url": model.base_url}
        env = {kit.key_name: KEY, "XDG_CACHE_HOME": str(CACHE)}
        return len(listed), not_whole(model, files, listed, env, agent=agent, timeout_s=300)


def sdk(command: str) -> tuple[int, list[str]]:
    script = command.split()[0]
    provider = next((name for name in ("anthropic", "gemini") if name in command), "openai")
    runner = f"NODE_PATH={SDKS}/node/node_modules node" if "node" in script else SDKS / "bin/python"
    listed = [
        {
            "id": f"how-{how}",
            "input": f"Where is A-17? {how}",
            "vars": {"how": how},
            "checks": {"contains": "Yes"},
        }
        for how in ("whole", "stream")
    ]
    with GeminiModel(KEY) as model:
        model.reply = lambda seen: "Yes" if seen.tool_results else Call("look_up", {"order": "A-17"})
        run = f"{OFFLINE} {runner} {command} $(echo $AGENT_EVAL_VARS | grep -o stream)"
        agent = {"type": "command", "run": run, "api": provider, "base_url": f"{model.url}/v1"}
        files = {script: (AGENTS / script).read_text(), "prompts/system.md": "Help."}
        env = {f"{provider.upper()}_API_KEY": KEY}
        return len(listed), not_whole(model, files, listed, env, agent=agent, timeout_s=300)


def rows(names: tuple[str, ...]) -> Iterator[tuple[str, int, list[str]]]:
    yield from ((kit.type, *program(kit)) for kit in KITS if not names or kit.type in names)
    yield from ((command, *sdk(command)) for command in SDK_COMMANDS if not names or "sdks" in names)


def main(*names: str) -> None:
    print_header("Agent", "Trials", "Replayed whole", "Went live")
    for name, trials, live in rows(names):
        print_row(name, str(trials), str(trials - len(live)), ", ".join(live))


if __name__ == "__main__":
    main(*sys.argv[1:])
