"""The actions of ALTER TABLE that make and drop branches and tags."""

from collections.abc import Callable
from functools import partial

from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.plan.alter_statements import Action, DropRef, PutRef

_UNIT_MS = {
    unit + ending: milliseconds
    for unit, milliseconds in {"DAY": 86_400_000, "HOUR": 3_600_000, "MINUTE": 60_000}.items()
    for ending in ("S", "")
}
_SNAPSHOT_RETENTION = "WITH SNAPSHOT RETENTION"
_MAX_AMOUNT = 2**31 - 1


def _put(verb: str, kind: str, reader: StatementReader) -> Action:
    if_not_exists = verb == "CREATE" and bool(reader.accept("IF NOT EXISTS"))
    name = reader.identifier()
    version = None
    if reader.accept("AS OF VERSION"):
        version = reader.expression("RETAIN", "WITH")
    retention = {}
    if reader.accept("RETAIN"):
        retention["max-ref-age-ms"] = _duration(reader)
    if kind == "branch" and reader.accept(_SNAPSHOT_RETENTION):
        has_count = reader.word(1) in ("SNAPSHOTS", "SNAPSHOT")
        if has_count:
            retention["min-snapshots-to-keep"] = _amount(reader)
            reader.position += 1
        if not has_count or not reader.done:
            retention["max-snapshot-age-ms"] = _duration(reader)
    create, replace = "CREATE" in verb, "REPLACE" in verb
    return PutRef(kind, name, create, replace, if_not_exists, version, tuple(retention.items()))


def _duration(reader: StatementReader) -> int:
    amount = _amount(reader)
    if (unit := reader.accept(*_UNIT_MS)) is None:
        raise reader.expected("DAYS, HOURS or MINUTES")
    return amount * _UNIT_MS[unit]


def _amount(reader: StatementReader) -> int:
    return reader.whole_number(_MAX_AMOUNT)


def _drop(kind: str, reader: StatementReader) -> Action:
    if_exists = bool(reader.accept("IF EXISTS"))
    return DropRef(kind, reader.identifier(), if_exists)


ACTIONS: dict[str, Callable[[StatementReader], Action]] = {
    **{
        f"{verb} {kind.upper()}": partial(_put, verb, kind)
        for verb in ("CREATE", "CREATE OR REPLACE", "REPLACE")
        for kind in ("branch", "tag")
    },
    "DROP BRANCH": partial(_drop, "branch"),
    "DROP TAG": partial(_drop, "tag"),
}
