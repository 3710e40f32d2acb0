"""A seeded table with a column of each type, and a way to compare many calls over it at once."""

import random
from collections.abc import Sequence

import duckdb
import pytest

from nunatak_sql.errors import Error, InternalError, NotSupportedError
from support.duck import Both, assert_answer

COLUMNS = {
    "i": ("INTEGER", "-7|-1|0|1|2|2|3|15"),
    "n": ("BIGINT", "0|1|2|3|5"),
    "big": ("BIGINT", "9223372036854775807|-9223372036854775807|9007199254740993|1|-5"),
    "u": ("UBIGINT", "0|3|18446744073709551615"),
    "x": ("DOUBLE", "0|0.5|-2.25|7|100.125|3|1"),
    "odd": ("DOUBLE", "nan|-nan|inf|-inf|0|-0.0|1.5|-2"),
    "f": ("FLOAT", "0.1|-2.5|7|1000.3"),
    "d": ("DECIMAL(7,2)", "0|-1.11|0.05|2.5|-0.27|999.99"),
    "wide": ("DECIMAL(30,2)", "0|-1.11|0.05|2.5|12345678901.23"),
    "b": ("BOOLEAN", "true|false"),
    "s": ("VARCHAR", "|a|B|straße|a rather longer piece of text"),
    "day": ("DATE", "1969-12-30|2024-01-31|2024-02-29|2024-03-01|2024-03-04"),
    "ts": ("TIMESTAMP", "1960-01-01 00:00:00.000001|2024-02-29 12:30:45.5|2024-03-01|2024-03-02"),
    "tz": ("TIMESTAMPTZ", "2024-03-30 12:00:00+00|2024-03-31 11:30:00+00|2024-04-30 00:00:00+00"),
    "tm": ("TIME", "01:00:00|12:30:45.5|13:00:00.000001"),
    "iv": ("INTERVAL", "1 month|29 days|-1 day|25 hours|1 year 3 days 04:05:06.7"),
    "l": ("INTEGER[]", "[]|[1]|[1, 2]|[NULL, 1]|[1, NULL]"),
    "st": ("STRUCT(a INTEGER, b VARCHAR)", "{a: 1, b: x}|{a: NULL, b: y}|{a: 1, b: NULL}"),
}


def load(both: Both, seed: int, rows: int = 60) -> None:
    """The table `t`: the COLUMNS, a unique `id`, and groups `g`, of which the first is all NULL."""
    draw = random.Random(seed)
    groups = [0, 0, 1, 2, 2, *draw.choices([3, 4, 5, None], [1, 2, 5, 2], k=rows - 5)]
    items = [f"unnest(range({rows})) AS id", "unnest(?)::INTEGER AS g"]
    values: list[list[object]] = [list(groups)]
    for name, (type, listed) in COLUMNS.items():
        items.append(f"unnest(?)::{type} AS {name}")
        choices = [*listed.split("|"), None]
        values.append([None if g == 0 else draw.choice(choices) for g in groups])
    both.register(t=both.duck.execute(f"SELECT {', '.join(items)}", values).to_arrow_table())


def differences(both: Both, query: str, calls: Sequence[str]) -> list[str]:
    """The calls that, put at `{}` in the query, do not give DuckDB's answer or fail as it does."""
    sql = query.format(", ".join(calls))
    try:
        try:
            both.duck.execute(sql).to_arrow_table()
        except duckdb.Error:
            if len(calls) > 1:
                raise
            with pytest.raises(Error) as caught:
                both.con.sql(sql)
            assert not isinstance(caught.value, InternalError | NotSupportedError), caught.value
        else:
            assert_answer(both.con.sql(sql), both.duck, sql, names=False)
    except (AssertionError, Error, duckdb.Error, pytest.fail.Exception) as error:
        if len(calls) == 1:
            return [f"{sql}: {str(error).removeprefix(sql)}"]
        found = [line for call in calls for line in differences(both, query, [call])]
        return found or ([] if isinstance(error, duckdb.Error) else [f"{sql}: {error}"])
    return []
