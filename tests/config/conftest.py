import pytest


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes text or bytes to a file in the working folder, so that errors name it plainly."""
    monkeypatch.chdir(tmp_path)

    def write(content, name="f"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path.relative_to(tmp_path)

    return write
