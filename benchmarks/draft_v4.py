"""Version 4 beside version 3, on the same 100,000 files, of which only those read exist."""

import itertools
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import nunatak
from benchmarks.figures import (
    THREADS,
    Count,
    Figure,
    Time,
    check,
    in_new_process,
    in_turns,
    mean,
    median,
    scaled,
    timed,
)
from benchmarks.many_files import NAMES, ROWS_PER_FILE, starts
from nunatak.catalog.embedded import EmbeddedCatalog
from nunatak.catalog.protocol import DEFAULT_NAMESPACE, TableName
from nunatak.iceberg.conversion import FIELD_ID_KEY
from nunatak.write.columns import StoredColumns
from nunatak.write.file_change import Entry, FileChange
from nunatak.write.metrics import ChunkMetrics, Leaf, file_metrics, leaves_of
from nunatak.write.options import FileOptions
from nunatak.write.transaction import Transaction

_TABLE = TableName(DEFAULT_NAMESPACE, "t")
_OLD, _NEW = "version 3", ("version 4", "upgraded")
_FILES_PER_COMMIT = 5_000
_COMMITS = 300  # enough for each version to merge or spill its manifests more than once
_LOOKUPS = 9


def draft_v4(folder: Path) -> Iterator[Figure]:
    """Planning, MIN and MAX, and one-row commits on 100,000 files, beside version 3."""
    files = max(scaled(100_000), _LOOKUPS + 1)
    build(folder, files)
    yield from planning(folder, files)
    yield from extremes(folder, files)
    yield from commits(folder, files)


def build(folder: Path, files: int) -> None:
    """The upgraded table is the one of version 3, in another catalog, with one commit since."""
    for name, version in (_OLD, 3), (_NEW[0], 4):
        columns = ", ".join(f"{name} BIGINT" for name in NAMES[:-1])
        with _connect(folder / name) as con:
            con.sql(
                f"CREATE TABLE t ({columns}, url VARCHAR) "
                f"TBLPROPERTIES ('format-version' = '{version}')"
            )
        _fill(folder / name, files)
    with _connect(folder / _NEW[1]) as con:
        con.sql(
            "CALL system.register_table('t', metadata_file => ?)",
            [str(max((folder / _OLD).rglob("*.metadata.json")))],
        )
        con.sql(
            "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '4', 'write.metadata.path' = "
            f"'{(folder / _NEW[1] / 'metadata').as_uri()}')"
        )
        con.sql("INSERT INTO t (id) VALUES (-1)")


def planning(folder: Path, files: int) -> Iterator[Figure]:
    names, ids = (_OLD, *_NEW), [number * ROWS_PER_FILE for number in _existing(files)]
    rounds = [[in_new_process(look_up, str(folder / n), ids) for n in names] for _ in range(6)]
    # The first round leaves the kernels compiled on disk.
    runs = [[[Time(*t) for t in run] for run in own] for own in zip(*rounds[1:], strict=True)]
    for what, part in ("first query", slice(1)), ("next query", slice(1, None)):
        old, *new = (median(time for run in own for time in run[part]) for own in runs)
        for name, took in zip(_NEW, new, strict=True):
            yield Figure(f"{name}, {what}", took, _OLD, old, 1)


def look_up(folder: str, ids: list[int]) -> list[Time]:
    with nunatak.connect(folder, threads=THREADS) as con:

        def find(id: int) -> None:
            check(con.sql(f"SELECT * FROM t WHERE id = {id}")["id"].to_pylist(), [id])

        return [timed(partial(find, id)) for id in ids]


def extremes(folder: Path, files: int) -> Iterator[Figure]:
    """Version 3 could not run this: the files that its cut bounds leave in doubt do not exist."""
    with _connect(folder / _NEW[0]) as con:
        [row] = con.sql("SELECT min(url) a, max(url) b, count(url) c FROM t").to_pylist()
        rows = files * ROWS_PER_FILE
        check(list(row.values()), [_url(0), _url(rows - 1), rows])
        opened = Count(con.last_metrics.files_read)
    yield Figure("files opened for a string's MIN and MAX", opened, "all", Count(files), 0)


def commits(folder: Path, files: int) -> Iterator[Figure]:
    names, ids = (_OLD, *_NEW), itertools.count(files * ROWS_PER_FILE)
    times: dict[str, list[Time]] = {name: [] for name in names}
    written: dict[str, list[int]] = {name: [] for name in names}

    def commit(name: str, con: nunatak.Connection) -> Time:
        before, id = _manifests(folder / name), next(ids)
        took = timed(lambda: con.sql(f"INSERT INTO t (id, url) VALUES ({id}, '{_url(id)}')"))
        times[name].append(took)
        written[name].append(len(_manifests(folder / name) - before))
        return took

    with ExitStack() as stack:
        cons = {name: stack.enter_context(_connect(folder / name)) for name in names}
        old, *new = in_turns(_COMMITS, *(partial(commit, *pair) for pair in cons.items()))
        for name, con in cons.items():
            rows = files * ROWS_PER_FILE + len(times[name]) + (name == _NEW[1])
            check(con.sql("SELECT count(*) FROM t")[0].to_pylist(), [rows])
    for name, typical in zip(_NEW, new, strict=True):
        count = Count(np.median(written[name]))
        yield Figure(f"{name}, manifest files of a typical commit", count, "one", Count(1), 1)
        yield Figure(f"{name}, typical commit", typical, _OLD, old, 1)
        yield Figure(f"{name}, mean commit", mean(times[name][1:]), _OLD, mean(times[_OLD][1:]), 1)


def _connect(folder: Path) -> nunatak.Connection:
    con = nunatak.connect(folder, threads=THREADS)
    con.sql("SET allow_draft_v4 = true")
    return con


def _manifests(folder: Path) -> set[Path]:
    """Manifest lists and root manifests too."""
    return {file for file in folder.glob("**/metadata/*") if file.suffix in (".avro", ".parquet")}


def _existing(files: int) -> range:
    return range(0, files, files // _LOOKUPS)


def _url(id: int) -> str:
    return f"https://example.org/orders/{id:012}/receipt"


def _fill(folder: Path, files: int) -> None:
    """Commits the entries that a write would have made."""
    with closing(EmbeddedCatalog(folder)) as catalog:
        metadata = catalog.load_table(_TABLE).metadata
        leaves = leaves_of(StoredColumns("t", metadata.schema), FileOptions.of_table(metadata))
        data = Path(metadata.location.removeprefix("file://")) / "data"
        data.mkdir(exist_ok=True)
        [size] = {_write_data(data / _name(number), number) for number in _existing(files)}
        for first in range(0, files, _FILES_PER_COMMIT):
            numbers = range(first, min(first + _FILES_PER_COMMIT, files))
            entries = [_entry(metadata.location, number, size, leaves) for number in numbers]
            with Transaction(catalog) as transaction, transaction.editing(_TABLE) as edit:
                edit.change_files(FileChange(entries))


def _name(number: int) -> str:
    return f"{uuid.uuid5(uuid.NAMESPACE_OID, str(number))}.parquet"


def _entry(location: str, number: int, size: int, leaves: list[Leaf]) -> Entry:
    bounds: list[tuple[Any, Any]] = [
        (low, low + ROWS_PER_FILE - 1) for low in (starts(number, leaf.id) for leaf in leaves[:-1])
    ]
    bounds.append((_url(bounds[0][0]).encode(), _url(bounds[0][1]).encode()))
    chunks = [ChunkMetrics(size // len(leaves), bounds=pair) for pair in bounds]
    return {
        "file_path": f"{location}/data/{_name(number)}",
        "file_format": "PARQUET",
        "partition": (),
        "record_count": ROWS_PER_FILE,
        "file_size_in_bytes": size,
        "split_offsets": [4],
        **file_metrics(leaves, [chunks], ROWS_PER_FILE),
    }


def _write_data(path: Path, number: int) -> int:
    numbers = [starts(number, id) + np.arange(ROWS_PER_FILE) for id in range(1, len(NAMES))]
    rows = pa.table([*numbers, [_url(id) for id in numbers[0]]], [*NAMES[:-1], "url"])
    fields = [f.with_metadata({FIELD_ID_KEY: str(id)}) for id, f in enumerate(rows.schema, 1)]
    # Without dictionaries or compression, every file has the size that its entry records.
    pq.write_table(rows.cast(pa.schema(fields)), path, use_dictionary=False, compression="none")
    return path.stat().st_size


BENCHMARKS = {"draft-v4": draft_v4}
