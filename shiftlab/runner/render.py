"""Results as text: CSV, Markdown and LaTeX. Names from a user stay text in each."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from shiftlab.runner.results import Results

LEGEND = (
    "Mean ± standard deviation over {trials} trials. Bold marks the best mean of a row, and those "
    "that a paired t-test at 5% cannot tell from it."
)


class Cell(NamedTuple):
    text: str
    bold: bool = False


def tables(results: Results) -> Iterator[tuple[str, list[list[Cell]]]]:
    """Each metric's name and table, with a row for each setting and a column for each method."""
    for metric, rows in results.summary.groupby("metric", sort=False):
        methods = list(rows["method"].unique())
        table = [[Cell(name) for name in ("setting", *methods)]]
        for setting, own in rows.groupby("setting", sort=False):
            cells = {row.method: _cell(row) for row in own.itertuples()}
            table.append([Cell(str(setting) or "all"), *(cells.get(m, Cell("")) for m in methods)])
        yield title(results, str(metric)), table


def title(results: Results, metric: str) -> str:
    """The metric's name, with its scale."""
    scale = results.config.metric(metric).scale
    return metric if scale == 1 else f"{metric} × {scale:g}"


def legend(results: Results) -> str:
    counts = sorted(set(results.summary["trials"])) or [0]
    if counts == [1]:
        return "One trial. Bold marks the best value of a row."
    return LEGEND.format(trials=counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}")


def _cell(row: Any) -> Cell:
    parts = [] if math.isnan(row.mean) else [_spread(row.mean, row.sd, ".4g", ".2g")]
    if not math.isnan(row.published):
        error = "" if math.isnan(row.published_se) else f", standard error {row.published_se:g}"
        parts.append(f"(published: {_spread(row.published, row.published_sd, 'g', 'g')}{error})")
    if row.failed:
        parts.append(f"({row.failed} failed)")
    return Cell(" ".join(parts), row.best)


def _spread(mean: float, sd: float, mean_format: str, sd_format: str) -> str:
    return format(mean, mean_format) + (
        "" if math.isnan(sd) else f" ± {float(format(sd, sd_format)):g}"
    )


def claims(results: Results) -> pd.DataFrame:
    rows = [(verdict.claim, verdict.word, verdict.evidence) for verdict in results.verdicts]
    return pd.DataFrame(rows, columns=["claim", "verdict", "evidence"])


def verdicts(results: Results) -> list[str]:
    """A line for stand-in data, if the config has any, and one for each claim."""
    lines = [f"Stand-in data: {results.config.stand_in}"] if results.config.stand_in else []
    return lines + [f"{v.word.capitalize()}: {v.claim} ({v.evidence})" for v in results.verdicts]


def csv(frame: pd.DataFrame) -> str:
    """`frame` as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return frame.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True).to_csv(
        index=False, lineterminator="\n"
    )


def markdown_text(text: str) -> str:
    """`text` on one line, with nothing in it that Markdown would act on."""
    text = re.sub(r"[\\`*_\[\]|#~$!]", r"\\\g<0>", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(results: Results) -> str:
    config, escape = results.config, markdown_text
    blocks = [f"# {escape(config.title or 'Results')}", escape(config.notes)]
    for name, table in tables(results):
        lines = [f"| {' | '.join(row)} |" for row in _marked(table, escape, "**{}**")]
        lines.insert(1, "|---" * len(table[0]) + "|")
        blocks += [f"## {escape(name)}", "\n".join(lines)]
    blocks += [legend(results), "\n".join(f"- {escape(line)}" for line in verdicts(results))]
    return "\n\n".join(filter(None, blocks)) + "\n"


_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
}


def latex(results: Results) -> str:
    """One `table` for each metric. It needs no package."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))

    config, lines = results.config, []
    for name, table in tables(results):
        head, *body = (" & ".join(row) + r" \\" for row in _marked(table, escape, r"\textbf{{{}}}"))
        caption = f"{config.title or 'Results'}: {name}. {legend(results)}"
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{escape(caption)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}", r"\hline", head, r"\hline"]
        lines += [*body, r"\hline", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def _marked(table: list[list[Cell]], escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [[(bold if c.bold else "{}").format(escape(c.text)) for c in row] for row in table]
