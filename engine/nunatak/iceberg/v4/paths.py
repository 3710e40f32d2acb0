"""Paths as version 4 stores them. In memory every path is absolute, as in earlier versions."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

_SCHEME = r"^[A-Za-z][A-Za-z0-9+.-]*:"
_has_scheme = re.compile(_SCHEME).match


def is_absolute(path: str) -> bool:
    return _has_scheme(path) is not None


def with_scheme(path: str) -> str:
    """A path of versions 1 to 3, which is absolute however it looks, as version 4 spells it.

    >>> with_scheme("/data/x"), with_scheme("s3://b/x")
    ('file:///data/x', 's3://b/x')
    """
    if is_absolute(path):
        return path
    return "file://" + (path if os.path.isabs(path) else os.path.abspath(path))


def resolve(location: str, path: str) -> str:
    """Where a stored path leads, in the table at `location`. Nothing is normalised.

    >>> resolve("s3://b/t", "data/x"), resolve("s3://b/t", "/x"), resolve("s3://b/t", "gs://c/x")
    ('s3://b/t/data/x', 's3://b/t//x', 'gs://c/x')
    """
    return path if is_absolute(path) else f"{location}/{path}"


@lru_cache(maxsize=1024)  # each commit stores its table's log of metadata files again
def relativize(location: str, path: str) -> str:
    """How to store an absolute path, which may lack its scheme.

    >>> relativize("s3://b/t", "s3://b/t/data/x"), relativize("s3://b/t", "s3://b/t2/x")
    ('data/x', 's3://b/t2/x')
    """
    path = with_scheme(path)
    rest = path.removeprefix(location + "/")
    return path if is_absolute(rest) else rest  # a name such as `a:b` would be taken for a scheme


def with_schemes(paths: pa.Array) -> pa.Array:
    """`with_scheme` for those of an array of strings that begin with a slash."""
    import pyarrow.compute as pc

    is_bare = pc.starts_with(paths, "/")
    if not is_bare.true_count:
        return paths
    return pc.if_else(is_bare, pc.binary_replace_slice(paths, 0, 0, "file://"), paths)


def resolve_all(location: str, paths: pa.Array) -> pa.Array:
    """`resolve` for each of an array of strings. Nulls stay."""
    import pyarrow as pa
    import pyarrow.compute as pc

    absolute = pc.match_substring_regex(paths, _SCHEME)
    prefix, glue = pa.scalar(location, paths.type), pa.scalar("/", paths.type)
    joined = pc.binary_join_element_wise(prefix, paths, glue)
    return pc.if_else(absolute, paths, joined) if pc.any(absolute).as_py() else joined


def relativize_all(location: str, paths: pa.Array) -> pa.Array:
    """`relativize` for each of an array of strings. Nulls stay."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pc.starts_with(paths, location + "/").true_count == len(paths):
        rest = pc.utf8_slice_codeunits(paths, len(location) + 1)
        if not pc.match_substring(rest, ":").true_count:
            return rest
    if not pc.all(pc.match_substring_regex(paths, _SCHEME), min_count=0).as_py():
        paths = pa.array([path and with_scheme(path) for path in paths.to_pylist()], paths.type)
    rest = pc.utf8_slice_codeunits(paths, len(location) + 1)
    is_inside = pc.starts_with(paths, location + "/")
    return pc.if_else(pc.and_not(is_inside, pc.match_substring_regex(rest, _SCHEME)), rest, paths)
