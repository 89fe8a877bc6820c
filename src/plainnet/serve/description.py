"""What the server says of its model: `/model`, and the OpenAPI schema."""

from contextlib import suppress
from typing import Any

from plainnet.columns.table import written_as
from plainnet.evaluation.mixing import neutral_rows
from plainnet.model.ensemble import numpy_forward
from plainnet.prediction.columns import ONLY_PREDICTIONS, prediction_columns
from plainnet.prediction.outputs import MAX_REASONS, Outputs
from plainnet.serve.examples import as_typed, choices_of, example_cells
from plainnet.serve.openapi import api_document, json_content, named
from plainnet.serve.service import Service
from plainnet.support.errors import InputError

_MEANINGS = {
    "number": "A number, or a string that a file could hold for one",
    "date": "A date, as a string",
    "category": "A category",
    "text": "Free text",
}
_LABEL = {"type": ["string", "number", "boolean"]}
_PIXELS = {"name": "image", "type": "image", "format": "", "example": None, "typed_example": ""}
_FLAG = {"type": "boolean"}
_SHARE = {"type": ["number", "null"], "exclusiveMinimum": 0, "exclusiveMaximum": 1}
_COSTS = {
    "type": ["array", "null"],
    "items": {
        "type": "object",
        "required": ["true", "predicted", "cost"],
        "properties": {"true": _LABEL, "predicted": _LABEL, "cost": {"type": "number"}},
        "additionalProperties": False,
    },
}


def _described(schema: dict[str, Any], description: str) -> dict[str, Any]:
    return schema | {"description": description}


# For each option of `/predict`: a value with which to ask whether a model can answer it, and its schema.
_OPTIONS: dict[str, tuple[Any, dict[str, Any]]] = {
    "interval": (0.9, _described(_SHARE, "A coverage, such as 0.9. Adds lower and upper.")),
    "explain": (True, _described(_FLAG, "Adds contribution_<column>, baseline and words_<column>.")),
    "decide": (True, _described(_FLAG, "Adds unfamiliar and, where a row has one class, confidence.")),
    "precision": (0.9, _described(_SHARE, "As decide, but abstains so that this share of answers is right.")),
    "costs": ({}, _described(_COSTS, "As decide, by the least expected cost. Other mistakes cost 1.")),
    "reasons": (
        1,
        _described({"type": "integer", "minimum": 0, "maximum": MAX_REASONS}, "As decide, with reason_<k>."),
    ),
    "coverage": (0.9, _described(_SHARE, "Adds set, which holds the true class for this share of rows.")),
    "top": (
        1,
        _described(
            {"type": ["integer", "null"], "minimum": 1},
            "Gives top_<k> and top_<k>_probability in place of probability_<class>.",
        ),
    ),
    "embed": (True, _described(_FLAG, "Adds embedding_<k>.")),
}


def describe_model(service: Service) -> dict[str, Any]:
    model, target = service.model, service.model.target
    examples, choices, columns = example_cells(model), choices_of(model), []
    for column in model.schema.used:
        about: dict[str, Any] = {
            "name": column.name,
            "type": column.type,
            "format": "; ".join(written_as(column)),
            "example": examples[column.name],
            "typed_example": as_typed(examples[column.name], column),
        }
        columns.append(about | {"levels": choices[column.name]} if column.name in choices else about)
    return {
        "model": service.name,
        "task": target.kind,
        "targets": list(filter(None, [target.tags.column]) if target.tags else target.names),
        "classes": None if target.is_regression else list(target.labels),
        "positive": target.labels[target.positive_class] if target.is_binary else None,
        "thresholds": list(target.thresholds),
        "intervals": bool(model.intervals or model.normal_intervals),
        "options": _offered(service),
        "columns": columns or [_PIXELS],
        "limits": service.limits.stated,
    }


def _cell(column: dict[str, Any], may_be_gap: bool) -> dict[str, Any]:
    if column["type"] == "image":
        return {
            "type": ["string", "null"] if may_be_gap else "string",
            "contentEncoding": "base64",
            "description": "A PNG, JPEG, BMP, GIF, WebP or TIFF file.",
        }
    kinds = sorted(["string", "number", "boolean", "null"], key=lambda kind: kind != column["type"])
    written = f" ({column['format']})" if column["format"] else ""
    return {
        "type": kinds,
        "description": f"{_MEANINGS[column['type']]}{written}; null for a gap.",
        "examples": [column["example"]],
    }


def _offered(service: Service) -> list[str]:
    """The options of `/predict` that this model can answer."""
    names = []
    for name, (trial, _) in _OPTIONS.items():
        with suppress(InputError):
            service.check(Outputs(**{name: trial}))
            names.append(name)
    return names


def _options(offered: list[str]) -> dict[str, Any]:
    """Each option's schema. One that the model cannot answer may have only its default."""
    return {
        name: schema if name in offered else {"const": getattr(ONLY_PREDICTIONS, name)}
        for name, (_, schema) in _OPTIONS.items()
    }


def _prediction(service: Service) -> dict[str, Any]:
    kinds = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}
    columns = prediction_columns(service.model, neutral_rows(service.model), numpy_forward)
    always: dict[str, Any] = {
        name: {"type": kinds[type(values.tolist()[0])]} for name, values in columns.items()
    }
    if service.model.target.one_class_a_row:
        always["prediction"]["description"] = "null where it abstains, to reach a precision."
        always["prediction"]["type"] = [always["prediction"]["type"], "null"]
    return {
        "type": "object",
        "description": "Each option of the request says which properties it adds.",
        "required": [name for name in columns if not name.startswith("probability_")],
        "properties": always
        | {"unfamiliar": {"type": ["number", "null"]}, "set": {"type": "array", "items": _LABEL}},
        "patternProperties": {
            "^words_": {"type": "string"},
            "^reason_[0-9]+$": {"type": ["string", "null"]},
            "^top_[0-9]+$": _LABEL,
        },
        "additionalProperties": {"type": "number"},
    }


def describe_api(service: Service, guarded: bool) -> dict[str, Any]:
    about = describe_model(service)

    rows = {"type": "array", "items": named("Row"), "maxItems": service.max_rows}
    request = json_content(
        f"At most {service.max_bytes:,} bytes, and {about['limits']['explained_rows']} rows with `explain` "
        "or `reasons`.",
        {
            "type": "object",
            "required": ["rows"],
            "properties": {"rows": rows} | _options(about["options"]),
            "additionalProperties": False,
        },
    )
    if service.model.schema.only_images:
        request["content"]["image/*"] = {}
    row = {
        "type": "object",
        "description": "Other columns are ignored.",
        "required": service.names,
        "properties": {
            column["name"]: _cell(column, bool(service.model.schema.used)) for column in about["columns"]
        },
    }
    schemas = {"Row": row, "Prediction": _prediction(service)}
    return api_document(service.name, service.route, "Predict", request, schemas, guarded)
