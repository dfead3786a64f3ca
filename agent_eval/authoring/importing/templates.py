"""Fills in Nunjucks templates, as far as Jinja can be made to give the same text."""

import json
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateError, Undefined, meta, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEnvironment

from agent_eval.authoring.importing.conversion import Unsupported
from agent_eval.core import limits
from agent_eval.core.nested import map_texts
from agent_eval.core.schema import did_you_mean

_SHARED_SYNTAX = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem, nodes.Filter),
    *(nodes.If, nodes.For, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not),
)
_FROM_THE_RUN = {"env", "_conversation"}


def js_text(value: Any) -> str:
    """JavaScript's `String(value)`."""
    if isinstance(value, dict):
        raise Unsupported("A mapping is used as text.", "Name one of its keys, or add `| dump`.")
    if isinstance(value, list):
        return ",".join(map(_printed, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    if isinstance(value, float) and 1e-6 <= abs(value) < 1e-4:
        return format(Decimal(repr(value)), "f")
    return value if isinstance(value, str) else json.dumps(value).replace("e-0", "e-")


def js_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def variables_in(template: str) -> frozenset[str]:
    return _compiled(template)[1] if "{" in template else frozenset()


def render(template: str, variables: Mapping[str, Any], optional: Collection[str] = ()) -> str:
    """A variable that is neither set nor `optional` is taken for a mistake."""
    if "{" not in template:
        return template
    compiled, used, printed = _compiled(template)
    for name in sorted(used - variables.keys()):
        if name in _FROM_THE_RUN:
            raise Unsupported(f"The template uses `{name}`, which is only known while the tests run.")
        if name in printed and name not in optional:
            fix = did_you_mean(name, variables) if variables else "Set it."
            raise Unsupported(f"The template uses `{name}`, which nothing sets.", fix)
    budget = iter(range(limits.YAML_VALUES))
    parts, size = [], 0
    try:
        for part in compiled.generate({name: _as_js(value, budget) for name, value in variables.items()}):
            parts.append(part)
            _require_small(size := size + len(part))
    except (TemplateError, TypeError, ValueError, RecursionError) as error:
        raise Unsupported(f"The template cannot be filled in: {error}.") from None
    return "".join(parts)


def render_all(value: Any, variables: Mapping[str, Any], optional: Collection[str]) -> Any:
    return map_texts(lambda text: render(text, variables, optional), value)


class _Array(list[Any]):
    """True even when empty, as in JavaScript. Loops over it draw on one budget."""

    budget: Iterator[int]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        for item in super().__iter__():
            if next(self.budget, None) is None:
                raise Unsupported(f"The template loops more than {limits.YAML_VALUES:,} times.")
            yield item


class _Object(dict[str, Any]):
    def __bool__(self) -> bool:
        return True


def _as_js(value: Any, budget: Iterator[int]) -> Any:
    if isinstance(value, list):
        array = _Array(_as_js(item, budget) for item in value)
        array.budget = budget
        return array
    if isinstance(value, dict):
        return _Object({key: _as_js(item, budget) for key, item in value.items()})
    return value


def _printed(value: Any) -> str:
    return "" if value is None or isinstance(value, Undefined) else js_text(value)


def _joined(items: Any, separator: Any = "") -> str:
    _require_small(len(items) * len(_printed(separator)))
    return _printed(separator).join(map(_printed, items))


def _dumped(value: Any) -> str:
    text = js_json(value)
    _require_small(len(text))
    return text


def _require_small(size: int) -> None:
    if size > limits.RULES_FILE_BYTES:
        raise Unsupported(f"The template gives more than {limits.RULES_FILE_BYTES // limits.MIB} MiB.")


def _looped(value: Any) -> Any:
    if not isinstance(value, _Array | Undefined):
        raise Unsupported("The template loops over something that is not a list.")
    return value


class _Nunjucks(SandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, LoopContext):
            return super().getattr(obj, attribute)
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, dict):
            return obj.get(js_text(argument), self.undefined())
        if isinstance(obj, list | str) and argument == "length":
            return len(obj)
        is_item = isinstance(obj, list | str) and isinstance(argument, int) and 0 <= argument < len(obj)
        return obj[argument] if is_item else self.undefined()


_ENGINE = _Nunjucks(undefined=ChainableUndefined, finalize=_printed, keep_trailing_newline=True)
_ENGINE.globals = {}
_ENGINE.filters = {
    **{name: _ENGINE.filters[name] for name in ("default", "length", "first", "last")},
    "safe": lambda value: value,
    "trim": lambda value: _printed(value).strip(),
    "upper": lambda value: _printed(value).upper(),
    "lower": lambda value: _printed(value).lower(),
    "join": _joined,
    "dump": _dumped,
    "load": json.loads,
    "looped": _looped,
}


@lru_cache(maxsize=256)
def _compiled(template: str) -> tuple[Template, frozenset[str], frozenset[str]]:
    """With the variables that it uses, and those that it prints whatever happens."""
    try:
        tree = _ENGINE.parse(template)
        for node in list(tree.find_all(nodes.Node)):
            if not isinstance(node, _SHARED_SYNTAX):
                raise Unsupported("The template holds more than variables, filters, `if` and `for`.")
            if isinstance(node, nodes.For):
                node.iter = nodes.Filter(node.iter, "looped", [], [], None, None, lineno=node.lineno)
        tree.set_environment(_ENGINE)
        outputs = (node for top in tree.body if isinstance(top, nodes.Output) for node in top.nodes)
        printed = frozenset(node.name for node in outputs if isinstance(node, nodes.Name))
        used = frozenset(meta.find_undeclared_variables(tree))
        return _ENGINE.from_string(tree), used, printed
    except (RecursionError, SyntaxError):
        raise Unsupported("The template is nested too deeply.") from None
    except TemplateError as error:
        raise Unsupported(f"The template cannot be read: {str(error.message).rstrip('.')}.") from None
