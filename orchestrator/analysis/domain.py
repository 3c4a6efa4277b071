"""Turns what a campaign knows of its space into the structure that a model is given."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warpsweep.campaign.facts import Facts
from warpsweep.models import Derived, Domain, Factor, Scaling
from warpsweep.space.occupancy import Core, Needs
from warpsweep.space.units import Design

_LIMITS = ("blocks", "threads", "registers", "shared_bytes")


def domain_of(facts: Facts, needs: Sequence[Needs], target: str) -> Domain:
    varied = [parameter for parameter in facts.space if parameter.varies]
    held = {p.name: p.values[0] for p in facts.space if not p.varies}
    names = {parameter.name for parameter in varied}

    def feasible(designs: pd.DataFrame) -> NDArray[np.bool_]:
        whole = designs.assign(**held) if held else designs
        allowed = facts.space.allows(whole, len(designs))
        return allowed & facts.core.holds(whole, needs) if facts.core else allowed

    derived = [*_declared(facts), *(_occupancy(facts.core, needs) if facts.core else [])]
    scaling = facts.scaling_of(target)
    return Domain(
        factors=tuple(Factor(p.name, p.values) for p in varied),  # type: ignore[arg-type]
        derived=tuple(
            _over(feature, names, held) for feature in derived if names & {*feature.inputs}
        ),
        scaling=Scaling(tuple(scaling[0]), scaling[1])
        if scaling and {*scaling[0]} <= names
        else None,
        feasible=feasible,
    )


def _over(feature: Derived, varied: set[str], held: Design) -> Derived:
    """A feature as a function of the parameters that vary."""
    return Derived(
        feature.name,
        lambda designs: feature.compute(designs.assign(**held) if held else designs),
        tuple(name for name in feature.inputs if name in varied),
        tuple(name for name in feature.replaces if name in varied),
    )


def _declared(facts: Facts) -> list[Derived]:
    features = []
    for name, declared in facts.derived.items():
        expression = facts.space.expression(declared["expression"])
        features.append(
            Derived(name, expression, tuple(expression.names), tuple(declared["replaces"]))
        )
    return features


def _occupancy(core: Core, needs: Sequence[Needs]) -> list[Derived]:
    limits = tuple(core.parameters(*_LIMITS))

    def resident(kernel: Needs, designs: pd.DataFrame) -> NDArray[np.float64]:
        share = np.ceil(kernel["blocks"] / core.amount("cores", designs))
        return np.clip(core.blocks(designs, kernel), 1, share)

    inputs = (*limits, *core.parameters("cores"))
    return [
        Derived(f"blocks of kernel {number}", partial(resident, kernel), inputs, limits)
        for number, kernel in enumerate(needs, start=1)
    ]
