"""JSON Schemas: checking results against ones that models write, and writing compact ones for our own tools."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, cast

from pydantic import BaseModel

from ...protocols.base import Json, JsonObject


@cache
def _validator_class() -> Any:
    import jsonschema
    import regex

    def pattern(_validator: object, expression: str, value: object, _schema: object) -> Iterator[Exception]:
        if isinstance(value, str) and not regex.search(expression, value, timeout=0.2):  # a model wrote the expression
            yield jsonschema.ValidationError(f"{value!r} does not match {expression!r}")

    extend = cast(Any, jsonschema).validators.extend
    return extend(jsonschema.Draft202012Validator, {"pattern": pattern})


def schema_problem(schema: JsonObject) -> str | None:
    if "patternProperties" in json.dumps(schema):  # its expressions would run with no time limit
        return "patternProperties is not supported; use additionalProperties"
    try:
        _validator_class().check_schema(schema)
    except Exception as error:
        return str(getattr(error, "message", error))
    return None


def mismatch(value: Json, schema: JsonObject) -> str | None:
    """Why a value doesn't fit a schema. A `$ref` to another document is never fetched."""
    from referencing import Registry

    try:
        errors = list(_validator_class()(schema, registry=Registry[Any]()).iter_errors(value))
    except Exception as error:
        return f"the schema can't be applied ({type(error).__name__})"
    return "; ".join(f"{error.json_path}: {error.message[:200]}" for error in errors[:3]) or None


def fit(value: Json, schema: JsonObject) -> tuple[Json, str | None]:
    """The value and its mismatch, having read it as JSON text if it only fits that way."""
    problem = mismatch(value, schema)
    if problem and isinstance(value, str):
        try:
            parsed = json.loads(re.sub(r"^```(json)?|```$", "", value.strip()))
        except (ValueError, RecursionError):
            return value, problem
        return parsed, mismatch(parsed, schema)
    return value, problem


@cache
def compact_schema(model: type[BaseModel], without: tuple[str, ...] = ()) -> JsonObject:
    """A schema with no titles, references, nulls or bounds: they cost tokens, and not all providers take them.

    A default belongs in its field's description, since several providers drop or refuse the keyword.
    """
    schema = model.model_json_schema()
    definitions = schema.get("$defs", {})

    def compact(node: JsonObject) -> JsonObject:
        described = {"description": node["description"]} if "description" in node else {}
        if "anyOf" in node:
            return {**compact(node["anyOf"][0]), **described}
        if "$ref" in node:
            return {**compact({**definitions[node["$ref"].rsplit("/", 1)[1]], "description": ""}), **described}
        kept = {key: node[key] for key in ("type", "enum", "required", "description") if node.get(key)}
        if "items" in node:
            kept["items"] = compact(node["items"])
        if "properties" in node:
            kept["properties"] = {key: compact(own) for key, own in node["properties"].items() if key not in without}
        return kept

    return compact({**schema, "description": ""})
