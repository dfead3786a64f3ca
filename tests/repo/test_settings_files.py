import pytest

from agent_eval.repo.settings_files import Unparseable, parse_settings


@pytest.mark.parametrize(
    "text",
    [
        '{"url": "https://a/*b*/", "list": [1]}',
        '// first\n{"url": "https://a/*b*/", /* why */ "list": [1,],}',
        '{\r\n"url": "https://a/*b*/", // 理由\r\n"list": [1]\r\n}\r\n// last',
    ],
)
def test_json_may_have_comments_and_trailing_commas(text):
    assert parse_settings("a.json", text) == {"url": "https://a/*b*/", "list": [1]}


def test_an_error_in_json_with_comments_names_its_line():
    with pytest.raises(Unparseable, match="line 3"):
        parse_settings("a.json", '// 日本語のコメント\n{"a": 1,\n"b" 2}\n\n\n')


@pytest.mark.parametrize("depth", [300, 200_000])
def test_json_with_comments_has_a_limit_on_nesting(depth):
    with pytest.raises(Unparseable):
        parse_settings("a.json", '// c\n{"a": ' + "[" * depth + "]" * depth + "}")
