"""The parts of a file's path."""

from __future__ import annotations

import os
import re

import pyarrow as pa

from nunatak.execution.expressions.fragments import pc
from nunatak.execution.expressions.implementations import Implementation, rowwise
from nunatak.execution.expressions.text_arrays import with_settings

_SEPARATORS = {"system": re.escape(os.sep), "forward_slash": "/", "backslash": r"\\"}


def _slashes(separator: str) -> str:
    return _SEPARATORS.get(separator, r"/\\")


def _captured(paths: pa.Array, pattern: str) -> pa.Array:
    (part,) = pc.extract_regex(paths, f"(?s){pattern}").flatten()
    return pc.if_else(paths.is_valid(), part.fill_null(""), None)


def _parts(path: str, separator: str) -> tuple[str, ...]:
    slashes = _slashes(separator)
    return tuple(re.findall(f"^[{slashes}]|[^{slashes}]+", path))


def _dirname(paths: pa.Array, separator: str) -> pa.Array:
    slashes = _slashes(separator)
    first = _captured(paths, f"^(?P<part>[^{slashes}]*[{slashes}])")
    return pc.replace_substring_regex(first, f"(?s)(.)[{slashes}]$", r"\1")


def _dirpath(paths: pa.Array, separator: str) -> pa.Array:
    slashes = _slashes(separator)
    is_root = pc.match_substring_regex(paths, f"^[{slashes}]$")
    return pc.if_else(is_root, paths, _captured(paths, f"^(?P<part>.*)[{slashes}]"))


def _filename(paths: pa.Array, separator: str, trims: bool) -> pa.Array:
    names = _captured(paths, f"(?P<part>[^{_slashes(separator)}]*)$")
    return pc.replace_substring_regex(names, r"\.[^.]*$", "") if trims else names


SCALARS: dict[str, Implementation] = {
    "parse_path": rowwise(_parts),
    "parse_dirname": with_settings(_dirname),
    "parse_dirpath": with_settings(_dirpath),
    "parse_filename": with_settings(_filename),
}
