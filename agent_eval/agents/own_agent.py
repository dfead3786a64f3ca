"""Runs a team's own code, as a `command` or `http` agent: its `setup`, the gateway and its transcript."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from agent_eval.agents.agent import Agent, Task
from agent_eval.agents.events import events_of
from agent_eval.agents.own_code import OwnCodeSettings
from agent_eval.core.transcript import MessageEvent, Seen, SeenCall, SkillLoad, Transcript, Unobserved, Usage
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session
from agent_eval.workspaces.packages import add_prefix
from agent_eval.workspaces.setup import SetupResult, run_setup
from agent_eval.workspaces.workspace import Workspace

if TYPE_CHECKING:
    from agent_eval.gateway.gateway import Client, Gateway
    from agent_eval.gateway.recording import Recording


class OwnCodeAgent(Agent):
    def __init__(self, settings: OwnCodeSettings, tree: Tree, session: Session) -> None:
        self._settings, self._tree, self._session = settings, tree, session
        self._setup = SetupResult()
        self._gateway: Gateway | None = None
        if settings.gateways():
            from agent_eval.gateway import gateway

            self._gateway = gateway.Gateway(settings.gateways(), settings.prices, session)

    def _install(self, workspace: Workspace, timeout_s: float) -> None:
        command = self._settings.setup
        if command or re.search(r"\bpip", self._settings.run):
            add_prefix(workspace, self._session)
        if command:
            # It gets the gateway too, so that it can build an index of embeddings.
            with self._access(workspace, timeout_s) as (env, _):
                self._setup = run_setup(
                    command, self._settings.run, workspace, self._tree, env, timeout_s, self._session
                )

    @contextmanager
    def _access(
        self, workspace: Workspace, timeout_s: float
    ) -> Iterator[tuple[dict[str, str], "Client | None"]]:
        """One process's environment, and with `api` the client of the gateway that it leads to."""
        env = workspace.environment(self._settings.env)
        with self._gateway.client(env, timeout_s) if self._gateway else nullcontext() as client:
            yield client.environment if client else env, client


class Report(NamedTuple):
    """What the agent itself says of a turn. None is what it does not say."""

    answer: str | None
    usage: Usage | None = None
    tool_calls: Sequence[SeenCall] | None = None
    skills: Sequence[str] | None = None

    def transcript(self, task: Task, latency_ms: float, recording: "Recording | None") -> Transcript:
        """With what the gateway saw, which comes first."""
        seen, usage = list[Seen](), self.usage
        unobserved: list[Unobserved] = []
        if recording:
            seen = self._without_answer(recording.events())
            for call in (event for event in seen if isinstance(event, SeenCall)):
                call.runs_commands, call.placed_by = True, "time"
            usage = recording.usage(usage.cost_usd if usage else None)
        else:
            unobserved += ["model_calls", "tool_calls"] if self.tool_calls is None else ["model_calls"]
        if self.skills is None:
            unobserved.append("skills")
        seen = self._with_report(seen)
        if self.answer is not None:
            seen.append(MessageEvent("assistant", self.answer))
        return Transcript(events_of(task, seen), latency_ms, tuple(unobserved), usage, fakes=task.fakes.names)

    def _without_answer(self, seen: list[Seen]) -> list[Seen]:
        answer = (self.answer or "").strip()
        for index, event in reversed(list(enumerate(seen))):
            if isinstance(event, MessageEvent) and event.text.strip() == answer:
                return seen[:index] + seen[index + 1 :]
        return seen

    def _with_report(self, seen: Sequence[Seen]) -> list[Seen]:
        """A call that the gateway saw too gets the report's outcome: only the agent knows whether it ran.
        The others keep their order around it."""
        others = [replace(call, placed_by="report") for call in self.tool_calls or ()]
        both: dict[SeenCall, SeenCall] = {}
        for call in (event for event in seen if isinstance(event, SeenCall)):
            if own := next((each for each in others if each.name == call.name and each not in both), None):
                both[own], call.placed_by = call, None
                call.outcome, call.result = own.outcome, own.result if call.result is None else call.result
        merged, waiting = [*seen, *map(SkillLoad, self.skills or ())], list[Seen]()
        for own in others:
            if own in both:
                index = merged.index(both[own])
                merged[index:index], waiting = waiting, []
            else:
                waiting.append(own)
        return merged + waiting
