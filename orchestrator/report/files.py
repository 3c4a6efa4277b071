"""Writing a file so that a reader, such as a page that refreshes, never sees half of it."""

import contextlib
import os
from pathlib import Path

from warpsweep.errors import InputError


def require_file_name(path: Path, database: Path | None) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / 'report.html'}")
    if database and path.exists() and path.samefile(database):
        raise InputError(f"{path} is the database itself; name another file, such as report.html")


def write_whole(path: Path, content: bytes) -> None:
    target = path.resolve()
    partial = target.with_name(f".warpsweep-{os.getpid()}.partial")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must stay what it is
            path.write_bytes(content)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
