import json

from tests.support.cli import wait_until


def test_a_campaign_spreads_over_hosts_and_sets_a_bad_one_aside(lab, toy, cli):
    first, second, third = (host.address for host in lab.hosts)
    other = toy.folder / "other"
    other.mkdir()
    (other / "toy.sh").write_text("#!/bin/sh\necho ips=1\n")
    hosts = f"""
        "{first}", {{ host = "{second}", slots = 3 }},
        {{ host = "{third}", paths = {{ "{toy.folder}" = "{other}" }} }}"""
    toy.hold()
    driver = cli.start("run", toy.campaign(20, lab.section(hosts=hosts)), "--no-train")
    toy.wait_for_starts(5)
    wait_until(lambda: f"{third} is set aside" in driver.log.read_text())
    assert "differs from the file" in driver.log.read_text()

    def use():
        return {h["host"]: h["running"] for h in cli.json("status", "toy")["hosts"]}

    wait_until(lambda: use() == {first: 2, second: 3, third: 0})
    toy.release()
    assert driver.wait() == 0, driver.log.read_text()
    toy.assert_complete()
    wait_until(lambda: not toy.workers())
    assert not list(lab.workdir.iterdir()), "the hosts' disks are their own"

    run = cli.rows("SELECT run FROM runs WHERE ips = 14")[0]["run"]
    assert cli("logs", run).stdout == "run 2: ips=14\n"
    for copy in toy.folder.glob("warpsweep-runs/*/logs/*"):
        copy.unlink()
    assert cli("logs", run).stderr == "", "it is fetched from its host"
    cli("gc", "--older-than", "0s")
    assert not [log for host in lab.hosts for log in host.workdir.glob("*/logs/*")]


def test_simulations_outlive_their_driver_and_a_rebooted_host_returns(lab, toy, cli):
    file = toy.campaign(16, lab.section())
    toy.hold()
    driver = cli.start("run", file, "--no-train")
    toy.wait_for_starts(6)
    driver.kill()
    driver.wait()
    lab.hosts[0].power_off()
    lab.hosts[0].boot()
    assert len(toy.simulators()) >= 4

    driver = cli.start("resume", "toy", "--no-train")
    toy.wait_for_starts(8)
    toy.release()
    assert driver.wait() == 0, driver.log.read_text()
    toy.assert_complete()
    assert toy.starts().total() == 16 + 2


def test_hosts_that_cannot_be_started_are_named(lab, toy, cli):
    hosts = f'{{ host = "{lab.hosts[0].address}", python = "/no/python" }}'
    ended = cli("run", toy.campaign(2, lab.section(hosts=hosts)), "--no-train", code=1)
    assert lab.hosts[0].address in ended.stderr
    assert "set python to its interpreter" in ended.stderr
    assert json.loads(cli("status", "toy", "--json").stdout)["pending"] == 2
