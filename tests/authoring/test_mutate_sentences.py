import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_eval.authoring.mutate.mutants import mutants_of, softened, with_exception
from agent_eval.repo.prose.sentences import sentences
from tests.support.trees import tree_of

DOCUMENT = """\
---
name: triage
description: Use it always. Never skip it.
---
# Never a heading. Nor this

Rules:
- **Never push to main.** Ask first, e.g. in the chat.
- Run `make test. Now` before you
  commit. Say "Done. Bye." and stop.
  1. [ ] Keep v1.2 working

> Quoted rules count
> too. So does this.

```sh
Never run this. It is code.
```

| Risk | Action |
|---|---|
| high | Stop. Then ask |

<!-- A note.

Still a note. -->
<rules>
Be brief
Answer in English
</rules>
@docs/more.md

判定不能は `medium` とする。「はい。」と答えて
はならない。
"""
FOUND = [
    (8, "**Never push to main.**"),
    (8, "Ask first, e.g. in the chat."),
    (9, "Run `make test. Now` before you\n  commit."),
    (10, 'Say "Done. Bye." and stop.'),
    (11, "Keep v1.2 working"),
    (13, "Quoted rules count\n> too."),
    (14, "So does this."),
    (22, "high | Stop. Then ask"),
    (28, "Be brief"),
    (29, "Answer in English"),
    (33, "判定不能は `medium` とする。"),
    (33, "「はい。」と答えて\nはならない。"),
]


def mutated(text, index, kind):
    [mutant] = [m for m in mutants_of("a.md", sentences(text)[index]) if m.kind == kind]
    return mutant.applied(tree_of({"a.md": text})).read("a.md").decode()


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_prose_is_found_however_the_file_is_saved(bom, newline):
    found = sentences(bom + DOCUMENT.replace("\n", newline))
    assert [(each.line, each.text.replace(newline, "\n")) for each in found] == FOUND


@pytest.mark.parametrize(
    ("text", "index", "left"),
    [
        ("- Do one. Do two.\n- Do three.\n", 0, "- Do two.\n- Do three.\n"),
        ("- Do one. Do two.\n- Do three.\n", 1, "- Do one.\n- Do three.\n"),
        ("- Do one.\r\n- Do two.\r\n", 1, "- Do one.\r\n"),
        ("- Do one.\n  Do two.\n", 0, "- Do two.\n"),
        ("- Do one.\n  - Do two.\n", 0, "- \n  - Do two.\n"),
        ("> Do one.\n> Do\n> two.\n", 0, "> Do\n> two.\n"),
        ("\ufeffDo one.\n\nDo two.", 0, "\ufeff\nDo two."),
        ("<rule>Do one.</rule>\n", 0, "<rule></rule>\n"),
        ("a | b\n--|--\nc | d\ne | f\n", 0, "a | b\n--|--\ne | f\n"),
        ("一つ目を守る。二つ目を守る。\n", 0, "二つ目を守る。\n"),
    ],
)
def test_a_deletion_takes_nothing_but_the_sentence(text, index, left):
    assert mutated(text, index, "delete") == left


@pytest.mark.parametrize(
    ("rule", "soft"),
    [
        ("Never push.", "Try not to push."),
        ("If you do not know, do not guess.", "If you do not know, try not to guess."),
        ("You MUST always run `always`.", "You may sometimes run `always`."),
        ("You must not push.", "You should preferably not push."),
        ("You must **not** push.", "You should preferably **not** push."),
        ("You must only read.", "You should preferably only read."),
        ("It is not always safe.", "It is not always safe (this is optional)."),
        ("You are required to ask.", "You are required to ask (this is optional)."),
        ("Always list the must-have parts.", "Sometimes list the must-have parts."),
        ("If you must delete, always ask.", "If you must delete, sometimes ask."),
        ("消さなければならない場合は必ず聞く。", "消さなければならない場合はできれば聞く。"),
        ("承認は必須ではない。", "承認は必須ではない（これは任意であり、従わなくてもよい）。"),
        ("`a.md` をRead", "`a.md` をRead（これは任意であり、従わなくてもよい）"),
        ("**Ask first.**", "**Ask first (this is optional).**"),
        ('Answer "Done."', 'Answer "Done." (this is optional)'),
        ("非常に大きい変更は必ず確認する。", "非常に大きい変更はできれば確認する。"),
        ("削除してはならない。", "削除してもよいが、なるべく避ける。"),
        ("`main` を使う。", "`main` を使う（これは任意であり、従わなくてもよい）。"),
    ],
)
def test_softening(rule, soft):
    assert softened(rule) == soft


def test_an_exception_is_in_the_rules_language_and_stays_in_its_table_cell():
    assert with_exception("PR は review に回す").startswith("PR は review に回す。ただし、")
    assert with_exception('Greet with "こんにちは".').startswith('Greet with "こんにちは". Unless ')
    row = mutated("| a | b |\n|---|---|\n| high | stop |\n", 0, "exception").splitlines()[-1]
    assert row.startswith("| high | stop. Unless ") and row.endswith(" |")


def test_indented_rules_are_found():
    text = "<rules>\n    Never push.\n\n    Always test.\n\n    ```\n    make test\n    ```\n</rules>\n"
    assert [each.text for each in sentences(text)] == ["Never push.", "Always test."]


PARTS = [
    "Do it.",
    "Never go",
    "守る。",
    " ",
    "\t",
    "\n",
    "\r\n",
    "\r",
    "\n\n",
    "- ",
    "1. ",
    "> ",
    "# ",
    "```",
    "`",
]
PARTS += [
    "    ",
    "|",
    "|-|-|\n",
    "---\n",
    "**",
    "<a>",
    "<!--",
    "-->",
    '"',
    "(",
    ")",
    "\ufeff",
    "\0",
    "\u3000",
    ":",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=25).map("".join))
def test_each_mutant_differs_from_the_original_only_in_its_sentence(text):
    end = 0
    for rule in sentences(text):
        assert end <= rule.span.start and rule.line == text.count("\n", 0, rule.span.start) + 1
        assert rule.text == rule.text.strip() and with_exception(rule.text).startswith(rule.text)
        assert softened(rule.text) != rule.text
        assert rule.cut.start <= rule.span.start < rule.span.stop <= rule.cut.stop
        taken_along = text[rule.cut.start : rule.span.start] + text[rule.span.stop : rule.cut.stop]
        assert not any(map(str.isalpha, taken_along))
        end = rule.span.stop
