"""What base's trials of a case exercised and head's never do. It is confirmed as a drop in score is."""

from collections.abc import Callable, Iterator, Sequence

from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.trial import Exercised, SideName, TrialSummary
from agent_eval.stats.samples import Sample

_OR_ACCEPT = "If the change is meant to do this, accept it."
_ANSWER = Exercised("model call", "answer")
# What happened on base, and the fix.
_WORDS = {
    "reply": ("scripted reply {number} was said", "Make its `when` match what head says."),
    "run": ("a call of {name} was run", "Have the agent run the tool and return its result to the model."),
    "fake": ("the fake {name} answered", "Have the case lead the agent to it."),
    "fake offer": ("the faked tool {name} was offered", "If it was renamed, fake the new name too."),
    "result": ("the model got the tool result {name}", "Have the case lead the agent to that tool."),
    "any result": ("the model got a tool's result", "Have the agent run its tools, and return the results."),
    "model call": ("the gateway saw the model call that the checks need", "Send every call through it."),
}


def lost_in(sample: Sample) -> list[Exercised]:
    """Only passing trials raise the question: a failure is a finding of its own, or what the change mends."""
    passed = [trial.summary for trial in sample.completed("base") if trial.passed and trial.summary]
    lost = {each for summary in passed for each in summary.exercised}
    if not lost or not any(trial.passed for trial in sample.completed("head")):
        return []
    lost.difference_update(*(summary.exercised for summary in _summaries(sample, "head")))
    # The answer may be put into other words. If a forbidden tool is gone too, its call may have gone direct.
    if not any(each.kind == "offer" for each in lost):
        lost.discard(_ANSWER)
    # To remove a forbidden or faked tool is fine. To offer another in its place may be to rename it.
    return sorted(each for each in lost if each.kind not in ("offer", "fake offer") or _new_tools(sample))


def _summaries(sample: Sample, side: SideName) -> list[TrialSummary]:
    return [trial.summary for trial in sample.completed(side) if trial.summary]


def _new_tools(sample: Sample) -> list[str]:
    """Those that only head offers, and that no check forbids."""
    base, head = _summaries(sample, "base"), _summaries(sample, "head")
    known = {each.name for summary in head for each in summary.exercised if each.kind == "offer"}
    known.update(*(summary.offered_tools or () for summary in base))
    return sorted({tool for summary in head for tool in summary.offered_tools or ()} - known)


def unexercised_findings(
    samples: Sequence[Sample], confirmed: Callable[[Sample], list[Exercised]]
) -> Iterator[Finding]:
    """A head that never uses the gateway at all has an error of its own."""
    uses_gateway = any(each.offered_tools is not None for s in samples for each in _summaries(s, "head"))
    for sample in samples:
        if (lost := confirmed(sample)) and (uses_gateway or all(each.kind != "model call" for each in lost)):
            yield from _findings(sample, lost)


def _findings(sample: Sample, confirmed: Sequence[Exercised]) -> Iterator[Finding]:
    key, base = sample.case.key, _summaries(sample, "base")
    if renamed := [each.name for each in confirmed if each.kind == "offer"]:
        yield Finding(
            gate="rules",
            kind="check-cannot-fail",
            case=key.id,
            message=f"`tool_not_called` in `{key.id}` forbids the tool {text.names(renamed)}. Head no longer "
            f"offers it, and offers {text.names(_new_tools(sample))}, which the check does not forbid.",
            fix="If it was renamed, rename it in the check too. Otherwise accept this.",
            acceptable=True,
        )
    if lost := next((each for each in confirmed if each.kind != "offer"), None):
        what, fix = _WORDS[lost.kind]
        what = what.format(number=lost.name, name=text.name(text.clip(lost.name, 80)))
        yield Finding(
            gate="regression",
            kind="not-exercised",
            case=key.id,
            message=f"`{key.id}` no longer tests what it did: {what} in "
            f"{sum(lost in summary.exercised for summary in base)} of {text.count(len(base), 'trial')} on "
            f"base, and in none of {len(sample.completed('head'))} on head.",
            fix=f"{fix} {_OR_ACCEPT}",
            acceptable=True,
        )
