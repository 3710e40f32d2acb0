"""The benchmark suites. Their queries and column names come from DuckDB's extensions."""

from collections.abc import Mapping
from dataclasses import dataclass

from nunatak_tpcds import duck


@dataclass(frozen=True, slots=True)
class Suite:
    name: str  # also of the namespace, of DuckDB's extension and of the generator's command
    title: str
    schema_function: str
    date_keys: Mapping[str, str]  # the fact tables, and the column that dates each

    def queries(self) -> dict[int, str]:
        """The text of each query, by its number."""
        with duck.connect([self.name]) as source:
            found = source.execute(f"SELECT query_nr, query FROM {self.name}_queries() ORDER BY 1")
            return dict(found.fetchall())

    def columns(self) -> dict[str, list[str]]:
        """Each table's column names, as the queries spell them."""
        with duck.connect([self.name]) as source:
            source.execute(f"CALL {self.schema_function}(sf = 0)")
            found = source.execute(
                "SELECT table_name, list(column_name ORDER BY ordinal_position)"
                " FROM information_schema.columns GROUP BY 1 ORDER BY 1"
            )
            return dict(found.fetchall())


TPCDS = Suite(
    "tpcds",
    "TPC-DS",
    "dsdgen",
    {
        "catalog_returns": "cr_returned_date_sk",
        "catalog_sales": "cs_sold_date_sk",
        "inventory": "inv_date_sk",
        "store_returns": "sr_returned_date_sk",
        "store_sales": "ss_sold_date_sk",
        "web_returns": "wr_returned_date_sk",
        "web_sales": "ws_sold_date_sk",
    },
)
TPCH = Suite("tpch", "TPC-H", "dbgen", {"lineitem": "l_shipdate", "orders": "o_orderdate"})
SUITES = {suite.name: suite for suite in (TPCDS, TPCH)}
