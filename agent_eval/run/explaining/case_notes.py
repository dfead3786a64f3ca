"""Notes on cases that may pass only because a part of them never came into play."""

from collections import defaultdict
from collections.abc import Iterator

from agent_eval.core import text
from agent_eval.core.masking import Secrets
from agent_eval.core.transcript import MessageEvent
from agent_eval.core.trial import CaseKey, StoredTranscript
from agent_eval.run.sampling.comparison import Comparison


def case_notes(comparison: Comparison, secrets: Secrets) -> list[str]:
    return [*_unmatched_calls(comparison), *_unsaid_replies(comparison, secrets)]


def _unmatched_calls(comparison: Comparison) -> Iterator[str]:
    found = {
        key: call
        for key, pairs in comparison.pairs.items()
        for pair in pairs[::-1]
        for trial in pair
        if trial.summary and (call := trial.summary.unmatched_call)
    }
    if found:
        calls = [f"{text.name(call)} in {text.name(text.case_name(*key))}" for key, call in found.items()]
        yield f"No entry of `fakes` matched, so the call failed: {text.listed(calls, 5)}."


def _unsaid_replies(comparison: Comparison, secrets: Secrets) -> Iterator[str]:
    """A reply with checks fails them instead. One that several cases share need only be said in one."""
    cases = {key: entry.case for suite in comparison.suites for key, entry in suite.cases.items()}
    chances: dict[tuple[str, str], list[tuple[CaseKey, StoredTranscript]]] = defaultdict(list)
    for key, pairs in comparison.pairs.items():
        for reply in cases[key].replies:
            if reply.when and not reply.checks:
                stored = (trial.transcript for pair in pairs for trial in pair if trial.summary)
                chances[reply.when, secrets.mask(reply.say)] += [(key, each) for each in stored if each]
    unsaid = [
        f"{text.name(when)} in {text.name(text.case_name(*trials[0][0]))}"
        for (when, words), trials in chances.items()
        if trials and not any(_has_reply(transcript, words) for _, transcript in trials)
    ]
    if unsaid:
        yield f"A reply was said in no trial, on either side. Check its `when`: {text.listed(unsaid, 5)}."


def _has_reply(transcript: StoredTranscript, words: str) -> bool:
    messages = (event for event in transcript.load().events if isinstance(event, MessageEvent))
    return any((message.origin, message.text) == ("scripted_reply", words) for message in messages)
