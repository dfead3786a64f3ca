"""What head's trial shows to be broken, and base's does not."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from agent_eval.agents.registry import FACTS
from agent_eval.core.finding import Finding
from agent_eval.core.text import clip, count, name
from agent_eval.core.transcript import FailedHook, Transcript
from agent_eval.repo.tree import Sides
from agent_eval.run.coverage.cut_off import kept_lines
from agent_eval.run.load_test.targets import Target, named_by

_NOT_HERE = re.compile(
    r"(?<![\w/.$}-])([\w.-]+)'?: (?:command )?not found|env: \W?[\w.-]+\W?: No such file"
    r"|No module named '?(\w*)|Cannot find (?:module|package) '[\w@]"
    r"|ENOTFOUND|EAI_AGAIN|Could not resolve host|name resolution|gh auth login|GH_TOKEN"
    r"|command failed for pattern \W+(?:git|gh) "
)
"""What a user may well have, and a trial lacks: a program, a package, a network, a login or a remote."""
_WRAPPING = r"</?[a-z_-]+(?:error|stderr)>|^Failed with non-blocking status code:"
_WORLD = "If it only needs a permission, a program or a login, set `allow` or `fakes` under `defaults`."
_finding = partial(Finding, gate="lint", acceptable=True)


class Fault(NamedTuple):
    finding: Finding
    is_lack: bool = False
    """It comes from what this machine lacks, so it says nothing of the change."""


def new_faults(target: Target, sides: Sides, base: Transcript | None, head: Transcript) -> Iterator[Fault]:
    """Without `base`, all that is wrong on head."""
    title, path = FACTS[target.kind].title, target.paths[0]
    # A skill's trial also runs the session's hooks, which have a trial of their own.
    has_hooks = not target.head or "\nhooks:" in (sides.head.text(path) or "")
    failing = list(_newly_failing(base, head)) if has_hooks else []
    for hook in failing:
        named = (each for each in target.paths if posixpath.basename(each) in hook.command + hook.output)
        settings = (each for each in target.paths if _sets(sides, each, hook.event))
        effect = "" if hook.code == 2 else ", so it has no effect"
        finding = _finding(
            kind="hook-fails",
            message=f"A hook on `{hook.event}` now fails in {title}{effect}. "
            f"{_said(hook.command)} exits with {hook.code}: {_said(hook.output or 'no output')}",
            fix=f"Correct the hook. {_WORLD}",
            path=next(settings, next(named, path)),
        )
        yield Fault(finding, _is_lack(hook.output, sides, target))
    if head.gave_up:
        if not (base and base.gave_up):
            what = f"load this {target.head.kind}" if target.head else "start with this change"
            message = f"{title} does not {what}: {_said(head.gave_up)}"
            finding = _finding(kind="load-aborted", message=message, fix=f"Correct it. {_WORLD}", path=path)
            yield Fault(finding, _is_lack(head.gave_up, sides, target))
    elif target.base or not (target.head or failing):
        for file in target.paths if target.head else _still_in_use(target, sides, base, head):
            yield from map(Fault, _lost_text(title, sides, file, base, head))


def _newly_failing(base: Transcript | None, head: Transcript) -> Iterator[FailedHook]:
    """They are counted for each event, since one that already failed may have another command now."""
    old = {(hook.event, hook.command) for hook in base.failed_hooks} if base else set()
    new = {(hook.event, hook.command): hook for hook in head.failed_hooks}
    replaced = Counter(event for event, _ in old - new.keys())
    for key, hook in new.items():
        if key not in old:
            replaced[hook.event] -= 1
            if replaced[hook.event] < 0:
                yield hook


def _is_lack(output: str, sides: Sides, target: Target) -> bool:
    """Not if what is missing was a shell function on base, or a file that the change removes."""
    found = _NOT_HERE.search(output)
    if not found or not (missing := found[1] or found[2]):
        return bool(found)
    word = re.escape(missing)
    function = re.compile(rf"^[ \t]*(?:function +{word}\s|{word} *\(\))", re.MULTILINE)
    file = re.compile(rf"(?:^|/){word}$" if found[1] else rf"(?:^|/){word}(?:/__init__)?\.py$")
    was_own = any(function.search(sides.base.text(path) or "") for path in target.paths)
    return not (was_own or any(map(file.search, sides.base.entries.keys() - sides.head.entries)))


def _sets(sides: Sides, path: str, event: str) -> bool:
    return path.endswith(".json") and f'"{event}"' in (sides.head.text(path) or "")


def _still_in_use(target: Target, sides: Sides, base: Transcript | None, head: Transcript) -> list[str]:
    """A file whose hook or import the change removes is meant to be gone."""
    used = head.files_read or ()
    before = (base.files_read or ()) if base else ()
    return sorted({*before} & {*used} | {*named_by(sides.head, used, [*before, *target.paths])})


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
