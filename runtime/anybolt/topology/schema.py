"""A JSON Schema for topology files, which gives editors completion."""

from typing import Any

import msgspec

from anybolt.topology.connector_use import script_option_keys
from anybolt.topology.definition import RUNNERS, SETTING_TYPES, TOPOLOGY_WIDE, TopologyFile
from anybolt.topology.registry import connector_names, find_connector

Schema = dict[str, Any]

_VARIABLE = {"type": "string", "pattern": r"\$\{.+\}"}


def topology_schema() -> Schema:
    definitions: Schema = {}
    top = _schema(TopologyFile, definitions)
    settings = {key: _schema(kind | None, definitions) for key, kind in SETTING_TYPES.items()}
    specs = {name: spec for name in connector_names() if (spec := find_connector(name))}
    options = {name: _schema(it.options, definitions, f"{name}.") for name, it in specs.items()}
    script: Schema = options["script"] | {"required": []}  # any of them may stand beside `with`

    top["properties"]["config"]["properties"] = settings
    top["required"] = ["spouts"]
    for role in ("spout", "bolt"):
        entry = definitions[f"{role.title()}Entry"]
        names = [name for name, spec in specs.items() if role in spec.modules]
        properties = entry["properties"]
        properties["config"]["properties"] = settings | dict.fromkeys(TOPOLOGY_WIDE, False)
        properties["use"]["anyOf"] = [{"enum": names}, _VARIABLE]
        properties |= {key: script["properties"][key] for key in script_option_keys()}
        entry["required"] = ["inputs"] if role == "bolt" else []
        entry["oneOf"] = [{"required": [key]} for key in RUNNERS]
        entry["allOf"] = [_with({"required": ["script"]}, script)] + [
            _with({"required": ["use"], "properties": {"use": {"const": name}}}, options[name])
            for name in names
        ]
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    return dialect | top | {"title": "anybolt topology", "definitions": definitions}


def _with(condition: Schema, options: Schema) -> Schema:
    return {"if": condition, "then": {"properties": {"with": options}}}


def _schema(annotation: Any, definitions: Schema, prefix: str = "") -> Schema:
    """The structs that it refers to go into `definitions`. Connectors may name theirs alike."""
    [schema], structs = msgspec.json.schema_components(
        [annotation], ref_template=f"#/definitions/{prefix}{{name}}"
    )
    if "$ref" in schema:
        schema = structs[schema["$ref"].removeprefix(f"#/definitions/{prefix}")]
    definitions |= {prefix + name: _as_written(struct) for name, struct in structs.items()}
    return _as_written(schema)


def _as_written(schema: Schema) -> Schema:
    """In a file, a variable may stand for any scalar, and text such as 8080 needs no quotes."""
    schema = dict(schema)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _as_written(schema[key])
    if "anyOf" in schema:
        schema["anyOf"] = list(map(_as_written, schema["anyOf"]))
    if "properties" in schema:
        schema["properties"] = {key: _as_written(sub) for key, sub in schema["properties"].items()}
        schema["additionalProperties"] = False  # the loader refuses unknown keys in any Struct
    if "enum" in schema or schema.get("type") in ("integer", "number", "boolean"):
        notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        return notes | {"anyOf": [schema, _VARIABLE]}
    if schema.get("type") == "string":
        schema["type"] = ["string", "number", "boolean"]
    return schema
