import base64
import json
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from agent_eval.masking import Secrets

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
