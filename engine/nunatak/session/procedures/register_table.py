"""Enter an existing table in the catalog."""

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.discovery import find_metadata_file
from nunatak.scan.table import IcebergTable
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure
from nunatak.session.targets import as_location
from nunatak_sql.parse.statements import parse_name
from nunatak_sql.types import BIGINT, VARCHAR

_COLUMNS = {
    "current_snapshot_id": BIGINT,
    "total_records_count": BIGINT,
    "total_data_files_count": BIGINT,
}


def _run(context: StatementContext, table: str, metadata_file: str) -> Outcome:
    name, storage = context.qualify(parse_name(table)), context.state.storage
    context.meter.start("Reading metadata")
    location = find_metadata_file(storage, as_location(metadata_file, "metadata_file"))
    opened = IcebergTable.open(str(name), location, storage)
    files = opened.files  # a table that was moved fails here, rather than at its first query
    context.transaction.register_table(CatalogTable(name, opened.metadata, location, storage))
    if opened.snapshot is None:
        return listing(_COLUMNS, [(None, None, None)])
    return listing(_COLUMNS, [(opened.snapshot.id, files.listed_rows, files.file_count)])


PROCEDURE = Procedure((TABLE, Parameter("metadata_file", VARCHAR, required=True)), _run)
