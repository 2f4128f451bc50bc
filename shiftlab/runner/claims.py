"""Judging a config's claims by a run's results."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator

import pandas as pd

from shiftlab.runner.config import Claim, label
from shiftlab.runner.results import Results, Verdict

MISSING_RESULTS = "some of the results to compare are missing"

_PRINTED_NAN = re.compile(r"(?<![\w-])[+-]?nan(?![\w-])")


def judge(claim: Claim, check: Callable | None, results: Results) -> Verdict:
    """The verdict on `claim`. There is none if it depends on a missing result, or on NaN."""
    if results.summary["mean"].isna().all():
        return Verdict(claim.text, None, "every trial failed")
    if check is None:
        return _compare(claim, results)
    verdict = _run_check(claim, check, results)
    if verdict.holds is not None:
        for imputed in _impute_failed_cells(results):
            if _run_check(claim, check, imputed) != verdict:
                return Verdict(claim.text, None, MISSING_RESULTS)
    return verdict


def _run_check(claim: Claim, check: Callable, results: Results) -> Verdict:
    try:
        holds, evidence = check(results)
    except (LookupError, ValueError, ZeroDivisionError) as error:
        return Verdict(claim.text, None, f"its check raised {type(error).__name__}: {error}")
    if pd.isna(holds) or _PRINTED_NAN.search(str(evidence)):
        return Verdict(claim.text, None, f"its check computed an undefined value: {evidence}")
    return Verdict(claim.text, bool(holds), str(evidence))


def _impute_failed_cells(results: Results) -> Iterator[Results]:
    """`results` with a low, a typical and a high value wherever all trials of a cell failed.

    A comparison with NaN is false and pandas skips NaN, so a check cannot be relied on to notice
    such a cell. It depends on one if filling the cell changes what it returns.
    """
    keys = ["setting", "method", "metric"]
    failed_cells = results.summary.loc[results.summary["mean"].isna(), keys]
    if failed_cells.empty:
        return
    trials = results.trials
    all_rows = failed_cells.merge(trials[["setting", "trial"]].drop_duplicates())
    rows = pd.concat([trials, all_rows]).drop_duplicates([*keys, "trial"], ignore_index=True)
    is_imputed = pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(failed_cells))
    extreme = 1000 * (1 + trials["value"].abs().max())
    typical = rows.groupby("metric")["value"].transform("median").fillna(0)
    for value in (-extreme, typical, extreme):
        imputed_rows = rows.assign(value=rows["value"].mask(is_imputed, value))
        yield dataclasses.replace(results, trials=imputed_rows)


def _compare(claim: Claim, results: Results) -> Verdict:
    gaps = [
        (results.gap(str(claim.metric), str(claim.lower), other, **point), other, label(point))
        for point in filter(claim.covers, results.config.points)
        for other in claim.than
    ]
    if not gaps or not all(math.isfinite(gap.mean + gap.margin) for gap, *_ in gaps):
        return Verdict(claim.text, None, MISSING_RESULTS)
    wins = sum(gap.sign < 0 for gap, *_ in gaps)
    gap, other, setting = max(gaps, key=lambda entry: entry[0].mean + entry[0].margin)
    evidence = f"{claim.lower} − {other} is {gap}"
    evidence += f" at {setting}" if setting else ""
    if len(gaps) > 1:
        evidence = f"lower in {wins} of {len(gaps)} comparisons; at worst, {evidence}"
    return Verdict(claim.text, wins == len(gaps), evidence)
