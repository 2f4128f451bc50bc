"""Gene expression studies. Their authors publish no CSV files, so a user supplies these."""

import io

import numpy as np

from shiftlab.datasets.labelled import Labelled
from shiftlab.datasets.sources import Source
from shiftlab.errors import DataError


def _source(name: str) -> Source:
    return Source(f"microarray/{name}.csv", "the sources in shiftlab's docs/large-tables.md", None)


def has_microarray(name: str) -> bool:
    """Whether `microarray/NAME.csv` is in a data folder."""
    return _source(name).find() is not None


def microarray_studies(*names: str) -> list[Labelled]:
    """The studies in `microarray/NAME.csv`, each cut to the genes that all of them have.

    A file has a row for each sample, a column for each gene, and a column `label`. That has the
    same two values in every file. The first in sorted order becomes +1, as Normal does by Tumor.
    """
    import pandas as pd

    sources, tables = [_source(name) for name in names], []
    for source in sources:
        content = io.BytesIO(source.read())
        try:
            table = pd.read_csv(content, index_col=False, low_memory=False)
        except ValueError as error:
            raise DataError(f"{source.name} is not a CSV file in UTF-8 ({error}).") from None
        if "label" not in table or table["label"].isna().any() or table["label"].nunique() != 2:
            raise DataError(
                f"{source.name} needs a column `label` with two values and no blanks, and commas "
                "between its columns."
            )
        tables.append(table.loc[:, ~table.columns.str.startswith("Unnamed: ")])  # row names
    files = " and ".join(source.name for source in sources)
    labels = sorted({str(value) for table in tables for value in table["label"]})
    if len(labels) != 2:
        raise DataError(f"{files} must use the same two labels, not {labels}.")
    genes = sorted(set.intersection(*(set(table) for table in tables)) - {"label"})
    if not genes:
        raise DataError(f"There is no gene that heads a column in {files}.")
    studies = []
    for source, table in zip(sources, tables, strict=True):
        x = pd.to_numeric(table[genes].to_numpy().ravel(), errors="coerce").reshape(len(table), -1)
        if len(faults := np.argwhere(~np.isfinite(x))):
            row, gene = faults[0]
            raise DataError(f"{source.name} has no number for {genes[gene]} in sample {row + 1}.")
        y = np.where(table["label"].astype(str) == labels[0], 1, -1)
        studies.append(Labelled(x.astype(float), y))
    return studies
