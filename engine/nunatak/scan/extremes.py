"""What bounds prove of a column's least or greatest value, and which files could change it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nunatak.iceberg.arrays import Integers, Mask
from nunatak.scan.pruning import keys
from nunatak.scan.pruning.evidence import UNKNOWN_COUNT, Evidence, extreme, less, outdoes
from nunatak.scan.pruning.keys import Key
from nunatak_sql.records import record
from nunatak_sql.types import SqlType


@record(slots=True)
class Candidates:
    """A group of files, each with the number of its rows that count, or UNKNOWN_COUNT."""

    found: Evidence | None
    rows: Integers
    counted: Integers
    is_ours: Mask  # written by this engine, whose fixed-width bounds are tight without a flag

    @property
    def is_whole(self) -> Mask:
        """Where every row counts: all match, and none is deleted."""
        return np.asarray((self.counted == self.rows) & (self.rows > 0))


@record(slots=True)
class Extreme:
    """Values are None where none is known."""

    held: Any  # the best value that some row is proved to have
    reached: Any  # a value that the answer equals or outdoes
    doubtful: Sequence[Mask]  # in each group, the files that may outdo `held`


def find_extreme(type: SqlType, greatest: bool, groups: Sequence[Candidates]) -> Extreme:
    best: Any = max if greatest else min
    held = [pair for group in groups for pair in _held(type, group, greatest)]
    held_key, value = best(held, key=lambda pair: pair[0]) if held else (None, None)
    floors = [key for group in groups for key in _reached(group, greatest)]
    floor = best([*floors, *(key for key, _ in held)], default=None)
    reached = None if floor is None or floor == keys.NAN else keys.value_of(type, floor)
    return Extreme(value, reached, [_doubtful(g, greatest, held_key, floor) for g in groups])


def _held(type: SqlType, group: Candidates, greatest: bool) -> list[tuple[Key, Any]]:
    """Values that rows which count are sure to have, with their keys."""
    found, held = group.found, []
    if found is None:
        return []
    if found.nans is not None and (group.is_whole & (found.nans > 0)).any():
        held.append((keys.NAN, float("nan")))
    if not found.spans:
        return held
    span = found.spans[0]
    side, has_key = (span.upper, span.has_upper) if greatest else (span.lower, span.has_lower)
    tight = _is_tight(group, found) & has_key
    constant = span.has_lower & span.has_upper & _has_value(group, found, False)
    constant &= ~less(span.lower, span.upper)
    if type.is_floating:
        constant &= side != 0  # a key does not say which of 0.0 and -0.0 the file holds
    if not (among := tight | constant).any():
        return held
    key = extreme(side, among, greatest)
    value = keys.value_of(type, key)
    if found.negative and key == 0:
        signs = found.negative[greatest][tight & (side == 0)]
        value = -0.0 if (signs.all() if greatest else signs.any()) else 0.0
    return held if value is None else [*held, (key, value)]


def _is_tight(group: Candidates, found: Evidence) -> Mask:
    """A flag describes the file as it was written, so it proves nothing once a row is left out."""
    if found.tight is None:
        return np.zeros(len(group.rows), np.bool_)
    unflagged = group.is_ours & (found.tight == UNKNOWN_COUNT)
    unflagged &= found.type.name not in keys.BYTEWISE  # those bounds may be truncated
    return np.asarray(((found.tight == 1) | unflagged) & group.is_whole & found.may_value)


def _has_value(group: Candidates, found: Evidence, nan_will_do: bool) -> Mask:
    """Where more rows count than could be NULL or NaN."""
    if found.nulls is None or found.nans is None:
        return np.zeros(len(group.rows), np.bool_)
    nans = 0 if nan_will_do else np.where(found.nans < 0, group.rows, found.nans)
    return np.asarray((found.nulls >= 0) & (found.nulls + nans < group.counted) & found.may_value)


def _reached(group: Candidates, greatest: bool) -> list[Key]:
    """A key that some row which counts is sure to equal or to outdo, however loose the bounds."""
    if group.found is None or not group.found.spans:
        return []
    span = group.found.spans[0]
    side, has_key = (span.lower, span.has_lower) if greatest else (span.upper, span.has_upper)
    # A NaN outdoes any lower bound, but says nothing of the least value.
    among = has_key & _has_value(group, group.found, nan_will_do=greatest)
    return [extreme(side, among, greatest)] if among.any() else []


def _doubtful(group: Candidates, greatest: bool, held: Key | None, floor: Key | None) -> Mask:
    found, has_rows = group.found, np.asarray(group.counted != 0)
    if found is None:
        return has_rows
    if greatest and held == keys.NAN and found.may_nan.any():
        return np.zeros_like(has_rows)
    may_win = found.may_value
    if found.spans and floor is not None:
        span = found.spans[0]
        side, has_key = (span.upper, span.has_upper) if greatest else (span.lower, span.has_lower)
        # To equal a value that is known to be held changes nothing.
        wins = (
            outdoes(side, held, greatest) if held == floor else ~outdoes(side, floor, not greatest)
        )
        may_win = may_win & (wins | ~has_key)
    if greatest or floor is None:
        may_win = may_win | found.may_nan
    return np.asarray(may_win & has_rows)
