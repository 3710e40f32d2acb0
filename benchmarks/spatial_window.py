"""A small window on a million points that `hilbert` has clustered."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import nunatak
from benchmarks.figures import THREADS, Count, Figure, Time, check, in_turns, timed
from nunatak_tpcds import duck

_POINTS, _LEAST_FILES, _ROUNDS = 1_000_000, 40, 31
_WIDTH, _HEIGHT = 4, 3  # degrees, which hold some 185 points
_QUERY = "SELECT count(*), sum(id) FROM {} WHERE ST_Intersects(g, ST_MakeEnvelope({}, {}, {}, {}))"


def spatial_window(folder: Path) -> Iterator[Figure]:
    """A small window on a million clustered points, beside DuckDB's spatial extension."""
    random = np.random.default_rng(0)
    x, y = random.uniform(-180, 180, _POINTS), random.uniform(-90, 90, _POINTS)
    metadata_file = _clustered(folder, pa.table({"id": np.arange(_POINTS), "x": x, "y": y}))
    corners = random.uniform((-180, -90), (180 - _WIDTH, 90 - _HEIGHT), (_ROUNDS + 1, 2)).tolist()
    windows = [(west, south, west + _WIDTH, south + _HEIGHT) for west, south in corners]
    answers = [np.flatnonzero((x >= w) & (x <= e) & (y >= s) & (y <= n)) for w, s, e, n in windows]

    def rival(run: Callable[[str], pa.Table], table: str) -> Callable[[], Time]:
        """Each round has a new window, so that no plan is reused."""
        rounds = zip(windows, answers, strict=True)

        def once() -> Time:
            window, ids = next(rounds)
            results: list[pa.Table] = []
            time = timed(lambda: results.append(run(_QUERY.format(table, *window))))
            found = [column[0].as_py() for column in results[0].columns]
            check(found, [len(ids), int(ids.sum())])
            return time

        return once

    with (
        nunatak.connect(threads=THREADS) as con,
        nunatak.connect(threads=THREADS, cache_size=0) as uncached,
        duck.connect((*duck.ICEBERG_EXTENSIONS, "spatial"), threads=THREADS) as peer,
    ):
        con.register_iceberg("t", metadata_file)
        uncached.register_iceberg("t", metadata_file)
        files = f"iceberg_scan({duck.quote_text(metadata_file)})"
        peer.execute(f"CREATE TABLE t AS FROM {files}")
        most = 0
        for window in windows:
            con.sql(_QUERY.format("t", *window))
            most = max(most, con.last_metrics.files_read)
        total = con.last_metrics.files_total
        check(total >= _LEAST_FILES, True)
        yield Figure("most files read", Count(most), "all", Count(total), 0.1)

        def ask_peer(sql: str) -> pa.Table:
            return peer.execute(sql).to_arrow_table()

        # The windows move, so that the plans above are of no use.
        windows = [(w + 1e-9, s, e, n) for w, s, e, n in windows]
        ours = rival(con.sql, "t"), rival(uncached.sql, "t")
        warm, cold, in_memory, on_files = in_turns(
            _ROUNDS, *ours, rival(ask_peer, "t"), rival(ask_peer, files)
        )
    yield Figure("cache_size=0", cold, "DuckDB on the same files", on_files, 1)
    yield Figure("warm", warm, "DuckDB's own table in memory", in_memory, 1)


def _clustered(folder: Path, points: pa.Table) -> str:
    """The metadata file of a table that was written in no order, and then rewritten."""
    with nunatak.connect(folder, threads=THREADS) as con:
        con.register("points", points)
        con.sql("CREATE TABLE t AS SELECT id, ST_Point(x, y) AS g FROM points")
        con.sql(
            "CALL system.rewrite_data_files(table => 't', sort_order => 'hilbert(g)', "
            "options => map('rewrite-all', 'true', 'target-file-size-bytes', '500000'))"
        )
        log = con.sql("SELECT file FROM t.metadata_log_entries")
        return str(log["file"][-1].as_py())


BENCHMARKS = {"spatial-window": spatial_window}
