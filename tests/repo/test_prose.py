import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_eval.authoring.mutate.mutants import softened, with_exception
from agent_eval.core.errors import FatalError
from agent_eval.repo.prose.python_prompts import without_prompts
from agent_eval.repo.prose.rules import changed_rules, rules_in

FENCED = """\
```
NO CODE WITHOUT A FAILING TEST FIRST
```

- Then:

  ```markdown
  # A heading
  - Keep it short. Name the file.
  ```

```
git push --force origin
npm test
├── Some Folder
x = compute(1)
```

```bash
# List the files
rm -r build  # Never run this in the root
```
"""
AGENT = '''\
"""This module is an agent."""
LIMIT = 100
PROMPT = f"""{PREFIX}
    You are a café's agent. Never refund over {LIMIT:d} dollars.
    """
MORE = ("Always ask for the "  # A comment's "quote".
        'booking number.\\n') + "Call " + user.name + " by name."

@function_tool(name="refund")
def refund(amount: Annotated[int, "The amount in cents."]):
    """Use this only after a yes."""
    log.info("A refund was asked for.")
    if amount == "not a prompt here":
        raise Refused("The amount is wrong.")
    db.run("SELECT name FROM the users")

def seats():
    """Lists the free seats."""

def helper():
    """No model sees this."""

Agent(tools=[seats], model="some-model", style={"not this key": "Reply in plain words."})
'''


def found(path, text):
    return [(rule.line, rule.text) for rule in rules_in(path, text)]


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_rules_in_fences_are_found_and_code_is_not(bom, newline):
    text = bom + FENCED.replace("\n", newline)
    assert found("a.md", text) == [
        (2, "NO CODE WITHOUT A FAILING TEST FIRST"),
        (9, "Keep it short."),
        (9, "Name the file."),
        (21, "Never run this in the root"),
    ]
    assert rules_in("a.md", text)[0].deleted(text).startswith(f"{bom}```{newline}```{newline}")


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_the_strings_for_a_model_are_found(bom, newline):
    assert found("a.py", bom + AGENT.replace("\n", newline)) == [
        (4, "You are a café's agent."),
        (4, "Never refund over {LIMIT:d} dollars."),
        (6, "Always ask for the booking number."),
        (7, "Call {name} by name."),
        (10, "The amount in cents."),
        (11, "Use this only after a yes."),
        (18, "Lists the free seats."),
        (23, "Reply in plain words."),
    ]


def value(source):
    names = {"n": 5, "must": "M"}
    exec(source, names)
    return names["p"]


@pytest.mark.parametrize(
    ("literal", "deleted", "softer"),
    [
        ("\"Be kind. Never \" 'lie.'", "Be kind.", "Be kind. Try not to lie."),
        ('f"Be kind. You must say {must} {{x}}."', "Be kind.", "Be kind. You may say M {x}."),
        ('"Be kind. Never pay " + str(n) + " euros."', "Be kind.5", "Be kind. Try not to pay 5 euros."),
        ('"Be kind. Never pay %d euros." % n', "Be kind.5", "Be kind. Try not to pay 5 euros."),
        ('"Be kind.\\nAlways say \\"hi\\"."', "Be kind.\n", 'Be kind.\nSometimes say "hi".'),
        ('"Never ever lie.""\\n"', "  ", "Try not to ever lie.\n"),
    ],
)
def test_a_mutant_of_a_string_has_the_intended_value(literal, deleted, softer):
    source = f"p = {literal}\n"
    rule = rules_in("a.py", source)[-1]
    assert value(rule.deleted(source)) == deleted
    assert value(rule.replaced(source, softened(rule.text))) == softer


WORDS = [
    "Never lie",
    "You must go",
    ". ",
    "\\n",
    "\\\\",
    '\\"',
    "\\'",
    "{n}",
    "{{",
    "必ず守る。",
    "- ",
    "%s",
    "\\\n",
    " ",
]
LITERALS = st.builds(
    lambda prefix, quote, words: prefix + quote + "".join(words) + quote,
    st.sampled_from(["", "f", "r", "rf"]),
    st.sampled_from(['"', "'", '"""', "'''"]),
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=8),
)


@settings(max_examples=200)
@given(st.lists(LITERALS, min_size=1, max_size=3), st.sampled_from(["", " + ", " + must + ", "\n"]))
def test_every_mutant_is_valid_python(literals, between):
    source = f"p = ({between.join(literals)})\n"
    for rule in rules_in("a.py", source):
        for mutant in (
            rule.deleted(source),
            rule.replaced(source, softened(rule.text)),
            rule.replaced(source, with_exception(rule.text, 'Unless it\'s "{late}" \\')),
            without_prompts("a.py", source),
        ):
            assert mutant != source
            assert isinstance(value(mutant), str)


def test_a_program_without_its_prompts_has_no_rules():
    emptied = without_prompts("a.py", AGENT)
    assert not rules_in("a.py", emptied)
    assert len(ast.parse(emptied).body) == len(ast.parse(AGENT).body)


def test_a_dictionarys_data_is_no_rule():
    source = """
TRIPS = {"late": [{"origin": "New York (JFK)", "notes": ["Delayed by the weather"]}]}
PROMPTS = {"triage": "Be brief and kind"}
agents = {"faq": "Use the tool. Never guess", "seat": {"role": "system", "content": "Ask for the seat"}}
"""
    found = [rule.text for rule in rules_in("a.py", source)]
    assert found == ["Be brief and kind", "Use the tool.", "Never guess", "Ask for the seat"]


def test_broken_python_is_an_error_with_its_place():
    with pytest.raises(FatalError, match="not valid Python 3") as error:
        rules_in("a.py", "x = 1\ny = (\n")
    assert (error.value.path, error.value.line) == ("a.py", 2)


def test_only_reworded_rules_have_changed():
    changed = changed_rules("a.md", "Be kind. Never lie.\nAsk\nfirst.", "Be kind. Rarely lie.\r\nAsk first.")
    assert [[rule.text for rule in side] for side in changed] == [["Never lie."], ["Rarely lie."]]
