"""A campaign's designs and runs, charged at its own prices or at the shipped ones of its GPU."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from warpsweep.campaign.prices.price_list import (
    FEATURES,
    MEMORIES,
    UNITS,
    Aspect,
    Floats,
    Points,
    PriceList,
    PricingSpec,
    shipped,
)
from warpsweep.campaign.space.expressions import Columns
from warpsweep.campaign.space.presets import CLOCKS, KNOBS
from warpsweep.campaign.space.space import CONFIG, Space, applied_numbers, deciding, is_number_of
from warpsweep.common.errors import InputError
from warpsweep.common.hashing import content_hash
from warpsweep.common.units import Design
from warpsweep.workers.metrics import AREA, TOTAL_POWER, derive

EXTRAPOLATED = "price_extrapolated"
CONSTANT = "power_const_w"
TOTALS = (AREA, TOTAL_POWER, "total_energy_j", "total_edp")
POWER_PARTS = (*UNITS, "dram", "constant", "idle")
AREA_OF = {unit: f"area_{unit.lower()}_mm2" for unit in UNITS}
POWER_OF = {part: f"total_power_{part.lower()}_w" for part in POWER_PARTS}
# These follow from a design alone, and the others from its run.
DESIGN_METRICS = (AREA, *AREA_OF.values(), EXTRAPOLATED)
RUN_METRICS = (*TOTALS[1:], "leakage_w", *POWER_OF.values())

AREA_DECIMALS = 7
# Raise these with any change to the formulas, so that stored estimates are worked out anew.
FORMULAS_VERSION, CALIBRATED_VERSION = 1, 2

_CHARGED = (*MEMORIES, *FEATURES, *CLOCKS, "cores", "channels", "L2_slices")
# A calibrated power model is trusted for the base config's own values of these.
_OF_THE_CHIP = (*CLOCKS, "cores", "channels")
_CLOCK_OF = {"L2": "L2frq", "noc": "infrq", "mc": "dmfrq", "dram": "dmfrq"}
# By default, a clock that is 10% faster needs 4% more voltage.
DEFAULT_SLOPE = 0.4
_UNLIMITED_QUEUE = 1024  # the entries that a queue of size 0, which has no limit, is charged for

Knobs = dict[str, Floats]

# A table of named parameters that names no other GPU is of the one that the presets are for.
USUAL_GPU = "GTX480"
# The share of what a campaign holds still that must be as in a GPU, for that GPU's prices to apply.
LEAST_AGREEMENT = 2 / 3
# Only a whole config gives this many. A table is told by its cores alone.
FEWEST_TELLING = 18


@dataclass(frozen=True, eq=False)
class Pricing:
    """Every method takes columns by name, such as a DataFrame or one design, and gives arrays."""

    prices: PriceList
    space: Space
    fixed: Mapping[str, float]  # each named parameter where the space does not set it
    voltage: dict[str, Points]
    is_assumed: bool = False  # the prices are shipped ones, and not those of this simulator

    metrics = (*DESIGN_METRICS, *RUN_METRICS)

    @cached_property
    def digest(self) -> str:
        """It changes whenever an estimate could."""
        configs = {name: config.to_json() for name, config in self.space.configs.items()}
        version = CALIBRATED_VERSION if self.prices.is_calibrated else FORMULAS_VERSION
        prices = self.prices.to_json()
        return content_hash([version, prices, dict(self.fixed), self.voltage, configs])

    @cached_property
    def parameters(self) -> list[str]:
        """Those that the estimates depend on."""
        return deciding(self.space, self.fixed)

    @property
    def inputs(self) -> list[str]:
        """The metrics of a run that its estimates are worked out from."""
        return ["power_w", "time_s", *self.prices.components]

    def free(self, is_live: bool) -> list[str]:
        """What varies and costs nothing. Any other name in a live campaign sizes a benchmark."""
        configs = self.space.configs.values()
        varied = (p for p in self.space if p.varies and not (p.name == CONFIG and configs))
        unpriced = (parameter for parameter in varied if not self._is_priced(parameter.name))
        names = [p.name for p in unpriced if p.option or p.name in (*KNOBS, "build") or not is_live]
        for config in configs:
            names += [p.name for p in config.parameters if p.option or not self._is_charged(p.name)]
            names += [*config.options, *["build"] * bool(config.build)]
        for part, clock in (("noc", "infrq"), ("L2", "L2frq")):
            swept = self.space.parameters[clock].values if self._is_priced(clock) else ()
            named = [c.values.get(clock, self.fixed[clock]) for c in configs]
            volts = self._voltage(part, {clock: np.unique(np.array([*swept, *named], dtype=float))})
            names += [clock] * bool((np.diff(volts) == 0).any())
        return list(dict.fromkeys(names))

    def area(self, designs: Columns) -> Floats:
        return self.of_designs(designs)[AREA]

    def of_designs(self, designs: Columns) -> dict[str, Floats]:
        """The DESIGN_METRICS, which need no run."""
        knobs = self._knobs(designs)
        found = {AREA_OF[unit]: self._amount(unit, "area", knobs) for unit in UNITS}
        # Rounded, so that a design has the same area alone as in a batch, and equals its own.
        total = np.round(sum(found.values()), AREA_DECIMALS)
        is_beyond = np.any(list(self._beyond(knobs).values()), axis=0)
        return {AREA: total, **found, EXTRAPOLATED: is_beyond + 0 * total}

    def leakage(self, designs: Columns) -> dict[str, Floats]:
        """McPAT's leakage of each unit in watts, at the voltage of the design's clocks."""
        knobs = self._knobs(designs)
        return {u: self._amount(u, "leakage", knobs) * self._voltage(u, knobs) for u in UNITS}

    def notes(self, designs: Columns) -> list[str]:
        """Where the estimates for these designs come from."""
        prices = self.prices
        whose = "the shipped prices of the" if self.is_assumed else "the prices of"
        notes = [
            "area and total power are estimates by McPAT and CACTI at "
            f"{prices.technology_nm:g} nm, from {whose} {prices.name}"
        ]
        if prices.is_calibrated:
            notes[0] += "; total power is the simulator's own, plus what a design's changes cost"
        if beyond := self.extrapolated(designs):
            notes.append(f"the price of {', '.join(beyond)} is extrapolated beyond what CACTI gave")
        return notes

    def extrapolated(self, designs: Columns) -> list[str]:
        """The memories that one of these designs has at a size that was not measured."""
        return [name for name, beyond in self._beyond(self._knobs(designs)).items() if beyond.any()]

    def estimates(self, runs: Columns) -> dict[str, Floats]:
        """All `metrics`, from parameters and `inputs`. A run with no power has NaN for its watts.

        Dynamic and constant power go with the square of the voltage, and the rest with the voltage.
        """
        knobs = self._knobs(runs)
        watts = self._activity(runs, self._ratio("mwc", knobs))
        voltage = {part: self._voltage(part, knobs) for part in POWER_PARTS}
        # A controller spends power even when idle, in step with its clock.
        idle_mc = sum(c.fixed_w for c in self.prices.components.values() if c.unit == "mc")
        reference = {name: np.asarray(value) for name, value in self._reference.items()}
        growth = knobs["channels"] / reference["channels"] * knobs["dmfrq"] / reference["dmfrq"]
        watts["mc"] = np.maximum(watts["mc"] - idle_mc, 0) + idle_mc * growth
        # A calibrated model's static power is the leakage, and McPAT only shares it out.
        calibration = watts["static"] / sum(self._amount(u, "leakage", reference) for u in UNITS)
        calibration = calibration if self.prices.is_calibrated else np.maximum(calibration, 1)
        leakage = {unit: own * calibration for unit, own in self.leakage(runs).items()}
        parts = {
            name: watts[part] * self._factor(part, "energy", knobs) * voltage[part] ** 2
            + leakage.get(part, 0)
            for part, name in POWER_OF.items()
        }
        parts[POWER_OF["idle"]] = watts["idle"] * voltage["idle"]
        if self.prices.is_calibrated:  # An idle core's power is leakage too, and follows its sizes.
            resized = knobs | {"cores": reference["cores"]}
            own, usual = (
                sum(self._amount(u, "leakage", k) for u in UNITS if u not in self.prices.counts)
                for k in (resized, reference)
            )
            parts[POWER_OF["idle"]] = parts[POWER_OF["idle"]] * own / usual
        found = self.of_designs(runs) | parts | {"leakage_w": sum(leakage.values())}
        found |= {TOTAL_POWER: sum(parts.values()), "time_s": _column(runs, "time_s")}
        derive(found, *TOTALS[2:])
        shape = np.broadcast_shapes(*map(np.shape, found.values()))
        return {name: np.broadcast_to(found[name], shape) for name in self.metrics}

    def total_power(self, designs: Columns, power_w: Floats, like: Columns | None = None) -> Floats:
        """Charge a predicted `power_w`. It is split as in the run `like`, or else as is typical."""
        fixed_w = {name: component.fixed_w for name, component in self.prices.components.items()}
        fixed, run = sum(fixed_w.values()), {} if like is None else like
        activity = (power_w - fixed) / (_column(run, "power_w") - fixed)
        watts = {n: own + (_column(run, n) - own) * activity for n, own in fixed_w.items()}
        return self.estimates({**dict(designs.items()), **watts, "power_w": power_w})[TOTAL_POWER]

    def _is_priced(self, name: str) -> bool:
        return self._is_charged(name) and is_number_of(self.space, name, self.fixed)

    def _is_charged(self, name: str) -> bool:
        return name in _CHARGED and name not in self.prices.lacking

    @cached_property
    def _reference(self) -> dict[str, float]:
        """The design whose power the power model gives with no correction."""
        own = _OF_THE_CHIP if self.prices.is_calibrated else ()
        return self.prices.stock | {name: self.fixed[name] for name in own}

    def _knobs(self, designs: Columns) -> Knobs:
        return applied_numbers(self.space, self.fixed, designs)

    def _voltage(self, part: str, knobs: Knobs) -> Floats:
        """As a ratio to the stock clock's. A domain with no curve follows the core's."""
        clock = _CLOCK_OF.get(part, "cfrq")
        speed = knobs[clock] / self._reference[clock]
        if (owner := clock if clock in self.voltage else "cfrq") not in self.voltage:
            return 1 + DEFAULT_SLOPE * (speed - 1)
        curve, stock = self.voltage[owner], np.asarray(self._reference[owner])
        return _volts(curve, speed * stock) / _volts(curve, stock)

    def _ratio(self, name: str, knobs: Knobs) -> Floats:
        own, stock = knobs[name], self.prices.stock[name]
        if name in ("dmq", "dmrq"):
            own, stock = np.where(own == 0, _UNLIMITED_QUEUE, own), stock or _UNLIMITED_QUEUE
        return own / stock

    def _factor(self, unit: str, aspect: Aspect, knobs: Knobs) -> Floats:
        """One instance's cost, as a ratio to that in the stock chip."""
        factor = np.ones_like(knobs["cores"])
        if (curve := self.prices.curves.get(unit)) and self._is_charged(unit):
            factor = curve.at(aspect, self._ratio(unit, knobs))
        for name, slope in self.prices.features.items():
            if FEATURES[name] == unit:
                factor = factor * (1 + getattr(slope, aspect) * (self._ratio(name, knobs) - 1))
        return factor

    def _amount(self, unit: str, aspect: Aspect, knobs: Knobs) -> Floats:
        """The area or the leakage of all instances of a unit."""
        stock, counts = self.prices.stock, self.prices.counts
        slices = self._ratio("channels", knobs) * self._ratio("L2_slices", knobs)
        if unit == "noc":  # It has a port for each core and each slice.
            stock_slices = stock["channels"] * stock["L2_slices"]
            ports = (knobs["cores"] + slices * stock_slices) / (stock["cores"] + stock_slices)
            count = counts[unit] * ports
        elif unit in counts:
            count = counts[unit] * (slices if unit == "L2" else self._ratio("channels", knobs))
        else:
            count = knobs["cores"] + self.prices.spare_cores
        each = 0 if unit in self.prices.lacking else getattr(self.prices.costs[unit], aspect)
        return np.asarray(count * each * self._factor(unit, aspect, knobs))

    def _beyond(self, knobs: Knobs) -> dict[str, Any]:
        curves = {name: c for name, c in self.prices.curves.items() if self._is_charged(name)}
        return {name: curve.is_beyond(self._ratio(name, knobs)) for name, curve in curves.items()}

    def _activity(self, runs: Columns, warp_ratio: Floats) -> dict[str, Floats]:
        """The simulator's watts by part, as the power file meant them.

        A run that has only its total is split as is typical of runs under these prices. Only
        its constant power can show that it is of an older release.
        """
        total, components = _column(runs, "power_w"), self.prices.components
        stored = {name: _column(runs, name) for name in components}
        fixed = {name: np.asarray(c.fixed_w) for name, c in components.items()}
        constant = stored.pop(CONSTANT, np.asarray(np.nan))
        is_split = ~np.isnan(np.broadcast_arrays(*stored.values())).all(axis=0)
        is_older = ~is_split & (constant > fixed.get(CONSTANT, np.inf))
        fixed[CONSTANT] = np.where(is_older, constant, fixed.get(CONSTANT, 0))
        stored[CONSTANT], variable = constant, np.maximum(total - sum(fixed.values()), 0)
        watts = {
            name: np.where(is_split, stored[name], fixed[name] + c.typical_share * variable)
            for name, c in components.items()
        }
        # A report that lacks some of these is of an older release, which reads the whole file.
        is_corrected = ~np.isnan(sum(watts[n] for n, c in components.items() if c.correction != 1))
        parts = dict.fromkeys((*POWER_PARTS, "static"), 0 * total)
        rest = total
        for name, component in components.items():
            own = np.nan_to_num(watts[name])
            factor = np.where(is_corrected & ~is_older, component.correction, 1)
            factor = factor * (1 + component.warp_slope * (warp_ratio - 1))
            parts[component.unit], rest = parts[component.unit] + own * factor, rest - own
        return parts | {"core": np.maximum(parts["core"] + rest, 0)}


def _volts(points: Points, mhz: Floats) -> Floats:
    """Below the first point the voltage stays. Above the last, it rises as in the last segment."""
    xs, ys = np.array(points).T
    slope = (ys[-1] - ys[-2]) / (xs[-1] - xs[-2])
    return np.asarray(np.interp(mhz, xs, ys) + slope * np.maximum(mhz - xs[-1], 0))


def _column(runs: Columns, name: str) -> Floats:
    return np.asarray(runs.get(name, np.nan), dtype=float)


def pricing_of(
    space: Space,
    base: Design,
    is_gpu: bool,
    own_prices: Mapping[str, Any] | None,
    voltage: Mapping[str, Any],
) -> Pricing | None:
    prices = PriceList.model_validate(own_prices) if own_prices else None
    prices = prices or (_resembled(space, base) if is_gpu else None)
    if prices is None:
        return None
    held = {name: v for name, v in base.items() if v != prices.stated.get(name)}
    if prices.is_calibrated and not base:  # An import's base is what all its runs share.
        held = {p.name: p.values[0] for p in space if p.name in _OF_THE_CHIP and not p.varies}
    numbers = {name: float(value) for name, value in held.items() if not isinstance(value, str)}
    fixed = {name: numbers.get(name, stock) for name, stock in prices.stock.items()}
    # Imported logs give what the config states, as a parameter that never varies.
    echoed = [p for p in space if not base and p.values == (prices.stated.get(p.name),)]
    if echoed:
        space = Space([parameter for parameter in space if parameter not in echoed])
    return Pricing(prices, space, fixed, PricingSpec(voltage=dict(voltage)).voltage, not own_prices)


def no_prices_error(campaign: str) -> InputError:
    return InputError(
        f"{campaign} has no prices, and so no area or total power; measure them with `warpsweep "
        f"price {campaign} --measure`, or choose them with --like {' or --like '.join(shipped())}"
    )


def _resembled(space: Space, base: Design) -> PriceList | None:
    held = base or {p.name: p.values[0] for p in space if not (p.varies or p.option)}

    def agreement(prices: PriceList) -> list[bool]:
        shared = (name for name in held if name in prices.stock)
        return [held[name] in (prices.stock[name], prices.stated.get(name)) for name in shared]

    best = max(shipped().values(), key=lambda prices: sum(agreement(prices)))
    if not (base or any(parameter.name in best.stock for parameter in space)):
        return None
    if len(votes := agreement(best)) < FEWEST_TELLING:
        cores = space.parameters["cores"].values if "cores" in space.parameters else ()
        most = held.get("cores", cores[-1] if cores else None)
        if not isinstance(most, int | float):
            return shipped()[USUAL_GPU]
        return min(shipped().values(), key=lambda prices: abs(prices.stock["cores"] - most))
    return best if sum(votes) >= LEAST_AGREEMENT * len(votes) else None
