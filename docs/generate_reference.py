"""Rewrites the marked parts of docs/reference/*.md from the code. Run it with `make reference`."""

import argparse
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel

from agent_eval.agents.registry import AGENTS
from agent_eval.authoring.doctor.results import DoctorResult
from agent_eval.authoring.editor_schemas import Json, cases_schema, config_schema, field_docs
from agent_eval.authoring.mutate.results import MutationResult
from agent_eval.checks.registry import CHECKS
from agent_eval.cli.main import COMMANDS
from agent_eval.config.cases import Case
from agent_eval.config.settings import SuiteConfig
from agent_eval.core import limits
from agent_eval.core.results import (
    ChangedPart,
    Outcome,
    RequestChange,
    Sensitivity,
    SuiteHistory,
    Trace,
    WholeTranscript,
)
from agent_eval.report.format import Report

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def code(names: Iterable[Any]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def link(text: str, title: str) -> str:
    return f"[{text}](#{title.lower().replace(' ', '-')})"


def item(label: str, text: str, facts: Iterable[str] = (), depth: int = 0) -> str:
    aside, words = "; ".join(facts), " ".join(text.split())
    return f"{'  ' * depth}- {label}{aside and f' ({aside})'}{words and f': {words}'}"


def heading(title: str) -> str:
    return f"\n### {title}\n"


def parts_of(schema: Any) -> Iterator[Json]:
    """A key's own schema, and those of its alternatives and its items."""
    if isinstance(schema, dict):
        yield schema
        for part in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
            yield from parts_of(part)


class Keys:
    """Lists the keys of an editor's schema. A nested mapping is spelled out where it is first met."""

    def __init__(self, schema: Json, elsewhere: Iterable[str]) -> None:
        self.definitions: Json = schema["definitions"]
        self.seen = set(elsewhere)

    def of(self, name: str, *, required: Iterable[str] = (), without: Iterable[str] = ()) -> Iterator[str]:
        keys = {key: each for key, each in self.definitions[name]["properties"].items() if key not in without}
        return self.listed(keys, {*required, *self.definitions[name].get("required", ())})

    def listed(self, keys: Json, required: Iterable[str] = (), depth: int = 0) -> Iterator[str]:
        for key, schema in keys.items():
            parts = list(parts_of(schema))
            facts = ["required"] if key in required else []
            if schema.get("default", "") != "":
                facts.append(f"default `{json.dumps(schema['default']).strip(chr(34))}`")
            if choices := next((part["enum"] for part in parts if "enum" in part), None):
                facts += [code(choices)] if False not in choices and choices != list(CHECKS) else []
            names = [part["$ref"].rpartition("/")[2] for part in parts if "$ref" in part]
            inner = self.definitions[names[0]] if names and names[0] not in self.seen else {}
            self.seen.update(names)
            yield item(code([key]), schema.get("description", inner.get("description", "")), facts, depth)
            yield from self.listed(inner.get("properties", {}), inner.get("required", ()), depth + 1)


def required_in(model: type[BaseModel]) -> list[str]:
    return [name for name, field in model.model_fields.items() if field.is_required()]


def config() -> Iterator[str]:
    schema = config_schema()
    keys = Keys(schema, ["AgentSettings", "DeclaredTool", "Scenario", "SuiteConfig", "ServerSettings"])
    yield from keys.listed(schema["properties"], required_in(SuiteConfig))
    earlier: dict[str, Json] = {}
    for name, model in AGENTS.items():
        own = {k: v for k, v in keys.definitions[model.__name__]["properties"].items() if k != "type"}
        shared = {
            other: [key for key in own if own[key] == theirs.get(key)] for other, theirs in earlier.items()
        }
        like = max(shared, key=lambda other: len(shared[other]), default="")
        same = shared[like] if len(shared.get(like, ())) > 2 else []
        yield heading(f"agent: {name}")
        yield from keys.of(model.__name__, required=required_in(model), without=["type", *same])
        if same:
            yield f"- {code(same)}: as for [`{like}`](#agent-{like})."
        earlier[name] = own


def cases() -> Iterator[str]:
    keys = Keys(cases_schema(), ["Check", "Message"])
    every = keys.definitions["Case"]["properties"]
    inherited = Case.model_fields.keys() - inspect.get_annotations(Case).keys()
    yield from keys.of("Case", without=inherited)
    yield heading("Keys that `defaults` can set too")
    yield from keys.of("Case", without=every.keys() - inherited)


def checks() -> Iterator[str]:
    keys = Keys(cases_schema(), ["Preset"])
    for name, model in CHECKS.items():
        own = keys.definitions[model.__name__]["properties"]
        yield heading(name)
        yield " ".join(own[name]["description"].split()) + "\n"
        yield from keys.of(model.__name__, without=[name, "weight"])


def commands() -> Iterator[str]:
    """From the parser's actions, as its own help differs between Pythons and terminals."""
    earlier: dict[tuple[str, str | None], str] = {}
    for name, summary in COMMANDS.items():
        yield heading(name)
        yield f"{summary[0].upper()}{summary[1:]}.\n"
        same: dict[str, list[str]] = {}
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"agent_eval.cli.{name}_command").add_arguments(parser)
        for action in parser._actions:
            if action.help == argparse.SUPPRESS:
                continue
            value = "|".join(map(str, action.choices or ())) or action.metavar or action.dest.upper()
            usage = f"{'/'.join(action.option_strings)} {value if action.nargs != 0 else ''}".strip()
            if (first := earlier.setdefault((usage, action.help), name)) == name:
                yield item(code([usage]), (action.help or "") % vars(action))
            else:
                same.setdefault(first, []).append(usage.split()[0])
        for first, flags in same.items():
            yield f"- {code(flags)}: as for [`{first}`](#{first})."


def action() -> Iterator[str]:
    definition = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
    for part in ("inputs", "outputs"):
        yield heading(part.title())
        for name, each in definition[part].items():
            default = each.get("default")
            yield item(code([name]), each["description"], [f"default `{default}`"] if default else [])


def types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for each in () if get_origin(annotation) is Literal else get_args(annotation):
        yield from types_in(each)


def json_report() -> Iterator[str]:
    return json_objects(Report, "The report")


def other_json() -> Iterator[str]:
    yield from json_objects(MutationResult, "mutate")
    yield from json_objects(DoctorResult, "doctor")


def json_objects(top: type, title: str) -> Iterator[str]:
    """One section for each kind of object in `top`. A field links to the section of what it holds."""
    titles: dict[type, str] = {top: title}
    queue: list[Any] = [top]
    said: set[tuple[str, str]] = set()
    for model in queue:
        yield heading(titles[model])
        docs, plain = field_docs(model), []
        if model in (Sensitivity, ChangedPart, RequestChange, SuiteHistory, Outcome, Trace):
            yield f"{inspect.getdoc(model)}\n"
        for name, annotation in fields_of(model).items():
            types = list(types_in(annotation))
            choices = [value for each in types if get_origin(each) is Literal for value in get_args(each)]
            facts = [code(choices)] if choices else []
            # Only the merge reads what a shard holds.
            held = list(filter(fields_of, types if name != "shard" else ()))
            for inner in held:
                if inner not in titles:
                    titles[inner] = re.sub(r"(?<!^)(?=[A-Z])", " ", inner.__name__).capitalize()
                    queue.append(inner)
            label = code([name])
            if len(held) == 1:
                label = link(label, titles[held[0]])
            else:
                facts += [link(titles[inner].lower(), titles[inner]) for inner in held]
            computed = getattr(model, "model_computed_fields", {}).get(name)
            text = docs.get(name) or (computed and computed.description) or ""
            text = "" if (name, text) in said else text
            said.add((name, text))
            if text or facts:
                yield item(label, text, facts)
            else:
                plain.append(label)
        if plain:
            yield f"- {', '.join(plain)}"


def fields_of(model: Any) -> dict[str, Any]:
    if get_origin(model) or not isinstance(model, type):
        return {}
    if not issubclass(model, BaseModel):
        own = {name: field.type for name, field in getattr(model, "__dataclass_fields__", {}).items()}
        return {k: v for k, v in own.items() if not any(getattr(x, "exclude", 0) for x in get_args(v))}
    model.model_rebuild()
    fields = {name: field.annotation for name, field in model.model_fields.items() if not field.exclude}
    if model is Outcome:  # It is stored in one form, and written in another.
        fields["transcript"] = WholeTranscript
    returned = {
        name: inspect.get_annotations(field.wrapped_property.fget)["return"]
        for name, field in model.model_computed_fields.items()
    }
    return returned | fields


def limit_table() -> Iterator[str]:
    yield "| What | Limit |\n|---|---|"
    for name, what in re.findall(r"^(\w+) = .*  # (.+)", inspect.getsource(limits), re.MULTILINE):
        value = getattr(limits, name)
        if name.endswith(("_BYTES", "_CHARACTERS")):
            shown = f"{value // limits.MIB} MiB" if value >= limits.MIB else f"{value // 1024} KiB"
        else:
            shown = f"{value:,}{' s' * name.endswith('_SECONDS')}"
        yield f"| {what} | {shown} |"


WRITERS = {
    each.__name__: each
    for each in (config, cases, checks, commands, action, json_report, other_json, limit_table)
}
PAGES = sorted(ROOT.glob("docs/reference/*.md"))


def current(page: Path) -> str:
    def filled(block: re.Match[str]) -> str:
        body = re.sub(r"\n{3,}", "\n\n", "\n".join(WRITERS[block[2]]())).strip()
        return f"{block[1]}\n{body}\n\n{block[3]}"

    return BLOCK.sub(filled, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current(page), encoding="utf-8")
