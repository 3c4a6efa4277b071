"""Even samples of the feasible space. They never depend on which rows trained the model."""

import numpy as np
from scipy.stats import qmc

from warpsweep.models.domain import Domain, Floats
from warpsweep.models.errors import ModelInputError

MOST_DRAWS = 2**20
REDRAWS = 8


def feasible_pairs(domain: Domain, count: int, seed: int) -> tuple[Floats, Floats]:
    """Up to `count` feasible points of the unit cube, and an independent point for each."""
    width = len(domain.factors)
    sobol = qmc.Sobol(2 * width, rng=seed)
    kept = np.empty((0, 2 * width))
    while len(kept) < count and sobol.num_generated < MOST_DRAWS:
        # A Sobol sequence is balanced at powers of two.
        points = sobol.random(sobol.num_generated or 1 << (count - 1).bit_length())
        kept = np.vstack([kept, points[domain.admits(domain.at(points[:, :width]))]])
    if not len(kept):
        raise ModelInputError(
            f"none of {sobol.num_generated} sampled designs is feasible; loosen the constraints "
            "or narrow the parameters to values that can meet them"
        )
    return kept[:count, :width], kept[:count, width:]


def feasible_moves(domain: Domain, base: Floats, other: Floats, seed: int) -> Floats:
    """`other`, redrawn wherever taking that one coordinate from it makes `base` infeasible."""
    if domain.feasible is None:
        return other
    random = np.random.default_rng(seed)
    moves = other.copy()
    rows, columns = np.indices(base.shape).reshape(2, -1)
    for _ in range(REDRAWS):
        moved = base[rows]
        moved[np.arange(len(rows)), columns] = moves[rows, columns]
        refused = ~domain.admits(domain.at(moved))
        rows, columns = rows[refused], columns[refused]
        if not len(rows):
            break
        moves[rows, columns] = random.random(len(rows))
    moves[rows, columns] = base[rows, columns]
    return moves
