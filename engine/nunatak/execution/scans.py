"""Scans as SQL over tables that are registered in a stage."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from nunatak.execution.stage import Stage
from nunatak.scan.frames import FrameTable
from nunatak_sql.arrow import physical_type
from nunatak_sql.plan.expressions import TRUE
from nunatak_sql.plan.nodes import Scan


@dataclass(frozen=True, slots=True)
class LoweredScan:
    """`sql` is a SELECT of `c<id>` for each field of the scan, with its filter applied.

    A scan of no fields gives one column that means nothing. The SELECT never returns more than
    `max_rows`, where that is known. `lines` are for EXPLAIN.
    """

    sql: str
    max_rows: int | None
    lines: tuple[str, ...] = ()
    manifests_total: int = 0
    manifests_read: int = 0
    files_total: int = 0
    files_read: int = 0
    delete_files: int = 0


def lower_scan(scan: Scan, stage: Stage) -> LoweredScan:
    assert isinstance(scan.table, FrameTable)
    return _lower_frame(scan, scan.table, stage)


def _lower_frame(scan: Scan, frame: FrameTable, stage: Stage) -> LoweredScan:
    names = [f"c{column.id}" for column in scan.columns] or ["nothing"]
    positions = [position for _, position in scan.fields]
    rows = frame.max_rows()
    if rows is not None:
        columns = [frame.column(position) for position in positions] or [pa.nulls(rows)]
        source = stage.add_table(pa.Table.from_arrays(columns, names))
    else:
        frame.check_unread(stage.control)
        types = [physical_type(column.type) for column in scan.columns] or [pa.null()]
        schema = pa.schema(zip(names, types, strict=True))
        query, folder = stage.control, stage.options.temp_directory

        def batches() -> Iterator[pa.RecordBatch]:
            for count, arrays in frame.batches(positions, query, folder):
                yield pa.RecordBatch.from_arrays(arrays or [pa.nulls(count)], schema=schema)

        source = stage.add_stream(schema, [batches])
    sql = f"SELECT {', '.join(names)} FROM {source}"
    if scan.filter != TRUE:
        from nunatak.execution.expressions.writer import ExpressionWriter

        sql += f" WHERE {ExpressionWriter(stage).scalar(scan.filter)}"
    return LoweredScan(sql, rows, ("read: a stream" if frame.is_stream else "read: memory",))
