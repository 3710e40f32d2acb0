"""A running call, which can be watched and stopped."""

from typing import TYPE_CHECKING

from nunatak.execution.control import Control
from nunatak.write.upkeep.meter import Meter

if TYPE_CHECKING:
    from nunatak.files.locations import Found


class Activity:
    """One call of the interface, as other threads see it."""

    def __init__(self) -> None:
        self.control = Control()
        self.rows = 0  # that its queries have produced so far
        self.meter = Meter(self.control.check)
        # What came through each, for a statement that names it twice or has to start over.
        self.pipes: dict[str, Found] = {}
