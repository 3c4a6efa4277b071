"""The recorded GTX480 runs, and what a campaign on them tells the models."""

import json
from functools import cache
from pathlib import Path

import pandas as pd

from warpsweep.analysis.domain import domain_of
from warpsweep.campaign.facts import Facts
from warpsweep.campaign.space.occupancy import Core
from warpsweep.campaign.space.presets import GTX480, PRESETS
from warpsweep.campaign.space.space import Parameter, Space
from warpsweep.models.domain import Domain

RECORDING = Path(__file__).parents[1] / "orchestrator" / "recordings" / "gtx480"
STUDY = RECORDING.with_name("gtx480-study")
LONGER = Path(__file__).parent / "data" / "longer"
# Small programs that thrash, gather or stream, on a third of a GTX480 and on a small QV100.
BROAD = (LONGER.with_name("broad"), LONGER.with_name("broad-qv100"))
# The bottleneck learner was developed on these, and its priors are tuned on them.
DEVELOPMENT = (STUDY, LONGER, *BROAD)


def successful_runs(recording: Path = RECORDING) -> dict[str, pd.DataFrame]:
    """Each benchmark's successful runs, in sampling order."""
    runs = pd.read_csv(recording / "runs.csv")
    return {str(name): rows for name, rows in runs[runs.outcome == "ok"].groupby("benchmark")}


@cache
def declared_domain(
    benchmark: str, target: str, with_kernels: bool = True, recording: Path = RECORDING
) -> Domain:
    levels, base = PRESETS["qig"], GTX480
    if (configs := recording / "configs.json").exists():  # It is of another GPU and space.
        base, runs = json.loads(configs.read_text())["base"], pd.read_csv(recording / "runs.csv")
        levels = {name: sorted(set(runs[name].tolist())) for name in runs if name in base}
    space = Space([Parameter(name, tuple(values)) for name, values in levels.items()])
    facts = Facts(space, [target], is_gpu=True, core=Core.of(space, base))
    kernels = pd.read_csv(recording / "kernels.csv").query("benchmark == @benchmark")
    return domain_of(facts, kernels.to_dict("records") if with_kernels else [], target)
