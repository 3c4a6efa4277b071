"""Tunes the bottleneck learner's priors, and measures them on programs that they have not seen.

`tune` writes the shipped priors. `check` leaves out one program at a time, in two CPU hours.
Both start from data/first-priors.csv, and descend the error that few runs leave on the others.
Neither refits the formula or the cliffs' priors in misses.py, which have seen every program.
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from gtx480 import DEVELOPMENT, declared_domain, successful_runs

from warpsweep.models import one_thread
from warpsweep.models.bottleneck import priors, residuals, timing
from warpsweep.models.bottleneck.model import (
    CAUTION,
    FURTHER,
    KNEE,
    LEVEL,
    MOST_VARIANCE,
    Bottlenecks,
    Problem,
    prior_names,
)
from warpsweep.models.domain import Domain, Floats
from warpsweep.models.encoding import Encoding
from warpsweep.models.learners.base import Examples
from warpsweep.models.selection import BOTTLENECK_REACH

SHIPPED = Path(__file__).parents[1] / "models" / "bottleneck" / "priors.csv"
FIRST = Path(__file__).parent / "data" / "first-priors.csv"
SIZES = (12, 24)
# Adam's steps and their size, and the pull back to the first priors.
STEPS, RATE, DECAY = 90, 0.07, 0.004
# The error is smoothed under this, and the intervals' likelihood counts for this much beside it.
SMOOTH, HONESTY = 0.01, 0.01
# Of Student's distribution, for that likelihood.
DEGREES = 20
# No program pulls harder than this.
LONGEST_PULL = 0.25
UNCOUNTED = "guessed|uncounted"


@dataclass(frozen=True)
class Program:
    name: str
    runs: pd.DataFrame
    domain: Domain

    def fitted(self, size: int, order: int) -> tuple[Bottlenecks, Encoding, pd.DataFrame]:
        """A model of the first runs in a random order, its encoding, and all runs in that order."""
        runs = self.runs.sample(frac=1, random_state=order)
        designs, ips = self.domain.read(runs[:size]), runs.ips[:size].to_numpy()
        encoding = Encoding.learn(designs, ips, self.domain, structured=True)
        x, y = encoding.inputs(designs), encoding.target(designs, ips)
        counters = {name: values.to_numpy() for name, values in runs[:size].items()}
        examples = Examples(x, y, np.zeros(x.shape[1]), encoding, counters)
        return Bottlenecks.fit(examples, 0), encoding, runs

    def uncounted(self) -> "Program":
        return replace(self, runs=self.runs[[*self.domain.names, "ips"]])

    def pull(self, size: int, order: int) -> pd.DataFrame:
        """The test error's slope by each prior's mean and log spread, with the model linearised."""
        model, encoding, runs = self.fitted(size, order)
        designs = self.domain.read(runs)
        x, y = encoding.inputs(designs), encoding.target(designs, runs.ips.to_numpy())
        errors = (y - model.predict(x))[size:] / model.line[0]

        groups, work = residuals.groups_of(encoding, model.layout, model.misses), model.work(x)
        logs, doubts = model.estimates[-len(groups) :].T
        cautious = logs + CAUTION * np.minimum(doubts, MOST_VARIANCE)
        problem = Problem(work, y, partial(model.axes.grams, groups, x, work), np.zeros(0))
        _, slopes, grams = problem.near(model.coefficients, model.spreads, cautious)
        grams *= np.r_[np.exp(cautious), model.further][:, None, None]
        residual = LEVEL + grams.sum(axis=0)
        total = residual + slopes @ slopes.T
        # This turns all runs' departures from the prior into the test errors.
        weights = np.linalg.solve(total[:size, :size], total[:size, size:]).T
        weights = np.hstack([-weights, np.eye(len(errors))])
        variances = ((weights @ total) * weights).sum(axis=1)

        surprise = (DEGREES + 1) / (DEGREES * variances + errors**2)
        by_error = errors / np.hypot(errors, SMOOTH) + HONESTY * surprise * errors
        by_variance = HONESTY * (1 - surprise * errors**2) / variances / 2
        by_run = by_error @ weights / len(errors)
        by_covariance = weights.T * by_variance @ weights / len(errors)
        by_covariance[:, :size] -= np.outer(
            by_run, np.linalg.solve(residual[:size, :size], model.left)
        )

        guessed = timing.Typical(*model.typical).guessed(model.misses)
        of_coefficients = pd.DataFrame(
            {
                "mean": -by_run @ slopes / model.spreads,
                "spread": 2 * ((by_covariance @ slopes) * slopes).sum(axis=0),
            },
            prior_names(guessed, len(model.layout.kernels)),
        )
        if model.spreads[KNEE] == timing.KNEE_SPREAD:  # The counters replaced its prior.
            of_coefficients.iloc[KNEE] = 0
        names = [group.name for group in groups] + [f"variance of {name}" for name in FURTHER]
        means, spreads = np.array([priors.shipped()[name] for name in names]).T
        # A variance follows its prior as far as the runs leave it in doubt.
        follows = np.r_[doubts / spreads[: len(groups)] ** 2, np.full(len(FURTHER), 0.5)]
        by_mean = follows * (grams * by_covariance).sum(axis=(1, 2))
        moved = np.r_[logs, np.log(model.further)] - means
        of_variances = pd.DataFrame({"mean": by_mean, "spread": 2 * by_mean * moved}, names)
        found = pd.concat([of_coefficients, of_variances]).groupby(level=0).sum()
        return found / max(1, np.linalg.norm(found) / LONGEST_PULL)

    def scores(self, size: int, order: int) -> dict[str, object]:
        model, encoding, runs = self.fitted(size, order)
        designs, ips = self.domain.read(runs[size:]), runs.ips[size:].to_numpy()
        predicted = model.predict(x := encoding.inputs(designs))
        misses = np.abs(predicted - encoding.target(designs, ips))
        inside = misses < BOTTLENECK_REACH * model.spread(x)
        return {
            "program": self.name,
            "runs": size,
            "error, %": 100 * np.abs(encoding.measured(designs, predicted) / ips - 1).mean(),
            "inside the interval, %": 100 * inside.mean(),
        }


def tune(programs: Sequence[Program]) -> pd.DataFrame:
    """The tuned priors, which are then in use."""
    table = pd.read_csv(FIRST, index_col=0)
    first = np.column_stack([table["mean"], np.log(table.spread)])

    def use(point: Floats) -> None:
        table[:] = np.column_stack([point[:, 0], np.exp(point[:, 1])]).round(2)
        priors.shipped().update(zip(table.index, table.itertuples(index=False), strict=True))

    point, momentum, size = first.copy(), np.zeros_like(first), np.zeros_like(first)
    for step in range(STEPS):
        use(point)
        pulls = [
            program.pull(SIZES[(step + index) % 3 == 0], 1000 + step * len(programs) + index)
            for index, program in enumerate(programs)
        ]
        # Tables without counters tune only the priors that are theirs alone.
        pulls += [
            2 * program.uncounted().pull(SIZES[0], 1000 + step).filter(regex=UNCOUNTED, axis=0)
            for program in programs[step % 2 :: 2]
        ]
        slope = pd.concat(pulls).groupby(level=0).sum().reindex(table.index, fill_value=0)
        slope.loc[list(timing.OF_KERNELS), "mean"] = 0
        gradient = slope.to_numpy() / len(programs)
        momentum, size = 0.7 * momentum + 0.3 * gradient, 0.95 * size + 0.05 * gradient**2
        # A prior that hardly matters hardly moves.
        scale = np.sqrt(size / (1 - 0.95 ** (step + 1))) + 2e-4
        point -= (1 - step / STEPS) * (
            2 * RATE * momentum / scale * [1, 0.5] + DECAY * (point - first)
        )
    use(point)
    return table


def family(program: Program) -> str:
    """Recordings of one program at other sizes or on other GPUs are left out together."""
    return program.name.split("/")[1].replace("invert", "kmeans")[:3]  # It is a kernel of kmeans.


def development_set() -> list[Program]:
    return [
        Program(f"{recording.name}/{name}", runs, declared_domain(name, "ips", True, recording))
        for recording in DEVELOPMENT
        for name, runs in successful_runs(recording).items()
    ]


def scores(programs: Sequence[Program], orders: int) -> pd.DataFrame:
    return pd.DataFrame(
        program.scores(size, order)
        for program in programs
        for size in SIZES
        for order in range(orders)
    )


def unseen_scores(orders: int, left_out: str) -> pd.DataFrame:
    programs = development_set()  # A domain cannot be sent to another process.
    with one_thread():
        tune([program for program in programs if family(program) != left_out])
        return scores([program for program in programs if family(program) == left_out], orders)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tune", "check"])
    parser.add_argument("--orders", type=int, default=6)
    options = parser.parse_args()
    programs = development_set()
    if options.what == "tune":
        tune(programs).to_csv(SHIPPED)
        rows = scores(programs, options.orders)
        print("These errors are on the programs that tuned the priors. Quote those of `check`.")
    else:
        families = sorted(set(map(family, programs)))
        with ProcessPoolExecutor() as pool:
            rows = pd.concat(pool.map(partial(unseen_scores, options.orders), families))
    figures = rows.pivot_table(index="program", columns="runs")
    figures.loc["mean"] = figures.mean()
    print(figures.to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    with one_thread():
        main()
