"""What the values of a column show of its type and notation, and reading it by that."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.files.csv.moments import Clocks, Moments, format_like, moment_notations
from nunatak.files.csv.numbers import Numbers, number_notations
from nunatak.files.csv.options import CsvOptions
from nunatak.files.csv.strings import Notation, Truths, Uuids, parts
from nunatak_sql import types
from nunatak_sql.arrow import physical_type, to_values
from nunatak_sql.types import Kind, SqlType

_WIDER = (
    (types.BIGINT, types.DOUBLE),
    (types.DATE, types.TIMESTAMP, types.TIMESTAMP_NS),
    (types.TIMESTAMPTZ, types.TIMESTAMPTZ_NS),
)
_FIRST = 16  # values that rule most notations out


class MisfitError(Exception):
    """A value cannot be read. `fault` ends a sentence that starts with the value."""

    def __init__(self, row: int, fault: str, more_rows_may_help: bool) -> None:
        self.row, self.fault, self.more_rows_may_help = row, fault, more_rows_may_help


class Notations:
    """All that the options allow."""

    def __init__(self, options: CsvOptions, time_zone: str) -> None:
        self._numbers, self._moments = (
            number_notations(options),
            moment_notations(options, time_zone),
        )
        self._truths, self._clocks = [Truths()], [Clocks()]

    def of(self, type: SqlType | None) -> Sequence[Notation]:
        if type is None:
            return [*self._moments, *self._numbers, *self._truths, *self._clocks]
        if type.is_numeric:
            return self._numbers
        if type.is_timestamp or type.kind is Kind.DATE:
            return self._moments
        others: dict[Kind, Sequence[Notation]] = {
            Kind.BOOLEAN: self._truths,
            Kind.TIME: self._clocks,
            Kind.UUID: [Uuids()],
        }
        return others.get(type.kind, [])


class Column:
    """Seeing values narrows the notations. Those that are left must agree on every value read."""

    def __init__(self, declared: SqlType | None, notations: Notations, has_commas: bool) -> None:
        self._declared, self._all = declared, notations
        self._has_commas = has_commas  # as its delimiter, which makes 1.234 a fraction
        self._fits: dict[Notation, SqlType | None] = dict.fromkeys(notations.of(declared))
        self._disputed: pa.Array | None = None  # values that the notations read differently
        self._has_values = False

    @property
    def type(self) -> SqlType:
        if self._declared:
            return self._declared if self._fits else types.VARCHAR
        found = [type for type in self._fits.values() if type]
        return (types.DOUBLE if types.DOUBLE in found else found[0]) if found else types.VARCHAR

    @property
    def is_text(self) -> bool:
        return not self._fits

    @property
    def is_in_doubt(self) -> bool:
        return self._disputed is not None and len(self._candidates(self._disputed)) > 1

    @property
    def proven(self) -> Notation | None:
        return next(iter(self._fits)) if self._has_values and len(self._fits) == 1 else None

    def see(self, texts: pa.Array) -> None:
        texts = texts.drop_null()
        if not len(texts) or not self._fits:
            return
        fits: dict[Notation, SqlType | None] = {}
        for notation, known in self._fits.items():
            try:
                if self._declared:
                    _read(notation, texts, _widest(self._declared), True)
                    fits[notation] = self._declared
                else:
                    _probe(notation, texts[:_FIRST])
                    fits[notation] = _wider(known, notation.narrowest(texts))
            except ValueError:
                continue
        if self._declared and not fits:
            return  # reading will name the value
        # A format that the user gave, or ISO's, leaves no doubt.
        sure = next((n for n in fits if isinstance(n, Moments) and not n.option), None)
        self._fits, self._has_values = {sure: fits[sure]} if sure else fits, True
        if len(self._fits) > 1 and not self.is_in_doubt:
            type = _widest(self.type)
            first, *others = (_read(n, texts, type, True) for n in self._fits)
            if not all(_are_same(first, other) for other in others):
                self._disputed = texts

    def follow(self, proven: set[Notation]) -> None:
        """Take the notation that other columns of the file prove, if there is just one."""
        shared = [notation for notation in self._fits if notation in proven]
        if len(shared) != 1 or not self._has_values:
            return
        # Between commas, a quoted "1,2" may be a list, and says nothing of 1.234.
        is_comma = isinstance(shared[0], Numbers) and shared[0].decimal == ","
        if self._has_commas and is_comma and not self.is_in_doubt:
            return
        self._fits = {shared[0]: self._fits[shared[0]]}

    def read(self, texts: pa.Array) -> pa.Array:
        type = self.type
        if type.kind is Kind.VARCHAR:
            return texts
        candidates, is_declared = self._candidates(texts), self._declared is not None
        try:
            if len(candidates) > 1:
                candidates = self._undisputed(texts, candidates)
            return _read(candidates[0], texts, type, is_declared)
        except ValueError:
            row = max(
                _first_failure(texts, lambda some, n=n: _read(n, some, type, is_declared))  # type: ignore[misc]
                for n in candidates
            )
            raise self._misfit(texts, min(row, len(texts) - 1), candidates) from None

    def _candidates(self, texts: pa.Array) -> list[Notation]:
        notations = list(self._fits)
        if len(notations) > 1 and isinstance(notations[0], Numbers):
            codes = parts(texts)[1]
            if not (codes == ord(",")).any() and (
                self._has_commas or not (codes == ord(".")).any()
            ):
                return notations[:1]
        return notations

    def _undisputed(self, texts: pa.Array, candidates: list[Notation]) -> list[Notation]:
        type, readings = _widest(self.type), {}
        for notation in candidates:
            try:
                readings[notation] = _read(notation, texts, type, True)
            except ValueError:
                continue
        if not readings:
            raise ValueError
        first, *others = readings.values()
        if all(_are_same(first, other) for other in others):
            return list(readings)
        values = zip(*(to_values(reading, type) for reading in readings.values()), strict=True)
        row = next(row for row, each in enumerate(values) if len(set(map(repr, each))) > 1)
        text = texts[row].as_py()
        choices = [
            f"{format_like(n.option, text) if isinstance(n, Moments) else n.option} "
            f"for {_shown(reading[row])}"
            for n, reading in readings.items()
        ]
        raise MisfitError(row, f"is ambiguous. Pass {', or '.join(choices)}.", not self.is_in_doubt)

    def _misfit(self, texts: pa.Array, row: int, candidates: list[Notation]) -> MisfitError:
        type, value = self.type, texts[row : row + 1]
        if self._declared:
            remedy = "If it stands for NULL, pass it as nullstr"
            if isinstance(candidates[0], Moments):
                remedy += "; dateformat and timestampformat give other spellings"
            elif isinstance(candidates[0], Numbers):
                remedy += "; decimal_separator and thousands give other spellings"
            return MisfitError(row, f"is not a valid {type}. {remedy}.", False)
        fault = (
            f"does not fit {type}, the type of the first rows. Pass nullstr if it stands for NULL, "
            "types to choose the column's type, or sample_size=-1 to let every row decide it."
        )
        # A code, a long id or a fraction is no bad value: the sample was too small.
        kin = self._all.of(type)
        return MisfitError(row, fault, any(_is_read(n, value, _widest(type)) for n in kin))


def _probe(notation: Notation, texts: pa.Array) -> None:
    if isinstance(notation, Numbers):
        notation.read(texts, types.DOUBLE, True)
    else:
        notation.narrowest(texts)


def _read(notation: Notation, texts: pa.Array, type: SqlType, is_declared: bool) -> pa.Array:
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), physical_type(type))
    return notation.read(texts, type, is_declared)


def _is_read(notation: Notation, texts: pa.Array, type: SqlType) -> bool:
    try:
        _read(notation, texts, type, True)
    except ValueError:
        return False
    return True


def _widest(type: SqlType) -> SqlType:
    """The type in which notations are compared: that 1.500 is no INTEGER does not make it 1500."""
    return types.DOUBLE if type.is_numeric else type


def _wider(known: SqlType | None, found: SqlType) -> SqlType:
    if known is None or known == found:
        return found
    for chain in _WIDER:
        if known in chain and found in chain:
            return max(known, found, key=chain.index)
    raise ValueError


def _are_same(first: pa.Array, second: pa.Array) -> bool:
    if pa.types.is_floating(first.type):
        first, second = (pc.if_else(pc.is_nan(each), None, each) for each in (first, second))
    return bool(first.equals(second))


def _first_failure(texts: pa.Array, read: Callable[[pa.Array], object]) -> int:
    """The first row that cannot be read, or the number of rows."""
    low, high = 0, len(texts) + 1
    while high - low > 1:
        middle = (low + high) // 2
        try:
            read(texts[low:middle])
            low = middle
        except ValueError:
            high = middle
    return low


def _shown(value: pa.Scalar) -> str:
    return str(value.cast(pa.string()).as_py()).removesuffix(".000000")
