"""A folder that changes as the kubelet changes a mounted ConfigMap: by swapping one link."""

import shutil
import tempfile
from pathlib import Path


class ConfigMap:
    def __init__(self, folder, files):
        self.folder = folder
        folder.mkdir()
        self.update(files)
        for name in files:
            (folder / name).symlink_to(f"..data/{name}")

    def update(self, files):
        link, fresh = self.folder / "..data", Path(tempfile.mkdtemp(prefix="..", dir=self.folder))
        previous = link.resolve() if link.exists() else None
        for name, text in files.items():
            (fresh / name).write_text(text)
        (self.folder / "..data_tmp").symlink_to(fresh.name)
        (self.folder / "..data_tmp").replace(link)
        if previous:
            shutil.rmtree(previous)
