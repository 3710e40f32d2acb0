"""Enter an existing table in the catalog."""

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.discovery import find_metadata_file
from nunatak.iceberg.faults import corrupt
from nunatak.scan.table import IcebergTable
from nunatak.session.access import refusal
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure
from nunatak.session.targets import as_location
from nunatak.storage import paths
from nunatak_sql.parse.statements import parse_name
from nunatak_sql.types import BIGINT, VARCHAR

_COLUMNS = {
    "current_snapshot_id": BIGINT,
    "total_records_count": BIGINT,
    "total_data_files_count": BIGINT,
}
_NEEDED_TO_COMMIT = ("last-updated-ms", "last-sequence-number", "next-row-id")  # one per version


def _run(context: StatementContext, table: str, metadata_file: str) -> Outcome:
    if not context.settings.enable_external_access:  # a metadata file may name any other file
        raise refusal("register_table")
    name, storage = context.qualify(parse_name(table)), context.catalog.storage
    context.meter.start("Reading metadata")
    place = as_location(metadata_file, "metadata_file")
    # Other engines compare the catalog's entry with the table's location, so a URI stays one.
    is_absolute = paths.local_path(metadata_file) == place
    location = find_metadata_file(storage, metadata_file if is_absolute else place)
    opened = IcebergTable.open(str(name), location, storage)
    for key in _NEEDED_TO_COMMIT[: opened.metadata.format_version]:
        if opened.metadata.json.get(key) is None:
            raise corrupt("metadata file", location, f"it lacks {key}")
    files = opened.files  # a table that was moved fails here, rather than at its first query
    context.transaction.register_table(CatalogTable(name, opened.metadata, location, storage))
    if opened.snapshot is None:
        return listing(_COLUMNS, [(None, None, None)])
    return listing(_COLUMNS, [(opened.snapshot.id, files.listed_rows, files.file_count)])


PROCEDURE = Procedure((TABLE, Parameter("metadata_file", VARCHAR, required=True)), _run)
