"""The report's section on power."""

from warpsweep.report.material import Material
from warpsweep.report.parts import Section


def section(material: Material) -> Section | None:
    return None
