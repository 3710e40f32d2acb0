"""Lists, structs and maps, over every combination of some awkward values, against DuckDB."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nunatak
from nunatak_sql.errors import LimitExceededError, NotSupportedError
from support import duck as oracle

# A name in an expression is a column of these values and NULL. `ints2` is another such column.
VALUES = {
    "ints": ("INTEGER[]", "[]|[1]|[3, 1, 2, 1, 5]|[NULL]|[2, NULL, -7]|[1, NULL]"),
    "reals": ("DOUBLE[]", "[]|[0.0]|[-0.0, 0.0]|[nan, 1.5, -inf, NULL]|[-nan, 1.5]|[2.5]"),
    "words": ("VARCHAR[]", r"[]|[b, a, b]|[é, NULL, '', 'x, y', 'null', ' z', 'it\'s']|[NULL]"),
    "digits": ("VARCHAR[]", "[]|['1', ' 2', NULL]|['3', x]"),
    "prices": ("DECIMAL(5,2)[]", "[]|[1.50, -2.55, NULL]|[2.5]"),
    "spans": ("INTERVAL[]", "[]|[1 month]|[30 days]|[31 days, 1 month, NULL, -1 day, 720 hours]"),
    "days": ("DATE[]", "[]|[2024-02-29, NULL, 1969-12-31]"),
    "flags": ("BOOLEAN[]", "[]|[true]|[false, true, true]"),
    "places": ("BIGINT[]", "[]|[1]|[3, 0, -1, 1, 9]"),
    "grid": ("INTEGER[][]", "[]|[[]]|[NULL]|[[1, NULL], [1], NULL, [1, 2], [], [1]]|[[1]]"),
    "pairs": ("STRUCT(a INT, b VARCHAR)[]", "[]|[{a: 2, b: x}, {a: 1, b: NULL}]"),
    "triple": ("INTEGER[3]", "[1, 2, 3]|[4, 0, -1]"),
    "pair": ("STRUCT(a INT, b VARCHAR)", "{a: 1, b: NULL}|{a: NULL, b: '7'}|{a: 1, b: '8'}"),
    "deep": ("STRUCT(l DOUBLE[], s STRUCT(x INT))", "{l: [nan], s: NULL}|{l: [1.5], s: {x: 1}}"),
    "dict": ("MAP(VARCHAR, INTEGER)", "{}|{a=1, b=NULL}|{é=3, a=2}"),
    "bins": ("MAP(DOUBLE, INTEGER[])", "{}|{nan=[1], 0.0=NULL, 1.5=[]}"),
    "n": ("INTEGER", "-9|-2|-1|0|1|2|3|9"),
    "size": ("INTEGER", "0|1|4"),
    "step": ("INTEGER", "-3|-1|1|2"),
    "huge": ("BIGINT", "-9223372036854775807|9223372036854775806"),
    "real": ("DOUBLE", "nan|-0.0|1.5"),
    "word": ("VARCHAR", "|a|é|straße 🦆"),
}
CASES = """
ints[n]; words[n]; grid[n]; word[n]; triple[n]; pairs[n]; array_extract(ints, n); [][n]
ints[n:n2]; word[n:n2]; word[:n]; words[n:]; encode(word)[n:n2]; triple[n:n2]; grid[n:n2]
ints[n:n2:step]; ints[:n:step]; ints[n:-:step]; ints[:-:step]; list_slice(ints, 1.6, n)
ints[huge:huge2]; ints[huge]; [][1:2:0]
list_reverse(grid); array_pop_back(ints); array_pop_front(words); array_pop_back(word)
list_concat(ints, ints2, reals); ints || ints2; list_concat(grid, grid2); list_concat(ints, NULL)
list_append(ints, n); list_prepend(n, prices); array_push_front(ints, n); list_append(NULL, n)
list_append(pairs, pair); list_concat([], []); list_concat([NULL], [NULL]); list_concat(ints)
flatten(grid); flatten([grid, grid2]); flatten([]); flatten([triple]); flatten([NULL])
array_length(ints); array_length(grid, 1); array_length(array_value(triple, triple), 2)
list_resize(ints, size); list_resize(words, size, word); list_resize(grid, size, ints)
list_select(words, places); list_select(grid, places); list_where(ints, flags); list_select([], [1])
repeat(words, n); repeat(grid, 2); struct_extract(pair, NULL)
list_zip(ints, words); list_zip(ints, grid, true); list_zip(triple); list_zip(ints, NULL)
list_sort(ints); list_sort(words, 'DESC'); list_sort(ints, 'asc', 'nulls first'); list_sort(days)
list_sort(flags); list_sort(prices, 'desc', 'nulls first'); list_sort([NULL, NULL]); list_sort([])
list_sort(reals); list_reverse_sort(grid); list_sort(pairs); list_sort(grid, 'asc', 'nulls first')
list_sort([dict, dict2]); list_sort([deep, deep2]); list_sort(triple); list_reverse_sort(reals)
list_grade_up(ints); list_grade_up(words, 'desc'); list_grade_up(grid); list_grade_up(reals)
list_contains(ints, n); list_contains(reals, real); list_contains(grid, ints); n IN ints
list_contains(words, word); list_contains(pairs, pair); list_contains([], NULL)
list_position(ints, n); list_position(words, word); list_position(reals, real)
list_position(grid, ints); list_position(spans, INTERVAL 30 DAY); list_position([NULL], NULL)
ints && ints2; ints @> ints2; reals <@ reals2; list_has_any(grid, grid2); list_has_all(words, [])
list_sort(list_distinct(ints)); list_sort(list_distinct(grid)); list_unique(reals); list_unique([])
list_unique(words); list_intersect(ints, ints2); list_intersect(words, words2)
range(n); generate_series(n); range(n, n2); range(n, n2, step); generate_series(n, n2, n3)
range(huge, huge2, 9223372036854775807); generate_series(huge, huge + 1)
array_cross_product(triple::DOUBLE[3], triple2::DOUBLE[3]); array_cross_product([1,2,3], [3,2,1])

list_transform(ints, lambda x: x + n); list_transform(words, lambda x, i: x || i || word)
list_filter(ints, lambda x: x > n); list_filter(grid, lambda x, i: i % 2 = 1 OR x[1] = n)
[x * i FOR x, i IN ints IF x > 1]; [[x + y FOR y IN ints2] FOR x IN ints]; [p.a FOR p IN pairs]
list_transform(grid, lambda r, i: list_transform(r, lambda x, j: x * 100 + i * 10 + j + n))
list_transform(triple, x -> x / 2); list_transform(ints, lambda x, i: NULL); [1 FOR x, i IN []]
list_transform(digits, lambda x: CASE WHEN x <> 'x' THEN x::INT END); [list_sum(r) FOR r IN grid]
list_reduce(ints, lambda a, b: a * 2 + b, n); list_reduce(ints, lambda a, b, i: a * i + b + n, 0.5)
list_reduce(list_append(words, 'z'), lambda a, b, i: concat(a, word, i, b))
list_reduce(grid, lambda a, b: list_concat(b, a), ints); list_reduce([n, 7], lambda a, b: a / b)
list_reduce(grid, lambda a, b: [list_reduce(b, lambda x, y: x + y + len(a), 0)], [1])
[list_reduce(r, lambda a, b: a + b + i, n) FOR r, i IN grid]

list_sum(ints); list_avg(prices); list_min(words); list_max(reals); list_max(grid); list_count(ints)
list_first(ints); list_last(words); list_any_value(ints); list_string_agg(words); list_sum(triple)
list_median(ints); list_mode(ints); list_var_pop(ints); list_stddev_samp(prices); list_bit_or(ints)
list_bool_and(flags); list_product(ints); list_histogram(words); list_entropy(ints); list_sum([])
list_min([]); list_aggr(ints, 'string_agg', '-'); list_aggr(ints, 'quantile_disc', [0.25, 1])
aggregate(days, 'list'); list_mad(ints); list_sem(ints); list_sum(prices); list_min(pairs)
array_to_string(words, '-'); array_to_string(ints, ''); array_to_string_comma_default(grid)

map([word, 'k'], [n, 1]) FILTER word IS NOT NULL
map(list_sort(list_distinct(ints)), range(list_unique(ints)::BIGINT)); MAP {'a': n, 'b': 2}['a']
dict[word]; bins[real]; map_extract(dict, word); element_at(bins, real); MAP {'a': 1}[word]
map_keys(dict); map_values(bins); map_entries(dict); cardinality(dict); map_from_entries(pairs)
map_concat(dict, dict2, MAP {'z': n}); map_concat(bins, bins2); map_concat(map(), dict, NULL)
map_contains(dict, word); map_contains_value(dict, n); map_contains_entry(dict, word, n)
map_keys(map()); cardinality(map([], [])); map()[1]; coalesce(dict, map()); map_entries(NULL)
map([ints], [n]) FILTER ints IS NOT NULL

struct_insert(pair, c := n); struct_update(pair, A := word, z := ints); struct_concat(pair, deep)
struct_concat((n, 1), (word, 2)); struct_keys(pair); struct_values(pair); struct_extract_at(pair, 2)
struct_contains((n, 1, size), n2); struct_position((n, word, 'a'), word2); (n, word)[2]; deep.s.x
struct_position((n, 2.5), 1)

ints::VARCHAR; words::VARCHAR; grid::VARCHAR; pairs::VARCHAR; dict::VARCHAR; deep::VARCHAR
spans::VARCHAR; triple::VARCHAR; (n, word)::VARCHAR; bins::VARCHAR; [NULL, n]::VARCHAR
prices::INT[]; ints::VARCHAR[]; grid::VARCHAR[][]; grid::TINYINT[][]; days::TIMESTAMP[]
TRY_CAST(digits AS INT[]); TRY_CAST(ints AS UTINYINT[]); TRY_CAST(ints AS BIGINT[1])
triple::VARCHAR[3]; triple::TINYINT[]; pair::STRUCT(b INT, a VARCHAR); pair::STRUCT(a DOUBLE, z INT)
TRY_CAST(pairs AS STRUCT(a TEXT, b INT)[]); dict::MAP(VARCHAR, VARCHAR); deep::STRUCT(l FLOAT[])
bins::MAP(VARCHAR, DOUBLE[]); CASE WHEN digits[2] <> 'x' THEN digits::INT[] END

ints < ints2; ints = ints2; reals >= reals2; reals = reals2; words > words2; grid <= grid2
pair < pair2; pair <> pair2; deep > deep2; deep = deep2; spans = spans2; spans < spans2
dict = dict2; dict < dict2; triple < triple2; ints IS DISTINCT FROM ints2; ints < prices
greatest(ints, ints2); ints IN ([1], []); bins = bins2; [] < [NULL]
"""
FAILURES = """
[1, 2][1:2:0]; list_select([1], [NULL]); list_where([1], [NULL]); list_resize([1], -1); flatten([1])
list_sort([1], 'up'); array_length([[1]], 2); list_concat([1], ['a']); list_zip(true)
list_reduce([]::INT[], lambda a, b: a); list_reduce([2147483647, 1], lambda a, b: a + b)
list_aggr([1], 'nothing'); list_sum(['a']); map([1, 1], [1, 2]); map([NULL], [1]); map([1], [])
map([0.0::DOUBLE, -0.0::DOUBLE], [1, 2]); map_from_entries([(1, 2), NULL]); map_from_entries([1])
struct_insert({a: 1}, A := 2); struct_concat({a: 1}, (1, 2)); struct_keys((1, 2)); {a: 1}[1]
struct_contains({a: 1}, 1); range(3)::INT[2]; range(300)::TINYINT[]; list_reverse(['x'])::INT[]
array_cross_product([1, 2, NULL], [1, 2, 3]); array_cross_product([1, 2], [1, 2])
"""


def listed(text: str) -> list[str]:
    return [case for line in text.splitlines() if line for case in line.split("; ")]


@pytest.fixture(scope="module")
def pair() -> Iterator[oracle.Both]:
    with nunatak.connect() as con, oracle.connect() as duck:
        both = oracle.Both(con, duck)
        for name, (type, texts) in VALUES.items():
            values = [*texts.split("|"), None]
            query = f"SELECT unnest($1)::{type} AS v, unnest(range(len($1))) AS i"
            both.register(**{f"{name}_values": duck.execute(query, [values]).to_arrow_table()})
        yield both


def query_of(case: str) -> str:
    expr, _, condition = case.partition(" FILTER ")
    names = sorted(set(re.findall(rf"\b(({'|'.join(VALUES)})\d?)\b", expr)))
    sources = ", ".join(f"{kind}_values AS {name}_({name}, i)" for name, kind in names)
    keys = "".join(f"{name}_.i, " for name, _ in names)
    return f"SELECT {keys}{expr} FROM {sources or 'range(1)'} WHERE {condition or 'true'}"


@pytest.mark.parametrize("case", listed(CASES))
def test_agrees_with_duckdb(pair: oracle.Both, case: str) -> None:
    pair.check(query_of(case), names=False)


@pytest.mark.parametrize("case", listed(FAILURES))
def test_fails_where_duckdb_fails(pair: oracle.Both, case: str) -> None:
    pair.check_refused(f"SELECT {case}")


@pytest.mark.parametrize(
    "case",
    ["range(10000000000)", "list_resize([1], 10000000000)", f"range({-(2**63)}, {2**63 - 1})"],
)
def test_huge_lists_are_refused(pair: oracle.Both, case: str) -> None:
    with pytest.raises(LimitExceededError, match="100,000,000 elements"):
        pair.con.sql(f"SELECT {case}")


@pytest.mark.parametrize("kind", ["INNER", "LEFT", "FULL"])
@pytest.mark.parametrize(
    "condition",
    [
        "list_contains([x + n.v FOR x IN l.v], 4)",
        "list_contains([n.v FOR x IN l.v], l.i)",
        "list_reduce(l.v, lambda a, b: a + b, n.v) > 3 AND [x + 1 FOR x IN l.v] <> [n.v]",
        "l.i = n.i AND list_contains([x * n.v FOR x IN l.v], -2)",
        "list_append(l.v, n.v)::VARCHAR[] > ['2']",
        "list_sum(list_filter(l.v, lambda x, j: x * j > n.v)) > n.i",
    ],
)
def test_lambdas_in_a_join(pair: oracle.Both, kind: str, condition: str) -> None:
    pair.check(f"SELECT l.i, n.v FROM ints_values l {kind} JOIN n_values n ON {condition}")


def test_a_slice_of_text_has_no_step(pair: oracle.Both) -> None:
    pair.check_refused("SELECT 'abc'[1:3:2]", NotSupportedError, "step")


def test_many_batches_of_sliced_lists(both: oracle.Both) -> None:
    lists = "SELECT i, if(i % 11 > 0, range(i % 7, i % 5, -1), NULL) l FROM range(70000) t(i)"
    both.register(t=both.duck.sql(lists).to_arrow_table().slice(3))
    both.check(
        "SELECT sum(i * list_sum(l)), sum(i * list_reduce(l, lambda a, b: a * 2 + b, i)),"
        " sum(i * list_position(l[2:], 3)), max(l::VARCHAR[]::VARCHAR) FROM t",
        names=False,
    )


def test_reduce_reads_the_columns_of_its_own_row(con: nunatak.Connection) -> None:
    """DuckDB reads another row's once some lists have ended."""
    lists = [list(range(i % 5)) for i in range(50)]
    con.register("t", pa.table({"i": range(50), "l": lists}))
    totals = con.sql("SELECT list_reduce(l, lambda a, b: a * 2 + b + i, 0) FROM t ORDER BY i")
    assert totals[0].to_pylist() == [
        sum((b + i) << doublings for doublings, b in enumerate(reversed(items)))
        for i, items in enumerate(lists)
    ]


def test_values_under_a_null_list_are_not_seen(both: oracle.Both) -> None:
    hidden = pa.ListArray.from_arrays([0, 1, 3], ["1", "x", "x"], mask=pa.array([False, True]))
    both.con.register("t", pa.table({"l": hidden}))
    calls = "l::INT[], list_aggr(l, 'count'), map(l, l), list_sort(l), [i FOR x, i IN l]"
    first, second = zip(
        *(c.to_pylist() for c in both.con.sql(f"SELECT {calls} FROM t")), strict=True
    )
    assert first == ([1], 1, [("1", "1")], ["1"], [1])
    assert second == (None,) * 5


def nullable_lists(elements: st.SearchStrategy[object]) -> st.SearchStrategy[object]:
    return st.none() | st.lists(elements, max_size=4)


GRIDS = nullable_lists(nullable_lists(st.none() | st.sampled_from([0.0, -0.0, 1.0, float("nan")])))


@settings(max_examples=15)
@given(st.lists(st.tuples(GRIDS, GRIDS), min_size=1, max_size=20))
def test_order_of_random_nested_values(
    pair: oracle.Both, rows: Sequence[tuple[object, object]]
) -> None:
    a, b = (pa.array(side, pa.list_(pa.list_(pa.float64()))) for side in zip(*rows, strict=True))
    pair.register(random={"i": range(len(rows)), "a": a, "b": b})
    pair.check(
        "SELECT i, a < b, a = b, list_grade_up(a), list_unique(a), list_position(a, b[1]),"
        " list_has_all(a, b) FROM random",
        names=False,
    )
