"""What is particular to one host: its size and its folders."""

import contextlib
import itertools
import os
import shutil
import stat
from dataclasses import dataclass, field, replace
from pathlib import Path

from warpsweep.workers.job import Job


@dataclass(frozen=True)
class Site:
    name: str
    slots: int | None = None  # by default one for each core
    memory: int | None = None  # bytes for simulators; by default what is free at the start
    workdir: str = "~/.cache/warpsweep"
    root: str | None = None  # this host's simulator installation
    paths: dict[str, str] = field(default_factory=dict)  # the driver's folder -> this host's
    env: dict[str, str] = field(default_factory=dict)
    walltime_s: float | None = None

    @property
    def slot_count(self) -> int:
        return self.slots or len(os.sched_getaffinity(0))

    @property
    def home(self) -> Path:
        return Path(self.workdir).expanduser().absolute()

    def localize(self, job: Job) -> Job:
        """The job with the driver's paths turned into this host's."""
        moves = {job.root: self.root} if job.root and self.root else {}
        moves = {old.rstrip("/"): new for old, new in (moves | self.paths).items()}
        if not moves and not self.env:
            return job

        def move(text: str) -> str:
            # A path may be a whole argument, or the value in `-flag=` or `key=`.
            starts = [0, *(at + 1 for at, character in enumerate(text) if character == "=")]
            for start, old in itertools.product(starts, sorted(moves, key=len, reverse=True)):
                if (path := text[start:]) == old or path.startswith(old + "/"):
                    return f"{text[:start]}{Path(moves[old]).expanduser()}{path[len(old) :]}"
            return text

        return replace(
            job,
            argv=tuple(map(move, job.argv)),
            env={name: move(text) for name, text in job.env.items()} | self.env,
            root=job.root and move(job.root),
            inputs={name: move(path) for name, path in job.inputs.items()},
            digests={move(path): contents for path, contents in job.digests.items()},
            absent=tuple(map(move, job.absent)),
            unnamed=tuple(map(move, job.unnamed)),
        )


def private_mode(path: Path) -> int:
    """The mode for a new file: its owner's alone, unless its folder is set up for a group.

    A lab does that with the setgid bit or a default ACL. The umask or the ACL then has its say.
    """
    folder = next(filter(os.path.isdir, path.absolute().parents))
    with contextlib.suppress(OSError):
        if folder.stat().st_mode & stat.S_ISGID or os.getxattr(folder, "system.posix_acl_default"):
            return 0o660
    return 0o600


def make_private(folder: Path) -> None:
    """Make a folder that is as private as a new file, unless it is there."""
    mode = private_mode(folder)
    folder.mkdir(mode | (mode & 0o440) >> 2, parents=True, exist_ok=True)


def make_writable(folder: Path) -> None:
    """Open a folder and those below it to their owner. Links are not followed."""
    with contextlib.suppress(OSError):
        mode = folder.lstat().st_mode
        if stat.S_ISDIR(mode):
            folder.chmod(mode | stat.S_IRWXU)
            with os.scandir(folder) as entries:
                below = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
            for path in below:
                make_writable(Path(path))


def remove_tree(path: Path) -> bool:
    """Delete a file, a link or a whole folder. Returns whether it is gone."""
    shutil.rmtree(path, ignore_errors=True)
    if os.path.lexists(path):
        make_writable(path)
        shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):
            path.unlink()
    return not os.path.lexists(path)
