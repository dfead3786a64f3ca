"""Which texts in source a replay cannot vouch for."""

import pytest

from agent_eval.plan.probes import _texts_in

SCRIPT = """\
// Don't change this loop.
/**
 * It's the system prompt.
 */
const url = "https://example.com", rules = `Be brief.
// Never promise a refund.`;
say('Ask for the order first.');
"""


@pytest.mark.parametrize(
    ("old", "new", "is_reworded"),
    [
        ("change this loop", "touch this loop", False),
        ("the system prompt", "our prompt", False),
        ("say(", "tell(", False),
        ("Never promise", "Always promise", True),
        ("order first", "order last", True),
    ],
)
def test_a_script(old, new, is_reworded):
    assert (_texts_in("a.ts", SCRIPT) != _texts_in("a.ts", SCRIPT.replace(old, new))) == is_reworded


@pytest.mark.parametrize("path", ["a.rb", "a.py"])
def test_what_cannot_be_read_counts_whole(path):
    assert _texts_in(path, "<<EOT\nBe brief.") != _texts_in(path, "<<EOT\nBe long.")
