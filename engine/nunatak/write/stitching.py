"""Join small Parquet files of one schema into one file, without decoding their pages.

pyarrow encodes a file on one thread. Encoding each row group as a file of its own, and joining
them here, uses every core and still gives files of the target size with their rows in order.
"""

import struct as packing
from collections.abc import Callable, Mapping

from nunatak.iceberg.boxes import Box
from nunatak.write import thrift

_MAGIC = b"PAR1"
_TAIL_BYTES = 8  # the footer's length, then the magic

# Field ids of parquet.thrift.
_FILE_ROWS, _FILE_ROW_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_OFFSET, _GROUP_ORDINAL = 1, 5, 7
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
_PAGE_OFFSETS = (9, 10, 11, 14)  # of the data, index and dictionary pages, and the Bloom filter
_GEOSPATIAL_STATISTICS, _BOUNDING_BOX = 17, 1


class Stitcher:
    """Writes pieces one after another. They must have no page index, which holds offsets too."""

    def __init__(self, write: Callable[[bytes | memoryview], object]) -> None:
        self._write = write
        self._footers: list[bytes] = []
        self.offsets: list[int] = []  # where each piece starts
        self.size = 0
        self._put(_MAGIC)

    def add(self, piece: memoryview, boxes: Mapping[int, Box] | None = None) -> None:
        """`boxes` are recorded for the leaves at those positions: pyarrow gives geography none."""
        footer_length = int.from_bytes(piece[-_TAIL_BYTES : -len(_MAGIC)], "little")
        footer_start = len(piece) - _TAIL_BYTES - footer_length
        footer = bytes(piece[footer_start:-_TAIL_BYTES])
        self._footers.append(_with_boxes(footer, boxes) if boxes else footer)
        self.offsets.append(self.size)
        self._put(piece[len(_MAGIC) : footer_start])

    def finish(self) -> None:
        footer = self._footers[0] if len(self._footers) == 1 else self._joined_footer()
        self._put(footer + len(footer).to_bytes(4, "little") + _MAGIC)

    def _put(self, data: bytes | memoryview) -> None:
        self._write(data)
        self.size += len(data)

    def _joined_footer(self) -> bytes:
        groups, rows = [], 0
        for encoded, offset in zip(self._footers, self.offsets, strict=True):
            footer = thrift.decode(encoded)
            rows += footer[_FILE_ROWS][1]
            for group in _items(footer, _FILE_ROW_GROUPS):
                _move_row_group(group, offset - len(_MAGIC))
                groups.append(group)
        footer[_FILE_ROWS] = (thrift.I64, rows)
        footer[_FILE_ROW_GROUPS] = (thrift.LIST, (thrift.STRUCT, groups))
        return thrift.encode(footer)


def _items(struct: thrift.Struct, field_id: int) -> list[thrift.Struct]:
    items: list[thrift.Struct] = struct[field_id][1][1]
    return items


def _with_boxes(encoded: bytes, boxes: Mapping[int, Box]) -> bytes:
    footer = thrift.decode(encoded)
    [group] = _items(footer, _FILE_ROW_GROUPS)
    for position, (xmin, ymin, xmax, ymax, *_) in boxes.items():
        sides = enumerate((xmin, xmax, ymin, ymax), 1)
        box = {id: (thrift.DOUBLE, packing.pack("<d", side)) for id, side in sides}
        metadata = _items(group, _GROUP_COLUMNS)[position][_CHUNK_METADATA][1]
        metadata[_GEOSPATIAL_STATISTICS] = (thrift.STRUCT, {_BOUNDING_BOX: (thrift.STRUCT, box)})
    return thrift.encode(footer)


def _move_row_group(group: thrift.Struct, distance: int) -> None:
    group.pop(_GROUP_ORDINAL, None)  # optional, and 0 in every piece
    _move(group, _GROUP_OFFSET, distance)
    for chunk in _items(group, _GROUP_COLUMNS):
        _move(chunk, _CHUNK_OFFSET, distance)
        for field_id in _PAGE_OFFSETS:
            _move(chunk[_CHUNK_METADATA][1], field_id, distance)


def _move(struct: thrift.Struct, field_id: int, distance: int) -> None:
    kind, offset = struct.get(field_id, (thrift.I64, 0))
    if offset:  # nothing starts at 0, which stands for "unset"
        struct[field_id] = (kind, offset + distance)
