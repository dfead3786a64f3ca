"""Asking for a reply under a JSON schema."""

import json

import pytest

from agent_eval.core.errors import TrialError
from tests.support.fake_model import error

SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}


def has_schema(seen):
    return json.dumps(SCHEMA) in json.dumps(seen.body)


def test_the_schema_is_sent_beside_the_users_own_parameters(api, server, connect):
    group = {"openai": "metadata", "openai-responses": "text", "anthropic": "output_config"}[api]
    connect(api, params={group: {"own": "low"}}).ask("", "Hello.", timeout_s=20, schema=SCHEMA)
    [seen] = server.seen
    assert has_schema(seen) and seen.body[group]["own"] == "low"


@pytest.mark.parametrize("status", [400, 404, 422, 500])
def test_a_server_that_refuses_it_is_asked_without(api, server, connect, status):
    server.reply = lambda seen: error(status, "Unsupported.") if has_schema(seen) else "{}"
    assert connect(api).ask("", "Hello.", timeout_s=20, schema=SCHEMA).text == "{}"
    assert list(map(has_schema, server.seen)) == [True, False]


def test_another_fault_still_shows(server, connect):
    server.reply = lambda seen: error(404, "No such model.")
    with pytest.raises(TrialError, match="No such model"):
        connect().ask("", "Hello.", timeout_s=20, schema=SCHEMA)
