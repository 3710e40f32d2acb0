"""How large and how deep a statement may be. Past a limit it is refused before it is planned."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from nunatak_sql.errors import LimitExceededError

MAX_TEXT_LENGTH = 64 * 2**20  # characters in one script
MAX_TRANSLATED_LENGTH = 2**20  # characters that one call in another dialect turns into
MAX_EXPRESSION_DEPTH = 500  # operators, calls and brackets inside each other; AND and OR are flat
MAX_QUERY_DEPTH = 64  # subqueries, CTE definitions and views inside each other
MAX_PLAN_DEPTH = 1200  # joins, CTEs and other operators on top of each other
MAX_JOINS = 128  # in one FROM clause
MAX_SUBQUERIES = 256  # in the expressions of one statement; each becomes a join
MAX_SELECT_SUBQUERIES = 128  # of those, in one SELECT, where the joins stand on each other
MAX_WINDOW_ORDERS = 128  # different pairs of PARTITION BY and ORDER BY in one SELECT
MAX_VIEW_USES = 1000  # counting those inside views
MAX_SORT_RUNS = 128  # stretches of an ORDER BY's keys that share a direction
MAX_EXPRESSION_TERMS = 1_000_000  # in one expression, once shorthand like BETWEEN is written out
MAX_SHARED_DEPTH = 40  # calls inside each other that each read a computed argument several times
MAX_REUSED_TERMS = 50_000  # terms that reusing the aliases of select lists adds
MAX_GROUPING_SETS = 4096
MAX_PIVOT_COLUMNS = 10_000

# Python frames that walking a statement of the greatest depth may take.
_FRAMES = 20_000
_lock = threading.Lock()
_users = 0
_limit_before = 0


def check_limit(value: int, limit: int, what: str) -> None:
    if value > limit:
        raise LimitExceededError(f"The statement exceeds the limit of {limit:,} {what}.")


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Room to recurse over any statement within the limits. The interpreter's limit is restored."""
    global _users, _limit_before
    with _lock:
        if _users == 0:
            _limit_before = sys.getrecursionlimit()
            sys.setrecursionlimit(max(_limit_before, _FRAMES))
        _users += 1
    try:
        yield
    except RecursionError:
        raise LimitExceededError("The statement is nested too deeply.") from None
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                sys.setrecursionlimit(_limit_before)
