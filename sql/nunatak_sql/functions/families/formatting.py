"""Values as text for people to read."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.functions.coercion import cast, coerce
from nunatak_sql.functions.signature import Args, scalar
from nunatak_sql.plan.expressions import Call, Expr
from nunatak_sql.types import Kind


def _printable(arg: Expr) -> Expr:
    if arg.type.is_integer or arg.type.kind is Kind.BOOLEAN:
        return arg
    return cast(arg, types.DOUBLE if arg.type.is_numeric else types.VARCHAR)


def _bind_template(name: str, args: Args) -> Expr:
    template = coerce(args[0], types.VARCHAR, f'the template of "{name}"')
    return Call(name, (template, *map(_printable, args[1:])), types.VARCHAR)


FUNCTIONS = (
    *(
        scalar(name, description, "VARCHAR, ANY... -> VARCHAR", bind=partial(_bind_template, name))
        for name, description in (
            ("format", "Fills a template such as `'{} costs {:,.2f}'`."),
            ("printf", "Fills a template such as `'%s costs %.2f'`."),
        )
    ),
    scalar(
        "bar",
        "A bar for a value between a minimum and a maximum, by default 80 wide.",
        "DOUBLE, DOUBLE, DOUBLE, DOUBLE? -> VARCHAR",
    ),
    scalar(
        "format_bytes",
        "A size in KiB, MiB and so on.",
        "BIGINT -> VARCHAR",
        aliases="formatreadablesize pg_size_pretty",
    ),
    scalar("formatreadabledecimalsize", "A size in kB, MB and so on.", "BIGINT -> VARCHAR"),
    scalar("parse_formatted_bytes", "The bytes in a size such as '1.5 GiB'.", "VARCHAR -> UBIGINT"),
)
