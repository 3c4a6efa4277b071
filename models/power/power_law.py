"""One physical form of a GPU's power, fitted by non-negative least squares.

With c and m the core and memory clocks as shares of the highest, u the utilisations there,
and v the squared core voltage at c:

    power = static(c, m, v) + (pace(c, m, u) * (v * core_weights + memory_weights) . u^a)^b

`pace` is how fast the work then runs. It follows the core clock for an application that
computes and the memory clock for one that waits for memory, with a rounded roofline between.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize

from warpsweep.models.domain import Floats

STATIC_TERMS = 7
VOLTAGE_PIECES = 6
ROOFLINE_SHARPNESS = 3
MOST_STEPS = 40


@dataclass(frozen=True)
class Form:
    counter_exponent: float = 1.0  # a
    activity_exponent: float = 1.0  # b
    shrinkage: float = 0.03  # of the weights, against a squared relative error per application
    roofline: bool = True  # otherwise each domain's activity follows its own clock


class Points:
    """Rows of clocks and utilisations, each as a share of the highest in the training data."""

    def __init__(self, shares: Floats, lowest_core: float, form: Form) -> None:
        self.form = form
        self.core, self.memory, self.use = shares[:, 0], shares[:, 1], shares[:, 2:]
        self.load = self.use**form.counter_exponent
        # How far each piece of the voltage curve lies above the clock; the last has no end.
        width = (1 - lowest_core) / VOLTAGE_PIECES
        ends = lowest_core + width * np.arange(1, VOLTAGE_PIECES + 1)
        floor = np.r_[np.zeros(VOLTAGE_PIECES - 1), -np.inf]
        self.below = np.clip(ends - self.core[:, None], floor, width)

    def power(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each row's power, and its derivative by each weight."""
        c, m, sharp = self.core, self.memory, ROOFLINE_SHARPNESS
        sizes = [STATIC_TERMS, VOLTAGE_PIECES, *[self.use.shape[1]] * 2]
        static, slopes, in_core, in_memory, _ = np.split(weights, np.cumsum(sizes))
        v = np.exp(-self.below @ slopes)
        bound, pace = self._memory_bound(weights), self.pace(weights)
        memory_pace = pace if self.form.roofline else m
        core_part = pace * v * (self.load @ in_core)
        activity = core_part + memory_pace * (self.load @ in_memory) + 1e-6
        dynamic = activity**self.form.activity_exponent
        gain = self.form.activity_exponent * dynamic / activity
        terms = np.c_[np.ones_like(c), v, v * c, c, np.sqrt(m), m, m**2]
        gap = (pace / c) ** sharp - (pace / m) ** sharp
        by_bound = gain * activity * gap * bound ** (sharp - 1) * (1 - bound)
        derivatives = [
            terms,
            -self.below * (v * (static[1] + static[2] * c) + gain * core_part)[:, None],
            self.load * (gain * pace * v)[:, None],
            self.load * (gain * memory_pace)[:, None],
            self.use * by_bound[:, None],
        ]
        return terms @ static + dynamic, np.hstack(derivatives)

    def pace(self, weights: Floats) -> Floats:
        sharp = ROOFLINE_SHARPNESS
        share = self._memory_bound(weights) ** sharp
        return ((1 - share) * self.core**-sharp + share * self.memory**-sharp) ** (-1 / sharp)

    def _memory_bound(self, weights: Floats) -> Floats:
        waiting = weights[len(weights) - self.use.shape[1] :]
        return np.asarray(1 - np.exp(-self.use @ waiting * self.form.roofline))


class Fit:
    """Gauss-Newton steps on the normal equations, from which a group is cheaply taken out."""

    def __init__(self, points: Points, watts: Floats, applications: int) -> None:
        self._points, self._watts = points, watts
        self._scale = np.sqrt(applications / len(watts)) / watts
        count, shrinkage = points.use.shape[1], points.form.shrinkage
        sizes = [STATIC_TERMS, VOLTAGE_PIECES, 2 * count, count]
        self._penalty = np.repeat([1e-5, 1e-4, shrinkage, 1e-3], sizes)
        weights = np.repeat([0.1, 0.5, 0.3 / max(count, 1), 1 / max(count, 1)], sizes)
        loss = self._linearise(weights)
        for _ in range(MOST_STEPS):
            before = loss
            step = self._solve(self._gram, self._moment) - weights
            for share in 0.5 ** np.arange(12):
                if (loss := self._linearise(weights + share * step)) <= before:
                    break
            weights = weights + share * step
            if before - loss < 1e-3 * before:
                break
        self.weights = weights

    def held_out(self, groups: list[NDArray[np.intp]]) -> Floats:
        """Each group's power after one more step without it: nearly a fit that never saw it."""
        predicted = np.empty_like(self._watts)
        for rows in groups:
            design = self._design[rows]
            gram, moment = design.T @ design, design.T @ self._aim[rows]
            weights = self._solve(self._gram - gram, self._moment - moment)
            predicted[rows] = (design @ weights - self._aim[rows]) / self._scale[rows]
        return predicted + self._watts

    def _linearise(self, weights: Floats) -> float:
        power, derivatives = self._points.power(weights)
        errors = (power - self._watts) * self._scale
        self._design = derivatives * self._scale[:, None]
        self._aim = self._design @ weights - errors
        self._gram, self._moment = self._design.T @ self._design, self._design.T @ self._aim
        return float(errors @ errors + self._penalty @ weights**2)

    def _solve(self, gram: Floats, moment: Floats) -> Floats:
        root = np.linalg.cholesky(gram + np.diag(self._penalty))
        aim = linalg.solve_triangular(root, moment, lower=True, check_finite=False)
        return np.asarray(optimize.nnls(root.T, aim, maxiter=50 * len(aim))[0])
