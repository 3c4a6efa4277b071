"""The settings that must change with a swept value, lest the simulator ignore or refuse it."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from warpsweep.campaign.facts import SideEffect, SideEffectNote
from warpsweep.campaign.space.space import Parameter
from warpsweep.common.errors import InputError
from warpsweep.common.text import some
from warpsweep.common.units import Design
from warpsweep.simulators.gpgpusim.config import Cache, Options, integer
from warpsweep.simulators.gpgpusim.knobs import CACHES, OPTION_OF, l2_slices, read_knobs

MAX_BLOCKS = 32
SHARED_MEMORY = "-gpgpu_shmem_size"
ADAPTIVE = (
    "-gpgpu_adaptive_cache_config",
    "-adaptive_cache_config",
    "-adaptive_volta_cache_config",
)
UNIFIED = "-gpgpu_unified_l1d_size"
# With no unified size, an adaptive cache grows to this many times its string's size.
ADAPTIVE_GROWTH = 4

INDEXING = "-gpgpu_memory_partition_indexing"
WARM_L2 = "-gpgpu_perf_sim_memcpy"
_DRAM_PARAMETERS = ("dmq", "dmrq", "dmfrq", "channels")
_DRAM_OPTION = re.compile(r"dram|^-gpgpu_(n_mem|mem_addr)")
# From these sizes in KB on, bytes were most likely meant.
_UNLIKELY_KB = dict.fromkeys(CACHES, 2048) | {"L2": 16_384}

_L1D, _L1D_GEOMETRY = CACHES["L1D"], "the L1D's geometry"
_DRAM_QUEUE = OPTION_OF["dmq"]
_IN_DRAM = {_DRAM_QUEUE, OPTION_OF["dmrq"], "-dram_data_command_freq_ratio"} | {
    f"-gpgpu_dram_{name}" for name in ("timing_opt", "scheduler", "buswidth", "burst_length")
}
# While one of these has any other value than its harmless one, changes to the set do nothing.
OVERRIDES = {
    **{option: ("0", {_L1D_GEOMETRY}) for option in (*ADAPTIVE, UNIFIED)},
    "-gpgpu_gmem_skip_L1D": ("0", {_L1D}),
    "-gmem_skip_L1D": ("0", {_L1D}),
    "-gpgpu_perfect_inst_const_cache": ("0", {CACHES["L1I"], CACHES["L1con"]}),
    "-gpgpu_cache:dl2_texture_only": ("0", {CACHES["L2"]}),
    "-gpgpu_dram_scheduler": ("1", {_DRAM_QUEUE}),
    "-gpgpu_simple_dram_model": ("0", _IN_DRAM),
    "-gpgpu_perfect_mem": ("0", {CACHES["L2"], _DRAM_QUEUE, "-gpgpu_n_mem"}),
}


def subjects(parameter: str, option: str) -> set[str]:
    """What a parameter changes, in the terms of OVERRIDES."""
    keeps_size = parameter in ("L1D_mshrs", "L1D_ways")
    return {option, _L1D_GEOMETRY} if option == _L1D and not keeps_size else {option}


def changed_by(option: str, text: str, base: Options) -> set[str]:
    """Likewise for a fixed option."""
    if text == (stock := base.get(option, "none")):
        return set()
    is_l1d = option == _L1D and "none" not in (text, stock)
    keeps_size = is_l1d and Cache.parse(text).kilobytes == Cache.parse(stock).kilobytes
    return {option} if keeps_size else subjects("", option)


def is_adaptive(options: Options) -> bool:
    has_l1d = options.get(_L1D, "none") != "none"
    return has_l1d and any(integer(options, option, 0) for option in ADAPTIVE)


def l1d_capacity(options: Options) -> float:
    """The KB of L1D that a kernel with no shared memory gets."""
    stated = Cache.parse(options[_L1D]).kilobytes
    if not is_adaptive(options):
        return stated
    least_shared = options.get("-gpgpu_shmem_option", "").partition(",")[0]
    unified = integer(options, UNIFIED, 0) or ADAPTIVE_GROWTH * stated
    return unified - (int(least_shared) if least_shared.isdigit() else 0)


def companions_of(option: str) -> list[str]:
    ends = {
        SHARED_MEMORY: ("Default", "_PrefL1", "_PrefShared"),
        _L1D: ("PrefL1", "PrefShared", "PreShared"),
    }
    return [option + end for end in ends.get(option, ())]


def check_limits(options: Options, base: Options, max_warps: int) -> None:
    """Refuse what would make every run of a design abort. A newer build's base knows best."""
    for option in CACHES.values():
        if (text := options.get(option, "none")) not in ("none", own := base.get(option, "none")):
            cache, stock = Cache.parse(text), own != "none" and Cache.parse(own)
            if not stock or (cache.sets, cache.index) != (stock.sets, stock.index):
                cache.check()
    channels, indexing = integer(options, "-gpgpu_n_mem", 8), integer(options, INDEXING, 0)
    can_fold = indexing == 2 and 8 < l2_slices(options) <= 64
    is_stock = all(options.get(option) == base.get(option) for option in ("-gpgpu_n_mem", INDEXING))
    if not (is_stock or can_fold or is_even(options)):
        raise InputError(
            f"{INDEXING} {indexing} cannot address {channels} channels; "
            "set it to 0 under [simulator.options]"
        )
    for problem in _problems(options, max_warps):
        raise InputError(problem)


def _problems(options: Options, max_warps: int) -> Iterator[str]:
    knobs = {name: float(v) for name, v in read_knobs(options).items() if not isinstance(v, str)}
    if knobs["ccta"] > MAX_BLOCKS:
        yield f"a core takes at most {MAX_BLOCKS} blocks; lower it"
    if knobs["mwc"] > max_warps:
        yield f"a core of this simulator takes at most {max_warps} warps; lower it"
    if integer(options, "-gpgpu_ptx_sim_mode", 0):
        yield "-gpgpu_ptx_sim_mode 1 counts no cycles; set it to 0 under [simulator.options]"
    if is_adaptive(options):
        sizes = options.get("-gpgpu_shmem_option", "").split(",")
        if sizes[-1].isdigit() and knobs["shm"] > int(sizes[-1]):
            yield (
                f"the adaptive cache gives shared memory at most {sizes[-1]} KB; "
                "lower it, or extend -gpgpu_shmem_option"
            )
    unified = integer(options, UNIFIED, 0)
    if unified and "L1D" in knobs and unified % max(int(knobs["L1D"]), 1):
        yield f"-gpgpu_unified_l1d_size {unified} must be a multiple of the L1D; set it to 0"
    channels = int(knobs["channels"])
    chiplets = max(integer(options, "-gpgpu_n_chiplet_partition", 1), 1)
    if channels % chiplets or integer(options, "-gpgpu_n_clusters", 10) % chiplets:
        yield f"{chiplets} chiplets share the channels and clusters; give multiples of {chiplets}"


def is_even(options: Options) -> bool:
    """Whether the address mapping loads all channels alike.

    IPOLY hashes over 16, 32 or 64 L2 slices, and folds what is too many back onto the first ones.
    """
    channels, indexing = integer(options, "-gpgpu_n_mem", 8), integer(options, INDEXING, 0)
    if indexing == 2:
        return l2_slices(options) in (16, 32, 64)
    return indexing != 1 or channels.bit_count() == 1


def lifted(names: str, effects: Sequence[SideEffect], stock: Options) -> str:
    changes = " and ".join(f"{each.subject} from {each.old} to {each.new}" for each in effects)
    note = f"every run changes {changes}, or {names} would have no effect"
    if is_adaptive(stock) and any(each.subject in ADAPTIVE for each in effects):
        note += f". The stock L1D adapts, up to {l1d_capacity(stock):g} KB; here its size is fixed"
    return SideEffectNote.of(note, *effects)


def switched_off(base: Options, switches: Iterable[str], given: Collection[str]) -> Iterator[str]:
    """The user's own switch leaves the L1D at its string's size, unless that is `given` too."""
    stated, capacity = Cache.parse(base[CACHES["L1D"]]).kilobytes, l1d_capacity(base)
    if stated != capacity and "L1D" not in given and CACHES["L1D"] not in given:
        for option in switches:
            yield SideEffectNote.of(
                f"with {option} 0 the L1D has {stated:g} KB, where the stock one has up to "
                f"{capacity:g} KB; to keep its size, set L1D to {capacity:g}",
                SideEffect("the size of L1D", f"up to {capacity:g} KB", f"{stated:g} KB"),
            )


def adaptive_ways(stock: Options) -> Iterator[str]:
    """The adaptive cache stays on when only the ways are swept, and multiplies them."""
    cache, capacity = Cache.parse(stock[CACHES["L1D"]]), l1d_capacity(stock)
    if capacity != cache.kilobytes:
        factor = capacity / cache.kilobytes
        yield (
            f"the L1D keeps its capacity of up to {capacity:g} KB, so L1D_ways counts the "
            f"ways of each {cache.kilobytes:g} KB, as the base config does: {cache.ways} "
            f"stands for up to {cache.ways * factor:g}. For exact ways, add L1D = [{capacity:g}]"
        )


def reshaped(name: str, stock: Options, caches: Iterable[tuple[Design, Cache]]) -> Iterator[str]:
    """A size that the base's ways cannot reach changes the ways too."""
    base = Cache.parse(stock[CACHES[name]])
    capacity = l1d_capacity(stock) if name == "L1D" else base.kilobytes
    ways = round(base.ways * capacity / base.kilobytes)
    changed = [
        f"{cache.ways} at {cache.kilobytes:g} KB"
        for design, cache in caches
        if name in design and f"{name}_ways" not in design and cache.ways != ways
    ]
    if changed:
        why = "its sets must be a power of two" if ways == base.ways else "it no longer adapts"
        yield SideEffectNote.of(
            f"{name} has {ways} ways in the base, but {some(changed)}, since {why}",
            SideEffect(f"the ways of {name}", str(ways), some(changed), is_switch=False),
        )


def oversized(parameters: Iterable[Parameter]) -> Iterator[str]:
    for parameter in (each for each in parameters if each.name in _UNLIKELY_KB):
        if (size := max(map(float, parameter.values))) >= _UNLIKELY_KB[parameter.name]:
            yield (
                f"{parameter.name} = {size:.0f} is {size / 1024:g} MB, since a bare number is in "
                f'KB; if you meant bytes, write "{size / 1024:g} KB"'
            )


def companions(
    stock: Options, written: Mapping[str, str], unless: Collection[str] = ()
) -> Iterator[str]:
    """A variant of a changed option follows it, although the base gave it a value of its own."""
    for option, name in written.items():
        for other in companions_of(option):
            if other in stock and other not in unless and stock[other] != stock.get(option):
                yield SideEffectNote.of(
                    f"{other} is changed from {stock[other]} to the value of {name} in every run, "
                    "or it would take that value's place at a launch",
                    SideEffect(other, stock[other], f"the value of {name}"),
                )


def warm_l2(
    options: Options, parameters: Iterable[Parameter], fixed: Iterable[str], is_default: bool
) -> Iterator[str]:
    """`is_default` says whether this build warms the L2 when the config does not say."""
    names = [
        parameter.name
        for parameter in parameters
        if any(map(_DRAM_OPTION.search, parameter.options))
        or (not parameter.option and parameter.name in _DRAM_PARAMETERS)
    ]
    names += [option for option in fixed if _DRAM_OPTION.search(option)]
    knobs = read_knobs(options)
    if names and "L2" in knobs and integer(options, WARM_L2, int(is_default)):
        slices = l2_slices(options)
        yield (
            f"with {WARM_L2} 1, copied inputs start in the L2 ({float(knobs['L2']) * slices:,g} "
            f"KB in the base), so {', '.join(names)} will seem not to matter for inputs that fit "
            "there; for a cold L2, set that option to 0 under [simulator.options]"
        )
