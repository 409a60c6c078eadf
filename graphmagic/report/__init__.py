"""The report of a run, as data, text, HTML and a picture. Importing it loads none of the libraries that draw."""

from graphmagic.report.explanation import explain
from graphmagic.report.record import Report, last_report

__all__ = ["Report", "explain", "last_report"]
