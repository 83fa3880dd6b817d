"""Pydantic's errors, reworded for the person who wrote the study."""

from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from repro.study.evaluations import KINDS, Knn
from repro.study.source import Location
from repro.study.values import fold, nearest, show


def _models(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models(argument)]


def _keys_beside(model: type[BaseModel], data: Any, location: Location) -> list[str]:
    """The keys that are valid in the mapping of `data` that holds `location`."""
    models, skip = [model], False
    for step in location[:-1]:
        data = {str(k): v for k, v in data.items()}.get(str(step)) if isinstance(data, dict) else None
        fields = [f for m in models for name, f in m.model_fields.items() if (f.alias or name) == step]
        if fields and not skip:
            models = [inner for f in fields for inner in _models(f.annotation)]
            # The next step is a name that the user chose, which may be spelt like a field.
            skip = any(getattr(f.annotation, "__origin__", None) is dict for f in fields)
        else:
            skip = False
    if Knn in models:  # an evaluation has only the keys of its own kind
        models = [KINDS[fold(data["kind"])]]
    return [f.alias or name for m in models for name, f in m.model_fields.items()]


def first_problem(error: ValidationError, model: type[BaseModel], data: Any = None) -> tuple[Location, str]:
    """One message. An unknown key comes first, since a misspelling also leaves a key missing."""
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    location = problem["loc"]
    key = next((step for step in reversed(location) if isinstance(step, str) and step != "[key]"), None)
    if problem["type"] == "extra_forbidden":
        return location, f"unknown key '{key}'. {nearest(key, _keys_beside(model, data, location))}"
    if problem["type"] == "missing":
        return location, f"'{key}' is missing." if isinstance(location[-1], str) else f"{key} is too short."
    text = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if problem["type"] in ("model_type", "dict_type"):
        text = "must be a mapping of keys to values"
    text = text.replace("a valid tuple", "a list") + ("" if text[-1] in ".?" else ".")
    if key is None:
        return location, text
    value = problem["input"]
    return location, f"{key}: {text}" if isinstance(value, dict) else f"{key}: {show(value)[:60]} {text}"
