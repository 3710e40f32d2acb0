"""Engines share a REST catalog, and each reads and changes what the others wrote.

A plain DuckDB table takes every change too, and says what the rows should be.
"""

import uuid

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog

import nunatak
from support.changes import MERGE, properties, rows
from support.house import bag, tuples
from support.lakehouse import lakehouse
from support.servers.seaweed import KEY, REGION, SECRET

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("trino")]

COLUMNS = "(id BIGINT, note VARCHAR)"


class Engines:
    """Statements name the table as {t}. Its files go to an ordinary bucket."""

    def __init__(self, url, seaweed, model):
        self.url, self.seaweed, self.model = url, seaweed, model
        self.schema = f"s{uuid.uuid4().hex[:8]}"
        self.location = f"s3://{seaweed.new_bucket()}/{self.schema}"
        self.con = nunatak.connect(url, properties=seaweed.s3_properties, threads=2)
        self.pyiceberg = RestCatalog("theirs", uri=url, **seaweed.s3_properties)
        self.sql = {"nunatak": lambda sql: rows(self.con, sql.format(t=f"{self.schema}.t"))}
        self.con.sql(f"CREATE SCHEMA {self.schema}")
        model.execute(f"CREATE TABLE t {COLUMNS}")

    def add_duckdb(self, duck):
        endpoint = self.seaweed.s3_url.removeprefix("http://")
        duck.execute(f"""
            CREATE SECRET (TYPE s3, KEY_ID '{KEY}', SECRET '{SECRET}', REGION '{REGION}',
                ENDPOINT '{endpoint}', URL_STYLE 'path', USE_SSL false);
            ATTACH 'warehouse' AS w (TYPE iceberg, ENDPOINT '{self.url}',
                AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none',
                DISABLE_MULTI_TABLE_COMMIT true)""")
        table = f"w.{self.schema}.t"
        self.sql["duckdb"] = lambda sql: duck.execute(sql.format(t=table)).fetchall()

    def add_trino(self, trino):
        catalog = {
            "iceberg.catalog.type": "rest",
            "iceberg.rest-catalog.uri": self.url,
            "hive.s3.endpoint": self.seaweed.s3_url,
            "hive.s3.region": REGION,
            "hive.s3.path-style-access": "true",
            "hive.s3.aws-access-key": KEY,
            "hive.s3.aws-secret-key": SECRET,
        }
        trino.attach(self.schema, catalog)
        self.sql["trino"] = lambda sql: trino.rows(sql.format(t=f"{self.schema}.{self.schema}.t"))

    def create(self, version):
        options = f"LOCATION '{self.location}' {properties(version, MERGE)}"
        self.con.sql(f"CREATE TABLE {self.schema}.t {COLUMNS} {options}")

    def change(self, engine, *statements):
        for sql in statements:
            self.sql[engine](sql)
            self.model.execute(sql.format(t="t"))
        self.check()

    def table(self):
        return self.pyiceberg.load_table((self.schema, "t"))

    def check(self):
        expected = bag(self.model.execute("FROM t").fetchall())
        for engine, run in self.sql.items():
            assert bag(run("SELECT * FROM {t}")) == expected, engine
        assert bag(tuples(self.table().scan().to_arrow())) == expected

    def take_turns(self):
        for turn, engine in enumerate([*self.sql, "nunatak"]):
            self.change(
                engine,
                f"INSERT INTO {{t}} VALUES {', '.join(f'({turn}{n}, NULL)' for n in range(1, 7))}",
                f"UPDATE {{t}} SET note = '{engine}' WHERE id % 10 = {turn + 1}",
                f"DELETE FROM {{t}} WHERE id % 10 = {6 - turn}",
            )


@pytest.fixture
def engines(seaweed, duck):
    engines = Engines(seaweed.rest_url, seaweed, duck)
    with engines.con:
        yield engines


def test_four_engines_take_turns(engines, duck_iceberg, trino):
    engines.add_duckdb(duck_iceberg)
    engines.add_trino(trino)
    engines.create(version=2)
    engines.take_turns()

    engines.table().append(pa.table({"id": [100, 101], "note": ["pyiceberg", None]}))
    engines.table().delete("id = 1 or id = 101")
    engines.model.execute("INSERT INTO t VALUES (100, 'pyiceberg'); DELETE FROM t WHERE id = 1")
    engines.change(
        "nunatak", "ALTER TABLE {t} ADD COLUMN x INTEGER", "UPDATE {t} SET x = 1 WHERE id > 20"
    )
    engines.con.sql(f"OPTIMIZE {engines.schema}.t")
    engines.con.sql(
        f"CALL system.expire_snapshots('{engines.schema}.t', now() + INTERVAL 1 MINUTE)"
    )
    engines.check()


def test_deletion_vectors_pass_to_and_from_duckdb(engines, duck_iceberg):
    engines.add_duckdb(duck_iceberg)
    engines.create(version=3)
    engines.take_turns()


def test_a_table_that_duckdb_made(engines, duck_iceberg):
    engines.add_duckdb(duck_iceberg)
    engines.sql["duckdb"](f"CREATE TABLE {{t}} {COLUMNS} WITH ('location' = '{engines.location}')")
    engines.take_turns()


def test_the_strict_server_suits_the_other_engines(seaweed, duck, duck_iceberg, trino):
    with lakehouse(seaweed, page_size=1) as house:
        engines = Engines(house.server.url, seaweed, duck)
        with engines.con:
            engines.add_duckdb(duck_iceberg)
            engines.add_trino(trino)
            engines.sql["trino"](
                f"CREATE TABLE {{t}} {COLUMNS} WITH (location = '{engines.location}')"
            )
            engines.take_turns()
