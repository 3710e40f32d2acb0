"""The catalog suite on Hive, Glue and PostgreSQL, and what is particular to each."""

import json
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import boto3
import psycopg
import pytest
from botocore.config import Config

from nunatak.catalog.hive_client import HiveClient, ttypes
from nunatak.catalog.hive_locks import Locks
from nunatak.catalog.protocol import TableName
from nunatak_sql.errors import (
    AccessDeniedError,
    AlreadyExistsError,
    CommitConflictError,
    CommitStateUnknownError,
    DataError,
    Error,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)
from support import catalog_suite
from support.catalog_suite import PATIENT, Site, column, rows, run
from support.proxy import Fault, Proxy
from support.relay import Relay
from support.servers.postgres import PASSWORD

pytestmark = pytest.mark.xdist_group("metastores")

ALTER = b"alter_table_with_environment_context"
INSERT = "INSERT INTO t VALUES (1)"
RENAME = "ALTER TABLE t RENAME TO u"
# Not an append, so no snapshot shows whether it was applied.
ADD_COLUMN = "ALTER TABLE t ADD COLUMN b INT"


def metadata_files(con):
    ((file,),) = rows(con, "SELECT max(file) FROM t.metadata_log_entries")
    return list(Path(file.removeprefix("file:")).parent.glob("*.metadata.json"))


class LostAnswers:
    """For a class with the fixture `lose(applied)`, which dooms the next commit of `con`."""

    def test_a_lost_answer_is_settled(self, con, lose):
        run(con, "CREATE TABLE t (a INT)")
        for statement in (INSERT, ADD_COLUMN):
            lose(applied=True)
            run(con, statement)
        assert rows(con, "FROM t") == [(1, None)]
        assert len(metadata_files(con)) == 3

    def test_a_lost_request_leaves_the_outcome_open_and_the_files_there(self, con, lose):
        run(con, "CREATE TABLE t (a INT)")
        lose(applied=False)
        with pytest.raises(CommitStateUnknownError):
            run(con, INSERT)
        assert rows(con, "FROM t") == []
        assert len(metadata_files(con)) == 2
        run(con, INSERT)


class Metastores:
    """For a class with the fixture `foreign`: a table of that name that is not Iceberg's."""

    def test_other_formats_are_told_apart_and_spared(self, con, schema, foreign):
        assert rows(con, "SHOW TABLES") == []
        with pytest.raises(NotSupportedError, match="not an Iceberg table"):
            run(con, "FROM legacy")
        for statement in ("CREATE TABLE Legacy (a INT)", "CREATE VIEW legacy AS SELECT 1"):
            with pytest.raises(AlreadyExistsError, match="not an Iceberg table"):
                run(con, statement)
        run(con, 'USE "default"')
        for before in ("SELECT 1", f"CREATE TABLE {schema}.t AS SELECT 1"):
            with pytest.raises(ProgrammingError, match="not an Iceberg table"):
                run(con, before, f"DROP SCHEMA {schema} CASCADE")
        assert rows(con, f"FROM {schema}.t") == [(1,)]


class TestPostgres(catalog_suite.CatalogSuite, LostAnswers):
    @pytest.fixture
    def relay(self, postgres):
        with Relay(postgres) as relay:
            yield relay

    @pytest.fixture
    def site(self, relay, tmp_path):
        uri = relay.uri.replace("postgresql:", "postgresql+psycopg:")
        return Site({"type": "sql", "uri": uri, "warehouse": f"file://{tmp_path}"})

    @pytest.fixture
    def lose(self, relay):
        yield lambda applied: relay.lose(b"COMMIT\0", applied=applied)
        assert relay.is_spent

    def test_a_peer_cannot_swap_a_row_that_a_commit_has_read(self, con, postgres, relay, schema):
        def try_to_lock(request):
            if b"SET previous_metadata_location" in request:
                free = "SELECT 1 FROM iceberg_tables WHERE table_namespace = %s FOR UPDATE"
                with psycopg.connect(postgres) as peer:
                    found.append(peer.execute(f"{free} SKIP LOCKED", [schema]).fetchall())

        found = []
        run(con, "CREATE TABLE t (a INT)")
        relay.before = try_to_lock
        run(con, INSERT)
        assert found == [[]]

    def test_a_cut_reader_connects_again(self, con, relay):
        run(con, "CREATE TABLE t AS SELECT 1")
        relay.lose(b"iceberg_tables", applied=False)
        assert rows(con, "FROM t") == [(1,)]
        assert relay.is_spent

    def test_a_reader_needs_no_right_but_to_select(self, site, con, postgres, schema):
        run(con, "CREATE TABLE t AS SELECT 1")
        with psycopg.connect(postgres) as admin:
            admin.execute(f"CREATE USER {schema} PASSWORD 'p@ss/word'")
            admin.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {schema}")
        login = {"type": "sql", "jdbc.user": schema, "jdbc.password": "p@ss/word"}
        with site.connect(uri=f"jdbc:{postgres}", **login) as reader:
            assert rows(reader, f"FROM {schema}.t") == [(1,)]
            with pytest.raises(AccessDeniedError, match="Grant"):
                run(reader, f"INSERT INTO {schema}.t VALUES (2)")

    def test_a_name_that_does_not_fit_is_refused(self, con):
        with pytest.raises(DataError, match="too long"):
            run(con, f"CREATE TABLE {'n' * 256} (a INT)")

    def test_the_warehouse_may_be_in_s3(self, site, con, schema, moto):
        aws_client("s3", moto).create_bucket(Bucket=schema)
        store = {"s3.endpoint": moto, "s3.region": "us-east-1", "warehouse": f"s3://{schema}/lake"}
        store |= {"s3.access-key-id": "test", "s3.secret-access-key": "test"}
        with site.connect(**store) as remote:
            run(remote, f"CREATE TABLE {schema}.t AS SELECT 1 AS a")
        table = site.peer(**store).load_table((schema, "t"))
        assert table.location() == f"{store['warehouse']}/{schema}/t"
        assert table.scan().to_arrow().to_pylist() == [{"a": 1}]

    @pytest.mark.parametrize(
        ("right", "wrong", "advice"),
        [(PASSWORD, "hush-hush", "Check the user"), ("/postgres", "/nowhere", "Create it")],
    )
    def test_a_wrong_login_says_what_to_change(self, site, postgres, right, wrong, advice):
        uri = postgres.replace(right, wrong)
        with pytest.raises(OperationalError, match=advice) as caught, site.connect(uri=uri) as con:
            run(con, "SHOW TABLES")
        shown = "".join(traceback.format_exception(caught.value))
        assert PASSWORD not in shown
        assert "hush" not in shown


class TestHive(catalog_suite.CatalogSuite, LostAnswers, Metastores):
    @pytest.fixture
    def relay(self, hive):
        with Relay(hive) as relay:
            yield relay

    @pytest.fixture
    def site(self, relay):
        return Site({"type": "hive", "uri": relay.uri}, is_metastore=True)

    @pytest.fixture
    def client(self, hive, schema):
        client = HiveClient({"uri": hive})
        yield client
        held = client.ask("show_locks", ttypes.ShowLocksRequest(dbname=schema))
        assert not held.locks

    @pytest.fixture
    def lose(self, relay, client):
        yield lambda applied: relay.lose(ALTER, applied=applied)
        assert relay.is_spent

    @pytest.fixture
    def foreign(self, con, client, schema):
        columns = [ttypes.FieldSchema("a", "int")]
        files = ttypes.StorageDescriptor(columns, serdeInfo=ttypes.SerDeInfo())
        client.change("create_table", ttypes.Table("legacy", schema, sd=files, partitionKeys=[]))

    def test_entries_are_as_java_writes_them(self, con, client, schema):
        run(con, "CREATE TABLE t (a BIGINT, b MAP(TEXT, DATE[])) TBLPROPERTIES ('x' = '1')")
        run(con, "INSERT INTO t (a) VALUES (1)", "CREATE VIEW v AS SELECT a FROM t")
        run(con, "ALTER TABLE t UNSET TBLPROPERTIES ('x')")
        table, view = (client.ask("get_table", schema, name) for name in "tv")
        types = [(each.name, each.type) for each in table.sd.cols]
        assert types == [("a", "bigint"), ("b", "map<string,array<date>>")]
        expected = {"table_type": "ICEBERG", "EXTERNAL": "TRUE", "numRows": "1", "x": None}
        assert {key: table.parameters.get(key) for key in expected} == expected
        assert table.parameters["previous_metadata_location"].startswith(table.sd.location)
        assert (table.tableType, view.tableType) == ("EXTERNAL_TABLE", "VIRTUAL_VIEW")
        assert view.parameters["table_type"] == "ICEBERG-VIEW"
        assert view.viewOriginalText.startswith("SELECT")

    def test_a_name_with_a_quote_never_reaches_a_lock(self, con, relay):
        with pytest.raises(ProgrammingError, match="cannot take the name"):
            run(con, """CREATE VIEW "it's" AS SELECT 1""")
        assert not any(b"\x04lock" in request for request in relay.sent)

    def test_a_held_lock_is_waited_for(self, site, con, client, relay, schema):
        run(con, "CREATE TABLE t (a INT)")
        is_waiting = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            with Locks(client, {}).holding(TableName((schema,), "t")):
                with (
                    site.connect(**{"iceberg.hive.lock-timeout-ms": "100"}) as hasty,
                    pytest.raises(OperationalError, match="holds its lock"),
                ):
                    run(hasty, f"INSERT INTO {schema}.t VALUES (2)")
                relay.before = lambda request: b"check_lock" in request and is_waiting.set()
                insert = pool.submit(run, con, INSERT)
                assert is_waiting.wait(120)
            insert.result()
        assert rows(con, "FROM t") == [(1,)]

    def test_a_lock_beats_and_knows_when_it_is_lost(self, con, client, relay, schema):
        has_beaten = threading.Event()
        relay.before = lambda request: b"heartbeat" in request and has_beaten.set()
        eager = {"iceberg.hive.lock-heartbeat-interval-ms": "20"}
        with Locks(HiveClient({"uri": relay.uri}), eager).holding(TableName((schema,), "t")):
            assert has_beaten.wait(120)
        with Locks(client, {}).holding(TableName((schema,), "t")) as confirm:
            (lock,) = client.ask("show_locks", ttypes.ShowLocksRequest(dbname=schema)).locks
            client.ask("unlock", ttypes.UnlockRequest(lock.lockid))
            with pytest.raises(CommitConflictError, match="was lost"):
                confirm()

    def test_a_lock_whose_answer_was_lost_is_released(self, con, client, relay):
        run(con, "CREATE TABLE t (a INT)")
        relay.lose(b"\x04lock", applied=True)
        run(con, INSERT)
        assert rows(con, "FROM t") == [(1,)]
        assert relay.is_spent

    def test_the_conditional_commit_needs_no_lock(self, con, other, relay):
        def overtake(request):
            if ALTER in request:
                relay.before = lambda request: None
                run(other, "INSERT INTO t VALUES (2)")

        run(con, "CREATE TABLE t (a INT) TBLPROPERTIES ('engine.hive.lock-enabled' = 'false')")
        relay.sent.clear()
        relay.before = overtake
        run(con, INSERT)
        assert column(con, "FROM t") == [1, 2]
        assert len(metadata_files(con)) == 3
        assert not any(b"\x04lock" in request for request in relay.sent)

    def test_threads_share_a_connection(self, con, client):
        run(con, f"CREATE TABLE t (a INT) {PATIENT}")
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda n: run(con, f"INSERT INTO t VALUES ({n})", "FROM t"), range(3)))
        assert column(con, "FROM t") == [0, 1, 2]


def aws_client(service, url):
    session = boto3.Session("test", "test", region_name="us-east-1")
    return session.client(service, endpoint_url=url, config=Config(proxies={}))


def is_call(request, name):
    return request.headers["x-amz-target"].endswith(f".{name}")


def is_update(request):
    return is_call(request, "UpdateTable")


def refusal(code, message="No.", status=400):
    return Fault(status, body=json.dumps({"__type": code, "Message": message}).encode())


class StrictGlue(Proxy):
    """moto accepts a stale VersionId. This refuses one, as Glue does."""

    def __init__(self, upstream):
        super().__init__(upstream)
        self.faults = []  # for the next updates
        self.choose = self._choose
        self.client = aws_client("glue", upstream)
        self._claimed = {}

    def _choose(self, request):
        if not is_update(request):
            return None
        if self.faults:
            return self.faults.pop(0)
        body = json.loads(request.body)
        name = {"DatabaseName": body["DatabaseName"], "Name": body["TableInput"]["Name"]}
        table = self.client.get_table(**name)["Table"]
        version = name["Name"], table["Parameters"]["metadata_location"], table["VersionId"]
        is_current = body["VersionId"] == table["VersionId"]
        if is_current and self._claimed.setdefault(version, request) is request:
            return None
        return refusal("ConcurrentModificationException")


class TestGlue(catalog_suite.CatalogSuite, LostAnswers, Metastores):
    @pytest.fixture
    def glue(self, moto):
        with StrictGlue(moto) as proxy:
            yield proxy
        assert not proxy.faults

    @pytest.fixture
    def site(self, glue, tmp_path):
        properties = {
            "type": "glue",
            "glue.endpoint": glue.url,
            "client.region": "us-east-1",
            "client.access-key-id": "test",
            "client.secret-access-key": "hush-key",
            "client.session-token": "hush-token",
            "warehouse": f"file://{tmp_path}",
        }
        return Site(properties, is_metastore=True)

    @pytest.fixture
    def lose(self, glue):
        return lambda applied: glue.faults.append(Fault(503, applied=applied))

    @pytest.fixture
    def foreign(self, con, glue, schema):
        glue.client.create_table(DatabaseName=schema, TableInput={"Name": "legacy"})

    @pytest.mark.parametrize(
        "fault",
        [
            refusal("ThrottlingException"),
            refusal("ConcurrentModificationException"),
            replace(refusal("ConcurrentModificationException"), applied=True),
            Fault(applied=True),
        ],
        ids=["throttled", "overtaken", "repeated", "cut"],
    )
    def test_a_commit_lands_once(self, con, glue, fault):
        run(con, "CREATE TABLE t (a INT)")
        glue.faults.append(fault)
        run(con, INSERT)
        assert rows(con, "FROM t") == [(1,)]
        assert len(metadata_files(con)) == 2

    def test_a_rename_keeps_a_commit_that_overtakes_it(self, con, other, glue):
        def overtake(request):
            if is_update(request):
                glue.choose = usual
                run(other, INSERT)
            return usual(request)

        run(con, "CREATE TABLE t (a INT)")
        usual, glue.choose = glue.choose, overtake
        run(con, RENAME)
        assert (rows(con, "FROM u"), column(con, "SHOW TABLES")) == ([(1,)], ["u"])

    def test_no_commit_lands_in_the_middle_of_a_rename(self, con, other, glue):
        def write_late(request):
            if is_call(request, "CreateTable"):
                try:
                    run(other, "COMMIT")
                except Error as error:
                    refused.append(error)
            return usual(request)

        refused = []
        run(con, "CREATE TABLE t (a INT)")
        run(other, "BEGIN", INSERT)
        usual, glue.choose = glue.choose, write_late
        run(con, RENAME)
        assert (len(refused), rows(con, "FROM u")) == (1, [])

    @pytest.mark.parametrize("call", ["UpdateTable", "CreateTable", "DeleteTable"])
    def test_a_rename_outlives_a_lost_answer(self, con, glue, schema, call):
        run(con, "CREATE TABLE t AS SELECT 1")
        glue.choose = lambda request: Fault(503, applied=True) if is_call(request, call) else None
        run(con, RENAME)
        assert rows(con, "FROM u") == [(1,)]
        assert len(glue.client.get_tables(DatabaseName=schema)["TableList"]) == 1

    def test_a_refused_rename_is_undone(self, con, glue):
        run(con, "CREATE TABLE t AS SELECT 1")
        denial = refusal("AccessDeniedException")
        glue.choose = lambda request: denial if is_call(request, "CreateTable") else None
        with pytest.raises(AccessDeniedError):
            run(con, RENAME)
        assert (rows(con, "FROM t"), column(con, "SHOW TABLES")) == ([(1,)], ["t"])

    @pytest.mark.parametrize(
        ("call", "advice"), [("CreateTable", "back to ICEBERG"), ("DeleteTable", "is now")]
    )
    def test_a_rename_that_is_cut_short_says_what_to_do(self, con, glue, call, advice):
        run(con, "CREATE TABLE t AS SELECT 1")
        glue.choose = lambda request: Fault(503) if is_call(request, call) else None
        with pytest.raises(CommitStateUnknownError, match=advice):
            run(con, RENAME)

    def test_updates_follow_the_settings_and_keep_the_entry(self, site, con, glue, schema):
        run(con, "CREATE TABLE t (A INT NOT NULL)")
        table = glue.client.get_table(DatabaseName=schema, Name="t")["Table"]
        edited = {"Name": "t", "Owner": "ops", "Parameters": table["Parameters"] | {"x": "1"}}
        glue.client.update_table(DatabaseName=schema, TableInput=edited)
        with site.connect(**{"glue.id": "123456789012", "glue.skip-archive": "false"}) as own:
            run(own, f"INSERT INTO {schema}.t VALUES (1)")
        (update,) = (json.loads(each.body) for each in glue.requests if is_update(each))
        assert (update["CatalogId"], update["SkipArchive"]) == ("123456789012", False)
        table = update["TableInput"]
        assert (table["Owner"], table["Parameters"]["x"]) == ("ops", "1")
        (first,) = table["StorageDescriptor"]["Columns"]
        assert (first["Name"], first["Parameters"]["iceberg.field.optional"]) == ("a", "false")

    def test_a_table_is_read_without_the_right_to_list(self, con, glue):
        def deny_listing(request):
            is_listing = request.headers["x-amz-target"].endswith(("GetTables", "GetDatabases"))
            return refusal("AccessDeniedException") if is_listing else None

        run(con, "CREATE TABLE t AS SELECT 1")
        glue.choose = deny_listing
        assert rows(con, "FROM t") == [(1,)]
        with pytest.raises(AccessDeniedError):
            run(con, "SHOW TABLES")

    def test_a_wrong_key_says_what_to_change(self, con, glue):
        glue.choose = lambda request: refusal("InvalidSignatureException", "Not hush-token.")
        with pytest.raises(OperationalError, match=r"Check glue\.access-key-id") as caught:
            run(con, "SHOW TABLES")
        assert "hush" not in "".join(traceback.format_exception(caught.value))
