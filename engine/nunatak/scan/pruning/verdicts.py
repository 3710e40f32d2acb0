"""The one evaluator: a condition against evidence, for manifests and for files alike."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, types
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.boxes import might_overlap
from nunatak.iceberg.conversion import to_arrow_type, to_sql_type
from nunatak.iceberg.transforms import Transform
from nunatak.iceberg.types import Primitive
from nunatak.scan.pruning import keys
from nunatak.scan.pruning.conditions import AllOf, AnyOf, Condition, FieldTest
from nunatak.scan.pruning.evidence import Evidence, Span
from nunatak.scan.pruning.value_sets import ALL_VALUES, ValueSet

_MOST_HASHED_FROM_RANGES = 10_000


class Witness(Protocol):
    """Files or manifests, and what their metadata says."""

    def __len__(self) -> int: ...

    def evidence(self, field_id: int) -> Evidence | None: ...


def might_match(condition: Condition, witness: Witness) -> Mask:
    """False only where no row can meet the condition."""
    return _judge(condition, witness, _might, unknown=True)


def must_match(condition: Condition, witness: Witness) -> Mask:
    """True only where every row meets the condition."""
    return _judge(condition, witness, _must, unknown=False)


def _judge(
    condition: Condition,
    witness: Witness,
    test: Callable[[FieldTest, Evidence], Mask],
    unknown: bool,
) -> Mask:
    if isinstance(condition, AllOf | AnyOf):
        combine = np.logical_and if isinstance(condition, AllOf) else np.logical_or
        verdicts = np.full(len(witness), isinstance(condition, AllOf))
        for part in condition.parts:
            combine(verdicts, _judge(part, witness, test, unknown), out=verdicts)
        return verdicts
    if condition and (evidence := witness.evidence(condition.field_id)):
        return test(condition, evidence)
    return np.full(len(witness), unknown)


def _might(test: FieldTest, evidence: Evidence) -> Mask:
    verdicts = _might_hold(evidence, test.possible)
    if test.windows is not None and evidence.boxes is not None:
        verdicts &= might_overlap(evidence.boxes, test.windows, evidence.type.name == "geography")
    return verdicts


def _must(test: FieldTest, evidence: Evidence) -> Mask:
    doubtful = test.certain.others().with_null(not test.certain.has_null)
    return ~_might_hold(evidence, doubtful)


def _might_hold(evidence: Evidence, wanted: ValueSet) -> Mask:
    """Where some value may be in the set."""
    verdicts = evidence.may_value & bool(wanted.edges or wanted.starts_inside)
    if wanted.edges:
        for span in evidence.spans:
            verdicts &= _overlaps(span, wanted)
        for transform, span in evidence.buckets:
            verdicts &= _overlaps(span, _bucketed(wanted, transform, evidence.type))
    if wanted.has_null:
        verdicts |= evidence.may_null
    if evidence.type.name in types.FLOATING and keys.NAN in wanted:
        verdicts |= evidence.may_nan
    return verdicts


def _overlaps(span: Span, wanted: ValueSet) -> Mask:
    ranks = wanted.ranks(span.lower)
    first = np.where(span.has_lower, ranks, 0)
    if span.upper is not span.lower:
        ranks = wanted.ranks(span.upper)
    last = np.where(span.has_upper, ranks, len(wanted.edges))
    # With no edge between its ends, a span lies wholly inside the set or wholly outside.
    return np.asarray((first != last) | wanted.holds_rank(first))


def _bucketed(wanted: ValueSet, transform: Transform, type: Primitive) -> ValueSet:
    points = wanted.points(_MOST_HASHED_FROM_RANGES)
    if points is None:
        return ALL_VALUES
    if type.name in keys.BYTEWISE:
        column = pa.array(points, pa.large_binary())
    elif type.name == "decimal":
        sql_type, limit = to_sql_type(type), 10**type.precision
        decimals = [keys.value_of(sql_type, key) for key in points if abs(key) < limit]
        column = pa.array(decimals, to_arrow_type(type))
    else:
        stored_as = pa.timestamp("ns") if type.name.endswith("_ns") else pa.int64()
        column = pa.array([key for key in points if key in keys.INT64], stored_as)
    return ValueSet.of_points(np.unique(arrays.integers(transform.apply(column))).tolist())
