"""Each benchmark query has DuckDB's column names and types, and its answer on empty tables."""

import pytest

import nunatak
from nunatak_tpcds import duck
from nunatak_tpcds.suites import SUITES, Suite
from support.duck import assert_same


@pytest.mark.parametrize("suite", SUITES.values(), ids=SUITES.keys())
def test_names_types_and_empty_input(con: nunatak.Connection, suite: Suite) -> None:
    with duck.connect([suite.name], threads=1) as oracle:
        oracle.execute(f"CALL {suite.schema_function}(sf = 0)")
        for table in suite.columns():
            con.register(table, oracle.execute(f"FROM {table}").to_arrow_table())
        for sql in suite.queries().values():
            assert_same(con, oracle, sql)
