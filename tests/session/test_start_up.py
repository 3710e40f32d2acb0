"""A program that only reads does not pay for importing the rest."""

import subprocess
import sys

import nunatak

READER = """
import gc, sys, nunatak
assert nunatak.connect(sys.argv[1]).sql("SELECT * FROM t WHERE id = 4").num_rows == 1
assert gc.isenabled() and not gc.get_freeze_count()
print(*sys.modules)
"""
NEEDLESS = (
    "numba",
    "fsspec",
    "sqlglot.generators.duckdb",
    "nunatak.execution.explain",
    "nunatak.session.procedures",
    "nunatak.session.rows",
    "nunatak.session.statements.tables",
    "nunatak.write.alter",
    "nunatak.write.data",
    "nunatak.write.purge",
    "nunatak_sql.functions.families.lists",
    "nunatak_sql.parse.table_statements",
    "nunatak_sql.plan.alter_statements",
    "nunatak_sql.plan.row_statements",
)


def test_a_first_query_imports_what_it_needs(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE t AS SELECT range AS id FROM range(10)")
    command = [sys.executable, "-c", READER, tmp_path]
    modules = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert "nunatak.execution.runner" in modules
    assert [name for name in NEEDLESS if name in modules] == []


def test_objects_that_the_program_froze_stay_frozen():
    code = "import gc, nunatak; gc.freeze(); nunatak.connect(); assert gc.get_freeze_count()"
    subprocess.run([sys.executable, "-c", code], check=True)
