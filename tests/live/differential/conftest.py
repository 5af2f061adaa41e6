import pytest

from tests.live.control_plane import ControlPlane


@pytest.fixture(scope="package")
def reference_plane():
    """A 1.34 control plane with a user for the read-only scheduler."""
    with ControlPlane(users=["reader"]) as plane:
        yield plane
