"""What names cost on a server, and what its limits do to them."""

import pytest

import nunatak
from support.rest_server import RestServer
from support.rest_server.routes import Route
from support.rest_server.wire import Refusal
from support.results import column


@pytest.fixture
def server(tmp_path):
    with RestServer(str(tmp_path / "wh"), transactions=False, credential="me:hunter2") as server:
        yield server


@pytest.fixture
def con(server):
    with nunatak.connect() as con:
        con.sql(
            "ATTACH '' AS r (TYPE iceberg, ENDPOINT ?, CLIENT_ID 'me', CLIENT_SECRET ?)",
            [server.url, "hunter2"],
        )
        con.sql("CREATE SCHEMA r.db; CREATE TABLE r.db.t AS SELECT 1 AS x")
        con.sql("CREATE TABLE r.db.u AS SELECT 2 AS x; CREATE VIEW r.db.v AS FROM db.t")
        yield con


@pytest.mark.parametrize(
    ("sql", "count"),
    [
        ("FROM r.db.t, r.db.u, r.db.t AS again", 2),
        ("FROM db.t", 1),
        ("FROM t", 1),
        ("INSERT INTO r.db.t VALUES (3)", 3),
        ("FROM v", 3),
        ("FROM db.t.snapshots", 3),
    ],
)
def test_requests(server, con, sql, count):
    con.sql("USE r.db")
    for _ in range(2):
        server.requests.clear()
        con.sql(sql)
        assert len(server.requests) <= count, [request.path for request in server.requests]


def test_exact_names_need_no_right_to_list(server, con):
    def forbid(server, request):
        raise Refusal(403, "ForbiddenException", "No listing")

    for key, route in list(server.routes.items()):
        if key.startswith("GET") and key.endswith(("/namespaces", "/tables", "/views")):
            server.routes[key] = Route(forbid, query=route.query)
    con.sql("USE r.db; CREATE TABLE w AS FROM v; CREATE TABLE IF NOT EXISTS w (y INT)")
    con.sql("ALTER TABLE w ADD COLUMN y INT; ALTER TABLE w RENAME TO z; CREATE SCHEMA more")
    assert column(con, "FROM z") == column(con, "SELECT count(*) FROM t.snapshots") == [1]
    con.sql("DROP TABLE z; DROP TABLE IF EXISTS z; DROP VIEW v")
    with pytest.raises(nunatak.TableNotFoundError):
        con.sql("FROM z")
    with pytest.raises(nunatak.AccessDeniedError):
        con.sql("SHOW TABLES")


def test_the_default_schema_is_made_on_first_use(con):
    assert column(con, "USE r; SHOW TABLES") == []
    assert column(con, "CREATE TABLE d AS FROM DB.T; FROM r.main.d") == [1]


def test_a_view_keeps_its_schema_where_that_is_called_as_the_catalog(con):
    con.sql("CREATE SCHEMA r.r; CREATE SCHEMA r.r.db; CREATE TABLE r.r.db.t AS SELECT 9 AS x")
    assert column(con, "CREATE VIEW r.r.db.v AS FROM t; FROM r.r.db.v") == [9]


def test_what_cannot_be_atomic_is_refused_at_its_statement(con, tmp_path):
    con.sql("BEGIN; INSERT INTO r.db.t VALUES (5)")
    files = set((tmp_path / "wh").rglob("*"))
    for sql in (
        "INSERT INTO r.db.u VALUES (6)",
        "DROP TABLE r.db.u",
        "CREATE TABLE r.db.n (x INT)",
    ):
        with pytest.raises(nunatak.NotSupportedError):
            con.sql(sql)
    assert set((tmp_path / "wh").rglob("*")) == files
    assert column(con, "COMMIT; FROM r.db.t UNION ALL FROM r.db.u") == [1, 2, 5]


def test_an_attached_catalog_gets_none_of_the_first_ones_properties():
    with nunatak.connect(properties={"s3.secret-access-key": "hunter2"}) as con:
        con.sql("ATTACH 'b' ('s3.region' 'r')")
        assert con._session._state.catalogs["b"].storage.properties == {"s3.region": "r"}
