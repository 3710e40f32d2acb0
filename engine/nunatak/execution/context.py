"""DataFusion contexts, set up to run our plans as written and to avoid known faults."""

import os
from collections.abc import Mapping

from datafusion import RuntimeEnvBuilder, SessionConfig, SessionContext

from nunatak.execution.options import EngineOptions

BATCH_ROWS = 32_768

# Python generators and functions block the threads of a pool that the whole process shares, and
# that DataFusion sizes on first use.
os.environ.setdefault("TOKIO_WORKER_THREADS", str(2 * (os.cpu_count() or 1) + 4))
# Those threads recurse over plans and expressions, and by default have only 2 MB to do it in.
os.environ.setdefault("RUST_MIN_STACK", str(64 * 2**20))

_SETTINGS = {
    "execution.batch_size": str(BATCH_ROWS),
    # Footers leave NaN out of their bounds, so [1, NaN, 1] would be taken for a constant.
    "execution.collect_statistics": "false",
    # The default, 512 KB, is read from every file and then held for the whole stage.
    "execution.parquet.metadata_size_hint": "16384",
    "execution.parquet.coerce_int96": "us",
    # Its two planners can disagree on whether a CASE may be NULL, which does no harm.
    "execution.skip_physical_aggregate_schema_check": "true",
    # It gives a wrong MIN.
    "optimizer.enable_aggregate_dynamic_filter_pushdown": "false",
    # A LIMIT pushed into a DISTINCT over constants is an internal error.
    "optimizer.enable_distinct_aggregation_soft_limit": "false",
    # Our optimiser orders joins: the left side builds, once, unless a stage says otherwise.
    "optimizer.join_reordering": "false",
    "optimizer.repartition_joins": "false",
    "optimizer.max_passes": "1",
    "sql_parser.enable_subquery_sort_elimination": "false",
    "sql_parser.map_string_types_to_utf8view": "true",
    "sql_parser.recursion_limit": "4000",
}

_REMOVED_RULES = (
    # These two give wrong rows for a null-safe join beside another join or a filter.
    "eliminate_cross_join",
    "push_down_filter",
    # Our plans hold no subqueries, and have had these rewrites already.
    "rewrite_set_comparison",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
    "decorrelate_lateral_join",
    "eliminate_outer_join",
    "eliminate_group_by_constant",
)


def new_runtime(
    options: EngineOptions, pool_bytes: int | None = None, fair: bool = False
) -> RuntimeEnvBuilder:
    """Contexts built from one runtime share its memory pool.

    A fair pool makes operators spill early, but none can then take what another needs to finish.
    """
    size, builder = pool_bytes or options.memory_limit, RuntimeEnvBuilder()
    runtime = builder.with_fair_spill_pool(size) if fair else builder.with_greedy_memory_pool(size)
    if options.temp_directory is None:
        return runtime.with_disk_manager_os()
    return runtime.with_disk_manager_specified(options.temp_directory)


def new_context(
    runtime: RuntimeEnvBuilder, threads: int, overrides: Mapping[str, str] | None = None
) -> SessionContext:
    settings = {**_SETTINGS, "execution.target_partitions": str(threads), **(overrides or {})}
    config = SessionConfig({f"datafusion.{name}": value for name, value in settings.items()})
    ctx = SessionContext(config, runtime)
    for rule in _REMOVED_RULES:
        ctx.remove_optimizer_rule(rule)
    return ctx
