import pytest

from agent_eval.core.errors import TrialError
from agent_eval.core.text import decode_output, dollars


def test_output_is_utf_8_with_or_without_a_bom():
    assert [decode_output("café".encode(name), "It") for name in ("utf-8", "utf-8-sig")] == ["café"] * 2


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_output_in_another_encoding_is_an_error(encoding, line):
    with pytest.raises(TrialError, match=f"The answer is not UTF-8 text.* line {line}"):
        decode_output("one\ncafé".encode(encoding), "The answer")


def test_a_small_amount_is_not_shown_as_zero():
    shown = [dollars(amount) for amount in (0, 0.00001234, 0.5, 0.9999, 1234.5)]
    assert shown == ["$0.00", "$0.0000123", "$0.50", "$1.00", "$1,234.50"]
