"""What scan planning hands to the readers: the files to read, and what is deleted from each."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.storage import Storage
from nunatak_sql.records import record

DATA_FORMATS = ("parquet", "orc", "avro")


class DeleteKind(Enum):
    POSITION = auto()
    VECTOR = auto()
    EQUALITY = auto()


@record(slots=True, eq=False)
class DeleteFile:
    """A delete file, or one vector of a Puffin file. Within a plan, each is one object."""

    kind: DeleteKind
    path: str  # as recorded; the table's Storage resolves it
    format: str  # parquet, orc, avro or puffin
    record_count: int
    size: int
    spec: PartitionSpec
    partition: Mapping[int, Any]
    sequence_number: int
    equality_ids: tuple[int, ...] = ()
    referenced_data_file: str | None = None
    content_offset: int | None = None  # of a vector
    content_size: int | None = None
    chain: int | None = None  # if set, it applies to data files of that chain, not by partition


@record(slots=True)
class Stripes:
    """The row groups of a Parquet file whose numbers, divided by `period`, leave one of `kept`.

    Files are often sorted, so a filter would leave runs of row groups with unequal work.
    """

    period: int
    kept: frozenset[int]


@record(slots=True, eq=False)
class DataFile:
    path: str  # as recorded, which is what `_file` shows; the table's Storage resolves it
    format: str  # parquet, orc or avro
    record_count: int
    size: int  # as recorded, which some writers get wrong
    spec: PartitionSpec
    partition: Mapping[int, Any]  # by partition field id, spelt as a Literal's value
    sequence_number: int  # the data sequence number
    first_row_id: int | None
    position_deletes: tuple[DeleteFile, ...] = ()  # one vector, or position delete files
    equality_deletes: tuple[DeleteFile, ...] = ()
    nan_field_ids: frozenset[int] = frozenset()  # the scan's float fields that may hold NaN here
    all_match: bool = False  # the scan's filter is proved true for every row
    chain: int | None = None  # of equality deletes, in a plan whose sequence numbers are made up
    stripes: Stripes | None = None  # if other tasks read the rest of the file

    def includes(self, row_group: int) -> bool:
        return self.stripes is None or row_group % self.stripes.period in self.stripes.kept

    @property
    def live_rows(self) -> int | None:
        """The rows left after deletes; None where only reading the delete files can tell."""
        if self.equality_deletes or any(
            delete.kind is not DeleteKind.VECTOR for delete in self.position_deletes
        ):
            return None
        live = self.record_count - sum(vector.record_count for vector in self.position_deletes)
        return live if 0 <= live <= self.record_count else None

    def identity_values(self) -> dict[int, Any]:
        """By field id, the columns whose value the partition gives."""
        return {
            field.source_id: self.partition[field.field_id]
            for field in self.spec.fields
            if field.transform.name == "identity"
        }


@record(slots=True)
class ScanPlan:
    """`files_total` counts the snapshot's data files; the manifest counts include deletes."""

    files: tuple[DataFile, ...] = ()
    manifests_total: int = 0
    manifests_read: int = 0
    files_total: int = 0
    storage: Storage | None = None  # which reaches the files, if a catalog made the plan

    @property
    def files_read(self) -> int:
        return len(self.files)

    @property
    def max_rows(self) -> int:
        return sum(file.record_count for file in self.files)

    @property
    def deletes(self) -> tuple[DeleteFile, ...]:
        """Each delete that applies to some file, once."""
        every = (d for file in self.files for d in file.position_deletes + file.equality_deletes)
        return tuple(dict.fromkeys(every))
