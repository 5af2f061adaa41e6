"""Says which fields of an object to keep, and cuts it down to them.

Fields are listed to be kept, never to be dropped: one that Kubernetes adds later stays out.
"""

from collections.abc import Callable, Mapping
from typing import Any

from extender.model.fields import Json

# What to keep of a value, or of each item of a list: some of its fields, or what a function makes.
Shape = Mapping[str, "Shape"] | Callable[[Any], Any]


class Some(dict[str, Shape]):
    """The shape of a list's items, of which only those that are `wanted` once cut are kept."""

    def __init__(self, wanted: Callable[[Json], bool], shape: Mapping[str, Shape]) -> None:
        super().__init__(shape)
        self.wanted = wanted


def whole(value: Any) -> Any:
    return value


def keep(names: str = "", **shaped: Shape) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), whole) | shaped


def cut(value: Any, shape: Shape) -> Any:
    if callable(shape):
        return shape(value)
    if isinstance(value, list):
        items = [cut(item, shape) for item in value]
        return list(filter(shape.wanted, items)) if isinstance(shape, Some) else items
    return {key: cut(value[key], shape[key]) for key in shape if value.get(key) is not None}
