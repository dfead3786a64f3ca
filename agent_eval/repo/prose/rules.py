"""The rules of a file, whatever its format, and those that a change adds or removes."""

from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import NamedTuple

from agent_eval.repo.prose.python_prompts import python_sentences
from agent_eval.repo.prose.sentences import Sentence, sentences

_PROSE = ("", ".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst", ".prompt", ".j2", ".jinja", ".tmpl")


class ChangedRules(NamedTuple):
    """A reworded rule is in both."""

    removed: list[Sentence]
    added: list[Sentence]


def is_python(path: str) -> bool:
    return path.lower().endswith(".py")


def is_prose_file(path: str, content: bytes) -> bool:
    suffix = PurePosixPath(path).suffix.lower()
    return suffix in _PROSE and bool(suffix or not (content.startswith(b"#!") or b"\0" in content))


def rules_in(path: str, text: str) -> list[Sentence]:
    """Any file but Python is read as Markdown. Raises FatalError for Python that does not parse."""
    return python_sentences(path, text) if is_python(path) else sentences(text)


def changed_rules(path: str, before: str, after: str) -> ChangedRules:
    """A rule that only shares a line with an edit, or is only wrapped anew, has not changed."""
    old, new = rules_in(path, before), rules_in(path, after)
    was, now = ([" ".join(rule.text.split()) for rule in rules] for rules in (old, new))
    changed = ChangedRules([], [])
    for kind, *places in SequenceMatcher(None, was, now).get_opcodes():
        if kind != "equal":
            changed.removed.extend(old[places[0] : places[1]])
            changed.added.extend(new[places[2] : places[3]])
    return changed
