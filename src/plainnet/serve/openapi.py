"""The parts of the OpenAPI schema that do not depend on the kind of model."""

from typing import Any

from plainnet.support.version import __version__

_ERRORS = {
    "400": "The body is not JSON.",
    "408": "The body took too long to arrive.",
    "413": "The body has too many bytes.",
    "422": "The request is over a limit, or a row or an option cannot be used.",
    "503": "The server is overloaded. Try again.",
}
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {"type": "string"},
        "row": {"type": "integer", "description": "Counted from 0."},
        "column": {"type": "string"},
    },
}


def json_content(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def named(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def api_document(
    model: str, route: str, summary: str, request: dict[str, Any], schemas: dict[str, Any], guarded: bool
) -> dict[str, Any]:
    """The schema of a model that answers this `request` at `route`. `schemas` has its "Prediction"."""

    def operation(summary: str, ok: dict[str, Any], errors: dict[str, str] | None = None) -> dict[str, Any]:
        errors = (errors or {}) | ({"401": "The token is missing or wrong."} if guarded else {})
        responses = {"200": ok} | {
            status: json_content(why, named("Error")) for status, why in errors.items()
        }
        security: dict[str, Any] = {"security": [{"token": []}]} if guarded else {}
        return {"summary": summary, "responses": responses} | security

    lists = {"predictions": named("Prediction"), "warnings": {"type": "string"}}
    answer = {
        "type": "object",
        "required": ["predictions"],
        "properties": {name: {"type": "array", "items": item} for name, item in lists.items()},
    }
    post = operation(summary, json_content("One for each row, in order.", answer), _ERRORS)
    about = json_content("Its columns and limits.", {"type": "object"})
    metrics = {"description": "Prometheus' text format.", "content": {"text/plain": {}}}
    health = {"summary": "Health", "responses": {"200": json_content("Ready.", {"type": "object"})}}
    return {
        "openapi": "3.1.0",
        "info": {"title": f"plainnet {model}", "version": __version__},
        "paths": {
            route: {"post": post | {"requestBody": request | {"required": True}}},
            "/model": {"get": operation("Describe the model", about)},
            "/metrics": {"get": operation("Counts and latencies", metrics)},
            "/health": {"get": health},
        },
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas | {"Error": _ERROR},
        },
    }
