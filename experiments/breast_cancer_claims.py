"""What §8.6.2 says of Figures 8.2 to 8.5. Unless stated, errors are averaged along the x axis."""

import pandas as pd

from shiftlab.runner import Gap, Results

ERROR, SCORE = "test error", "CV error"
WEIGHTINGS, SMALL = ("importance sampling", "KMM"), [0.01, 0.1]


def errors(results: Results) -> pd.DataFrame:
    """The mean errors, by C and by method."""
    return pd.DataFrame({c: results.values(ERROR, c=c).mean() for c in results.config.grid["c"]}).T


def c_of_most_gain(table: pd.DataFrame, method: str) -> float:
    return (table["unweighted"] - table[method]).idxmax()


def small_c_gains_most(results: Results) -> tuple[bool, str]:
    best = {method: c_of_most_gain(errors(results), method) for method in WEIGHTINGS}
    gains = {method: results.gap(ERROR, "unweighted", method, c=c) for method, c in best.items()}
    holds = all(best[method] < 1 and gains[method].sign > 0 for method in WEIGHTINGS)
    return holds, "; ".join(f"{own} gains {gains[own]} at C = {best[own]:g}" for own in WEIGHTINGS)


def close_to_the_best_c(results: Results) -> tuple[bool, str]:
    table, closed = errors(results), {}
    for method in WEIGHTINGS:
        there = table.loc[c_of_most_gain(table, method)]
        gap = there["unweighted"] - table["unweighted"].min()
        closed[method] = (there["unweighted"] - there[method]) / gap if gap else 0.0
    evidence = "; ".join(f"{method} closes {share:.0%}" for method, share in closed.items())
    return min(closed.values()) >= 0.9, evidence


def no_consistent_effect(results: Results) -> tuple[bool, str]:
    means = results.values(ERROR, c=[1.0, 10.0]).groupby("setting").mean()
    gaps = means["KMM"] - means["unweighted"]
    better, worse = (gaps < 0).sum(), (gaps > 0).sum()
    evidence = f"it is better at {better} of {len(gaps)} points, and worse at {worse}"
    return max(better, worse) < len(gaps), evidence


def large_c_gains(results: Results) -> tuple[bool, str]:
    gain = results.gap(ERROR, "unweighted", "KMM", c=100.0)
    return gain.sign > 0, f"it gains {gain}"


def rows_narrow_the_gain(results: Results) -> tuple[bool, str]:
    sizes = [point["train_size"] for point in results.config.points]

    def gain(size: int) -> pd.Series:
        table = results.values(ERROR, c=SMALL, train_size=size).groupby("trial").mean()
        return table["unweighted"] - table[list(WEIGHTINGS)].mean(axis=1)

    fall = Gap.of(gain(min(sizes)) - gain(max(sizes)))
    return fall.sign > 0, f"from {min(sizes)} to {max(sizes)} rows, their gain falls by {fall}"


def ten_is_best(results: Results) -> tuple[bool, str]:
    means = results.values(SCORE).groupby("setting").mean()
    best = means.loc[:, ~means.columns.str.startswith("default")].idxmin().value_counts()
    evidence = ", ".join(f"{count} at {setting}" for setting, count in best.items())
    return list(best.index) == ["width=10.0"], f"the five scores' minima: {evidence}"


def one_is_as_good(results: Results) -> tuple[bool, str]:
    one, ten = (results.values(SCORE, width=width).droplevel("setting") for width in (1.0, 10.0))
    gaps = {kind: Gap.of((one - ten)[f"KMM, {kind} CV"]) for kind in ("plain", "weighted")}
    evidence = "; ".join(f"{kind} CV differs by {gap}" for kind, gap in gaps.items())
    return not any(gap.sign for gap in gaps.values()), evidence
