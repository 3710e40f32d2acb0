"""The order of the rules.

There are two phases, so that execution can run a plan's small parts in between, and the rules that
weigh costs can work with true sizes.
"""

from collections.abc import Callable, Iterable, Set
from functools import partial

from nunatak_sql.errors import InternalError
from nunatak_sql.optimize.aggregate_early import aggregate_early
from nunatak_sql.optimize.check_files import check_files
from nunatak_sql.optimize.cut_before_ranking import cut_before_ranking
from nunatak_sql.optimize.defer_fetches import defer_fetches
from nunatak_sql.optimize.expand_grouping_sets import expand_grouping_sets
from nunatak_sql.optimize.fuse_aggregates import fuse_aggregates
from nunatak_sql.optimize.ignore_duplicates import ignore_duplicates
from nunatak_sql.optimize.inline_aliases import inline_aliases
from nunatak_sql.optimize.inline_ctes import inline_ctes
from nunatak_sql.optimize.order_joins import order_joins
from nunatak_sql.optimize.prune_columns import prune_columns
from nunatak_sql.optimize.push_filters import push_filters
from nunatak_sql.optimize.push_limits import push_limits
from nunatak_sql.optimize.push_paths import push_paths
from nunatak_sql.optimize.rewrite_set_operations import rewrite_set_operations
from nunatak_sql.optimize.simplify import Evaluate, simplify
from nunatak_sql.optimize.unnest_subqueries import unnest_subqueries
from nunatak_sql.plan.nodes import Node
from nunatak_sql.stopping import checkpoint

Rule = Callable[[Node], Node]


class Optimizer:
    """`disabled` names rules to leave out; answers are the same without those in OPTIONAL_RULES.

    Rules that add operators to save work apply from `least_rows` rows on; with 0, everywhere.
    """

    def __init__(self, evaluate: Evaluate, disabled: Set[str], least_rows: int) -> None:
        self._least_rows = least_rows
        self._simplify = partial(simplify, evaluate=evaluate)
        self._disabled = disabled

    def normalize(self, plan: Node) -> Node:
        """A plan of plain joins, in which filters and columns are pushed down."""
        late = (defer_fetches,) if check_files(plan) else ()
        plan = self._apply(plan, (unnest_subqueries, rewrite_set_operations, inline_ctes))
        semi = partial(ignore_duplicates, is_ordered=False)
        rules = (fuse_aggregates, expand_grouping_sets, inline_ctes, prune_columns, semi)
        return self._apply(self.tighten(plan), (*rules, push_paths, *late))

    def tighten(self, plan: Node) -> Node:
        """Push down again, after constants have taken the place of parts of the plan."""
        rules = (inline_aliases, self._simplify, push_filters, inline_aliases, prune_columns)
        return self._apply(plan, rules)

    def cut(self, plan: Node) -> Node:
        """Thin out the input of windows. It needs true sizes, and adds CTEs of its own."""
        return self._apply(plan, (partial(cut_before_ranking, least_rows=self._least_rows),))

    def choose(self, plan: Node) -> Node:
        """The cheapest way to run a normalised plan."""
        early = partial(aggregate_early, least_rows=self._least_rows)
        semi = partial(ignore_duplicates, is_ordered=True)
        return self._apply(plan, (order_joins, semi, early, prune_columns, push_limits))

    def _apply(self, plan: Node, rules: Iterable[Rule]) -> Node:
        for rule in rules:
            name = getattr(rule, "func", rule).__name__
            if name in self._disabled:
                continue
            checkpoint()
            before, plan = plan, rule(plan)
            if plan.columns != before.columns:
                raise InternalError(f"The rule {name} changed the columns of the plan.")
        return plan


OPTIONAL_RULES = (
    "inline_ctes",
    "inline_aliases",
    "simplify",
    "push_filters",
    "prune_columns",
    "order_joins",
    "push_limits",
    "push_paths",
    "aggregate_early",
    "fuse_aggregates",
    "ignore_duplicates",
    "cut_before_ranking",
)
