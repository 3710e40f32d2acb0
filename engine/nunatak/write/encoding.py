"""Encode rows as one Parquet row group. Threads may share an encoder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nunatak.iceberg import types
from nunatak.iceberg.arrays import whole
from nunatak.iceberg.types import Field, ListType, MapType
from nunatak.iceberg.vectors import embedding_ids
from nunatak.write.columns import StoredColumns
from nunatak.write.metrics import ChunkMetrics, leaves_of, measure
from nunatak.write.options import FileOptions
from nunatak_sql.errors import DataError

# A sample this size with under 3% repeats means more values than a dictionary page holds.
_SAMPLE_ROWS = 4096
_MOST_DISTINCT = 0.97


@dataclass(frozen=True, slots=True)
class RowGroup:
    data: memoryview  # a whole Parquet file
    rows: int
    metrics: Sequence[ChunkMetrics]  # one for each leaf


class Encoder:
    def __init__(self, columns: StoredColumns, options: FileOptions) -> None:
        self._columns = columns
        self._options = options
        self.leaves = leaves_of(columns, options)
        self._embeddings = embedding_ids(columns.schema)

    def encode(self, batches: Sequence[pa.RecordBatch]) -> RowGroup:
        rows = pa.Table.from_batches(batches)
        sink, options = pa.BufferOutputStream(), self._options
        footers: list[Any] = []
        try:
            # A decimal with too many digits, for one, would be cut down to fit without a word.
            rows.validate(full=True)
            pq.write_table(
                rows,
                sink,
                row_group_size=len(rows),
                **self._compression(),
                data_page_size=options.page_bytes,
                max_rows_per_page=options.page_rows,
                use_dictionary=self._dictionary_columns(rows),
                dictionary_pagesize_limit=options.dictionary_bytes,
                bloom_filter_options=self._bloom_filters(len(rows)),
                data_page_version="1.0",
                store_decimal_as_integer=True,
                store_schema=False,
                metadata_collector=footers,
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowCapacityError) as error:
            raise DataError(f"The rows cannot be written as Parquet: {error}") from error
        group = footers[0].row_group(0)
        metrics = [
            measure(leaf, self._columns, rows, group.column(position))
            for position, leaf in enumerate(self.leaves)
        ]
        return RowGroup(memoryview(sink.getvalue()).cast("B"), len(rows), metrics)

    def _compression(self) -> dict[str, Any]:
        options = self._options
        if not self._embeddings or options.vector_codec is None:
            return {"compression": options.codec, "compression_level": options.level}
        codecs, levels = {}, {}
        for leaf in self.leaves:
            path = _parquet_path(self._columns.schema.paths[leaf.id])
            codecs[path] = options.vector_codec if leaf.id in self._embeddings else options.codec
            if codecs[path] == options.codec and options.level is not None:
                levels[path] = options.level
        return {"compression": codecs, "compression_level": levels or None}

    def _dictionary_columns(self, rows: pa.Table) -> list[str]:
        """Columns whose values repeat. For the others, a dictionary costs time and space."""
        sample, chosen = rows.slice(0, _SAMPLE_ROWS), []
        for leaf in self.leaves:
            if leaf.id in self._embeddings:
                continue
            if not leaf.repeated:
                values = whole(self._columns.values(sample, leaf.id))
                if len(pc.unique(values)) > _MOST_DISTINCT * len(values):
                    continue
            chosen.append(_parquet_path(self._columns.schema.paths[leaf.id]))
        return chosen

    def _bloom_filters(self, rows: int) -> dict[str, Any] | None:
        filters = {}
        for leaf in self.leaves:
            rate = self._options.bloom_filters.get(leaf.name)
            if rate and not leaf.repeated and leaf.type != types.BOOLEAN:
                # How many values a split-block filter of the largest size holds at this rate.
                room = int(self._options.bloom_filter_bytes * -math.log(1 - rate ** (1 / 8)))
                filters[leaf.name] = {"ndv": max(1, min(rows, room)), "fpp": rate}
        return filters or None


def _parquet_path(path: Sequence[Field]) -> str:
    groups = {ListType: ".list", MapType: ".key_value"}
    return ".".join(step.name + groups.get(type(step.type), "") for step in path)
