"""The table functions that read files, for one statement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from nunatak.files.format import Request
from nunatak.files.locations import checked, find, format_of
from nunatak.files.options import Options
from nunatak.files.table import FileTable, open_table
from nunatak.scan.table import IcebergTable
from nunatak.session import access
from nunatak.storage import paths
from nunatak.storage.secrets import shown_location
from nunatak_sql import types
from nunatak_sql.arrow import to_array
from nunatak_sql.bind.file_functions import BY_ENDING, FORMATS, ICEBERG
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.tables import Table, TableColumn

if TYPE_CHECKING:
    from nunatak.session.context import StatementContext


def require_access(context: StatementContext, what: str) -> None:
    """Not even inside a catalog, where files hold dropped rows, and where a write would harm."""
    if not context.settings.enable_external_access:
        raise access.refusal(what)


def file_table(
    context: StatementContext, function: str, locations: Sequence[str], options: Mapping[str, Any]
) -> Table:
    require_access(context, "Reading a file" if function == BY_ENDING else function)
    if function == ICEBERG:
        return _iceberg(context, locations, Options(options, function))
    if function != BY_ENDING:
        if "ndjson" in function:
            options = {"format": "newline_delimited", **options}
        return open_files(context, function, FORMATS[function], locations, options)
    if (format := format_of(checked(locations[0]))) is None:
        raise BindError(
            f"The name {shown_location(locations[0])} does not tell the file's format. "
            "Use read_csv, read_json, read_parquet or iceberg_scan."
        )
    return open_files(context, f"read_{format}", format, locations, options)


def open_files(
    context: StatementContext,
    function: str,
    format: str,
    locations: Sequence[str],
    options: Mapping[str, Any],
    target: Sequence[TableColumn] | None = None,
) -> FileTable:
    settings, storage = context.settings, context.state.storage
    found = []
    for location in locations:
        piped = context.pipes.get(location)
        found += [piped] if piped else find(location, format, storage, settings.temp_directory)
        if found[-1].spool:
            context.pipes[location] = found[-1]
    threads = context.state.engine.options.threads
    request = Request((), options, target, threads, settings.time_zone, context.control.check)
    return open_table(function, format, found, request, storage, partial(_cast_texts, context))


def _cast_texts(
    context: StatementContext, texts: Sequence[str | None], type: types.SqlType
) -> pa.Array:
    distinct = tuple(dict.fromkeys(texts))
    given = Literal(distinct, types.list_of(types.VARCHAR))
    values = context.evaluate(cast(given, types.list_of(type))).value
    by_text = dict(zip(distinct, values, strict=True))
    return to_array([by_text[text] for text in texts], type)


def _iceberg(context: StatementContext, locations: Sequence[str], options: Options) -> Table:
    if len(locations) != 1:
        raise BindError(f"{ICEBERG} takes one table: its folder, or a metadata file.")
    snapshot, moment = options.take("snapshot_from_id"), options.take("snapshot_from_timestamp")
    is_moved, version = options.switch("allow_moved_paths"), options.take("version")
    options.finish()
    if snapshot is not None and moment is not None:
        raise BindError(f"{ICEBERG} takes snapshot_from_id or snapshot_from_timestamp, not both.")
    if snapshot is not None and not str(snapshot).isdecimal():
        raise options.misfit("snapshot_from_id", "a snapshot's id", snapshot)
    storage, location = context.state.storage, checked(locations[0]).rstrip("/")
    is_file = shown_location(location).endswith((".json", ".json.gz"))
    folder = location.rsplit("/", 2)[0] if is_file else location
    if version not in (None, "?"):
        metadata = paths.join(folder, "metadata")
        names = {f"{v}{version}{gz}.metadata.json" for v in ("v", "") for gz in ("", ".gz")}
        matches = sorted(names.intersection(storage.list(metadata)))
        if is_file or not matches:
            raise BindError(f"{shown_location(location)} is no folder with a version {version}.")
        location = paths.join(metadata, matches[0])
    name = shown_location(locations[0])
    table = IcebergTable.open(name, location, storage, folder if is_moved else None)
    if snapshot is not None:
        return table.at_version(int(snapshot))
    return table if moment is None else table.at_time(moment)
