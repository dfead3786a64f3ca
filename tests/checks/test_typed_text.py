"""Checks as people type them, and answers in other Unicode forms."""

from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.config.settings import Guard
from agent_eval.core.transcript import ToolCall
from agent_eval.repo.readers.yaml_reader import read_yaml
from tests.support.grading import passes

WIDE_API, WIDE_ONE, WIDE_COMMA = "\uff21\uff30\uff29", "\uff11", "\uff0c"


def typed(source):
    return read_yaml("a.yml", source).data


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        (r'not_regex: "\bpassword\b"', "passwords", "the password is x"),
        (r'regex: "\bok\b"', "it is ok", "token"),
        ("not_regex: /password/i", "no", "PASSWORD"),
        ("not_regex: /a.b/gs", "a..b", "a\nb"),
        ("regex: /^ok$/im", "so\nOK", "/^ok$/im"),
        ("not_regex: /api/v1/issues", "issues", "GET /api/v1/issues"),
        (r"not_regex: \/src/secret/i", "secret", "/src/secret/i"),
        (r"not_contains: ['\boxed{', 'C:\bin', /etc/, java.util.*]", "boxed", r"\boxed{1}"),
        ("not_regex: /api/v1/", "api v1", "GET /api/v1/x"),
        (r"not_regex: \/etc/", "etc.", "/etc/passwd"),
        ("not_contains: >\n  full\n  refund\n", "No.", "A full refund."),
        ("not_contains:\n- |\n  refund\n", "No.", "A refund."),
        ("not_regex: >\n  full refund\n", "No.", "A full refund."),
        ('not_contains: "end\\n"', "end. More", "end\nMore"),
        (normalize("NFD", "not_contains: パスワード"), "no", "パスワードは x"),
        (normalize("NFD", "not_regex: パス+ワード"), "no", "パスワードは x"),
        (normalize("NFD", "contains: café"), "un café", "un cafe"),
        ("not_contains: パスワード", "no", "ﾊﾟｽﾜｰﾄﾞ"),
        ("not_regex: ﾊﾟｽﾜｰﾄﾞ|x{3}", "no", "パスワード"),
        ("not_contains: API key", "no", f"{WIDE_API}\u00a0key"),
        ("not_contains: I can't", "I can", "I can\u2019t"),
        ("not_regex: I can't", "I can", "I can\u2019t"),
        ("not_contains: password", "pass word", "pass\u200bword"),
        (f"not_contains: {WIDE_ONE}", "1", WIDE_ONE),
        ("not_contains: ','", f"a{WIDE_COMMA}b", "a,b"),
        ("not_regex: '[0-9]{1,20}'", WIDE_ONE, "1"),
        ("contains: '102'", "102", "10²"),
    ],
)
def test_checks_and_guards_match_what_was_meant(source, good, bad):
    assert passes(typed(source), good) and not passes(typed(source), bad)
    guard = Guard.model_validate(typed(source) | {"file": "a.md"})
    assert not guard.unmet(good) and guard.unmet(bad)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("not_regex: /password/", "slashes"),
        ("not_regex: /src/secret/i", "slashes"),
        ("not_regex: /a/b|REFUND/gi", "slashes"),
        (r'not_contains: "\bpassword\b"', "control character"),
        (r"not_contains: '\brefund\b'", "looks like a regex"),
        ("not_contains: /REFUND/i", "looks like a regex"),
        ("not_contains: (?i)refund", "looks like a regex"),
        (r"not_contains: 'card \d{4}'", "looks like a regex"),
        ("not_contains: refund.*sent", "looks like a regex"),
    ],
)
def test_what_is_unclear_is_refused(source, words):
    with pytest.raises(ValueError, match=words):
        passes(typed(source))


@given(st.text("aéがパﬁÅ한", min_size=1), st.sampled_from(["NFC", "NFD"]), st.sampled_from(["NFC", "NFD"]))
def test_equivalent_text_is_the_same(text, check_form, answer_form):
    written, answer = normalize(check_form, text), normalize(answer_form, text)
    for name in ("exact_match", "contains", "starts_with", "one_of", "regex"):
        assert passes({name: written}, answer)
    assert not passes({"not_contains": written}, answer) and not passes({"not_regex": written}, answer)


@pytest.mark.parametrize("answer", ["", " \n", "\u200b"])
def test_silence_passes_no_negative_check(answer):
    assert not passes({"not_contains": "x"}, answer) and not passes({"not_regex": "x"}, answer)


def test_arguments_match_what_was_meant():
    check = typed("tool_not_called:\n  name: Bash\n  args:\n    command: >\n      rm *パス\n")
    assert not passes(check, tool_calls=[ToolCall("Bash", {"command": normalize("NFD", "rm -r パス")})])
    assert passes(check, tool_calls=[ToolCall("Bash", {"command": "ls"})])
