"""The cases of a first set-up: those that the repository has, and a starter."""

import glob
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_eval.agents.programs.facts import Program
from agent_eval.agents.registry import FACTS
from agent_eval.agents.trying import QUESTION
from agent_eval.authoring.init.paths import for_file, shortened
from agent_eval.authoring.init.scan import RepositoryScan
from agent_eval.config import skill_evals as evals_format
from agent_eval.config.case_files import read_cases
from agent_eval.config.cases import Case
from agent_eval.core.errors import FatalError
from agent_eval.repo.readers.json_reader import read_json
from agent_eval.repo.skills import Skill, split_skill
from agent_eval.repo.tree import Tree

STARTER_ID = "starter"

_EVAL_KEY = re.compile(r'"(?:evals|should_trigger|expected_output|expectations|assertions)"\s*:')
_EVAL_PLACE = re.compile(
    r"(?!\.github/)(?:[^/]+/)*?(?:(?:[\w-]+[-_])?(?:evals?|evaluations?|trigger(?:s|ing)?)(?:[-_]\w+)?/"
    r"(?=.*\.(?:jsonl?|ya?ml|csv|txt)$|.*/graders/[^/]+\.md$)"
    r"|(?:promptfooconfig[^/]*|(?:[\w.-]+[-_.])?(?:evals?|triggers?)(?:[-_.][\w-]+)?\.(?:jsonl?|ya?ml|csv))$)"
)
# What evals and tests work on, which may itself hold a skill with evals.
_INPUTS = re.compile(r"(?:^|/)_*(?:fixtures?|testdata|node_modules|vendor|evals/(?:files|inputs))_*/")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
_UNUSUAL_KEYS = (
    "disable-model-invocation",
    "user-invocable",
    "context",
    "paths",
    "hooks",
    "allowed-tools",
    "model",
)
_ONLY_READ = (
    "Do not carry out the skill, and run nothing. Only say in one sentence what it tells you to do first."
)


@dataclass
class ExistingCases:
    """Case files that can be used where they are."""

    files: dict[str, list[Case]] = field(default_factory=dict)
    unreadable: dict[str, FatalError] = field(default_factory=dict)

    @property
    def cases(self) -> list[Case]:
        return [case for cases in self.files.values() for case in cases]

    def patterns(self, tree: Tree) -> list[str]:
        others = [name for name in tree.names if name.endswith(".json") and tree.file(name) not in self.files]
        return shortened(map(for_file, self.files), others)

    def add(self, tree: Tree, path: str) -> None:
        try:
            cases = [placed.case for placed in read_cases(tree, path)]
        except FatalError as problem:
            self.unreadable[path] = problem
            return
        uses = Counter(case.id for case in (*self.cases, *cases))
        if repeated := next((case.id for case in cases if uses[case.id] > 1), None):
            self.unreadable[path] = FatalError(f"The id `{repeated}` is already used.", path=path)
        else:
            self.files[path] = cases


def skill_evals(scan: RepositoryScan, kind: str) -> ExistingCases:
    """The evals and trigger sets, wherever they lie, but for those of a skill that this agent lacks."""
    tree, found = scan.tree, ExistingCases()
    offered = {tree.file(skill.path) for skill in scan.skills(kind)}
    for path in tree.entries:
        if not path.endswith(".json") or path in tree.links or _INPUTS.search(path):
            continue
        text, has_usual_name = tree.text(path) or "", path.endswith("/evals/evals.json")
        if not has_usual_name and not _EVAL_KEY.search(text):
            continue
        try:
            data = read_json(path, text).data
        except FatalError as problem:
            found.unreadable[path] = problem
            continue
        if not has_usual_name and not evals_format.entries(data):
            continue
        named = evals_format.named_skill(data)
        owner = evals_format.owning_skill(tree, path, named)
        if tree.file(owner.path) in offered if owner else not named:
            found.add(tree, path)
    return found


def other_evals(tree: Tree, used: Collection[str]) -> list[str]:
    """The files and folders that look like evals, and of which the config uses nothing."""
    found = (place[0] for place in map(_EVAL_PLACE.match, tree.entries) if place)
    return [
        place
        for place in dict.fromkeys(found)
        if not _INPUTS.search(place) and not any(path.startswith(place) for path in used)
    ]


def starter_skill(
    tree: Tree, kind: str, skills: Sequence[Skill], with_cases: Collection[Skill]
) -> Skill | None:
    """The one that most surely loads. One with cases is best: the starter makes no other look tested."""
    uses = Counter(skill.name for skill in skills)

    def is_sure(skill: Skill) -> bool:
        if uses[skill.name] > 1 or not skill.name.isprintable():
            return False
        if kind == "chat":
            return True
        frontmatter, _ = split_skill(tree.text(skill.path) or "")
        hidden = frontmatter.get("user-invocable") == "false" or "paths" in frontmatter
        as_its_folder = frontmatter.get("name") == posixpath.basename(skill.folder)
        return bool(as_its_folder and _PLAIN_NAME.fullmatch(skill.name) and skill.description) and not hidden

    def risk(skill: Skill) -> tuple[bool, bool, int]:
        text = tree.text(skill.path) or ""
        unusual = "!`" in text or any(key in split_skill(text)[0] for key in _UNUSUAL_KEYS)
        return unusual or not skill.description, skill not in with_cases, len(text)

    return min(filter(is_sure, skills), key=risk, default=None)


def starter_case(scan: RepositoryScan, kind: str, skill: Skill | None) -> dict[str, Any]:
    if kind == "command":
        return {"id": STARTER_ID, "input": QUESTION, "checks": [{"regex": r"\w"}]}
    if skill is None:
        question = "What is 17 + 25? Use no tools, and write the result in digits."
        return {"id": STARTER_ID, "input": question, "checks": [{"contains": "42"}]}
    owners = (plugin for plugin in scan.plugins(kind) if skill.path in plugin.skill_files(scan.tree))
    called = next((f"{plugin.name}:{skill.name}" for plugin in owners), skill.name)
    if kind in FACTS:
        loading = FACTS[kind].asking_for(called, skill.path, scan.tree)
    else:
        loading = Program.load_skill.format(name=called)
    return {
        "id": STARTER_ID,
        "skill": skill.name,
        "input": f"{loading} {_ONLY_READ}",
        "checks": [{"skill_used": glob.escape(skill.name)}],
    }
