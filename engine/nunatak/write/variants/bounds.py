"""A manifest's bounds for a variant: an object of the least, or greatest, value of each path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.iceberg import arrays, types
from nunatak.kernels.shredding import ARRAY
from nunatak.scan.variants.bounds import EMPTY, Bounds, bounded_type, bounds_key
from nunatak.scan.variants.spans import Spans
from nunatak.write.metrics import ChunkMetrics, Leaf, text_upper_bound
from nunatak_sql.functions.variant_values import Scalar, encode
from nunatak_sql.types import Kind


@dataclass(frozen=True, slots=True)
class VariantMetrics(ChunkMetrics):
    columns: int = 2  # in the file
    paths: Mapping[str, Bounds] = field(default_factory=dict)  # only those of one type


def path_bounds(groups: pa.ChunkedArray) -> dict[str, Bounds]:
    """Of the shredded fields of one row group that no array encloses."""
    return dict(_bounds(groups, ())) if "typed_value" in groups.type.names else {}


def _bounds(group: pa.ChunkedArray, keys: tuple[str, ...]) -> Iterator[tuple[str, Bounds]]:
    *_, value, typed = group.flatten()
    rest = [Spans.of(chunk) for chunk in value.chunks if chunk.null_count < len(chunk)]
    if pa.types.is_struct(typed.type):
        # A path takes no step for an array, so it would also name the fields of objects in one.
        if not any(spans.are(ARRAY).any() for spans in rest):
            for name, child in zip(typed.type.names, typed.flatten(), strict=True):
                yield from _bounds(child, (*keys, name))
        return
    type = bounded_type(typed.type)
    if type is None or any(spans.heads()[spans.sizes > 0].any() for spans in rest):
        return
    if typed.null_count == len(typed):
        yield bounds_key(keys), EMPTY
    elif not type.is_floating:
        extremes = pc.min_max(arrays.ticks(typed) if pa.types.is_temporal(typed.type) else typed)
        yield bounds_key(keys), Bounds(type, extremes["min"].as_py(), extremes["max"].as_py())
    elif not pc.any(pc.is_nan(typed)).as_py():  # a reader could not tell that there is one
        lower, upper = pc.min_max(typed).as_py().values()
        yield bounds_key(keys), Bounds(type, lower or -0.0, upper or 0.0)


def add_bounds(
    entry: Mapping[str, Any], leaves: Sequence[Leaf], groups: Sequence[Sequence[ChunkMetrics]]
) -> None:
    """To a file's entry, from its row groups. A path needs bounds in every one of them."""
    for leaf, chunks in zip(leaves, zip(*groups, strict=True), strict=True):
        if leaf.type != types.VARIANT:
            continue
        lowers, uppers = {}, {}
        for key in chunks[0].paths:
            found = [each for chunk in chunks if (each := chunk.paths.get(key)) is not EMPTY]
            if not found or None in found:
                continue
            type, width = found[0].type, leaf.mode.width
            lower, upper = min(b.lower for b in found), max(b.upper for b in found)
            if type.kind is Kind.VARCHAR:
                lower, upper = lower[:width], text_upper_bound(upper, width)
            if upper is not None:
                lowers[key], uppers[key] = Scalar(type, lower), Scalar(type, upper)
        if lowers:
            entry["lower_bounds"][leaf.id] = encode(lowers)
            entry["upper_bounds"][leaf.id] = encode(uppers)
