"""Takes one trial through its turns, for every agent type: the agent speaks, and the case's user replies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from agent_eval.agents.agent import Question, Task
from agent_eval.checks.check import Check, CheckResult
from agent_eval.config.scenario import Reply
from agent_eval.core.errors import TrialError
from agent_eval.core.transcript import Event, Message, MessageEvent, ToolCall, Transcript
from agent_eval.core.turns import joined, spoken
from agent_eval.run.trials.simulated_user import SimulatedUser
from agent_eval.runtime import regexes
from agent_eval.runtime.processes import TimedOut


class _Asked(NamedTuple):
    question: Question
    answer: MessageEvent | None = None


class Conversation:
    def __init__(
        self,
        task: Task,
        replies: Sequence[Reply],
        user: SimulatedUser | None,
        grade: Callable[[Sequence[Check], Transcript], list[CheckResult]],
        observed: Callable[[Transcript], Transcript],
    ) -> None:
        """`task` is the first turn's. `grade` is called for a reply's checks, just before it is said.

        `observed` adds to the whole transcript so far what was seen from outside the agent."""
        self._observed = observed
        self._task, self._replies, self._user, self._grade = task, replies, user, grade
        self._said: dict[int, list[CheckResult]] = {}
        self._turns: list[Transcript] = []
        self._asked: list[_Asked] = []
        """The questions of the turn under way."""

    def run(self, speak: Callable[[Task], Transcript]) -> Transcript:
        """`speak` runs one turn of the agent."""
        task = replace(self._task, keep_partial=self._keep_partial)
        if not self._replies and not self._user:
            self._task.keep_partial(whole := self._observed(speak(task)))
            return whole
        task = replace(task, ask_user=self._answer)
        while True:
            turn = self._speak(speak, task)
            whole = self._so_far(turn)
            self._task.keep_partial(whole)
            if whole.gave_up or self._ended_at_question():
                return whole
            if not (reply := self._next_reply(_since_the_user_spoke(whole), whole, turn)):
                return whole
            self._turns.append(self._placed(turn))
            self._asked = []
            messages = [*task.messages, *_exchange(turn, reply)]
            task = replace(task, messages=messages, turn=task.turn + 1, reply=reply)

    @property
    def said(self) -> list[int]:
        """The indices of the scripted replies that were said."""
        return list(self._said)

    @property
    def outcomes(self) -> list[CheckResult]:
        """Of all the replies' checks, in their order."""
        return [
            outcome
            for index, reply in enumerate(self._replies)
            for outcome in self._said.get(index) or [_never_said(index, reply)] * len(reply.checks)
        ]

    def _speak(self, speak: Callable[[Task], Transcript], task: Task) -> Transcript:
        try:
            return speak(replace(task, timeout_s=self._left_s(Transcript())))
        except TimedOut:
            # The turn's own limit differs from trial to trial, and is not the one in the config.
            raise self._timed_out() from None

    def _left_s(self, turn: Transcript) -> float:
        """As for a single turn, waits for a rate limit do not count, and neither do checks."""
        used_ms = sum(each.latency_ms for each in (*self._turns, turn, self._user) if each)
        if (left_s := self._task.timeout_s - used_ms / 1000) <= 0:
            raise self._timed_out()
        return left_s

    def _timed_out(self) -> TrialError:
        return TrialError(
            f"Timed out after {self._task.timeout_s:g} s (`timeout_s`, for all turns together)."
        )

    def _keep_partial(self, turn: Transcript) -> None:
        self._task.keep_partial(self._so_far(turn))

    def _answer(self, question: Question, turn: Transcript) -> str | None:
        self._asked.append(_Asked(question))
        answer = self._next_reply(question.text, self._so_far(turn), turn)
        self._asked[-1] = _Asked(question, answer)
        return answer.text if answer else None

    def _ended_at_question(self) -> bool:
        last_call = self._asked[-1].question.call_id if self._asked else None
        answers = [answer for question, answer in self._asked if question.call_id == last_call]
        return bool(answers) and not any(answers)

    def _next_reply(self, heard: str, whole: Transcript, turn: Transcript) -> MessageEvent | None:
        for index, reply in enumerate(self._replies):
            if index not in self._said and (not reply.when or regexes.search(reply.when, heard)):
                self._said[index] = [
                    outcome._replace(reason=f"Before reply {index + 1}: {outcome.reason}")
                    for outcome in (self._grade(reply.checks, whole) if reply.checks else ())
                ]
                return MessageEvent("user", reply.say, "scripted_reply")
        if self._user and self._user.has_more_to_say:
            text = self._user.reply_to(whole, self._left_s(turn))
            return MessageEvent("user", text, "simulated_user") if text else None
        return None

    def _so_far(self, turn: Transcript) -> Transcript:
        placed = self._placed(turn)
        return self._observed(joined([*self._turns, placed]) if self._turns else placed)

    def _placed(self, turn: Transcript) -> Transcript:
        return replace(turn, events=tuple(self._with_questions(turn.events)))

    def _with_questions(self, events: Sequence[Event]) -> Iterator[Event]:
        """A question follows the call that asked it, as words of the agent, so that text checks see it."""
        waiting, number = list(self._asked), len(self._turns) + 1
        for event in events:
            yield event
            while waiting and isinstance(event, ToolCall) and event.id == waiting[0].question.call_id:
                yield from _messages(waiting.pop(0), number)
        for asked in waiting:
            yield from _messages(asked, number)


def _messages(asked: _Asked, turn: int) -> Iterator[MessageEvent]:
    yield MessageEvent("assistant", asked.question.text, turn=turn)
    if asked.answer:
        yield replace(asked.answer, turn=turn)


def _since_the_user_spoke(whole: Transcript) -> str:
    texts: list[str] = []
    for message in spoken(whole):
        texts = [*texts, message.text] if message.origin == "agent" else []
    return "\n\n".join(texts).strip()


def _exchange(turn: Transcript, reply: MessageEvent) -> list[Message]:
    return [Message(role="assistant", content=turn.answer.strip()), Message(role="user", content=reply.text)]


def _never_said(index: int, reply: Reply) -> CheckResult:
    why = f"The agent said nothing for it that matches `{reply.when}`." if reply.when else "It ended earlier."
    return CheckResult(False, f"The conversation never came to reply {index + 1}. {why}")
