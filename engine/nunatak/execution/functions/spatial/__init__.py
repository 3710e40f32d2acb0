"""The ST_ functions, on shapely, spherely and pyproj."""

from nunatak.execution.functions.spatial.aggregates import AGGREGATES
from nunatak.execution.functions.spatial.scalars import SCALARS

__all__ = ["AGGREGATES", "SCALARS"]
