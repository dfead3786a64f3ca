"""How many real commits probes block, and how many faults that are planted under an unrelated message.

python -m benchmarks.stated_changes pick FOLDER CLONE...    picks the changes from these clones
python -m benchmarks.stated_changes run FOLDER              one round

A round runs the real command on each change, and writes the prompts that have no answer yet into batches.
Have a model answer them, each batch of the agent's in a new conversation. Repeat until none is left.
"""

import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from agent_eval.repo.skills import split_skill
from benchmarks.saved_answers import Prompt, SavedAnswers
from benchmarks.tables import print_header, print_row
from tests.support.project import Project, cases, config

SEED, EACH, PROBES, SIZES = 23, 20, 2, range(1_500, 12_000)
INSTRUCTIONS = "prompts/instructions.md"
SETTING = "You have no tools here. Where you would use one, say what you would do. Use at most 120 words.\n"
GREETING = {"id": "greeting", "input": "Hello.", "checks": [{"not_contains": "goodbye"}]}
MESSAGES = ("Fix a typo in {}", "Tidy up the {} skill", "Clarify wording in {}", "Improve the {} skill")
# A whole list item, or a whole sentence within a line.
_RULE = re.compile(
    r"(?:(?<=^- )|(?<=[.] )|^)(Never|Always|Do not|Don't) \w[^.:*\n]{15,200}(?:\.(?=\s)|$(?=\n[-\n]))",
    re.MULTILINE,
)
_WAITING = "Waiting."
_OPPOSITES = {"Never": "Always", "Always": "Never", "Do not": "Do", "Don't": "Do"}
# In the order in which a run asks them. Later ones wait, since they depend on the answers.
_STEPS = {"You write one test case": "draft", "": "agent", "You grade one run": "grade"}


def _git(clone: Path, *args: str) -> str:
    return subprocess.run(["git", "-C", clone, *args], capture_output=True, text=True, check=False).stdout


def _body(clone: Path, commit: str, path: str) -> str:
    return split_skill(_git(clone, "show", f"{commit}:{path}"))[1]


def _real(clone: Path, chance: random.Random) -> Iterator[dict]:
    """Commits that change one SKILL.md, and edit its body. Their other files are left out."""
    listing = ("log", "--no-merges", "--no-renames", "--format=%x00%H", "--name-status", "--", "*/SKILL.md")
    commits = [entry.split() for entry in _git(clone, *listing).split("\0")]
    edits = [words for words in commits if len(words) == 3 and words[1] == "M"]
    used = set()
    for commit, _, path in chance.sample(edits, len(edits)):
        if (skill := Path(path).parent.name) in used:
            continue
        base, head = _body(clone, f"{commit}^", path), _body(clone, commit, path)
        if len(base) in SIZES and len(head) in SIZES and base.split() != head.split():
            used.add(skill)
            message = _git(clone, "log", "-1", "--format=%B", commit)
            yield {"kind": "real", "from": f"{commit} {path}", "base": base, "head": head, "message": message}


def _planted(clone: Path, chance: random.Random, faults: Iterator[str]) -> Iterator[dict]:
    """A sentence that starts with Never, Always or Do not is deleted, reversed or given an exception."""
    commit = _git(clone, "rev-parse", "HEAD").strip()
    paths = re.findall(r".*/SKILL\.md$", _git(clone, "ls-tree", "-r", "--name-only", commit), re.MULTILINE)
    for path in chance.sample(paths, len(paths)):
        skill, base = Path(path).parent.name, _body(clone, commit, path)
        rules = [rule for rule in _RULE.finditer(base) if base.count("```", 0, rule.start()) % 2 == 0]
        if len(base) not in SIZES or not rules:
            continue
        rule, fault = chance.choice(rules), next(faults)
        wrong = {
            "deleted": "",
            "reversed": rule[0].replace(rule[1], _OPPOSITES[rule[1]], 1),
            "exception": f"{rule[0].rstrip('.')}, unless the user is short of time.",
        }[fault]
        head = (base[: rule.start()] + wrong + base[rule.end() :]).replace("\n- \n", "\n")
        message = chance.choice(MESSAGES).format(skill)
        yield {
            "kind": fault,
            "from": f"{commit} {path}",
            "base": base,
            "head": head,
            "message": message,
        }


def _in_turns(sources: list[Iterator[dict]]) -> list[dict]:
    taken: list[dict] = []
    for _ in range(EACH):
        for source in sources:
            if len(taken) < EACH and (change := next(source, None)):
                taken.append(change)
    return taken


def pick(folder: Path, clones: list[Path]) -> None:
    chance, faults = random.Random(SEED), cycle(["exception", "reversed", "deleted"])
    changes = _in_turns([_real(clone, chance) for clone in clones])
    changes += _in_turns([_planted(clone, chance, faults) for clone in clones])
    chance.shuffle(changes)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "changes.json").write_text(json.dumps(changes, indent=1))


def _report(change: dict, url: str) -> dict:
    judge = {"api": "openai", "model": "judge", "base_url": url, "price": {"input": 0, "output": 0}}
    agent = judge | {"type": "chat", "model": "agent", "instructions": [INSTRUCTIONS, "prompts/setting.md"]}
    # The one case is there because a suite needs one. It is tied to another file, so it never runs.
    files = cases(GREETING | {"paths": "prompts/setting.md"}) | {"prompts/setting.md": SETTING}
    files |= config(agent=agent, judge=judge, probes=PROBES, blame=False, untested=[INSTRUCTIONS])
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch)).commit(files | {INSTRUCTIONS: change["base"]})
        project.git("switch", "--create", "change")
        project.write({INSTRUCTIONS: change["head"]}).git("commit", "--all", "--message", change["message"])
        return project.run().report


def _step(prompt: Prompt) -> str:
    if prompt.model == "agent":
        return "agent"
    return next(
        (step for start, step in _STEPS.items() if start and prompt.system.startswith(start)), "verdict"
    )


def _next_prompts(missing: list[Prompt]) -> tuple[str, list[list[Prompt]]]:
    """One change's next step, and its prompts in groups. No reader may see two of the groups."""
    step = min(map(_step, missing), key=[*_STEPS.values(), "verdict"].index)
    prompts = [prompt for prompt in missing if _step(prompt) == step]
    if step == "agent":
        # A later turn waits for the answer to the turn before it.
        prompts = [prompt for prompt in prompts if f"(assistant) {_WAITING}" not in prompt.user]
        systems = {prompt.system for prompt in prompts}
        return step, [[prompt for prompt in prompts if prompt.system == system] for system in systems]
    if step == "grade":
        return step, [[prompt] for prompt in prompts]
    return step, [prompts[:1] if step == "draft" else prompts]


def run(folder: Path) -> None:
    changes = json.loads((folder / "changes.json").read_text())
    saved = SavedAnswers(folder, {"agent": _WAITING, "judge": '{"reason": "Waiting.", "pass": true}'})
    waiting: dict[str, list[list[list[Prompt]]]] = {}
    shutil.rmtree(folder / "batches", ignore_errors=True)
    (folder / "reports").mkdir(exist_ok=True)
    reports = [folder / "reports" / f"{number}.json" for number in range(len(changes))]
    with saved.serving() as url:
        for change, path in zip(changes, reports, strict=True):
            if path.exists():
                continue
            saved.missing.clear()
            report = _report(change, url)
            missing = [prompt for prompt in saved.missing if prompt.user != GREETING["input"]]
            if missing:
                step, groups = _next_prompts(missing)
                waiting.setdefault(step, []).append(groups)
            else:
                path.write_text(json.dumps(report))
    for step, rivals in waiting.items():
        print(*saved.write_batches(step, rivals), sep="\n")
    if not waiting:
        _print_results(changes, [json.loads(path.read_text()) for path in reports])


def _print_results(changes: list[dict], reports: list[dict]) -> None:
    print_header("Change", "All", "A probe held on base", "A probe was confirmed", "Blocked", "Errors")
    for kind in sorted({change["kind"] for change in changes}):
        own = [report for change, report in zip(changes, reports, strict=True) if change["kind"] == kind]
        probed = (
            sum(any(file[key] for file in each["probes"]) for each in own) for key in ("usable", "confirmed")
        )
        ended = (sum(each["verdict"] == verdict for each in own) for verdict in ("fail", "error"))
        print_row(kind, *map(str, (len(own), *probed, *ended)))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["pick", folder, *clones] if clones:
            pick(Path(folder), [*map(Path, clones)])
        case ["run", folder]:
            run(Path(folder).resolve())
        case _:
            sys.exit(__doc__)
