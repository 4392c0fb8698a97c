"""Keeping a generated folder between runs."""

import hashlib
import inspect
import shutil
from collections.abc import Callable
from pathlib import Path

from setting import Setting


def cached(setting: Setting, name: str, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills. It is made anew when the file that defines `make` has changed."""
    version = hashlib.sha256(Path(inspect.getfile(make)).read_bytes()).hexdigest()
    folder, stamp = setting.cache / name, setting.cache / f"{name}.version"
    if not (folder.exists() and stamp.exists() and stamp.read_text() == version):
        stamp.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        stamp.write_text(version)
    return folder
