"""What every catalog must do. A subclass of `CatalogSuite` supplies the fixture `site`."""

import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.catalog import load_catalog

import nunatak
from nunatak_sql.errors import (
    AlreadyExistsError,
    CommitConflictError,
    NamespaceNotFoundError,
    NotSupportedError,
    ProgrammingError,
    TableNotFoundError,
)

PATIENT = "TBLPROPERTIES ('commit.retry.num-retries' = '200', 'commit.retry.max-wait-ms' = '200')"


@dataclass
class Site:
    """A catalog, by PyIceberg's properties, and what it can do."""

    properties: Mapping[str, str]
    folder: Path | None = None  # of an embedded catalog
    is_metastore: bool = False  # flat, in lower case, and one change at a time

    def connect(self, **properties):
        if self.folder:
            return nunatak.connect(self.folder)
        return nunatak.connect(properties={**self.properties, **properties})

    def peer(self, **properties):
        return load_catalog("default", **{**self.properties, **properties})


def rows(con, sql, *parameters):
    return [tuple(row.values()) for row in con.sql(sql, parameters or None).to_pylist()]


def column(con, sql):
    return sorted(row[0] for row in rows(con, sql))


def run(con, *statements):
    for statement in statements:
        con.sql(statement)


class InSchema:
    """Servers are shared, so each test has a schema of its own, which `con` is using."""

    @pytest.fixture
    def schema(self):
        return f"s{uuid.uuid4().hex[:12]}"

    @pytest.fixture
    def con(self, site, schema):
        with site.connect() as connection:
            run(connection, f"CREATE SCHEMA {schema}", f"USE {schema}")
            yield connection

    @pytest.fixture
    def other(self, site, schema, con):
        with site.connect() as connection:
            run(connection, f"USE {schema}")
            yield connection


class CatalogSuite(InSchema):
    def test_schemas(self, con, schema):
        name = f"{schema}_2"
        run(con, f"CREATE SCHEMA {name}", f"CREATE SCHEMA IF NOT EXISTS {name}")
        with pytest.raises(AlreadyExistsError):
            run(con, f"CREATE SCHEMA {name.upper()}")
        run(con, f"CREATE TABLE {name}.t (a INT)")
        with pytest.raises(ProgrammingError, match="holds"):
            run(con, f"DROP SCHEMA {name}")
        run(con, f"DROP TABLE {name}.t", f"DROP SCHEMA {name}")
        with pytest.raises(NamespaceNotFoundError):
            run(con, f"CREATE TABLE {name}.t (a INT)")

    def test_nested_schemas_work_or_are_refused(self, site, con, schema):
        if site.is_metastore:
            with pytest.raises(NotSupportedError, match="no nested schemas"):
                run(con, f"CREATE SCHEMA {schema}.deep")
        else:
            run(con, f"CREATE SCHEMA {schema}.deep", f"CREATE TABLE {schema}.deep.t AS SELECT 1")
            assert rows(con, f"FROM {schema}.deep.t") == [(1,)]

    def test_the_default_schema_needs_no_creating(self, site, schema):
        with site.connect() as con:
            run(con, f"CREATE TABLE {schema} AS SELECT 7 AS a")
            assert rows(con, f'FROM "default".{schema}') == [(7,)]

    def test_create_replace_and_drop(self, con, other):
        run(con, "CREATE TABLE t AS SELECT 1 AS a", "CREATE TABLE IF NOT EXISTS t (z INT)")
        with pytest.raises(AlreadyExistsError):
            run(other, "CREATE TABLE t (a INT)")
        run(other, "CREATE OR REPLACE TABLE t AS SELECT 'x' AS b, 2 AS c")
        assert rows(con, "FROM t") == [("x", 2)]
        run(con, "DROP TABLE t", "DROP TABLE IF EXISTS t")
        with pytest.raises(TableNotFoundError):
            run(other, "FROM t")
        run(other, "CREATE TABLE t AS SELECT 3 AS a")
        assert rows(con, "FROM t") == [(3,)]

    def test_rename(self, site, con, other, schema):
        run(con, "CREATE TABLE t AS SELECT 1 AS a", "CREATE TABLE taken (a INT)")
        with pytest.raises(AlreadyExistsError):
            run(con, "ALTER TABLE t RENAME TO taken")
        run(con, "ALTER TABLE t RENAME TO u", "INSERT INTO u VALUES (2)")
        assert column(other, "FROM u") == [1, 2]
        assert column(other, "SHOW TABLES") == ["taken", "u"]
        assert site.peer().load_table((schema, "u")).scan().to_arrow().num_rows == 2

    def test_cascade_drops_all_and_keeps_the_files(self, site, con, other, schema):
        run(con, "CREATE TABLE t AS SELECT 1 AS a", "CREATE VIEW v AS FROM t")
        if not site.is_metastore:
            run(con, f"CREATE SCHEMA {schema}.deep", f"CREATE TABLE {schema}.deep.u (a INT)")
        ((file,),) = rows(con, "SELECT max(file) FROM t.metadata_log_entries")
        run(con, 'USE "default"', "BEGIN")
        with suppress(NotSupportedError):
            run(con, f"DROP SCHEMA {schema} CASCADE")
        run(con, "ROLLBACK")
        assert rows(other, "FROM v") == [(1,)]
        run(con, f"DROP SCHEMA {schema} CASCADE")
        assert schema not in con.sql("SHOW SCHEMAS")["schema_name"].to_pylist()
        con.register_iceberg("kept", file)
        assert rows(con, "FROM kept") == [(1,)]

    def test_a_dropped_table_can_be_registered(self, con, schema):
        run(con, "CREATE TABLE t AS SELECT 1 AS a")
        ((file,),) = rows(con, "SELECT max(file) FROM t.metadata_log_entries")
        run(con, "DROP TABLE t")
        rows(con, f"CALL system.register_table('{schema}.u', metadata_file => ?)", file)
        run(con, "INSERT INTO u VALUES (2)")
        assert column(con, "FROM u") == [1, 2]

    def test_version_4_works_or_is_refused(self, site, con, other):
        create = "CREATE TABLE t TBLPROPERTIES ('format-version' = '4') AS SELECT 1 AS a"
        run(con, "SET allow_draft_v4 = true")
        if site.properties.get("type") == "rest":
            with pytest.raises(NotSupportedError, match="REST protocol"):
                run(con, create)
            return
        run(con, create)
        run(other, "INSERT INTO t VALUES (2)", "ALTER TABLE t RENAME TO u")
        assert sorted(rows(con, "FROM u")) == [(1,), (2,)]

    def test_names_match_in_any_case(self, site, con, other, schema):
        run(con, 'CREATE TABLE "Mixed" AS SELECT 1 AS "Col"')
        run(other, "BEGIN", "INSERT INTO MIXED VALUES (2)")
        run(other, f"INSERT INTO {schema.upper()}.mixed VALUES (3)", "COMMIT")
        assert con.sql('FROM "Mixed" ORDER BY 1').to_pylist() == [{"Col": n} for n in (1, 2, 3)]
        assert column(con, "SHOW TABLES") == ["mixed" if site.is_metastore else "Mixed"]

    @pytest.mark.parametrize("name", ["a'; drop table iceberg_tables; --", "../up", "%s ?*"])
    def test_odd_names_stay_text(self, site, con, name):
        if site.properties["type"] == "hive":
            with pytest.raises(ProgrammingError, match="letters, digits and underscores"):
                run(con, f'CREATE TABLE "{name}" AS SELECT 1')
            assert rows(con, "SHOW TABLES") == []
            return
        run(con, f'CREATE TABLE "{name}" AS SELECT 1')
        assert column(con, "SHOW TABLES") == [name]
        assert "/../" not in rows(con, f'SELECT file_path FROM "{name}".files')[0][0]

    @pytest.mark.parametrize("version", [2, 3])
    def test_dml(self, con, other, version):
        run(
            con,
            f"CREATE TABLE t (k INT, v TEXT) PARTITIONED BY (bucket(2, k)) "
            f"TBLPROPERTIES ('format-version' = '{version}')",
            "INSERT INTO t SELECT range, 'old' FROM range(4)",
            "DELETE FROM t WHERE k = 0",
            "UPDATE t SET v = 'set' WHERE k = 1",
            "MERGE INTO t USING (VALUES (2), (9)) s(k) ON t.k = s.k "
            "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k, 'new')",
        )
        assert rows(other, "FROM t ORDER BY k") == [(1, "set"), (3, "old"), (9, "new")]

    def test_alter(self, site, con, other, schema):
        run(
            con,
            "CREATE TABLE t AS SELECT 1 AS a, 'x' AS b, [2] AS c, now() AS d",
            "ALTER TABLE t DROP COLUMN b",
            "ALTER TABLE t DROP COLUMN d",
            "ALTER TABLE t ALTER COLUMN a TYPE BIGINT",
            "ALTER TABLE t RENAME COLUMN c TO e",
            "ALTER TABLE t ADD COLUMN f STRUCT(g DECIMAL(9, 2))",
            "ALTER TABLE t SET TBLPROPERTIES ('metadata_location' = 'x', 'table_type' = 'y')",
        )
        assert other.sql("FROM t").to_pylist() == [{"a": 1, "e": [2], "f": None}]
        assert site.peer().load_table((schema, "t")).properties["table_type"] == "y"

    def test_branches_and_tags(self, con, other, schema):
        run(con, "CREATE TABLE t AS SELECT 1 AS a", "ALTER TABLE t CREATE TAG old")
        run(con, "ALTER TABLE t CREATE BRANCH audit", "INSERT INTO t.branch_audit VALUES (2)")
        assert column(other, "FROM t") == [1]
        run(con, f"CALL system.fast_forward('{schema}.t', 'main', 'audit')")
        assert (column(other, "FROM t"), column(other, "FROM t.tag_old")) == ([1, 2], [1])

    def test_views(self, site, con, other, schema):
        run(con, "CREATE TABLE t AS SELECT 1 AS a", "CREATE VIEW v AS SELECT a + 1 AS b FROM t")
        assert rows(other, "FROM v") == [(2,)]
        with pytest.raises(AlreadyExistsError):
            run(other, "CREATE TABLE v (a INT)")
        run(other, "CREATE OR REPLACE VIEW v AS SELECT [a] AS c FROM t")
        assert site.peer().list_tables(schema) == [(schema, "t")]
        run(con, "ALTER VIEW v RENAME TO w")
        assert rows(con, "FROM w") == [([1],)]
        run(con, "DROP VIEW w")
        assert column(other, "SHOW TABLES") == ["t"]

    def test_several_tables_commit_together_or_not_at_all(self, site, con, other):
        run(con, "CREATE TABLE a AS SELECT 1 AS n", "CREATE TABLE b AS SELECT 1 AS n")
        both = "FROM a UNION ALL FROM b"
        changes = "BEGIN", "UPDATE a SET n = 2", "UPDATE b SET n = 2"
        if site.is_metastore:
            with pytest.raises(NotSupportedError, match="atomically"):
                run(con, *changes, "COMMIT")
            assert column(other, both) == [1, 1]
            return
        run(con, *changes)
        run(other, "UPDATE b SET n = 3")
        with pytest.raises(CommitConflictError):
            run(con, "COMMIT")
        assert column(other, both) == [1, 3]
        run(con, *changes, "COMMIT")
        assert column(other, both) == [2, 2]

    def test_one_of_two_creators_wins(self, con, other):
        run(con, "BEGIN", "CREATE TABLE t AS SELECT 1 AS a")
        run(other, "CREATE TABLE t AS SELECT 2 AS a")
        with pytest.raises(AlreadyExistsError):
            run(con, "COMMIT")
        assert rows(con, "FROM t") == [(2,)]

    def test_a_drop_spares_the_table_that_took_the_name(self, con, other):
        run(con, "CREATE TABLE t (a INT)", "BEGIN", "DROP TABLE t")
        run(other, "DROP TABLE t", "CREATE TABLE t AS SELECT 2 AS a")
        with pytest.raises(CommitConflictError):
            run(con, "COMMIT")
        assert rows(con, "FROM t") == [(2,)]

    def test_racing_writers_lose_no_row(self, site, con, schema):
        def write(first):
            with site.connect() as own:
                run(own, *(f"INSERT INTO {schema}.t VALUES ({first + n})" for n in range(3)))

        run(con, f"CREATE TABLE t (a INT) {PATIENT}")
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(write, (0, 3, 6)))
        assert column(con, "FROM t") == list(range(9))

    def test_upkeep(self, con, other, schema):
        run(con, "CREATE TABLE t (a INT)", *(f"INSERT INTO t VALUES ({n})" for n in range(3)))
        run(
            con,
            f"CALL system.rewrite_data_files('{schema}.t', options => map('rewrite-all', 'true'))",
            f"CALL system.expire_snapshots('{schema}.t', older_than => now() + INTERVAL 1 DAY)",
            f"CALL system.remove_orphan_files('{schema}.t')",
            "ANALYZE t",
        )
        assert column(other, "FROM t") == [0, 1, 2]
        assert [len(rows(other, f"FROM t.{part}")) for part in ("files", "snapshots")] == [1, 1]
        run(con, "DROP TABLE t PURGE")
        assert rows(other, "SHOW TABLES") == []

    @pytest.mark.parametrize("creator", ["nunatak", "pyiceberg"])
    def test_pyiceberg_shares_the_catalog(self, site, con, schema, creator):
        peer, data = site.peer(), pa.table({"a": [2]})
        if creator == "nunatak":
            run(con, "CREATE TABLE t (a BIGINT)")
        else:
            peer.create_table((schema, "t"), data.schema)
        run(con, "BEGIN", "INSERT INTO t VALUES (1)")
        peer.load_table((schema, "t")).append(data)
        run(con, "COMMIT")
        assert sorted(peer.load_table((schema, "t")).scan().to_arrow()["a"].to_pylist()) == [1, 2]
        assert column(con, "FROM t") == [1, 2]
        assert (schema,) in peer.list_namespaces()
        peer.drop_table((schema, "t"))
        assert rows(con, "SHOW TABLES") == []
