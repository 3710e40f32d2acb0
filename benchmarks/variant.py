"""Filtering on a path into a variant, beside DuckDB on the same files."""

from collections.abc import Iterator
from pathlib import Path

from duckdb import DuckDBPyConnection

import nunatak
from benchmarks.figures import THREADS, Figure, Time, check, in_turns, scaled, timed
from benchmarks.tables import create
from nunatak_tpcds import duck

_ROWS = 1_000_000
_CREATE = (
    "CREATE TABLE t (id BIGINT, v VARIANT) TBLPROPERTIES ('write.parquet.shred-variants' = {})"
)
# No value follows the order of the rows, so that nothing is pruned.
_INSERT = """
    INSERT INTO t SELECT i, {{
        'kind': ['click', 'view', 'scroll', 'buy'][i * 7919 % 10007 % 4 + 1],
        'user': {{'id': i * 2654435761 % 1000003, 'country': 'c' || i * 40503 % 999983 % 50}},
        'price': (i * 40503 % 999983 / 100)::DOUBLE,
        'page': '/items/' || i * 2654435761 % 1000003 % 5000,
        'tags': ['t' || i % 7, 't' || i % 11]
    }}::VARIANT FROM range({}) AS r(i)
"""
_FILTERS = {
    "a number": "v.user.id::BIGINT < 10000",
    "text": "v.kind::VARCHAR = 'buy'",
    "two paths, uncast": "v.price > 9000.0::DOUBLE AND v.user.country = 'c7'",
}


def variant_filter(folder: Path) -> Iterator[Figure]:
    """Filters on paths into a variant, shredded and not, beside DuckDB."""
    for name, shreds in (("shredded", "'true'"), ("unshredded", "'false'")):
        table = create(folder / name, _CREATE.format(shreds), _INSERT.format(scaled(_ROWS)))
        with (
            nunatak.connect(threads=THREADS, cache_size=0) as con,
            duck.connect(duck.ICEBERG_EXTENSIONS, threads=THREADS) as peer,
        ):
            con.register_iceberg("t", table.metadata.file)
            source = f"iceberg_scan({duck.quote_text(table.metadata.file)})"
            peer.execute(f"CREATE VIEW t AS FROM {source}")
            for what, condition in _FILTERS.items():
                ours, theirs = _race(
                    con, peer, f"SELECT count(*), max(id) FROM t WHERE {condition}"
                )
                yield Figure(f"{name}, {what}", ours, "DuckDB", theirs, 1)


def _race(con: nunatak.Connection, peer: DuckDBPyConnection, sql: str) -> list[Time]:
    answers = set()

    def ours() -> None:
        answers.add(tuple(column[0].as_py() for column in con.sql(sql).columns))

    times = in_turns(
        3, lambda: timed(ours), lambda: timed(lambda: answers.update(peer.sql(sql).fetchall()))
    )
    check(len(answers), 1)
    return times


BENCHMARKS = {"variant-filter": variant_filter}
