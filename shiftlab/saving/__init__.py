"""Fits and models on disk, in a versioned format that runs no code when it is loaded."""

from shiftlab.saving.archive import load, save

__all__ = ["load", "save"]
