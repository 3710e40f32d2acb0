"""Coordinates from one reference system to another, by PROJ."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

from nunatak.shapes import Values, pyproj


def project(source: str, target: str, always_xy: bool, *axes: Values) -> Any:
    return _thread(os.getpid()).submit(_project, source, target, always_xy, axes).result()


@cache
def _thread(process: int) -> ThreadPoolExecutor:
    """One thread, so that no two race for PROJ's network switch."""
    return ThreadPoolExecutor(1, "nunatak-proj")


def _project(source: str, target: str, always_xy: bool, axes: tuple[Values, ...]) -> Any:
    # PROJ may have been told to fetch its grids. The switch is also new threads' default.
    was_enabled = pyproj.network.is_network_enabled()
    pyproj.network.set_network_enabled(False)
    try:
        return _transformer(source, target, always_xy).transform(*axes, errcheck=True)
    finally:
        pyproj.network.set_network_enabled(was_enabled)


@lru_cache(maxsize=64)
def _transformer(source: str, target: str, always_xy: bool) -> Any:
    return pyproj.Transformer.from_crs(source, target, always_xy=always_xy)
