"""Parquet files on DataFusion's own reader."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from nunatak.execution.context import new_context, new_runtime
from nunatak.execution.scans.remote import NativeStoreError
from nunatak.execution.stage import Stage
from nunatak.iceberg.faults import corrupt
from nunatak.scan.groups import FileGroup
from nunatak.scan.layouts import Layout, footer_of
from nunatak.scan.projection import Reading, Rows, bare_type, is_physical
from nunatak_sql.errors import InternalError, StorageError
from nunatak_sql.types import quote_identifier, quote_text

_GROUPS = "native groups"
_LOOSE_FILES = "native files of no table"
_SPLIT_SETTING = "optimizer.repartition_file_min_size"
_MANY_FILES = 32
_TRAILER_BYTES = 8
_SPLIT_BYTES = 1 << 20  # its default
_SOUNDS_LIKE_A_FILE = re.compile(r"parquet|object ?store|io error|panic", re.I)

# What CREATE EXTERNAL TABLE can declare: by stored type, the SQL and the type that it then has.
_DECLARABLE = {
    pa.bool_(): ("BOOLEAN", pa.bool_()),
    pa.int32(): ("INT", pa.int32()),
    pa.int64(): ("BIGINT", pa.int64()),
    pa.float32(): ("FLOAT", pa.float32()),
    pa.float64(): ("DOUBLE", pa.float64()),
    pa.date32(): ("DATE", pa.date32()),
    pa.timestamp("us"): ("TIMESTAMP(6)", pa.timestamp("us")),
    pa.string(): ("VARCHAR", pa.string_view()),
    pa.large_string(): ("VARCHAR", pa.string_view()),
    pa.string_view(): ("VARCHAR", pa.string_view()),
    pa.binary(): ("BYTEA", pa.binary()),
    pa.large_binary(): ("BYTEA", pa.binary()),
    pa.timestamp("us", "UTC"): ("TIMESTAMP(6) WITH TIME ZONE", pa.timestamp("us", "UTC")),
}
_CAST_NAMES = {
    pa.int32(): "Int32",
    pa.int64(): "Int64",
    pa.float64(): "Float64",
    pa.timestamp("us"): "Timestamp(Microsecond, None)",
    pa.timestamp("ns"): "Timestamp(Nanosecond, None)",
    pa.timestamp("us", "UTC"): 'Timestamp(Microsecond, Some("UTC"))',
    pa.timestamp("ns", "UTC"): 'Timestamp(Nanosecond, Some("UTC"))',
}


class _Columns(NamedTuple):
    """The columns of an external table: its SQL declaration, if any, and their types by name."""

    declaration: str
    types: Mapping[str, pa.DataType]


def native_select(stage: Stage, group: FileGroup, readings: Mapping[str, Reading]) -> str:
    """A SELECT of each reading under its name."""
    stored = [reading.stored for reading in readings.values() if reading.stored is not None]
    if not group.urls:
        stage.memo.setdefault(_GROUPS, []).append((group, stored))
    try:
        table, types = _external_table(stage, group, stored)
    except Exception as error:
        if group.urls:
            raise NativeStoreError from None
        blame_file(stage, str(error))
        raise
    items = []
    for name, reading in readings.items():
        sql = _plain_sql(reading, types) or _function_sql(stage, group, reading, types)
        items.append(f"{sql} AS {name}")
    return f"SELECT {', '.join(items) or 'true AS nothing'} FROM {table}"


def reads_natively(layout: Layout, positions: Iterable[int]) -> bool:
    """Whether `loose_select` can read these columns."""
    declared, fields = _declared_columns(layout).types, layout.fields
    return bool(declared) and all(
        at < len(fields)
        and fields[at].name in declared
        and not isinstance(fields[at].type, pa.BaseExtensionType)
        for at in positions
    )


def loose_select(
    stage: Stage, layout: Layout, files: Mapping[str, int], positions: Mapping[str, int]
) -> str:
    """A SELECT of named columns from local files of no table, given with their row group counts."""
    name, urls = stage.new_name("files"), [_url(path) for path in files]
    declared = _declared_columns(layout)
    stored = {alias: layout.fields[at].name for alias, at in positions.items()}
    stage.memo.setdefault(_LOOSE_FILES, []).extend((p, [*stored.values()]) for p in files)
    if "TIME ZONE" in declared.declaration:
        stage.set_option("execution.time_zone", "UTC")
    try:
        stage.ctx.sql(_create(name, declared.declaration, urls))
    except Exception as error:
        blame_file(stage, str(error))
        raise
    stage.expect_files(urls)
    if list(files.values()) == [1]:
        _keep_whole(stage, os.path.getsize(*files))
    items = []
    for alias, column in stored.items():
        sql = quote_identifier(column)
        # Footers leave NaN out of their bounds, so skipping by them would lose it.
        is_floating = pa.types.is_floating(declared.types[column])
        items.append(f"nanvl({sql}, {sql}) AS {alias}" if is_floating else f"{sql} AS {alias}")
    return f"SELECT {', '.join(items) or 'true AS nothing'} FROM {name}"


def blame_file(stage: Stage, message: str) -> None:
    """Raise an error that names the file behind one of DataFusion's, which never does.

    It returns if the message is about something else, or if every file can be read.
    """
    groups: list[tuple[FileGroup, list[str]]] = stage.memo.get(_GROUPS, [])
    for group, _ in groups:
        for file, path in zip(group.files, group.paths, strict=True):
            footer_of(group.table.storage, file, path)
    loose: list[tuple[str, list[str]]] = stage.memo.get(_LOOSE_FILES, [])
    for path, _ in loose:
        if not os.path.isfile(path):
            raise StorageError(f"Cannot read {path}: the file is missing.")
    if not _SOUNDS_LIKE_A_FILE.search(message):
        return
    for path, stored in loose:
        stage.control.check()
        if cause := _failure(stage, path, stored):
            raise corrupt("Parquet file", path, cause)
    for group, stored in groups:
        for path in group.paths:
            stage.control.check()
            if cause := _failure(stage, path, stored):
                raise corrupt("data file", path, cause)


def opens_natively(stage: Stage, path: str) -> bool:
    """Some writers bend Thrift's rules in their footers, which pyarrow forgives."""
    return _failure(stage, path, None) is None


def _failure(stage: Stage, path: str, stored: list[str] | None) -> str | None:
    """Why DataFusion cannot read these columns, or with None the footer; None if it can."""
    ctx = new_context(new_runtime(stage.options), 1)
    try:
        ctx.sql(_create("suspect", "", [_url(path)]))
        if stored is not None:
            columns = ", ".join(map(quote_identifier, dict.fromkeys(stored))) or "1"
            for _ in ctx.sql(f"SELECT {columns} FROM suspect").execute_stream():
                pass
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        return str(error).removeprefix("DataFusion error: ")
    return None


def _external_table(
    stage: Stage, group: FileGroup, stored: list[str]
) -> tuple[str, Mapping[str, pa.DataType]]:
    """One table serves every scan of these files in the stage."""
    declared = _declared_columns(group.traits.layout)
    # For a type that SQL cannot spell, DataFusion must read all the footers itself.
    is_declared = bool(declared.types) and all(name in declared.types for name in stored)
    key = ("external table", tuple(group.urls or group.paths), is_declared)
    if key not in stage.memo:
        name, urls = stage.new_name("files"), [*(group.urls or map(_url, group.paths))]
        if is_declared and "TIME ZONE" in declared.declaration:
            stage.set_option("execution.time_zone", "UTC")
        if group.urls:
            _spare_round_trips(stage, group)
        stage.ctx.sql(_create(name, declared.declaration if is_declared else "", urls))
        stage.expect_files(urls)
        if [len(footer.row_groups) for footer in group.footers] == [1]:
            _keep_whole(stage, group.files[0].size)
        row_groups = sum(len(footer.row_groups) for footer in group.footers)
        if len(urls) >= _MANY_FILES and row_groups <= 2 * len(urls):
            # Skipping within a file costs a millisecond for each, and pruning has done that job.
            stage.set_option("optimizer.enable_join_dynamic_filter_pushdown", "false")
            stage.set_option("execution.parquet.enable_page_index", "false")
        types = declared.types
        if not is_declared:
            types = {field.name: field.type for field in stage.ctx.table(name).schema()}
        stage.memo[key] = name, types
    registered: tuple[str, Mapping[str, pa.DataType]] = stage.memo[key]
    return registered


def _spare_round_trips(stage: Stage, group: FileGroup) -> None:
    """Have each footer read in one request, and no page index in another."""
    longest = max(footer.metadata.serialized_size for footer in group.footers)
    stage.set_option("execution.parquet.metadata_size_hint", str(longest + _TRAILER_BYTES))
    stage.set_option("execution.parquet.enable_page_index", "false")


def _keep_whole(stage: Stage, size: int) -> None:
    """Have a file of one row group read by one thread, which deals the batches out to the rest.

    Split into ranges of bytes, it would leave all the later work to that thread too. The setting
    also holds for the stage's smaller scans, which matter less.
    """
    if size >= stage.memo.get(_SPLIT_SETTING, _SPLIT_BYTES):
        stage.memo[_SPLIT_SETTING] = size + 1
        stage.set_option(_SPLIT_SETTING, str(size + 1))


def _create(name: str, declaration: str, urls: list[str]) -> str:
    locations = ", ".join(f"'{url}'" for url in urls)
    return f"CREATE EXTERNAL TABLE {name} {declaration} STORED AS PARQUET LOCATION ({locations})"


@lru_cache(maxsize=512)
def _declared_columns(layout: Layout) -> _Columns:
    parts, types = [], {}
    for field in layout.fields:
        stored = bare_type(field.type)
        if pa.types.is_decimal(stored) and stored.precision <= 38:
            sql = f"DECIMAL({stored.precision}, {stored.scale})"
            types[field.name] = pa.decimal128(stored.precision, stored.scale)
        elif stored in _DECLARABLE:
            sql, types[field.name] = _DECLARABLE[stored]
        else:
            continue
        parts.append(f"{quote_identifier(field.name)} {sql}")
    return _Columns(f"({', '.join(parts)})", types)


def _plain_sql(reading: Reading, types: Mapping[str, pa.DataType]) -> str | None:
    """The column itself or a cast of it, through which filters can skip row groups."""
    if not reading.plain or reading.stored is None:
        return None
    column, held, wanted = quote_identifier(reading.stored), types[reading.stored], reading.type
    if is_physical(held, wanted):
        return column
    if pa.types.is_decimal(wanted):
        return f"CAST({column} AS DECIMAL({wanted.precision}, {wanted.scale}))"
    return f"arrow_cast({column}, '{_CAST_NAMES[wanted]}')" if wanted in _CAST_NAMES else None


def _function_sql(
    stage: Stage, group: FileGroup, reading: Reading, types: Mapping[str, pa.DataType]
) -> str:
    arguments = [(_file_number(group), pa.int32())]
    if reading.needs_positions:
        arguments.append(("file_row_index()", pa.int64()))
    if reading.stored is not None:
        type = types[reading.stored]
        arguments.append((_as_pyarrow_spells(stage, quote_identifier(reading.stored), type), type))
    if reading.needs_positions or len(group.paths) > 1:
        _keep_beside_reader(stage)

    def read(files: pa.Array, *rest: pa.Array) -> pa.Array:
        if files.null_count:
            raise InternalError(f"DataFusion read a file that is not one of {group.paths[:3]}.")
        rows = Rows(len(files), files, rest[0] if reading.needs_positions else None)
        return group.convert(reading, None if reading.stored is None else rest[-1], rows)

    name = stage.add_function(read, read, [type for _, type in arguments], reading.type)
    return f"{name}({', '.join(sql for sql, _ in arguments)})"


def _as_pyarrow_spells(stage: Stage, column: str, type: pa.DataType) -> str:
    """pyarrow renames a map's entries, so a function's signature would not match the column."""
    if "map<" not in str(type):
        return column
    null = stage.add_function("null", lambda rows: pa.nulls(len(rows), type), [pa.int32()], type)
    return f"cast_to_type({column}, {null}(CAST(0 AS INT)))"


def _keep_beside_reader(stage: Stage) -> None:
    """file_row_index() and input_file_name() fail if batches are dealt out below them."""
    stage.set_option("optimizer.enable_round_robin_repartition", "false")
    stage.set_option(_SPLIT_SETTING, str(_SPLIT_BYTES))
    stage.memo[_SPLIT_SETTING] = math.inf  # splitting is now the only way to share a file


def _file_number(group: FileGroup) -> str:
    """DataFusion works this out once for each file that it opens."""
    if len(group.paths) == 1:
        return "CAST(0 AS INT)"
    # input_file_name() is the decoded path without its leading slash.
    keys = [unquote(url.split("/", 3)[3]) for url in group.urls] or [p[1:] for p in group.paths]
    names = ", ".join(map(quote_text, keys))
    return f"CAST(array_position([{names}], input_file_name()) AS INT) - CAST(1 AS INT)"


@lru_cache(maxsize=65_536)
def _url(path: str) -> str:
    # In a plain path, [, * and ? would make a pattern.
    return "file://" + quote(path)
