"""Spark 4, whose ANSI mode is on by default."""

from nunatak_sql.parse.foreign.rules import (
    CALENDAR,
    COMMON,
    DATE_FUNCTIONS,
    FRACTIONAL_SECOND,
    Rules,
    same,
)

_DATE = "CAST({0} AS DATE)"
_TIMESTAMP = "CAST({0} AS TIMESTAMPTZ)"
_FORMAT = {
    "yyyy": "%Y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "hh": "%I",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%g",
    "EEEE": "%A",
    "EEE": "%a",
    "a": "%p",
    "'T'": "T",
}
_TEMPLATES = {
    **COMMON,
    **{key: text.replace("{0}", "__dated({0})") for key, text in DATE_FUNCTIONS.items()},
    **same("""
        nvl/2:coalesce ifnull/2:coalesce if/3 greatest/* least/* concat/*:__concat lcase/1:lower
        ucase/1:upper char_length/1:length len/1:length instr/2:strpos translate/3 md5/1 repeat/2
        startswith/2:starts_with endswith/2:ends_with contains/2 levenshtein/2 log10/1 log2/1
        log/1:ln log/2 isnan/1 rand/0:random mean/1:avg bool_and/1 bool_or/1 every/1:bool_and
        approx_count_distinct/1 now/0 array/*:list_value size/1:__size cardinality/1:__size
        array_max/1:list_max array_min/1:list_min map_keys/1 map_values/1 explode/1:unnest
        rlike/2:regexp_matches regexp_like/2:regexp_matches make_date/3 unix_micros/1:epoch_us
        transform/2:list_transform filter/2:list_filter
    """),
    "//2": "({0} / __divisor({1}))",
    "div/2": "__whole_quotient({0}, __divisor({1}))",
    "[]/2": "__element({0}, {1}, 0, true)",
    "as_integer/1": "__whole(__truncated({0}))",
    "element_at/2": "__element({0}, {1}, -1, true)",
    "try_divide/2": "({0} / nullif({1}, 0))",
    "pmod/2": "if({0} % __divisor({1}) < 0, ({0} % {1} + {1}) % {1}, {0} % {1})",
    "nvl2/3": "(CASE WHEN {0} IS NOT NULL THEN {1} ELSE {2} END)",
    "isnull/1": "({0} IS NULL)",
    "isnotnull/1": "({0} IS NOT NULL)",
    "trim/2": "trim({1}, {0})",
    "ltrim/2": "ltrim({1}, {0})",
    "rtrim/2": "rtrim({1}, {0})",
    "concat_ws/*": "__concat_ws({0})",
    "substring/2": "substring({0}, __or_first({1}))",
    "substring/3": "substring({0}, __or_first({1}), __not_negative({2}))",
    "left/2": "left({0}, __not_negative({1}))",
    "right/2": "right({0}, __not_negative({1}))",
    "locate/2": "strpos({1}, {0})",
    "split/2": "string_split_regex({0}, {1})",
    "regexp_extract/2": "regexp_extract({0}, {1}, 1)",
    "regexp_extract/3": "regexp_extract({0}, {1}, {2})",
    "regexp_replace/3": "regexp_replace({0}, {1}, __dollar_groups({2}), 'g')",
    "array_contains/2": "__holds({0}, {1})",
    "sort_array/1": "list_sort({0}, 'ASC', 'NULLS FIRST')",
    "count_if/1": "count(nullif({0}, false))",
    "median/1": "median(CAST({0} AS DOUBLE))",
    "percentile/2": "quantile_cont(CAST({0} AS DOUBLE), {1})",
    "max_by/2": "arg_max_null({0}, {1})",
    "min_by/2": "arg_min_null({0}, {1})",
    "first/1": "first({0})",
    "last/1": "last({0})",
    "collect_list/1": "coalesce(list({0}) FILTER ({0} IS NOT NULL), [])",
    "collect_set/1": "coalesce(list(DISTINCT {0}) FILTER ({0} IS NOT NULL), [])",
    "date/1": _DATE,
    "to_date/1": _DATE,
    "to_date/2": "CAST(strptime({0}, {1}) AS DATE)",
    "to_timestamp/1": _TIMESTAMP,
    "to_timestamp/2": "CAST(strptime({0}, {1}) AS TIMESTAMPTZ)",
    "date_format/2": f"strftime({_TIMESTAMP}, {{1}})",
    "date_add/2": f"({_DATE} + CAST({{1}} AS INTEGER))",
    "date_sub/2": f"({_DATE} - CAST({{1}} AS INTEGER))",
    "datediff/2": f"({_DATE} - CAST({{1}} AS DATE))",
    "add_months/2": f"CAST({_DATE} + to_months({{1}}) AS DATE)",
    "last_day/1": f"last_day({_DATE})",
    "dayofmonth/1": f"day({_DATE})",
    "dayofweek/1": f"(dayofweek({_DATE}) + 1)",
    "weekday/1": f"(isodow({_DATE}) - 1)",
    "dayofyear/1": f"dayofyear({_DATE})",
    "weekofyear/1": f"weekofyear({_DATE})",
    "date_trunc/2": "date_trunc(__unit({0}), CAST({1} AS TIMESTAMPTZ))",
    "trunc/2": f"CAST(date_trunc(__unit({{1}}), {_DATE}) AS DATE)",
}
_TEMPLATES |= {f"substr/{count}": _TEMPLATES[f"substring/{count}"] for count in (2, 3)}
_TEMPLATES["array_agg/1"] = _TEMPLATES["collect_list/1"]

RULES = Rules(
    "spark",
    _TEMPLATES,
    parts={
        **CALENDAR,
        **dict.fromkeys(("dow", "dayofweek"), _TEMPLATES["dayofweek/1"]),
        "doy": "dayofyear({0})",
        "second": FRACTIONAL_SECOND,
    },
    label=lambda position, function, text: text,
    types={"DECIMAL": "DECIMAL(10, 0)"},
    formats=dict.fromkeys(("to_date/2", "to_timestamp/2", "date_format/2"), _FORMAT),
    escapes={"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
    | {"%": r"\%", "_": r"\_"},
    like_escapes=True,
)
