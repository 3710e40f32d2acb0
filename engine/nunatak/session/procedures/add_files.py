"""Add existing Parquet, ORC or Avro files to a table, without copying them."""

from collections.abc import Mapping

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import OPTIONS, TABLE, Parameter, Procedure, load_table
from nunatak.session.targets import as_location
from nunatak.session.upkeep.arguments import at_least_one
from nunatak.write.upkeep.adoption import FORMATS, Source, add_files
from nunatak_sql.errors import NotSupportedError, ParseError
from nunatak_sql.parse.statements import parse_name
from nunatak_sql.types import BIGINT, BOOLEAN, VARCHAR

_COLUMNS = {"added_files_count": BIGINT, "changed_partition_count": BIGINT}


def _run(
    context: StatementContext,
    table: str,
    source_table: str,
    partition_filter: Mapping[str, str] | None,
    check_duplicate_files: bool | None,  # either way, a duplicate is refused
    parallelism: int | None,
) -> Outcome:
    at_least_one(parallelism=parallelism)
    format, location = _format_and_location(source_table)
    name = load_table(context, table).name
    context.check_external(location, "add_files")
    source = Source(format, location, partition_filter or {})
    threads = min(parallelism or context.settings.threads, context.settings.threads)
    with context.transaction.editing(name) as edit:
        added = add_files(edit, source, threads, context.meter)
    return listing(_COLUMNS, [(len(added), len({repr(entry["partition"]) for entry in added}))])


def _format_and_location(text: str) -> tuple[str, str]:
    try:
        parts = parse_name(text)
    except ParseError:
        parts = ()
    if len(parts) != 2 or parts[0].lower() not in FORMATS:
        raise NotSupportedError(
            "source_table is supported only as '`parquet`.`path`', or the same with orc or avro."
        )
    return parts[0].lower(), as_location(parts[1], "The path of source_table")


PROCEDURE = Procedure(
    (
        TABLE,
        Parameter("source_table", VARCHAR, required=True),
        Parameter("partition_filter", OPTIONS),
        Parameter("check_duplicate_files", BOOLEAN),
        Parameter("parallelism", BIGINT),
    ),
    _run,
)
