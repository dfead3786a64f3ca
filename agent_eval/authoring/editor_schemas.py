"""JSON Schemas of the config and the case files, with which editors complete and check them."""

import ast
import inspect
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from agent_eval.agents.registry import AGENTS, JUDGES
from agent_eval.checks.registry import CHECKS
from agent_eval.config.cases import Case
from agent_eval.config.settings import SuiteConfig, TopLevel
from agent_eval.core.schema import as_list
from agent_eval.models.settings import ModelSettings

Json = dict[str, Any]

_DRAFT = "http://json-schema.org/draft-07/schema#"
# An editor takes `8` and `true` for a number and a boolean, where we read them as typed.
_TEXT = {"type": ["string", "number", "boolean"]}


class _AsTyped(GenerateJsonSchema):
    """What people may write, which is more than the models hold once it is read."""

    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        found, model = super().model_schema(schema), schema["cls"]
        for name, doc in field_docs(model).items():
            if field := model.model_fields.get(name):
                found["properties"][field.alias or name].setdefault("description", doc)
        return found

    def str_schema(self, schema: core_schema.StringSchema) -> Json:
        return super().str_schema(schema) | _TEXT

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Json:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if key != "default" or value not in (None, [], {})}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Json:
        read = super().function_before_schema(schema)
        return {"anyOf": [read["items"], read]} if schema["function"]["function"] is as_list else read

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def config_schema() -> Json:
    parts = _definitions([SuiteConfig, TopLevel, *AGENTS.values()])
    # A suite may inherit any of these keys.
    partial: list[type[BaseModel]] = [SuiteConfig, ModelSettings, *AGENTS.values()]
    required = {kind: parts[kind.__name__].pop("required") for kind in partial}
    whole_agent = [
        {"properties": {"type": {"const": name}}, "required": required[kind]} for name, kind in AGENTS.items()
    ]
    parts["AgentSettings"] = {
        "type": "object",
        "properties": {"type": {"enum": list(AGENTS)}},
        "allOf": [
            {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": _link(kind)}
            for name, kind in AGENTS.items()
        ],
    }
    parts.pop("ProgramSettings")
    program = {"properties": {"type": {"enum": JUDGES}}, "allOf": parts["AgentSettings"]["allOf"]}
    judge = parts["SuiteConfig"]["properties"]["judge"]
    del judge["anyOf"]
    judge |= {"type": "object", "if": {"required": ["type"]}, "then": program, "else": _link(ModelSettings)}
    whole_judge = [{"required": required[ModelSettings]}, {"required": ["type"]}]
    for name, gate in parts["Gates"]["properties"].items():
        if name.startswith(("max_cost", "max_latency")):
            gate["anyOf"] = [{"type": gate.pop("type")}, {"enum": ["off", False]}]
    top = parts.pop("TopLevel")["properties"]
    top["suites"]["additionalProperties"] = _link(SuiteConfig)
    whole = {
        "properties": parts["SuiteConfig"]["properties"] | top,
        "if": {"required": ["suites"]},
        "else": {
            "required": required[SuiteConfig],
            "properties": {"agent": {"anyOf": whole_agent}, "judge": {"anyOf": whole_judge}},
        },
    }
    return _document("agent-eval config", parts["SuiteConfig"] | whole, parts)


def cases_schema() -> Json:
    parts = _definitions([Case, *CHECKS.values()])
    parts["Check"] = {"anyOf": list(map(_link, CHECKS.values()))}
    keys = parts["Case"]["properties"]
    keys["input"] = {"description": keys["input"].pop("description"), "anyOf": [_TEXT, keys["input"]]}
    keys["expected"] = {"description": "The value for `grader`: by default, the answer or some of its JSON."}
    keys["grader"] = {"description": "The check that `expected` is for.", "enum": list(CHECKS)}
    parts["Case"] |= {
        "required": ["id", "input"],
        "anyOf": [{"required": ["checks"]}, {"required": ["expected"]}],
    }
    parts["File"]["properties"]["file"]["type"] = ["string", "object"]
    return _document("agent-eval cases", {"type": "array", "minItems": 1, "items": _link(Case)}, parts)


SCHEMAS = {"config": config_schema, "cases": cases_schema}


def _definitions(models: Iterable[type[BaseModel]]) -> Json:
    _, found = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/definitions/{model}",
        schema_generator=_AsTyped,
    )
    return dict(found["$defs"])


def _link(model: type[BaseModel]) -> Json:
    return {"$ref": f"#/definitions/{model.__name__}"}


def _document(title: str, schema: Json, definitions: Json) -> Json:
    return {"$schema": _DRAFT, **schema, "title": title, "definitions": definitions}


def field_docs(model: type) -> dict[str, str]:
    docs: dict[str, str] = {}
    for kind in reversed(model.__mro__):
        if not kind.__module__.startswith("agent_eval."):
            continue
        definition = ast.parse(inspect.getsource(kind)).body[0]
        for statements in pairwise(ast.iter_child_nodes(definition)):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(doc))):
                    docs[name] = inspect.cleandoc(doc)
                case ast.AnnAssign(target=ast.Name(id=name)), _:
                    docs.pop(name, None)
    return docs
