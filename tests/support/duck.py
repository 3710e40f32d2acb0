"""DuckDB as the oracle: a query must give the same names, types and rows in both engines."""

import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from uuid import UUID

import duckdb
import pyarrow as pa
import pytest

from nunatak_sql.errors import Error, InternalError, NotSupportedError
from nunatak_tpcds import duck as offline
from nunatak_tpcds.rows import TOLERANCE, Row, rows_of, same_value, unmatched

if TYPE_CHECKING:
    from nunatak import Connection

Duck = duckdb.DuckDBPyConnection
Parameters = list[Any] | dict[str, Any] | None

_FLOAT32_TOLERANCE = 1e-6
# DuckDB's types that Arrow lacks, and what stands for each.
_STAND_INS = {r"\bU?HUGEINT\b": "DECIMAL(38,0)", '"NULL"': "INTEGER", r"\bVARIANT\b": "JSON"}
_STAND_INS[r"(?<=[( ])v\d+ "] = ""  # Arrow's fields need names, so those of (1, 2) are v1 and v2


def connect(*, iceberg: bool = False) -> Duck:
    """DuckDB in UTC, never reaching for the network. With `iceberg`, it has `iceberg_scan`."""
    return offline.connect(offline.ICEBERG_EXTENSIONS if iceberg else (), threads=1)


def assert_same(
    con: "Connection", duck: Duck, sql: str, parameters: Parameters = None, **options: Any
) -> pa.Table:
    """Run `sql` in both engines and return our answer. The options are `assert_answer`'s."""
    __tracebackhide__ = True
    ours = con.sql(sql) if parameters is None else con.sql(sql, parameters)
    assert_answer(ours, duck, sql, parameters, **options)
    return ours


def assert_answer(
    ours: pa.Table,
    duck: Duck,
    sql: str,
    parameters: Parameters = None,
    *,
    ordered: bool | None = None,
    names: bool = True,
    types: bool = True,
    tolerance: float | None = None,
) -> None:
    """Assert that a table is DuckDB's answer to `sql`.

    By default, row order counts when the outermost query has ORDER BY, so that must leave no ties.
    """
    __tracebackhide__ = True
    result = duck.execute(sql, parameters)
    their_names = [column[0] for column in result.description]
    their_types = [_type_name(column[1]) for column in result.description]
    theirs = _with_field_names(result.to_arrow_table())
    if names:
        assert ours.column_names == their_names, (
            f"{sql}\nour names: {ours.column_names}\n DuckDB's: {their_names}"
        )
    if types:
        our_types = _duck_types(duck, ours.schema)
        assert our_types == their_types, f"{sql}\nour types: {our_types}\n DuckDB's: {their_types}"
    if ordered is None:
        ordered = has_order_by(duck, sql)
    if tolerance is None:
        is_single = any("FLOAT" in name for name in their_types)
        tolerance = _FLOAT32_TOLERANCE if is_single else TOLERANCE
    assert_rows(_rows(ours), _rows(theirs), ordered=ordered, tolerance=tolerance, context=sql)


def assert_rows(
    ours: list[Row],
    expected: list[Row],
    *,
    ordered: bool = False,
    tolerance: float = TOLERANCE,
    context: str = "",
) -> None:
    """Assert that two lists of tuples agree, with NaN equal to NaN and floats nearly equal."""
    __tracebackhide__ = True
    extra, missing = unmatched(ours, expected, tolerance), unmatched(expected, ours, tolerance)
    assert not extra and not missing, (
        f"{context}\n{len(ours)} rows, expected {len(expected)}"
        f"\nunexpected: {extra[:10]}\n   missing: {missing[:10]}"
    )
    if ordered:
        for index, (row, wanted) in enumerate(zip(ours, expected, strict=True)):
            assert same_value(row, wanted, tolerance), (
                f"{context}\nwrong order: row {index} is {row}, expected {wanted}"
            )


@dataclass(frozen=True)
class Both:
    """Nunatak and DuckDB, holding the same tables."""

    con: "Connection"
    duck: Duck

    def register(self, **tables: pa.Table | dict[str, Any]) -> None:
        """Give both engines these Arrow tables, or dictionaries of columns."""
        for name, data in tables.items():
            table = pa.table(data)
            self.con.register(name, table)
            self.copy_to_duck(name, table)

    def copy_to_duck(self, name: str, table: pa.Table) -> None:
        # A copy, since DuckDB hands filters on Arrow data to pyarrow, which treats NaN its own way.
        self.duck.register("_incoming", table)
        self.duck.execute(f"CREATE OR REPLACE TABLE {offline.quote_name(name)} AS FROM _incoming")
        self.duck.unregister("_incoming")

    def execute(self, sql: str) -> None:
        """Run a statement in both engines."""
        self.con.sql(sql)
        self.duck.execute(sql)

    def check(self, sql: str, parameters: Parameters = None, **options: Any) -> pa.Table:
        """`assert_same` for this pair."""
        __tracebackhide__ = True
        return assert_same(self.con, self.duck, sql, parameters, **options)

    def check_refused(self, sql: str, error: type[Error] = Error, match: str | None = None) -> None:
        """Assert that both engines reject a statement, ours as a mistake of the user's."""
        __tracebackhide__ = True
        with pytest.raises(duckdb.Error):
            self.duck.execute(sql).fetchall()
        with pytest.raises(error, match=match) as caught:
            self.con.sql(sql)
        if error is Error:
            assert not isinstance(caught.value, InternalError | NotSupportedError), caught.value


def _with_field_names(table: pa.Table) -> pa.Table:
    """DuckDB exports the fields of (1, 2) without names, which Python cannot tell apart."""

    def named(type: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(type):
            return pa.struct((f.name or f"v{i}", named(f.type)) for i, f in enumerate(type, 1))
        return pa.list_(named(type.value_type)) if pa.types.is_list(type) else type

    for i, column in enumerate(table.columns):
        if "struct<: " in str(column.type):
            renamed = column.combine_chunks().view(named(column.type))
            table = table.set_column(i, table.column_names[i], renamed)
    return table


def _type_name(duck_type: object) -> str:
    name = str(duck_type)
    for pattern, stand_in in _STAND_INS.items():
        name = re.sub(pattern, stand_in, name)
    return name


def _duck_types(duck: Duck, schema: pa.Schema) -> list[str]:
    numbered = pa.schema(field.with_name(f"c{index}") for index, field in enumerate(schema))
    no_rows = pa.RecordBatchReader.from_batches(numbered, [])
    return [_type_name(duck_type) for duck_type in duck.from_arrow(no_rows).types]


def has_order_by(duck: Duck, sql: str) -> bool:
    [(text,)] = duck.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()
    statements = json.loads(text).get("statements")
    modifiers = statements[-1]["node"]["modifiers"] if statements else []
    return any(modifier["type"] == "ORDER_MODIFIER" for modifier in modifiers)


def _rows(table: pa.Table) -> list[Row]:
    try:
        return [_plain(row) for row in rows_of(table)]
    except (OverflowError, ValueError):
        # Python has no dates beyond the years 1 to 9999.
        columns = [c.cast(pa.string()) if _is_dated(c.type) else c for c in table.columns]
        return [_plain(row) for row in rows_of(pa.table(columns, names=table.column_names))]


def _is_dated(arrow_type: pa.DataType) -> bool:
    return pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type)


def _plain(value: Any) -> Any:
    """DuckDB exports a UUID as text."""
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value
