"""Runs the command line in a process of its own, forked from one that has loaded the libraries.

Loading them is most of a short command's time. warpsweep itself is loaded afresh each time.
"""

import atexit
import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("alembic.command", "alembic.config", "cryptography.x509", "distributed", "jinja2"),
        *("matplotlib.figure", "pandas", "psycopg", "pydantic.main", "pytest", "scipy.stats"),
        *("sklearn.ensemble", "sqlalchemy.dialects.postgresql", "typer", "xgboost"),
        *("matplotlib.backends.backend_svg", "sqlalchemy.dialects.sqlite", "typer._adapters"),
    ]
)


class Command:
    """As much of Popen as the tests use. `outputs` are the files for stdout and stderr."""

    def __init__(self, words, folder, env, outputs):
        for path in outputs:
            path.touch()
        self._process = _CONTEXT.Process(target=_be_command, args=(words, folder, env, outputs))
        self._process.start()
        self.pid, self.kill, self.terminate = (
            getattr(self._process, name) for name in ("pid", "kill", "terminate")
        )

    def send_signal(self, number):
        os.kill(self.pid, number)

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self.poll()


def run(words, folder, env):
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, "stdout"), Path(scratch, "stderr")]
        command = Command(words, folder, env, outputs)
        try:
            return subprocess.CompletedProcess(words, command.wait(), *map(Path.read_text, outputs))
        finally:
            command.kill()


def _be_command(words, folder, env, outputs):
    gc.freeze()  # or a collection would copy every page of the parent's
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    sys.argv = ["warpsweep", *words]
    from warpsweep.cli import main

    try:
        main()
    finally:
        atexit._run_exitfuncs()
