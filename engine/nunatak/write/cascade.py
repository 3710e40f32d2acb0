"""DROP SCHEMA ... CASCADE in a catalog that takes one change at a time."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from nunatak.catalog.protocol import Catalog, DropNamespace, DropTable, DropView, Namespace, dotted
from nunatak.write.commit import Commit
from nunatak_sql.errors import Error, NamespaceNotFoundError, TableNotFoundError

Drop = DropTable | DropView | DropNamespace

_MOST_NAMED = 10


def drop_in_steps(
    catalog: Catalog, schema: Namespace, drops: Sequence[Drop], check_interrupt: Callable[[], None]
) -> None:
    """Commit each drop on its own. What another writer has dropped meanwhile counts as done."""
    for done, drop in enumerate(drops):
        try:
            check_interrupt()
            with suppress(TableNotFoundError, NamespaceNotFoundError):
                Commit(catalog, [drop], []).run(check_interrupt)
        except Error as error:
            raise type(error)(
                f"DROP SCHEMA {dotted(schema)} stopped at {_name(drop)}, after {done} of "
                f"{len(drops)} drops{_listed(drops[:done])}. No file was deleted. {error}"
            ) from None


def _listed(drops: Sequence[Drop]) -> str:
    names = [*map(_name, drops[:_MOST_NAMED]), *(["..."] if drops[_MOST_NAMED:] else [])]
    return f" ({', '.join(names)})" if names else ""


def _name(drop: Drop) -> str:
    return dotted(drop.namespace) if isinstance(drop, DropNamespace) else str(drop.name)
