"""A table whose rows have addresses: one number that stands for a file and a position in it."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate

from nunatak.iceberg import schema, types
from nunatak.iceberg.types import Field
from nunatak.scan.description import DataFile
from nunatak.scan.table import IcebergTable
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.tables import TableColumn
from nunatak_sql.types import BIGINT

ADDRESS = Field(schema.FIRST_RESERVED_ID, "_address", types.LONG, required=True)
_EXTRA = (ADDRESS, schema.ROW_ID, schema.LAST_UPDATED_SEQUENCE_NUMBER)


class AddressedTable(IcebergTable):
    """Ends in three more columns, which no column of the table's own can hide.

    Through a join, an address costs far less than a file's path and a position would.
    """

    starts: Mapping[str, int]  # the address of each file's first row, once `over` has chosen them

    @staticmethod
    def of(table: IcebergTable) -> AddressedTable:
        table = table.by_manifests("Changing rows")
        addressed = AddressedTable(table.name, table.metadata, table.storage)
        addressed.snapshot, addressed.schema = table.snapshot, table.schema
        addressed._layout = table._layout  # which may end in paths of variants
        return addressed

    def over(self, files: Sequence[DataFile]) -> AddressedTable:
        """The rows of some files, which are numbered end to end from 0."""
        part = copy.copy(self)
        part.only_files = [file.path for file in files]
        starts = accumulate((file.record_count for file in files), initial=0)
        part.starts = dict(zip(part.only_files, starts, strict=False))
        if len(part.starts) < len(files):
            [(path, _)] = Counter(part.only_files).most_common(1)
            raise NotSupportedError(
                f"Table {self.name} lists the file {path} more than once, so its rows cannot be "
                "told apart. CREATE OR REPLACE TABLE ... AS SELECT writes them anew."
            )
        return part

    @property
    def gives_paths(self) -> bool:
        return False  # its own extra columns must come last

    @property
    def address_position(self) -> int:
        """Of the address. The row id and its last update's sequence number follow."""
        return len(self._layout[0])

    @cached_property
    def columns(self) -> Sequence[TableColumn]:
        extra = (TableColumn(field.name, BIGINT, not field.required, True) for field in _EXTRA)
        return (*self._layout[1], *extra)

    @cached_property
    def fields(self) -> Sequence[Field]:
        return (*self._layout[0], *_EXTRA)
