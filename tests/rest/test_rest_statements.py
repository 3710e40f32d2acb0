"""Statements on the strict server."""

import json

import pytest

import nunatak
from nunatak.catalog.protocol import CreateNamespace, DropTable, RegisterTable, TableName
from support.proxy import Fault, Proxy

T = TableName(("default",), "t")
RESEND = {"retry-after": "0"}


def rows(con, sql):
    return sorted(tuple(row.values()) for row in con.sql(sql).to_pylist())


def properties(server, name="t"):
    return server.store.tables[("default",), name].metadata["properties"]


def is_commit(request):
    return request.method == "POST" and request.path.endswith("/tables/t")


@pytest.mark.parametrize(
    "features",
    [
        {},
        {"prefix": "a%7Cb/c", "warehouse_name": "w", "separator": "%2E", "etags": False},
        {"page_size": 1, "empty_pages": True, "idempotency": True},
        {"endpoints": False, "credential": "id:secret", "table_tokens": True},
    ],
)
def test_a_tables_life(serve, connect, features):
    con = connect(serve(**features))
    schema = '"a b+"."c/%1F?é"'
    con.sql(f"CREATE SCHEMA {schema}; CREATE SCHEMA other")
    con.sql(f"CREATE TABLE {schema}.t AS SELECT {{'x': 1}} AS s, 2 AS n")
    con.sql(f"INSERT INTO {schema}.T VALUES ({{'x': 3}}, 4); UPDATE {schema}.t SET n = n * 10")
    con.sql(f'ALTER TABLE {schema}.t ADD COLUMN z INT; ALTER TABLE {schema}.t RENAME TO "u#v"')
    assert rows(con, f'SELECT s.x, n, z FROM {schema}."u#v"') == [(1, 20, None), (3, 40, None)]
    con.sql(f'DROP TABLE {schema}."u#v"; DROP SCHEMA {schema}')
    with pytest.raises(nunatak.TableNotFoundError):
        con.sql(f'FROM {schema}."u#v"')


@pytest.mark.parametrize("etags", [True, False])
def test_an_unchanged_table_is_one_object(serve, connect, catalog, etags):
    server = serve(etags=etags)
    con, lake = connect(server), catalog(server)
    con.sql("CREATE TABLE t (a INT)")
    table = lake.load_table(T)
    assert lake.load_table(T) is table
    assert server.requests[-1].status == (304 if etags else 200)
    con.sql("INSERT INTO t VALUES (1)")
    assert lake.load_table(T).metadata.current_snapshot is not None


def test_an_expired_table_token_is_fetched_again(serve, connect, stack):
    server = serve(credential="id:secret", table_tokens=True)
    con = connect(server)
    con.sql("CREATE TABLE t AS SELECT 1 AS a; FROM t").to_pylist()
    server.tokens.expire()
    con.sql("INSERT INTO t VALUES (2)")
    assert rows(con, "FROM t") == [(1,), (2,)]


def test_the_catalogs_table_properties(serve, connect):
    codec = "write.parquet.compression-codec"
    defaults = {"a": "default", "b": "default", codec: "gzip", "format-version": "3"}
    server = serve(
        defaults={f"table-default.{name}": value for name, value in defaults.items()},
        overrides={"table-override.c": "override"},
    )
    con = connect(server)
    con.sql("CREATE TABLE t (a INT) TBLPROPERTIES ('b' = 'own', 'c' = 'own')")
    con.sql("CREATE TABLE u (a INT) TBLPROPERTIES ('format-version' = '2')")
    assert properties(server) == {"a": "default", "b": "own", "c": "override", codec: "gzip"}
    assert [entry.metadata["format-version"] for entry in server.store.tables.values()] == [3, 2]


def test_without_staging_only_empty_tables_are_created(serve, connect, tmp_path):
    server = serve(staged_create=False)
    con = connect(server)
    with pytest.raises(nunatak.NotSupportedError, match="CREATE TABLE on its own"):
        con.sql("CREATE TABLE t AS SELECT 1 AS a")
    with pytest.raises(nunatak.NotSupportedError, match="CREATE TABLE on its own"):
        con.sql("BEGIN; CREATE TABLE t (a INT); ALTER TABLE t ADD COLUMN b INT; COMMIT")
    assert not server.store.tables
    assert not list(tmp_path.rglob("*.parquet"))
    con.sql("CREATE TABLE t (a INT) PARTITIONED BY (a); INSERT INTO t VALUES (1)")
    assert rows(con, "FROM t") == [(1,)]


@pytest.mark.parametrize("endpoints", [True, False])
@pytest.mark.parametrize("transactions", [True, False])
def test_several_tables_commit_together_or_not_at_all(serve, connect, transactions, endpoints):
    server = serve(transactions=transactions, endpoints=endpoints)
    con = connect(server)
    con.sql("CREATE TABLE t (a INT); CREATE TABLE u (a INT)")
    both = "BEGIN; INSERT INTO t VALUES (1); INSERT INTO u VALUES (2); COMMIT"
    if transactions:
        con.sql(both)
    else:
        with pytest.raises(nunatak.NotSupportedError, match="several tables at once"):
            con.sql(both)
    assert rows(connect(server), "FROM t UNION ALL FROM u") == (
        [(1,), (2,)] if transactions else []
    )


def test_changes_that_cannot_be_atomic_send_nothing(serve, catalog):
    server = serve()
    lake = catalog(server)
    server.requests.clear()
    with pytest.raises(nunatak.NotSupportedError, match="all or none"):
        lake.commit([DropTable(T), CreateNamespace(("n",), {})])
    for name in ("..", ".", "", "a\x1fb"):
        with pytest.raises(nunatak.NotSupportedError, match="named"):
            lake.commit([CreateNamespace(("n", name), {})])
    assert not server.requests


def test_a_refused_nested_schema_leaves_no_parent(serve, connect):
    server = serve(nested=False)
    with pytest.raises(nunatak.DatabaseError):
        connect(server).sql("CREATE SCHEMA a.b")
    assert not server.store.namespaces


def test_another_table_of_the_name_is_not_dropped(serve, connect, catalog):
    server = serve()
    connect(server).sql("CREATE TABLE t (a INT)")
    with pytest.raises(nunatak.CommitConflictError, match="replaced"):
        catalog(server).commit([DropTable(T, "another")])
    assert server.store.tables


def test_a_server_that_insists_on_purging(serve, connect, stack, tmp_path):
    server = serve()
    proxy = stack.enter_context(Proxy(server.url))
    no = Fault(400, body=b'{"error": {"message": "Tables are dropped only with purge enabled"}}')
    proxy.choose = lambda request: no if "purgeRequested=false" in request.path else None
    con = connect(server, {"uri": proxy.url})
    con.sql("CREATE TABLE t AS SELECT 1 AS a")
    with pytest.raises(nunatak.NotSupportedError, match="Add PURGE"):
        con.sql("DROP TABLE t")
    con.sql("DROP TABLE t PURGE")
    assert not server.store.tables
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_dropped_table_can_be_registered_again(serve, connect, catalog):
    server = serve()
    con, lake = connect(server), catalog(server)
    con.sql("CREATE TABLE t AS SELECT 1 AS a")
    change = RegisterTable(T, lake.load_table(T).metadata_location)
    with pytest.raises(nunatak.AlreadyExistsError):
        lake.commit([change])
    con.sql("DROP TABLE t")
    lake.commit([change])
    assert rows(con, "FROM t") == [(1,)]


def test_a_server_that_ignores_staging_loses_no_rows_quietly(serve, connect):
    server = serve()
    endpoint = "POST /v1/{prefix}/namespaces/{namespace}/tables"
    route = server.routes[endpoint]

    def create_at_once(server, request):
        body = json.dumps({**request.json, "stage-create": False}).encode()
        plain = type(request)(request.method, request.path, request.headers, body)
        plain.parts, plain.namespace = request.parts, request.namespace
        answer = route.handler(server, plain)
        del answer.body["metadata-location"]
        return answer

    server.routes[endpoint] = type(route)(create_at_once)
    with pytest.raises(nunatak.AlreadyExistsError):
        connect(server).sql("CREATE TABLE t AS SELECT 1 AS a")


def test_views(serve, connect):
    con = connect(serve(idempotency=True))
    con.sql("CREATE VIEW v AS SELECT 1 AS a; CREATE OR REPLACE VIEW v AS SELECT 2 AS a")
    assert rows(con, "FROM v") == [(2,)]
    con.sql("CREATE OR REPLACE VIEW v AS SELECT 'x' AS b; ALTER VIEW v RENAME TO w")
    assert con.sql("FROM w").to_pylist() == [{"b": "x"}]
    con.sql("DROP VIEW w")
    with pytest.raises(nunatak.TableNotFoundError):
        con.sql("FROM w")


@pytest.mark.parametrize(
    ("features", "sql"),
    [
        ({"views": False}, "CREATE VIEW v AS SELECT 1"),
        ({"rename": False}, "ALTER TABLE t RENAME TO u"),
        ({"rename": False, "endpoints": False}, "ALTER TABLE t RENAME TO u"),
    ],
)
def test_what_a_server_lacks_is_named(serve, connect, features, sql):
    con = connect(serve(**features))
    con.sql("CREATE TABLE t (a INT)")
    with pytest.raises(nunatak.NotSupportedError, match=r"cannot (hold views|rename tables)"):
        con.sql(sql)


@pytest.fixture
def faulty(serve, connect, stack):
    """A table with one row, and a way to break the next commit to it."""
    server = serve()
    proxy = stack.enter_context(Proxy(server.url))
    con = connect(server, {"uri": proxy.url})
    con.sql("CREATE TABLE t AS SELECT 1 AS a")

    def break_commits(*faults):
        due = list(faults)
        proxy.choose = lambda request: due.pop(0)() if due and is_commit(request) else None

    return con, connect(server), break_commits


@pytest.mark.parametrize("fault", [Fault(None, True), Fault(504, True), Fault(503, True, RESEND)])
def test_a_commit_whose_answer_is_lost_counts_once(faulty, fault):
    con, _, break_commits = faulty
    break_commits(lambda: fault)
    con.sql("INSERT INTO t VALUES (2)")
    assert rows(con, "FROM t") == [(1,), (2,)]


def test_a_resent_commit_that_lost_to_a_rival_is_rebased(faulty):
    con, rival, break_commits = faulty
    break_commits(lambda: (rival.sql("INSERT INTO t VALUES (3)"), Fault(503, False, RESEND))[1])
    con.sql("INSERT INTO t VALUES (2)")
    assert rows(con, "FROM t") == [(1,), (2,), (3,)]


def test_a_commit_that_landed_and_expired_is_not_made_again(faulty):
    con, rival, break_commits = faulty

    def overtake():
        rival.sql("INSERT INTO t VALUES (3)")
        rival.sql("CALL expire_snapshots('t', older_than => TIMESTAMP '2999-01-01')")

    break_commits(lambda: Fault(503, True, RESEND), overtake)
    with pytest.raises(nunatak.CommitStateUnknownError):
        con.sql("INSERT INTO t VALUES (2)")
    assert rows(con, "FROM t") == [(1,), (2,), (3,)]


def test_a_resent_alteration_is_not_blamed_on_a_rival(faulty):
    con, _, break_commits = faulty
    break_commits(lambda: Fault(503, True, RESEND))
    with pytest.raises(nunatak.CommitStateUnknownError):
        con.sql("ALTER TABLE t ADD COLUMN b INT")


@pytest.mark.parametrize("fault", [Fault(500), Fault(200), Fault(200, body=b"<html>")])
def test_an_unconfirmed_commit_keeps_its_files(faulty, tmp_path, fault):
    con, _, break_commits = faulty
    break_commits(lambda: fault)
    with pytest.raises(nunatak.CommitStateUnknownError, match="files were kept"):
        con.sql("INSERT INTO t VALUES (2)")
    assert len(list(tmp_path.rglob("*.parquet"))) == 2
