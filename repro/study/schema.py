"""The JSON Schema with which editors complete and check a study."""

from typing import Any

from repro.study.datasets import DATASETS
from repro.study.model import Study
from repro.study.registry import Registry
from repro.study.values import percent

PERCENT = {"type": "string", "pattern": r"^\s*[0-9.]+\s*%$"}


def _settings(registry: Registry, definitions: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for model in registry.methods.values():
        schema = model.model_json_schema()
        definitions |= schema.get("$defs", {})
        for name, field in schema["properties"].items():
            own = {key: value for key, value in field.items() if key not in ("default", "title")}
            if percent in {getattr(m, "func", None) for m in model.model_fields[name].metadata}:
                described = {"description": own.pop("description")} if "description" in own else {}
                own = {"anyOf": [{"minimum": 0, "maximum": 1, "type": "number"}, PERCENT]} | described
            settings[name] = own | settings.get(name, {})
    settings["dataset"]["anyOf"][0] = {"enum": list(DATASETS)}
    settings["method"]["enum"] = list(registry.methods)
    del settings["backbone"]["type"]
    settings["backbone"]["anyOf"] = [{"enum": registry.backbones}, {"type": "string", "pattern": "^timm/"}]
    return settings


def study_schema(registry: Registry) -> dict[str, Any]:
    schema = Study.model_json_schema()
    definitions = schema["$defs"]
    settings = _settings(registry, definitions)
    lists = {name: {"anyOf": [{"type": "array", "items": one}, one]} for name, one in settings.items()}
    for name, properties in (("Settings", settings), ("SettingLists", lists)):
        definitions[name] = {"type": "object", "properties": properties, "additionalProperties": False}
    # Keys are free beside a command, and so in the defaults and rules of a study that has one.
    trains = {"not": {"required": ["command"]}}
    definitions["Experiment"] |= {
        "if": trains,
        "then": {"properties": {"set": _ref("Settings"), "grid": _ref("SettingLists")}},
    }
    definitions["Experiment"]["properties"]["command"]["items"] = {"type": ["string", "number", "boolean"]}
    rule = {"properties": {"set": _ref("Settings"), "when": _ref("SettingLists")}}
    schema |= {
        "if": {"properties": {"experiments": {"additionalProperties": trains}}},
        "then": {"properties": {"defaults": _ref("Settings"), "rules": {"items": rule}}},
    }
    for owner, key in ((definitions["Experiment"], "grid"), (definitions["Rule"], "when")):
        owner["properties"][key]["additionalProperties"] = True  # a value, or a list of them
    for name in ("Table", "Column", "Claim", "Figure", "Linear"):
        _allow_single_values(definitions[name])
    _allow_single_values(definitions["Experiment"]["properties"]["inputs"])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def _allow_single_values(schema: Any) -> None:
    """Where a study may write `x` for `[x]`, an editor must not underline it."""
    if isinstance(schema, dict) and schema.get("type") == "array":
        schema["type"] = ["array", "string", "number", "boolean", "null"]
    elif isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            _allow_single_values(part)


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}
