"""Named configurations and options for one benchmark, on any kind of simulator.

Each configuration gets an ordinary simulator of its own, built from a campaign that says the same
thing without [configs]. So an empty configuration is the untouched base whatever the others
change, and a run has the name that it would have in any other campaign.
"""

import ast
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from warpsweep.campaign import samplers
from warpsweep.campaign.facts import SideEffectNote
from warpsweep.campaign.file import read_text
from warpsweep.campaign.parameters import baseline_of
from warpsweep.campaign.space.space import CONFIG, NamedConfig, Parameter, Space
from warpsweep.campaign.spec import BenchmarkSpec, CampaignSpec, LiveSimulatorSpec
from warpsweep.campaign.variant import Variant
from warpsweep.common.errors import InputError
from warpsweep.common.hashing import content_hash
from warpsweep.common.units import Design
from warpsweep.simulators import Simulator
from warpsweep.workers.job import Job

Build = Callable[[CampaignSpec, Space], Simulator]


class ConfiguredSimulator(Simulator):
    def __init__(self, spec: CampaignSpec, space: Space, build: Build) -> None:
        super().__init__()
        self._space, self._configs = space, space.configs or {"": NamedConfig()}
        self._simulators: dict[tuple[str, str], Simulator] = {}  # by configuration and benchmark
        self._fixed: dict[str, Design] = {}  # what each configuration adds to a design
        self._swept: dict[str, list[str]] = {}  # the design's parameters that it is given
        self._keys = functools.lru_cache(maxsize=64)(self._keys_of_all)
        notes: dict[str, dict[str, None]] = {}
        for name, config in self._configs.items():
            for benchmarks in _by_options(spec.benchmarks):
                with _blaming(name, config, benchmarks[0]):
                    own_spec, own_space = _flattened(spec, space, name, benchmarks)
                    simulator = build(own_spec, own_space)
                    overrides = _overrides(simulator, config, benchmarks[0].options)
                self._fixed[name] = {
                    p.name: p.values[0] for p in own_space if p.name not in space.parameters
                } | ({CONFIG: name} if CONFIG in own_space.parameters and name else {})
                self._swept[name] = [p.name for p in own_space if p.name not in self._fixed[name]]
                self._simulators |= {(name, each.name): simulator for each in benchmarks}
                for note in [*simulator.notes, *overrides]:
                    notes.setdefault(note, {})[name] = None
        self._summarize(spec)
        for note, names in notes.items():
            is_general = len(names) == len(self._configs)
            self.notes.append(note if is_general else _only_in(list(names), note))
        self.notes += self._twin_notes([each.name for each in spec.benchmarks])

    def identity(self, benchmark: str) -> dict[str, str]:
        parts = [self._simulators[name, benchmark].identity(benchmark) for name in self._configs]
        distinct = {part: sorted({each.get(part, "") for each in parts}) for part in parts[0]}
        return {part: content_hash(h) if h[1:] else h[0] for part, h in distinct.items()}

    def key(self, benchmark: str, design: Design) -> str:
        swept = tuple((n, v) for n, v in design.items() if n != CONFIG or not self._space.configs)
        keys = self._keys(benchmark, swept)
        return keys.get(self._name(design)) or self._own_key(benchmark, design)

    def shortening(self, benchmark: str) -> str | None:
        return self._simulators[next(iter(self._configs)), benchmark].shortening(benchmark)

    def job(self, benchmark: str, design: Design) -> Job:
        return self._of(benchmark, design).job(benchmark, self._inner(design))

    def pieces(self, benchmark: str, design: Design) -> int:
        return self._of(benchmark, design).pieces(benchmark, self._inner(design))

    def variant_job(self, benchmark: str, design: Design, variant: Variant) -> Job:
        return self._of(benchmark, design).variant_job(benchmark, self._inner(design), variant)

    def replicate(self, benchmark: str, design: Design, job: Job, number: int) -> Job:
        return self._of(benchmark, design).replicate(benchmark, self._inner(design), job, number)

    def advice(self) -> list[str]:
        return next(iter(self._simulators.values())).advice()

    def aliases(self, benchmark: str, design: Design) -> set[str]:
        if self.key(benchmark, design) != self._own_key(benchmark, design):
            return set()
        return self._of(benchmark, design).aliases(benchmark, self._inner(design))

    def _of(self, benchmark: str, design: Design) -> Simulator:
        return self._simulators[self._name(design), benchmark]

    def _name(self, design: Design) -> str:
        return str(design[CONFIG]) if self._space.configs else ""

    def _inner(self, design: Design) -> Design:
        name = self._name(design)
        return {n: v for n, v in design.items() if n in self._swept[name]} | self._fixed[name]

    def _own_key(self, benchmark: str, design: Design) -> str:
        return self._of(benchmark, design).key(benchmark, self._inner(design))

    def _keys_of_all(self, benchmark: str, swept: tuple[tuple[str, Any], ...]) -> dict[str, str]:
        """A plan holds a run once, so a configuration that equals an earlier one is a repeat."""
        keys: dict[str, str] = {}
        for name in self._space.configs:
            design = {CONFIG: name, **dict(swept)}
            if not self._space.broken_constraint(design):
                key = self._own_key(benchmark, self._space.canonical(design))
                while key in keys.values():
                    key = content_hash(["repeat", key])
                keys[name] = key
        return keys

    def _summarize(self, spec: CampaignSpec) -> None:
        every = list(dict.fromkeys(self._simulators.values()))
        baseline = self._name(baseline_of(spec, self._space, {}))
        first = self._simulators[baseline, spec.benchmarks[0].name]
        self.source, self.is_gpu, self.base = first.source, first.is_gpu, first.base
        self.targets = list(dict.fromkeys(name for each in every for name in each.targets))
        self.usable = list(dict.fromkeys(outcome for each in every for outcome in each.usable))
        self.outputs = {path for each in every for path in each.outputs}
        if first.core and all(each.core == first.core for each in every):
            limits = first.core.parameters(*first.core.resources)
            self.core = first.core if set(limits) <= self._space.parameters.keys() else None

    def _twin_notes(self, benchmarks: Sequence[str]) -> list[str]:
        """A configuration that changes nothing is most likely a mistake."""
        probe = next(samplers.random(self._space, "probe"), None)
        if probe is None or any(CONFIG in rule.names for rule in self._space.rules):
            return []
        seen: dict[tuple[str, ...], str] = {}
        notes = []
        for name in self._space.configs:
            keys = tuple(self._own_key(each, probe | {CONFIG: name}) for each in benchmarks)
            if (twin := seen.setdefault(keys, name)) != name:
                notes.append(f"{name} is the same as {twin}, so its runs only repeat those")
        return notes


def _only_in(configs: Sequence[str], note: str) -> str:
    text = f"in {', '.join(configs)}: {note}"
    if isinstance(note, SideEffectNote):
        return SideEffectNote.of(text, *(replace(each, configs=configs) for each in note.effects))
    return type(note)(text)


def _by_options(benchmarks: Sequence[BenchmarkSpec]) -> list[list[BenchmarkSpec]]:
    groups: dict[str, list[BenchmarkSpec]] = {}
    for benchmark in benchmarks:
        groups.setdefault(content_hash(benchmark.options), []).append(benchmark)
    return sorted(groups.values(), key=lambda group: bool(group[0].options))


@contextmanager
def _blaming(name: str, config: NamedConfig, benchmark: BenchmarkSpec) -> Iterator[None]:
    """Name the places that the user wrote, and not those of the flattened campaign."""
    try:
        yield
    except InputError as error:
        text = str(error)
        moved = [f"space.parameters.{parameter}:" for parameter in config.values]
        moved += ["simulator.options:"] * bool(config.options or benchmark.options)
        moved += ["simulator.base:"] * bool(config.base)
        for place in moved:
            text = text.replace(place, place.rpartition(".")[2])
        if any(text.startswith(f"{parameter}: not a named") for parameter in config.values):
            advice = 'Set any other option as options = { "-the_option" = VALUE }'
            text = text.partition("Sweep any other option")[0] + advice
        places = [f"configs.{name}"] * bool(name)
        places += [f"benchmark {benchmark.name}"] * bool(benchmark.options)
        raise InputError(": ".join([*places, text])) from None


def _flattened(
    spec: CampaignSpec, space: Space, name: str, benchmarks: Sequence[BenchmarkSpec]
) -> tuple[CampaignSpec, Space]:
    """Return the campaign of one configuration and of benchmarks that have the same options."""
    config, own = space.configs.get(name, NamedConfig()), benchmarks[0].options
    section = spec.simulator.pinned()
    assert isinstance(section, LiveSimulatorSpec)
    text = _texts_with_placeholders(spec, section) if space.configs else ""
    swept, held = _swept_in(space, name, text), dict(section)
    _refuse_clashes(swept, config, own)
    _refuse_shadowed_env(spec, config, benchmarks)
    wanted = {"options": {**config.options, **own}, "env": config.env}
    changes: dict[str, Any] = {"base": config.base} if config.base else {}
    changes |= {key: {**held.get(key, {}), **more} for key, more in wanted.items() if more}
    for key in (key for key in changes if key not in held):
        raise InputError(
            f"a simulator of the kind {section.kind} takes no {key}; "
            "give it a parameter's value as {name} in the command, or set env"
        )
    if len(benchmarks) < len(spec.benchmarks):
        section = section.narrowed([each.name for each in benchmarks])
    added = list(config.parameters)
    if claimed := [each.build for each in space.configs.values() if each.build]:
        section = section.on_build(config.build, claimed)
        added += [Parameter(n, tuple(values)) for n, values in section.implied_parameters().items()]
    plain = [each.model_copy(update={"options": {}}) for each in benchmarks]
    parts = {"simulator": section.model_copy(update=changes), "configs": {}, "benchmarks": plain}
    own_spec = spec.model_copy(update=parts)
    if not space.configs:
        return own_spec, space
    if section.is_any_program:
        _require_placeholders(space, config, text)
    if f"{{{CONFIG}}}" in text:
        added.append(Parameter(CONFIG, (name,)))
    return own_spec, Space([*swept, *added], [_given(c.text, name) for c in space.constraints])


def _swept_in(space: Space, name: str, text: str) -> list[Parameter]:
    """Return the parameters that are swept in one configuration.

    One that never applies there is left out, unless a rule or a placeholder needs its value. The
    base would otherwise be made ready for it, as by switching off the adaptive cache for L1D.
    """
    if not space.configs:
        return list(space)
    masks = space.active({CONFIG: name})
    needed = {n for rule in [*space.constraints, *space.conditions.values()] for n in rule.names}
    return [
        replace(p, when=p.when and _given(p.when, name))
        for p in space
        if p.name != CONFIG
        and (masks.get(p.name, True) or p.name in needed or f"{{{p.name}}}" in text)
    ]


def _overrides(simulator: Simulator, config: NamedConfig, own: Mapping[str, Any]) -> list[str]:
    """Refuse a raw option that a sweep replaces. A configuration may replace one it inherits."""
    notes = []
    for parameter, option in simulator.overridden.items():
        if option in config.options and parameter in config.values:
            notes.append(f"{parameter} replaces what {option} says of it")
        elif option in config.options or option in own:
            raise InputError(f"{parameter} sets {option} too; keep one of the two")
    return notes


def _refuse_shadowed_env(
    spec: CampaignSpec, config: NamedConfig, benchmarks: Sequence[BenchmarkSpec]
) -> None:
    """A benchmark's and the cluster's variables win, so the configuration's would be lost."""
    others = {"[cluster]": spec.cluster.env} | {f"benchmark {b.name}": b.env for b in benchmarks}
    for (owner, env), (name, value) in itertools.product(others.items(), config.env.items()):
        if env.get(name, value) != value:
            raise InputError(
                f"env: {owner} sets {name} too; give the default in env under [simulator] instead"
            )


def _refuse_clashes(
    swept: Sequence[Parameter], config: NamedConfig, own: Mapping[str, Any]
) -> None:
    """One of two settings of an option would silently have no effect."""
    for parameter in [*swept, *config.parameters]:
        for option in set(parameter.options) & {*config.options, *own}:
            raise InputError(f"{parameter.name} sets {option} too; keep one of the two")
    for option in own.keys() & config.options.keys():
        if own[option] != config.options[option]:
            raise InputError(f"both set {option}, to different values; keep one of the two")


def _texts_with_placeholders(spec: CampaignSpec, section: LiveSimulatorSpec) -> str:
    files = [read_text(Path(path)) for path in section.template_files().values()]
    return " ".join([spec.model_dump_json(include={"simulator", "benchmarks", "configs"}), *files])


def _require_placeholders(space: Space, config: NamedConfig, text: str) -> None:
    for name in config.values:
        if f"{{{name}}}" not in text:
            raise InputError(
                f"no benchmark is given {name}; correct its name, or put {{{name}}} in a "
                "command or a template"
            )
    for name in (name for each in space.configs.values() for name in each.values):
        if name not in config.values:
            raise InputError(
                f"it gives no value for {{{name}}}; set one there, or give every configuration "
                f"a default with {name} = VALUE under [space.parameters]"
            )


def _given(condition: str, name: str) -> str:
    """Return the condition with the configuration's name written in."""
    tree = ast.parse(condition.strip(), mode="eval")

    class Substitution(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.Constant(name) if node.id == CONFIG else node

    return ast.unparse(Substitution().visit(tree)) if CONFIG in condition else condition
