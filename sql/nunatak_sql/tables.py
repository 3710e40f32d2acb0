"""What planning needs to know of a table, whatever stores it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from nunatak_sql.records import record
from nunatak_sql.types import SqlType

CATALOG_NAME = "default"


def temporary_name(name: Sequence[str]) -> str | None:
    """The last part, if the dotted name can mean a view or data that the connection holds."""
    qualifier = ".".join(name[:-1]).lower()
    return name[-1] if qualifier in ("", "temp", "main", "temp.main") else None


@record(slots=True)
class TableColumn:
    name: str
    type: SqlType
    nullable: bool = True
    hidden: bool = False  # a metadata column such as `_file`, which `*` leaves out


@record(slots=True)
class ColumnStatistics:
    """What is known of one column. None means unknown.

    `lower`, `upper` and `may_be_null` are facts that rewrites rely on: the bounds enclose every
    non-null value (so a column that may hold NaN has no upper one), spelt as a Literal's value.
    The other fields only steer estimates.
    """

    lower: Any = None
    upper: Any = None
    may_be_null: bool = True
    null_fraction: float | None = None
    distinct: float | None = None


class Table(Protocol):
    """One version of a table: its rows never change."""

    @property
    def name(self) -> str: ...

    @property
    def columns(self) -> Sequence[TableColumn]: ...

    def max_rows(self) -> int | None:
        """A count that the table is sure not to exceed, and near the truth; None if unknown."""

    def column_statistics(self, position: int) -> ColumnStatistics:
        """Statistics of `columns[position]`. Planning asks often, so they should be kept."""


class EstimatedTable(ABC):
    """A table that can guess at its size where `max_rows` is unknown."""

    @abstractmethod
    def estimated_rows(self) -> int | None: ...


@record(slots=True)
class VariantPath:
    """From `columns[position]`, through struct fields, and then by keys and indexes from 0."""

    position: int
    fields: tuple[str, ...]
    steps: tuple[str | int, ...]

    def name(self, column: str) -> str:
        steps = (*self.fields, *self.steps)
        return column + "".join(f".{s}" if isinstance(s, str) else f"[{s + 1}]" for s in steps)


class PathTable(ABC):
    """A table that can read a path into a variant without the rest of it."""

    @property
    @abstractmethod
    def gives_paths(self) -> bool: ...

    @abstractmethod
    def with_paths(self, paths: Sequence[VariantPath]) -> Table:
        """The same rows, with a column for each path after the others."""


class KeyedTable(ABC):
    """A table whose rows are at hand, so that more can be known of them than statistics tell."""

    name: str
    columns: Sequence[TableColumn]

    @abstractmethod
    def max_rows(self) -> int: ...

    @abstractmethod
    def column_statistics(self, position: int) -> ColumnStatistics: ...

    @abstractmethod
    def is_key(self, position: int) -> bool:
        """Whether no two rows agree in `columns[position]`, taking NULLs as equal."""

    @abstractmethod
    def key_set(self, position: int) -> Any:
        """The column's values in a form that scans can test; None if that would cost too much."""
