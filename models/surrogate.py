"""A fitted model of one target, and its stored form: JSON and plain arrays, with no pickles."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from warpsweep.models.bottleneck.model import Bottlenecks
from warpsweep.models.bottleneck.priors import ProgramPrior
from warpsweep.models.domain import Domain, Factor, Floats, ModelInputError
from warpsweep.models.encoding import FRACTION, Column, Encoding
from warpsweep.models.learners.base import arrays_of, assembled
from warpsweep.models.learners.blend import BOTTLENECK, REGRESSORS, USING_SHORT_RUNS, Blend

UNLIKELY = 0.01

# Raise this, and keep reading the older ones, when stored numbers change their meaning.
# Format 2 added the columns' knots, and format 3 the bottleneck learner, short runs and charges.
# Format 4 added the cliffs of the caches, and format 5 their bends and what spills into L2.
FORMAT = 5


@dataclass(frozen=True)
class ShortRunEffect:
    count: int
    # The share of the blend that uses them.
    weight: float
    # Cross-validated on whole runs: the best learner that uses them, and a Gaussian process alone.
    error_with_pct: float | None
    error_without_pct: float | None
    # The standard deviation of a short run against a whole one, once their mean ratio is removed:
    # measured where designs have both, or else the bottleneck learner's estimate.
    departure_pct: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate:
    """Made by `fit` or `load`."""

    target: str
    rows: int
    settings: dict[str, Any]
    cv_error_pct: float | None
    # Each parameter's categories in the training rows, or its least and greatest value.
    sampled: dict[str, list[Any]]
    # Half the 90% interval, in the model's spreads.
    reach: float
    encoding: Encoding
    model: Blend
    # The same model fitted without one fold each; their disagreement is its uncertainty.
    replicas: tuple[Blend, ...]

    @property
    def learner(self) -> str:
        """The learner's name, or `gp+xgboost` for a blend."""
        return "+".join(self.model.weights)

    @property
    def domain(self) -> Domain:
        return self.encoding.domain

    @cached_property
    def explored(self) -> Domain:
        """The feasible space, less the outer levels and categories that the rows plainly avoid.

        Runs there failed or were never allowed, and a ranking must not rest on guesses at them.
        """
        avoided = {}
        for factor in (factor for factor in self.domain.factors if not factor.continuous):
            levels = pd.Series(factor.grid())
            outside = levels[~self._within(factor, levels)]
            # The chance that uniform rows would miss them by luck.
            if (1 - len(outside) / len(levels)) ** self.rows < UNLIKELY:
                avoided[factor.name] = outside.to_numpy()

        def feasible(designs: pd.DataFrame) -> NDArray[np.bool_]:
            admitted = self.domain.admits(designs)
            for name, values in avoided.items():
                admitted &= ~designs[name].isin(values).to_numpy()
            return admitted

        factors = tuple(
            # With one value left, rejecting the others would waste most draws.
            replace(f, levels=(self.sampled[f.name][0],))
            if f.name in avoided and len(set(self.sampled[f.name])) == 1
            else f
            for f in self.domain.factors
        )
        return replace(self.domain, factors=factors, feasible=feasible) if avoided else self.domain

    def _within(self, factor: Factor, values: "pd.Series[Any]") -> NDArray[np.bool_]:
        seen = self.sampled[factor.name]
        if factor.categorical:
            return values.isin(seen).to_numpy()
        numbers = values.to_numpy()
        return np.asarray((seen[0] <= numbers) & (numbers <= seen[1]))

    def unsampled(self, designs: pd.DataFrame) -> list[tuple[str, Any]]:
        """Each parameter and value in these designs that has no training runs on both sides."""
        beyond = (designs[f.name][~self._within(f, designs[f.name])] for f in self.domain.factors)
        return [(str(values.name), value) for values in beyond for value in values.tolist()]

    def __repr__(self) -> str:
        return f"<Surrogate of {self.target}: {self.learner} on {self.rows} rows>"

    def mean(self, designs: pd.DataFrame) -> Floats:
        """Predictions alone, for searches: unchecked, and faster than `predict`."""
        designs = self.domain.canonical(designs)
        return self.encoding.measured(designs, self.model.predict(self.encoding.inputs(designs)))

    def covariance(self, designs: pd.DataFrame, fractions: Floats) -> tuple[Floats, Floats] | None:
        """For a sampler: the prior covariance of runs of these lengths, and each one's noise.

        Both are of the target's logarithm. None unless the bottleneck learner is in the blend.
        """
        member = self.model.members.get(BOTTLENECK)
        if not isinstance(member, Bottlenecks):
            return None
        x = self.encoding.inputs(self.domain.read(designs))
        covariance, noise = member.covariance(x, np.asarray(fractions, dtype=float))
        return covariance + member.doubt(x), noise

    @property
    def profile(self) -> ProgramPrior | None:
        """What the bottleneck learner found of this program, as a prior for other programs."""
        member, machine = self.model.members.get(BOTTLENECK), self.domain.machine
        if not (machine and isinstance(member, Bottlenecks)):
            return None
        return member.profile(sorted({grid.kernel for grid in machine.grids}))

    @property
    def short_runs(self) -> ShortRunEffect | None:
        """How far the short runs helped, if there were any."""
        if "short_runs" not in self.settings:
            return None
        errors = self.settings.get("cv_error_pct", {})
        is_used = any(column.source == FRACTION for column in self.encoding.columns)
        users = USING_SHORT_RUNS if is_used else ()
        member = self.model.members.get(BOTTLENECK)
        departure_pct = self.settings["departure_pct"]
        if departure_pct is None and isinstance(member, Bottlenecks):
            departure_pct = member.departure_pct()
        return ShortRunEffect(
            count=self.settings["short_runs"],
            weight=sum(self.model.weights.get(name, 0.0) for name in users),
            error_with_pct=min((errors[n] for n in users if n in errors), default=None),
            error_without_pct=errors.get("gp"),
            departure_pct=departure_pct,
        )

    def predict(self, designs: pd.DataFrame, *, intervals: bool = True) -> pd.DataFrame:
        """`predicted`, its 90% interval `low` to `high`, `feasible` and `in_range`, row by row."""
        checked = self.domain.read(designs)
        x = self.encoding.inputs(checked)
        centre = self.model.predict(x)
        margin = self.reach * self.model.spread(x) if intervals else np.nan
        within = [self._within(factor, checked[factor.name]) for factor in self.domain.factors]
        answer = {
            "predicted": self.encoding.measured(checked, centre),
            "low": self.encoding.measured(checked, centre - margin),
            "high": self.encoding.measured(checked, centre + margin),
            "feasible": self.domain.admits(checked),
            "in_range": np.all(within, axis=0),
        }
        return pd.DataFrame(answer, index=designs.index)


def dump(surrogate: Surrogate) -> bytes:
    encoding = surrogate.encoding
    header = {
        "format": FORMAT,
        "declared": _declaration(surrogate.domain, encoding.structured),
        "surrogate": _fields(surrogate, but=("encoding", "model", "replicas")),
        "encoding": _fields(encoding, but=("domain", "columns")),
        "columns": [asdict(column) for column in encoding.columns],
        "weights": surrogate.model.weights,
        "replicas": len(surrogate.replicas),
    }
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)}
    for index, blend in enumerate((surrogate.model, *surrogate.replicas)):
        for learner, member in blend.members.items():
            arrays |= arrays_of(member, f"{index}/{learner}/")
    payload = io.BytesIO()
    np.savez_compressed(payload, **arrays)
    return payload.getvalue()


def load(payload: bytes, domain: Domain) -> Surrogate:
    """The surrogate that `dump` wrote. A domain holds code, so the caller supplies it."""
    try:
        with np.load(io.BytesIO(payload), allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays["header"].tobytes())
    except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise ModelInputError(
            f"these {len(payload)} bytes are damaged or not a stored model; train it with --force"
        ) from error
    if header["format"] > FORMAT:
        raise ModelInputError(
            f"the model is in format {header['format']}, and this release reads up to {FORMAT}; "
            "upgrade warpsweep, or train it with --force"
        )
    for part, now in _declaration(domain, header["encoding"]["structured"]).items():
        if header["declared"][part] != now:
            raise ModelInputError(
                f"the model was fitted with {part} {header['declared'][part]}, but the space now "
                f"has {now}; train it again"
            )
    columns = tuple(Column(**column) for column in header["columns"])
    weights, blends = header["weights"], []
    for index in range(1 + header["replicas"]):
        members = {n: assembled(REGRESSORS[n], arrays, f"{index}/{n}/") for n in weights}
        blends.append(Blend(members, weights))
    encoding = Encoding(domain, columns, **header["encoding"])
    return Surrogate(
        **header["surrogate"], encoding=encoding, model=blends[0], replicas=tuple(blends[1:])
    )


def _fields(of: Surrogate | Encoding, but: tuple[str, ...]) -> dict[str, Any]:
    return {each.name: getattr(of, each.name) for each in fields(of) if each.name not in but}


def _declaration(domain: Domain, structured: bool) -> dict[str, Any]:
    """The parts of a domain that a model's numbers depend on. Levels may change freely."""
    scaling = domain.scaling if structured else None
    return {
        "numeric parameters": sorted(f.name for f in domain.factors if not f.categorical),
        "categorical parameters": sorted(f.name for f in domain.factors if f.categorical),
        "derived features": sorted(feature.name for feature in domain.derived if structured),
        "scaling": [*scaling.parameters, float(scaling.exponent)] if scaling else None,
    }
