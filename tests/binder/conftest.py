from collections.abc import Iterator

import pytest

import nunatak
from support import duck as oracle

_TABLES = {
    "t": """SELECT * FROM (VALUES
        (1, 10, 'x', [1, 2], {'p': 1, 'q': 'a'}, DATE '2024-01-01'),
        (2, 10, 'y', [], {'p': 2, 'q': 'b'}, DATE '2024-01-03'),
        (3, 20, 'x', NULL, NULL, DATE '2024-02-01'),
        (4, NULL, NULL, [3], {'p': NULL, 'q': 'c'}, NULL)) v(a, B, s, l, st, d)""",
    "u": "SELECT * FROM (VALUES (1, 5), (1, 6), (3, 7), (5, 8), (NULL, 9)) v(a, c)",
    "w": "SELECT * FROM (VALUES (3::BIGINT, 1), (5, 2), (6, 3)) v(a, value)",
}


@pytest.fixture(scope="module")
def pair() -> Iterator[oracle.Both]:
    """Both engines, with the small tables t, u and w."""
    with nunatak.connect() as con, oracle.connect() as duck:
        both = oracle.Both(con, duck)
        both.register(**{name: duck.sql(sql).to_arrow_table() for name, sql in _TABLES.items()})
        yield both
