"""The Python API. Import its names from `warpsweep`."""

from warpsweep.api.study import Explanation, Study
from warpsweep.importing.storing import Imported

__all__ = ["Explanation", "Imported", "Study"]
