"""Checks a part of a scheduler's file against a model, as Go would read it."""

from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from extender.model.fields import FieldError, Json

Name = Annotated[str, Field(min_length=1)]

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


class Section(BaseModel):
    """Keys may be in any case, and null is the same as absent."""

    model_config = ConfigDict(alias_generator=to_camel, strict=True, frozen=True)

    @classmethod
    def read(cls, data: Any) -> Self:
        """Raises FieldError."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
        if isinstance(cause := first.get("ctx", {}).get("error"), FieldError):
            raise cause.under(*first["loc"])
        problem = _WORDING.get(first["type"]) or first["msg"].replace("Input should", "must")
        raise FieldError(problem, *first["loc"])

    @classmethod
    def field_names(cls) -> list[str]:
        return [str(field.alias) for field in cls.model_fields.values()]

    def as_written(self) -> Json:
        """The fields that were given, in kube-scheduler's spelling."""
        return self.model_dump(by_alias=True, exclude_unset=True)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys_our_way(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {key.lower(): key for key in cls.field_names()}
        respelled = {}
        for written, value in data.items():
            key = known.get(written.lower()) or cls._unknown(written, known)
            if key in respelled:
                raise FieldError(f"{key} is given twice, and case does not count", written)
            respelled[key] = value
        return {key: value for key, value in respelled.items() if value is not None}

    @classmethod
    def _unknown(cls, written: str, known: dict[str, str]) -> str:
        """Skipping a key, as Go does, would let a slip of the finger change the rules."""
        is_open = cls.model_config.get("extra") == "allow"
        if nearest := get_close_matches(written.lower(), known, 1, 0.85 if is_open else 0.6):
            raise FieldError(f"unknown field; did you mean {known[nearest[0]]}?", written)
        if not is_open:
            raise FieldError(f"unknown field; use {', '.join(known.values())}", written)
        return written


class OpenSection(Section):
    """Also has fields that concern only the scheduler. They are kept as they are."""

    model_config = ConfigDict(extra="allow")
