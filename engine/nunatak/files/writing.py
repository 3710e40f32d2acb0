"""Rows into one file, in the format and the style that COPY's options ask for."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, Protocol

import pyarrow as pa

from nunatak.files import compression
from nunatak.files.options import Options
from nunatak.storage import Storage
from nunatak.storage.secrets import shown_location
from nunatak_sql.errors import BindError, DataError, NotSupportedError
from nunatak_sql.records import record
from nunatak_sql.types import Kind, SqlType

_ROW_GROUP_ROWS = 122_880
_ROW_GROUP_BYTES = 64 * 2**20
_PARQUET_CODECS = ("snappy", "zstd", "gzip", "brotli", "lz4", "lz4_raw", "uncompressed", "none")
_ESCAPES = {"\\t": "\t", "\\n": "\n", "\\r": "\r", "\\r\\n": "\r\n"}


class Encoder(Protocol):
    def __call__(self, reader: pa.RecordBatchReader, output: BinaryIO) -> int:
        """Gives the number of rows."""


@record(slots=True)
class Style:
    encode: Encoder
    codec: str | None  # around the whole file
    ending: str  # for a name that we choose

    def write(
        self, storage: Storage, location: str, schema: pa.Schema, rows: Iterable[pa.RecordBatch]
    ) -> int:
        with (
            storage.replace(location) as file,
            compression.compressing(file, self.codec) as output,
            _explaining(location),
        ):
            return self.encode(pa.RecordBatchReader.from_batches(schema, rows), output)


@contextmanager
def _explaining(location: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(f"Cannot write {shown_location(location)}: {error}") from error


def choose_style(
    format: str, location: str, names: Sequence[str], types: Sequence[SqlType], options: Options
) -> Style:
    if format == "parquet":
        for name, type in zip(names, types, strict=True):
            if lacking := _not_in_parquet(type):
                raise NotSupportedError(
                    f'COPY cannot write the {lacking} of column "{name}" as Parquet. '
                    f"Cast it to {'JSON' if type.holds_variant else 'VARCHAR'}."
                )
        return Style(_parquet_encoder(options), None, ".parquet")
    codec = compression.CODECS[options.choice("compression", compression.CODECS) or "auto"]
    stem, by_ending = compression.split_ending(location)
    codec = by_ending if codec == "auto" else codec
    encode: Encoder
    if format == "json":
        from nunatak.files.text_writers import write_json

        encode = partial(write_json, array=bool(options.switch("array")))
    else:
        encode = _csv_encoder(options, names, "\t" if stem.lower().endswith(".tsv") else ",")
    return Style(encode, codec, f".{format}{compression.ENDINGS.get(codec or '', '')}")


def _not_in_parquet(type: SqlType) -> SqlType | None:
    if type.kind in (Kind.INTERVAL, Kind.VARIANT):
        return type
    return next(filter(None, map(_not_in_parquet, type.children)), None)


def _csv_encoder(options: Options, names: Sequence[str], usual_delimiter: str) -> Encoder:
    from nunatak.files.text_writers import CsvStyle, write_csv

    options.alias("delimiter", "delim", "sep", "separator")
    options.alias("nullstr", "null")
    delimiter = options.text("delimiter")
    quote, newline = options.text("quote"), options.text("new_line")
    forced = options.names("force_quote")
    options.choice("encoding", ("utf-8", "utf8"))
    style = CsvStyle(
        header=options.switch("header") is not False,
        delimiter=usual_delimiter if delimiter is None else _ESCAPES.get(delimiter, delimiter),
        quote='"' if quote is None else quote,
        escape=options.text("escape"),
        null=options.text("nullstr") or "",
        newline="\n" if newline is None else _ESCAPES.get(newline, newline),
        force_quote=names if forced == ["*"] else forced,
        quote_spaces=True,
        escape_formulas=bool(options.switch("escape_formulas")),
    )
    return partial(write_csv, style=style)


def _parquet_encoder(options: Options) -> Encoder:
    options.alias("compression", "codec")
    codec = options.choice("compression", _PARQUET_CODECS) or "snappy"
    codec = {"uncompressed": "none", "lz4_raw": "lz4"}.get(codec, codec)
    level = options.number("compression_level", -131_072, 22)
    if level is not None and codec != "zstd":
        raise BindError("compression_level needs the compression zstd.")
    group_rows = options.number("row_group_size", 1, 2**26) or _ROW_GROUP_ROWS

    def encode(reader: pa.RecordBatchReader, output: BinaryIO) -> int:
        from pyarrow.parquet import ParquetWriter

        count = 0
        writer = ParquetWriter(output, reader.schema, compression=codec, compression_level=level)
        try:
            for group in _row_groups(reader, group_rows):
                writer.write_table(group, group_rows)
                count += group.num_rows
        except BaseException:
            output.close()  # or a pipe would get a footer, and part of the rows pass for all
            raise
        finally:
            if output.closed:
                writer.is_open = False
        writer.close()
        return count

    return encode


def _row_groups(reader: pa.RecordBatchReader, most_rows: int) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = nbytes = 0
    for batch in reader:
        while batch.num_rows:
            held.append(batch.slice(0, most_rows - rows))
            batch = batch.slice(held[-1].num_rows)
            rows, nbytes = rows + held[-1].num_rows, nbytes + held[-1].nbytes
            if rows == most_rows or nbytes >= _ROW_GROUP_BYTES:
                yield pa.Table.from_batches(held)
                held, rows, nbytes = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)
