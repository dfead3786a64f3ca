"""Which files reached the agent, by what its trials report and by what they were seen to read."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping

from agent_eval.core.masking import MASK
from agent_eval.core.transcript import BrokenPlugin
from agent_eval.core.trial import Pair, TrialSummary
from agent_eval.plan.behaviour import Change
from agent_eval.repo.commands import is_source
from agent_eval.repo.manifests import is_manifest
from agent_eval.repo.skills import skill_at
from agent_eval.repo.tree import SYMLINK, Sides, Tree


class Loaded:
    """What reached the agent in some trials, on either side."""

    def __init__(self, sides: Sides, pairs: Iterable[Pair]) -> None:
        self._sides, self.pairs = sides, list(pairs)
        by_side = [[trial for pair in self.pairs if (trial := pair[side].summary)] for side in (0, 1)]
        trials, self.head_trials = [*by_side[0], *by_side[1]], by_side[1]
        skills = [trial.skills for trial in trials if trial.skills is not None]
        self._skills = {name for names in skills for name in names} if skills else None
        self._reported = self._routes(by_side, lambda trial: trial.files_read)
        base, head = ({trial.reads.setup_key for trial in side if trial.reads} for side in by_side)
        self._seen = self._routes(by_side, lambda trial: _seen(trial, same_setup=head <= base))
        self._broken = [{plugin for trial in side for plugin in trial.broken_plugins} for side in by_side]
        self.reads_are_hidden = any(trial.reads and not trial.reads.visible for trial in trials)
        self.read_by_setup = (
            self._routes(by_side, lambda trial: trial.reads.setup if trial.reads else ()) or set()
        )

    def _routes(
        self, by_side: list[list[TrialSummary]], paths_in: Callable[[TrialSummary], tuple[str, ...] | None]
    ) -> set[str] | None:
        """The real paths behind those that the trials give. None if no trial can say."""
        given = [{paths for paths in map(paths_in, trials) if paths is not None} for trials in by_side]
        if not any(given):
            return None
        return {
            real
            for tree, lists in zip(self._sides, given, strict=True)
            for name in unmasked(set().union(*lists), tree.names)
            for real in tree.route(name)
        }

    def only_saw(self) -> bool:
        """Whether the files are known by observation alone."""
        return self._seen is not None and self._reported is None

    def ran_code_beside(self, path: str) -> bool:
        """Whether the trials ran the workspace's code, and so would have loaded this file from there too.
        Code that imports its package and loads none of it has that package from elsewhere."""
        ran = {each for each in self._seen or () if is_source(each)}
        if not ran or path in self.read_by_setup:
            return False
        if posixpath.dirname(path).partition("/")[0] in {posixpath.dirname(p).partition("/")[0] for p in ran}:
            return True
        names = "|".join(map(re.escape, posixpath.splitext(path)[0].split("/")))
        imports = re.compile(rf"\b(import|from|require)\b.*\b({names})\b")
        return not any(imports.search(tree.text(each) or "") for each in ran for tree in self._sides)

    def hid_description(self, path: str) -> bool:
        return bool(self.head_trials) and all(path in trial.names_only for trial in self.head_trials)

    def broken_plugin(self, change: Change) -> BrokenPlugin | None:
        """A plugin that head cannot load, if the change is part of it or base could load it."""
        on_base = {(plugin.folder, plugin.reason) for plugin in self._broken[0]}
        found = (p for p in self._broken[1] if change.path in p.files or (p.folder, p.reason) not in on_base)
        return min(found, key=lambda plugin: plugin.folder, default=None)

    def includes(self, change: Change) -> bool | None:
        """None if the agent cannot say."""
        if not self.pairs:
            return False
        observed = any(match.must_be_read for match in change.matches)
        answers = {
            self._includes(tree, path, observed)
            for tree in trees_with(self._sides, change.path)
            for path in _led_to(tree, change)
        }
        if len(self.head_trials) < len(self.pairs):
            answers.add(None)  # A trial that errored on head may have loaded it.
        return any_known(answers)

    def _includes(self, tree: Tree, path: str, observed: bool) -> bool | None:
        """What the agent reports comes first: it may read every skill, and pass only one to its model.
        A file that is `observed` needs no report."""
        if self._reported is not None and path in self._reported:
            return True
        skill = skill_at(tree, path)
        if skill and self._skills is not None:
            if unmasked(self._skills, skill.names).isdisjoint(skill.names):
                return False
            if path == tree.file(skill.path):
                return True
        if self._seen is not None and (self._reported is None or observed or is_manifest(path)):
            return path in self._seen
        return None if self._reported is None and not self.reads_are_hidden else False


BySuite = Mapping[str | None, Loaded]
"""Empty if no trial was to run."""


def any_known(answers: Collection[bool | None]) -> bool | None:
    """Like `any`, where None is "cannot say"."""
    if True in answers:
        return True
    return None if None in answers else False


def trees_with(sides: Sides, path: str) -> list[Tree]:
    return [tree for tree in sides if path in tree.entries]


def _seen(trial: TrialSummary, same_setup: bool) -> tuple[str, ...] | None:
    """What `setup` read went elsewhere, if the trial used nothing that it wrote, or the same on both sides.
    Packages may be in place."""
    if not trial.reads or not trial.reads.visible:
        return None
    reads = trial.reads
    seen = {*reads.trial, *(reads.setup if reads.used_setup else filter(is_manifest, reads.setup))}
    return tuple(seen.difference(reads.through_setup if same_setup else ()))


def unmasked(names: set[str], real: Collection[str]) -> set[str]:
    """Masking changes a name that holds a value from `agent.env`, or bytes that are not UTF-8."""
    if any("?" in name for name in names):
        names = names | {name for name in real if name.encode(errors="replace").decode() in names}
    patterns = (re.compile(".+".join(map(re.escape, name.split(MASK)))) for name in names if MASK in name)
    return names.union(*(filter(pattern.fullmatch, real) for pattern in patterns))


def _led_to(tree: Tree, change: Change) -> set[str]:
    if tree.entries[change.path].mode != SYMLINK:
        return {change.path}
    return set(filter(None, map(tree.file, change.names)))
