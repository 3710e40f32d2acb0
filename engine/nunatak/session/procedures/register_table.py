"""Enter an existing table in the catalog."""

from nunatak.catalog.protocol import CatalogTable, TableName
from nunatak.catalog.rest.versions import check_version
from nunatak.iceberg.discovery import find_metadata_file
from nunatak.iceberg.faults import corrupt
from nunatak.iceberg.metadata import TableMetadata
from nunatak.scan.table import IcebergTable
from nunatak.session.access import refusal
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure
from nunatak.session.targets import as_location
from nunatak.storage import paths
from nunatak.storage.secrets import shown_location
from nunatak.write.upkeep.reach import real_place
from nunatak_sql.errors import ProgrammingError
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
    if (id := max(opened.metadata.snapshots, default=0)) >= 2**63:  # no manifest could name it
        raise corrupt("metadata file", location, f"its snapshot id {id} is out of range")
    if opened.metadata.is_draft:
        _check_draft(context, name, opened.metadata, location)
    files = opened.files  # a table that was moved fails here, rather than at its first query
    context.transaction.register_table(CatalogTable(name, opened.metadata, location, storage))
    if opened.snapshot is None:
        return listing(_COLUMNS, [(None, None, None)])
    return listing(_COLUMNS, [(opened.snapshot.id, files.listed_rows, files.file_count)])


def _check_draft(
    context: StatementContext, name: TableName, metadata: TableMetadata, file: str
) -> None:
    catalog = context.catalog
    if catalog.type == "rest":
        check_version(catalog.name, name, metadata.format_version)
    found, recorded = file.rpartition("/")[0], metadata.metadata_folder
    if real_place(catalog.storage, found) != real_place(catalog.storage, recorded):
        raise ProgrammingError(
            f"Cannot register {name}: it was moved or copied, but its paths are tied to "
            f"{shown_location(metadata.location)}. Read it with register_iceberg and moved_to."
        )


PROCEDURE = Procedure((TABLE, Parameter("metadata_file", VARCHAR, required=True)), _run)
