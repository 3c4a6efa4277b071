"""What a user is told of fixed options, and of what a sweep changes besides."""

import pytest

from tests.support import stand_in
from warpsweep.campaign.file import read_campaign
from warpsweep.common.errors import InputError
from warpsweep.driver import preflight
from warpsweep.driver.campaign import Campaign
from warpsweep.sql.database import Database
from warpsweep.workers.gpgpusim.log import CAP_TEXT

L1D = '"-gpgpu_cache:dl1" = "N:32:128:{},L:L:m:N:H,S:{}:8,8"'
L1I = '"-gpgpu_cache:il1" = "N:{}:128:4,L:R:f:N:L,S:2:32,4"'


def write(folder, options="", parameters="ccta = [1, 2]"):
    parts = {"simulator": f"options = {{ {options} }}", "sampling": 'method = "grid"'}
    return stand_in.campaign_file(
        folder, base="NEW", space=f"[space.parameters]\n{parameters}", **parts
    )


def prepared(folder, options, database=None):
    return preflight.prepare(read_campaign(write(folder, options)), database)


@pytest.mark.parametrize(
    ("option", "switch"),
    [
        (L1D.format(8, 64), "-gpgpu_adaptive_cache_config"),
        (L1I.format(8), "-gpgpu_perfect_inst_const_cache"),
    ],
)
def test_an_option_that_the_base_overrides_is_refused_until_the_user_decides(
    tmp_path, option, switch
):
    with pytest.raises(InputError, match=f"{switch} 1 overrides .*set {switch} to 0 too"):
        prepared(tmp_path, option)
    for value in (0, 1):
        campaign = prepared(tmp_path, f'{option}, "{switch}" = {value}')
        assert any("overrides" in note for note in campaign.simulator.notes) == bool(value)


def test_a_campaign_that_was_planned_with_such_an_option_goes_on(tmp_path):
    earlier = Campaign(read_campaign(write(tmp_path, option := L1I.format(8))))
    with Database(tmp_path / "warpsweep.db", create=True) as database:
        with database.write() as connection:
            preflight.enroll(connection, earlier)
        assert any("overrides" in n for n in prepared(tmp_path, option, database).simulator.notes)


@pytest.mark.parametrize("option", [L1D.format(4, 128), L1I.format(4)])
def test_an_option_that_loses_nothing_to_the_base_is_taken(tmp_path, option):
    campaign = prepared(tmp_path, option)
    assert option.split('"')[3] in campaign.sample_job("k").files["gpgpusim.config"]


def test_the_last_line_of_run_counts_capped_runs_apart(cli):
    file, bench = write(cli.folder, '"-gpgpu_max_cycle" = 9', "L1D = [16]"), cli.folder / "bench"
    bench.write_text(bench.read_text().replace("PASSED", CAP_TEXT))
    assert "0 ok, 1 cut short by a cap, 0 failed" in cli("run", file, "--no-train").stdout


def test_run_repeats_no_side_effect_that_check_has_told(cli):
    note = "The stock L1D adapts"
    assert note not in cli("check", write(cli.folder)).stderr
    file = write(cli.folder, parameters="L1D = [16]")
    assert note in cli("run", file, "--no-train", "--db", "unchecked.db").stderr
    assert note in cli("check", file).stderr
    assert note not in cli("run", file, "--no-train").stderr
