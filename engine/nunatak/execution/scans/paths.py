"""Scans of paths into variants. DataFusion would read every column of the variant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from nunatak.execution.stage import Stage
from nunatak.scan.groups import FileGroup
from nunatak.scan.projection import Reading
from nunatak.scan.variants.fields import PathField
from nunatak_sql.plan.nodes import Scan

BY_PATHS = "variant paths"


def by_paths(scan: Scan, stage: Stage, groups: Sequence[FileGroup]) -> tuple[list[FileGroup], int]:
    """The groups, with Parquet read by paths if the scan has any; and the row groups skipped."""
    chosen, skipped = [], 0
    for group in groups:
        has_paths = any(isinstance(group.table.fields[at], PathField) for _, at in scan.fields)
        if has_paths and group.files[0].format == "parquet":
            from nunatak.scan.variants.reader import PathReader  # it imports Numba

            group = replace(group, traits=group.traits._replace(fallback_reason=BY_PATHS), urls=())
            reader = stage.memo[BY_PATHS, group] = PathReader(scan, group)
            skipped += int(group.included().sum()) - len(reader.row_groups)
        chosen.append(group)
    return chosen, skipped


def paths_select(stage: Stage, group: FileGroup, readings: Mapping[str, Reading]) -> str:
    reader = stage.memo[BY_PATHS, group]
    schema = pa.schema([(name, reading.type) for name, reading in readings.items()])
    count = max(1, min(stage.threads, len(reader.row_groups)))

    def batches(share: int) -> Iterator[pa.RecordBatch]:
        for arrays in reader.batches(reader.row_groups[share::count], list(readings.values())):
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    stream = stage.add_stream(schema, [partial(batches, share) for share in range(count)])
    return f"SELECT {', '.join(readings)} FROM {stream}"
