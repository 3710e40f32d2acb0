"""Scans of registered data: frames in memory, and streams."""

from collections.abc import Iterator

import pyarrow as pa

from nunatak.execution.scans.description import LoweredScan
from nunatak.execution.scans.pieces import filtered, schema_of
from nunatak.execution.stage import Stage
from nunatak.scan.frames import FrameTable
from nunatak_sql.plan.nodes import Scan


def lower_frame(scan: Scan, frame: FrameTable, stage: Stage) -> LoweredScan:
    schema = schema_of(scan)
    positions = [position for _, position in scan.fields]
    rows = frame.max_rows()
    if rows is not None:
        columns = [frame.column(position) for position in positions] or [pa.nulls(rows)]
        # pyarrow takes lists for equal whatever their elements are called, but DataFusion may not.
        fields = [
            field if pa.types.is_nested(field.type) else field.with_type(column.type)
            for field, column in zip(schema, columns, strict=True)
        ]
        source = stage.add_table(pa.Table.from_arrays(columns, schema=pa.schema(fields)))
    else:
        query, folder = stage.control, stage.options.temp_directory
        frame.check_unread(query)

        def batches() -> Iterator[pa.RecordBatch]:
            for count, arrays in frame.batches(positions, query, folder):
                yield pa.RecordBatch.from_arrays(arrays or [pa.nulls(count)], schema=schema)

        source = stage.add_stream(schema, [batches])
    sql = filtered(stage, f"SELECT {', '.join(schema.names)} FROM {source}", scan.filter)
    return LoweredScan(sql, rows, ("read: a stream" if frame.is_stream else "read: memory",))
