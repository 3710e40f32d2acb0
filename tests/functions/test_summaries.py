"""Every aggregate against DuckDB: in groups, over no rows, with each clause, and over windows."""

import pytest

from support.duck import assert_answer
from support.summaries import COLUMNS, differences, load


def each(functions: str, arguments: str) -> list[tuple[str, str]]:
    return [(name, args) for name in functions.split() for args in arguments.split("|")]


ANY = "|".join(COLUMNS)
CONTINUOUS = "i|x|f|d|wide|day|ts|tz|tm"
FAMILIES = {
    "sums": each("sum avg", "i|big|u|x|odd|d|wide") + each("count_if sum bool_and bool_or", "b"),
    "means": each("avg", "day|ts|tz|tm|iv") + each("fsum favg product", "x|i"),
    "bits": each("bit_and bit_or bit_xor", "i|big|u|i::HUGEINT"),
    "extremes": each("min max count", ANY),
    "few": each("min max", "i, 2|s, 1 + 2|l, 2|iv, 2|d, 99"),
    "spread": each("var_pop var_samp stddev stddev_pop sem skewness kurtosis kurtosis_pop", "x|i"),
    "pairs": each(
        "corr covar_pop covar_samp regr_count regr_avgx regr_avgy regr_sxx regr_syy regr_sxy "
        "regr_slope regr_intercept regr_r2",
        "x, i|n, 0.1",
    ),
    "median": each("median", ANY),
    "mad": each("mad", CONTINUOUS),
    "continuous": [("quantile_cont", f"{c}, [0.3, 1, 0.85]") for c in CONTINUOUS.split("|")],
    "discrete": each("quantile_disc", "i, 0.3|s, [0, 0.5]|odd, 0.7|iv, -0.3|l, 0.1::DOUBLE"),
    "frequencies": each("entropy histogram", "i|s|d|day|b|l"),
    "bins": each("histogram histogram_exact", "i, [2, 0]|s, ['a']|d, [0, 2.5]|x, []|s, [0, 1]"),
}
# These depend on the order of the rows.
ORDERED = {
    "picks": each("first last any_value list", "i|s|l|st|iv") + each("string_agg", "s|i, '; '"),
    "keyed": each("arg_min arg_max arg_min_null arg_max_null max_by", "s, i|l, s|i, day"),
}
KEYED_FEW = each(
    "arg_min arg_max arg_min_nulls_last arg_max_nulls_last", "s, id * 7 % 61, 3|s, id * 7 % 61"
)
FORMS = {
    "groups": ("SELECT g, {} FROM t GROUP BY g", "{}({})"),
    "nothing": ("SELECT {} FROM t WHERE id % 2 = 2", "{}({})"),
    "clauses": ("SELECT g, {} FROM t GROUP BY g", "{}(DISTINCT {}) FILTER (id % 3 > 0)"),
    "sliding": (
        "SELECT id, {} FROM t WINDOW w AS "
        "(PARTITION BY g ORDER BY id ROWS BETWEEN 4 PRECEDING AND 1 FOLLOWING)",
        "{}({}) FILTER (id % 5 > 0) OVER w",
    ),
    "excluding": (
        "SELECT id, {} FROM t WINDOW w AS (ORDER BY n GROUPS 1 PRECEDING EXCLUDE TIES)",
        "{}({}) OVER w",
    ),
}


@pytest.fixture
def t(both):
    load(both, seed=1)
    return both


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", [*FAMILIES, "keyed_few"])
def test_aggregates(t, family, form):
    query, call = FORMS[form]
    calls = [call.format(*pair) for pair in FAMILIES.get(family, KEYED_FEW)]
    if (family, form) == ("mad", "excluding"):  # DuckDB's own mad is wrong beside EXCLUDE.
        for column in CONTINUOUS.split("|"):
            theirs = query.format(f"list_aggregate(list({column}) OVER w, 'mad')")
            ours = t.con.sql(query.format(f"mad({column}) OVER w"))
            assert_answer(ours, t.duck, theirs, names=False)
        return
    assert differences(t, query, calls) == []


@pytest.mark.parametrize("form", ["groups", "nothing", "sliding", "excluding"])
@pytest.mark.parametrize("family", ORDERED)
def test_aggregates_in_their_own_order(t, family, form):
    query, call = FORMS[form]
    calls = [call.format(name, f"{args} ORDER BY x DESC, id") for name, args in ORDERED[family]]
    assert differences(t, query, calls) == []


def test_other_calls(t):
    calls = [
        *(f"mode({column} ORDER BY id)" for column in ("i", "s", "d", "day", "iv", "l")),
        *(f"list(DISTINCT {column} ORDER BY {column} DESC)" for column in ("i", "s", "st")),
        "string_agg(DISTINCT i, '-' ORDER BY i)",
        "string_agg(s, NULL)",
        "percentile_disc([0.25, 0.5]) WITHIN GROUP (ORDER BY i DESC)",
        "percentile_cont(0.3) WITHIN GROUP (ORDER BY x DESC)",
        "mode() WITHIN GROUP (ORDER BY s DESC)",
        "geomean(n + 1)",
        "wavg(x, n)",
        "weighted_avg(d, n)",
        "approx_count_distinct(b)",
        "approx_top_k(id % 3 = 0 OR id > 3, 1)",
        *(
            f"{name}({args})"
            for name, args in each("approx_quantile", "i, 0.3|x, [0.1, 0.5]|day, 0.5")
        ),
        *(f"{name}({args})" for name, args in each("reservoir_quantile", "i, 0.3|x, [0.5], 99")),
        *(
            f"{name}(NULL)"
            for name in [
                "sum",
                "avg",
                "min",
                "median",
                "mode",
                "mad",
                "list",
                "entropy",
                "histogram",
            ]
        ),
    ]
    assert differences(t, FORMS["groups"][0], calls) == []


@pytest.mark.parametrize(
    "call",
    [
        "min(i, 0)",
        "arg_max(i, x, 1000000)",
        "histogram(i, [NULL])",
        "quantile(i, [-0.2, 0.3])",
        "quantile(i, x)",
        "approx_quantile(i, -0.5)",
        "quantile_cont(s, 0.5)",
        "mad(iv)",
        "list(DISTINCT i ORDER BY x)",
        *(f"{name}(odd)" for name in ("var_pop", "sem", "skewness", "kurtosis")),
        "corr(odd, x)",
        "regr_slope(x, odd)",
    ],
)
def test_mistakes(t, call):
    t.check_refused(f"SELECT {call} FROM t")
