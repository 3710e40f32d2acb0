"""Every spatial function of one row, by name."""

from nunatak.execution.expressions.fragments import Context
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.functions.spatial.accessors import ACCESSORS
from nunatak.execution.functions.spatial.calls import relabelled
from nunatak.execution.functions.spatial.constructions import CONSTRUCTIONS
from nunatak.execution.functions.spatial.formats import FORMATS
from nunatak.execution.functions.spatial.predicates import PREDICATES
from nunatak_sql.plan.expressions import Call, Expr


def _same_bytes(context: Context, call: Call) -> Expr:
    return relabelled(context, call.args[0], call.type)


SCALARS: dict[str, Implementation] = {
    **ACCESSORS,
    **CONSTRUCTIONS,
    **FORMATS,
    **PREDICATES,
    "st_setcrs": _same_bytes,
    "st_asbinary": _same_bytes,
}
