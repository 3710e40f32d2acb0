"""Give each data file one delete file, and drop the deletes of files that are gone."""

from collections.abc import Mapping

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import OPTIONS, TABLE, Parameter, Procedure, load_table
from nunatak.session.upkeep.rewriting import Rewriter
from nunatak.write.upkeep.options import Options
from nunatak_sql.parse.maintenance_statements import parse_condition
from nunatak_sql.types import BIGINT, INTEGER, VARCHAR

_COLUMNS = {
    "rewritten_delete_files_count": INTEGER,
    "added_delete_files_count": INTEGER,
    "rewritten_bytes_count": BIGINT,
    "added_bytes_count": BIGINT,
}


def _run(
    context: StatementContext, table: str, options: Mapping[str, str] | None, where: str | None
) -> Outcome:
    given = Options(options)
    min_files, rewrite_all = given.integer("min-input-files", 5), given.switch("rewrite-all")
    given.integer("max-concurrent-file-group-rewrites", 1)  # one at a time is within any limit
    given.only("partial-progress.enabled", "false")
    given.refuse_others()
    condition = None if where is None else parse_condition(where, context.settings.dialect)
    rewriter = Rewriter(context, load_table(context, table).name, condition)
    change = rewriter.deletes(min_files, rewrite_all)
    before = [delete.content_size or delete.size for delete in change.removed_deletes]
    after = [
        e.get("content_size_in_bytes") or e["file_size_in_bytes"] for e in change.deletes.entries
    ]
    return listing(_COLUMNS, [(len(before), len(after), sum(before), sum(after))])


PROCEDURE = Procedure((TABLE, Parameter("options", OPTIONS), Parameter("where", VARCHAR)), _run)
