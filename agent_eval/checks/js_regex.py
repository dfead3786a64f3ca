"""JavaScript's regexes, in Python's syntax."""

import re

_TOKEN = re.compile(
    r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|c[A-Za-z]|k<\w+>|.)|\[\^?\]?|\(\?(?:[:=!]|<[=!]|<\w+>)?|\{\d+(?:,\d*)?\}|.",
    re.DOTALL,
)
# JavaScript's digits and letters are ASCII. Python's include Japanese.
_OUTSIDE = {
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\w": "[A-Za-z0-9_]",
    r"\W": "[^A-Za-z0-9_]",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    "[]": "(?!)",
    "[^]": r"[\s\S]",
    "{": r"\{",
}
_INSIDE = {
    r"\d": "0-9",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\w": "A-Za-z0-9_",
    r"\W": r"\x00-/:-@\[-^`{-\U0010ffff",
    r"\B": "B",
}
_CLASSES = (r"\d", r"\D", r"\w", r"\W", r"\s", r"\S")


def from_javascript(pattern: str) -> str:
    """Raises ValueError with a sentence for the user."""
    tokens = _TOKEN.findall(pattern)
    parts, inside = [], False
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if inside:
            inside = token[-1] != "]" or token[0] == "\\"
            is_no_range = token == "-" and (before in _CLASSES or after in _CLASSES)
            parts.append(
                f"\\{token}" if is_no_range or token[0] == "[" else _INSIDE.get(token) or _escape(token)
            )
            continue
        if token == "(?" or (token == "+" and (before in ("*", "+", "?") or re.fullmatch(r"\{.+", before))):
            raise ValueError(f"`{pattern[:80]}` is not a regex in JavaScript, so it always failed there.")
        inside = token in ("[", "[^")
        parts.append(_OUTSIDE.get(token) or _escape(token))
    # promptfoo matches the slashes of `/x/i` as text.
    return re.sub(r"^/(?=.+/[gimsu]*$)", r"\\/", "".join(parts))


def _escape(token: str) -> str:
    if re.fullmatch(r"\\c[A-Za-z]", token):
        return f"\\x{ord(token[2]) % 32:02x}"
    if token.startswith("\\k<"):
        return f"\\g{token[2:]}"
    if re.fullmatch(r"\\u[dD][89a-fA-F]..", token):
        raise ValueError("The regex names half of a character. Write the character itself.")
    # A letter that JavaScript gives no meaning, such as `\A` or `\p`, stands for itself.
    return token[1] if re.fullmatch(r"\\[^\W\d_bfnrstvS]", token) else token
