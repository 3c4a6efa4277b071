import pandas as pd
import pytest

from tests.support.power import Rig, power_table
from warpsweep.campaign.file import read_campaign
from warpsweep.common.errors import InputError
from warpsweep.driver.campaign import Campaign

CAMPAIGN = """
name = "clocks"
[simulator]
kind = "hardware"
min_time = 0.6
idle_time = 0.6
settle_time = 0.2
{settings}
[space.parameters]
core_mhz = [900, 1500]
[sampling]
method = "grid"
[[benchmarks]]
name = "work"
command = ["./work.sh"]
"""
# A wall meter: what the stand-in GPU draws, and 30 W for the rest of the machine.
WALL_METER = """cd "$FAKE_GPU"; rm -f busy
while :; do
  if [ -e busy ]; then echo "P=$((30 + $(cat locked-core) / 10)) W"; else echo "P=50 W"; fi
  sleep 0.03
done"""


@pytest.fixture
def rig(cli, monkeypatch):
    made = Rig(cli.folder, monkeypatch)
    cli.env |= made.env
    made.program("work.sh", 'touch "$FAKE_GPU/busy"; sleep 0.05')
    return made


def campaign_file(rig, *settings):
    (rig.folder / "clocks.toml").write_text(CAMPAIGN.format(settings="\n".join(settings)))
    return rig.folder / "clocks.toml"


def test_evaluate_follows_the_contract(cli):
    table = power_table(5).rename(columns={"power_w": "draw", "program": "code"})
    table.to_csv(cli.folder / "t.csv", index=False)
    words = ("power", "evaluate", "t.csv", "--target", "draw", "--group")
    found = cli.json(*words, "code", "--learner", "zeror", "--caps")
    others = table.groupby("code")["draw"].transform(
        lambda own: table["draw"].drop(own.index).mean()
    )
    errors = 100 * (others / table["draw"] - 1).abs()
    zeror = found["learners"]["zeror"]
    assert (zeror["mae_pct"], zeror["max_pct"]) == pytest.approx((errors.mean(), errors.max()))
    assert (len(zeror["by_application"]), len(zeror["by_clocks"])) == (5, 8)
    assert found["learners"][found["default"]]["mae_pct"] < zeror["mae_pct"] / 2
    assert found["tukey_hsd"][0]["significant"]
    assert "did you mean code" in cli(*words, "cod", code=2).stderr


def test_profiles_are_gathered_into_a_table_and_capped(cli):
    table = power_table(8).rename(columns={"dram": "dram_util"}).drop(columns=["alu", "cache"])
    table.to_csv(cli.folder / "t.csv", index=False)
    for name, level in (("light", 1), ("heavy", 9)):
        text = f'"Device","Kernel","dram_utilization"\n,,\n"K40 (0)","k()","Mid ({level})"\n'
        (cli.folder / f"{name}.csv").write_text(text)
        cli("power", "import", f"{name}.csv", "--out", "apps.csv", "--append")
    assert list(pd.read_csv(cli.folder / "apps.csv")["dram_util"]) == [0.1, 0.9]
    rows = cli.json("power", "cap", "900", "t.csv", "apps.csv")
    assert [(row["application"], row["core_mhz"]) for row in rows] == [
        ("light", 1500),
        ("heavy", 1500),
    ]
    assert (
        "--confidence" in cli("power", "cap", "9", "t.csv", "a", "--confidence", "1", code=2).stderr
    )


def test_setting_clocks_is_opt_in(rig):
    with pytest.raises(InputError, match="set_clocks = true"):
        Campaign(read_campaign(campaign_file(rig)))


def test_a_run_is_named_by_its_device_and_its_repeats(rig, monkeypatch):
    def key(*settings):
        campaign = Campaign(read_campaign(campaign_file(rig, "set_clocks = true", *settings)))
        return campaign.simulator.key("work", {"core_mhz": 900})

    first = key()
    assert first == key("repeats = 3") == key('profiler = "ncu"') != key("repeats = 5")
    monkeypatch.setenv("FAKE_UUID", "GPU-other")
    assert key() != first


def test_a_measured_campaign_from_file_to_report(cli, rig):
    rig.program("meter.sh", WALL_METER)
    meter = "meter = { command = ['./meter.sh'], pattern = 'P=(\\S+)' }"
    file = campaign_file(rig, "set_clocks = true", "repeats = 1", meter)
    cli("run", file, "--workers", "2", "--no-train")
    assert not rig.locked()
    rows = cli.json("compare", "clocks")
    found = [row[name] for row in rows for name in ("core_mhz", "power_w", "dynamic_power_w")]
    assert found == pytest.approx([900, 120, 70, 1500, 180, 130])
    cli("report", "clocks", "--out", "report.html")
    assert "Power against the core clock" in (cli.folder / "report.html").read_text()
    file.write_text(file.read_text().replace("[900, 1500]", "[600, 1200]"))
    assert "time on 1 slot:" in cli("run", file, "--workers", "2", "--dry-run").stdout
