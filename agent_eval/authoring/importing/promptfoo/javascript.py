"""JavaScript assertions that are plain comparisons. No script is ever run."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from agent_eval.authoring.importing.checks import escaped
from agent_eval.authoring.importing.conversion import CheckData, Unsupported
from agent_eval.authoring.importing.promptfoo.js_regex import from_javascript
from agent_eval.authoring.importing.promptfoo.trajectory import literally
from agent_eval.authoring.importing.templates import js_text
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
_END = re.compile(r"\s*+(?:&&\s*|(?P<or>\|\|)\s*|\Z)")
_EQUALS = r"\s*+(?P<sign>===?)\s*"
_METHOD = re.compile(
    rf"(?P<not>!)?{_TEXT}(?P<lower>\.toLowerCase\(\))?\.(?P<method>includes|startsWith)\(\s*{_VALUE}\s*\)"
)
_WHOLE = re.compile(rf"{_TEXT}{_EQUALS}{_VALUE}")
_LENGTH = re.compile(rf"{_TEXT}\.length\s*+(?P<sign>[<>]=?)\s*(?P<count>0|[1-9][0-9]{{0,3}})")
_GUARD = re.compile(r"""(?:output|typeof output ===? (["'])string\1)\s*&&\s*""")
_TEST = re.compile(
    rf"(?P<not>!)?/(?P<pattern>(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++)/(?P<i>i?)\.test\({_TEXT}\)"
)
_COMPARISON = rf"(?:{_EQUALS}|\.(?P<includes>includes)\(\s*){_VALUE}(?(includes)\s*\))"
# Where OpenAI's and Google's providers put a call.
_CALL = (
    rf"(?:output|{_PARSED})(?:(?:\??\.tool_calls)?(?:\[\d\])?\??\.(?:function|function_call|functionCall)"
    r"|\.toolCall\.functionCalls\[\d\])"
)
# Anthropic's calls, and OpenAI's older ones, look like an answer's fields.
_BARE_CALL = rf"(?:output|{_PARSED})(?:\[\d\])?"


def is_path(code: str) -> bool:
    """Whether a transform only picks a part of the output."""
    return bool(re.fullmatch(r"(?:JSON\.parse\(output[\w.\[\]]*\)|output)(?:\.\w+|\[\d\])+", code))


def reads_calls(code: str, has_tools: bool) -> bool:
    return bool(re.search(rf"{_call(has_tools)}\??\.(?:name|arguments|args|input)\b|\.tool_calls\b", code))


def _call(has_tools: bool) -> str:
    return f"(?:{_CALL}|{_BARE_CALL})" if has_tools else _CALL


def from_script(code: str, variables: Mapping[str, Any], *, parsed: bool, has_tools: bool) -> list[CheckData]:
    """`parsed` says that `output` is known to be the answer's JSON, and not its text."""
    body, roots = code.strip().rstrip("; \n"), [_PARSED, "output"]
    if declared := _DECLARED.match(body):
        body = body[declared.end() :]
        roots.append(re.escape(declared[1]))
    body = re.sub(r"^return +", "", body)
    call = _call(has_tools)
    arguments = rf"(?:JSON\.parse\({call}\.arguments\)|{call}\.(?:args|input))"
    on_call = re.compile(rf"(?:{call}\??\.name|{arguments}{_PATH}){_COMPARISON}")
    on_field = re.compile(rf"(?:{'|'.join(roots)}){_PATH}{_COMPARISON}")
    readers = {} if parsed or declared else dict.fromkeys((_METHOD, _TEST, _WHOLE, _LENGTH), _on_text)
    readers |= {on_field: _field}
    if reads_calls(body, has_tools) or re.search(r"\.(function|functionCall|function_call)\.", body):
        readers = {on_call: _on_call}
    try:
        choices = _comparisons(body, readers, variables)
        return _joined(choices[0]) if len(choices) == 1 else [_either(choices)]
    except (ValueError, KeyError):
        cause = f"The script `{code.strip()[:60]}` is more than plain comparisons."
        raise Unsupported(cause, "A `python` or `command` check can run code.") from None


def _comparisons(
    body: str, readers: Mapping[re.Pattern[str], Callable[..., CheckData]], variables: Mapping[str, Any]
) -> list[list[CheckData]]:
    """The lists are joined by `||`, and their items by `&&`."""
    guard = _GUARD.match(body)  # An empty answer fails the checks on text anyway.
    choices: list[list[CheckData]] = [[]]
    position = guard.end() if guard else 0
    while position < len(body) or not choices[-1]:
        match = next(filter(None, (kind.match(body, position) for kind in readers)), None)
        if not match or not (end := _END.match(body, match.end())):
            raise ValueError
        choices[-1].append(readers[match.re](match, variables))
        choices += [[]] if end["or"] else []
        position = end.end()
    return choices


def _joined(checks: list[CheckData]) -> list[CheckData]:
    """Fields of one answer, or the name and arguments of one call, make one check."""
    fields: dict[str, Any] = {}
    rest: list[CheckData] = []
    for check in checks:
        call, before = check.get("tool_called"), rest[-1].get("tool_called") if rest else None
        if isinstance(check.get("exact_match"), dict) and fields.keys().isdisjoint(check["exact_match"]):
            fields |= check["exact_match"]
        elif (
            call and before and call["name"] == "*" and before.get("args", {}).keys().isdisjoint(call["args"])
        ):
            before["args"] = before.get("args", {}) | call["args"]
        else:
            rest.append(check)
    return ([{"exact_match": fields, "fenced": False}] if fields else []) + rest


def _either(choices: list[list[CheckData]]) -> CheckData:
    checks = [check for [check] in choices]
    if all("fenced" in check for check in checks):
        schemas = [check.get("json_schema") or _field_schema(check["exact_match"]) for check in checks]
        return {"json_schema": {"anyOf": schemas}, "fenced": False}
    return {"regex": "|".join(map(_as_regex, checks))}


def _as_regex(check: CheckData) -> str:
    forms = {"contains": "{}", "starts_with": "^{}", "exact_match": "^{}$"}
    [(kind, text)] = [(kind, check[kind]) for kind in forms if isinstance(check.get(kind), str)]
    pattern = forms[kind].format(escaped(text))
    return f"(?i:{pattern})" if check.get("ignore_case") else pattern


def _keys(match: re.Match[str]) -> list[str]:
    keys = [name or _literal(quoted, {}) for name, quoted in re.findall(_STEP, match["path"] or "")]
    if "length" in keys or len(keys) > limits.NESTING // 4:
        raise ValueError
    return keys


def _on_call(match: re.Match[str], variables: Mapping[str, Any]) -> CheckData:
    keys, value = _keys(match), literally(_compared(match, variables))
    if not isinstance(value, str) and (match["includes"] or not keys):
        raise ValueError
    value = f"*{value}*" if match["includes"] else value
    for key in reversed(keys):
        value = {key: value}
    return {"tool_called": {"name": "*", "args": value} if keys else {"name": value}}


def _field(match: re.Match[str], variables: Mapping[str, Any]) -> CheckData:
    keys, value = _keys(match), _compared(match, variables)
    if len(keys) == 1 and not match["includes"]:
        return {"exact_match": {keys[0]: value}, "fenced": False}
    schema: dict[str, Any] = {"const": value}
    if match["includes"]:
        schema = {"type": ["array", "string"], "contains": schema, "pattern": escaped(js_text(value))}
    for key in reversed(keys):
        schema = _with_key(key, schema)
    return {"json_schema": schema, "fenced": False}


def _field_schema(field: dict[str, Any]) -> dict[str, Any]:
    [(key, value)] = field.items()
    return _with_key(key, {"const": value})


def _with_key(key: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "required": [key], "properties": {key: schema}}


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
