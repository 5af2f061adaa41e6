"""A LimitRange's defaults and bounds for containers."""

from typing import NamedTuple

from extender.model.fields import FieldError, Json, each, nested, section, text
from extender.model.meta import parse_identity
from extender.model.quantity import NANO, amount, amounts


class Limits(NamedTuple):
    name: str
    default_limits: Json
    default_requests: Json
    least: Json
    most: Json
    ratios: Json

    def fill_in(self, resources: Json) -> None:
        resources["limits"] = self.default_limits | resources["limits"]
        resources["requests"] = self.default_requests | resources["requests"]

    def check(self, resources: Json) -> None:
        """Raises FieldError for a container that the API server would refuse."""
        requests, limits = resources["requests"], resources["limits"]
        for name, least in self.least.items():
            if amount(requests, name) < amount(self.least, name):
                raise self._refusal(f"at least {least}", "requests", name)
        for name, most in self.most.items():
            if amount(limits, name) > amount(self.most, name):
                raise self._refusal(f"at most {most}", "limits", name)
        for name, ratio in self.ratios.items():
            if amount(limits, name) * NANO > amount(requests, name) * amount(self.ratios, name):
                raise self._refusal(f"at most {ratio} times the request", "limits", name)

    def _refusal(self, allowed: str, *path: str) -> FieldError:
        return FieldError(f"LimitRange {self.name} allows {allowed}", *path)


def parse_limit_range(raw: Json) -> tuple[Limits, ...]:
    name = parse_identity(raw).name
    return tuple(filter(None, nested(raw, "spec", each, "limits", _limits, name)))


def _limits(item: Json, name: str) -> Limits | None:
    def listed(key: str) -> Json:
        amounts(item, key)  # So that a bad quantity is reported here, and not in some pod.
        return dict(section(item, key))

    if text(item, "type") != "Container":
        return None
    least, most = listed("min"), listed("max")
    limits = most | listed("default")
    requests = least | limits | listed("defaultRequest")
    return Limits(name, limits, requests, least, most, listed("maxLimitRequestRatio"))
