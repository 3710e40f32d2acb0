"""Arrays of the File type: which values are valid, and where their relative URIs lead."""

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.iceberg.v4.paths import resolve_all


def file_fault(files: pa.Array) -> str | None:
    """What is wrong with a value that is not NULL, if anything is."""
    uri, offset, size, _, _, inline = files.drop_null().flatten()
    is_unplaced = pc.equal(pc.binary_length(uri.cast(pa.large_string())), 0).fill_null(True)
    faults = {
        "neither uri nor inline": pc.and_(is_unplaced, inline.is_null()),
        "a negative offset": pc.less(offset, 0),
        "a negative size": pc.less(size, 0),
        "an offset but no size": pc.and_(offset.is_valid(), size.is_null()),
    }
    return next((f"a FILE with {fault}" for fault, rows in faults.items() if rows.true_count), None)


def with_absolute_uris(location: str, files: pa.Array) -> pa.Array:
    """The values of the table at `location`, as they must be spelt anywhere else."""
    uri, *others = files.flatten()
    parts = [resolve_all(location, uri), *others]
    return pa.StructArray.from_arrays(parts, fields=list(files.type), mask=files.is_null())
