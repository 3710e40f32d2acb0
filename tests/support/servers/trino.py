"""A Trino server on loopback, with Iceberg's Java library and a catalog of plain files."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import requests
import trino

from support.servers.processes import START_SECONDS, free_port, serving

_JVM = ("-Xmx1g", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true")


class Trino:
    """Its tables are in the schema ice.s. A table changes hands by its metadata file."""

    def __init__(self, port: int, session: requests.Session, warehouse: Path) -> None:
        self._warehouse = warehouse
        self._connection = trino.dbapi.connect(
            host="127.0.0.1",
            port=port,
            user="test",
            catalog="ice",
            schema="s",
            timezone="UTC",
            http_session=session,
            request_timeout=START_SECONDS,
        )

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self._connection.cursor().execute(sql).fetchall()]

    def attach(self, name: str, properties: dict[str, str]) -> None:
        pairs = ", ".join(f"\"{key}\" = '{value}'" for key, value in properties.items())
        self.rows(f"CREATE CATALOG {name} USING iceberg WITH ({pairs})")

    def take(self, name: str, metadata_file: str) -> None:
        if self._entry(name).exists():
            self.rows(f"CALL system.unregister_table('s', '{name}')")
        location, _, file = metadata_file.rsplit("/", 2)
        self.rows(f"CALL system.register_table('s', '{name}', '{location}', '{file}')")

    def metadata_file(self, name: str) -> str:
        return json.loads(self._entry(name).read_text())["parameters"]["metadata_location"]

    def _entry(self, name: str) -> Path:
        return self._warehouse / "s" / name / ".trinoSchema"


@contextmanager
def running(servers: Path, folder: Path) -> Iterator[Trino]:
    home, port = servers / "conda/opt/trino-server", free_port()
    _configure(folder, home, port)
    java = [servers / "conda/bin/java", *_JVM, "-Dconfig=etc/config.properties"]
    command = [*java, "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        with serving(command, folder, lambda: _is_ready(session, port)):
            client = Trino(port, session, folder / "warehouse")
            client.rows("CREATE SCHEMA s")
            _await_worker(client)
            yield client


def _is_ready(session: requests.Session, port: int) -> bool:
    with suppress(requests.RequestException):
        return not session.get(f"http://127.0.0.1:{port}/v1/info", timeout=10).json()["starting"]
    return False


def _await_worker(client: Trino) -> None:
    """Trino says that it has started some seconds before it has a node to read tables on."""
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            client.rows("CREATE TABLE IF NOT EXISTS ready AS SELECT 1 AS x")
            client.rows("SELECT sum(x) FROM ready")
            return
        except trino.exceptions.TrinoQueryError as error:
            if error.error_name != "NO_NODES_AVAILABLE" or time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def _configure(folder: Path, home: Path, port: int) -> None:
    for name in ("etc/catalog", "plugin", "warehouse"):
        (folder / name).mkdir(parents=True)
    # Loading all the other connectors would take most of the time.
    (folder / "plugin" / "iceberg").symlink_to(home / "plugin" / "iceberg")
    files = {
        "etc/config.properties": {
            "coordinator": "true",
            "catalog.management": "dynamic",
            "node.environment": "test",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": port,
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://127.0.0.1:{port}",
            "plugin.dir": folder / "plugin",
        },
        "etc/catalog/ice.properties": {
            "connector.name": "iceberg",
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "hive.metastore.catalog.dir": f"file://{folder}/warehouse",
            "iceberg.register-table-procedure.enabled": "true",
            "iceberg.expire_snapshots.min-retention": "0s",
            "iceberg.remove_orphan_files.min-retention": "0s",
        },
    }
    for name, properties in files.items():
        (folder / name).write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
