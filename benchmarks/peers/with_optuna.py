"""Optuna on SQLite, with its cheapest sampler."""

import subprocess
import sys
from pathlib import Path

import optuna


def job(trial: optuna.Trial) -> float:
    number = trial.suggest_int("n", trial.number + 1, trial.number + 1)
    return float(subprocess.check_output(["./job.sh", str(number)], text=True).partition("=")[2])


runs, slots = map(int, sys.argv[1:])
storage = optuna.storages.RDBStorage(
    "sqlite:///optuna.db", engine_kwargs={"connect_args": {"timeout": 300}, "pool_size": slots}
)
study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler())
study.optimize(job, n_trials=runs, n_jobs=slots)
Path("results").write_text("".join(f"{trial.value:.0f}\n" for trial in study.trials))
