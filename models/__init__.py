"""Surrogate models and what they say about a design space.

Names are imported on first use, so that declaring a domain does not load XGBoost.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from warpsweep.models.domain import Derived, Domain, Factor, Scaling
    from warpsweep.models.errors import ModelInputError
    from warpsweep.models.fitting import LEARNERS, fit
    from warpsweep.models.metrics import mean_error_pct
    from warpsweep.models.sensitivity.curves import effect_curve, response_surface
    from warpsweep.models.sensitivity.explanation import Explanation, explain
    from warpsweep.models.storage import load
    from warpsweep.models.surrogate import Surrogate

_EXPORTS = {
    "domain": ("Derived", "Domain", "Factor", "Scaling"),
    "errors": ("ModelInputError",),
    "fitting": ("LEARNERS", "fit"),
    "metrics": ("mean_error_pct",),
    "sensitivity.curves": ("effect_curve", "response_surface"),
    "sensitivity.explanation": ("Explanation", "explain"),
    "storage": ("load",),
    "surrogate": ("Surrogate",),
}

__all__ = [
    "LEARNERS",
    "Derived",
    "Domain",
    "Explanation",
    "Factor",
    "ModelInputError",
    "Scaling",
    "Surrogate",
    "effect_curve",
    "explain",
    "fit",
    "load",
    "mean_error_pct",
    "response_surface",
]


def __getattr__(name: str) -> object:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
