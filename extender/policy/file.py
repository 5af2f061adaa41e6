"""Loads a scheduler Policy file, bare or in the ConfigMap that clusters kept it in."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from extender.documents.errors import FieldPath, InputError
from extender.documents.reading import Located, parse_documents, read_documents
from extender.engine.policy import Policy, build_policy
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec, RuleChoice
from extender.model.fields import FieldError
from extender.policy.checks import check_policy
from extender.policy.schema import PolicyFile

MAX_POLICY_BYTES = 1 << 20
CONFIG_MAP_KEY = "policy.cfg"

_LITERAL_BLOCK = re.compile(rb":\s+\|")
# Where pydantic would speak of Python's types, or of our classes.
_WORDING = {
    "missing": "is required",
    "model_type": "must be a mapping of fields",
    "dict_type": "must be a mapping of fields",
    "list_type": "must be a list",
    "int_type": "must be a whole number, without quotes or a decimal point",
    "bool_type": "must be true or false, without quotes",
    "string_type": "must be text; put it in quotes",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
}

T = TypeVar("T")


def load_policy(path: Path | None, registry: Registry, provider: str = "DefaultProvider") -> Policy:
    """Without a file, the provider's defaults."""

    def build(spec: PolicySpec) -> Policy:
        try:
            return build_policy(spec, registry, provider)
        except FieldError as error:
            if path is None or not error.path:
                raise InputError(error.problem) from None  # not the file's fault
            raise

    return build(PolicySpec()) if path is None else _read(path, build)


def read_policy_spec(path: Path) -> PolicySpec:
    """Checks everything but the names of the rules."""
    return _read(path, lambda spec: spec)


def _read(path: Path, build: Callable[[PolicySpec], T]) -> T:
    document = _only(read_documents(path, MAX_POLICY_BYTES), str(path))
    if not (isinstance(document.data, dict) and document.data.get("kind") == "ConfigMap"):
        return _interpret(document, build)
    files = document.data.get("data")
    if not (isinstance(files, dict) and isinstance(files.get(CONFIG_MAP_KEY), str)):
        raise document.error(f"expected the Policy as text under {CONFIG_MAP_KEY}", ("data",))
    text = document.child("data", CONFIG_MAP_KEY)
    try:
        embedded = parse_documents(text.data.encode(), CONFIG_MAP_KEY)
        return _interpret(_only(embedded, CONFIG_MAP_KEY), build)
    except InputError as error:
        raise _in_outer_file(error, text) if error.file else error from None


def _only(documents: list[Located], name: str) -> Located:
    if not documents:
        raise InputError("is empty; expected a Policy", name)
    if len(documents) > 1:
        raise documents[1].error("a second document begins here; expected one Policy")
    return documents[0]


def _interpret(document: Located, build: Callable[[PolicySpec], T]) -> T:
    try:
        return build(_spec(document.data))
    except FieldError as error:
        raise document.error(error.problem, _as_written(document.data, error.path)) from None


def _spec(data: Any) -> PolicySpec:
    # First, or another kind of file would be refused for its first unknown field.
    if isinstance(data, dict) and (kind := data.get("kind")) not in (None, "Policy"):
        raise FieldError(f"expected Policy, not {kind!r}", "kind")
    try:
        policy = PolicyFile.model_validate(data)
    except ValidationError as error:
        raise _first_problem(error) from None
    check_policy(policy)
    predicates = tuple(RuleChoice(p.name, p.argument) for p in policy.predicates or ())
    priorities = tuple(RuleChoice(p.name, p.argument, p.weight) for p in policy.priorities or ())
    return PolicySpec(
        predicates=None if policy.predicates is None else predicates,
        priorities=None if policy.priorities is None else priorities,
        hard_pod_affinity_weight=policy.hard_pod_affinity_symmetric_weight or 1,
        always_check_all=policy.always_check_all_predicates,
    )


def _first_problem(error: ValidationError) -> FieldError:
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), FieldError):
        return FieldError(cause.problem, *first["loc"], *cause.path)
    problem = _WORDING.get(first["type"]) or first["msg"].replace("Input should", "must")
    return FieldError(problem, *first["loc"])


def _as_written(data: Any, path: FieldPath) -> FieldPath:
    """`path` with its keys in the case that the file uses."""
    if not path:
        return ()
    step, rest = path[0], path[1:]
    if isinstance(data, list) and isinstance(step, int):
        return (step, *_as_written(data[step], rest))
    if isinstance(data, dict) and isinstance(step, str):
        for key in (step, *data):
            if key in data and key.lower() == step.lower():
                return (key, *_as_written(data[key], rest))
    return path


def _in_outer_file(error: InputError, text: Located) -> InputError:
    line = text.position().line
    # Only a `|` block keeps the Policy's lines as lines of the file.
    if _LITERAL_BLOCK.search(b"".join(text.source.raw.splitlines()[line - 1 : line])):
        line += error.line or 0
    return InputError(error.problem, text.source.name, line, text.path + error.path)
