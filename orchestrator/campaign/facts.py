"""What is stored of a campaign so that it can be read and modelled with no simulator."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from warpsweep.campaign.prices.estimator import Pricing, pricing_of
from warpsweep.campaign.space.occupancy import Core
from warpsweep.campaign.space.presets import CLOCK_EXPONENTS, CLOCKS, KNOBS
from warpsweep.campaign.space.space import Space
from warpsweep.common.units import Design
from warpsweep.workers.metrics import resting_on

POWER_METRICS = resting_on("power_w")
_SEEN_BY_POWER_MODEL = ("cfrq", "cores", "scheduler")  # A scheduler has nothing to be seen.


@dataclass(frozen=True)
class SideEffect:
    subject: str
    old: str
    new: str
    is_switch: bool = True  # whether it holds for all designs, and not only for some sizes
    configs: Sequence[str] = ()  # none, if it is so in every configuration


class SideEffectNote(str):
    """A plan's note that tells of a side effect, and carries it for `diff` and `list`."""

    effects: tuple[SideEffect, ...]

    @classmethod
    def of(cls, text: str, *effects: SideEffect) -> Self:
        note = cls(text)
        note.effects = effects
        return note


class Objection(str):
    """A note that refuses a new campaign. One that was planned despite it goes on."""


def side_effects(notes: Iterable[str]) -> list[SideEffect]:
    return [each for note in notes if isinstance(note, SideEffectNote) for each in note.effects]


def switched(
    before: Iterable[SideEffect], after: Iterable[SideEffect]
) -> list[tuple[str, str, str]]:
    """Return each setting that two plans switch otherwise, with its value in each of them."""
    then, now = (
        {(e.subject, config): e for e in effects if e.is_switch for config in e.configs or [""]}
        for effects in (before, after)
    )
    found = []
    for (subject, config), effect in (then | now).items():
        old, new = (plan.get((subject, config), plan.get((subject, ""))) for plan in (then, now))
        values = (old.new if old else effect.old, new.new if new else effect.old)
        if values[0] != values[1]:
            found.append((f"{subject} in {config}" if config else subject, *values))
    return found


@dataclass(frozen=True)
class Facts:
    space: Space
    targets: list[str]
    baseline: Design = field(default_factory=dict)
    is_gpu: bool = False  # whether the named parameters have their usual meaning
    core: Core | None = None
    derived: dict[str, dict[str, Any]] = field(default_factory=dict)
    scaling: dict[str, Any] | None = None
    learner: str = "auto"
    report: str | None = None
    notes: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    base: Design = field(default_factory=dict)  # the unchanged simulator's named parameters
    inputs: dict[str, str] = field(default_factory=dict)  # the hash of each file that names a run
    prices: dict[str, Any] | None = None  # a PriceList that was measured or chosen for it
    voltage: dict[str, Any] = field(default_factory=dict)  # the user's curves, by clock
    side_effects: list[SideEffect] = field(default_factory=list)
    sampled: list[str] = field(default_factory=list)  # the traces whose runs are estimates

    def to_json(self) -> dict[str, Any]:
        core = self.core and dict(self.core.resources)
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        effects = [asdict(effect) for effect in self.side_effects]
        return plain | {"space": self.space.to_json(), "core": core, "side_effects": effects}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        core = stored["core"] and Core({name: (p, n) for name, (p, n) in stored["core"].items()})
        effects = [SideEffect(**effect) for effect in stored.get("side_effects", ())]
        typed = {"space": Space.from_json(stored["space"]), "core": core, "side_effects": effects}
        return cls(**{**stored, **typed})

    @cached_property
    def pricing(self) -> Pricing | None:
        """How its designs are charged for area and total power, if that is known."""
        return pricing_of(self.space, self.base, self.is_gpu, self.prices, self.voltage)

    @property
    def reference_design(self) -> Design:
        """The baseline. An import has none, and takes the design that is nearest to its GPU's."""
        stock = self.pricing.prices.stock if self.pricing else {}
        if self.baseline or any(p.varies and p.name not in stock for p in self.space):
            return self.baseline
        return {p.name: p.nearest(stock.get(p.name)) for p in self.space}

    def named(self) -> list[str]:
        """The named GPU parameters that vary."""
        varied = [p.name for p in self.space if p.varies and not p.option]
        return [name for name in varied if name in KNOBS] if self.is_gpu else []

    def scaling_of(self, target: str) -> tuple[list[str], float] | None:
        """Parameters whose common factor k multiplies `target` by k to the given power."""
        if self.scaling and target in self.scaling["exponents"]:
            return self.scaling["parameters"], self.scaling["exponents"][target]
        if target in CLOCK_EXPONENTS and set(CLOCKS) <= set(self.named()):
            return list(CLOCKS), CLOCK_EXPONENTS[target]
        return None

    def sample_caveat(self, benchmarks: Iterable[str]) -> str | None:
        if not (sampled := [name for name in dict.fromkeys(benchmarks) if name in self.sampled]):
            return None
        return (
            f"the runs of {', '.join(sampled)} are estimates from a sample of the launches, so "
            "their own error, cycles_error_pct in `results`, comes on top of a model's"
        )

    def power_caveat(self, metrics: Collection[str] | None = None) -> str | None:
        """What looks free when designs are compared in `metrics`, by default the targets."""
        compared = set(self.targets if metrics is None else metrics)
        if self.pricing and compared & set(Pricing.metrics):
            if not (free := self.pricing.free(is_live=bool(self.base))):
                return None
            return f"area_mm2 and total_power_w charge nothing for {', '.join(free)}"
        unseen = [name for name in self.named() if name not in _SEEN_BY_POWER_MODEL]
        unseen += [p.name for p in self.space if p.varies and p.option and self.is_gpu]
        for config in self.space.configs.values() if self.is_gpu else ():
            unseen += [
                n for n in (*config.values, *config.options) if n not in _SEEN_BY_POWER_MODEL
            ]
        if not unseen or not compared & POWER_METRICS:
            return None
        return (
            f"the simulator's power model never sees {', '.join(dict.fromkeys(unseen))} and "
            "does not scale voltage: these change power_w only through activity, so more of "
            "them looks free"
        ) + (". total_power_w charges for sizes, counts and clocks" if self.pricing else "")
