"""Finds case files that just miss the `cases` patterns, and so would never run."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from agent_eval.config.case_files import read_cases, read_rules_file
from agent_eval.config.settings import SuiteConfig, parse_config
from agent_eval.core.errors import FatalError
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.tree import Tree

_YAML = re.compile(r"\.ya?ml$", re.IGNORECASE)
_LINES = re.compile(r"\.(jsonl|ndjson)$", re.IGNORECASE)


def missed_case_files(
    tree: Tree, configs: Sequence[SuiteConfig], paths: Iterable[str]
) -> Iterator[FatalError]:
    """Of these paths, the files that hold cases and that no config runs or leaves out on purpose."""
    loosened = {loose: line for config in configs for line in config.cases for loose in _loosened(line)}
    near = Patterns(loosened)
    for path in paths:
        if posixpath.basename(path).startswith("agent-eval-drafts"):
            continue  # `suggest` keeps its drafts out of the suite.
        if not (loose := near.matching(_usual(path))) or not tree.file(path):
            continue
        if _is_named(tree, path, configs) or not _holds_cases(tree, path):
            continue
        if not _is_named(tree, path, list(_other_configs(tree))):
            cause = f"This file holds cases, but `{loosened[loose]}` does not match it, so they never run."
            fix = f'Rename or move it, or add it to `cases`. To leave it out, add `"!{path}"` to `cases`.'
            yield FatalError(cause, fix=fix, path=path)


def _usual(name: str) -> str:
    return _LINES.sub(".jsonl", _YAML.sub(".yml", name)).lower()


def _loosened(line: str) -> Iterator[str]:
    """In any letter case, with either extension and, where the file's name is free, in any subfolder."""
    pattern = Patterns([line]).patterns[0]
    if pattern.negated:
        return
    for spelling in map(_usual, pattern.spellings):
        folder, name = posixpath.split(spelling)
        yield f"{folder}/**/{name}" if folder.strip("/") and "*" in name else spelling


def _is_named(tree: Tree, path: str, configs: Sequence[SuiteConfig]) -> bool:
    """By a pattern in `cases`, even one with `!`, or by `ignore`. A symlink's name counts too."""
    named = [pattern for config in configs for pattern in Patterns(config.cases).patterns]
    if any(p.matches(path) for p in named) or any(Patterns(c.ignore).matching(path) for c in configs):
        return True
    names = (name for name in tree.names if any(pattern.matches(name) for pattern in named))
    return bool(tree.links) and tree.file(path) in map(tree.file, names)


def _holds_cases(tree: Tree, path: str) -> bool:
    """Fixtures and other tools' files often lie beside the cases."""
    try:
        return bool(read_cases(tree, path))
    except FatalError:
        return False


def _other_configs(tree: Tree) -> Iterator[SuiteConfig]:
    for path in tree.entries:
        if _YAML.search(path) and "cases" in (tree.text(path) or ""):
            with suppress(FatalError):
                yield from parse_config(read_yaml(path, read_rules_file(tree, path))).suites.values()
