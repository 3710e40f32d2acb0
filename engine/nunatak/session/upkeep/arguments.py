"""Checks of the upkeep procedures' arguments."""

from nunatak_sql.errors import BindError, NotSupportedError


def at_least_one(**arguments: int | None) -> None:
    for name, value in arguments.items():
        if value is not None and value < 1:
            raise BindError(f'The argument "{name}" must be at least 1, not {value}.')


def refuse_if_set(**arguments: object) -> None:
    """For those of Spark's arguments that mean nothing here, unless they are off."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotSupportedError(f'The argument "{name}" is not supported.')
