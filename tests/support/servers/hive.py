"""A Hive Metastore on loopback, from the jars that PySpark ships. It yields its URI."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.servers.processes import accepts, free_port, serving

_LAUNCHER = Path(__file__).with_name("Metastore.java")


@contextmanager
def running(servers: Path, folder: Path) -> Iterator[str]:
    jars = next(servers.glob("python/lib/python*/site-packages/pyspark/jars"))
    port = free_port()
    properties = {
        "port": port,
        "derby.system.durability": "test",
        "datanucleus.schema.autoCreateAll": "true",
        "datanucleus.connectionPoolingType": "HikariCP",  # the default pool's jar is not there
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": f"file://{folder}/warehouse",
    }
    java = [servers / "conda/bin/java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    flags = [f"-D{name}={value}" for name, value in properties.items()]
    with serving([*java, *flags, "-cp", f"{jars}/*", _LAUNCHER], folder, lambda: accepts(port)):
        yield f"thrift://127.0.0.1:{port}"
