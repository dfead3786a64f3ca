import base64
import html
import json
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, quote_plus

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


@pytest.mark.parametrize(
    "spelled",
    [
        lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
        lambda text: json.dumps(text)[1:-1].replace("/", r"\/"),
        lambda text: repr(text)[1:-1],
        lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
        html.escape,
        quote,
        quote_plus,
    ],
)
def test_a_secret_is_masked_as_other_libraries_escape_it(spelled):
    secret = 'it\'s "mäde/up"???>>>'
    assert masking(secret).mask(spelled(secret)) == "***"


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


PART = "made-up/p4ss"
ACCOUNT = json.dumps({"type": "service_account", "client_email": "deployer@acme.test", "private_key": PART})


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "value",
    [
        ACCOUNT,
        encoded(ACCOUNT),
        json.dumps({"inner": ACCOUNT}),
        json.dumps({"apiKeys": ["other", PART]}),
        json.dumps({"headers": {"Authorization": f"Bearer {PART}"}}),
        json.dumps({"url": f"postgres://app:{PART}@db.test/x"}),
        json.dumps({"auths": {"registry.test": {"auth": encoded(f"app:{PART}")}}}),
        f"host=db.test password={PART} user=app",
        f"host=db.test password = '{PART}' user=app",
        f"Server=db.test;Pwd={{{PART}}};User Id=app",
        f"Server=db.test;Password={PART};User Id=app",
        f"AccountName=acme;AccountKey={PART};EndpointSuffix=acme.test",
        f"cache.test:6380,password={PART},ssl=True",
        f"https://acme.test/?sig={quote(PART, safe='')}&v=1",
        f"Bearer {PART}",
        f"Authorization: token {PART}",
        f"Basic {encoded(f'app:{PART}')}",
        f"app:{PART}",
        f"theme=dark; session={PART}; lang=en",
        f"user: app\r\nclient_secret: {PART}\r\n",
        f"--user app --password {PART}",
        f"machine acme.test login app password {PART}",
        f"<server><username>app</username><password>{PART}</password></server>",
    ],
)
def test_the_secret_part_of_a_value_is_masked(value):
    assert masking(value).mask(f"Invalid: {PART}.") == "Invalid: ***."


def test_a_password_may_hold_spaces_and_separators():
    secrets = masking(r"user=app password='it\'s a; secret'", "user=app password=ab;cd&ef,gh host=db")
    assert secrets.mask("it's a; secret ab;cd&ef,gh") == "*** ***"


@pytest.mark.parametrize("form", ["user: app\npassword: {}\nport: 1", "Server=db;Password={};User Id=app"])
def test_a_password_with_spaces_needs_no_quotes(form):
    assert masking(form.format("correct horse battery")).mask("correct horse battery") == "***"


def test_a_pem_key_on_one_line_is_masked_with_real_line_breaks_too():
    lines = ["-----BEGIN PRIVATE KEY-----", "made/up+first", "made/up+second", "-----END PRIVATE KEY-----"]
    assert masking(r"\n".join(lines)).mask("\n".join(lines)).split() == ["***"] * 4


def test_a_piece_that_looks_random_needs_no_name():
    secrets = masking("sk-a1b2c3d4e5f6g7h8,sk-z9y8x7w6v5u4t3s2", "https://hooks.test/T1/q1w2e3r4t5y6u7i8")
    assert secrets.mask("sk-z9y8x7w6v5u4t3s2 q1w2e3r4t5y6u7i8 hooks.test") == "*** *** hooks.test"


@pytest.mark.parametrize("piece", ["aBcDeFgHiJkLmNoPqRsTuVwX", "550e8400-e29b-41d4-a716-446655440000"])
def test_a_uuid_and_a_key_with_no_digit_look_random_too(piece):
    assert masking(f"https://hooks.test/T1/{piece}").mask(f"POST /T1/{piece}") == "POST /T1/***"


def test_the_other_parts_of_a_value_stay():
    secrets = masking(
        ACCOUNT,
        f"host=database.test dbname=customers sslmode=verify-full password={PART}",
        json.dumps({"token_uri": "https://acme.test/token", "sort_key": "customer_id", "max_tokens": 100}),
        "Use basic authentication with claude-haiku-5-5-20260101",
    )
    words = (
        "service_account deployer@acme.test database.test customers verify-full https://acme.test/token "
        "customer_id authentication claude-haiku-5-5-20260101"
    )
    assert secrets.mask(words) == words


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("openai:gpt-6-luna", "gpt-6-luna"),
        ("google_genai:gemini-3.5-flash-lite", "gemini-3.5-flash-lite"),
        ("openrouter:anthropic/claude-haiku-5-5", "anthropic/claude-haiku-5-5"),
        ("openai:sk-made-up-0123", "***"),
        ("azure:Made-Up-0123", "***"),
        ("admin:made-up-0123", "***"),
    ],
)
def test_a_model_after_its_provider_is_no_password(value, shown):
    assert masking(value).mask(value.partition(":")[2]) == shown


@given(st.lists(st.sampled_from([*"{}[]\"':=@;&\\ \n", "key", "Bearer ", "://", "a1b2c3d4", "\udc80"])))
def test_any_value_is_masked_whole(pieces):
    value = f"start{''.join(pieces)}end"
    assert masking(value).mask(value) == "***"
