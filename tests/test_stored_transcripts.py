"""Transcripts in the temporary file."""

import random
from concurrent.futures import ThreadPoolExecutor

from agent_eval.core.transcript import MessageEvent, Transcript
from agent_eval.core.trial import StoredTranscript


def test_transcripts_of_any_size_come_back_whole_from_many_threads():
    rng = random.Random(1)
    texts = [rng.randbytes(rng.choice([0, 10, 3_000, 300_000])).hex() for _ in range(60)]
    transcripts = [Transcript((MessageEvent("assistant", text),)) for text in texts]
    with ThreadPoolExecutor(8) as pool:
        stored = list(pool.map(StoredTranscript, transcripts))
    assert [each.load() for each in stored] == transcripts
