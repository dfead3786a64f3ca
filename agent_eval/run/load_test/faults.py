"""What head's trial shows to be broken, and base's does not."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from agent_eval.agents.registry import FACTS
from agent_eval.core.finding import Finding
from agent_eval.core.text import clip, count, name
from agent_eval.core.transcript import Transcript
from agent_eval.repo.tree import Sides
from agent_eval.run.coverage.cut_off import kept_lines
from agent_eval.run.load_test.targets import Target

NOT_HERE = re.compile(
    r"(?<![\w/.$}-])[\w.-]+'?: (?:command )?not found|env: \W?[\w.-]+\W?: No such file"
    r"|No module named|Cannot find (?:module|package) '[\w@]"
    r"|ENOTFOUND|EAI_AGAIN|Could not resolve host|name resolution|gh auth login|GH_TOKEN"
    r"|command failed for pattern \W+(?:git|gh) "
)
"""What a user may well have, and a trial lacks: a program, a package, a network, a login or a remote."""
_WRAPPING = r"</?[a-z_-]+(?:error|stderr)>|^Failed with non-blocking status code:"
_WORLD = "If it only needs a permission, a program or a login, set `allow` or `fakes` under `defaults`."
_finding = partial(Finding, gate="lint", acceptable=True)


def new_faults(target: Target, sides: Sides, base: Transcript | None, head: Transcript) -> Iterator[Finding]:
    """Without `base`, all that is wrong on head."""
    title, path = FACTS[target.kind].title, target.paths[0]
    known = Counter(hook.event for hook in base.failed_hooks) if base else Counter()
    failing = Counter(hook.event for hook in head.failed_hooks) - known
    # A skill's trial also runs the session's hooks, which have a trial of their own.
    has_hooks = not target.head or "\nhooks:" in (sides.head.text(path) or "")
    commands = {hook.command for hook in base.failed_hooks} if base else set()
    for hook in sorted(head.failed_hooks, key=lambda hook: hook.command in commands) if has_hooks else ():
        if failing.pop(hook.event, 0):
            named = (each for each in target.paths if posixpath.basename(each) in hook.command)
            settings = (each for each in target.paths if _sets(sides, each, hook.event))
            yield _finding(
                kind="hook-fails",
                message=f"A hook on `{hook.event}` now fails in {title}, so it has no effect. "
                f"{_said(hook.command)} exits with {hook.code}: {_said(hook.output or 'no output')}",
                fix=f"Correct the hook. {_WORLD}",
                path=next(settings, next(named, path)),
            )
    if head.gave_up:
        if not (base and base.gave_up):
            what = f"load this {target.head.kind}" if target.head else "start with this change"
            message = f"{title} does not {what}: {_said(head.gave_up)}"
            yield _finding(kind="load-aborted", message=message, fix=f"Correct it. {_WORLD}", path=path)
    elif target.base or not (target.head or head.failed_hooks):
        for file in target.paths if target.head else _still_in_use(sides, base, head):
            yield from _lost_text(title, sides, file, base, head)


def _sets(sides: Sides, path: str, event: str) -> bool:
    return path.endswith(".json") and f'"{event}"' in (sides.head.text(path) or "")


def _still_in_use(sides: Sides, base: Transcript | None, head: Transcript) -> list[str]:
    """A file whose hook or import the change removes is meant to be gone."""
    used = head.files_read or ()
    scripts = "\n".join(sides.head.text(path) or "" for path in used if not path.endswith(".md"))
    before = (base.files_read or ()) if base else ()
    return [path for path in before if path in used or "/".join(path.split("/")[-2:]) in scripts]


def _lost_text(
    title: str, sides: Sides, path: str, base: Transcript | None, head: Transcript
) -> Iterator[Finding]:
    arrived = kept_lines(sides, path, base)
    lost = sorted(arrived - kept_lines(sides, path, head))
    # A script may stop printing a part of its text, and some of its code is in any request by chance.
    if lost and (path.endswith(".md") or 2 * len(lost) > len(arrived)):
        yield _finding(
            kind="text-not-sent",
            message=f"{title} no longer sends the model {count(len(lost), 'line')} that this change keeps.",
            fix="Check what loads this text, and the program's limits on size. Or delete the text.",
            path=path,
            line=lost[0],
        )


def _said(text: str) -> str:
    return name(clip(" ".join(re.sub(_WRAPPING, "", text).split()), 400))
