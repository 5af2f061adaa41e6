"""/docs: the OpenAPI document as a page. Swagger UI would load its scripts from the internet."""

from typing import NamedTuple

from fastapi import FastAPI

from extender.model.fields import Json
from extender.web.status.page import Page, Steps


class Operation(NamedTuple):
    method: str
    paths: list[str]
    """Those that take and give the same."""
    description: str
    request: str
    replies: list[tuple[str, str, str]]
    """Status, type and meaning."""


class Field(NamedTuple):
    name: str
    type: str
    required: bool
    description: str


def api_page(app: FastAPI) -> Steps[Page]:
    yield
    document = app.openapi()
    reader = _Reader(document.get("components", {}).get("schemas", {}))
    operations: dict[tuple[str, str], Operation] = {}
    for path, methods in document["paths"].items():
        for method, raw in methods.items():
            yield
            operation = reader.operation(method, raw)
            operations.setdefault((method, path.rpartition("/")[2]), operation).paths.append(path)
    values = {"info": document["info"], "operations": operations, "messages": reader.messages}
    return Page("api.html", values)


class _Reader:
    def __init__(self, definitions: Json) -> None:
        self._definitions = definitions
        self.messages: dict[str, tuple[str, list[Field]]] = {}
        """The description and the fields of each type that has been met."""

    def operation(self, method: str, raw: Json) -> Operation:
        request = self._body(raw.get("requestBody", {}))
        replies = [(code, self._body(r), r["description"]) for code, r in raw["responses"].items()]
        return Operation(method.upper(), [], raw.get("description", ""), request, replies)

    def _body(self, raw: Json) -> str:
        return ", ".join(self._type(each["schema"]) for each in raw.get("content", {}).values())

    def _type(self, schema: Json) -> str:
        if "$ref" in schema:
            return self._type(self._definitions[schema["$ref"].rpartition("/")[2]])
        if "anyOf" in schema:
            return " or ".join(map(self._type, schema["anyOf"]))
        if "items" in schema:
            return f"list of {self._type(schema['items'])}"
        if isinstance(values := schema.get("additionalProperties"), dict):
            return f"map of {self._type(values)}"
        if "properties" in schema and "title" in schema:
            return self._message(schema)
        return str(schema.get("type", "any"))

    def _message(self, schema: Json) -> str:
        title, required = str(schema["title"]), schema.get("required", ())
        if title not in self.messages:
            fields: list[Field] = []
            self.messages[title] = (schema.get("description", ""), fields)
            for name, raw in schema["properties"].items():
                fields.append(
                    Field(name, self._type(raw), name in required, raw.get("description", ""))
                )
        return title
