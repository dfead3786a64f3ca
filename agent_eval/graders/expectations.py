"""What a file's text must or must not hold."""

from agent_eval import regexes
from agent_eval.errors import TrialError
from agent_eval.graders.text import shown
from agent_eval.regexes import RegexText
from agent_eval.schema import OneOrMore, Strict, Text


class TextExpectations(Strict):
    contains: OneOrMore[Text] = []
    not_contains: OneOrMore[Text] = []
    regex: RegexText | None = None
    """`^` and `$` match at each line."""
    not_regex: RegexText | None = None

    @property
    def expects_text(self) -> bool:
        return bool(self.contains or self.not_contains or self.regex or self.not_regex)

    def unmet(self, content: str) -> str | None:
        """The first expectation that the content breaks, as the end of a sentence about its file."""
        text = content.replace("\r\n", "\n")
        unwanted_text = "".join((*self.not_contains, self.not_regex or ""))
        if unwanted_text and ("\0" in text or ("\ufffd" in text and not unwanted_text.isascii())):
            raise TrialError(
                "The file is not UTF-8, so what it does not hold cannot be told. Save it as UTF-8."
            )
        for wanted in self.contains:
            if wanted not in text:
                return f"does not contain {shown(wanted)}"
        for unwanted in self.not_contains:
            if unwanted in text:
                return f"contains {shown(unwanted)}"
        if self.regex and not regexes.search(self.regex, text, by_line=True):
            return f"does not match `{self.regex}`"
        if self.not_regex and regexes.search(self.not_regex, text, by_line=True):
            return f"matches `{self.not_regex}`"
        return None
