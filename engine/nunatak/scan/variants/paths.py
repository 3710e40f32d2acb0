"""Where files of one layout keep a path into a variant, and how to read just that."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from nunatak.scan.layouts import child_fields
from nunatak.scan.projection import bare_type
from nunatak.scan.variants.assembly import assemble, is_list, naming, parts_of
from nunatak.scan.variants.fields import PathField
from nunatak.scan.variants.typed import as_variants
from nunatak.variants.arrays import extract

Names = tuple[str, ...]


class StoredPath:
    """`variant` has the stored names down to the variant's group.

    The path is followed through shredded objects as far as they go. The format lets a reader
    trust that a shredded field is in no `value` above it.
    """

    def __init__(self, field: PathField, schema: pa.Schema, variant: Names) -> None:
        self._column = ".".join(step.name for step in field.source)
        self._root = pa.struct(list(schema))
        self._variant = group = variant
        steps = field.steps
        while steps and isinstance(key := steps[0], str):
            if self._type(*group, "typed_value", key) is None:
                break
            group, steps = (*group, "typed_value", key), steps[1:]
        self._group, self._steps = group, steps
        typed = self._type(*group, "typed_value")
        is_index = bool(steps) and isinstance(steps[0], int)
        is_inside = typed is not None and (not steps or (is_index and is_list(typed)))
        self._parts = ("value", "typed_value") if is_inside else ("value",)
        self._values = self._leaves(*group, "value")
        self._typed = self._leaves(*group, "typed_value") if is_inside else range(0)
        # The type of the one column that holds the path's values, but for those of other types.
        is_scalar = is_inside and not pa.types.is_nested(typed)
        self.scalar_type = typed if is_scalar else None

    def _leaves(self, *names: str) -> range:
        """The numbers of the Parquet columns at or below a field."""
        return leaves_at(self._root, names)

    def wanted_leaves(self, row_group: Any) -> list[int]:
        if self.scalar_chunk(row_group):
            return [*self._typed]
        return [*self._leaves(*self._variant, "metadata"), *self._values, *self._typed]

    def scalar_chunk(self, row_group: Any) -> Any:
        """The column chunk that has all of the path's values, if the footer proves there is one."""
        if self.scalar_type is None:
            return None
        if all(_holds_only_nulls(row_group.column(leaf)) for leaf in self._values):
            return row_group.column(self._typed[0])
        return None

    def read(self, column: pa.Array, assembled: dict[object, pa.Array]) -> pa.Array:
        """From a top-level column with at least the wanted leaves. Paths share `assembled`."""
        with naming(self._column):
            key = self._group, self._parts
            if key not in assembled:
                assembled[key] = self._assemble(column)
            if self._is_all_typed(column):
                return assembled[key]
            return extract(assembled[key], self._steps)

    def _assemble(self, column: pa.Array) -> pa.Array:
        if not (self._values or self._typed):
            return pa.nulls(len(column), pa.binary())
        held = parts_of(_descend(column, self._group[1:]))
        if self._is_all_typed(column):
            return as_variants(held["typed_value"])
        parts = {name: held[name] for name in self._parts if name in held}
        return assemble(parts, parts_of(_descend(column, self._variant[1:])).get("metadata"))

    def _is_all_typed(self, column: pa.Array) -> bool:
        if self.scalar_type is None:
            return False
        rest = parts_of(_descend(column, self._group[1:])).get("value")
        return rest is None or rest.null_count == len(rest)

    def _type(self, *names: str) -> pa.DataType | None:
        type = self._root
        for name in names:
            if not pa.types.is_struct(type) or type.get_field_index(name) < 0:
                return None
            type = bare_type(type.field(name).type)
        return type


def leaves_at(root: pa.DataType, names: Sequence[str]) -> range:
    first = 0
    for name in names:
        fields = child_fields(root)
        at = next((i for i, field in enumerate(fields) if field.name == name), None)
        if at is None:
            return range(0)
        first += sum(count_leaves(field.type) for field in fields[:at])
        root = fields[at].type
    return range(first, first + count_leaves(root))


def count_leaves(type: pa.DataType) -> int:
    return sum(count_leaves(field.type) for field in child_fields(type)) or 1


def _descend(column: pa.Array, names: Sequence[str]) -> pa.Array:
    for name in names:
        column = parts_of(column)[name]
    return column


def _holds_only_nulls(chunk: Any) -> bool:
    """SQL's, or the variant's own, which is one zero byte."""
    known = chunk.statistics
    if known is None:
        return False
    if known.has_min_max:
        return bool(known.min_raw == known.max_raw == b"\0")
    return bool(known.has_null_count and known.null_count == chunk.num_values)
