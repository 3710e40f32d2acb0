"""Trino."""

from nunatak_sql.parse.foreign.rules import CALENDAR, COMMON, DATE_FUNCTIONS, Rules, parts, same

_FORMAT = {
    **{f"%{letter}": f"%{letter}" for letter in "YmdHIjpabf%"},
    "%i": "%M",
    "%s": "%S",
    "%S": "%S",
    "%M": "%B",
    "%W": "%A",
    "%h": "%I",
    "%T": "%H:%M:%S",
    "T": "T",
}
_TEMPLATES = {
    **COMMON,
    **DATE_FUNCTIONS,
    **same("""
        if/3 try/1 greatest/*:__greatest least/*:__least concat/*:__concat strpos/2 starts_with/2
        translate/3 chr/1 log10/1 log2/1 log/2 is_nan/1:isnan rand/0:random random/0 bool_and/1
        bool_or/1 every/1:bool_and array_agg/1 any_value/1 arbitrary/1:any_value now/0 week/1
        approx_distinct/1:approx_count_distinct max_by/2:arg_max_null min_by/2:arg_min_null
        cardinality/1:__size contains/2:__holds map/2 map_keys/1 map_values/1 split/2:string_split
        transform/2:list_transform filter/2:list_filter regexp_like/2:regexp_matches
        regexp_split/2:string_split_regex regexp_extract_all/2 regexp_extract_all/3 truncate/1:trunc
        day_of_week/1:isodow dow/1:isodow day_of_year/1:dayofyear doy/1:dayofyear day_of_month/1:day
        last_day_of_month/1:last_day levenshtein_distance/2:levenshtein
    """),
    "//2": "__trino_quotient({0}, {1})",
    "[]/2": "__element({0}, {1}, 1, true)",
    "element_at/2": "__element({0}, {1}, -1, false)",
    "if/2": "(CASE WHEN {0} THEN {1} END)",
    "count_if/1": "count(nullif({0}, false))",
    "concat_ws/*": "__concat_ws({0})",
    **{f"{name}/1": f"{name}({{0}}, e' \\t\\n\\r\\f')" for name in ("trim", "ltrim", "rtrim")},
    "replace/2": "replace({0}, {1}, '')",
    "substring/2": "if({1} = 0 OR -{1} > length({0}), left({0}, 0), substring({0}, {1}))",
    "substring/3": "substring({0}, {1}, if({1} = 0 OR -{1} > length({0}), 0 * {2}, "
    "__not_negative({2})))",
    "split_part/3": "__element(string_split({0}, {1}), {2}, 1, false)",
    "regexp_extract/2": "if(regexp_matches({0}, {1}), regexp_extract({0}, {1}), NULL)",
    "regexp_extract/3": "regexp_extract_all({0}, {1}, {2})[1]",
    "regexp_replace/2": "regexp_replace({0}, {1}, '', 'g')",
    "regexp_replace/3": "regexp_replace({0}, {1}, __dollar_groups({2}), 'g')",
    "array_sort/1": "list_sort({0})",
    "array_join/2": "coalesce(array_to_string({0}, {1}), if({0} IS NULL, NULL, left({1}, 0)))",
    "sequence/2": "generate_series({0}, {1}, if({0} <= {1}, 1, -1))",
    "date/1": "CAST({0} AS DATE)",
    "date_trunc/2": "__like({1}, date_trunc(__unit({0}), {1}))",
    "date_add/3": "__plus({2}, __span({0}, {1}))",
    "date_diff/3": "date_sub(__unit({0}), {1}, {2})",
    "date_format/2": "strftime({0}, {1})",
    "date_parse/2": "strptime({0}, {1})",
}
_TEMPLATES |= {f"substr/{count}": _TEMPLATES[f"substring/{count}"] for count in (2, 3)}

RULES = Rules(
    "trino",
    _TEMPLATES,
    parts={
        **CALENDAR,
        **parts("second doy"),
        **dict.fromkeys(("dow", "day_of_week"), "isodow({0})"),
    },
    label=lambda position, function, text: f"_col{position}",
    types={"DECIMAL": "DECIMAL(38, 0)"},
    formats=dict.fromkeys(("date_format/2", "date_parse/2"), _FORMAT),
)
