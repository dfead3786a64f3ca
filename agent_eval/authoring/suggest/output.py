"""The file of drafts, and the summary in the terminal."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from agent_eval.authoring.new_files import require_new, write_all
from agent_eval.authoring.project import Project
from agent_eval.authoring.suggest.run import Suggestion, SuggestResult
from agent_eval.core import text
from agent_eval.core.errors import FatalError
from agent_eval.repo.local import repository_root
from agent_eval.repo.patterns import Patterns
from agent_eval.repo.tree import Entry
from agent_eval.report import wording
from agent_eval.report.console import plain, print_lines, sentence, titled
from agent_eval.runtime.session import Session

_STEM = "agent-eval-drafts"
_HEADER = """\
# MODEL-WRITTEN DRAFTS, from `agent-eval suggest`. No person has reviewed them, and no suite reads this file.
# Each was run as its comment says. Whether it asks for the right behaviour is for you to judge.
# Move those that you want into a case file, then delete this one.
"""
_LONGEST_REASON = 400


def destination(given: Path | None, project: Project) -> Path:
    """A new file that no suite would read."""
    root = repository_root(Path.cwd())
    if given:
        require_new(given)
        if _would_be_read(given, root, project):
            cause = "This matches `cases`, so the drafts would join the suite unreviewed."
            raise FatalError(cause, fix="Name a file elsewhere.", path=str(given))
        return given
    for suffix in (".yml", ".txt"):
        names = itertools.chain([_STEM], (f"{_STEM}-{number}" for number in itertools.count(2)))
        free = next(path for name in names if not os.path.lexists(path := root / f"{name}{suffix}"))
        if not _would_be_read(free, root, project):
            return Path(os.path.relpath(free))
    raise FatalError(f"`cases` would match `{_STEM}.yml`.", fix="Name another file with `--out`.")


def _would_be_read(path: Path, root: Path, project: Project) -> bool:
    """Under any name that a symlink gives it."""
    real = os.path.relpath(path.resolve(), root)
    if real.startswith("../"):
        return False
    tree = project.tree.changed({real: Entry.of(b"")})
    names = [name for name in tree.names if name.endswith(path.name) and tree.file(name) == real]
    return any(Patterns(suite.config.cases).matching(name) for suite in project.plan.suites for name in names)


def save(suggestions: Sequence[Suggestion], path: Path, session: Session) -> None:
    content = _HEADER
    for draft, topic, evidence in suggestions:
        suite = [f"For the suite {topic.suite.name}."] if topic.suite.name else []
        comment = "".join(f"# {text.one_line(line)}\n" for line in (*suite, *evidence))
        content += f"\n{comment}{draft.source}"
    content = session.secrets.mask(content)
    try:
        write_all(Path(), {str(path): content}, "Copy the drafts from above.")
    except FatalError:
        print_lines(map(plain, content.splitlines()))
        raise


def show(found: SuggestResult, path: Path, session: Session) -> None:
    def said(words: str) -> Text:
        return sentence(text.clip(" ".join(session.secrets.mask(words).split()), _LONGEST_REASON))

    offered = (said(f"{text.name(o.draft.case.id)}: {' '.join(o.evidence)}") for o in found.suggestions)
    result = f"{text.count(len(found.suggestions), 'model-written draft')} to review in {path}"
    print_lines(
        [
            *titled("Offered", offered),
            *titled("Dropped", (said(f"{text.name(name)}: {why}") for name, why in found.dropped)),
            *titled("Still without a case", map(said, found.uncovered)),
            *titled("Errors", map(said, found.errors)),
            Text(),
            plain(result if found.suggestions else "No draft was confirmed, so nothing was written.", "bold"),
            plain(", ".join(wording.bill(len(session.agent_calls), session.spend.total_usd)), "dim"),
        ]
    )
