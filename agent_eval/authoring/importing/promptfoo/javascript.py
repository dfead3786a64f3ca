"""JavaScript assertions that are plain comparisons, and JavaScript regexes. No script is ever run."""

import json
import re
from collections.abc import Mapping
from typing import Any

from agent_eval.authoring.importing.checks import escaped
from agent_eval.authoring.importing.conversion import CheckData, Unsupported
from agent_eval.core import limits

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`\\$]*+`)"""
_NAME = r"(?:[^\W\d]|\$)[\w$]*+"
_VALUE = (
    rf"(?P<value>{_STRING}|-?(?:0|[1-9][0-9]{{0,15}})(?:\.[0-9]+)?|true|false|null|context\.vars\.{_NAME})"
)
_STEP = rf"\??\.({_NAME})|\[({_STRING})\]"
_PATH = rf"(?P<path>(?:{_STEP})+)"
_TEXT = r"output(?:\.trim\(\))?"
_PARSED = rf"JSON\.parse\(\s*{_TEXT}\s*\)"
_DECLARED = re.compile(rf"(?:const|let|var)\s+({_NAME})\s*=\s*{_PARSED}\s*[;\n]\s*")
_END = re.compile(r"\s*+(?:&&\s*|\Z)")
_EQUALS = r"\s*+(?P<sign>===?)\s*"
_METHOD = re.compile(
    rf"(?P<not>!)?{_TEXT}(?P<lower>\.toLowerCase\(\))?\.(?P<method>includes|startsWith)\(\s*{_VALUE}\s*\)"
)
_WHOLE = re.compile(rf"{_TEXT}{_EQUALS}{_VALUE}")
_LENGTH = re.compile(rf"{_TEXT}\.length\s*+(?P<sign>[<>]=?)\s*(?P<count>0|[1-9][0-9]{{0,3}})")
_TEST = re.compile(
    rf"(?P<not>!)?/(?P<pattern>(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++)/(?P<i>i?)\.test\({_TEXT}\)"
)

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


def from_script(code: str, variables: Mapping[str, Any], *, parsed: bool) -> list[CheckData]:
    """`parsed` says that `output` is known to be the answer's JSON, and not its text."""
    body, roots = code.strip().rstrip("; \n"), [_PARSED, "output"]
    if declared := _DECLARED.match(body):
        body = body[declared.end() :]
        roots.append(re.escape(declared[1]))
    body = re.sub(r"^return +", "", body)
    field = re.compile(rf"(?:{'|'.join(roots)}){_PATH}{_EQUALS}{_VALUE}")
    refusal = Unsupported(
        f"The script `{code.strip()[:60]}` is more than plain comparisons.", "A `command` check can run code."
    )
    checks: list[CheckData] = []
    fields: dict[str, Any] = {}
    position = 0
    while position < len(body):
        kinds = (field,) if parsed or declared else (_METHOD, _TEST, _WHOLE, _LENGTH, field)
        match = next(filter(None, (kind.match(body, position) for kind in kinds)), None)
        if not match or not (end := _END.match(body, match.end())):
            raise refusal
        position = end.end()
        try:
            check = _field(match, variables) if match.re is field else _on_text(match, variables)
        except (ValueError, KeyError):
            raise refusal from None
        if match.re is field and "exact_match" in check and fields.keys().isdisjoint(check["exact_match"]):
            fields |= check["exact_match"]
        else:
            checks.append(check)
    if not checks and not fields:
        raise refusal
    return ([{"exact_match": fields, "fenced": False}] if fields else []) + checks


def _field(match: re.Match[str], variables: Mapping[str, Any]) -> CheckData:
    keys = [name or _literal(quoted, {}) for name, quoted in re.findall(_STEP, match["path"])]
    value = _compared(match, variables)
    if "length" in keys or len(keys) > limits.NESTING // 4:
        raise ValueError
    if len(keys) == 1:
        return {"exact_match": {keys[0]: value}, "fenced": False}
    schema: dict[str, Any] = {"const": value}
    for key in reversed(keys):
        schema = {"type": "object", "required": [key], "properties": {key: schema}}
    return {"json_schema": schema, "fenced": False}


def _on_text(match: re.Match[str], variables: Mapping[str, Any]) -> CheckData:
    found = match.groupdict()
    negation = "not_" if found.get("not") else ""
    if match.re is _LENGTH:
        return _length(found["sign"], int(found["count"]))
    if match.re is _TEST:
        return {f"{negation}regex": from_javascript(found["pattern"])} | _ignoring_case(found["i"])
    text = _compared(match, variables)
    if not isinstance(text, str) or (found.get("lower") and text != text.lower()):
        raise ValueError
    if match.re is _WHOLE:
        return {"exact_match": text}
    if found["method"] == "includes":
        return {f"{negation}contains": text} | _ignoring_case(found["lower"])
    check = {"not_regex": f"^{escaped(text)}"} if negation else {"starts_with": text}
    return check | _ignoring_case(found["lower"])


def _length(sign: str, count: int) -> CheckData:
    least = count + (sign in (">", "<="))
    return {"regex" if sign[0] == ">" else "not_regex": f"(?s)^.{{{least}}}"}


def _ignoring_case(said: str | None) -> CheckData:
    return {"ignore_case": True} if said else {}


def _compared(match: re.Match[str], variables: Mapping[str, Any]) -> Any:
    value = _literal(match["value"], variables)
    # `==` converts between types, except with text that is no number.
    is_word = isinstance(value, str) and re.search(r"[^\d\s.+-]", value)
    if isinstance(value, dict | list) or (match.groupdict().get("sign") == "==" and not is_word):
        raise ValueError
    return value


def _literal(source: str, variables: Mapping[str, Any]) -> Any:
    if source.startswith("context."):
        return variables[source.removeprefix("context.vars.")]
    if source[0] not in "\"'`":
        return json.loads(source)
    swapped = {"\\'": "'", '"': '\\"'}
    inner = re.sub(r'\\.|"', lambda match: swapped.get(match[0], match[0]), source[1:-1])
    text: str = json.loads(f'"{inner}"', strict=False)
    return text.encode().decode()  # Half of a character raises a ValueError.


def from_javascript(pattern: str) -> str:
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
            raise Unsupported(f"`{pattern[:80]}` is not a regex in JavaScript, so it always failed there.")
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
        raise Unsupported("The regex names half of a character.", "Write the character itself.")
    # A letter that JavaScript gives no meaning, such as `\A` or `\p`, stands for itself.
    return token[1] if re.fullmatch(r"\\[^\W\d_bfnrstvS]", token) else token
