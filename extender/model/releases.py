"""Where the rules differ between Kubernetes releases, and no field of an object shows which apply.

Rules ask a Release by name, and never compare version numbers themselves.
"""

import re
from typing import NamedTuple

from extender.model.fields import FieldError

_VERSION = re.compile(r"v?1\.([0-9]{1,3})(?:\.[0-9]+)?(?:[-+][\w.+-]*)?")


class Release(NamedTuple):
    minor: int
    """34 is Kubernetes 1.34."""

    def __str__(self) -> str:
        return f"1.{self.minor}"

    @property
    def watches_volume_attachments(self) -> bool:
        return self.minor >= 32

    @property
    def allocates_devices(self) -> bool:
        return self.minor >= 34

    @property
    def clears_nominations_without_post_filter(self) -> bool:
        return self.minor >= 35

    @property
    def scores_change_in_balance(self) -> bool:
        return self.minor >= 36

    @property
    def scores_image_volumes(self) -> bool:
        return self.minor >= 36

    @property
    def serves_device_classes_by_name(self) -> bool:
        """Whether a pod may request deviceclass.resource.kubernetes.io/CLASS."""
        return self.minor >= 36

    @property
    def checks_declared_features(self) -> bool:
        return self.minor >= 36

    @property
    def guards_claim_binding(self) -> bool:
        """Whether allocating a device claim needs rights of its own."""
        return self.minor >= 36

    @property
    def watches_device_taint_rules(self) -> bool:
        return self.minor >= 37

    @property
    def gang_resource(self) -> str:
        """What the scheduler watches when the GenericWorkload gate is on."""
        return "podgroups" if self.minor >= 36 else "workloads"

    @property
    def resizes_by_pod_totals(self) -> bool:
        """Whether a resizing pod counts as the largest of its totals, not of each container."""
        return self.minor >= 37


DEFAULT_RELEASE = Release(34)
"""Followed where the cluster's is unknown. Older clusters get its rules too."""


def parse_release(version: str) -> Release:
    match = _VERSION.fullmatch(version.strip())
    if not match:
        raise FieldError(f"{version[:40]!r} is not a Kubernetes version such as 1.34 or v1.22.4")
    return Release(int(match[1]))
