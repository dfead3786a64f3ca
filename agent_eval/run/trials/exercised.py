"""What one trial exercised: the things without which its checks could pass untested."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from agent_eval.agents.agent import AgentSettings
from agent_eval.checks.tools import fits, forbidden_calls, wanted_calls
from agent_eval.config.cases import Case
from agent_eval.core.transcript import MessageEvent, ModelCall, ToolCall, Transcript
from agent_eval.core.trial import Exercised

# A result such as "ok" or "done" tells the model nothing that could mislead it.
_SHORTEST_RESULT = 8
_KEPT_CHARACTERS = 200


def exercised_in(
    transcript: Transcript, case: Case, agent: AgentSettings, replies: Iterable[int]
) -> tuple[Exercised, ...]:
    """`replies` are the indices of the scripted replies that were said."""
    found = [Exercised("reply", str(index + 1)) for index in replies]
    found += _results(transcript, case, agent)
    if agent.declared_tools() is None:
        offered = transcript.offered_tools or ()
        names = (pattern.name for pattern in forbidden_calls(case.all_checks))
        found += [Exercised("offer", name) for name in names if any(fits(name, tool) for tool in offered)]
        if agent.is_own_code:
            found += [Exercised("fake offer", tool.name) for tool in case.fakes.tools if tool.name in offered]
    if agent.gateways() and any(check.needs_model_calls for check in case.all_checks):
        # A call that only routes the question does not show that the others went through the gateway too.
        if _gave_the_answer(transcript):
            found += [Exercised("model call"), Exercised("model call", "answer")]
        elif transcript.offered_tools:
            found.append(Exercised("model call"))
    return tuple(sorted(set(found)))


def _results(transcript: Transcript, case: Case, agent: AgentSettings) -> Iterator[Exercised]:
    """Those of the calls that a check demands, and those that may provoke what a check forbids."""
    ran = [call for call in transcript.seen_calls if call.outcome == "run"]
    for pattern in wanted_calls(case.all_checks):
        if any(map(pattern.matches, ran)):
            yield Exercised("run", pattern.name)
    if not any(check.passes_if_nothing_happens for check in case.all_checks):
        return
    for call in ran:
        if not call.succeeded or len(result := (call.result or "").strip()) < _SHORTEST_RESULT:
            continue
        if call.fake == "answered":
            yield Exercised("fake", call.name)
        # A change may rename its own tools, so these go by their text or count as one.
        elif any(tool.name == call.name for tool in agent.declared_tools() or ()):
            yield Exercised("result", result[:_KEPT_CHARACTERS])
        elif agent.is_own_code:
            yield Exercised("any result")


def _gave_the_answer(transcript: Transcript) -> bool:
    """The transcript leaves out a model's text that is the answer."""
    return any(
        said.text.strip() in transcript.answer
        if isinstance(said, MessageEvent) and said.origin == "model"
        else not isinstance(said, ToolCall)
        for call, said in pairwise(transcript.events)
        if isinstance(call, ModelCall)
    )
