"""The pieces of other dialects' meaning that depend on types. Their names start with `__`."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

from nunatak_sql import types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call
from nunatak_sql.plan.expressions import Call, Cast, Expr, Literal, any_of
from nunatak_sql.types import BIGINT, DATE, INTERVAL, NULL, VARCHAR, Kind

_UNKNOWN = Literal(None, types.BOOLEAN)
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond")
_SHORT_UNITS = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}


def _number(value: int) -> Literal:
    return Literal(value, types.INTEGER, untyped=True)


def _string(value: str) -> Literal:
    return Literal(value, VARCHAR, untyped=True)


def _constant(expr: Expr, what: str) -> str:
    if not isinstance(expr, Literal) or not isinstance(expr.value, str):
        raise NotSupportedError(f"{what} that is not a constant string is not supported.")
    return expr.value


def _unless(fault: Expr, message: str, value: Expr) -> Expr:
    failure = Call("error", (Literal(message, VARCHAR),), value.type, volatile=True)
    return call("case", fault, failure, value)


def _null_if_any(args: Sequence[Expr], value: Expr) -> Expr:
    return call("case", any_of(call("is_null", arg) for arg in args), Literal(None, NULL), value)


def _divisor(value: Expr) -> Expr:
    if isinstance(value, Literal) and value.value != 0:
        return value
    return _unless(call("=", value, _number(0)), "Division by zero.", value)


def _at_scale(dividend: Expr, divisor: Expr, scale: int) -> Expr:
    quotient = call("/", dividend, divisor)
    if any(not (e.type.is_integer or e.type.kind is Kind.DECIMAL) for e in (dividend, divisor)):
        return quotient
    return cast(quotient, types.decimal(38, scale))


def _trino_quotient(dividend: Expr, divisor: Expr) -> Expr:
    if dividend.type.is_floating or divisor.type.is_floating:
        return call("/", dividend, divisor)
    if dividend.type.is_integer and divisor.type.is_integer:
        return call("//", dividend, _divisor(divisor))
    return _at_scale(dividend, _divisor(divisor), max(dividend.type.scale, divisor.type.scale))


def _snowflake_quotient(dividend: Expr, divisor: Expr) -> Expr:
    scale = dividend.type.scale
    return _at_scale(dividend, divisor, max(scale, min(scale + 6, 12)))


def _whole_quotient(dividend: Expr, divisor: Expr) -> Expr:
    if not (dividend.type.is_integer and divisor.type.is_integer):
        raise NotSupportedError("DIV of numbers that are not integers is not supported.")
    return call("//", dividend, divisor)


def _whole(value: Expr) -> Expr:
    """DuckDB casts '2.7' to an integer. Here such text is spoilt, so that the cast fails."""
    if value.type != VARCHAR:
        return value
    is_whole = call("regexp_full_match", value, _string(r"\s*[+-]?\d+\s*"))
    return call("case", is_whole, value, call("||", value, _string(" (not a whole number)")))


def _text(value: Expr, *more: Kind) -> Expr:
    """The value as text, if every dialect prints its type as DuckDB does."""
    agreed = (Kind.NULL, Kind.VARCHAR, Kind.BOOLEAN, Kind.DECIMAL, Kind.DATE, Kind.UUID, *more)
    if not value.type.is_integer and value.type.kind not in agreed:
        raise NotSupportedError(
            f"Turning {value.type} into text is not supported in this dialect, "
            "which prints it in its own way."
        )
    return cast(value, VARCHAR)


def _concat(*args: Expr) -> Expr:
    if any(arg.type.is_list for arg in args):
        return reduce(partial(call, "||"), args)
    return reduce(partial(call, "||"), map(_text, args))


def _concat_ws(*args: Expr) -> Expr:
    if any(arg.type == types.BOOLEAN for arg in args):
        raise NotSupportedError("Joining a BOOLEAN to text is not supported. Cast it first.")
    return call("concat_ws", *map(_text, args))


def _element(values: Expr, index: Expr, first: Literal, is_strict: Literal) -> Expr:
    """`first` is the first element's index; -1 means 1, with negative ones counting back."""
    if values.type.kind is Kind.MAP:
        found = call("subscript", values, index)
        if not is_strict.value or first.value != 1:
            return found
        return _unless(call("not", call("map_contains", values, index)), "No such key.", found)
    if not values.type.is_list:
        raise NotSupportedError(f"A subscript of {values.type} is not supported in this dialect.")
    position = call("+", cast(index, BIGINT), _number(int(first.value == 0)))
    distance = call("abs", position) if first.value < 0 else position
    found = call("subscript", values, position)
    if is_strict.value:
        is_inside = call("between", distance, _number(1), call("len", values))
        is_outside = call("and", call("not", is_inside), call("is_not_null", values))
        return _unless(is_outside, "The index is outside the array.", found)
    return call("case", call(">", distance, _number(0)), found, Literal(None, NULL))


def _holds(values: Expr, value: Expr) -> Expr:
    has_null = call("<", call("list_count", values), call("len", values))
    return call("or", call("list_contains", values, value), call("and", has_null, _UNKNOWN))


def _size(values: Expr) -> Expr:
    return call("cardinality" if values.type.kind is Kind.MAP else "len", values)


def _reverse(value: Expr) -> Expr:
    return call("list_reverse" if value.type.is_list else "reverse", value)


def _pieces(text: Expr, separator: Expr) -> Expr:
    if not _constant(separator, "A separator"):
        raise NotSupportedError("An empty separator is not supported.")
    nothing = Literal((), types.list_of(VARCHAR))
    pieces = call("string_split", text, separator)
    return call("case", call("=", text, _string("")), nothing, pieces)


def _integer(value: Expr) -> Expr:
    if not value.type.is_integer and value.type != NULL:
        raise NotSupportedError(f"A position or length of type {value.type} is not supported.")
    return value


def _not_negative(value: Expr) -> Expr:
    return call("case", call("<", _integer(value), _number(0)), _number(0), value)


def _or_first(value: Expr) -> Expr:
    return call("case", call("=", _integer(value), _number(0)), _number(1), value)


def _dollar_groups(replacement: Expr) -> Expr:
    """Java's `$1` and `\\$` as RE2's `\\1` and `$`."""

    def converted(match: re.Match[str]) -> str:
        if match[1] and len(match[1]) == 1:
            return "\\" + match[1]
        if match[2] is None:
            raise NotSupportedError(f'"{match[0]}" in a replacement is not supported.')
        return match[2].replace("\\", "\\\\")

    return _string(re.sub(r"\$(\d*)|\\(.?)", converted, _constant(replacement, "A replacement")))


def _posix(pattern: Expr) -> Expr:
    text = _constant(pattern, "A regular expression")
    if re.search(r"\\[bB]", text):
        raise NotSupportedError(r"\b and \B are not supported in PostgreSQL's patterns.")
    return pattern


def _posix_flags(flags: Expr) -> Expr:
    if set(text := _constant(flags, "A flag")) - set("gi"):
        raise NotSupportedError(f"The flags '{text}' are not supported; g and i are.")
    return _string(text + "s")


def _unit(name: Expr) -> Literal:
    unit = _constant(name, "A unit of time").lower().removesuffix("s")
    unit = _SHORT_UNITS.get(unit, unit)
    if unit not in _UNITS:
        raise NotSupportedError(f'The unit of time "{unit}" is not supported.')
    return _string(unit)


def _span(unit: Expr, count: Expr) -> Expr:
    return call("*", cast(_string(f"1 {_unit(unit).value}"), INTERVAL), _integer(count))


def _is_whole_days(span: Expr) -> bool:
    if isinstance(span, Cast) and isinstance(span.arg, Literal):
        return not re.search("hour|min|sec|:|[.]", str(span.arg.value).lower())
    if isinstance(span, Call) and span.function == "*":
        return _is_whole_days(next(arg for arg in span.args if arg.type == INTERVAL))
    if isinstance(span, Literal) and span.value is not None:
        return not span.value.microseconds
    raise NotSupportedError("Adding an interval that is not a constant to a DATE is not supported.")


def _shifted(operator: str, left: Expr, right: Expr) -> Expr:
    """A date that moves by whole days is still a date."""
    result = call(operator, left, right)
    if {left.type, right.type} != {DATE, INTERVAL}:
        return result
    return cast(result, DATE) if _is_whole_days(right if left.type == DATE else left) else result


def _minus(left: Expr, right: Expr) -> Expr:
    difference = _shifted("-", left, right)
    is_days = left.type == right.type == DATE
    return call("to_days", cast(difference, types.INTEGER)) if is_days else difference


def _dated(value: Expr) -> Expr:
    return cast(value, types.TIMESTAMP) if value.type == VARCHAR else value


def _rounding(function: str, value: Expr) -> Expr:
    return value if value.type.is_integer else call(function, value)


def _round_even(value: Expr) -> Expr:
    return call("round_even", value, _number(0)) if value.type.is_floating else call("round", value)


def bind_translation(name: str, args: Sequence[Expr]) -> Expr | None:
    function = _TRANSLATIONS.get(name)
    if function is None:
        return None
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        args = ()
    if not args:
        raise BindError("A function has the wrong number of arguments.")
    return function(*args)


_TRANSLATIONS: dict[str, Callable[..., Expr]] = {
    **{
        f"_{function.__name__}": function
        for function in (
            *(_divisor, _trino_quotient, _snowflake_quotient, _whole_quotient, _whole, _round_even),
            *(_concat, _concat_ws, _reverse, _pieces, _not_negative, _or_first, _dollar_groups),
            *(_posix, _posix_flags, _element, _holds, _size, _unit, _span, _minus, _dated),
        )
    },
    **{f"__{n}": partial(_rounding, n) for n in ("floor", "ceil")},
    **{f"__{n}": lambda text, n=n: call(n, text, _string(" ")) for n in ("trim", "ltrim", "rtrim")},
    **{f"__{n}": lambda *a, n=n: _null_if_any(a, call(n, *a)) for n in ("greatest", "least")},
    "__text": _text,
    "__postgres_text": lambda value: _text(value, Kind.TIMESTAMP, Kind.TIME),
    "__strict_concat_ws": lambda *args: _null_if_any(args, _concat_ws(*args)),
    "__rounded": lambda value: call("round", value) if value.type.is_floating else value,
    "__truncated": lambda value: _rounding("trunc", value) if value.type.is_numeric else value,
    "__plus": partial(_shifted, "+"),
    "__snowflake_minus": partial(_shifted, "-"),
    "__like": lambda model, value: cast(value, model.type),
    "__zoned": lambda value: cast(value, types.TIMESTAMPTZ) if value.type == DATE else value,
}
