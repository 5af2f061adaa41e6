"""Where API servers old and new serve a kind of object."""

from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Resource:
    kind: str
    group: str  # empty for the core group
    versions: tuple[str, ...]  # in order of preference
    plural: str
    field_selector: str | None = None
    optional: bool = False  # without the right to list it, it counts as empty

    def api_version(self, version: str) -> str:
        return f"{self.group}/{version}" if self.group else version

    def path(self, version: str) -> str:
        """The collection, across all namespaces."""
        return f"/{'apis' if self.group else 'api'}/{self.api_version(version)}/{self.plural}"

    def selector(self) -> dict[str, str]:
        return {"fieldSelector": self.field_selector} if self.field_selector else {}
