"""JSON replies, encoded by orjson alone."""

import orjson
from fastapi import Response


def json_response(content: object, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def error_response(message: str, status: int) -> Response:
    return json_response({"Error": message}, status)
