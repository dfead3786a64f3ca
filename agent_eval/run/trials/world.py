"""Lays out the world of one trial: the case's files, its fakes and what its `setup` makes."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Self

from agent_eval.agents.agent import Task
from agent_eval.agents.fakes.at_gateway import FakeTools
from agent_eval.agents.fakes.installing import CallListener, installed_fakes, keep_first_on_path
from agent_eval.agents.fakes.steps import Steps
from agent_eval.checks.check import Check
from agent_eval.checks.tools import ToolNotCalled
from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core import limits
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import Transcript
from agent_eval.models.calls import StandIn, chained
from agent_eval.repo.commands import named_files
from agent_eval.repo.readers.file_text import bytes_of, is_executable, text_or_binary
from agent_eval.repo.tree import EXECUTABLE, Entry
from agent_eval.run.trials.original_tests import OriginalTests
from agent_eval.run.trials.projects import Project
from agent_eval.runtime.folders import stamps, written_since
from agent_eval.runtime.processes import TimedOut, output_tail, shell
from agent_eval.runtime.session import Session
from agent_eval.workspaces.edits import FileEdit
from agent_eval.workspaces.workspace import Workspace

Speak = Callable[[Task], Transcript]

_TOOLS_VARIABLE = "AGENT_EVAL_TOOLS"


class TrialWorld:
    def __init__(
        self, case: Case, suite: EffectiveSuite, project: Project, workspace: Workspace | None
    ) -> None:
        self._case, self._suite, self._project, self.workspace = case, suite, project, workspace
        self._of_the_case = {*case.files, *(project.fixture or ())}
        self._listener: CallListener | None = None
        self._replaced_by_setup: set[str] = set()
        self._tests: OriginalTests | None = None
        is_program = project.agent.uses_gateway_by_itself
        self.steps = Steps(case.steps, case.fakes, is_program) if case.steps else None

    @contextmanager
    def opened(self, session: Session) -> Iterator[Self]:
        case, workspace = self._case, self.workspace
        with ExitStack() as stack:
            if workspace:
                _write_files(case.files, workspace)
                if case.fakes.names:
                    self._listener = stack.enter_context(installed_fakes(case.fakes, workspace))
                fakes = workspace.fake_commands if case.fakes.commands else None
                stack.enter_context(session.processes.scope(workspace.folder, fakes))
                if case.setup:
                    self._set_up(case.setup, workspace, session)
                if self._project.fixture is None:
                    tree, graders = self._project.tree, self._suite.config.graders
                    others = {*self._of_the_case, *self._scripts_for(case.commands)}
                    self._tests = OriginalTests(case.commands, tree, workspace, graders, others)
            yield self

    @property
    def edits(self) -> list[FileEdit]:
        """In a fixture, only those of files that came with the agent. A new case may need them all."""
        if self._case.id not in self._suite.base_cases:
            return []
        edits, present = self._suite.other_edits, self._project.tree.entries
        if self._project.fixture is None:
            return edits
        return [edit for edit in edits if edit.path in present and edit.path not in self._of_the_case]

    def around(self, speak: Speak) -> Speak:
        """`speak` runs one turn. It gets the case's permissions and fakes."""
        fakes, listener = self._case.fakes, self._listener
        in_process = self._project.agent.declared_tools() is not None
        files = self._readable_files() if in_process else self._case.files

        stand_ins: list[StandIn] = [self.steps] if self.steps else []
        if fakes.tools and self._project.agent.is_own_code:
            stand_ins.insert(0, FakeTools(fakes, self._runs_the_fake_tools_itself))

        def observed(turn: Transcript) -> Transcript:
            return self._project.in_repository_terms(_without_reads(turn, self._replaced_by_setup))

        def one_turn(task: Task) -> Transcript:
            if listener:
                listener.clear()  # Calls by `setup` and by checks are not the agent's.
            if self.steps:
                self.steps.turn = task.turn
            ask = task.ask_user
            given = replace(
                task,
                files=files,
                allow=self._case.allow,
                fakes=fakes,
                fake_calls=listener.calls if listener and not in_process else tuple,
                stand_in=chained(*stand_ins, task.stand_in),
                keep_partial=lambda turn: task.keep_partial(observed(turn)),
                ask_user=ask and (lambda question, turn: self._unrecorded(ask, question, observed(turn))),
            )
            return observed(speak(given))

        return one_turn

    def _runs_the_fake_tools_itself(self) -> bool:
        """Its own code then sees their calls and results, as it would those of real tools."""
        if not self._listener:
            return False
        self._listener.calls()
        return self._listener.served_tools

    def _unrecorded(self, ask: Callable[..., str | None], *question: object) -> str | None:
        """A reply's checks run in the middle of the turn, and may call fakes too."""
        with self._listener.paused() if self._listener else ExitStack():
            return ask(*question)

    def require_fake_tools_in_use(self, checks: Sequence[Check], transcript: Transcript) -> None:
        """An agent that does not know of the fake tools never calls them, whatever it does."""
        if not self._listener or self._listener.served_tools or transcript.tool_calls is not None:
            return
        tools = {tool.name for tool in self._case.fakes.tools}
        negative = (check for check in checks if isinstance(check, ToolNotCalled))
        named = [each.name for check in negative for each in check.tool_not_called if each.name in tools]
        if named and not self._names_the_tools_variable(transcript):
            raise TrialError(
                f"The agent neither used `${_TOOLS_VARIABLE}` nor reported its tool calls, so a check that "
                f"it never calls `{named[0]}` cannot be decided. Have it get its tools from "
                f"`${_TOOLS_VARIABLE}`, or report `tool_calls`."
            )

    def _names_the_tools_variable(self, transcript: Transcript) -> bool:
        """An agent may start that program only when it calls a tool."""
        project, reads = self._project, transcript.reads
        paths = (*reads.trial, *reads.setup) if reads and reads.visible else project.tree.names
        return any(_TOOLS_VARIABLE in line for line in project.agent.commands()) or any(
            project.file_contains(path, _TOOLS_VARIABLE) for path in paths
        )

    def restore_scripts(self) -> None:
        """Puts in the rules' version of the scripts, whatever head or the agent did to them."""
        assert self.workspace
        self._write_scripts(self._scripts_for(self._case.commands), self.workspace)

    def original_tests(self, command: str) -> AbstractContextManager[Sequence[str]]:
        return self._tests.put_back(command) if self._tests else nullcontext(())

    def _set_up(self, command: str, workspace: Workspace, session: Session) -> None:
        scripts = self._scripts_for([command])
        self._write_scripts(scripts, workspace)
        if visiting := [path for path in scripts if path not in self._project.tree.entries]:
            # They are no part of the project, and must not get into a commit that `setup` makes.
            lines = b"".join(os.fsencode(f"/{path}\n") for path in visiting)
            workspace.write(".git/info/exclude", lines)
        before = stamps(workspace.folder)
        env, timeout_s = workspace.environment(), self._suite.config.timeout_s
        try:
            done = session.processes.run(shell(command), cwd=workspace.folder, env=env, timeout_s=timeout_s)
        except TimedOut as error:
            raise TrialError(f"The case's `setup` did not finish. {error}") from None
        if done.code:
            output = output_tail(done.stderr or done.stdout, session.secrets)
            raise TrialError(f"The case's `setup` exited with {done.code}.\n{output}")
        written = written_since(before, workspace.folder)
        self._replaced_by_setup = {path for path in written if self._is_replaced(path, workspace)}
        for path in visiting:
            with suppress(OSError):
                os.removedirs(workspace.clear(path).parent)  # It stops at the first that is not empty.
        if self._listener:
            keep_first_on_path(workspace)

    def _is_replaced(self, path: str, workspace: Workspace) -> bool:
        """A file that `setup` only edits still brings the side's text to the agent."""
        tree, file = self._project.tree, workspace.folder / path
        if path not in tree.entries or not file.is_file() or file.stat().st_size > limits.ANSWER_BYTES:
            return False
        old = tree.read(path, limits.ANSWER_BYTES) or b""
        with suppress(OSError):
            new = file.read_bytes()
            keeps_a_line = any(line.strip() for line in {*old.splitlines()} & {*new.splitlines()})
            words = set(old.split())
            return not keeps_a_line and 2 * len(words.intersection(new.split())) < len(words)
        return False

    def _scripts_for(self, commands: Collection[str]) -> dict[str, Entry | None]:
        """A fixture gets only those that the commands name, with their folders. Others could be picked up
        by its own tests."""
        scripts = {
            path: entry for path, entry in self._suite.scripts.items() if path not in self._of_the_case
        }
        if self._project.fixture is None:
            tests = (self._suite.edited_tests - self._of_the_case) & self._project.tree.entries.keys()
            return {path: self._project.tree.entries[path] for path in tests} | scripts
        tree = replace(self._project.tree, entries={}).changed(scripts)
        named = {file.path for line in commands for file in named_files(line, tree, thorough=True)}
        folders = tuple(f"{posixpath.dirname(path)}/" for path in named)
        return {path: entry for path, entry in scripts.items() if path in named or path.startswith(folders)}

    def _write_scripts(self, scripts: Mapping[str, Entry | None], workspace: Workspace) -> None:
        for path, entry in scripts.items():
            if entry:
                workspace.write(path, self._project.tree.content(entry), entry.mode)
            else:
                workspace.clear(path)

    def _readable_files(self) -> Mapping[str, str]:
        """For an agent that has no folder to look in."""
        tree, most = self._project.tree, limits.ANSWER_BYTES
        contents = ((path, tree.read(path, most + 1)) for path in sorted(self._project.fixture or ()))
        texts = {
            path: text_or_binary(data) for path, data in contents if data is not None and len(data) <= most
        }
        return texts | self._case.files


def _without_reads(turn: Transcript, paths: Collection[str]) -> Transcript:
    if not paths:
        return turn

    def others(read: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(path for path in read if path not in paths)

    reads = turn.reads and replace(turn.reads, trial=others(turn.reads.trial))
    return replace(turn, reads=reads, files_read=turn.files_read and others(turn.files_read))


def _write_files(files: Mapping[str, str], workspace: Workspace) -> None:
    for path, content in files.items():
        try:
            workspace.write(path, bytes_of(content), EXECUTABLE if is_executable(content) else None)
            # The clock for file times is coarse: an edit by a quick agent could get the same time.
            written = (workspace.folder / path).stat()
            os.utime(workspace.folder / path, ns=(written.st_atime_ns, written.st_mtime_ns - 1))
        except OSError as error:
            raise TrialError(f"The case's file `{path}` cannot be written: {error.strerror}.") from None
