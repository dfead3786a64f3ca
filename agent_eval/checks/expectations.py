"""What a file's text must or must not hold."""

from agent_eval.checks import matching
from agent_eval.checks.matching import UnwantedPhrase, UnwantedRegex, WantedRegex
from agent_eval.checks.text import shown
from agent_eval.core.schema import OneOrMore, Phrase, Strict


class TextExpectations(Strict):
    contains: OneOrMore[Phrase] = []
    not_contains: OneOrMore[UnwantedPhrase] = []
    regex: WantedRegex | None = None
    """`^` and `$` match at each line."""
    not_regex: UnwantedRegex | None = None

    @property
    def expects_text(self) -> bool:
        return bool(self.contains or self.not_contains or self.regex or self.not_regex)

    def unmet(self, text: str) -> str | None:
        """The first expectation that the text breaks, as the end of a sentence about its file."""
        return self.lacking_in(text) or self.unwanted_in(text)

    def lacking_in(self, text: str) -> str | None:
        if missing := matching.missing(self.contains, text):
            return f"does not contain {shown(missing[0])}"
        if self.regex and not matching.matches(self.regex, text, by_line=True):
            return f"does not match `{self.regex}`"
        return None

    def unwanted_in(self, text: str) -> str | None:
        if present := matching.present(self.not_contains, text):
            return f"contains {shown(present[0])}"
        if self.not_regex and matching.matches(self.not_regex, text, unwanted=True, by_line=True):
            return f"matches `{self.not_regex}`"
        return None
