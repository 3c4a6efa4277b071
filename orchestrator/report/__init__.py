"""The HTML report, which is one file that needs nothing else, and its figures as files."""

from warpsweep.report.page import write_report

__all__ = ["write_report"]
