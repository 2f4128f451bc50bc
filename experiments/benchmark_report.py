"""The figures of Tables 8.1 and 8.2, and the claims that no single comparison states."""

import itertools

from matplotlib.figure import Figure

import shiftlab as sl

BOOK = ("unweighted", "importance sampling", "KMM")


def number(row: object) -> str:
    return str(row).split()[0]


def differences(results: sl.runner.Results, first: str, second: str) -> dict[str, int]:
    """By row: −1 if `first` has the lower error, +1 if the higher, 0 if a t-test cannot tell."""
    return {
        number(row): results.gap("test error", first, second, row=row).sign
        for row in results.config.grid["row"]
    }


def little_difference(results: sl.runner.Results) -> tuple[bool, str]:
    signs = [differences(results, *pair) for pair in itertools.combinations(BOOK, 2)]
    apart = [row for row in ("1", "4", "5a", "6b", "9", "10") if any(own[row] for own in signs)]
    return not apart, f"rows where two methods differ: {', '.join(apart) or 'none'}"


def seldom_helps(results: sl.runner.Results) -> tuple[bool, str]:
    signs = {method: list(differences(results, method, BOOK[0]).values()) for method in BOOK[1:]}
    evidence = (
        f"{method} helps in {own.count(-1)} rows of {len(own)} and hurts in {own.count(1)}"
        for method, own in signs.items()
    )
    return all(2 * own.count(-1) < len(own) for own in signs.values()), "; ".join(evidence)


def figure(results: sl.runner.Results) -> Figure:
    """Each row's mean errors beside the published ones."""
    whole, panels = sl.plots.panels(2, 1)
    rows = results.select("test error")
    rows = rows.assign(setting=[number(point["row"]) for point in rows["point"]])
    classes = rows["setting"].str.endswith(("a", "b"))
    for axes, own, name in zip(panels, (~classes, classes), ("NMSE", "test error"), strict=True):
        if own.any():
            sl.plots.bars(axes, rows[own])
        axes.set(xlabel="row", ylabel=name)
        axes.tick_params("x", rotation=0)
    panels[0].set_title("Mean and standard error; black ticks are the published means")
    legend = max((axes.get_legend_handles_labels() for axes in panels), key=lambda both: both[1])
    whole.legend(*legend, loc="outside lower center", ncols=4)
    return whole


def microarray_figure(results: sl.runner.Results) -> Figure:
    """The errors in the rows of Table 8.2 that have their files."""
    rows = results.select("test error")
    rows = rows.assign(setting=[point["row"] for point in rows["point"]])
    return sl.plots.overview(results.summary if rows.empty else rows)
