"""The `cluster` setting, and what travels to workers. Nothing here starts Ray."""

import pickle
import subprocess
import sys
import threading
import time

import pyarrow as pa
import pytest

import nunatak
from nunatak.cluster import tasks
from nunatak.cluster.dispatch import Dispatcher
from nunatak.cluster.parcels import pack, unpack
from nunatak.cluster.ray_tasks import portable
from nunatak.storage import Storage, lending
from nunatak.storage.credentials import Credentials, Grant
from support.cluster import InProcessBackend
from support.ports import closed_address


@pytest.mark.parametrize(
    "value", ["auto", True, "ray://", "ray://h:0", "ray://h:99999", "ray://me:pw@h", "ray://h/x"]
)
def test_a_malformed_address_is_refused_and_not_shown(value):
    with pytest.raises(nunatak.ProgrammingError) as caught:
        nunatak.connect(cluster=value)
    assert str(caught.value) == "cluster must be 'ray', 'ray://host:port' or 'none'."


def test_the_missing_extra_is_named(con, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(nunatak.NotSupportedError, match=r"nunatak\[ray\]"):
        nunatak.connect(cluster="ray")
    with pytest.raises(nunatak.NotSupportedError, match=r"nunatak\[ray\]"):
        con.sql("SET cluster = 'ray'")
    assert con.sql("SELECT current_setting('cluster') AS c").to_pylist() == [{"c": None}]


def test_confined_sql_cannot_choose_a_cluster(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with nunatak.connect(enable_external_access=False) as con:
        for address in ("ray", f"ray://{closed_address()}"):
            with pytest.raises(nunatak.ProgrammingError, match="enable_external_access is off"):
                con.sql(f"SET cluster = '{address}'")
        con.sql("SET cluster = 'none'; RESET cluster")


def test_ray_is_imported_only_when_asked_for_and_a_closed_port_is_an_error():
    script = """
import sys, nunatak
con = nunatak.connect()
con.sql("CREATE TABLE t AS FROM range(9); SET cluster = 'none'; SELECT sum(range) FROM t")
print("ray" in sys.modules)
try:
    con.sql(f"SET cluster = '{sys.argv[1]}'")
except nunatak.OperationalError as error:
    print(error)
"""
    address = f"ray://{closed_address()}"
    printed = subprocess.check_output([sys.executable, "-c", script, address], text=True)
    assert printed.startswith(f'False\nCannot use the cluster "{address}": ')
    assert "refused" in printed


def test_no_key_travels_with_a_plan_and_only_the_stores_own_on_request():
    properties = {"gcs.oauth2.token": "for-gcs", "adls.account-key": "for-azure", "token": "own"}
    storage = Storage().configured(properties)
    parcel = pack([storage])
    assert not any(secret.encode() in parcel[0] for secret in ("for-gcs", "for-azure"))
    [borrowed] = unpack(parcel)
    assert borrowed.scope == storage.scope
    assert borrowed._remote._access("gs://b/f")[1] == {"gcs.oauth2.token": "for-gcs"}


def test_borrowed_keys_follow_their_prefixes_and_are_renewed_before_they_expire(monkeypatch):
    now, issued = [1000.0], []
    monkeypatch.setattr(time, "time", lambda: now[0])

    def vend():
        issued.append(None)
        expiry = {"gcs.oauth2.token-expires-at": str(int(now[0] + 3600) * 1000)}
        return [
            Grant(f"gs://b/{folder}", {"gcs.oauth2.token": f"{folder}{len(issued)}", **expiry})
            for folder in ("t", "t/data")
        ]

    storage = Storage().configured({}, credentials=Credentials(vend(), vend))
    remote = lending.borrow(lending.lend(storage, lending.answer), Storage())._remote

    def tokens():
        return [remote._access(f"gs://b/t/{f}")[1]["gcs.oauth2.token"] for f in ("a", "data/a")]

    assert tokens() == ["t1", "t/data1"]
    now[0] += 3400
    assert tokens() == ["t2", "t/data2"]


def test_what_cannot_be_pickled_is_refused():
    with pytest.raises(nunatak.NotSupportedError, match=r"cannot be sent to the cluster.*lock"):
        pack(threading.Lock())


def test_an_error_that_cannot_be_pickled_keeps_its_kind_and_message():
    class OddError(nunatak.DataError):
        pass

    arrived = pickle.loads(pickle.dumps(portable(OddError("It is odd."))))
    assert (type(arrived), str(arrived)) == (nunatak.DataError, "It is odd.")


def test_a_task_whose_rows_outgrow_its_worker_is_stopped(monkeypatch):
    monkeypatch.setattr(tasks, "_LEAST_OUTPUT_LIMIT", 0)
    with nunatak.connect(memory_limit="16MB") as con:
        engine = con._session._state.engine
        engine.cluster = Dispatcher(InProcessBackend(engine.options), forced=True)
        with pytest.raises(nunatak.OutOfMemoryError, match="outgrew its worker's memory"):
            con.sql("FROM range(10000000)")


def test_text_that_batches_share_counts_once_against_a_task(monkeypatch):
    monkeypatch.setattr(tasks, "_LEAST_OUTPUT_LIMIT", 0)
    text = pa.array([f"{i:0200}" for i in range(50_000)], pa.string_view())
    batches = pa.table({"s": text}).to_batches(2000)
    assert sum(batch.nbytes for batch in batches) > 10**8
    monkeypatch.setattr(tasks, "run_within_memory", lambda *_: (batch for batch in batches))
    with nunatak.connect(memory_limit="50MB") as con:
        engine = con._session._state.engine
        engine.cluster = Dispatcher(InProcessBackend(engine.options), ways=1, forced=True)
        assert con.sql("SELECT range::VARCHAR FROM range(9)")[0].to_pylist() == text.to_pylist()
