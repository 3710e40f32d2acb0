"""The switch that a table must pass to enter a format version that is still a draft."""

from nunatak.iceberg.v4.draft import DRAFT_VERSION
from nunatak.session.settings import Settings
from nunatak_sql.errors import ProgrammingError


def check_version(settings: Settings, name: object, wanted: int, current: int = 0) -> None:
    if current < DRAFT_VERSION <= wanted and not settings.allow_draft_v4:
        raise ProgrammingError(
            f"{name} would be of format version {wanted}, a draft that other engines may not "
            "read. To go ahead, first run SET allow_draft_v4 = true."
        )
