"""Snowflake, with its default session parameters."""

from nunatak_sql.parse.foreign.rules import CALENDAR, COMMON, DATE_FUNCTIONS, Rules, parts, same

_FORMAT = {
    "YYYY": "%Y",
    "MMMM": "%B",
    "MON": "%b",
    "MM": "%m",
    "DD": "%d",
    "DY": "%a",
    "HH24": "%H",
    "HH12": "%I",
    "MI": "%M",
    "SS": "%S",
    "FF3": "%g",
    "FF6": "%f",
    "AM": "%p",
    '"T"': "T",
}
_TEMPLATES = {
    **COMMON,
    **DATE_FUNCTIONS,
    **same("""
        iff/3:if nvl/2:coalesce ifnull/2:coalesce greatest/*:__greatest least/*:__least log/2
        concat/*:__concat len/1:length startswith/2:starts_with endswith/2:ends_with contains/2
        translate/3 repeat/2 md5/1 chr/1 ascii/1 editdistance/2:levenshtein any_value/1 median/1
        booland_agg/1:bool_and boolor_agg/1:bool_or approx_count_distinct/1 percentile_cont/1
        percentile_disc/1 max_by/2:arg_max_null min_by/2:arg_min_null rlike/2:regexp_full_match
        regexp_like/2:regexp_full_match array_construct/*:list_value array_size/1:__size last_day/1
        dayofweek/1 dayofweekiso/1:isodow dayofmonth/1:day dayofyear/1 weekofyear/1 week/1
        to_varchar/1:__text to_char/1:__text
    """),
    "//2": "__snowflake_quotient({0}, __divisor({1}))",
    "-/2": "__snowflake_minus({0}, {1})",
    "[]/2": "__element({0}, {1}, 0, false)",
    "div0/2": "if({1} = 0, 0 * {0}, __snowflake_quotient({0}, nullif({1}, 0)))",
    "nvl2/3": "(CASE WHEN {0} IS NOT NULL THEN {1} ELSE {2} END)",
    "zeroifnull/1": "coalesce({0}, 0)",
    "nullifzero/1": "nullif({0}, 0)",
    "equal_null/2": "({0} IS NOT DISTINCT FROM {1})",
    "count_if/1": "count(nullif({0}, false))",
    "as_integer/1": "__rounded({0})",
    "concat_ws/*": "__strict_concat_ws({0})",
    "substring/2": "substring({0}, __or_first({1}))",
    "substring/3": "substring({0}, __or_first({1}), __not_negative({2}))",
    "left/2": "left({0}, __not_negative({1}))",
    "right/2": "right({0}, __not_negative({1}))",
    "replace/2": "replace({0}, {1}, '')",
    "charindex/2": "strpos({1}, {0})",
    "split_part/3": "split_part({0}, {1}, __or_first({2}))",
    "regexp_substr/2": "if(regexp_matches({0}, {1}), regexp_extract({0}, {1}), NULL)",
    "regexp_replace/2": "regexp_replace({0}, {1}, '', 'g')",
    "regexp_replace/3": "regexp_replace({0}, {1}, {2}, 'g')",
    "listagg/1": "coalesce(string_agg({0}, ''{order}), '')",
    "listagg/2": "coalesce(string_agg({0}, {1}{order}), '')",
    "date/1": "CAST({0} AS DATE)",
    "to_date/1": "CAST({0} AS DATE)",
    "to_date/2": "CAST(strptime({0}, {1}) AS DATE)",
    "to_timestamp/1": "CAST({0} AS TIMESTAMP)",
    "to_timestamp/2": "strptime({0}, {1})",
    "to_char/2": "strftime({0}, {1})",
    "to_varchar/2": "strftime({0}, {1})",
    "dayname/1": "strftime({0}, '%a')",
    "monthname/1": "strftime({0}, '%b')",
    "date_trunc/2": "__like({1}, date_trunc(__unit({0}), {1}))",
    "dateadd/3": "__plus(__dated({2}), __span({0}, {1}))",
    "datediff/3": "date_diff(__unit({0}), date_trunc(__unit({0}), __dated({1})), "
    "date_trunc(__unit({0}), __dated({2})))",
}
_TEMPLATES |= {f"substr/{count}": _TEMPLATES[f"substring/{count}"] for count in (2, 3)}

RULES = Rules(
    "snowflake",
    _TEMPLATES,
    parts={**CALENDAR, **parts("second dow dayofweek doy dayofyear")},
    label=lambda position, function, text: text.upper(),
    fold=str.upper,
    types={
        **dict.fromkeys(("TINYINT", "SMALLINT", "INT"), "BIGINT"),
        "DECIMAL": "DECIMAL(38, 0)",
        "FLOAT": "DOUBLE",
    },
    formats=dict.fromkeys(("to_char/2", "to_varchar/2", "to_date/2", "to_timestamp/2"), _FORMAT),
    escapes={"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"},
)
