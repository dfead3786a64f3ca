"""`compare --set`: the config with some of its keys given on the command line."""

from collections.abc import Sequence
from typing import Any

from agent_eval.config.settings import Config, SuiteConfig
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import Unquoted, did_you_mean
from agent_eval.repo.readers.document import Document
from agent_eval.repo.readers.yaml_reader import read_yaml

FOR_BOTH_SIDES = ("judge", "trials", "concurrency", "timeout_s", "max_spend_usd")
_KEYS = ("agent", *FOR_BOTH_SIDES)


def overridden(config: Config, settings: Sequence[str]) -> dict[str | None, dict[str, Any]]:
    """By suite, the new value of each top-level key that a `KEY=VALUE` concerns."""
    data = dict(config.written)
    touched: dict[str | None, set[str]] = {}
    for setting in settings:
        names, keys, value = _parsed(setting, list(config.suites))
        for name in names:
            data[name] = _with(data[name], keys, value)
            touched.setdefault(name, set()).add(keys[0])
    updates = {}
    for name, sections in touched.items():
        about = f"With `--set`, in the suite `{name}`: " if name else "With `--set`: "
        try:
            suite = Document("", None).validate(SuiteConfig, data[name], at=[()], about=about)
        except FatalError as error:
            hint = " For one suite, start the key with `suites.NAME.`" if len(config.suites) > 1 else ""
            raise FatalError(error.cause, fix=f"{error.fix}{hint}") from None
        updates[name] = {key: getattr(suite, key) for key in sections}
    return updates


def _parsed(setting: str, suites: list[str | None]) -> tuple[list[str | None], list[str], Any]:
    key, _, text = (part.strip() for part in setting.partition("="))
    if not key or not text:
        raise FatalError("`--set` takes KEY=VALUE.", fix="Write it like `agent.model=NAME`.")
    if key.startswith("suites."):
        named = [name for name in suites if name and key.startswith(f"suites.{name}.")]
        if not named:
            name = key.split(".")[1]
            fix = did_you_mean(name, filter(None, suites)) if any(suites) else "The config has no `suites`."
            raise FatalError(f"`--set {key}` names no key of a suite.", fix=fix)
        name = max(named, key=len)
        suites, key = [name], key.removeprefix(f"suites.{name}.")
    keys = key.split(".")
    if keys[0] not in _KEYS:
        fix = f"{did_you_mean(keys[0], _KEYS)} A key of the agent is written like `agent.model`."
        raise FatalError(f"`--set` cannot set `{key}`.", fix=fix)
    # Anything else is plain text, so that a `#` or a `: ` in it stays.
    is_yaml = text.startswith(("[", "{", '"', "'"))
    return suites, keys, read_yaml(f"--set {key}", text).data if is_yaml else Unquoted(text)


def _with(data: Any, keys: Sequence[str], value: Any) -> Any:
    if not keys:
        return value
    section = data if isinstance(data, dict) else {}
    return section | {keys[0]: _with(section.get(keys[0]), keys[1:], value)}
