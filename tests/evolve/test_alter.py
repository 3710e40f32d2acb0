"""ALTER TABLE and SHOW CREATE TABLE, with PyIceberg and DuckDB reading the results."""

import json
import random
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

import nunatak
from nunatak_sql.parse.statements import parse_script
from support.handmade import Handmade, column, rows_of
from support.house import bag

V3 = "TBLPROPERTIES ('format-version' = '3')"
NESTED = """CREATE TABLE t (id INT NOT NULL, s STRUCT(a INT, b TEXT), l STRUCT(x FLOAT)[],
    m MAP(INT, STRUCT(y INT)), d DATE, price DECIMAL(5, 2), f DOUBLE NOT NULL, note TEXT)
    PARTITIONED BY (bucket(4, d)) SORTED BY (price)"""


@pytest.mark.parametrize("version", [1, 2, 3])
def test_columns_keep_their_values_through_every_change(db, version):
    db(f"""CREATE TABLE t (id INT, a TEXT, f FLOAT, p DECIMAL(4, 2))
        TBLPROPERTIES ('format-version' = '{version}');
        INSERT INTO t VALUES (1, 'old', 0.5, 1.25);
        ALTER TABLE t RENAME COLUMN a TO b;
        ALTER TABLE t ADD COLUMNS (a TEXT COMMENT 'new' FIRST, z INT AFTER id);
        ALTER TABLE t ALTER COLUMN id TYPE BIGINT;
        ALTER TABLE t ALTER f SET DATA TYPE DOUBLE, p TYPE DECIMAL(20, 2) AFTER z;
        INSERT INTO t VALUES ('new', 5000000000, 7, 123456.5, 'b', 0.1);
        ALTER TABLE t DROP z; ALTER TABLE t ADD z INT""")
    db.check(
        [
            (None, 1, Decimal("1.25"), "old", 0.5, None),
            ("new", 5000000000, Decimal("123456.50"), "b", 0.1, None),
        ]
    )
    assert db("SELECT b FROM t WHERE id = 1") == [("old",)]
    assert db.lake.theirs().schema().find_field("a").doc == "new"


def test_nested_fields_change_too(db):
    db("""CREATE TABLE t (s STRUCT(a INT, b TEXT), l STRUCT(x INT)[], n INT[]);
        INSERT INTO t VALUES ({a: 1, b: 'x'}, [{x: 2}], [3]);
        ALTER TABLE t ADD COLUMN s.c ARRAY<INT> FIRST, l.element.y INT;
        ALTER TABLE t RENAME s.a TO k; ALTER TABLE t DROP COLUMN s.b;
        ALTER TABLE t ALTER l.x TYPE BIGINT AFTER y; ALTER TABLE t ALTER n TYPE BIGINT[]""")
    db.check([({"c": None, "k": 1}, [{"y": None, "x": 2}], [3])])
    db("ALTER TABLE t ADD m MAP(TEXT, STRUCT(v INT)); ALTER TABLE t ADD m.value.w DATE")
    assert db("DESCRIBE t")[-1][1] == "MAP(VARCHAR, STRUCT(v INTEGER, w DATE))"


def test_defaults_fill_old_rows_once_and_new_rows_until_changed(db):
    db(f"""CREATE TABLE t (id INT) {V3}; INSERT INTO t VALUES (1);
        ALTER TABLE t ADD COLUMN d DATE NOT NULL DEFAULT '2020-01-02', n INT DEFAULT 7;
        ALTER TABLE t ALTER n SET DEFAULT 8; INSERT INTO t (id) VALUES (2);
        ALTER TABLE t ALTER n DROP DEFAULT; INSERT INTO t (id) VALUES (3)""")
    day = date(2020, 1, 2)
    db.check([(1, day, 7), (2, day, 8), (3, day, None)])
    db("ALTER TABLE t ALTER d TYPE TIMESTAMP; INSERT INTO t (id) VALUES (4)")
    assert db.column("SELECT d FROM t WHERE d = '2020-01-02'") == [datetime(2020, 1, 2)] * 4


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("ADD ID INT", "already exists"),
        ("ADD s.A INT", "already exists"),
        ("ADD a INT, a INT", "already exists"),
        ('ADD "s.a" INT', "both be known"),
        ("ADD d_bucket INT", "partition field"),
        ("ADD x INT NOT NULL", "without a DEFAULT"),
        ("ADD x INT DEFAULT 1", "format-version 3"),
        ("ADD x VARIANT", "format-version 3"),
        ("ADD x INTERVAL", "no type"),
        ("ADD x TIMESTAMP DEFAULT now()", "not a constant"),
        ("ADD id.x INT", "not a struct"),
        ("ADD x INT AFTER s.a", "beside it"),
        ("ADD x INT PRIMARY KEY", "not supported"),
        ("ADD PRIMARY KEY (id)", "not supported"),
        ("ADD COLUMN x INT, DROP COLUMN f", "Several actions"),
        ("DROP nope", "no column"),
        ("DROP d", "partition"),
        ("DROP price", "write order"),
        ("DROP id", "identifier"),
        ("DROP l.x", "only one"),
        ("DROP l.element", "part of a list"),
        ("DROP m.key", "part of a map"),
        ("RENAME f TO ID", "already exists"),
        ("RENAME m.value TO v", "part of a map"),
        ("ALTER id TYPE SMALLINT", "only widens"),
        ("ALTER id TYPE UINTEGER", "only widens"),
        ("ALTER id TYPE TEXT", "only widens"),
        ("ALTER f TYPE FLOAT", "only widens"),
        ("ALTER price TYPE DECIMAL(9, 3)", "only widens"),
        ("ALTER price TYPE DECIMAL(4, 2)", "only widens"),
        ("ALTER d TYPE TIMESTAMPTZ", "only widens"),
        ("ALTER d TYPE TIMESTAMP", "format-version 3"),
        ("ALTER s TYPE STRUCT(a INT)", "inside it"),
        ("ALTER m.key TYPE BIGINT", "keys of the map"),
        ("ALTER m.key DROP NOT NULL", "keys of the map"),
        ("ALTER id TYPE BIGINT USING id + 1", "USING"),
        ("ALTER id DROP NOT NULL", "cannot allow NULL"),
        ("ALTER id AFTER id", "beside it"),
        ("ALTER note SET DEFAULT 'x'", "format-version 3"),
        ("SET IDENTIFIER FIELDS f", "cannot be a DOUBLE"),
        ("SET IDENTIFIER FIELDS note", "cannot allow NULL"),
        ("SET IDENTIFIER FIELDS m.key", "list or a map"),
        ("DROP IDENTIFIER FIELDS f", "not an identifier"),
        ("ADD PARTITION FIELD bucket(4, d)", "is partitioned by"),
        ("ADD PARTITION FIELD hour(d)", "does not apply"),
        ("ADD PARTITION FIELD l.x", "no such column"),
        ("ADD PARTITION FIELD id AS f", "taken"),
        ("DROP PARTITION FIELD day(d)", "no partition field"),
        ("WRITE ORDERED BY s", "does not apply"),
        ("SET TBLPROPERTIES ('format-version' = '1')", "Cannot lower"),
        ("SET TBLPROPERTIES ('format-version' = '5')", "not supported"),
        ("SET TBLPROPERTIES ('current-snapshot-id' = '4')", "reserved"),
        ("SET TBLPROPERTIES ('write.delete.mode' = 'x')", "must be"),
        ("SET TBLPROPERTIES ('write.metadata.compression-codec' = 'x')", "must be"),
        ("SET TBLPROPERTIES ('schema.name-mapping.default' = '[1]')", "name mapping"),
        ("SET TBLPROPERTIES ('write.metadata.metrics.column.x' = 'full')", "lacks"),
        ("UNSET TBLPROPERTIES ('format-version')", "reserved"),
        ("RENAME TO t", "already exists"),
        ("RENAME TO nowhere.t", "does not exist"),
    ],
)
def test_an_illegal_change_is_refused(db, action, message):
    db(f"{NESTED}; ALTER TABLE t SET IDENTIFIER FIELDS id")
    db.refuses(f"ALTER TABLE t {action}", message)


def test_a_date_is_not_widened_under_a_partition_that_would_change(db):
    db(f"CREATE TABLE t (a DATE, b DATE) PARTITIONED BY (a, month(b)) {V3}")
    db("INSERT INTO t VALUES ('2020-01-01', '2020-05-05'); ALTER TABLE t DROP PARTITION FIELD a")
    db.refuses("ALTER TABLE t ALTER a TYPE TIMESTAMP", "would change")
    db("ALTER TABLE t ALTER b TYPE TIMESTAMP_NS")
    assert db("SELECT count(*) FROM t WHERE b = '2020-05-05'") == [(1,)]


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("column", ["d", "s.d", "l.element", "m.value"])
@pytest.mark.parametrize(
    ("day", "type"),
    [
        ("DATE '9999-12-31'", "TIMESTAMP_NS"),
        ("DATE '1600-01-01'", "TIMESTAMP_NS"),
        ("DATE '2000-01-01' + 2000000000", "TIMESTAMP"),
    ],
)
def test_a_date_is_not_widened_to_a_type_that_cannot_hold_it(db, version, column, day, type):
    db(f"""SET allow_draft_v4 = true;
        CREATE TABLE t TBLPROPERTIES ('format-version' = '{version}') AS
        SELECT d, {{d: d}} s, [d] l, MAP {{1: d}} m FROM (VALUES ({day}), ('2020-01-01')) v(d)""")
    statement = f"ALTER TABLE t ALTER {column} TYPE {type}"
    db.refuses(statement, f"{column} of .* cannot be {type} .* range", nunatak.IntegrityError)
    db(f"DELETE FROM t WHERE d = {day}; {statement}")
    assert len(db("FROM t")) == 1


def test_far_dates_do_not_return_to_a_widened_column(db):
    widen, far = "ALTER TABLE t ALTER d TYPE TIMESTAMP_NS", "INSERT INTO t VALUES ('9999-12-31')"
    db(f"CREATE TABLE t (d DATE) {V3}; INSERT INTO t VALUES ('2020-01-01')")
    with pytest.raises(nunatak.CommitConflictError, match="no longer those that were checked"):
        db.race(widen, far)
    with_far = db.head()
    db("ALTER TABLE t CREATE BRANCH b; DELETE FROM t WHERE year(d) = 9999")
    db.refuses(widen, 'branch "b"')
    db("ALTER TABLE t DROP BRANCH b")
    with pytest.raises(nunatak.CommitConflictError, match='"d" a timestamp'):
        db.race(far, widen)
    db.refuses(f"CALL system.rollback_to_snapshot('t', {with_far})", "range")
    assert db("SELECT year(d) FROM t") == [(2020,)]


def test_a_far_date_that_is_only_marked_as_deleted_still_counts(db):
    db("""CREATE TABLE t (id INT, d DATE)
            TBLPROPERTIES ('format-version' = '3', 'write.delete.mode' = 'merge-on-read');
        INSERT INTO t VALUES (1, '2020-01-01'), (2, '9999-12-31'); DELETE FROM t WHERE id = 2""")
    db.refuses("ALTER TABLE t ALTER d TYPE TIMESTAMP_NS", "until their files are rewritten")
    db("OPTIMIZE t; ALTER TABLE t ALTER d TYPE TIMESTAMP_NS")
    assert db("SELECT year(d) FROM t") == [(2020,)]


def test_a_far_date_in_an_equality_delete_counts(db, tmp_path):
    made = Handmade(tmp_path / "made", column(1, "d", "date"))
    bounds = {1: (0).to_bytes(4, "little")}
    made.add(rows_of(d=(1, [date(1970, 1, 1)])), lower_bounds=bounds, upper_bounds=bounds)
    made.delete_equal(rows_of(d=(1, [date(9999, 12, 31)])), [1])
    db(f"CALL system.register_table('t', '{made.commit()}')")
    with pytest.raises(nunatak.IntegrityError, match="until their files are rewritten"):
        db("ALTER TABLE t ALTER d TYPE TIMESTAMP_NS")
    db("OPTIMIZE t; ALTER TABLE t ALTER d TYPE TIMESTAMP_NS")
    assert db("SELECT year(d) FROM t") == [(1970,)]


@pytest.mark.parametrize("version", [3, 4])
def test_an_old_bound_that_the_wider_type_cannot_hold_is_shown_as_null(db, version):
    db(f"""SET allow_draft_v4 = true;
        CREATE TABLE t (d DATE) TBLPROPERTIES ('format-version' = '{version}');
        INSERT INTO t VALUES ('2020-01-01'), ('9999-12-31'); TRUNCATE t;
        ALTER TABLE t ALTER d TYPE TIMESTAMP_NS""")
    assert db("""SELECT DISTINCT year(readable_metrics.d.lower_bound),
        year(readable_metrics.d.upper_bound) FROM t.all_files""") == [(2020, None)]


@pytest.mark.parametrize("first", ["v TYPE INT[1]", "v.element SET NOT NULL"])
def test_a_write_does_not_land_under_a_vector_length_that_it_never_saw(db, first):
    db(f"CREATE TABLE t (v INT[]); ALTER TABLE t ALTER {first}")
    resize = "ALTER TABLE t ALTER v TYPE INT[]; ALTER TABLE t ALTER v TYPE INT[2]"
    with pytest.raises(nunatak.CommitConflictError, match='"v" a vector of 2'):
        db.race("INSERT INTO t VALUES ([1])", resize)
    assert db("FROM t") == []


def test_if_exists_and_if_not_exists(db):
    db("CREATE TABLE t (id INT)")
    before = db.lake.files()
    db("""ALTER TABLE IF EXISTS u ADD x INT; ALTER TABLE t ADD COLUMN IF NOT EXISTS id INT;
        ALTER TABLE t DROP COLUMN IF EXISTS x; ALTER TABLE t DROP TAG IF EXISTS x""")
    assert db.lake.files() == before


@pytest.mark.parametrize(
    ("column", "fits"),
    [
        *[(column, True) for column in ("id", "s.a", "l.element.x", "m.value")],
        *[(column, False) for column in ("s", "s.b", "l.element", "m.value.y")],
    ],
)
def test_not_null_is_checked_against_the_rows(db, column, fits):
    db("""CREATE TABLE t (id INT, s STRUCT(a INT, b INT), l STRUCT(x INT)[],
            m MAP(INT, STRUCT(y INT)));
        INSERT INTO t VALUES (1, NULL, [NULL, {x: 1}], MAP {1: {y: NULL}}),
            (2, {a: 1, b: NULL}, NULL, NULL)""")
    statement, rows = f"ALTER TABLE t ALTER {column} SET NOT NULL", db("FROM t ORDER BY id")
    if fits:
        db(statement)
        assert db("FROM t ORDER BY id") == rows
    else:
        db.refuses(statement, "where it is NULL", nunatak.IntegrityError)


def test_not_null_holds_on_branches_and_when_history_returns(db):
    db("""CREATE TABLE t (id INT) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');
        INSERT INTO t VALUES (1), (NULL); ALTER TABLE t CREATE BRANCH b""")
    first = db.head()
    db("DELETE FROM t WHERE id IS NULL")
    db.refuses("ALTER TABLE t ALTER id SET NOT NULL", 'branch "b"')
    db("ALTER TABLE t DROP BRANCH b; ALTER TABLE t ALTER id SET NOT NULL")
    for _ in range(3):  # the column cache takes over
        assert db("FROM t") == [(1,)]
    db.refuses("INSERT INTO t VALUES (NULL)", "NULL")
    db.refuses(f"CALL system.rollback_to_snapshot('t', {first})", "where it is NULL")
    db.refuses(f"ALTER TABLE t CREATE BRANCH b AS OF VERSION {first}", "where it is NULL")
    assert db.ids(f"t FOR VERSION AS OF {first}") == [1, None]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_partitions_evolve(db, version):
    db(f"""CREATE TABLE t (id INT, d DATE) TBLPROPERTIES ('format-version' = '{version}')""")
    actions = [
        "ADD PARTITION FIELD month(d)",
        "ADD PARTITION FIELD bucket(4, id) AS shard",
        "REPLACE PARTITION FIELD d_month WITH days(d)",
        "DROP PARTITION FIELD shard",
        "ADD PARTITION FIELD months(d)",
        "SET PARTITIONED BY (id)",
        "RESET PARTITIONED BY",
        "ADD PARTITION FIELD id",
    ]
    for id, action in enumerate(actions, 1):
        db(f"ALTER TABLE t {action}; INSERT INTO t VALUES ({id}, '2020-0{id}-01')")
    db.check([(id, date(2020, id, 1)) for id in range(1, 9)])
    assert db.ids("t WHERE d = '2020-03-01'") == [3]
    assert db.column("SELECT sum(record_count) FROM t.partitions") == [8]
    fields = [(f.field_id, str(f.transform)) for f in db.lake.theirs().spec().fields]
    voids = [(id, "void") for id in range(1000, 1005)]
    assert fields == ([*voids, (1005, "identity")] if version == 1 else [(1003, "identity")])


def test_the_source_of_an_old_partition_field_goes_only_with_its_files(db):
    db("""CREATE TABLE t (id INT, p TEXT) PARTITIONED BY (p); INSERT INTO t VALUES (1, 'a');
        ALTER TABLE t DROP PARTITION FIELD p""")
    db.refuses("ALTER TABLE t DROP p", "partitioned by it")
    db("""CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'));
        INSERT INTO t VALUES (2, 'b');
        CALL system.expire_snapshots('t', older_than => now() + INTERVAL 1 DAY);
        ALTER TABLE t DROP p""")
    db.check([(1,), (2,)])
    db("ALTER TABLE t ADD p INT; ALTER TABLE t ADD PARTITION FIELD p; INSERT INTO t VALUES (3, 3)")
    db.check([(1, None), (2, None), (3, 3)])


def test_files_are_never_committed_under_a_spec_that_is_gone(db):
    db("CREATE TABLE t (id INT, p TEXT) PARTITIONED BY (p)")
    with pytest.raises(nunatak.CommitConflictError, match="partitioned by"):
        db.race(
            "INSERT INTO t VALUES (1, 'a')",
            "ALTER TABLE t DROP PARTITION FIELD p; ALTER TABLE t DROP p",
        )


def test_write_order(db):
    def state():
        table = db.lake.theirs()
        return table.sort_order().order_id, table.properties.get("write.distribution-mode")

    db("CREATE TABLE t (id INT, s TEXT); ALTER TABLE t WRITE LOCALLY ORDERED BY id DESC")
    assert state() == (1, None)
    db("INSERT INTO t (id) VALUES (1), (3), (2)")
    assert db.lake.theirs().scan().to_arrow()["id"].to_pylist() == [3, 2, 1]
    for action, expected in {
        "WRITE ORDERED BY truncate(2, s), id NULLS LAST": (2, "range"),
        "WRITE UNORDERED": (0, "none"),
        "WRITE DISTRIBUTED BY PARTITION LOCALLY ORDERED BY (id DESC)": (1, "hash"),
        "RESET SORTED BY": (0, "hash"),
        "SET SORTED BY (s)": (3, "hash"),
    }.items():
        db(f"ALTER TABLE t {action}")
        assert state() == expected


def test_the_source_of_an_old_write_order_can_be_dropped(db):
    db("CREATE TABLE t (id INT, s TEXT) SORTED BY (s); INSERT INTO t VALUES (1, 'a')")
    db("ALTER TABLE t WRITE UNORDERED; ALTER TABLE t DROP s; INSERT INTO t VALUES (2)")
    db.check([(1,), (2,)])


def test_a_new_location_takes_only_new_files(db):
    db("CREATE TABLE t AS SELECT 1 AS id")
    db(f"ALTER TABLE t SET LOCATION '{db.lake.folder}/moved'; INSERT INTO t VALUES (2)")
    db.check([(1,), (2,)])
    assert db.ids("t WHERE _file LIKE '%/moved/%'") == [2]


def test_properties_and_comments(db):
    db("""CREATE TABLE t (a INT, b INT);
        ALTER TABLE t SET TBLPROPERTIES ('x' = 'y', gone = 1,
            'write.metadata.metrics.column.a' = 'none', 'write.metadata.metrics.column.b' = 'full');
        ALTER TABLE t UNSET TBLPROPERTIES IF EXISTS ('gone', 'write.parquet.compression-codec');
        COMMENT ON TABLE t IS 'it''s'; COMMENT ON COLUMN t.a IS 'first';
        ALTER TABLE t RENAME a TO c; ALTER TABLE t DROP b""")
    expected = {"x": "y", "comment": "it's", "write.metadata.metrics.column.c": "none"}
    assert db.lake.theirs().properties == expected
    derived = {"current-snapshot-id": "none", "format": "iceberg/parquet", "format-version": "2"}
    assert dict(db("SHOW TBLPROPERTIES t")) == expected | derived
    assert db("SHOW TBLPROPERTIES t ('x')") == [("x", "y")]
    assert db.lake.theirs().schema().find_field("c").doc == "first"


def test_the_name_mapping_never_gives_an_old_name_to_a_new_column(db):
    mapping = [{"field-id": 1, "names": ["a"]}]
    db(f"""CREATE TABLE t (a INT)
        TBLPROPERTIES ('schema.name-mapping.default' = '{json.dumps(mapping)}');
        ALTER TABLE t RENAME a TO b; ALTER TABLE t ADD a INT, c INT""")
    mapped = {field.field_id: field.names for field in db.lake.theirs().name_mapping()}
    assert mapped == {1: ["a", "b"], 3: ["c"]}


def test_upgrades_from_the_earliest_metadata(db):
    db("""CREATE TABLE t (id INT) PARTITIONED BY (id) TBLPROPERTIES ('format-version' = '1');
        INSERT INTO t VALUES (1)""")
    file = Path(db.lake.theirs().metadata_location.removeprefix("file://"))
    later = "table-uuid schemas current-schema-id partition-specs default-spec-id last-partition-id"
    absent = [*later.split(), "sort-orders", "default-sort-order-id", "refs"]
    file.write_text(
        json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k not in absent})
    )
    db("ALTER TABLE t ADD b INT; ALTER TABLE t SET ('format-version' = 2)")
    db("ALTER TABLE t ADD PARTITION FIELD b; INSERT INTO t VALUES (2, 2)")
    db.check([(1, None), (2, 2)])
    db("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3'); INSERT INTO t VALUES (3, 3)")
    db.check([(1, None), (2, 2), (3, 3)])
    assert db.column("SELECT _row_id FROM t ORDER BY 1") == [0, 1, 2]


def test_renames_in_one_transaction(db):
    db("""CREATE SCHEMA s; CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE u AS SELECT 2 AS id;
        BEGIN; INSERT INTO t VALUES (3); ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t;
        INSERT INTO x VALUES (4); ALTER TABLE x RENAME TO s.U; ALTER TABLE s.u RENAME TO u;
        CREATE TABLE x (id INT); ALTER TABLE x RENAME TO y; CREATE TABLE x (id INT)""")
    assert db.column("SHOW TABLES") == ["t", "x", "y"]
    db.rival.sql("INSERT INTO t VALUES (5)")
    db("COMMIT")
    assert (db.ids("s.u"), db.lake.read_ids()) == ([1, 3, 4, 5], [2])
    assert db.lake.pyiceberg.list_tables("s") == [("s", "u")]
    folders = {db.lake.pyiceberg.load_table(f"default.{name}").location() for name in "xy"}
    assert len(folders) == 2


def test_a_transaction_sees_its_changes_and_can_take_them_back(db):
    db("CREATE TABLE t AS SELECT 1 AS id")
    script = """BEGIN; INSERT INTO t VALUES (2); ALTER TABLE t ALTER id TYPE BIGINT;
        ALTER TABLE t ADD p TEXT; ALTER TABLE t ADD PARTITION FIELD p;
        INSERT INTO t VALUES (3, 'x'); ALTER TABLE t ALTER id SET NOT NULL"""
    before, rows = db.lake.files(), [(1, None), (2, None), (3, "x")]
    assert db(f"{script}; FROM t ORDER BY id") == rows
    db.refuses("ALTER TABLE t ADD q INT, p INT", "already exists")
    assert db("ROLLBACK; FROM t") == [(1,)]
    assert db.lake.files() == before
    db(f"{script}; COMMIT")
    db.check(rows)


@pytest.mark.parametrize(
    ("ours", "theirs", "rebases"),
    [
        ("ADD x INT", "INSERT INTO t VALUES (NULL, 2)", True),
        ("ADD x INT", "ALTER TABLE t ADD PARTITION FIELD b", True),
        ("ADD x INT", "ALTER TABLE t ADD y INT", False),
        ("RENAME a TO x", "ALTER TABLE t DROP a", False),
        ("DROP b", "ALTER TABLE t ADD PARTITION FIELD b", False),
        ("ADD PARTITION FIELD b", "ALTER TABLE t DROP b", False),
        ("ADD PARTITION FIELD b", "ALTER TABLE t ADD PARTITION FIELD a", False),
        ("WRITE ORDERED BY b", "ALTER TABLE t DROP b", False),
        ("ALTER a SET NOT NULL", "INSERT INTO t VALUES (NULL, 2)", False),
        ("SET TBLPROPERTIES (k = 1)", "ALTER TABLE t SET TBLPROPERTIES (j = 2)", True),
        ("RENAME TO u", "ALTER TABLE t ADD c INT", True),
        ("RENAME TO u", "DROP TABLE t; CREATE TABLE t (c INT)", False),
    ],
)
def test_a_concurrent_change_conflicts_or_is_kept(db, ours, theirs, rebases):
    db("CREATE TABLE t AS SELECT 1 AS a, 1 AS b")
    show = "SHOW CREATE TABLE " + ("u" if "TO u" in ours else "t")
    if not rebases:
        with pytest.raises(nunatak.CommitConflictError):
            db.race(f"ALTER TABLE t {ours}", theirs)
        return
    db.race(f"ALTER TABLE t {ours}", theirs)
    with nunatak.connect() as serial:
        serial.sql(f"CREATE TABLE t AS SELECT 1 AS a, 1 AS b; {theirs}; ALTER TABLE t {ours}")
        assert db.con.sql(show) == serial.sql(show)


def test_show_create_table_makes_the_same_table(db):
    db(f"""CREATE SCHEMA "a b"; USE "a b";
        CREATE TABLE "select" ("if" INT NOT NULL COMMENT 'it''s', "x""y" TEXT DEFAULT 'a''b\\',
            s STRUCT("order" INT, t TIMESTAMPTZ_NS)[], m MAP(UUID, DECIMAL(9, 2)), v VARIANT,
            g GEOGRAPHY('EPSG:4326', 'karney'), b BLOB DEFAULT '\\x00\\xFF', n DOUBLE DEFAULT -1e-9,
            ts TIMESTAMPTZ NOT NULL DEFAULT '2020-01-01 01:02:03+02', "é" BOOLEAN DEFAULT false)
        PARTITIONED BY (day(ts), truncate(3, "x""y") AS "from") COMMENT 'about' {V3};
        ALTER TABLE "select" ADD PARTITION FIELD bucket(8, "if");
        ALTER TABLE "select" ALTER s."order" SET NOT NULL COMMENT 'inner' SET DEFAULT 3;
        ALTER TABLE "select" WRITE ORDERED BY n DESC, hour(ts) NULLS LAST;
        ALTER TABLE "select" SET IDENTIFIER FIELDS "if", ts""")

    def definition():
        table = db.lake.catalog.load_table(*db.lake.catalog.list_tables(("a b",))).metadata
        schema = table.schema.to_json() | {"schema-id": 0}
        return schema, table.spec.fields, table.sort_order.fields, table.properties

    before, (text,) = definition(), db.column('SHOW CREATE TABLE "select"')
    db(f'DROP TABLE "select"; {text}')
    assert definition() == before
    assert db.column('SHOW CREATE TABLE "select"') == [text]


def test_spark_spelling_in_its_own_dialect(db):
    db("SET dialect = spark")
    db("""CREATE TABLE t (id int) USING iceberg;
        ALTER TABLE t ADD COLUMNS (`a b` struct<x: int> COMMENT 'c', z string FIRST);
        ALTER TABLE t ALTER COLUMN `a b`.x TYPE bigint; ALTER TABLE t CHANGE COLUMN z AFTER id;
        INSERT INTO t (id) VALUES (1); ALTER TABLE t CREATE TAG `v-1` RETAIN 3 DAYS""")
    assert db("SELECT * FROM t.`tag_v-1`") == [(1, None, None)]


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_agree_with_a_duckdb_table(db, duck, seed):
    rng = random.Random(seed)
    db(f"CREATE TABLE t (id INT) {V3}")
    duck.execute("CREATE TABLE t (id INT)")
    for step in range(25):
        a, b = rng.choices("abc", k=2)
        statement = rng.choice(
            [
                f"ALTER TABLE t ADD COLUMN {a} INT",
                f"ALTER TABLE t ADD COLUMN {a} INT DEFAULT {step}",
                f"ALTER TABLE t DROP COLUMN {a}",
                f"ALTER TABLE t RENAME COLUMN {a} TO {b}",
                f"ALTER TABLE t ALTER COLUMN {a} TYPE BIGINT",
                f"ALTER TABLE t ALTER COLUMN {a} SET DEFAULT {-step}",
                f"ALTER TABLE t ALTER COLUMN {a} SET NOT NULL",
                f"INSERT INTO t (id, {a}) VALUES ({step}, {step * 2})",
                f"INSERT INTO t (id) VALUES ({step})",
            ]
        )
        try:
            duck.execute(statement)
        except Exception:
            db.refuses(statement, ".")
        else:
            db(statement)
        assert bag(db("FROM t")) == bag(duck.execute("FROM t").fetchall()), statement


def test_the_grammar_gives_only_our_errors():
    statements = [
        "ALTER TABLE IF EXISTS t ADD COLUMNS ( a . b ARRAY < INT > DEFAULT 1 AFTER c , d INT )",
        "ALTER TABLE t ALTER COLUMN a TYPE BIGINT COMMENT 'x' , b SET DEFAULT 1 FIRST",
        "ALTER TABLE t REPLACE PARTITION FIELD day ( a ) WITH bucket ( 2 , b ) AS c",
        "ALTER TABLE t CREATE BRANCH b AS OF VERSION 1 RETAIN 2 DAYS "
        "WITH SNAPSHOT RETENTION 3 SNAPSHOTS 4 HOURS",
        "CALL system . p ( 't' , a => map ( 'k' , 1 ) , b => array ( ) )",
        "CREATE OR REPLACE VIEW v ( a COMMENT 'x' ) TBLPROPERTIES ( k = 1 ) AS SELECT 1",
        "COMMENT ON COLUMN t . a IS NULL ; SHOW TBLPROPERTIES t ( 'k' )",
    ]
    rng, parsed = random.Random(0), 0
    vocabulary = " ".join(statements).split()
    for _ in range(2000):
        words = rng.choice(statements).split()
        at = rng.randrange(len(words))
        words[at : at + rng.choice([0, 1, 99])] = rng.choices(vocabulary, k=rng.randrange(2))
        try:
            parsed += bool(parse_script(" ".join(words)))
        except nunatak.Error as error:
            assert not isinstance(error, nunatak.InternalError)
    assert 100 < parsed < 1900
