"""One build's base configuration, made ready for a sweep."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from warpsweep.campaign.facts import Objection, SideEffect, SideEffectNote
from warpsweep.campaign.parameters import at
from warpsweep.campaign.space.space import Space, describe
from warpsweep.common.errors import InputError
from warpsweep.common.text import some
from warpsweep.common.units import Design, Value, to_number
from warpsweep.simulators.gpgpusim import side_effects
from warpsweep.simulators.gpgpusim.config import Cache, Options, Vocabulary, integer, setting
from warpsweep.simulators.gpgpusim.knobs import (
    CACHES,
    CLOCK_OPTION,
    OPTION_OF,
    SideFiles,
    cache_knobs,
    read_knobs,
    write_knobs,
)
from warpsweep.simulators.gpgpusim.section import GpgpusimSection

POWER_SWITCH = "-power_simulation_enabled"
IGNORE_LIMITS = "-gpgpu_ignore_resources_limitation"
MAX_TRIED_COMBINATIONS = 5000
DEFAULT_SHARED_BYTES = "16384"


@dataclass(frozen=True)
class Configuration:
    options: Options
    changed: Options  # those that differ from the base, which the log's echo must confirm
    files: dict[str, str]


class Sweep:
    def __init__(
        self,
        base: Options,
        folders: list[Path],
        vocabulary: Vocabulary,
        spec: GpgpusimSection,
        space: Space,
        power: bool | None,
    ) -> None:
        self.notes: list[str] = []
        self._space, self.vocabulary = space, vocabulary
        with at("simulator.base"):
            self._base = vocabulary.respell(base)
            self._files = SideFiles(folders, self._base)
            read_knobs(self._base)
        self._always = ["-gpgpu_shmem_sizeDefault"] * vocabulary.knows("-gpgpu_shmem_sizeDefault")
        self._power_option = vocabulary.spelling("-accelwattch_xml_file")
        with at("simulator.options"):
            self.fixed = vocabulary.respell({o: setting(v) for o, v in spec.options.items()})
        self.options = self._with_companions(self._base, self.fixed)
        self._stock = dict(self.options)  # as the user asked for it, before any sweep
        self._knobs = [p.name for p in space if not p.option and p.name in OPTION_OF]
        self.raw = self._raw_options()
        self._linear_caches: list[str] = []
        self._lifted_capacity: float | None = None
        self._runs_traces = spec.kind == "accelsim"
        for option in filter(spec.never_reaches, self.fixed):
            self.notes.append(f"{option} has no effect: {spec.never_reaches(option)}")
        self._set_power(power)
        self._lift_overrides()
        self._make_linear(spec.linear_index)
        self._choose_index_functions()
        self._choose_address_mapping()
        self._try_every_value()
        self._note_departures(base)

    @property
    def power(self) -> bool:
        return bool(integer(self.options, POWER_SWITCH, 0))

    @property
    def stock_values(self) -> Design:
        """Each named parameter's unswept value. An adaptive L1D has the size to which it grows."""
        values = read_knobs(self._stock)
        if "L1D" in values:
            values["L1D"] = to_number(side_effects.l1d_capacity(self._stock), None)
        return values

    def overridden(self, written: Iterable[str]) -> dict[str, str]:
        """Return each parameter that replaces what a fixed option says, with that option."""
        spelt = {self.vocabulary.spelling(option): option for option in written}
        before, after = read_knobs(self._base), read_knobs(self._stock)
        moved = {n: OPTION_OF[n] for n in self._knobs if n in before and before[n] != after.get(n)}
        setters = moved | {name: option for option, name in self.raw.items() if option in spelt}
        return {name: spelt[option] for name, option in setters.items() if option in spelt}

    def configure(self, design: Mapping[str, Value]) -> Configuration:
        """Parameters that the design lacks stay as in the base."""
        is_whole = design.keys() >= self._space.parameters.keys()
        given = self._space.applied(design) if is_whole else design
        swept = {option: setting(given[name]) for option, name in self.raw.items() if name in given}
        knobs = {name: given[name] for name in self._knobs if name in given}
        if self._lifted_capacity and "L1D" in design and "L1D" not in knobs:
            knobs["L1D"] = self._lifted_capacity  # It does not apply here, so it keeps its size.
        swept |= write_knobs(self.options | swept, knobs)
        for option in set(self._linear_caches) & swept.keys():
            swept[option] = str(replace(Cache.parse(swept[option]), index="L"))
        options = self._with_companions(self.options, swept)
        options, files = self._files.stage(options, self._power_option)
        changed = {o: v for o, v in options.items() if o in swept or self._base.get(o) != v}
        return Configuration(options, changed, files)

    def check(self, tried: Configuration) -> None:
        if scheduler := tried.changed.get(OPTION_OF["scheduler"]):
            self.vocabulary.require_scheduler(scheduler)
        is_version_4 = self.vocabulary.knows("-gpgpu_l2_rop_latency")
        side_effects.check_limits(tried.options, self._base, 64 if is_version_4 else 48)

    def respellings(self, design: Design) -> Iterator[Configuration]:
        """The same configuration with its clocks written as in the base, and as a sweep does."""
        own = self.configure(design)
        if CLOCK_OPTION in self.options:
            plain, stock = (
                write_knobs(each, {"cfrq": read_knobs(each)["cfrq"]})[CLOCK_OPTION]
                for each in (own.options, self.options)
            )
            texts = {plain, self.options[CLOCK_OPTION]} if plain == stock else {plain}
            for text in texts - {own.options[CLOCK_OPTION]}:
                yield replace(own, options=own.options | {CLOCK_OPTION: text})

    def _with_companions(self, options: Options, changed: Options) -> Options:
        """Change options, and those that take over from them at a launch or for a preference.

        A cache preference's variant that the base lacks falls back on the plain option by itself.
        """
        added = {
            other: text
            for option, text in changed.items()
            for other in side_effects.companions_of(option)
            if other in options or other in self._always
        }
        return options | added | changed

    def _raw_options(self) -> dict[str, str]:
        """Each raw option that is swept, with its parameter."""
        raw: dict[str, str] = {}
        for parameter in self._space:
            with at(f"space.parameters.{parameter.name}"):
                for option in self.vocabulary.respell(dict.fromkeys(parameter.options, "")):
                    rivals = [name for name in self._knobs if OPTION_OF[name] == option]
                    if rival := next(iter(rivals), raw.get(option)):
                        raise InputError(f"{rival} sets {option} too; keep one of the two")
                    raw[option] = parameter.name
        return raw

    def _set_power(self, power: bool | None) -> None:
        option = self._power_option
        if power is not None:
            self.options[POWER_SWITCH] = str(int(power))
        name = f"accelwattch_{'sass' if self._runs_traces else 'ptx'}_sim.xml"
        held = self.options.get(option)
        is_for_traces = "sass" in (held or "") and not (self._runs_traces or option in self.fixed)
        if self.power and (held is None or is_for_traces):
            if not self._files.find(name):
                raise InputError(
                    f"simulator.power: the base config names no power model for these runs and "
                    f"has no {name}; set {option} under [simulator.options], or power = false"
                )
            self.options[option] = name
            if held:
                note = f"{option} is changed from {held}, which is for traces, to {name}"
                self._note(note, option, held, name)

    def _lift_overrides(self) -> None:
        """Switch off what would hide a swept value. The user's own settings are not overruled."""
        targets = [(name, OPTION_OF[name]) for name in self._knobs]
        targets += [(name, option) for option, name in self.raw.items()]
        lifted: dict[str, list[SideEffect]] = {}  # by the parameters that they would hide
        for option, (harmless, subjects) in side_effects.OVERRIDES.items():
            hidden = [n for n, o in targets if side_effects.subjects(n, o) & subjects]
            held = self.options.get(option, harmless)
            if hidden and option in self.raw:
                self.notes.append(f"{hidden[0]} has no effect unless {option} is {harmless}")
            elif hidden and held != harmless:
                if option in self.fixed:
                    raise InputError(
                        f"simulator.options: with {option} {held}, {hidden[0]} would never reach "
                        f"the simulator; set it to {harmless}, or do not sweep {hidden[0]}"
                    )
                self.options[option] = harmless
                effect = SideEffect(option, held, harmless)
                lifted.setdefault(" and ".join(hidden), []).append(effect)
                if option in side_effects.ADAPTIVE and side_effects.is_adaptive(self._stock):
                    self._lifted_capacity = side_effects.l1d_capacity(self._stock)
            elif held != harmless:
                self._check_fixed(option, held, harmless, subjects)
        self.notes += [side_effects.lifted(*each, self._stock) for each in lifted.items()]
        # A named configuration that sets nothing is the base, untouched.
        is_kept = IGNORE_LIMITS in self.fixed or not (self._space.parameters or self.fixed)
        if not is_kept and (ignores := integer(self.options, IGNORE_LIMITS, 0)):
            self.options[IGNORE_LIMITS] = "0"
            self.notes.append(
                f"{IGNORE_LIMITS} is changed from {ignores} to 0 in every run, "
                "or kernels that do not fit would run"
            )

    def _check_fixed(self, option: str, held: str, harmless: str, subjects: set[str]) -> None:
        """Whoever sets what overrides a fixed option has chosen that. The base cannot choose."""
        rivals = (o for o, (_, own) in side_effects.OVERRIDES.items() if own == subjects)
        changes = {o: side_effects.changed_by(o, t, self._base) for o, t in self.fixed.items()}
        for fixed in [o for o in changes if changes[o] & subjects][:1]:
            if option in self.fixed:
                self.notes.append(f"{option} {held} overrides your setting of {fixed}")
            elif self.fixed.keys().isdisjoint(rivals):
                advice = f"set {option} to {harmless} too, or to {held} if you mean to keep it"
                cause = f"simulator.options: the base config's {option} {held} overrides {fixed}"
                self.notes.append(Objection(f"{cause}; {advice}"))

    def _note_departures(self, base: Options) -> None:
        stock, notes = self._stock, self.notes
        # The power model's option is renamed in the simulator's own configs, and is no news.
        if old := [o for o in base if o not in self._base and "wattch" not in o]:
            renamed = ", ".join(f"{o} as {self.vocabulary.spelling(o)}" for o in old)
            notes.append(f"the base config has another release's names; this build takes {renamed}")
        if "L1D_ways" in self._knobs and side_effects.is_adaptive(self.options):
            notes += side_effects.adaptive_ways(stock)
        if side_effects.is_adaptive(self._base) and not self._lifted_capacity:
            switches = [o for o in side_effects.ADAPTIVE if o in self.raw or stock.get(o) == "0"]
            notes += side_effects.switched_off(self._base, switches, {*self.fixed, *self._knobs})
        for name in (name for name in CACHES if name in self._knobs):
            designs = self._combinations(cache_knobs(name)[:2])
            caches = ((d, Cache.parse(write_knobs(stock, d)[CACHES[name]])) for d in designs)
            notes += side_effects.reshaped(name, stock, caches)
        written = {OPTION_OF[name]: name for name in reversed(self._knobs)} | self.raw
        # Where the base lacks it, the build's own default takes over from the base's size.
        defaults = dict.fromkeys(filter(self.vocabulary.lists, self._always), DEFAULT_SHARED_BYTES)
        notes += side_effects.companions(defaults | stock, written)
        notes += side_effects.companions(
            self._base, {o: o for o in self.fixed}, unless=self.fixed.keys() | written.keys()
        )
        # A copy's address is cut to 32 bits, and so warms none of a trace's data.
        if not self._runs_traces:
            is_warm = self.vocabulary.lists(side_effects.WARM_L2)
            notes += side_effects.warm_l2(self.options, self._space, self.fixed, is_warm)
        notes += side_effects.oversized(self._space.parameters[name] for name in self._knobs)
        self._note_network()

    def _note_network(self) -> None:
        before = self._files.network_size(self._base)
        sizes = {
            self._files.network_size(self.configure(design).options): describe(design)
            for design in [{}, *self._combinations(("cores",)), *self._combinations(("channels",))]
        }
        if changed := [f"{k} at {d}" if d else k for k, d in sizes.items() if k and k != before]:
            note = (
                f"the interconnect has a node for each cluster and L2 slice, so its {before} is "
                f"changed to {some(changed)}"
            )
            self._note(note, "the interconnect", before, some(changed), is_switch=False)

    def _note(self, text: str, subject: str, old: object, new: str, is_switch: bool = True) -> None:
        self.notes.append(SideEffectNote.of(text, SideEffect(subject, str(old), new, is_switch)))

    def _note_linear(self, name: str, cache: Cache, why: str) -> None:
        which = f"{name} ({CACHES[name]})"
        note = f"{which} uses the linear set index L in every run, in place of the base's"
        self._note(f"{note} {cache.index}, {why}", f"the set index of {which}", cache.index, "L")

    def _make_linear(self, names: Iterable[str]) -> None:
        """Chosen from the start, the index stays the same whatever sizes are added later."""
        for name in dict.fromkeys(names):
            option = CACHES[name]
            if rival := self.raw.get(option):
                raise InputError(f"simulator.linear_index: {rival} sets {option} too; keep one")
            for each in (option, *side_effects.companions_of(option)):
                if self.options.get(each, "none") == "none":
                    continue
                if (cache := Cache.parse(self.options[each])).index not in (None, "L"):
                    self.options[each] = str(replace(cache, index="L"))
                    if each == option:
                        self._note_linear(name, cache, "as linear_index asks")

    def _choose_index_functions(self) -> None:
        """Use one index function over a sweep, or the sweep would measure that as well."""
        for name, option in CACHES.items():
            for values in self._combinations(cache_knobs(name)[:2]):
                with at(f"space.parameters: {describe(values)}"):
                    cache = Cache.parse(write_knobs(self.options, values)[option])
                is_stock = cache.sets == Cache.parse(self.options[option]).sets
                if not (cache.index_works or is_stock or option in self._linear_caches):
                    self._linear_caches.append(option)
                    why = (
                        f"which does not work with the {cache.sets} sets of {describe(values)}. "
                        f'With linear_index = ["{name}"] under [simulator], all sizes and '
                        "configurations use it"
                    )
                    self._note_linear(name, cache, why)

    def _choose_address_mapping(self) -> None:
        """Use one that is even at every value, or a sweep of channels would measure the mapping."""
        option, indexing = OPTION_OF["channels"], side_effects.INDEXING
        tried = {}
        for values in self._combinations((self.raw.get(option, "channels"),)):
            with at(f"space.parameters: {describe(values)}"):
                tried[describe(values)] = self.configure(values).options
        is_stock = all(each[option] == self.options.get(option) for each in tried.values())
        uneven = [design for design, each in tried.items() if not side_effects.is_even(each)]
        if uneven and not is_stock and indexing not in self.raw:
            held = self.options[indexing]
            problem = f"does not spread addresses evenly at {some(uneven)}"
            if indexing in self.fixed:
                raise InputError(f"simulator.options: {indexing} {held} {problem}; set it to 0")
            self.options[indexing] = "0"
            note = (
                f"{indexing} is changed from {held} to 0 in every run, since {held} {problem}. "
                "Set it to 0 under [simulator.options] for all configurations to use it"
            )
            self._note(note, indexing, held, "0")

    def _try_every_value(self) -> None:
        together = [cache_knobs(name)[:2] for name in CACHES]
        alone = {*self._knobs, *self.raw.values()} - {name for names in together for name in names}
        groups = together + [(name,) for name in sorted(alone)]
        tries: list[Design] = [{}, *(v for names in groups for v in self._combinations(names))]
        for values in tries:
            with at(f"space.parameters: {describe(values)}" if values else "simulator"):
                self.check(self.configure(values))

    def _combinations(self, names: tuple[str, ...]) -> Iterator[Design]:
        """The allowed values of those of `names` that the space has."""
        swept = {*self._knobs, *self.raw.values()}
        present = [self._space.parameters[name] for name in names if name in swept]
        if names[0] in CACHES:
            present = [parameter for parameter in present if not parameter.option]
        product = itertools.product(*(parameter.values for parameter in present))
        for values in itertools.islice(product, MAX_TRIED_COMBINATIONS if present else 0):
            design = {p.name: value for p, value in zip(present, values, strict=True)}
            if not self._space.broken_constraint(design):
                yield design
