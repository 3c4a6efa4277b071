"""Runs the command line in a process of its own, forked from one that has loaded the libraries.

Loading them is most of a short command's time. warpsweep itself is loaded afresh each time.
"""

import atexit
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
    ]
)


def run(words, folder, env):
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, "stdout"), Path(scratch, "stderr")]
        process = _CONTEXT.Process(target=_be_command, args=(words, folder, env, outputs))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return subprocess.CompletedProcess(words, process.exitcode, *map(Path.read_text, outputs))


def _be_command(words, folder, env, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    sys.argv = ["warpsweep", *words]
    from warpsweep.cli import main

    try:
        main()
    finally:
        atexit._run_exitfuncs()
