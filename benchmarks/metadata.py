"""Point queries on tables with very many files, pruned by bounds alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.engines import ENGINES
from benchmarks.figures import Figure, Size, Time, check, in_new_process, peak_memory, timed

_IDS = (123_456, 765_432)


class _Run(NamedTuple):
    queries: list[Time]
    peak: Size


def many_files(folder: Path) -> Iterator[Figure]:
    """A point query on 100,000 files of 20 columns, beside DuckDB and PyIceberg."""
    table = _build(folder, 100_000)
    ours = _run("Nunatak", table, _IDS)
    peers = {peer: _run(peer, table, _IDS[:1]).queries[0] for peer in ("DuckDB", "PyIceberg")}
    faster = min(peers, key=peers.__getitem__)
    yield Figure("first query", ours.queries[0], faster, peers[faster], 0.5)
    yield Figure("next query", ours.queries[1], f"{faster}'s first", peers[faster], 0.05)


def million_files(folder: Path) -> Iterator[Figure]:
    """The same on a million files, beside Nunatak on 100,000."""
    few, many = (_run("Nunatak", _build(folder, files), _IDS) for files in (10**5, 10**6))
    peer = "on 100,000 files"
    yield Figure("first query", many.queries[0], peer, few.queries[0], 12)
    yield Figure("next query", many.queries[1], peer, few.queries[1], 12)
    yield Figure("peak memory", many.peak, peer, few.peak, 12)


def look_up(engine: str, table: str, ids: list[int]) -> tuple[list[Time], int]:
    """Each query's time, and the process's peak memory."""
    find = ENGINES[engine](table)
    times = [timed(lambda id=id: check(find(id)["id"].to_pylist(), [id])) for id in ids]
    return times, peak_memory()


def _build(folder: Path, files: int) -> str:
    """Querying a smaller table leaves the kernels compiled on disk, as on every run but a first."""
    from benchmarks.many_files import build

    if not (folder / "small").exists():
        _run("Nunatak", build(folder / "small", 10_000, _IDS), _IDS)
    return build(folder / str(files), files, _IDS)


def _run(engine: str, table: str, ids: tuple[int, ...]) -> _Run:
    times, peak = in_new_process(look_up, engine, table, ids)
    return _Run([Time(*time) for time in times], Size(peak))


BENCHMARKS = {"many-files": many_files, "million-files": million_files}
