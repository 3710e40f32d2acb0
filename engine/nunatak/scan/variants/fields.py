"""A path into a variant, as a column of its table."""

from collections.abc import Sequence

from nunatak.iceberg import types
from nunatak.iceberg.types import Field
from nunatak_sql.records import record


@record(slots=True)
class PathField(Field):
    """Its id is negative, so no metadata speaks of it."""

    source: tuple[Field, ...] = ()  # from a column, through structs, to the variant
    steps: tuple[str | int, ...] = ()  # keys, and indexes from 0


def path_field(
    number: int, name: str, column: Field, names: Sequence[str], steps: tuple[str | int, ...]
) -> PathField:
    source = [column]
    for step in names:
        source.append(next(field for field in source[-1].type.fields if field.name == step))
    return PathField(-1 - number, name, types.VARIANT, source=tuple(source), steps=steps)
