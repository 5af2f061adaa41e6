import sys

import pytest


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Some tests add a folder."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
