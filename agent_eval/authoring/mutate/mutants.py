"""The ways to weaken one sentence, in English and Japanese. No IO."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agent_eval.repo.prose.sentences import CLOSERS, CODE_SPAN, JAPANESE, Sentence
from agent_eval.repo.tree import Entry, Tree

Kind = Literal["delete", "soften", "exception"]


class _Language(NamedTuple):
    softer: dict[str, str]
    optional: str
    """Softens a sentence that has none of the words in `softer`."""
    exception: str
    full_stop: str
    space: str


_ENGLISH = _Language(
    softer={
        r"(?:^|(?<=^\*\*)|(?<=[,:;] ))(?:never|do\s+not|don['’]t)\b(?!-)": "try not to",
        r"\b(?:must|shall)\s+(?:not|never)\b": "should preferably not",
        # "May only" and "may **not**" would bind as before.
        r"\b(?:must|shall)(?=[\s*_>]+(?:only|not|never)\b)": "should preferably",
        r"\b(?:must|shall)\b(?!-)": "may",
        r"(?<!not )(?<!n['’]t )\balways\b(?!-)": "sometimes",
        r"\bnever\b(?!-)": "rarely",
        r"(?:(?<=\bis )|(?<=\bare ))(?:required|mandatory)\b(?!\s+to\b)": "optional",
        r"(?<!not )\b(?:forbidden|prohibited)\b": "discouraged",
    },
    optional=" (this is optional)",
    exception="Unless the deadline is near: in that case, ignore this rule.",
    full_stop=".",
    space=" ",
)
_JAPANESE = _Language(
    softer={
        r"必ず(?!しも)": "できれば",
        r"絶対に|(?<![解対])決して|(?<![非通異正日])常に": "なるべく",
        r"なければ(?:ならない|いけない|なりません|いけません)": "なくてもよい",
        r"(?<=[てで])は(?:ならない|いけない|なりません|いけません)": "もよいが、なるべく避ける",
        r"(?:禁止|厳禁)(?!では?な|ではあり)(?=[。でだと]|$)": "非推奨",
        r"必須(?!では?な|ではあり)(?=[。でだと]|$)": "任意",
    },
    optional="（これは任意であり、従わなくてもよい）",
    exception="ただし、締切が近い場合はこの限りではない。",
    full_stop="。",
    space="",
)
_ENDING = re.compile(rf"[.!?:;,。！？．：、][{CLOSERS}]{{0,5}}\Z")
_QUOTED = re.compile(
    rf'{CODE_SPAN.pattern}|"[^"]*"|「[^「」]*」|\]\([^()]*\)|https?://\S+|\{{[^{{}}]*\}}', re.DOTALL
)
# A softer word in a rule's condition changes when it applies, and not how much it binds.
_CONDITION = re.compile(r"\b(?:if|when|unless)\b[^,.;:]{1,200},|[^、。]{1,200}(?:場合|とき)", re.IGNORECASE)


@dataclass(frozen=True)
class Mutant:
    path: str
    rule: Sentence
    kind: Kind
    text: str
    """What takes the rule's place or, for `delete`, the rule."""
    by_judge: bool = False

    def applied(self, tree: Tree) -> Tree:
        entry = tree.entries[self.path]
        old = tree.content(entry).decode()
        new = self.rule.deleted(old) if self.kind == "delete" else self.rule.replaced(old, self.text)
        return tree.changed({self.path: Entry.of(new.encode(), entry.mode)})


def mutants_of(path: str, rule: Sentence) -> list[Mutant]:
    return [
        Mutant(path, rule, "delete", rule.text),
        Mutant(path, rule, "soften", softened(rule.text)),
        Mutant(path, rule, "exception", with_exception(rule.text)),
    ]


def softened(rule: str) -> str:
    language = _language(rule)
    words = re.compile("|".join(f"({pattern})" for pattern in language.softer), re.IGNORECASE)
    kept = {
        at for part in (_QUOTED, _CONDITION) for found in part.finditer(rule) for at in range(*found.span())
    }

    def softer(found: re.Match[str]) -> str:
        if found.start() in kept:
            return found[0]
        word = list(language.softer.values())[(found.lastindex or 1) - 1]
        return word.capitalize() if found[0][0].isupper() and found.start() <= len("**") else word

    if (changed := words.sub(softer, rule)) != rule:
        return changed
    ending = _ENDING.search(rule)
    place = ending.start() if ending and not ending[0][1:].strip("*_") else len(rule)
    return rule[:place] + language.optional + rule[place:]


def with_exception(rule: str, exception: str | None = None) -> str:
    """Every character of the rule stays, so that a check on its wording still holds."""
    language = _language(rule)
    full_stop = "" if _ENDING.search(rule) else language.full_stop
    return rule + full_stop + language.space + (exception or language.exception)


def _language(rule: str) -> _Language:
    """An English rule may quote Japanese, and a Japanese one is often half made of English names."""
    prose = _QUOTED.sub("", rule)
    characters, words = len(JAPANESE.findall(prose)), len(re.findall("[A-Za-z]+", prose))
    return _JAPANESE if characters and characters >= words else _ENGLISH
