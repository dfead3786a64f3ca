"""Which changed files get probes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agent_eval.config.suites import EffectiveSuite
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.results import ProbedFile
from agent_eval.core.text import count
from agent_eval.plan.behaviour import Change, readers
from agent_eval.plan.selection import Selection
from agent_eval.repo import renames
from agent_eval.repo.commands import is_source
from agent_eval.repo.manifests import is_manifest
from agent_eval.repo.prose.python_prompts import python_sentences
from agent_eval.repo.tree import EXECUTABLE, FILE, Sides

_FILES_IN_FULL = 10
"""A larger change shares the probes of so many files."""
_DATA = re.compile(r"(?i)[.-]lock(file|\.(json|ya?ml|hcl))?$|\.(csv|tsv|jsonl|ndjson|geojson|svg|snap|log)$")
_STRUCTURED = (".json", ".yml", ".yaml", ".toml", ".xml")
# Three words in a row, or as much in a script that has no spaces.
_PROSE = re.compile(r"[^\W\d],? [^\W\d]+,? [^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{6}")
# Other languages have more ways to write a text, such as here-documents.
_WITH_PLAIN_STRINGS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx", ".go", ".java", ".kt", ".swift")
_COMMENT_OR_STRING = re.compile(
    r"""(?<!\S)//[^\n]*|^[ \t]*/?\*[^\n]*|("{3}|`)((?s:.)*?)\1|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""",
    re.MULTILINE,
)


@dataclass(frozen=True)
class ProbeTarget:
    suite: EffectiveSuite
    change: Change
    versions: Sides
    """A file that was renamed has head's name in both."""
    most: int

    @property
    def path(self) -> str:
        return self.change.path

    def summary(self) -> ProbedFile:
        calls = 2 * self.suite.config.trials * self.most
        return ProbedFile(suite=self.suite.name, path=self.path, most=self.most, calls=calls)


def probe_targets(sides: Sides, selections: Sequence[Selection]) -> Iterator[ProbeTarget]:
    """A new file has none: base states no rule in it that head could break."""
    for selection in (each for each in selections if each.suite.config.probes):
        versions = renames.aligned(sides, renames.origins(sides, [each.path for each in selection.changes]))
        changes = [
            change
            for change in selection.changes
            if any(suite is selection.suite for tree in sides for suite in readers(change, tree))
            if _words_differ(change, versions) and not _is_data(change.path, versions)
        ]
        most = max(1, selection.suite.config.probes * _FILES_IN_FULL // max(len(changes), _FILES_IN_FULL))
        yield from (ProbeTarget(selection.suite, change, versions, most) for change in changes)


def changes_only_code(sides: Sides, selections: Sequence[Selection], targets: Sequence[ProbeTarget]) -> bool:
    """Whether a replay can take the place of probes. It cannot for reworded text that no case sends."""
    if not all(is_source(target.path) for target in targets):
        return False
    paths = {change.path for each in selections for change in each.changes if is_source(change.path)}
    before, after = (
        Counter(found for path in paths for found in _texts_in(path, tree.text(path) or "")) for tree in sides
    )
    return before == after


def _texts_in(path: str, source: str) -> list[str]:
    """Those that may be meant for a model."""
    with suppress(FatalError):
        if path.endswith(".py"):
            return [sentence.text for sentence in python_sentences(path, source)]
    if not path.endswith(_WITH_PLAIN_STRINGS):
        return [source]
    strings = (found[2] or found[3] or "" for found in _COMMENT_OR_STRING.finditer(source))
    return [" ".join(each.split()) for each in strings if _PROSE.search(each)]


def _is_data(path: str, versions: Sides) -> bool:
    """Lock files and data state no rule. A structured file that holds sentences may be a prompt."""
    if path.lower().endswith(_STRUCTURED) and not _PROSE.search(versions.base.text(path) or ""):
        return True
    return is_manifest(path) or bool(_DATA.search(path))


def _words_differ(change: Change, versions: Sides) -> bool:
    """False too for what cannot be shown to the judge."""
    entries = [tree.entries.get(change.path) for tree in versions]
    if not entries[0] or any(entry and entry.mode not in (FILE, EXECUTABLE) for entry in entries):
        return False
    most = limits.MUTATED_FILE_BYTES
    contents = [versions.base.content(entry, most + 1) if entry else b"" for entry in entries]
    if any(len(content) > most or b"\0" in content for content in contents):
        return False
    try:
        before, after = (content.decode("utf-8-sig").split() for content in contents)
    except UnicodeDecodeError:
        return False
    return bool(before) and before != after


def cost(probes: int, trials: int) -> str:
    return (
        f"For each changed file, probes take about {count(probes, 'judge call')} and "
        f"{count(2 * trials * probes, 'agent call')}, and more to confirm a difference."
    )
