"""Content hashes of the files and folders that a run depends on."""

import hashlib
from functools import lru_cache
from pathlib import Path


def digest(path: Path) -> str:
    """Hash a file, or a folder's names and contents. An unchanged file is read once."""
    if not path.is_dir():
        status = path.stat()
        return _file_digest(path, status.st_ino, status.st_size, status.st_ctime_ns)
    whole = hashlib.sha256()
    for child in sorted(path.iterdir()):
        if child.name != "__pycache__":
            whole.update(f"{child.name}\0{digest(child)}\0".encode(errors="surrogateescape"))
    return whole.hexdigest()


@lru_cache(maxsize=65536)
def _file_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
