import base64
import json
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.core.masking import Secrets

KEY = 'sk-made/up"key+0123456789'


def masking(*values):
    secrets = Secrets()
    for value in values:
        secrets.add(value)
    return secrets


def test_usual_spellings_are_masked():
    spellings = [KEY, json.dumps(KEY)[1:-1], quote(KEY, safe=""), base64.b64encode(KEY.encode()).decode()]
    assert masking(KEY).mask(" ".join(spellings)) == "*** *** *** ***"


@given(st.binary(max_size=9), st.binary(max_size=9))
def test_a_secret_inside_a_longer_base64_text_is_masked(before, after):
    assert "***" in masking(KEY).mask(base64.b64encode(before + KEY.encode() + after).decode())


def test_a_value_too_short_to_be_a_secret_stays():
    assert masking("true", "", None).mask("true") == "true"


@pytest.mark.parametrize("scheme", ["http://", "socks5h://", ""])
@pytest.mark.parametrize("written", ["made-up%2Fpass%40word", "made-up/pass@word"])
@pytest.mark.parametrize("source", ["HTTPS_PROXY", "all_proxy", "agent.env"])
def test_a_password_in_an_address_is_masked_in_each_form(monkeypatch, scheme, written, source):
    address = f"{scheme}ci:{written}@proxy.test:3128"
    monkeypatch.setenv(source, address)
    secrets = masking(address if source == "agent.env" else None)
    basic = base64.b64encode(b"ci:made-up/pass@word").decode()
    assert secrets.mask(f"{written} made-up/pass@word {basic} proxy.test") == "*** *** *** proxy.test"


def test_a_short_password_is_masked_where_it_is_one(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://ci:abc@proxy.test")
    assert masking().mask("http://ci:abc@proxy.test Basic Y2k6YWJj abc") == "http://***proxy.test *** abc"


@pytest.mark.parametrize(
    "value",
    [
        "https://made-up-0123@host.test/x",
        "postgresql://host.test/db?user=a&password=made-up-0123",
        "redis://a:other-word@one.test,redis://:made-up-0123@two.test",
    ],
)
def test_other_places_for_a_secret_in_an_address(value):
    assert masking(value).mask("made-up-0123") == "***"


def test_only_the_fixed_words_of_a_field_are_left_alone():
    @dataclass
    class Event:
        kind: Literal["finished"] | str
        parts: list[tuple[Literal["finished"], str]]

    masked = masking(KEY, "finished").mask_all([Event(KEY, [("finished", KEY)]), Event("finished", [])])
    assert masked == [Event("***", [("finished", "***")]), Event("finished", [])]
