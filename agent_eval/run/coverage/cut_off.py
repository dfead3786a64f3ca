"""Whether the requests hold a file's text and not its changed words, as when a program cuts it short."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from agent_eval.core.transcript import Transcript
from agent_eval.core.trial import Pair, Trial
from agent_eval.models.comparable import dates
from agent_eval.repo.skills import split_skill
from agent_eval.repo.tree import Sides, Tree

# In code and in settings, a change can have its effect without being sent.
_PROSE = re.compile(r"\.(?:md|mdc|mdx|markdown|txt|rst|prompt|prompty)\Z|(?:\A|/)\.\w+rules\Z", re.IGNORECASE)
# Comments, and what a template or a program replaces.
_NEVER_SENT = re.compile(
    r"<!--.*?(?:-->|\Z)|\{#[^#]*#\}|\{\{[^{}]*\}\}|\{%[^%]*%\}|\$?\{[^{}\s]*\}|\$\w+|!`[^`]*`|```!.*?(?:```|\Z)"
    r"|(?<!\S)@\S+|(?m:^\[//\]:[^\n]*)",
    re.DOTALL,
)
_SENTENCE_END = re.compile(r"\n|[.!?] |。")
# Without spaces between words, as in Japanese, each character counts as one.
_WORD = re.compile(r"[\u0e00-\u0eff\u2e80-\u9fff]|[^\W_\u0e00-\u0eff\u2e80-\u9fff]+")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_PHRASE_WORDS, _MOST_SENTENCES, _MOST_PHRASES = 3, 100, 10
_MOST_OF_THE_START = 0.8

_Phrases = list[str]
"""Of one sentence. An edit was sent if half of them were, which leaves room for values that are filled in."""


def is_cut_off(sides: Sides, path: str, pairs: Sequence[Pair]) -> bool:
    if not _PROSE.search(path) or not all(tree.file(path) for tree in sides):
        return False
    sentences = [_sentences(tree, path) for tree in sides]
    phrases = [{phrase for sentence in side for phrase in sentence} for side in sentences]
    has_the_text = has_a_change = False
    for side in (1, 0):
        other = phrases[1 - side]
        changed = _sample([p for p in sentence if p not in other] for sentence in sentences[side])
        kept = _sample(s if other.issuperset(s) and s[0].count(" ") > 3 else [] for s in sentences[side])
        if not changed:
            continue
        sent: set[int] = set()
        for text in _sent_texts(pair[side] for pair in pairs):
            sent.update(_found(changed, text, 0.5), _found(kept, text, 1))
        start = [place in sent for place in kept if place <= max(sent, default=-1)]
        # The file's start was sent, and an edit lies after all that was.
        if start and sum(start) >= _MOST_OF_THE_START * len(start) and max(changed) > max(sent):
            return True
        has_the_text = has_the_text or any(start)
        has_a_change = has_a_change or not sent.isdisjoint(changed)
    return has_the_text and not has_a_change


def kept_lines(sides: Sides, path: str, sent_in: Transcript | None) -> set[int]:
    """Head's lines that base has too. With a transcript, only those that its requests hold."""
    old, new = ({p for sentence in _sentences(tree, path) for p in sentence} for tree in sides)
    kept = old & new
    sent = set(_phrases(_words("\n".join(part.text for part in sent_in.sent)))) if sent_in else kept
    lines = (_phrases(_words(line)) for line in (sides.head.text(path) or "").split("\n"))
    own = ([p for p in line if p in kept and p.count(" ") > _PHRASE_WORDS] for line in lines)
    return {n for n, line in enumerate(own, 1) if line and 2 * sum(p in sent for p in line) >= len(line)}


def _sentences(tree: Tree, path: str) -> list[_Phrases]:
    """The front matter is left aside: a model sees few of its fields."""
    body = _NEVER_SENT.sub("\n", split_skill(tree.text(path) or "")[1])
    for today in sorted(dates().values(), key=len, reverse=True):
        body = body.replace(today, "\n")  # The record has a mark in its place.
    return [_phrases(words) for words in map(_words, dict.fromkeys(_SENTENCE_END.split(body))) if words]


def _phrases(words: list[str]) -> _Phrases:
    starts = range(max(1, len(words) - _PHRASE_WORDS + 1))
    return [f" {' '.join(words[i : i + _PHRASE_WORDS])} " for i in starts]


def _words(text: str) -> list[str]:
    """A file's text may be sent inside JSON."""
    return _WORD.findall(_ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text).casefold())


def _sample(sentences: Iterable[_Phrases]) -> dict[int, _Phrases]:
    """By their place in the file. The last is always among them."""
    found = [(place, sentence[:_MOST_PHRASES]) for place, sentence in enumerate(sentences) if sentence]
    return dict(found[:: -(len(found) // _MOST_SENTENCES + 1)])


def _found(sentences: Mapping[int, _Phrases], text: str, share: float) -> list[int]:
    return [
        at for at, phrases in sentences.items() if sum(p in text for p in phrases) >= share * len(phrases)
    ]


def _sent_texts(trials: Iterable[Trial]) -> Iterator[str]:
    """Each distinct part of the requests, as its words."""
    seen: set[int] = set()
    distinct = {
        each.summary.sent_digest: each.transcript for each in trials if each.summary and each.transcript
    }
    for transcript in distinct.values():
        for part in transcript.load().sent:
            if hash(part.text) not in seen:
                seen.add(hash(part.text))
                yield f" {' '.join(_words(part.text))} "
