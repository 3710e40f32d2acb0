"""What a dialect means by its functions and operators, as templates of DuckDB's SQL.

A template's key is a name and its number of arguments. Only what is listed is translated. Functions
whose names start with `__` depend on the types of their arguments, so the binder writes them out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Rules:
    name: str
    templates: Mapping[str, str]  # "name/2"; "name/*" takes any number, all of them as {0}
    parts: Mapping[str, str]  # of EXTRACT
    label: Callable[[int, str | None, str], str]  # a column's name, from position, call and text
    fold: Callable[[str], str] = str  # of a name without quotes
    types: Mapping[str, str] = field(default_factory=dict)  # those that differ, without sizes
    formats: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by "name/2"
    escapes: Mapping[str, str] | None = None  # in strings; None if a backslash is just that
    like_escapes: bool = False  # whether a backslash escapes in LIKE


def same(signatures: str) -> dict[str, str]:
    """Templates for functions that mean what DuckDB's do, or those named after a colon.

    >>> same("abs/1 nvl/2:coalesce")
    {'abs/1': 'abs({0})', 'nvl/2': 'coalesce({0}, {1})'}
    """
    templates = {}
    for signature in signatures.split():
        key, _, target = signature.partition(":")
        name, count = key.split("/")
        places = ", ".join(f"{{{i}}}" for i in range(1 if count == "*" else int(count)))
        templates[key] = f"{target or name}({places})"
    return templates


def parts(names: str) -> dict[str, str]:
    return {name: f"date_part('{name}', {{0}})" for name in names.split()}


COMMON = {
    **same("""
        count/1 sum/1 avg/1 min/1 max/1 stddev/1 stddev_samp/1 stddev_pop/1 variance/1 var_samp/1
        var_pop/1 covar_pop/2 covar_samp/2 corr/2 grouping/*
        row_number/0 rank/0 dense_rank/0 percent_rank/0 cume_dist/0 ntile/1 first_value/1
        last_value/1 nth_value/2 lag/1 lag/2 lag/3 lead/1 lead/2 lead/3
        coalesce/* nullif/2 abs/1 sign/1 floor/1:__floor ceil/1:__ceil ceiling/1:__ceil round/1
        round/2 sqrt/1 cbrt/1 exp/1 ln/1 power/2 pow/2 pi/0 sin/1 cos/1 tan/1 asin/1 acos/1 atan/1
        atan2/2 degrees/1 radians/1 lower/1 upper/1 length/1 replace/3 lpad/3 rpad/3 concat_ws/*
        reverse/1:__reverse trim/1:__trim ltrim/1:__ltrim rtrim/1:__rtrim trim/2 ltrim/2 rtrim/2
    """),
    "%/2": "({0} % __divisor({1}))",
    "mod/2": "({0} % __divisor({1}))",
    "+/2": "__plus({0}, {1})",
    "-/2": "__minus({0}, {1})",
    "position/2": "strpos({1}, {0})",
    "as_integer/1": "__whole(__rounded({0}))",
    "as_text/1": "__text({0})",
}
DATE_FUNCTIONS = same("year/1 quarter/1 month/1 day/1 hour/1 minute/1 second/1")
CALENDAR = parts("year quarter month week day hour minute")
FRACTIONAL_SECOND = "(date_part('microsecond', {0}) * 0.000001)"
