"""Keeps secrets out of everything that is shown or stored."""

import base64
import html
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cache
from operator import is_
from typing import Any, Literal, TypeVar, cast, get_args, get_origin
from urllib.parse import quote, quote_plus, unquote

from pydantic import BaseModel

T = TypeVar("T")

MASK = "***"
SHORTEST_SECRET = 8
_COLLECTIONS = (list, tuple, set, frozenset)
_NUMBERS = (int, float, bool)

# Not `urlsplit`: a proxy may have no scheme, and people leave `/`, `#` and `@` in passwords unescaped.
_LOGIN = re.compile(r"([^\s:/@]*)(?::(\S*))?@")
# How the name of a secret ends. A name of the second kind may also hold a word, as `sort_key` does.
_PASSWORD_NAME = r"pass(?:word|wd|phrase)?|pwd|secret"
_KEY_NAME = r"key|token|sig(?:nature)?|auth(?:orization)?|credential|cookie|session|sid"
_SECRET_NAME = rf"(?P<is_password>{_PASSWORD_NAME})|{_KEY_NAME}"
_ENDS_IN_SECRET_NAME = re.compile(rf"(?:{_SECRET_NAME})s?\Z", re.IGNORECASE)
_NAMED_SECRET = re.compile(
    rf"""(?: (?:{_SECRET_NAME}) s? ["']? [ \t]*+ [=:>] | (?: password|bearer|basic|token|key ) [ \t] )
    # Only looks ahead, as the value may be the next name: `Authorization: Bearer ...`.
    (?= [ \t]*+ (?P<value> "(?:\\.|[^"\\])*+" | '(?:\\.|[^'\\])*+' | \{{[^}}]*+\}} | \S+ ) )""",
    re.IGNORECASE | re.VERBOSE,
)
_END_OF_PASSPHRASE = re.compile(r"[\r\n;]|</|[ &,]\w+ ?=| --")
_WORDS = re.compile(r"[A-Z]?[a-z]{1,14}(?:_[a-z]{1,14})?")
# LangChain and Pydantic AI name a model in the form of `user:password`.
_MODEL = re.compile(
    r"(openai|azure|anthropic|google|gemini|bedrock|ollama|groq|mistral|deepseek|openrouter|xai)[a-z_-]*"
    r":(?!sk-)[a-z][a-z0-9./-]*"
)
_RANDOM = re.compile(
    r"""(?<![A-Za-z0-9]) (?: (?=[A-Za-z]*+[0-9]) (?=[0-9]*+[A-Za-z]) [A-Za-z0-9]{16}
    | (?=[a-z]*+[A-Z]) (?=[A-Z]*+[a-z]) [A-Za-z]{24}  # By chance, a key may have no digit.
    | [0-9A-Fa-f]{8} (?:-[0-9A-Fa-f]{4}){4} )  # A UUID.""",
    re.VERBOSE,
)


class Secrets:
    def __init__(self) -> None:
        """Every child process inherits the proxy variables, so their passwords are always secrets."""
        self._values: set[str] = set()
        self._spellings: list[str] = []
        for name, value in os.environ.items():
            if name.lower().endswith("_proxy"):
                self._keep(_login_spellings(value).union(*map(_spellings, _named_secrets(value))))

    def add(self, value: str | None) -> None:
        """Also masks the value's secret parts, which a program may print alone."""
        waiting, spellings = [value or ""], set[str]()
        while waiting:
            secret = waiting.pop().strip()
            if len(secret) >= SHORTEST_SECRET and secret not in self._values:
                self._values.add(secret)
                spellings |= _spellings(secret)
                for name, text in _fields(secret):
                    spellings |= _login_spellings(text)
                    waiting += _secret_parts(name, text)
        if spellings:
            self._keep(spellings)

    def _keep(self, spellings: set[str]) -> None:
        self._spellings = sorted({*self._spellings, *spellings}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        """Call this before clipping a text, since half a secret is no longer recognised."""
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        # Lone surrogates, from odd file names or a model's JSON, cannot be written anywhere.
        return text if text.isascii() else text.encode(errors="replace").decode()

    def mask_all(self, data: T) -> T:
        """Masks each text in nested data. The names and fixed words of our own types stay as they are."""
        return cast(T, self._masked(data))

    def _masked(self, data: Any, fixed: frozenset[object] = frozenset()) -> Any:
        """What holds no secret is returned itself, as copying a large report is slow."""
        if isinstance(data, str):
            return data if data in fixed or (masked := self.mask(data)) == data else masked
        if isinstance(data, dict):
            pairs = list(data.items())
            return data if (kept := self._masked(pairs, fixed)) is pairs else dict(kept)
        if isinstance(data, _COLLECTIONS):
            items = [self._masked(item, fixed) for item in data]
            return data if all(map(is_, items, data)) else getattr(data, "_make", type(data))(items)
        update = {}
        for name, words in _fixed_words(type(data)):  # type: ignore[arg-type]
            value = getattr(data, name)
            if value and type(value) not in _NUMBERS and (own := self._masked(value, words)) is not value:
                update[name] = own
        if not update:
            return data
        return data.model_copy(update=update) if isinstance(data, BaseModel) else replace(data, **update)


@cache
def _fixed_words(kind: Any) -> list[tuple[str, frozenset[object]]]:
    """Each field of a model or a dataclass, with the values that its type spells out."""
    if issubclass(kind, BaseModel):
        types = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        types = {field.name: field.type for field in fields(kind)} if is_dataclass(kind) else {}
    return [(name, frozenset(_literals(annotation))) for name, annotation in types.items()]


def _literals(annotation: Any) -> Iterator[object]:
    for argument in get_args(annotation):
        yield from [argument] if get_origin(annotation) is Literal else _literals(argument)


def _fields(value: str) -> Iterator[tuple[str, str]]:
    """Each text of a JSON value, with its key. Any other value is one text. Both may be in base64."""
    waiting: list[tuple[str, Any]] = [("", value)]
    while waiting:
        name, item = waiting.pop()
        if isinstance(item, dict):
            waiting += item.items()
        elif isinstance(item, list):
            waiting += [(name, each) for each in item]
        elif isinstance(item, str):
            if inner := _json_in(item):
                waiting.append((name, inner))
                continue
            yield name, item
            with suppress(ValueError):
                decoded = base64.b64decode(item, validate=True).decode()
                if decoded and "".join(decoded.split()).isprintable():
                    waiting.append((name, decoded))


def _json_in(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith(("{", "[")):
            data = json.loads(text, strict=False, parse_int=str)
            json.dumps(data, ensure_ascii=False).encode()  # Refuses a lone surrogate.
            return data
    return None


def _secret_parts(name: str, text: str) -> Iterator[str]:
    """What has the name of a secret, follows the user in `user:password`, or looks random."""
    if (found := _ENDS_IN_SECRET_NAME.search(name)) and _is_secret(found, text):
        yield text
    yield from _named_secrets(text)
    pair = re.fullmatch(r"[\w.@-]*:(?![0-9]*/)([^\s:]+)", text)
    if pair and not _WORDS.fullmatch(pair[1]) and not _MODEL.fullmatch(text):
        yield pair[1]
    # Each line of a PEM key is masked already, and more pieces would only make masking slow.
    if "-----BEGIN" not in text:
        yield from filter(_RANDOM.search, re.findall(r"[\w-]+", text))


def _named_secrets(text: str) -> Iterator[str]:
    """As in a query, a connection string, a header, a command line, or a file of settings."""
    for found in _NAMED_SECRET.finditer(text):
        written = found["value"]
        if written[0] + written[-1] in ('""', "''", "{}"):
            values = [written[1:-1], re.sub(r"\\(.)", r"\1", written[1:-1])]
        else:
            # Which sign ends the value depends on the format, and a password may hold the others.
            values = [re.split(end, written, maxsplit=1)[0] for end in (r"[;&,#]", r"[;&,]\w+=|</")]
            if found["is_password"]:
                values.append(_END_OF_PASSPHRASE.split(text[found.start("value") :], maxsplit=1)[0])
        for value in values:
            if _is_secret(found, value):
                yield from (value, unquote(value))


def _is_secret(name: re.Match[str], value: str) -> bool:
    return bool(name["is_password"]) or not _WORDS.fullmatch(value)


def _login_spellings(addresses: str) -> set[str]:
    """A program may print a password apart from its address, decoded, or in a Basic header."""
    spellings: set[str] = set()
    for index, address in enumerate(addresses.split("://")):
        login = _LOGIN.match(address)
        # With no scheme and no password, it is an email address.
        if not login or not (index or login[2]):
            continue
        user, password = login[1], login[2] or ""
        pair = f"{user}:{password}"
        # A user without a password is a token.
        for secret in (password or user, pair):
            spellings |= _spellings(secret) | _spellings(unquote(secret))
        if password:
            # A password too short to mask everywhere is still masked where it is plainly one.
            basic = base64.b64encode(os.fsencode(unquote(pair))).decode()
            spellings |= {f"{pair}@", f"{unquote(pair)}@", f"Basic {basic}"}
    return spellings


def _spellings(secret: str) -> set[str]:
    if len(secret) < SHORTEST_SECRET:
        return set()
    encoded = os.fsencode(secret)
    spellings = {
        secret,
        # A PEM key is often stored on one line, with `\n` written out.
        *(line.strip() for text in (secret, secret.replace(r"\n", "\n")) for line in text.splitlines()),
        *(json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)),
        # As PHP writes JSON.
        json.dumps(secret)[1:-1].replace("/", r"\/"),
        repr(secret)[1:-1],
        html.escape(secret),
        *(quote(encoded), quote(encoded, safe=""), quote_plus(encoded)),
        *_in_base64(encoded),
    }
    return {spelling for spelling in spellings if len(spelling) >= SHORTEST_SECRET}


def _in_base64(secret: bytes) -> list[str]:
    """The secret encoded alone, and as it reads at each offset inside a longer encoded text."""
    inner = (secret[skip : skip + (len(secret) - skip) // 3 * 3] for skip in range(3))
    return [base64.b64encode(part, signs).decode() for part in (secret, *inner) for signs in (b"+/", b"-_")]
