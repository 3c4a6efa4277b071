"""The error that a given simulator time buys, with short runs and with power on a few runs.

python benchmarks/short_runs.py blind | long
python benchmarks/short_runs.py power [--seeds 5] [--runs 24]

`blind` and `long` fit each program's model to the runs of its live campaign, and test it on random
whole runs that the campaign never saw. The blind programs were chosen after the model was frozen:
do not tune on them. `power` takes test runs out of a recording for each seed, and runs real
campaigns on the rest.
"""

import argparse
from pathlib import Path

import pandas as pd
from gtx480 import LONGER, RECORDING, declared_domain, successful_runs
from replays import replay

from warpsweep.models.encoding import FRACTION
from warpsweep.models.fitting import fit
from warpsweep.models.metrics import mean_error_pct

LIVE = {
    "blind": sorted(LONGER.parent.glob("blind*")),
    "long": [RECORDING.with_name(name) for name in ("long", "long-qv100")],
}
FEWEST_TESTS = 6


def held_out(runs: dict[str, pd.DataFrame], needed: int, seed: int) -> pd.DataFrame:
    """All the whole runs that a campaign cannot need, or else a few."""
    counts = {name: max(len(own) - needed, FEWEST_TESTS) for name, own in runs.items()}
    return pd.concat(runs[name].sample(count, random_state=seed) for name, count in counts.items())


def live(recordings: list[Path]) -> None:
    found = {}
    for recording in recordings:
        tests = successful_runs(recording)
        for name, runs in pd.read_csv(recording / "campaign.csv").groupby("benchmark"):
            whole, test = runs[runs.fraction == 1], tests[name]
            train = runs[runs.outcome == "ok"].rename(columns={"fraction": FRACTION})
            domain = declared_domain(name, "ips", recording=recording)
            assert test[domain.names].merge(runs[domain.names]).empty
            answer = fit(train, "ips", domain).predict(test)
            found[f"{recording.name}/{name}"] = {
                "M instructions": whole.instructions.mean() / 1e6,
                "whole runs": len(whole),
                # A whole run's own first launches are a row too, and took no further time.
                "short runs": ((runs.fraction < 1) & (runs.simulation_s > 0)).sum(),
                "time": runs.simulation_s.sum() / whole.simulation_s.mean(),
                "test runs": len(test),
                "error, %": mean_error_pct(answer.predicted, test.ips),
                "inside the interval, %": 100 * test.ips.between(answer.low, answer.high).mean(),
            }
    table = pd.DataFrame(found).T
    table.loc["mean"] = table.mean()
    print(table.to_string(float_format="{:.1f}".format))


def power(seeds: int, runs: int) -> None:
    recording, found = RECORDING.with_name("gtx480-power"), []
    recorded = successful_runs(recording)
    for seed in range(1, seeds + 1):
        rest = f'sampling = {{ method = "random", runs = {runs}, seed = {seed} }}'
        for mode in ("true", '"sampled"'):
            test, simulator = held_out(recorded, runs, seed), f", power = {mode}"
            found += [
                {
                    "program": ended.benchmark.name,
                    "power": mode,
                    "runs with it": sum("power_w" in run.metrics for run in ended.runs),
                    "error": ended.error_pct(),
                }
                for ended in replay(recording, test, rest, "power_w", simulator)
            ]
        means = pd.DataFrame(found).pivot_table(index="program", columns="power")
        means.loc["mean"] = means.mean()
        print(f"over {seed} seeds, with power's errors in percent\n{means.round(2)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=(*LIVE, "power"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=24)
    given = parser.parse_args()
    if given.study in LIVE:
        live(LIVE[given.study])
    else:
        power(given.seeds, given.runs)


if __name__ == "__main__":
    main()
