"""What a repository holds for agents, and which agent type loads most of it."""

import posixpath
import re
from functools import cached_property
from pathlib import PurePosixPath

from agent_eval.agents.programs.claude_code_plugins import Plugin, usable_plugins
from agent_eval.agents.registry import FACTS, INSTRUCTIONS, PROGRAMS
from agent_eval.authoring.init.own_agent import OwnAgent, find_model_caller, find_own_agent
from agent_eval.repo.agent_files import AgentFiles, is_sample
from agent_eval.repo.skills import SKILL_FILE, Skill, find_skills, split_skill
from agent_eval.repo.tree import Tree

OWN_INSTRUCTIONS = {kind: program.instructions[0] for kind, program in FACTS.items()} | {"chat": "AGENTS.md"}
"""By agent type. Of two types that load as much, the earlier is chosen."""
TYPES = (*OWN_INSTRUCTIONS, "command")

# A repository with more skills than this, or with a plugin, is about those, whatever code it has.
_MOST_SKILLS_BESIDE_CODE = 5

_INSTRUCTIONS = (
    *("AGENTS.md", *(path for path in INSTRUCTIONS if not re.search(r"\.(local|override)\.", path))),
    *(".github/copilot-instructions.md", ".cursorrules", ".windsurfrules", ".clinerules"),
)
_RULE_FOLDERS = (".cursor/rules", ".github/instructions", ".windsurf/rules", ".clinerules", ".kiro/steering")
_PLUGIN_MARK = re.compile(r"(?:(.+)/)?\.claude-plugin/(?:plugin|marketplace)\.json")


class RepositoryScan:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        catalogue = AgentFiles(tree)
        # Gemini CLI reads `.env`, but nearly every other program does too.
        self._known = [
            name for name in tree.names if name != ".env" and catalogue.reader(name) and tree.file(name)
        ]

    @cached_property
    def own_agent(self) -> OwnAgent | None:
        if found := find_own_agent(self.tree):
            return found
        if any(map(self.has_files_for, OWN_INSTRUCTIONS)):
            return None
        # Otherwise an instruction file would be invented, and every edit of the real agent would pass.
        return find_own_agent(self.tree, needs_manifest=False) or find_model_caller(self.tree)

    def best_type(self) -> str:
        if not self._plugin_folders and len(self._own_skills) <= _MOST_SKILLS_BESIDE_CODE and self.own_agent:
            return "command"
        kind = max(self.programs or PROGRAMS, key=self._fit)
        loaded = self._real_paths(kind)
        missed = [skill for skill in self.skills("chat") if skill.path not in loaded]
        return kind if self.has_files_for(kind) and len(missed) <= len(loaded) else "chat"

    def has_files_for(self, kind: str) -> bool:
        if kind == "command":
            return bool(self.own_agent)
        if kind == "chat":
            return bool(self.instructions or self.skills(kind))
        return bool(self.meant_for(kind) or self.plugins(kind))

    @cached_property
    def programs(self) -> list[str]:
        """Those that the repository has files for."""
        return list(filter(self.has_files_for, PROGRAMS))

    def meant_for(self, kind: str) -> list[str]:
        others = [each for each in PROGRAMS if FACTS[kind].reads_others_files and each != kind]
        shared = {name for other in others for name in self.read_by(other)}
        return [name for name in self.read_by(kind) if name not in shared]

    def own_keys(self, kind: str) -> dict[str, list[str]]:
        """The keys of `agent` that tell it of files which it would not find by itself."""
        if kind == "chat":
            keys = {"instructions": self.instructions, "skills": self.skill_folders}
        else:
            keys = {"plugins": self._plugin_folders if kind in FACTS and FACTS[kind].has_plugins else []}
        return {key: value for key, value in keys.items() if value}

    def plugins(self, kind: str) -> list[Plugin]:
        return usable_plugins(self.tree, tuple(self.own_keys(kind).get("plugins", ()))) or []

    def read_by(self, kind: str) -> list[str]:
        """The names that a vendor's program looks for by itself."""
        return [name for name in self._known if PROGRAMS[kind].reads(name, self.tree)]

    def skills(self, kind: str) -> list[Skill]:
        """Those that this type offers to the model, each by the name under which it is found."""
        if kind == "chat":
            return self._own_skills
        if kind == "command":
            return []
        folders = FACTS[kind].skill_folders
        names = (name for name in self._known if posixpath.dirname(posixpath.dirname(name)) in folders)
        files = [name for name in names if posixpath.basename(name) == SKILL_FILE]
        files += (name for plugin in self.plugins(kind) for name in plugin.skill_files(self.tree))
        return find_skills(self.tree, files)

    def unloaded_skills(self, kind: str) -> list[Skill]:
        """Those that a vendor's program is not offered, and that no instruction points it to."""
        if kind not in PROGRAMS:
            return []
        agent = PROGRAMS[kind].model_validate({"type": kind, **self.own_keys(kind)})
        offered = self._real_paths(kind)
        others = (skill for skill in self._own_skills if skill.path not in offered)
        return [skill for skill in others if agent.never_loads(skill.path, self.tree)]

    def _real_paths(self, kind: str) -> set[str | None]:
        return {self.tree.file(skill.path) for skill in self.skills(kind)}

    @cached_property
    def skill_folders(self) -> list[str]:
        """For the `chat` agent."""
        folders = {_skills_folder(skill) for skill in self._own_skills}
        return sorted(each for each in folders if folders.isdisjoint(map(str, PurePosixPath(each).parents)))

    @cached_property
    def instructions(self) -> list[str]:
        """For the `chat` agent. Only one agent's: a copy of a rule would hide that the rule was removed."""
        if usual := next(filter(None, map(self.tree.file, _INSTRUCTIONS)), None):
            return [usual]
        if rules := next(filter(None, map(self._texts_in, _RULE_FOLDERS)), None):
            return rules
        return sorted(self._texts_in("prompts"), key=lambda path: "system" not in path.lower())[:1]

    @cached_property
    def _plugin_folders(self) -> list[str]:
        """Not those that a marketplace further out lists already, nor samples, nor broken ones."""
        marks = filter(None, map(_PLUGIN_MARK.fullmatch, self.tree.entries))
        marked = {mark[1] or "." for mark in marks if not is_sample(mark[0]) and mark[0].isprintable()}
        marked |= self._installed_one_by_one if not marked else set()
        folders: list[str] = []
        held: set[str] = set()
        for folder in sorted(marked, key=lambda folder: (PurePosixPath(folder).parts, folder)):
            own = {plugin.folder for plugin in usable_plugins(self.tree, (folder,)) or ()}
            # A marketplace may list a folder that is missing, or a submodule.
            is_whole = all(place == "." or any(self.tree.walk(place)) for place in own)
            if own - held and is_whole:
                folders.append(folder)
                held |= own
        return folders

    @property
    def _installed_one_by_one(self) -> set[str]:
        """Skills at the top of the repository that need real tools. Claude Code loads each as a plugin."""
        top = [skill for skill in self._own_skills if skill.folder and "/" not in skill.folder]
        with_tools = sum("allowed-tools" in split_skill(self.tree.text(skill.path) or "")[0] for skill in top)
        return {skill.folder for skill in top} if 2 * with_tools > len(top) else set()

    @cached_property
    def _own_skills(self) -> list[Skill]:
        """By their real paths, and without the samples among them unless there are no others."""
        files = (path for path in self.tree.entries if posixpath.basename(path) == SKILL_FILE)
        real_first = sorted(files, key=lambda path: path in self.tree.links)
        skills = [
            skill for skill in find_skills(self.tree, real_first) if _skills_folder(skill).isprintable()
        ]
        own = [skill for skill in skills if not _is_sample_skill(skill)]
        return own or ([] if self.instructions else skills)

    def _fit(self, kind: str) -> tuple[int, bool, int]:
        read, folders = self.meant_for(kind), tuple(FACTS[kind].skill_folders)
        skills = [
            each for each in self.skills(kind) if each.path in read or not FACTS[kind].reads_others_files
        ]
        at_root = [
            name for name in read if ("/" not in name or name[0] == ".") and not name.startswith(folders)
        ]
        loaded = len(skills) + len(self.plugins(kind)) + len(at_root)
        return loaded, OWN_INSTRUCTIONS[kind] in read, len(read)

    def _texts_in(self, folder: str) -> list[str]:
        texts = (name for name in self.tree.walk(folder) if name.endswith((".md", ".mdc", ".txt")))
        files = filter(self.tree.file, texts)
        return [name for name in files if name.isprintable() and PurePosixPath(name).stem.upper() != "README"]


def _is_sample_skill(skill: Skill) -> bool:
    return is_sample(f"{_skills_folder(skill)}/") or is_sample(skill.folder)


def _skills_folder(skill: Skill) -> str:
    """The folder of skills that holds it, or else its own."""
    own = PurePosixPath(skill.folder)
    return str(next((folder for folder in own.parents if folder.name.lower().endswith("skills")), own))
