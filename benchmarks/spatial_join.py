"""Spatial joins, beside DuckDB's spatial extension on its own in-memory tables."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import nunatak
from benchmarks.figures import THREADS, Benchmark, Figure, check, in_turns, scaled, timed
from nunatak_tpcds import duck

_POLYGONS = 1000
_CORNERS = 64
_SIDE = 1000.0
_QUERIES = {
    "points counted by polygon": (
        "SELECT z.id, count(*) FROM points p JOIN zones z ON ST_Contains(z.g, p.g) "
        "GROUP BY z.id ORDER BY z.id"
    ),
    "a left join": (
        "SELECT count(*), count(z.id), sum(p.id * z.id)::BIGINT "
        "FROM points p LEFT JOIN zones z ON ST_Intersects(p.g, z.g)"
    ),
}


def spatial_join(folder: Path) -> Iterator[Figure]:
    """A million scattered points joined to 1,000 polygons of 64 corners."""
    theirs = duck.connect(["spatial"], threads=THREADS)
    with nunatak.connect(folder, threads=THREADS) as ours:
        for name, rows in _tables().items():
            for engine in (ours, theirs):
                engine.register("incoming", rows)
                engine.sql(
                    f"CREATE TABLE {name} AS SELECT id, ST_GeomFromWKB(w) AS g FROM incoming"
                )
        for what, sql in _QUERIES.items():
            answers = ours.sql(sql), theirs.sql(sql).to_arrow_table()
            check(*([column.to_pylist() for column in answer.columns] for answer in answers))
            mine, peers = in_turns(
                5,
                lambda sql=sql: timed(lambda: ours.sql(sql)),
                lambda sql=sql: timed(lambda: theirs.sql(sql).to_arrow_table()),
            )
            yield Figure(what, mine, "DuckDB", peers, 1)


def _tables() -> dict[str, pa.Table]:
    import shapely

    rng = np.random.default_rng(0)
    points = shapely.points(rng.uniform(0, _SIDE, (scaled(1_000_000), 2)))
    # Ragged rings, whose areas add up to about the whole square's.
    angles = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
    radii = rng.uniform(0.7, 1.3, (_POLYGONS, _CORNERS, 1)) * _SIDE / np.sqrt(np.pi * _POLYGONS)
    rings = radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    zones = shapely.polygons(rng.uniform(0, _SIDE, (_POLYGONS, 1, 2)) + rings)
    return {
        name: pa.table({"id": np.arange(len(shapes)), "w": shapely.to_wkb(shapes)})
        for name, shapes in [("points", points), ("zones", zones)]
    }


BENCHMARKS: dict[str, Benchmark] = {"spatial-join": spatial_join}
