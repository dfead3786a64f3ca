"""The forms of an own agent's `api`."""

import pytest
from pydantic import ValidationError

from agent_eval.agents.own_code import CommandSettings

URL = "https://llm.example.com"


def servers(**keys):
    return CommandSettings(type="command", run="true", **keys).gateways()


@pytest.mark.parametrize(
    "keys", [{"api": "gemini", "base_url": URL}, {"api": [{"api": "gemini", "base_url": URL}]}]
)
def test_one_server_may_be_written_in_either_form(keys):
    [server] = servers(**keys)
    assert (server.api, server.base_url, server.key_name) == ("gemini", URL, "GEMINI_API_KEY")


def test_the_price_beside_a_list_is_for_entries_with_none():
    own = {"api": "anthropic", "price": {"input": 2, "output": 2}}
    found = servers(api=["openai", own], price={"input": 1, "output": 1})
    assert [server.price.input for server in found] == [1, 2]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"api": ["openai", "openai-responses"]}, "lists a provider twice"),
        ({"api": ["openai", "gemini"], "base_url": URL}, "does not say which one"),
        ({"api": [{"api": "openai", "model": "m"}]}, "Unknown key `model`"),
    ],
)
def test_a_list_that_is_not_clear_is_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        servers(**keys)
