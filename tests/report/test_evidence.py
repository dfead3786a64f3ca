"""Trials are merged only where one can stand for all."""

import pytest

from agent_eval.core.transcript import MessageEvent, ToolCall, Transcript, WrittenFile
from agent_eval.core.trial import Grade, StoredTranscript, Trial
from agent_eval.stats.summaries import _outcomes

SORRY = MessageEvent("assistant", "Sorry.", turn=2)
WAYS = {
    "result": lambda word: Trial.of(Transcript((ToolCall("get", result=word), SORRY))),
    "middle turn": lambda word: Trial.of(Transcript((MessageEvent("assistant", word), SORRY))),
    "file": lambda word: Trial.of(Transcript((SORRY,), files_written=(WrittenFile("a", "added", word),))),
    "reason": lambda word: Trial.of(Transcript((SORRY,)), grades=(Grade("run", False, word),)),
    "passing answer": lambda word: Trial.of(Transcript.of(word), passed=True),
    "error": lambda word: Trial(error=word),
    "before an error": lambda word: Trial(error="Late.", transcript=StoredTranscript(Transcript.of(word))),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_distinct_way_keeps_its_count(way):
    trials = [WAYS[way](f"HTTP {status}") for status in (429, 401, 503, 503, 401, 503)]
    assert [group.count for group in _outcomes(trials, trials[0])] == [1, 3, 2]


def test_ids_and_times_make_no_new_way():
    trials = [Trial.of(Transcript((ToolCall("get", id=str(n)), SORRY), n)) for n in range(3)]
    assert [group.count for group in _outcomes(trials, trials[0])] == [3]
