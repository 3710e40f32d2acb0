"""The SQLAlchemy dialect, and the tools that stand on it."""

import datetime as dt
import gc
import os
import subprocess
import sys
import uuid
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql

import nunatak

ODD = 'a "b"; ? :c %s \\ \''


@pytest.fixture
def engine(tmp_path):
    engine = sa.create_engine(f"nunatak:///{tmp_path}", pool_pre_ping=True)
    yield engine
    engine.dispose()


def run(engine, sql):
    with engine.begin() as con:
        result = con.exec_driver_sql(sql)
        return result.all() if result.returns_rows else None


def test_types_go_there_and_back(engine):
    cases = [
        (sa.BigInteger, 2**63 - 1),
        (sa.SmallInteger, -3),
        (sa.Boolean, True),
        (sa.Float, 0.1),
        (sa.Numeric(9, 2), Decimal("1.25")),
        (sa.Numeric, Decimal("1.000000001")),
        (sa.String(40), ODD),
        (sa.Enum("up", "down"), "up"),
        (sa.LargeBinary, b"\0\xff"),
        (sa.Date, dt.date(1, 1, 1)),
        (sa.Time, dt.time(1, 2, 3, 4)),
        (sa.DateTime, dt.datetime(2026, 1, 2, 3, 4, 5, 6)),
        (sa.DateTime(timezone=True), dt.datetime.fromisoformat("2026-01-02T03:00+02:00")),
        (sa.Uuid, uuid.UUID(int=7)),
        (sa.Uuid(as_uuid=False), str(uuid.UUID(int=7))),
        (sa.JSON, {"a": [1, None]}),
        (sa.ARRAY(sa.Integer), [1, None]),
    ]
    columns = [sa.Column(f"c{i}", type) for i, (type, _) in enumerate(cases)]
    table = sa.Table("t", sa.MetaData(), *columns)
    row = {f"c{i}": value for i, (_, value) in enumerate(cases)}
    with engine.begin() as con:
        table.create(con)
        assert con.execute(table.insert(), [row, row]).rowcount == 2
        assert con.execute(table.select()).mappings().all() == [row, row]
        matches = table.select().where(*(c == row[c.name] for c in columns[:-2]))
        assert len(con.execute(matches).all()) == 2
    assert run(engine, "SELECT count(*) FROM t.snapshots") == [(1,)]


def test_expressions(engine):
    n, word = sa.literal(7), sa.literal("Fjord")
    document = sa.cast({"a'": {"b": [5, "x"]}}, sa.JSON)
    numbers = sa.cast([4, 5, 6], sa.ARRAY(sa.Integer))
    cases = [
        (n / 2, 3.5),
        (sa.literal(2**62 + 3) // 2, 2**61 + 1),
        (sa.literal(7.5) // 2, 3),
        (n % 4, 3),
        (n.bitwise_xor(2), 5),
        (n.in_([]), False),
        (n.not_in([1, 2]), True),
        (sa.tuple_(n, n).in_([(7, 7)]), True),
        (n.is_distinct_from(None), True),
        (word + "s", "Fjords"),
        (word.ilike("fj%"), True),
        (word.contains("%", autoescape=True), False),
        (word.regexp_match("^f", flags="i"), True),
        (~word.regexp_match("^f"), True),
        (word.regexp_replace("[jo]", "", flags="g"), "Frd"),
        (sa.func.char_length(word), 5),
        (sa.func.aggregate_strings(word, ","), "Fjord"),
        (sa.func.now() >= sa.func.current_date(), True),
        (sa.extract("year", sa.literal(dt.date(2026, 1, 2))), 2026),
        (sa.literal(dt.datetime(2026, 1, 2)) + dt.timedelta(1), dt.datetime(2026, 1, 3)),
        (sa.literal(dt.timedelta(1, 2)), dt.timedelta(1, 2)),
        (document["a'"], {"b": [5, "x"]}),
        (document["a'"]["b"][1].as_string(), "x"),
        (document["a'", "b", 0].as_integer(), 5),
        (numbers[1], 4),
        (postgresql.array([1, 2]), [1, 2]),
        (numbers[2:3], [5, 6]),
        (numbers[2:], [5, 6]),
        (numbers[:2], [4, 5]),
        (numbers[1:3:2], [4, 6]),
        (numbers[::2], [4, 6]),
        (sa.cast({ODD + "\n": 1}, sa.JSON)[ODD + "\n"], 1),
    ]
    with engine.connect() as con:
        for expression, expected in cases:
            assert con.scalar(sa.select(expression)) == expected, expression


def test_a_literal_means_what_its_parameter_does(engine):
    values = [
        b"\\x41'\xff",
        0.1,
        float("inf"),
        dt.date(2026, 1, 2),
        dt.time(1, 2, 3, 4),
        dt.datetime(2026, 1, 2, 3, 4, 5, 6),
        dt.datetime.fromisoformat("2026-01-02T03:00+02:00"),
        uuid.UUID(int=7),
        ODD,
    ]
    query = sa.select(*map(sa.literal, values))
    text = str(query.compile(engine, compile_kwargs={"literal_binds": True}))
    assert run(engine, text) == [tuple(values)]


def test_what_would_be_ignored_is_refused(engine):
    for type in (sa.String(collation="nocase"), sa.Time(timezone=True)):
        with pytest.raises(sa.exc.CompileError, match="not supported"):
            sa.Table("t", sa.MetaData(), sa.Column("x", type)).create(engine)
    with engine.connect() as con, pytest.raises(sa.exc.StatementError, match="every key"):
        con.execute(sa.select(sa.cast({"*": 1, "a": 2}, sa.JSON)["*"]))


def test_a_dotted_schema_is_created_nested(engine):
    with engine.begin() as con:
        for name in ("a", "a.b"):
            con.execute(sa.schema.CreateSchema(name))
    assert sa.inspect(engine).get_schema_names() == ["a", "a.b", "default"]


def test_users_of_a_temporary_engine_share_tables_but_not_transactions():
    engine = sa.create_engine("nunatak://")
    run(engine, "CREATE TABLE t (x INTEGER)")
    with engine.begin() as con:
        con.exec_driver_sql("INSERT INTO t VALUES (1)")
        assert run(engine, "FROM t") == []
        assert sa.inspect(engine).get_table_names() == ["t"]  # which ends in a rollback
    ((file,),) = run(engine, "SELECT _file FROM t")
    assert os.path.exists(path := file.removeprefix("file://"))
    engine.dispose()
    del engine, con
    gc.collect()
    assert not os.path.exists(path)


def test_reflection(engine):
    run(engine, 'CREATE SCHEMA shop; CREATE SCHEMA shop."In ner"')
    table = sa.Table(
        ODD,
        sa.MetaData(schema="shop.In ner"),
        sa.Column("order", sa.BigInteger, primary_key=True, comment=ODD),
        sa.Column(ODD, sa.Numeric(9, 2), server_default="1.50"),
        comment=ODD,
        nunatak_partitioned_by='bucket(4, "order")',
        nunatak_sorted_by='"order"',
        nunatak_properties={"team": ODD},
    )
    table.metadata.create_all(engine)
    table.metadata.create_all(engine)
    run(engine, "CREATE VIEW shop.v AS SELECT 1 AS x; CREATE TABLE plain (x INTEGER)")
    inspector = sa.inspect(engine)
    assert inspector.get_schema_names() == ["default", "shop", "shop.In ner"]
    assert inspector.get_table_names() == inspector.get_table_names("default.default") == ["plain"]
    assert (inspector.get_table_names("shop"), inspector.get_view_names("shop")) == ([], ["v"])
    assert "SELECT 1 AS x" in inspector.get_view_definition("v", "shop")
    assert (inspector.has_table("V", "shop"), inspector.has_table("v", "none")) == (True, False)
    assert (inspector.has_schema("shop"), inspector.has_schema("none")) == (True, False)
    for ask in (inspector.get_columns, inspector.get_indexes, inspector.get_pk_constraint):
        with pytest.raises(sa.exc.NoSuchTableError):
            ask("missing")
    metadata = sa.MetaData()
    metadata.reflect(engine, "shop", views=True)
    assert metadata.tables["shop.v"].c.keys() == ["x"]
    found = sa.Table(ODD, metadata, schema=table.schema, autoload_with=engine)
    key, price = found.c
    assert (found.comment, key.comment, list(found.primary_key)) == (ODD, ODD, [key])
    assert (key.nullable, price.nullable, price.name, price.type.scale) == (False, True, ODD, 2)
    with engine.begin() as con:
        con.execute(found.insert().values(order=1))
        assert con.execute(found.select()).all() == [(1, Decimal("1.50"))]
    table.metadata.drop_all(engine)
    assert sa.inspect(engine).get_table_names(table.schema) == []


def test_a_reflected_table_can_be_copied(engine):
    run(
        engine,
        "CREATE TABLE t (a FLOAT, b DOUBLE, c TIMESTAMP_NS, d TIMESTAMPTZ_NS, e INTEGER[][], "
        "f FLOAT[3], g STRUCT(x DATE)[], h MAP(VARCHAR, BIGINT), i VARIANT, j GEOMETRY, k UUID)",
    )
    table = sa.Table("t", sa.MetaData(), autoload_with=engine)
    table.to_metadata(sa.MetaData(), name="u").create(engine)
    assert run(engine, "DESCRIBE u") == run(engine, "DESCRIBE t")


def test_registered_data_is_reflected_but_is_no_stored_table(engine):
    with engine.connect() as con:
        con.connection.driver_connection.register("frame", pd.DataFrame({"x": [1]}))
        assert sa.inspect(con).get_table_names() == []
        assert sa.Table("frame", sa.MetaData(), autoload_with=con).c.keys() == ["x"]


def test_transactions(engine):
    run(engine, "CREATE TABLE t (x INTEGER)")
    with engine.connect() as con:
        con.exec_driver_sql("INSERT INTO t VALUES (1)")
        assert run(engine, "FROM t") == []
        con.rollback()
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as con:
        con.exec_driver_sql("INSERT INTO t VALUES (2)")
        assert run(engine, "FROM t") == [(2,)]
    with engine.connect() as first, engine.connect() as second:
        for con in (first, second):
            con.exec_driver_sql("INSERT INTO t VALUES (3)")
        with pytest.raises(nunatak.ProgrammingError, match="Commit or roll back"):
            first.connection.driver_connection.autocommit = True
    assert run(engine, "FROM t") == [(2,)]


def test_orm(engine):
    class Base(orm.DeclarativeBase):
        pass

    class Port(Base):
        __tablename__ = "port"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        name: orm.Mapped[str] = orm.mapped_column(index=True)
        ships: orm.Mapped[list["Ship"]] = orm.relationship(order_by="Ship.id")

    class Ship(Base):
        __tablename__ = "ship"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        port_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("port.id"))

    with pytest.warns(sa.exc.SAWarning, match="ForeignKeyConstraint of ship is left out"):
        Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all(
            [Port(id=1, name="a", ships=[Ship(id=1), Ship(id=2)]), Port(id=2, name="b")]
        )
        session.commit()
        session.get(Port, 2).name = "c"
        session.commit()
        for load in (orm.joinedload, orm.selectinload):
            query = sa.select(Port).options(load(Port.ships)).order_by(Port.id).limit(2)
            ports = session.scalars(query).unique()
            assert [(port.name, len(port.ships)) for port in ports] == [("a", 2), ("c", 0)]
        assert session.scalars(sa.select(Ship.id).order_by(Ship.id).offset(1)).all() == [2]
        assert session.query(Port).filter(Port.ships.any()).count() == 1
        joined = (Ship.port_id == Port.id, Ship.id == 1)
        assert (
            session.connection().execute(sa.update(Port).where(*joined).values(name="z")).rowcount
        )
        assert session.connection().execute(sa.delete(Ship).where(*joined)).rowcount == 1


def test_pandas_and_polars(engine):
    frame = pd.DataFrame(
        {
            "n": [2**62 + 1, 2],
            "x": [0.1, None],
            "Odd name?": ["a", None],
            "at": pd.to_datetime(["2026-01-02 03:04:05.000006+00:00", None]),
        }
    )
    for how in ("fail", "replace"):
        assert frame.to_sql("t", engine, if_exists=how) == 2
    back = pd.read_sql_table("t", engine, index_col="index").sort_index().rename_axis(None)
    pd.testing.assert_frame_equal(back, frame, check_dtype=False)
    frame.to_sql("t", engine, if_exists="append", method="multi", index=False)
    query = sa.text("SELECT n FROM t WHERE x = :x")
    assert pd.read_sql(query, engine, params={"x": 0.1})["n"].tolist() == [2**62 + 1] * 2
    assert pd.read_sql("SELECT count(*) AS n FROM t", engine)["n"].tolist() == [4]
    assert pl.read_database("SELECT max(n) FROM t", engine).item() == 2**62 + 1


def test_urls(tmp_path):
    temporary = sa.create_engine("nunatak://?threads=1", connect_args={"time_zone": "Asia/Tokyo"})
    run(
        temporary,
        "CREATE TABLE t AS SELECT current_setting('threads'), current_setting('TimeZone')",
    )
    assert run(temporary, "FROM t") == [(1, "Asia/Tokyo")]
    temporary.dispose()
    with pytest.raises(sa.exc.ProgrammingError, match="read-only"):
        run(sa.create_engine(f"nunatak:///{tmp_path}?read_only=true"), "CREATE TABLE t (x INT)")
    other = sa.create_engine(
        f"nunatak://?uri=sqlite:///{tmp_path}/c.db",
        connect_args={"properties": {"warehouse": str(tmp_path)}},
    )
    run(other, "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1")
    assert run(other, "FROM s.t") == [(1,)] and (tmp_path / "c.db").exists()
    for rest in ("lake", "/a?readonly=true", "/a?mode=ro", "/a?max_memory=1GB", "/a?x=1&x=2"):
        with pytest.raises(sa.exc.ArgumentError):
            sa.create_engine(f"nunatak://{rest}")


def test_secrets_are_not_shown():
    url = "nunatak://?uri=postgresql://me:hunter2%40127.0.0.1/db&token=hunter2&warehouse=w"
    engine = sa.create_engine(url)  # which does not connect
    for shown in (repr(engine), repr(engine.url), str(engine.url), repr(sa.make_url(engine.url))):
        assert "hunter2" not in shown and "warehouse=w" in shown
    assert sa.make_url(engine.url.render_as_string(hide_password=False)) == sa.make_url(url)


JUPYSQL = """
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
magic = shell.run_line_magic
magic("load_ext", "sql")
magic("sql", "nunatak:///lake")
shell.run_cell_magic("sql", "", "CREATE TABLE t AS SELECT range AS id FROM range(30)")
magic("sql", "INSERT INTO t VALUES (30)")
shell.user_ns["low"] = 29
magic("sql", "--save high SELECT id FROM t WHERE id >= {{low}}")
assert magic("sql", "SELECT * FROM high ORDER BY id").DataFrame()["id"].tolist() == [29, 30]
shell.user_ns["frame"] = magic("sql", "SELECT * FROM t").DataFrame()
magic("sql", "--persist frame")
assert "frame" in str(magic("sqlcmd", "tables"))
assert "BIGINT" in str(magic("sqlcmd", "columns --table t"))
"""


def test_jupysql(tmp_path):
    quiet = {"PLOOMBER_STATS_ENABLED": "false", "PLOOMBER_VERSION_CHECK_DISABLED": "true"}
    environment = {**os.environ, **quiet, "HOME": str(tmp_path), "IPYTHONDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", JUPYSQL], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    with nunatak.connect(tmp_path / "lake") as con:
        assert con.sql("SELECT count(*) AS n FROM t JOIN frame USING (id)")["n"].to_pylist() == [31]
