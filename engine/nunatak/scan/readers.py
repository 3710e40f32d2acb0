"""Streaming any data or delete file through pyarrow or fastavro."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import accumulate
from typing import Any

import pyarrow as pa

from nunatak.iceberg.faults import decoding
from nunatak.scan.layouts import File, Footer, check_rows, footer_of, kind_of, opened
from nunatak.scan.remote import ITEMS_AHEAD, ahead, is_remote
from nunatak.scan.remote_parquet import Chunks
from nunatak.storage import Storage

_BATCH_ROWS = 32_768
_BUFFER_BYTES = 2**16
_AVRO_BATCH_ROWS = 4_096  # each is a Python object for a moment


def read_batches(storage: Storage, file: File, names: list[str]) -> Iterator[pa.RecordBatch]:
    """Every row of the named top-level columns, in order and as stored."""
    path = storage.resolve(file.path)
    if file.format == "parquet" and is_remote(path):
        count = len(footer_of(storage, file, path).row_groups)
        chunks = (Chunks(storage, file, [number], names) for number in range(count))
        yield from (batch for _, _, batch in read_chunks(chunks, names))
        return
    read = {"parquet": _parquet_batches, "orc": _orc_batches, "avro": _avro_batches}[file.format]
    rows = 0
    with opened(storage, file, path) as source:
        for batch in read(source, names):
            batch.validate(full=True)  # the readers let text through that is not UTF-8
            rows += batch.num_rows
            yield batch
    check_rows(file, path, rows)


def read_chunks(
    wanted: Iterable[Chunks], names: list[str], most_ahead: int = ITEMS_AHEAD
) -> Iterator[tuple[File, int, pa.RecordBatch]]:
    """Batches of remote row groups, each with its file and the position of its first row."""
    for chunks, source in ahead(wanted, Chunks.fetch, lambda each: each.nbytes, most_ahead):
        with decoding(kind_of(chunks.file), chunks.path):
            parquet = _open_parquet(source, metadata=chunks.footer.metadata, pre_buffer=False)
            for position, batch in _placed(parquet, chunks.footer, chunks.row_groups, names):
                yield chunks.file, position, batch


def read_some(
    storage: Storage, file: File, numbers: Iterable[int], names: list[str]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Batches of a local file's row groups, each with the position of its first row."""
    path = storage.resolve(file.path)
    footer = footer_of(storage, file, path)
    with opened(storage, file, path) as source:
        yield from _placed(_open_parquet(source), footer, numbers, names)


def _placed(
    parquet: Any, footer: Footer, numbers: Iterable[int], names: list[str]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    starts = list(accumulate(footer.row_groups, initial=0))
    for number in numbers:
        position = starts[number]
        group = _row_group(parquet, number, names)
        for column in group.columns:
            _validate(column)
        for batch in group.to_batches(_BATCH_ROWS):
            yield position, batch
            position += batch.num_rows


def stream_row_group(
    storage: Storage, file: File, number: int, name: str, rows: int
) -> Iterator[pa.Array]:
    """One column of a row group, some rows at a time. None can be trusted until the last."""
    path = storage.resolve(file.path)
    with ExitStack() as stack:
        if is_remote(path):
            chunks = Chunks(storage, file, [number], [name])
            stack.enter_context(decoding(kind_of(file), path))
            source, options = chunks.fetch(), {"metadata": chunks.footer.metadata}
        else:
            source, options = stack.enter_context(opened(storage, file, path)), {}
        parquet = _open_parquet(source, pre_buffer=False, buffer_size=_BUFFER_BYTES, **options)
        found, expected = 0, parquet.metadata.row_group(number).num_rows
        for batch in parquet.iter_batches(rows, [number], [name], use_threads=False):
            if (found := found + batch.num_rows) > expected:
                break
            _validate(batch[name])
            yield batch[name]
        if found != expected:
            raise ValueError(f"row group {number} holds {found} of its {expected} rows")


def read_row_groups(
    storage: Storage, file: File, numbers: range, name: str, fetched: Any = None
) -> pa.ChunkedArray:
    """One top-level column of a Parquet file, as stored. `fetched` is from `Chunks.fetch`."""
    path = storage.resolve(file.path)
    if not is_remote(path):
        with opened(storage, file, path) as source:
            return _column(_open_parquet(source), numbers, name)
    chunks = Chunks(storage, file, numbers, [name])
    with decoding(kind_of(file), path):
        source, metadata = fetched or chunks.fetch(), chunks.footer.metadata
        return _column(_open_parquet(source, metadata=metadata, pre_buffer=False), numbers, name)


def _column(parquet: Any, numbers: range, name: str) -> pa.ChunkedArray:
    chunks = [c for number in numbers for c in _row_group(parquet, number, [name])[name].chunks]
    column = pa.chunked_array(chunks)
    _validate(column)
    return column


def _validate(column: pa.Array | pa.ChunkedArray) -> None:
    """Counting each decimal's digits is slow, and the native reader does not either."""
    column.validate(full=not pa.types.is_decimal(column.type))


def _open_parquet(source: Any, **options: Any) -> Any:
    from pyarrow.parquet import ParquetFile

    return ParquetFile(
        source,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        arrow_extensions_enabled=False,
        **options,
    )


def _row_group(parquet: Any, number: int, names: list[str]) -> pa.Table:
    # pyarrow skips a page of an unknown type in silence, which would shift every later row.
    # So no row leaves before its whole group is counted.
    group = parquet.read_row_group(number, names, use_threads=False)
    expected = parquet.metadata.row_group(number).num_rows
    if group.num_rows != expected:
        raise ValueError(f"row group {number} holds {group.num_rows} of its {expected} rows")
    return group


def _parquet_batches(source: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
    parquet = _open_parquet(source)
    for number in range(parquet.num_row_groups):
        yield from _row_group(parquet, number, names).to_batches(_BATCH_ROWS)


def _orc_batches(source: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
    from pyarrow.orc import ORCFile

    orc = ORCFile(source)
    # The reader takes a dot for a step into a struct, and no columns for all of them.
    names = names or orc.schema.names[:1]
    columns = None if any("." in name for name in names) else names
    for index in range(orc.nstripes):
        stripe = orc.read_stripe(index, columns)
        for start in range(0, stripe.num_rows, _BATCH_ROWS):
            yield stripe.slice(start, _BATCH_ROWS)


def _avro_batches(source: Any, names: list[str]) -> Iterator[pa.RecordBatch]:
    from nunatak.scan.avro_data import AvroData

    return AvroData(source).batches(names, _AVRO_BATCH_ROWS)
