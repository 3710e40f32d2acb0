"""Catalogs that are set up wrongly or cannot be reached."""

import socket
import sys
import traceback

import pytest

import nunatak
from nunatak.catalog.protocol import CreateNamespace
from nunatak.catalog.sql import SqlCatalog
from nunatak.storage import Storage
from nunatak_sql.errors import NotSupportedError, OperationalError, ProgrammingError
from support.catalog_suite import rows, run
from support.ports import closed_address

SECRET = "hush@hush/1"
CLOSED = closed_address()
GLUE = {"type": "glue", "glue.access-key-id": "id", "glue.secret-access-key": SECRET}


@pytest.fixture
def port():
    """One that is ours, and that nothing listens on."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def failure(kind, properties):
    with pytest.raises(kind) as caught, nunatak.connect(properties=properties) as con:
        con.sql("CREATE SCHEMA s")
    assert "hush" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    "uri",
    [
        "thrift://127.0.0.1:{port}",
        "thrift://127.0.0.1:{port}, thrift://127.0.0.1:{port}",
        "postgresql://me:{secret}@127.0.0.1:{port}/db",
        "postgresql+psycopg2://127.0.0.1:{port}/db?user=me@home&password={secret}",
    ],
)
def test_an_unreachable_host_is_named(uri, port):
    message = failure(OperationalError, {"uri": uri.format(port=port, secret=SECRET)})
    assert str(port) in message
    assert "Check the host and the port" in message


def test_an_unreachable_glue_is_named(port, caplog):
    caplog.set_level("DEBUG")
    place = {"glue.endpoint": f"http://127.0.0.1:{port}", "glue.region": "us-east-1"}
    more = {"glue.max-retries": "1", "glue.session-token": "hush-token"}
    message = failure(OperationalError, GLUE | place | more)
    assert "hush" not in caplog.text
    assert f"{port}. Check glue.endpoint" in message


def test_a_silent_metastore_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"thrift://127.0.0.1:{silent.getsockname()[1]}"
        properties = {"uri": uri, "hive.metastore.client.socket.timeout": "0.2"}
        assert "Hive Metastore at 127.0.0.1" in failure(OperationalError, properties)


@pytest.mark.parametrize(
    ("properties", "kind", "words"),
    [
        ({"uri": f"thrift://me:hush@{CLOSED}"}, ProgrammingError, "thrift://host:port"),
        ({"uri": "postgresql://me:hush"}, ProgrammingError, "must have the form"),
        ({"uri": "postgresql://me:hush@[::1/db"}, ProgrammingError, "must have the form"),
        ({"uri": "sqlite:///:memory:"}, ProgrammingError, "must name a file"),
        ({"type": "sql", "uri": f"mysql://me:hush@{CLOSED}"}, NotSupportedError, "mysql"),
        (GLUE, ProgrammingError, "glue.region"),
        (GLUE | {"glue.skip-archive": "maybe"}, ProgrammingError, "true or false"),
        (GLUE | {"client.assume-role.arn": "x"}, NotSupportedError, "assume-role"),
    ],
)
def test_bad_settings_are_named(properties, kind, words):
    assert words in failure(kind, properties)


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("hive.kerberos-authentication", "true", NotSupportedError),
        ("iceberg.hive.lock-timeout-ms", "soon", ProgrammingError),
    ],
)
def test_bad_hive_settings_are_named(port, name, value, kind):
    assert name in failure(kind, {"uri": f"thrift://127.0.0.1:{port}", name: value})


@pytest.mark.parametrize(
    ("extra", "library", "properties"),
    [
        ("postgres", "psycopg", {"uri": "postgresql://127.0.0.1:{port}/db"}),
        ("glue", "boto3", GLUE),
        (
            "hive",
            "pymetastore.hive_metastore.ThriftHiveMetastore",
            {"uri": "thrift://127.0.0.1:{port}"},
        ),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, port, extra, library, properties):
    monkeypatch.setitem(sys.modules, library, None)
    for module in [name for name in sys.modules if name.startswith(f"nunatak.catalog.{extra}")]:
        monkeypatch.delitem(sys.modules, module)
    properties = {name: value.format(port=port) for name, value in properties.items()}
    assert f"nunatak[{extra}]" in failure(NotSupportedError, properties)


def test_catalogs_in_one_database_are_apart(tmp_path):
    properties = {"uri": f"sqlite:///{tmp_path}/c.db"}
    first, second = (SqlCatalog(name, properties, Storage()) for name in ("first", "second"))
    first.commit([CreateNamespace(("s",), {})])
    assert first.list_namespaces() == [("default",), ("s",)]
    assert second.list_namespaces() == [("default",)]


def test_a_table_needs_a_warehouse_or_a_location(tmp_path):
    properties = {"uri": f"sqlite:///{tmp_path}/c.db"}
    placed = CreateNamespace(("s",), {"location": f"{tmp_path}/chosen"})
    SqlCatalog("default", properties, Storage()).commit([placed])
    with nunatak.connect(properties=properties) as con:
        with pytest.raises(ProgrammingError, match="property warehouse"):
            run(con, "CREATE TABLE t (a INT)")
        run(con, "CREATE TABLE s.t AS SELECT 1")
        ((file,),) = rows(con, "SELECT file_path FROM s.t.files")
    assert file.startswith(f"file://{tmp_path}/chosen/t/data/")
