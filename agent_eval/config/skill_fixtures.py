"""The skill that an evals file belongs to, and the files that its evals name."""

import posixpath

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.repo.readers.binary import text_or_binary
from agent_eval.repo.skills import SKILL_FILE, Skill, find_skills, skill_at
from agent_eval.repo.stored import stored_differently
from agent_eval.repo.tree import Tree


def owning_skill(tree: Tree, path: str, named: str | None) -> Skill | None:
    """The skill around the file, else the one that it names or lies under the name of, else the only one."""
    if around := skill_at(tree, path):
        return around
    skills = find_skills(tree, [""])
    names = [named] if named else [part.removesuffix("-workspace") for part in path.split("/")[-2::-1]]
    for name in names:
        for skill in skills:
            if name in skill.names:
                return skill
    return skills[0] if len(skills) == 1 and not named else None


class Fixtures:
    def __init__(self, tree: Tree, evals_path: str, skill: Skill | None) -> None:
        self.private: set[str] = set()
        """Those that lie with the evals. Any other may be behaviour, which being named must not hide."""
        self._tree, self._folder, self._size = tree, posixpath.dirname(evals_path), 0
        self._roots = [*([skill.folder] if skill else []), posixpath.dirname(self._folder), self._folder]

    def at(self, path: str) -> dict[str, str]:
        for root in self._roots:
            start = posixpath.join(root, path)
            names = [start] if self._tree.file(start) else filter(self._tree.file, self._tree.walk(start))
            if found := {path + name[len(start) :]: self._read(name) for name in names}:
                return found
        cause = f"`{posixpath.join(self._roots[0], path)}` is not in the repository."
        raise FatalError(
            cause, fix="Write the path from the skill's folder, and check that git does not ignore it."
        )

    def _read(self, name: str) -> str:
        if reason := stored_differently(self._tree, name):
            raise FatalError(f"`{name}` is {reason}.", fix="Commit the file itself, without the filter.")
        real, content = self._tree.file(name) or name, self._tree.read(name) or b""
        self._size += len(content)
        if self._size > limits.EXPANDED_CHARACTERS:
            cause = f"The evals' files add up to more than {limits.EXPANDED_CHARACTERS // limits.MIB} MiB."
            raise FatalError(cause, fix="Use smaller ones.")
        if real.startswith(f"{self._folder}/") and self._is_for_evals(real):
            self.private.add(real)
        return text_or_binary(content)

    def _is_for_evals(self, path: str) -> bool:
        skill = skill_at(self._tree, path)
        below_skill = self._folder[len(skill.folder) :] if skill else self._folder
        return "evals" in below_skill.split("/") and posixpath.basename(path) != SKILL_FILE
