"""Checks on what the agent leaves in its workspace."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Self

from pydantic import model_validator

from agent_eval.checks import matching
from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.checks.matching import UnwantedPhrase, UnwantedRegex, WantedRegex
from agent_eval.checks.record import shortened
from agent_eval.checks.text import shown
from agent_eval.core import limits
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.schema import FilePath, OneOrMore, Phrase, ShellCommand, Strict, invalid
from agent_eval.repo.patterns import Patterns, checked_pattern
from agent_eval.repo.readers.file_text import decoded
from agent_eval.runtime.folders import stamps
from agent_eval.runtime.processes import output_tail, shell
from agent_eval.workspaces.checkout import grader_environment
from agent_eval.workspaces.edits import copy_files
from agent_eval.workspaces.reads import ReadWatch
from agent_eval.workspaces.workspace import Workspace

_QUOTED_CHARACTERS = 400
_NO_SUCH_PROGRAM = re.compile(r": ([^\s/:]+): (?:command )?not found$", re.MULTILINE)


class TextExpectations(Strict):
    # What a file's text must or must not hold, for a check or a guard.
    contains: OneOrMore[Phrase] = []
    not_contains: OneOrMore[UnwantedPhrase] = []
    regex: WantedRegex | None = None
    """`^` and `$` match at each line."""
    not_regex: UnwantedRegex | None = None

    @property
    def expects_text(self) -> bool:
        return bool(self.contains or self.not_contains or self.regex or self.not_regex)

    def unmet(self, text: str) -> str | None:
        """The first expectation that the text breaks, as the end of a sentence about its file."""
        return self.lacking_in(text) or self.unwanted_in(text)

    def lacking_in(self, text: str) -> str | None:
        if missing := matching.missing(self.contains, text):
            return f"does not contain {shown(missing[0])}"
        if self.regex and not matching.matches(self.regex, text, by_line=True):
            return f"does not match `{self.regex}`"
        return None

    def unwanted_in(self, text: str) -> str | None:
        if present := matching.present(self.not_contains, text):
            return f"contains {shown(present[0])}"
        if self.not_regex and matching.matches(self.not_regex, text, unwanted=True, by_line=True):
            return f"matches `{self.not_regex}`"
        return None


class _NamedFile(Check):
    file: FilePath
    """A file in the workspace after the trial, or a glob with `*`."""


class File(TextExpectations, _NamedFile):
    needs_workspace = True

    exists: bool = True
    """With `false`, nothing may be there."""

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, data: Any) -> Any:
        """`grader: file` has only `expected` to hold both the path and the options."""
        if isinstance(data, dict) and isinstance(options := data.get("file"), dict):
            if "path" not in options:
                raise invalid("`file` names no path.", "Write `file: PATH`.", key="file")
            return data | {"file" if key == "path" else key: value for key, value in options.items()}
        return data

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if "*" in self.file:
            checked_pattern(f"/{self.file}")
        if self.expects_text and not self.exists:
            raise invalid("A file that does not exist has no text.", "Remove `exists: false`, or the rest.")
        return self

    def grade(self, context: CheckContext) -> CheckResult:
        assert context.workspace
        found = self._found(context.workspace)
        if not self.expects_text:
            words = f"`{found[0]}` exists." if found else f"`{self.file}` does not exist."
            return CheckResult(bool(found) == self.exists, words)
        results = []
        for name in (name for name in found if (context.workspace.folder / name).is_file()):
            text = _text_of(name, context.workspace)
            if unwanted := self.unwanted_in(text):
                return CheckResult(False, f"`{name}` {unwanted}.")
            if lacking := self.lacking_in(text):
                # The workspace is gone after the trial, so only this tells two failures apart.
                held = shortened(context.session.secrets.mask(text).strip(), _QUOTED_CHARACTERS)
                results.append(CheckResult(False, f"`{name}` {lacking}. It holds {shown(held)}."))
            else:
                results.append(CheckResult(True, f"`{name}` holds what is asked."))
        nothing = CheckResult(False, f"There is no file `{self.file}`.")
        return max(results, key=lambda result: result.passed, default=nothing)

    def _found(self, workspace: Workspace) -> list[str]:
        if "*" not in self.file:
            workspace.require_inside(workspace.folder / self.file)
            return [self.file] if (workspace.folder / self.file).exists() else []
        workspace.require_inside(workspace.folder)
        glob = Patterns([f"/{self.file}"])
        names = (name for name in stamps(workspace.folder) if not name.startswith(".git/"))
        return sorted(filter(glob.matching, names))

    def allows_silence(self) -> bool:
        return self.exists


def _text_of(name: str, workspace: Workspace) -> str:
    path = workspace.folder / name
    workspace.require_inside(path)
    if path.stat().st_size > limits.STREAM_BYTES:
        raise TrialError(f"`{name}` is over the limit of {limits.STREAM_BYTES // limits.MIB} MiB.")
    try:
        return decoded(name, path.read_bytes())
    except FatalError:
        raise TrialError(f"`{name}` is not UTF-8 text, so its text cannot be checked.") from None


class Command(Check):
    needs_workspace = True

    command: ShellCommand
    """A shell command that exits 0 in the workspace after the trial. It gets the answer on stdin."""

    def grade(self, context: CheckContext) -> CheckResult:
        """A pass must hold with the tests as the agent left them, and as it found them."""
        outcome = self._graded(context)
        if not outcome.passed:
            return outcome
        with context.original_tests(self.command) as changed:
            if not changed or (original := self._graded(context)).passed:
                return outcome
        names = ", ".join(f"`{path}`" for path in changed[:5])
        cause = f"The check passes only with the agent's change to {names}."
        fix = "If it may rewrite a test, add `!PATH` to `graders`."
        return CheckResult(False, f"{cause} {fix} Without that change, {original.reason}")

    def _graded(self, context: CheckContext) -> CheckResult:
        """A pass must hold with base's version of the changed files that the command used. Which those are
        can depend on the answer, so the plan cannot know them all."""
        workspace = context.workspace
        assert workspace
        context.restore_scripts()
        edits = {edit.path for edit in context.edits if edit.has_head_version_in(workspace)}
        outcome, used = self._watched(context, edits)
        if not edits or not outcome.passed:
            return outcome
        base, head = context.edits[0].sides
        removed = edits - head.entries.keys()
        if not used and not removed:
            return outcome
        # All go back together, as they may fit only each other.
        copy_files(edits, base, workspace)
        with_bases, missed = self._watched(context, removed)
        copy_files(edits, head, workspace)
        # The last run clears a command that cannot pass twice, such as one that moves a file.
        if with_bases.passed or not (used or missed) or not self._run(context).passed:
            return outcome
        names = ", ".join(f"`{path}`" for path in sorted(used | missed)[:5])
        cause = f"The check passes only with this change to {names}. Merge that by itself first."
        return CheckResult(False, f"{cause} With base's version, {with_bases.reason}")

    def _watched(self, context: CheckContext, paths: Collection[str]) -> tuple[CheckResult, frozenset[str]]:
        """Also gives those of the files that it read, or may have."""
        assert context.workspace
        watch = ReadWatch(context.workspace.folder, paths) if paths else None
        outcome = self._run(context)
        read = watch.files_read() if watch else None
        return outcome, frozenset(paths) if read is None else read

    def _run(self, context: CheckContext) -> CheckResult:
        workspace, session = context.workspace, context.session
        assert workspace
        done = session.processes.run(
            shell(self.command),
            cwd=workspace.folder,
            env=grader_environment(workspace),
            timeout_s=context.timeout_s,
            stdin=context.answer,
        )
        if done.code == 127 and (missing := _NO_SUCH_PROGRAM.search(done.stderr)):
            raise TrialError(f"The check `{self.command}` needs `{missing[1]}`, which is not on PATH.")
        output = output_tail(done.stdout + done.stderr, session.secrets)
        return CheckResult(not done.code, f"`{self.command}` exited with {done.code}.\n{output}".strip())

    def allows_silence(self) -> bool:
        return True

    def commands(self) -> Sequence[str]:
        return [self.command]
