"""Queries on Ray: joining, answers, credentials, faults and stopping."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import nunatak
from nunatak.cluster import ray_tasks
from nunatak.cluster.fragments import CutOptions
from nunatak.storage import Storage, lending
from nunatak_sql.stopping import checkpoint
from nunatak_tpcds import duck
from nunatak_tpcds.reference import Reference
from nunatak_tpcds.suites import TPCDS
from support.house import tuples
from support.lakehouse import lakehouse
from support.servers import ray_nodes
from support.servers.ray_nodes import force
from support.servers.seaweed import KEY, ROLE, SECRET

pytestmark = pytest.mark.xdist_group("ray")

ROWS = 4000
TOTAL = "SELECT count(*), sum(s) FROM (SELECT k, sum(id) AS s FROM t GROUP BY k)"
ANSWER = [(1000, ROWS * (ROWS - 1) // 2)]


def fill(con, location=""):
    con.sql(
        f"CREATE TABLE t PARTITIONED BY (bucket(4, id)) {location}"
        f" AS SELECT range AS id, range % 1000 AS k FROM range({ROWS})"
    )


def spread(con, sql=TOTAL):
    rows = tuples(con.sql(sql))
    assert con.last_metrics.tasks >= 2
    return rows


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    with nunatak.connect(folder) as con:
        fill(con)
    return folder


@pytest.fixture
def con(ray_cluster, lake):
    with nunatak.connect(lake, cluster="ray") as con:
        yield force(con)


_ALONE = """
import sys, nunatak, ray
from support.servers.ray_nodes import force
import psutil  # Ray brings it
con = force(nunatak.connect(sys.argv[1], cluster="ray"), ways=2)
print(tuple(map(int, con.sql(sys.argv[2]).to_pylist()[0].values())), con.last_metrics.tasks > 1)
started = psutil.Process().children(recursive=True)
sockets = [each for process in started for each in process.net_connections()]
print({each.laddr.ip.removeprefix("::ffff:") for each in sockets} - {"::1"})
print([process for process in started if "dashboard.py" in " ".join(process.cmdline())])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows others' sockets")
def test_a_local_cluster_starts_on_loopback_alone(servers, lake, tmp_path):
    with ray_nodes.short_folder() as folder:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")} | {
            "RAY_TMPDIR": str(folder),
            "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(200 * 2**20),
            "HOME": str(tmp_path),
            "PYTHONPATH": str(ray_nodes.TESTS),
        }
        command = [sys.executable, "-c", _ALONE, lake, TOTAL]
        printed = subprocess.check_output(command, env=environment, text=True, timeout=300)
    assert printed.splitlines()[-3:] == [f"{ANSWER[0]} True", "{'127.0.0.1'}", "[]"]


def test_set_reaches_a_cluster_through_its_client_server(ray_cluster, seaweed_with_iam):
    import ray

    ray.shutdown()
    address = ray_cluster.client_address
    with nunatak.connect(properties=seaweed_with_iam.s3_properties) as con:
        fill(con, f"LOCATION 's3://{seaweed_with_iam.new_bucket()}/t'")
        con.sql(f"SET cluster = '{address}'")
        assert tuples(con.sql("SELECT current_setting('cluster')")) == [(address,)]
        assert spread(force(con)) == ANSWER
        with pytest.raises(nunatak.ProgrammingError, match="one Ray cluster at a time"):
            nunatak.connect(cluster="ray")
        con.sql("RESET cluster")
        assert tuples(con.sql(TOTAL)) == ANSWER
        assert con.last_metrics.tasks == 0


def test_the_programs_own_cluster_is_joined(ray_cluster, con):
    import ray

    ray.shutdown()
    with pytest.raises(nunatak.OperationalError, match="Ray has been shut down"):
        con.sql(TOTAL)
    assert not ray.is_initialized()
    ray.init(ray_cluster.address, log_to_driver=False)
    with pytest.raises(nunatak.ProgrammingError, match=r"has called ray\.init"):
        con.sql(f"SET cluster = '{ray_cluster.client_address}'")
    con.sql("SET cluster = 'ray'")
    assert spread(force(con)) == ANSWER


def test_files_go_back_to_the_process_that_cached_them(ray_cluster):
    with nunatak.connect() as con:
        con.sql("CREATE TABLE t PARTITIONED BY (bucket(2, range)) AS FROM range(600000)")
        con.sql("SET cluster = 'ray'")
        con._session._state.engine.cluster.options = CutOptions(2, 0, 0)
        con.create_function("pid", lambda x: pa.array([os.getpid()] * len(x)), ["BIGINT"], "BIGINT")
        sql = "SELECT pid(range), sum(range) FROM t GROUP BY 1 ORDER BY 1"
        first = spread(con, sql)
        assert len(first) == 2
        assert os.getpid() not in dict(first)
        assert spread(con, sql) == first
        assert re.search("read: cached.* in 2 of 2 tasks", str(con.explain(sql, analyze=True)))


def test_tpcds_over_s3(ray_cluster, seaweed_with_iam, tmp_path):
    root, properties = f"s3://{seaweed_with_iam.new_bucket()}", seaweed_with_iam.s3_properties
    with (
        duck.connect(["tpcds"], threads=1) as oracle,
        nunatak.connect(tmp_path, properties=properties) as con,
    ):
        oracle.execute("CALL dsdgen(sf = 0.01)")
        for (name,) in oracle.execute("SHOW TABLES").fetchall():
            con.register("source", oracle.execute(f"FROM {name}").to_arrow_table())
            con.sql(f"CREATE TABLE {name} LOCATION '{root}/{name}' AS FROM source")
        con.sql("SET cluster = 'ray'")
        force(con)
        for number, sql in TPCDS.queries().items():
            assert (number, Reference.compute(oracle, sql).mismatch(con.sql(sql))) == (number, None)
            assert con.last_metrics.tasks, number


def test_vended_keys_are_renewed_within_a_task_and_never_logged(ray_cluster, seaweed_with_iam):
    secrets = ["catalog-token-2f9c"]

    def sts():
        keys = seaweed_with_iam.assume_role()
        secrets.extend([keys["SecretAccessKey"], keys["SessionToken"]])
        return keys

    with lakehouse(seaweed_with_iam, vending=True, sts=sts, token=secrets[0]) as house:
        delegation, reads = house.server.delegation, []

        def expire_once(request):
            if request.path.endswith(".parquet"):
                reads.append(request)
                if len(reads) == 1:
                    delegation.expire()
            return delegation.guard(request)

        with house.connect() as con:
            fill(con)
        house.store.choose = expire_once
        with house.connect(cluster="ray") as con:
            assert spread(force(con)) == ANSWER
        assert set(delegation.refused) == {"ExpiredToken"}

        def refuse(request):
            if request.path.endswith(".parquet"):
                delegation.expire()
            return delegation.guard(request)

        house.store.choose = refuse
        with house.connect(cluster="ray") as con, pytest.raises(nunatak.StorageError) as caught:
            force(con).sql(TOTAL)
    assert "ExpiredToken" in str(caught.value)
    logs = {**ray_cluster.logs(), "the error": str(caught.value).encode()}
    assert any("python-core-worker" in str(file) for file in logs)
    for secret in (*secrets, SECRET):
        assert [file for file, text in logs.items() if secret.encode() in text] == []


def test_the_catalog_signs_workers_requests_through_the_driver(ray_cluster, seaweed_with_iam):
    with lakehouse(seaweed_with_iam, signing=True) as house, house.connect() as con:
        fill(con)
        con.sql("SET cluster = 'ray'")
        assert spread(force(con)) == ANSWER


def test_workers_get_a_roles_keys_and_not_those_that_assume_it(seaweed_with_iam):
    storage = Storage().configured(seaweed_with_iam.s3_properties | {"s3.role-arn": ROLE})
    location = f"s3://{seaweed_with_iam.new_bucket()}/file"
    loan = lending.lend(storage, lending.answer)
    lent = lending.answer(loan.name, lending.AccessRequest(location))
    assert not {KEY, SECRET, ROLE} & set(lent.values())
    assert int(lent["s3.session-token-expires-at-ms"]) > time.time() * 1000
    lending.borrow(loan, Storage()).write(location, b"written")
    assert storage.read(location) == b"written"


def stalling(con, marker):
    """The first call of `stall` says where it runs, and goes on for as long as it is let."""

    def stall(values):
        try:
            os.mkdir(marker)
        except FileExistsError:
            return values
        (marker / f"{os.environ['NODE_NAME']} {os.getpid()}").touch()
        try:
            while True:
                checkpoint()
                time.sleep(0.02)
        finally:
            (marker / "stopped").touch()

    def victim():
        node, process = eventually(lambda: next(marker.glob("worker*"), None)).name.split()
        return node, int(process)

    con.create_function("stall", stall, ["BIGINT"], "BIGINT")
    return victim


# It stalls past the exchange, so a dead node also takes finished tasks' results with it.
STALLED = TOTAL.replace("sum(s)", "sum(stall(s::BIGINT))")


def test_interrupt_stops_the_tasks(con, tmp_path):
    victim = stalling(con, tmp_path / "marker")
    threading.Thread(target=lambda: victim() and con.interrupt(), daemon=True).start()
    with pytest.raises(nunatak.QueryInterruptedError):
        con.sql(STALLED)
    eventually((tmp_path / "marker" / "stopped").exists)
    assert spread(con) == ANSWER


def test_only_tasks_that_have_their_inputs_are_cancelled(con, tmp_path, monkeypatch):
    import ray

    backend, cancel, cancelled = con._session._state.engine.cluster.backend, ray.cancel, []
    monkeypatch.setattr(ray, "cancel", lambda task, **how: (cancelled.append(task), cancel(task)))

    def spin(process):
        (tmp_path / "started").touch()
        while True:
            checkpoint()
            time.sleep(0.02)

    [first] = backend.submit(spin, [], name="first")
    [second] = backend.submit(lambda process, value: value, [first], name="second")
    eventually((tmp_path / "started").exists)
    backend.cancel([second, first])
    assert cancelled[0] == first.handle.task
    with pytest.raises(nunatak.Error):
        backend.get(second)


def test_a_workers_error_arrives_as_it_would_locally(con):
    with pytest.raises(nunatak.DataError) as remote:
        con.sql("SELECT sum(('x' || id % 1)::INT) FROM t")
    con.sql("SET cluster = 'none'")
    with pytest.raises(nunatak.DataError) as local:
        con.sql("SELECT sum(('x' || id % 1)::INT) FROM t")
    assert str(remote.value) == str(local.value)


def test_another_version_on_a_worker_is_named(con, monkeypatch):
    theirs = ray_tasks.versions()
    monkeypatch.setattr(ray_tasks, "versions", lambda: theirs | {"nunatak": "0.0.0"})
    wanted = f"nunatak is {theirs['nunatak']}, but the driver has 0.0.0"
    with pytest.raises(nunatak.OperationalError, match=wanted):
        con.sql(TOTAL)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_folder_that_workers_cannot_see_is_named(ray_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with nunatak.connect(tmp_path / "lake") as con:
        fill(con, "LOCATION '/proc/self/cwd/t'")  # which is another folder for each process
        con.sql("SET cluster = 'ray'")
        with pytest.raises(nunatak.StorageError, match="A worker cannot see /proc/self/cwd/t/"):
            force(con).sql(TOTAL)


@pytest.mark.parametrize("what", ["process", "node"])
def test_a_kill_in_mid_query_changes_no_answer(ray_cluster, con, tmp_path, what):
    victim = stalling(con, tmp_path / "marker")
    with ThreadPoolExecutor(1) as threads:
        rows = threads.submit(spread, con, STALLED)
        try:
            node, process = victim()
            if what == "node":
                ray_cluster.kill(node)
            else:
                os.kill(process, signal.SIGKILL)
            assert rows.result(120) == ANSWER
        finally:
            con.interrupt()
    if what == "node":
        ray_cluster.add()
