"""Schemas for routes that decode their own bodies, which FastAPI cannot infer."""

from typing import Any

from extender.model.fields import Json
from extender.web import wire


def describe(tag: str, request: type[wire.Message], reply: Any) -> dict[str, Any]:
    """Keyword arguments for a route."""
    schema = request.model_json_schema()
    body = {"application/json": {"schema": _inline(schema, schema.pop("$defs", {}))}}
    return {
        "tags": [tag],
        "openapi_extra": {"requestBody": {"required": True, "content": body}},
        "responses": {
            200: {"model": reply},
            "4XX": {"model": wire.ErrorResult, "description": "The request is malformed."},
        },
    }


def _inline(schema: Any, definitions: Json) -> Any:
    """A model's references point into its own schema, so they would dangle in the document."""
    if isinstance(schema, list):
        return [_inline(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inline(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: _inline(value, definitions) for key, value in schema.items()}
