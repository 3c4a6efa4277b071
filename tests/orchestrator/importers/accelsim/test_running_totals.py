from itertools import accumulate

import pytest

from tests.support.studies import bring
from warpsweep import InputError, Study
from warpsweep.importers.profiles import profile_table

INSTRUCTIONS, CYCLES, READS = [9000, 1000, 2000], [100, 100, 200], [7, 0, 2]


def stats_file(folder, by_rows=False, **statistics):
    lines = []
    for name, values in statistics.items():
        grid = [["CFG", *(f"toy/NO_ARGS--k{n}" for n in range(len(values)))], ["SMALL", *values]]
        rows = grid if by_rows else [["APPS", "SMALL"], *list(zip(*grid, strict=True))[1:]]
        lines += ["-" * 100, rf"{name}\s*=\s*(.*)", *(",".join(map(str, row)) for row in rows)]
    (path := folder / "stats.csv").write_text("\n".join(lines))
    return path


def totals(values):
    return list(accumulate(values))


def ratios(above, below):
    return [f"{a / b:.4f}" for a, b in zip(above, below, strict=True)]


@pytest.mark.parametrize("form", [list, totals])
@pytest.mark.parametrize(
    "evidence",
    [
        {"gpu_tot_ipc": ratios(totals(INSTRUCTIONS), totals(CYCLES))},
        {"gpu_ipc": ratios(INSTRUCTIONS, CYCLES)},
        {"gpu_sim_cycle": CYCLES},
    ],
)
def test_the_other_figures_show_whether_counts_are_totals(tmp_path, form, evidence):
    counts = {"gpu_tot_sim_insn": INSTRUCTIONS, "gpu_tot_sim_cycle": CYCLES, "reads": READS}
    path = stats_file(tmp_path, **{name: form(own) for name, own in counts.items()}, **evidence)
    bring(study := Study(tmp_path / "warpsweep.db"), path)
    assert study.results("old", columns="instructions,cycles,reads").to_numpy().tolist() == [
        [12000, 400, 9]
    ]
    assert study.query("SELECT cycles FROM kernels ORDER BY launch").cycles.tolist() == CYCLES


def test_a_kernel_that_is_launched_again_holds_the_last_total(tmp_path):
    cells = {"gpu_tot_sim_insn": [900, 600], "gpu_tot_sim_cycle": [90, 20]}
    path = stats_file(tmp_path, **cells, gpu_tot_ipc=[10.0, 30.0])
    bring(study := Study(tmp_path / "warpsweep.db"), path)
    assert study.results("old").cycles.tolist() == [90]


@pytest.mark.parametrize(("counts", "cycles"), [("totals", 70), ("kernels", 280)])
def test_counts_that_only_rise_need_the_users_word(tmp_path, counts, cycles):
    rising = [10, 20, 30, 40, 50, 60, 70]
    path = stats_file(tmp_path, gpu_tot_sim_insn=rising, gpu_tot_sim_cycle=rising)
    study = Study(tmp_path / "warpsweep.db")
    with pytest.raises(InputError, match="--counts totals or --counts kernels"):
        bring(study, path)
    bring(study, path, counts=counts)
    assert study.results("old").cycles.tolist() == [cycles]


@pytest.mark.parametrize("by_rows", [False, True])
def test_utilisations_are_the_same_with_configurations_as_rows(tmp_path, by_rows):
    path = stats_file(tmp_path, by_rows, gpu_tot_sim_insn=INSTRUCTIONS, gpu_tot_sim_cycle=CYCLES)
    (row,) = profile_table([path]).itertuples()
    assert (row.application, row.launches, row.lane_per_cycle) == ("toy", 3, 30)


@pytest.mark.parametrize("order", [[0, 1, 3, 2, 4, 5, 6, 8, 7, 9], [9, 0, 4, 8, 2, 7, 1, 6, 3, 5]])
def test_totals_out_of_order_are_not_summed(tmp_path, order):
    cycles = [100 * (place + 1) for place in order]
    path = stats_file(tmp_path, gpu_tot_sim_insn=[7 * c for c in cycles], gpu_tot_sim_cycle=cycles)
    study = Study(tmp_path / "warpsweep.db")
    with pytest.raises(InputError, match="may be running totals"):
        bring(study, path)
    bring(study, path, counts="totals")
    assert study.results("old")[["instructions", "cycles"]].to_numpy().tolist() == [[7000, 1000]]


def test_own_counts_of_many_kernels_are_summed_and_a_merged_average_is_not(tmp_path):
    cycles, instructions = [50, 10, 70, 20, 60, 30, 80, 40], [9, 1, 8, 2, 7, 3, 6, 4]
    path = stats_file(
        tmp_path, True, gpu_tot_sim_insn=[*instructions, 5.0], gpu_tot_sim_cycle=[*cycles, 45.0]
    )
    path.write_text(path.read_text().replace("toy/NO_ARGS--k8", "AV--VG"))
    bring(study := Study(tmp_path / "warpsweep.db"), path)
    assert study.results("old")[["instructions", "cycles"]].to_numpy().tolist() == [[40, 360]]


def test_two_kernels_that_rise_need_the_users_word_too(tmp_path):
    path = stats_file(tmp_path, gpu_tot_sim_insn=[100, 600], gpu_tot_sim_cycle=[10, 30])
    with pytest.raises(InputError, match="--counts totals or --counts kernels"):
        profile_table([path])
    assert profile_table([path], counts="totals").lane_per_cycle.tolist() == [20]


@pytest.mark.parametrize(("written", "cycles"), [(62, 31), (31, 31)])
def test_an_app_that_is_listed_twice_counts_once(tmp_path, written, cycles):
    def listed_twice(reads):
        counts = {"gpu_tot_sim_insn": 64, "gpu_tot_sim_cycle": written, "reads": reads}
        path = stats_file(tmp_path, **{name: [count] * 2 for name, count in counts.items()})
        path.write_text(path.read_text().replace("k1", "k0"))
        return path

    bring(study := Study(tmp_path / "warpsweep.db"), listed_twice(8))
    assert study.results("old").cycles.tolist() == [cycles]
    if written != cycles:
        with pytest.raises(InputError, match="lists toy 2 times"):
            bring(study, listed_twice(7), "odd")


@pytest.mark.parametrize("misses", [[5, 8, 9], [5, 5, 5]])
def test_a_count_that_the_script_may_not_have_subtracted_is_not_summed(tmp_path, misses):
    counts = {"gpu_tot_sim_insn": INSTRUCTIONS, "gpu_tot_sim_cycle": CYCLES, "misses": misses}
    path = stats_file(tmp_path, **counts, gpgpu_n_tot_w_icount=[1, 2, 3])
    bring(study := Study(tmp_path / "warpsweep.db"), path)
    found = study.results("old", columns="all")
    assert (found.warp_instructions.item(), "misses" in found) == (6, False)
    bring(study, path, "stated", counts="kernels")
    assert study.results("stated", columns="misses").misses.item() == sum(misses)
