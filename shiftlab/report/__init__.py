"""A diagnosis for people to read: as a terminal summary, and as an HTML page."""

from shiftlab.report.html import fragment, page
from shiftlab.report.terminal import summary

__all__ = ["fragment", "page", "summary"]
