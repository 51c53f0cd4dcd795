"""The report: one HTML file, with its scripts and data inside."""

from tuner.reporting.page.document import render, write_report

__all__ = ["render", "write_report"]
