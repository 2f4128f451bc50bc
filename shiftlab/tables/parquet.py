"""Reading a Parquet file, or a directory of them."""

from pathlib import Path

import pandas as pd
import pyarrow
from pyarrow import parquet

from shiftlab.errors import InputError
from shiftlab.tables import frames, limits
from shiftlab.tables.notes import listing


def read_frame(path: Path, source: str) -> pd.DataFrame:
    """The rows, with a named pandas index as columns."""
    try:
        table = _read_directory(path, source) if path.is_dir() else _read_file(path, source)
        frame = frames.convert_arrow_table(table)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{source} cannot be read as Parquet: {error}") from None
    names = [name for name in frame.index.names if name and name not in frame.columns]
    return frame.reset_index(names)


def _read_file(path: Path, source: str) -> pyarrow.Table:
    with parquet.ParquetFile(path) as file:
        _require_small([file.metadata], file.metadata.num_columns, source)
        return file.read()


def _read_directory(path: Path, source: str) -> pyarrow.Table:
    """The files in the order of their paths. A subdirectory named key=value adds a column."""
    from pyarrow import dataset

    if (path / "_delta_log").exists():
        raise InputError(
            f"{source} is a Delta table, whose files also hold deleted rows. Export it as Parquet."
        )
    files = dataset.dataset(path, format="parquet", partitioning="hive")
    fragments = list(files.get_fragments())
    if not fragments:
        raise InputError(f"{source} is a directory with no Parquet files. Give a file.")
    schemas = [fragment.physical_schema for fragment in fragments]
    for fragment, schema in zip(fragments, schemas, strict=True):
        if unmatched_names := set(schema.names) ^ set(schemas[0].names):
            raise InputError(
                f"{fragments[0].path} and {fragment.path} differ in the columns "
                f"{listing(sorted(unmatched_names))}. Put only the files of one table in {source}."
            )
    schema = pyarrow.unify_schemas([files.schema, *schemas], promote_options="permissive")
    _require_small([fragment.metadata for fragment in fragments], len(schema), source)
    return dataset.dataset(path, schema, format="parquet", partitioning="hive").to_table()


def _require_small(files: list[parquet.FileMetaData], column_count: int, source: str) -> None:
    limits.require_shape(source, sum(file.num_rows for file in files), column_count)
    groups = (file.row_group(index) for file in files for index in range(file.num_row_groups))
    limits.require_bytes(source, sum(group.total_byte_size for group in groups))
