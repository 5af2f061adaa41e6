import sys

import pytest


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Loading a plugin adds its folder."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
