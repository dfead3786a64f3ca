"""The cases of a first set-up: those that the repository has, and a starter."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_eval.authoring.init.paths import for_file, shortened
from agent_eval.authoring.init.scan import RepositoryScan
from agent_eval.config.case_files import read_cases
from agent_eval.config.cases import Case
from agent_eval.core.errors import FatalError
from agent_eval.repo.skills import Skill, split_skill
from agent_eval.repo.tree import Tree

SKILL_EVALS = "evals/evals.json"
STARTER_ID = "starter"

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
# Where a program loads a skill by itself, the case does not depend on a model's choice.
_LOADING = {"claude-code": "/{name}", "codex": "${name}"}


@dataclass
class ExistingCases:
    """Case files that can be used where they are."""

    files: dict[str, list[Case]] = field(default_factory=dict)
    unreadable: dict[str, FatalError] = field(default_factory=dict)

    @property
    def cases(self) -> list[Case]:
        return [case for cases in self.files.values() for case in cases]

    def patterns(self, tree: Tree) -> list[str]:
        left_out = [
            name for name in tree.names if name.endswith(".json") and tree.file(name) not in self.files
        ]
        return shortened(map(for_file, self.files), left_out)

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
    found = ExistingCases()
    for path in dict.fromkeys(filter(None, (evals_of(scan.tree, skill) for skill in scan.skills(kind)))):
        found.add(scan.tree, path)
    return found


def evals_of(tree: Tree, skill: Skill) -> str | None:
    return tree.file(posixpath.join(skill.folder, SKILL_EVALS))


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
        named = frontmatter.get("name") == posixpath.basename(skill.folder) and _PLAIN_NAME.fullmatch(
            skill.name
        )
        return bool(named and skill.description) and not hidden

    def risk(skill: Skill) -> tuple[bool, bool, int]:
        text = tree.text(skill.path) or ""
        unusual = "!`" in text or any(key in split_skill(text)[0] for key in _UNUSUAL_KEYS)
        return unusual or not skill.description, skill not in with_cases, len(text)

    return min(filter(is_sure, skills), key=risk, default=None)


def starter_case(scan: RepositoryScan, kind: str, skill: Skill | None) -> dict[str, Any]:
    if skill is None:
        question = "What is 17 + 25? Use no tools, and write the result in digits."
        return {"id": STARTER_ID, "input": question, "checks": [{"contains": "42"}]}
    owners = (plugin for plugin in scan.plugins(kind) if skill.path in plugin.skill_files(scan.tree))
    called = next((f"{plugin.name}:{skill.name}" for plugin in owners), skill.name)
    loading = _LOADING.get(kind, 'Load the skill "{name}".').format(name=called)
    return {
        "id": STARTER_ID,
        "skill": skill.name,
        "input": f"{loading} {_ONLY_READ}",
        "checks": [{"skill_used": re.sub(r"[*?[]", r"[\g<0>]", skill.name)}],
    }
