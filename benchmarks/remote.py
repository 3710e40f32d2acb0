"""Tables on an S3 that takes 30 ms longer to answer each request."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from benchmarks.figures import THREADS, Figure, Time, check, in_new_process, median, timed
from benchmarks.remote_store import DELAY, Store, distant_store

TABLES = "NUNATAK_BENCHMARK_TABLES"
QUERIES = "NUNATAK_BENCHMARK_QUERIES"
_MEMORY_LIMIT = 2_500_000_000
_MANIFESTS = 200
# Columns of small files are cached when a second query asks for them.
_TARGETS = {"first pass": 1, "second pass": 1, "warm pass": 0.5}


def remote_tpcds(folder: Path) -> Iterator[Figure]:
    """TPC-DS on S3, from the folder that --tables names, beside DuckDB-Iceberg."""
    from nunatak_tpcds import duck
    from nunatak_tpcds.engines import Launch, Resources
    from nunatak_tpcds.reference import Reference
    from nunatak_tpcds.suites import TPCDS
    from nunatak_tpcds.warehouse import Warehouse
    from nunatak_tpcds.worker import Worker

    if not (source := os.environ.get(TABLES)):
        sys.exit("Pass --tables, with a folder that `nunatak-tpcds load` has filled.")
    warehouse, queries = Warehouse.open(Path(source), TPCDS), TPCDS.queries()
    if chosen := os.environ.get(QUERIES):
        queries = {int(number): queries[int(number)] for number in chosen.split(",")}
    limits = Resources(THREADS, _MEMORY_LIMIT, folder).limits()
    with duck.connect(duck.ICEBERG_EXTENSIONS, **limits) as oracle:
        for view in warehouse.iceberg_views():
            oracle.execute(view)
        references = {number: Reference.compute(oracle, sql) for number, sql in queries.items()}

    def passes(launch: Launch) -> Iterator[tuple[Time, str]]:
        worker = Worker(launch, folder, timeout=600, max_bytes=int(1.6 * _MEMORY_LIMIT))
        with closing(worker):
            worker.start()
            for _ in _TARGETS:
                before, wall, cpu = store.traffic(), 0.0, worker.cpu_seconds()
                for number, sql in queries.items():
                    execution = worker.run(sql)
                    check(references[number].mismatch(execution.answer), None)
                    wall += execution.seconds
                yield Time(wall, worker.cpu_seconds() - cpu), str(store.traffic().since(before))

    with distant_store(folder) as store:
        tables = in_new_process(
            copy_tables, warehouse.metadata, str(folder), store.root, store.near
        )
        options = {"target": str(folder / "catalog"), "properties": store.far, **limits}
        ours = list(passes(Launch("nunatak", options, _naming_tables(tables))))
        views = Warehouse(folder, TPCDS, tables).iceberg_views()
        setup = [*duck.setup(duck.ICEBERG_EXTENSIONS), store.duckdb_secret(), *views]
        theirs = list(passes(Launch("duckdb", duck.OFFLINE | limits, setup)))
    for (name, target), (time, traffic), peer in zip(_TARGETS.items(), ours, theirs, strict=True):
        yield Figure(f"{name} ({traffic})", time, f"DuckDB ({peer[1]})", peer[0], target)


def copy_tables(
    sources: Mapping[str, str], folder: str, root: str, properties: dict[str, str]
) -> dict[str, str]:
    """Write each table anew under `root`, in its sort order. Gives their metadata files."""
    import nunatak
    from nunatak.iceberg.discovery import find_metadata_file
    from nunatak.storage import Storage
    from nunatak_tpcds.suites import TPCDS

    options = {"properties": properties, "memory_limit": _MEMORY_LIMIT, "cache_size": 0}
    with nunatak.connect(f"{folder}/catalog", **options) as con:
        for name, location in sources.items():
            con.register_iceberg(f"local_{name}", location)
            order = f"WRITE ORDERED BY ({key})" if (key := TPCDS.date_keys.get(name)) else ""
            con.sql(f"CREATE TABLE {name} {order} LOCATION '{root}/{name}' AS FROM local_{name}")
    return {name: find_metadata_file(Storage(properties), f"{root}/{name}") for name in sources}


def _naming_tables(tables: Mapping[str, str]) -> list[str]:
    """Like DuckDB's views, these read each table's metadata file before the clock starts."""
    return [f"DESCRIBE {name}" for name in tables]


def many_manifests(folder: Path) -> Iterator[Figure]:
    """Planning a scan of 200 manifests on S3, with nothing cached, beside 20 round trips."""
    with distant_store(folder) as store:
        small, large = (_appended_to(store, folder, count) for count in (1, _MANIFESTS))
        before = store.traffic()
        times = [Time(*in_new_process(plan, store.far, small, large)) for _ in range(5)]
        requests = store.traffic().since(before).requests // len(times)
    what = f"planning (the process makes {requests} requests)"
    yield Figure(what, median(times), "20 round trips", Time(20 * DELAY, 0), 1)


def plan(properties: dict[str, str], small: str, large: str) -> Time:
    """A lookup that needs every manifest and one data file. A first table loads the S3 client."""
    import nunatak

    def look_up(name: str, location: str) -> None:
        con.register_iceberg(name, location)
        check(con.sql(f"SELECT id FROM {name} WHERE id = 0").to_pylist(), [{"id": 0}])

    with nunatak.connect(properties=properties, threads=THREADS) as con:
        look_up("small", small)
        return timed(lambda: look_up("large", large))


def _appended_to(store: Store, folder: Path, count: int) -> str:
    """The metadata file of a table with a manifest for each of so many rows."""
    import nunatak
    from nunatak.iceberg.discovery import find_metadata_file
    from nunatak.storage import Storage

    location = f"{store.root}/{count}"
    with nunatak.connect(folder / str(count), properties=store.near) as con:
        con.sql(
            f"CREATE TABLE t (id BIGINT, name VARCHAR) LOCATION '{location}'"
            " TBLPROPERTIES ('commit.manifest-merge.enabled' = 'false')"
        )
        for id in range(count):
            con.sql("INSERT INTO t VALUES (?, 'name')", [id])
        check(con.sql("SELECT count(*) FROM t.manifests")[0][0].as_py(), count)
    return find_metadata_file(Storage(store.near), location)


BENCHMARKS = {"remote-tpcds": remote_tpcds, "many-manifests": many_manifests}
