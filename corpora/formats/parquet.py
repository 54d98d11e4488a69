"""Parquet: a table of records, read in batches."""

import io
from collections.abc import Iterator
from typing import Any

from corpora import limits
from corpora.extras import require
from corpora.notes import log
from corpora.streams import Stream, UnreadableError, quote


def read_parquet(stream: Stream) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record, with its row counted from 1."""
    parquet = require("pyarrow.parquet", "parquet")
    arrow = require("pyarrow", "parquet")
    # The table's index is at the file's end, so what comes through a pipe is read whole.
    path = stream.plain_path
    with path.open("rb") if path else io.BytesIO(stream.data()) as source:
        size = source.seek(0, io.SEEK_END)
        try:
            # In nanoseconds, the dates of Spark and Hive wrap around past the year 2262.
            table = parquet.ParquetFile(source, coerce_int96_timestamp_unit="us")
            yield from enumerate(_records(table, size, stream.name), 1)
        except limits.LimitError:
            raise
        except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
            problem = str(error).partition("\n")[0]
            raise UnreadableError(stream.name, f"a damaged Parquet file ({problem})") from error


def _records(table: Any, size: int, name: str) -> Iterator[dict[str, Any]]:
    about = table.metadata
    groups = [about.row_group(number).total_byte_size for number in range(about.num_row_groups)]
    # A run of equal values takes almost no space, yet each row costs far more than 16 bytes.
    limits.check_unpacked(max(sum(groups), 16 * about.num_rows), size, name)
    columns = []
    for column in table.schema_arrow:
        if _holds_bytes(column.type):
            log.warning(
                "%s: the column %s holds bytes, so it was left out", name, quote(column.name)
            )
        elif not column.name.startswith("__index_level_"):  # pandas' unnamed index
            columns.append(column.name)
    # One stored value may be repeated in every row, so batches shrink as row groups grow.
    rows = min(1024, max(8, limits.FILE_SIZE // max([1, *groups])))
    unpacked = 0
    for batch in table.iter_batches(rows, columns=columns, use_threads=False):
        batch = _with_plain_types(batch)
        unpacked += batch.nbytes
        limits.check_unpacked(unpacked, size, name)
        yield from batch.to_pylist(maps_as_pydicts="lossy")


def _holds_bytes(kind: Any) -> bool:
    return str(kind).startswith(("binary", "large_binary", "fixed_size_binary")) or any(
        _holds_bytes(kind.field(number).type) for number in range(kind.num_fields)
    )


def _with_plain_types(batch: Any) -> Any:
    """The batch with types that Python has, and with floats as short as they were written."""
    arrow = require("pyarrow", "parquet")
    columns = []
    for column in batch.columns:
        kind = column.type
        if arrow.types.is_dictionary(kind):
            column = column.dictionary_decode()
        elif arrow.types.is_timestamp(kind):
            column = column.cast(arrow.timestamp("us", kind.tz), safe=False)
        elif arrow.types.is_float32(kind):
            column = column.cast(arrow.string()).cast(arrow.float64())
        elif arrow.types.is_decimal(kind) and kind.scale == 0:  # Databases export their keys so.
            column = column.cast(arrow.string())
        columns.append(column)
    return arrow.record_batch(columns, names=batch.schema.names)
