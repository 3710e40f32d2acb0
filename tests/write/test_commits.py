"""Transactions: what they show, what they commit, and what races and faults leave behind."""

import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pyarrow as pa
import pytest

from nunatak.iceberg.manifest import read_manifest
from nunatak.iceberg.manifest_list import read_manifest_list
from nunatak.storage import Storage
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.reach import reachable_files
from nunatak_sql import errors
from nunatak_sql.errors import CommitStateUnknownError
from nunatak_sql.plan.statements import TransformClause
from support.lake import Lake, T, U, definition_of, failing_after, ids

V3 = {"format-version": "3"}
BY_ID = [TransformClause(("id",))]


def visible_rows(transaction, name=T):
    table = transaction.load_table(name)
    manifests = read_manifest_list(table.storage, table.metadata, table.metadata.current_snapshot)
    entries = [read_manifest(table.storage, table.metadata, m).entries for m in manifests]
    return sum(sum(each["record_count"].to_pylist()) for each in entries)


def assert_no_orphans(lake):
    tables = map(lake.catalog.load_table, lake.catalog.list_tables(T.namespace))
    meter = Meter(lambda: None)
    reachable = {path.removeprefix("file://") for t in tables for path in reachable_files(t, meter)}
    assert set(map(str, lake.files())) == reachable


def before_commit(lake, action, times=1):
    """Run `action(send)` in place of the catalog's next commits."""
    send, calls = lake.catalog.commit, itertools.count()
    lake.catalog.commit = lambda changes: (
        action(lambda: send(changes)) if next(calls) < times else send(changes)
    )


def test_own_writes_are_visible_and_others_are_not(lake):
    lake.create(ids(1))
    with lake.begin() as transaction:
        transaction.append(T, ids(2).to_batches())
        assert visible_rows(transaction) == 2
        lake.append(ids(3, 4, 5))
        transaction.append(T, ids(6).to_batches())
        transaction.create_table(U, definition_of(ids()), ids(7).to_batches())
        assert (visible_rows(transaction), visible_rows(transaction, U)) == (3, 1)
        assert (lake.read_ids(), lake.catalog.list_tables(T.namespace)) == ([1, 3, 4, 5], [T])
    assert (lake.read_ids(), lake.read_ids(U)) == ([1, 2, 3, 4, 5, 6], [7])
    assert_no_orphans(lake)


def test_rollback_removes_every_file(lake):
    lake.create(ids(1))
    before = lake.files()
    transaction = lake.begin()
    transaction.append(T, ids(2).to_batches())
    transaction.create_table(U, definition_of(ids()), ids(3).to_batches())
    assert visible_rows(transaction) == 2
    transaction.drop_table(T, purge=True)
    transaction.rollback()
    assert lake.files() == before
    assert visible_rows(transaction) == 1


@pytest.mark.parametrize("error", [errors.DataError("bad row"), KeyboardInterrupt()], ids=repr)
def test_a_failed_statement_leaves_the_transaction_as_it_was(lake, error):
    small_files = {"write.target-file-size-bytes": "100"}
    lake.create(ids(1), properties=small_files)
    rows = ids(*range(100)).to_batches()
    with lake.begin() as transaction:
        transaction.append(T, ids(2).to_batches())
        with pytest.raises(type(error)):
            transaction.append(T, failing_after(rows, error))
        with pytest.raises(type(error)):
            definition = definition_of(ids(), properties=small_files)
            transaction.create_table(U, definition, failing_after(rows, error))
    assert (lake.read_ids(), lake.catalog.list_tables(T.namespace)) == ([1, 2], [T])
    assert_no_orphans(lake)


def test_no_rows_make_no_snapshot(lake):
    lake.create(ids(), partitioned_by=BY_ID)
    lake.append(ids())
    assert (len(lake.files()), lake.read_ids()) == (1, [])


def test_summaries_and_logs(lake):
    lake.create(ids(1, 2, 2), partitioned_by=BY_ID)
    first = lake.catalog.load_table(T).metadata_location
    lake.append(ids(3))
    table = lake.theirs()
    summary, sizes = table.current_snapshot().summary, lake.data_files()
    assert summary.operation.value == "append"
    assert summary.additional_properties == {
        "added-data-files": "1",
        "added-records": "1",
        "added-files-size": str(sizes[0].file_size_in_bytes),
        "changed-partition-count": "1",
        "total-data-files": "3",
        "total-records": "4",
        "total-files-size": str(sum(file.file_size_in_bytes for file in sizes)),
        "total-delete-files": "0",
        "total-position-deletes": "0",
        "total-equality-deletes": "0",
        "engine-name": "nunatak",
    }
    assert [s.sequence_number for s in table.snapshots()] == [1, 2]
    assert [entry.snapshot_id for entry in table.history()] == list(lake.metadata().snapshots)
    assert [entry.metadata_file for entry in table.metadata.metadata_log] == [first]


def test_old_metadata_files_are_deleted_on_request(lake):
    properties = {
        "write.metadata.previous-versions-max": "2",
        "write.metadata.delete-after-commit.enabled": "true",
    }
    lake.create(ids(), properties=properties)
    for number in range(5):
        lake.append(ids(number))
    kept = sorted(path.name[:5] for path in lake.folder.rglob("*.json"))
    assert kept == ["00003", "00004", "00005"]


def test_timestamps_rise_though_the_clock_falls(lake, monkeypatch):
    clock = itertools.count(time.time_ns(), -(10**9))
    monkeypatch.setattr(time, "time_ns", lambda: next(clock))
    lake.create(ids(0))
    lake.append(ids(1))
    lake.append(ids(2))
    times = [when for when, _ in lake.metadata().snapshot_log]
    assert times[0] < times[1] < times[2] <= lake.metadata().last_updated_ms


def test_a_lost_race_is_retried_with_new_row_ids(lake, duck_iceberg):
    lake.create(ids(0, 1), properties=V3)
    before_commit(lake, lambda send: (lake.append(ids(2, 3, 4)), send()))
    lake.append(ids(5))
    query = f"SELECT id, _row_id, _last_updated_sequence_number FROM {lake.duck_scan()} ORDER BY 1"
    expected = [(id, id, sequence) for id, sequence in enumerate([1, 1, 2, 2, 2, 3])]
    assert duck_iceberg.sql(query).fetchall() == expected
    assert lake.metadata().next_row_id == 6
    assert_no_orphans(lake)


def test_a_commit_to_another_branch_takes_the_sequence_number(lake):
    lake.create(ids(1))
    head = lake.metadata().current_snapshot.id
    lake.theirs().manage_snapshots().create_branch(head, "side").commit()
    before_commit(lake, lambda send: (lake.theirs().append(ids(9), branch="side"), send()))
    lake.append(ids(2))
    assert (lake.read_ids(), lake.metadata().current_snapshot.sequence_number) == ([1, 2], 3)
    assert set(lake.metadata().refs) == {"main", "side"}


def test_retries_end(lake):
    lake.create(ids(0), properties={"commit.retry.num-retries": "2"})
    with closing(Lake(lake.folder)) as rival:
        before_commit(lake, lambda send: (rival.append(ids(1)), send()), times=99)
        with pytest.raises(errors.CommitConflictError, match="2 retries"):
            lake.append(ids(2))
    assert lake.read_ids() == [0, 1, 1, 1]
    assert_no_orphans(lake)


@pytest.mark.parametrize("fate", ["dropped", "replaced"])
def test_several_tables_commit_together_or_not_at_all(lake, fate):
    def interfere(send):
        with lake.begin() as rival:
            rival.drop_table(U, purge=True)
            if fate == "replaced":
                rival.create_table(U, definition_of(ids()))
        send()

    lake.create(ids(1))
    lake.create(ids(), U)
    before_commit(lake, interfere)
    with pytest.raises(errors.CommitConflictError, match=fate), lake.begin() as transaction:
        transaction.append(T, ids(2).to_batches())
        transaction.append(U, ids(2).to_batches())
    assert lake.read_ids() == [1]
    assert_no_orphans(lake)


def test_the_second_creator_loses(lake):
    before_commit(lake, lambda send: (lake.create(ids(1)), send()))
    with pytest.raises(errors.AlreadyExistsError):
        lake.create(ids(2))
    assert lake.read_ids() == [1]
    assert_no_orphans(lake)


@pytest.mark.parametrize(
    "error",
    [CommitStateUnknownError("timed out"), errors.CommitConflictError("sent twice"), OSError()],
    ids=repr,
)
def test_a_commit_whose_answer_is_lost_counts_once(lake, error):
    def lose_answer(send):
        send()
        raise error

    before_commit(lake, lose_answer, times=2)
    lake.create(ids(1))
    lake.append(ids(2))
    assert lake.read_ids() == [1, 2]


@pytest.mark.parametrize("error", [CommitStateUnknownError("late"), KeyboardInterrupt()], ids=repr)
def test_a_commit_that_lands_late_finds_its_files(lake, error):
    def delay(send):
        delayed.append(send)
        raise error

    delayed = []
    lake.create(ids(1))
    before_commit(lake, delay)
    transaction = lake.begin()
    transaction.append(T, ids(2).to_batches())
    with pytest.raises(type(error)):
        transaction.commit()
    transaction.rollback()
    delayed[0]()
    assert lake.read_ids() == [1, 2]


class FaultyStorage(Storage):
    """Fails one call: a read, or the opening, a write or the closing of a new file."""

    def __init__(self, failing_call):
        super().__init__()
        self.countdown = itertools.count(failing_call, -1)

    def step(self, error=errors.StorageError):
        if next(self.countdown) == 0:
            raise error("the disk is full")

    def open(self, location):
        self.step()
        return super().open(location)

    @contextmanager
    def create(self, location):
        self.step()
        with super().create(location) as file:

            class Stream:
                def write(_, data):
                    self.step(OSError)
                    return file.write(data)

            yield Stream()
            self.step()


def test_a_fault_in_any_storage_call_leaves_the_tables_as_they_were(lake):
    lake.create(ids(1), partitioned_by=BY_ID)
    before = lake.files()
    for failing_call in itertools.count():
        try:
            faulty = Lake(lake.folder, FaultyStorage(failing_call))
            with closing(faulty), faulty.begin() as transaction:
                transaction.append(T, ids(2, 3).to_batches())
                transaction.create_table(U, definition_of(ids()), ids(4).to_batches())
            break
        except errors.StorageError as error:
            assert "the disk is full" in str(error)
            assert lake.files() == before, failing_call
            assert (len(lake.metadata().snapshots), lake.catalog.list_tables(T.namespace)) == (
                1,
                [T],
            )
    assert failing_call > 25
    assert (lake.read_ids(), lake.read_ids(U)) == ([1, 2, 3], [4])


def test_an_interrupt_stops_an_endless_write(lake):
    def check_interrupt():
        if next(checks) == 20:
            raise errors.QueryInterruptedError("stopped")

    checks = itertools.count()
    endless = itertools.repeat(pa.record_batch({"id": range(50_000)}))
    with pytest.raises(errors.QueryInterruptedError):
        lake.begin(check_interrupt=check_interrupt).create_table(T, definition_of(ids()), endless)
    assert not lake.files()


APPENDER = """
import sys
import pyarrow as pa
from nunatak.catalog.embedded import EmbeddedCatalog
from nunatak.catalog.protocol import TableName
from nunatak.write.transaction import Transaction

transaction = Transaction(EmbeddedCatalog(sys.argv[1]))
print(flush=True)
for line in sys.stdin:
    with transaction:
        transaction.append(TableName(("default",), "t"), [pa.record_batch({"id": [int(line)]})])
"""


def test_threads_and_processes_lose_nothing(lake):
    lake.create(ids(), properties=V3)
    command = [sys.executable, "-c", APPENDER, str(lake.folder)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as two:
        for process in (one, two):
            process.stdout.readline()
        for process, start in ((one, 20), (two, 30)):
            process.stdin.writelines(f"{id}\n" for id in range(start, start + 10))
            process.stdin.close()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda id: lake.append(ids(id)), range(20)))
    assert lake.read_ids() == list(range(40))
    assert [s.first_row_id for s in lake.metadata().snapshots.values()] == list(range(40))
    assert_no_orphans(lake)
