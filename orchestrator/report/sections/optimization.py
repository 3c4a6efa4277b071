"""The report's section on optimization."""

from warpsweep.report.material import Material
from warpsweep.report.parts import Section


def section(material: Material) -> Section | None:
    return None
