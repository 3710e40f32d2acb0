"""Deleting files, and dropping schemas, where the server withholds or refuses some tables."""

import threading
from dataclasses import replace

import pytest

import nunatak
from nunatak.write.upkeep.neighbours import overlap
from support.rest_server.wire import TABLE, Refusal
from support.results import column

EXPIRE = "CALL system.expire_snapshots('db.t', older_than => now() + INTERVAL 1 DAY)"


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def con(connect, server):
    con = connect(server)
    con.sql("CREATE SCHEMA db; USE db; CREATE TABLE t AS SELECT 1 AS a; CREATE TABLE u (a INT)")
    return con


def refuse(server, endpoint, status, names=None):
    """Returns what ends the refusals."""

    def handle(server, request):
        if names is None or request.name[1] in names:
            raise Refusal(status, "RefusedException", "No")
        return usual.handler(server, request)

    usual = server.routes[endpoint]
    server.routes[endpoint] = replace(usual, handler=handle)
    return lambda: server.routes.update({endpoint: usual})


def data_files(tmp_path):
    return len(list(tmp_path.rglob("*.parquet")))


@pytest.mark.parametrize("sql", [f"DELETE FROM t; {EXPIRE}", "DROP TABLE t PURGE"])
@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("is_twin", [True, False])
def test_a_forbidden_table_stops_no_upkeep_and_loses_no_file(
    server, con, tmp_path, sql, is_listed, is_twin
):
    con.sql("CREATE SCHEMA hr")
    if is_twin:
        (file,) = column(con, "SELECT max(file) FROM t.metadata_log_entries")
        con.sql("CALL system.register_table('hr.pay', metadata_file => ?)", [file])
    con.sql("CREATE TABLE IF NOT EXISTS hr.pay AS SELECT 1 AS a; INSERT INTO hr.pay VALUES (2)")
    if is_listed:
        allow = refuse(server, f"GET {TABLE}", 403, ["pay"])
    else:
        allow = refuse(server, f"GET {TABLE.rpartition('/')[0]}", 403)
    con.sql(sql)
    allow()
    assert (column(con, "SELECT sum(a) FROM hr.pay"), data_files(tmp_path)) == ([3], 2)


def test_a_table_that_the_server_fails_on_stops_the_deleting(server, con, tmp_path):
    refuse(server, f"GET {TABLE}", 500, ["u"])
    with pytest.raises(nunatak.OperationalError, match="not all deleted"):
        con.sql(f"DELETE FROM t; {EXPIRE}")
    assert data_files(tmp_path) == 1


def test_the_other_tables_are_loaded_together(con, monkeypatch, tmp_path):
    def load(name):
        if name.name != "t":
            together.wait(120)
        return usual(name)

    con.sql("CREATE TABLE v (a INT); CREATE TABLE w (a INT); DELETE FROM t")
    catalog, together = con._session._state.catalogs["lake"].catalog, threading.Barrier(3)
    usual = catalog.load_table
    monkeypatch.setattr(catalog, "load_table", load)
    con.sql(EXPIRE)
    assert data_files(tmp_path) == 0


@pytest.mark.parametrize(
    ("first", "second", "may_overlap"),
    [
        ("s3://a/t/", "s3://b/t/", False),
        ("s3://a/t/", "s3://a/t2/", False),
        ("abfss://a@x.dfs.core.windows.net/t/", "abfss://b@x.dfs.core.windows.net/t/", False),
        ("s3://a/t/", "s3://a/t/data/", True),
        ("s3://a/t/", "gs://a/", True),
        ("s3://a/t/", "s3://point-s3alias/t/", True),
        ("abfss://a@x.dfs.core.windows.net/t/", "wasbs://a@x.blob.core.windows.net/t/", True),
        ("hdfs://one/t/", "hdfs://other:8020/t/", True),
    ],
)
def test_only_buckets_are_sure_to_be_apart(first, second, may_overlap):
    assert overlap(first, second) == overlap(second, first) == may_overlap


def test_a_cascade_that_stops_says_how_far_it_got(server, con, tmp_path):
    con.sql("CREATE VIEW v AS FROM t; USE lake")
    allow = refuse(server, f"DELETE {TABLE}", 403, ["u"])
    progress = r"stopped at db\.u, after 2 of 4 drops \(db\.v, db\.t\).*Catalog lake"
    with pytest.raises(nunatak.AccessDeniedError, match=progress):
        con.sql("DROP SCHEMA db CASCADE")
    assert column(con, "SHOW TABLES FROM db") == ["u"]
    allow()
    assert con.sql("DROP SCHEMA db CASCADE; SHOW SCHEMAS")["schema_name"].to_pylist() == ["default"]
    assert data_files(tmp_path) == 1


def test_a_cascade_is_refused_in_a_transaction(con):
    with pytest.raises(nunatak.NotSupportedError, match="outside BEGIN"):
        con.sql("USE lake; BEGIN; DROP SCHEMA db CASCADE")
    assert column(con, "COMMIT; SHOW TABLES FROM db") == ["t", "u"]


def test_a_setting_that_equals_a_lent_secret_still_holds(server, con):
    con.sql("ALTER TABLE t SET TBLPROPERTIES ('gc.enabled' = 'false')")
    server.features.table_config = {"header.X-Audit": "false"}
    with pytest.raises(nunatak.ProgrammingError, match=r"gc\.enabled is false"):
        con.sql("DROP TABLE t PURGE")
