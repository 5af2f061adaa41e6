import os
from contextlib import ExitStack

import pytest

from tests.live.binaries import NoBuild
from tests.live.control_plane import ControlPlane
from tests.live.proxy import FaultProxy


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_without_a_build())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_without_a_build())


def _skip_without_a_build():
    try:
        return (yield)
    except NoBuild as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def plane_of():
    """plane_of(version) gives an empty control plane. Each version starts once a session."""
    planes = {}
    with ExitStack() as stack:

        def empty_plane(version):
            if version not in planes:
                planes[version] = stack.enter_context(ControlPlane(version))
            planes[version].reset()
            return planes[version]

        yield empty_plane


@pytest.fixture
def plane(plane_of):
    """The session's 1.34 control plane, emptied."""
    return plane_of("1.34")


@pytest.fixture
def proxy(plane):
    """A fault proxy in front of `plane`."""
    with FaultProxy(plane) as proxy:
        yield proxy
