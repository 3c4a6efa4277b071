"""The blind figure of docs/accuracy.md is of this very model. A change needs a new blind test."""

import runpy
from pathlib import Path

import pytest

from warpsweep.models.fitting import fit

RECORDED = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "gtx480.py"))


@pytest.mark.parametrize(
    ("name", "ratios", "doubts"),
    [
        ("syr2k", [0.9995, 1.7724, 0.9868, 1.0498], [0.0325, 0.01298, 0.00211, 0.01326]),
        ("mvt", [0.9903, 1.0037, 0.9658, 0.9913], [0.0325, 0.01613, 0.00628, 0.01647]),
    ],
)
def test_a_thrashing_program_gets_the_model_that_was_tested_blind(name, ratios, doubts):
    recording = RECORDED["BROAD"][0]
    runs = RECORDED["successful_runs"](recording)[name]
    domain = RECORDED["declared_domain"](name, "ips", recording=recording)
    model = fit(runs[:12], "ips", domain, learner="bottleneck", validate=False)
    test = runs[12:16]
    assert (model.mean(test) / test.ips).tolist() == pytest.approx(ratios, rel=1e-3)
    doubt = model.model.members["bottleneck"].doubt(model.encoding.inputs(domain.read(test)))
    assert doubt[0] == pytest.approx(doubts, rel=1e-2)
