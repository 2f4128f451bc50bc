"""Figures fit for a paper: one style, and the common ways to draw a run's summary."""

import contextlib
import itertools
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

__all__ = [
    "COLORS",
    "MARKERS",
    "bars",
    "legend_below",
    "lines",
    "overview",
    "panels",
    "samples",
    "style",
    "ticks",
]

COLORS = ("#555555", "#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000")
"""Grey, then Okabe and Ito's colours, which readers with colour blindness can tell apart."""

MARKERS = "osD^vP*X"
"""A marker for each of the colours."""


def style() -> contextlib.AbstractContextManager:
    """A context in which to build and save a figure. In it, a `$` in a label is plain text."""
    return matplotlib.rc_context(
        {
            "axes.prop_cycle": cycler(color=COLORS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 9,
            "font.size": 8.5,
            "legend.frameon": False,
            "lines.linewidth": 1.2,
            "lines.markersize": 3.2,
            "pdf.fonttype": 42,
            "savefig.dpi": 200,
            "text.parse_math": False,
        }
    )


def panels(
    rows: int = 1, columns: int = 1, height: float = 2.7, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A page-wide figure and its axes, with `height` inches for each row."""
    figure = Figure(figsize=(7.2, height * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def _errors(rows: pd.DataFrame) -> pd.Series:
    return rows["sd"] / np.sqrt(rows["trials"] - rows["failed"])


def lines(axes: Axes, rows: pd.DataFrame, along: str, dodge: float = 0.0) -> None:
    """Each method's mean and standard error against the grid's key `along`.

    `rows` come from `Results.select`. `dodge` moves neighbouring methods apart by that much.
    """
    groups = rows.groupby("method", sort=False)
    for number, (method, own) in enumerate(groups):
        place = np.array([point[along] for point in own["point"]])
        if dodge:
            place = place + dodge * (number - (groups.ngroups - 1) / 2)
        marker = MARKERS[number % len(MARKERS)]
        axes.errorbar(place, own["mean"], _errors(own), marker=marker, elinewidth=0.7, label=method)
    axes.set_xlabel(along)
    _note_failures(axes, rows)


def ticks(axes: Axes, places: Sequence[Any]) -> None:
    """Label the x axis at exactly these places, as a log scale would not."""
    axes.set_xticks(places, [f"{place:g}" for place in places])
    axes.set_xticks([], minor=True)


def bars(axes: Axes, rows: pd.DataFrame) -> None:
    """A bar for each method at each setting, with standard errors, and published means as ticks."""
    settings = {setting: place for place, setting in enumerate(rows["setting"].unique())}
    groups = rows.groupby("method", sort=False)
    width = 0.8 / groups.ngroups
    for number, (method, own) in enumerate(groups):
        place = own["setting"].map(settings) + width * (number - (groups.ngroups - 1) / 2)
        errors = _errors(own).fillna(0)
        axes.bar(place, own["mean"], 0.9 * width, yerr=errors, error_kw={"lw": 0.8}, label=method)
        axes.plot(place, own["published"], "k_", markersize=9)
    named = {setting: place for setting, place in settings.items() if setting}
    labels = [textwrap.fill(setting, 64 // min(len(named), 4)) for setting in named]
    axes.set_xticks(list(named.values()), labels, rotation=90 * (len(named) > 4))
    _note_failures(axes, rows)


def samples(axes: Axes, train: Sequence[Any] | None, test: Sequence[Any] | None = None) -> None:
    """The training pairs (x, y) as circles and the test pairs as crosses, behind any curves."""
    if train is not None:
        axes.plot(*train, "o", color="0.35", mfc="none", mew=0.6, label="training", zorder=0)
    if test is not None:
        axes.plot(*test, "+", color=COLORS[6], ms=4, mew=0.7, label="test", zorder=0)


def legend_below(figure: Figure, axes: Axes, columns: int) -> None:
    """The legend of `axes`, under all the panels of `figure`."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns)


def plain_logs(figure: Figure) -> None:
    """Label log axes with plain numbers, since `style` would show their mathematics as source."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(LogFormatter())


def _note_failures(axes: Axes, rows: pd.DataFrame) -> None:
    if failed := rows["failed"].sum():
        axes.set_title(f"{failed} failed", loc="right", fontsize=7, color=COLORS[5])


def overview(summary: pd.DataFrame) -> Figure:
    """A panel of bars for each metric: the figure of a config that names none."""
    groups = summary.groupby("metric", sort=False)
    across = min(groups.ngroups, 4) if summary["setting"].nunique() == 1 else 1
    figure, axes = panels(-(-groups.ngroups // across), across)
    colors = dict(zip(summary["method"].unique(), itertools.cycle(COLORS)))
    for own, (metric, rows) in zip(axes, groups, strict=False):
        own.set_prop_cycle(color=[colors[method] for method in rows["method"].unique()])
        bars(own, rows)
        own.set_ylabel(str(metric))
        if 0 < 30 * rows["mean"].min() < rows["mean"].max():
            own.set_yscale("log")
    for spare in axes[groups.ngroups :]:
        spare.remove()
    keys: dict[str, Artist] = {method: Patch(color=color) for method, color in colors.items()}
    if summary["published"].notna().any():
        keys["published mean"] = Line2D([], [], color="k", marker="_", ms=9, ls="")
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=min(len(keys), 4))
    return figure
