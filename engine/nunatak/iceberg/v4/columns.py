"""A Parquet file's columns by field id, read when they are wanted."""

from collections.abc import Callable, Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from nunatak.iceberg import arrays
from nunatak.iceberg.conversion import FIELD_ID_KEY

Columns = dict[int, pa.Array]


class ColumnFile:
    """`body` gives the file's bytes, each time that it is called."""

    def __init__(self, body: Callable[[], bytes]) -> None:
        self._body = body
        file = _open(body(), None)
        self._footer = file.metadata
        self.rows: int = self._footer.num_rows
        self.properties: dict[bytes, bytes] = self._footer.metadata or {}
        self._leaves: dict[int, range] = {}
        self._index(file.schema_arrow, 0)

    @property
    def nbytes(self) -> int:
        return 8 * int(self._footer.serialized_size)

    def read(self, ids: Collection[int]) -> Columns:
        """Those of the fields that the file has, and all fields inside them."""
        leaves = sorted({leaf for id in ids for leaf in self._leaves.get(id, ())})
        if not leaves:
            return {}
        table = _open(self._body(), self._footer).reader.read_all(leaves, use_threads=False)
        table.validate(full=True)
        if len(table) != self.rows:
            raise ValueError(f"it has {len(table)} entries, but its footer says {self.rows}")
        return dict(_by_id(table.schema, table.columns))

    def _index(self, fields: Iterable[pa.Field], start: int) -> int:
        """Note which Parquet columns make up each field. Returns where the last one ends."""
        for field in fields:
            type = getattr(field.type, "storage_type", field.type)
            inner = [type.field(at) for at in range(type.num_fields)]
            end = self._index(inner, start) if inner else start + 1
            if (id := field_id(field)) is not None:
                if id in self._leaves:
                    raise ValueError(f"it uses the field id {id} twice")
                self._leaves[id] = range(start, end)
            start = end
        return start


def field_id(field: pa.Field) -> int | None:
    text = (field.metadata or {}).get(FIELD_ID_KEY)
    return None if text is None else int(text)


def fields_in(struct: pa.StructArray) -> Columns:
    return dict(_by_id(struct.type, struct.flatten()))


def _by_id(
    fields: Iterable[pa.Field], columns: Iterable[pa.Array | pa.ChunkedArray]
) -> Iterator[tuple[int, pa.Array]]:
    for field, column in zip(fields, columns, strict=True):
        array = arrays.whole(column)
        if (id := field_id(field)) is not None:
            yield id, array
        if isinstance(array, pa.StructArray):
            yield from _by_id(array.type, array.flatten())


def _open(data: bytes, footer: pq.FileMetaData | None) -> pq.ParquetFile:
    return pq.ParquetFile(
        pa.BufferReader(data), metadata=footer, pre_buffer=False, page_checksum_verification=True
    )
