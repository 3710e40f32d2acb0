"""PostgreSQL."""

from nunatak_sql.parse.foreign.rules import CALENDAR, COMMON, FRACTIONAL_SECOND, Rules, parts, same

_FORMAT = {
    "YYYY": "%Y",
    "MM": "%m",
    "DDD": "%j",
    "DD": "%d",
    "HH24": "%H",
    "HH12": "%I",
    "MI": "%M",
    "SS": "%S",
    "MS": "%g",
    "US": "%f",
    "FMMonth": "%B",
    "FMDay": "%A",
    "Dy": "%a",
    "AM": "%p",
    "Mon": "%b",
    '"T"': "T",
}
_TEMPLATES = {
    **COMMON,
    **same("""
        greatest/* least/* char_length/1:length strpos/2 left/2 right/2 repeat/2 translate/3 md5/1
        btrim/1:__trim btrim/2:trim split_part/3 starts_with/2 chr/1 ascii/1 log/1 log10/1 log/2
        trunc/1 random/0 bool_and/1 bool_or/1 every/1:bool_and array_agg/1 string_agg/2 mode/0
        percentile_cont/1 percentile_disc/1 regr_slope/2 regr_intercept/2 now/0 make_date/3 age/2
        to_timestamp/1 unnest/1 string_to_array/2:__pieces round/1:__round_even
    """),
    "//2": "({0} // __divisor({1}))",
    "^/2": "power({0}, {1})",
    "-/2": "({0} - {1})",
    "+/2": "({0} + {1})",
    "[]/2": "__element({0}, {1}, 1, false)",
    "as_integer/1": "__whole({0})",
    "as_text/1": "__postgres_text({0})",
    "div/2": "__whole_quotient({0}, __divisor({1}))",
    "concat/*": "__concat_ws('', {0})",
    "concat_ws/*": "__concat_ws({0})",
    "substring/2": "substring({0}, __or_first(__not_negative({1})))",
    "substring/3": "substring({0}, __or_first(__not_negative({1})), "
    "__not_negative({2} + least({1} - 1, 0)))",
    "rlike/2": "regexp_matches({0}, __posix({1}), 's')",
    "irlike/2": "regexp_matches({0}, __posix({1}), 'si')",
    "regexp_replace/3": "regexp_replace({0}, __posix({1}), {2}, 's')",
    "regexp_replace/4": "regexp_replace({0}, __posix({1}), {2}, __posix_flags({3}))",
    "array_length/2": "if({1} = 1, nullif(len({0}), 0), error('Only dimension 1 is supported.'))",
    "array_to_string/2": "coalesce(array_to_string({0}, {1}), if({0} IS NULL, NULL, left({1}, 0)))",
    "generate_series/2": "unnest(generate_series({0}, {1}))",
    "generate_series/3": "unnest(generate_series({0}, {1}, {2}))",
    "date/1": "CAST({0} AS DATE)",
    "date_trunc/2": "date_trunc(__unit({0}), __zoned({1}))",
    "to_char/2": "strftime({0}, {1})",
    "to_date/2": "CAST(strptime({0}, {1}) AS DATE)",
    "to_timestamp/2": "CAST(strptime({0}, {1}) AS TIMESTAMPTZ)",
}
_TEMPLATES |= {f"substr/{count}": _TEMPLATES[f"substring/{count}"] for count in (2, 3)}

RULES = Rules(
    "postgres",
    _TEMPLATES,
    parts={
        **CALENDAR,
        **parts("dow isodow doy isoyear epoch decade century"),
        "second": FRACTIONAL_SECOND,
    },
    label=lambda position, function, text: function or "?column?",
    fold=str.lower,
    types={"DECIMAL": "DECIMAL(38, 15)"},
    formats=dict.fromkeys(("to_char/2", "to_date/2", "to_timestamp/2"), _FORMAT),
    like_escapes=True,
)
