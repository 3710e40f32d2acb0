"""Values as text for people to read."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from nunatak.execution.expressions.fragments import Context, by_row, sql, text
from nunatak.execution.expressions.implementations import Implementation, rowwise
from nunatak.execution.expressions.templates import (
    Field,
    Template,
    fill,
    parse_format,
    parse_printf,
)
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.plan.expressions import Call, Expr, Literal

_EIGHTHS = ("", *"▏▎▍▌▋▊▉")
_SIZE = re.compile(r"\s*([-\d.eE]+)\s*(\S*)", re.ASCII)
_UNITS = {"b": 1, "byte": 1, "bytes": 1} | {
    name: factor
    for power, prefix in enumerate(("kilo", "mega", "giga", "tera"), 1)
    for name, factor in (
        *(
            (n, 1000**power)
            for n in (prefix[0], f"{prefix[0]}b", f"{prefix}byte", f"{prefix}bytes")
        ),
        (f"{prefix[0]}ib", 1024**power),
    )
}


def _template(parse: Callable[[str], Template], _: Context, call: Call) -> Expr:
    template, *args = call.args
    if isinstance(template, Literal) and template.value:
        with suppress(DataError):  # it fails only if a row gets there
            if joined := _joined(parse(template.value), args):
                return joined
    bits = [128 if arg.type == types.HUGEINT else 64 for arg in args]

    def run(source: str, *values: Any) -> str:
        return fill(parse(source), values, bits)

    return by_row(call.function, run, call.type, *call.args)


def _joined(template: Template, args: list[Expr]) -> Expr | None:
    """The template as a concatenation, if it only places each of its texts and integers."""
    fields = [part for part in template if isinstance(part, Field)]
    if not 0 < len(args) <= 50 or sorted(f.index for f in fields) != list(range(len(args))):
        return None
    for field in fields:
        type = args[field.index].type
        letter = "s" if type == types.VARCHAR else "d"
        plain = (Field(field.index), Field(field.index, letter, align=">", bits=0))
        if field not in plain or type not in (types.VARCHAR, types.INTEGER, types.BIGINT):
            return None
    parts = [
        text(p) if isinstance(p, str) else cast(args[p.index], types.VARCHAR) for p in template
    ]
    return sql(f"({' || '.join(f'{{{i}}}' for i in range(len(parts)))})", types.VARCHAR, *parts)


def _bar(value: float, low: float, high: float, width: float = 80) -> str:
    if not 1 <= width <= 1000:
        raise DataError(f"The width of a bar must be between 1 and 1000, not {width}.")
    if math.isnan(value) or math.isnan(low) or math.isnan(high) or value <= low:
        length = 0.0
    else:
        length = width if value >= high else width * (value - low) / (high - low)
    if not math.isfinite(length):
        raise DataError("The length of a bar must be finite.")
    whole, eighths = divmod(int(length * 8), 8)
    return ("█" * whole + _EIGHTHS[eighths]).ljust(int(width))


def _format_size(base: int, units: str, size: int) -> str:
    sign, size = "-" if size < 0 else "", abs(size)
    if size < base:
        return f"{sign}{size} byte{'' if size == 1 else 's'}"
    power = max(power for power in range(1, 6) if size >= base**power)
    whole, rest = divmod(size // base ** (power - 1), base)
    return f"{sign}{whole}.{rest * 10 // base} {units.split()[power - 1]}"


def _parse_size(size: str) -> int:
    if match := _SIZE.match(size):
        with suppress(ValueError, KeyError):
            if 0 <= (count := float(match[1]) * _UNITS[match[2].lower()]) < 2**64:
                return int(count)
    raise DataError(f"'{size[:80]}' is not a size such as '1.5 GB' or '16 KiB'.")


SCALARS: dict[str, Implementation] = {
    "format": partial(_template, parse_format),
    "printf": partial(_template, parse_printf),
    "bar": rowwise(_bar),
    "format_bytes": rowwise(partial(_format_size, 1024, "KiB MiB GiB TiB PiB")),
    "formatreadabledecimalsize": rowwise(partial(_format_size, 1000, "kB MB GB TB PB")),
    "parse_formatted_bytes": rowwise(_parse_size),
}
