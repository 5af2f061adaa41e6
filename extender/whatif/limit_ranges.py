"""A LimitRange's defaults for containers, and its bounds for containers and for whole pods."""

from collections.abc import Mapping
from typing import NamedTuple

from extender.model.fields import FieldError, Json, each, nested, section, text
from extender.model.meta import parse_identity
from extender.model.quantity import NANO, amount, amounts


class Limits(NamedTuple):
    name: str
    applies_to: str
    """Container, Pod or PersistentVolumeClaim."""
    default_limits: Json
    default_requests: Json
    least: Json
    most: Json
    ratios: Json

    def fill_in(self, resources: Json) -> None:
        resources["limits"] = self.default_limits | resources["limits"]
        resources["requests"] = self.default_requests | resources["requests"]

    def check(self, requests: Mapping[str, int], limits: Mapping[str, int]) -> None:
        """Takes billionths. Raises FieldError for what the API server would refuse."""
        for name, least in self.least.items():
            if requests.get(name, 0) < amount(self.least, name):
                raise self._refusal(f"at least {least}", "requests", name)
        for name, most in self.most.items():
            if name not in limits or limits[name] > amount(self.most, name):
                raise self._refusal(f"a limit of at most {most}", "limits", name)
        for name, ratio in self.ratios.items():
            highest = requests.get(name, 0) * amount(self.ratios, name)
            if not 0 < limits.get(name, 0) * NANO <= highest:
                raise self._refusal(f"a limit of at most {ratio} times the request", "limits", name)

    def _refusal(self, wanted: str, *path: str) -> FieldError:
        return FieldError(f"LimitRange {self.name} wants {wanted} for a {self.applies_to}", *path)


def parse_limit_range(raw: Json) -> tuple[Limits, ...]:
    return nested(raw, "spec", each, "limits", _limits, parse_identity(raw).name)


def _limits(item: Json, name: str) -> Limits:
    def listed(key: str) -> Json:
        amounts(item, key)  # So that a bad quantity is reported here, and not in some pod.
        return dict(section(item, key))

    least, most = listed("min"), listed("max")
    limits = most | listed("default")
    requests = least | limits | listed("defaultRequest")
    ratios = listed("maxLimitRequestRatio")
    return Limits(name, text(item, "type"), limits, requests, least, most, ratios)
