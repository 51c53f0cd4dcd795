"""The report: one HTML file, with its scripts and data inside."""

from tuner.reporting.page.render import write_report

__all__ = ["write_report"]
