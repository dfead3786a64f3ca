"""A test's variables, and the input that a prompt or a simulated user makes of them."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from agent_eval.authoring.importing import checks
from agent_eval.authoring.importing.conversion import Conversion, Unsupported
from agent_eval.authoring.importing.promptfoo.files import DATA, FILE, Files, is_reference
from agent_eval.authoring.importing.sources import Placed, listed, read_text, typed
from agent_eval.authoring.importing.templates import js_json, render, render_all, variables_in
from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.nested import leaves, map_texts
from agent_eval.models.conversation import objects
from agent_eval.repo.readers.json_reader import read_json
from agent_eval.repo.readers.yaml_reader import read_yaml

_BARE_PATH = re.compile(
    r"[a-z]+://\S+|exec:.+|[^\s{}]+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s|sh)(:\w+)?"
)
_SEPARATOR = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)
_UNCLOSED = re.compile(r"(\{%[^%\n]*+|\{\{[^{}\n]*+|\{#[^#\n]*+)$", re.MULTILINE)
_NESTED_VARIABLES = 5
_SIMULATED_USER = "promptfoo:simulated-user"
_OPENING = "Hello."
_MAX_TURNS = 10


def read_prompts(prompt: Any, files: Files) -> list[str]:
    text = prompt.get("raw") or prompt.get("id") if isinstance(prompt, dict) else prompt
    if not isinstance(text, str):
        raise Unsupported("The prompt is neither text nor a file.")
    if not text.startswith(FILE) and not _BARE_PATH.fullmatch(text):
        return [text]
    found: list[str] = []
    for path in files.find(text):
        suffix = path.suffix.lower()
        if suffix == ".txt":
            found += filter(None, map(str.strip, _SEPARATOR.split(read_text(path))))
        elif suffix in (".yaml", ".yml") or (suffix == ".json" and _json(read_text(path)) is not None):
            found.append(js_json(map_texts(files.included, files.data(path))))
        elif suffix in (".md", ".j2", ".json"):
            found.append(read_text(path))
        else:
            raise Unsupported(f"Prompts are not read from `{suffix}` files.", "Give one with `--prompt`.")
    return found


def combinations(variables: Mapping[str, Any], files: Files, *, expand: bool) -> Iterator[dict[str, Any]]:
    """A list of texts, or a glob, gives one test for each of its items."""

    def choices(value: Any) -> list[Any]:
        is_list = expand and isinstance(value, list) and value and isinstance(value[0], str)
        items, found = value if is_list else [value], []
        for item in items:
            if not is_reference(item):
                found.append(item)
                continue
            for path in files.find(item):
                is_yaml = path.suffix.lower() in DATA[:2]
                found.append(js_json(files.data(path)) if is_yaml else read_text(path).strip())
        return [item.removesuffix("\n") if isinstance(item, str) else item for item in found]

    for values in itertools.product(*map(choices, variables.values())):
        yield dict(zip(variables, values, strict=True))


def resolved(variables: dict[str, Any]) -> dict[str, Any]:
    """A variable may use others. One that names something unknown stays as it is."""
    size = 0
    for _ in range(_NESTED_VARIABLES):
        before, variables = variables, {}
        for name, value in before.items():
            variables[name] = _nested(name, value, before)
            size += 0 if variables[name] is value else len(variables[name])
            if size > limits.EXPANDED_CHARACTERS:
                raise Unsupported(f"The variables grow past {limits.EXPANDED_CHARACTERS // limits.MIB} MiB.")
    return variables


def _nested(name: str, value: Any, variables: Mapping[str, Any]) -> Any:
    if not isinstance(value, str) or not re.search(r"\{[{%]", value) or _UNCLOSED.search(value):
        return value
    if re.search(r"\{%-?\s*raw\b", value):
        raise Unsupported(f"The variable `{name}` holds a `raw` block.")
    used = variables_in(value)
    return render(value, variables) if name not in used and used <= {*variables, "env"} else value


def filled(prompt: str, variables: Mapping[str, Any], optional: Collection[str]) -> Any:
    """Text, or the conversation that it spells out in JSON or YAML."""
    if (structure := _json(prompt)) is not None:
        text = json.dumps(render_all(structure, variables, optional), ensure_ascii=False, indent=2)
    else:
        text = render(prompt, variables, optional)
    messages = _json(text)
    if text.lstrip().startswith("- role:"):
        try:
            messages = read_yaml("", text).data
        except FatalError as problem:
            raise Unsupported(f"The prompt's conversation cannot be read. {problem.cause}") from None
    return checks.conversation(messages) if any("role" in item for item in objects(messages)) else text


def variables_used(prompt: str) -> set[str]:
    """A prompt in JSON is filled in text by text."""
    texts = (leaf for leaf in leaves(_json(prompt) or prompt) if isinstance(leaf, str))
    return {name for text in texts for name in variables_in(text)}


def _json(text: str) -> Any:
    if text.lstrip().startswith(("[", "{")):
        with suppress(FatalError):
            return typed(read_json("", text))
    return None


def simulated_user(test: Placed) -> Placed | None:
    """Its settings, if it is the test's provider."""
    provider = test.get("provider")
    if isinstance(provider, Placed) and provider.get("id") == _SIMULATED_USER:
        return provider.mapping("config")
    return Placed(test.place) if provider == _SIMULATED_USER else None


def user_variables(settings: Placed) -> set[str]:
    """The agent must not get these: they say what the user will do."""
    return {"initialMessages", *variables_in(_instructions(settings))}


def conversation_keys(
    settings: Placed, prompt: Any, variables: Mapping[str, Any], files: Files, conversion: Conversion
) -> dict[str, Any]:
    """The prompt is the agent's system message there. One from `--prompt` is the user's first message."""
    messages = _initial_messages(variables.get("initialMessages") or settings.get("initialMessages"), files)
    messages = [message | {"content": render(message["content"], variables)} for message in messages]
    if isinstance(prompt, list):
        messages = [*prompt, *messages]
    elif conversion.choices.prompt:
        messages.append({"role": "user", "content": prompt})
    elif prompt.strip():
        messages.insert(0, {"role": "system", "content": prompt})
    if not messages or messages[-1]["role"] != "user":
        messages.append({"role": "user", "content": _OPENING})
        conversion.note(f"A case needs a first message, so the simulated user opens with `{_OPENING}`")
    if not (user := render(_instructions(settings), variables).strip()):
        raise Unsupported("The simulated user has no instructions.")
    conversion.note("The simulated user is played by the config's `judge`.")
    return {
        "input": checks.conversation(messages),
        "user": user,
        "max_replies": settings.get("maxTurns", _MAX_TURNS),
    }


def _instructions(settings: Placed) -> str:
    return str(settings.get("instructions") or "{{instructions}}")


def _initial_messages(value: Any, files: Files) -> list[dict[str, str]]:
    if is_reference(value):
        value = files.data(files.find(value)[0])
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise Unsupported("`initialMessages` is not a list of messages.") from None
    return list(map(checks.message, listed(value)))
