"""The rules on what may import what."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import, which this check cannot follow"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", ["workers", "models", "sql"])
def test_a_lower_package_imports_only_itself(folder):
    ours = {
        (path.name, name)
        for path in (ROOT / folder).rglob("*.py")
        for name in imports_of(path)
        if name.split(".")[0] == "warpsweep"
    }
    assert ours
    assert {(file, name) for file, name in ours if name.split(".")[1:2] != [folder]} == set()


def loaded_by(code):
    listing = f"{code}\nimport sys\nprint(*sys.modules)"
    ended = subprocess.run([sys.executable, "-Pc", listing], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return set(ended.stdout.split())


def test_a_worker_loads_no_learner_database_or_plotting_code():
    modules = [
        ".".join(["warpsweep", *path.relative_to(ROOT).with_suffix("").parts])
        for path in (ROOT / "workers").rglob("[!_]*.py")
    ]
    loaded = loaded_by(f"import {', '.join(modules)}")
    assert "distributed" in loaded
    assert not loaded & {"xgboost", "sklearn", "sqlalchemy", "matplotlib"}


def test_the_command_line_loads_nothing_heavy_until_a_command_runs():
    loaded = loaded_by("import warpsweep.cli")
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pydantic", "sqlalchemy", "distributed"}
