"""Manifests and files of one partition spec, as sources of evidence."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, types
from nunatak.iceberg.arrays import Integers
from nunatak.iceberg.manifest import Manifest, with_small_joined
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.schema import FILE, SPEC_ID, Schema
from nunatak.iceberg.transforms import IDENTITY, VOID, Transform
from nunatak.iceberg.types import Field, Primitive
from nunatak.scan.manifest_threads import for_each_manifest
from nunatak.scan.pruning import evidence
from nunatak.scan.pruning.evidence import Evidence


class _Group:
    def __init__(self, schema: Schema, spec: PartitionSpec) -> None:
        self.schema = schema
        self.spec = spec
        self._evidence: dict[int, Evidence | None] = {}

    def evidence(self, field_id: int) -> Evidence | None:
        """What is known of a field; None if nothing is. It is worked out when first wanted."""
        if field_id not in self._evidence:
            self._evidence[field_id] = self._gather(field_id)
        return self._evidence[field_id]

    def _gather(self, field_id: int) -> Evidence | None:
        path = self.schema.paths.get(field_id)
        type = path[-1].type if path else None
        if not path or not isinstance(type, Primitive) or type in (types.VARIANT, types.UNKNOWN):
            return None
        partitions = [
            (transform, evidence.through(transform, type, self._of_partition(at, result)))
            for at, transform, result in self._derived_from(field_id, type)
        ]
        exact = [found for transform, found in partitions if transform == IDENTITY]
        pieces = exact or [*self._of_column(path, type), *(found for _, found in partitions)]
        return reduce(operator.and_, pieces) if pieces else None

    def _derived_from(self, id: int, type: Primitive) -> Iterator[tuple[int, Transform, Primitive]]:
        for position, field in enumerate(self.spec.fields):
            if field.source_id == id and field.transform != VOID and field.transform.accepts(type):
                yield position, field.transform, field.transform.result_type(type)

    def _of_partition(self, position: int, type: Primitive) -> Evidence:
        raise AssertionError("each kind of group has its own")

    def _of_column(self, path: Sequence[Field], type: Primitive) -> list[Evidence]:
        return []


class ManifestGroup(_Group):
    """A snapshot's manifests that share a spec and a kind of content."""

    def __init__(self, schema: Schema, spec: PartitionSpec, files: Sequence[ManifestFile]) -> None:
        super().__init__(schema, spec)
        self.files = files
        self.content = files[0].content
        self.may_have_files = np.array([file.live_files != 0 for file in files])

    def __len__(self) -> int:
        return len(self.files)

    def _of_partition(self, position: int, type: Primitive) -> Evidence:
        summaries = [
            file.partitions[position]
            if file.partitions and len(file.partitions) == len(self.spec.fields)
            else None
            for file in self.files
        ]
        return evidence.of_summaries(type, summaries)


class FileGroup(_Group):
    """The live files of some manifests, end to end."""

    def __init__(self, schema: Schema, manifests: Sequence[Manifest]) -> None:
        super().__init__(schema, manifests[0].spec)
        self.manifests = manifests
        # Values of an unknown transform are typed by what they hold, which may be only nulls.
        tables = [manifest.entries for manifest in manifests]
        self.entries = pa.concat_tables(tables, promote_options="permissive")
        self.rows = arrays.integers(self.entries["record_count"])

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def snapshot_ids(self) -> Integers:
        return arrays.integers(self.entries["snapshot_id"], -1)

    def _metrics(self, field: Field) -> dict[str, pa.Array]:
        """All at once, so that a manifest whose body must be read again is read only once."""
        names = ["lower_bounds", "upper_bounds", "null_value_counts"]
        names += ["nan_value_counts"] * (field.type.name in types.FLOATING)
        names += ["tight_bounds"] * any(each.knows_tightness for each in self.manifests)
        parts = for_each_manifest(
            lambda manifest: [manifest.metric(name, field.id) for name in names],
            list(with_small_joined(self.manifests)),
            len(self),
        )
        return dict(zip(names, map(pa.concat_arrays, zip(*parts, strict=True)), strict=True))

    def _gather(self, field_id: int) -> Evidence | None:
        if field_id == FILE.id:
            paths = arrays.whole(self.entries["file_path"])
            return evidence.of_values(types.STRING, paths, self.rows)
        if field_id == SPEC_ID.id:
            ids = pa.array(np.full(len(self), self.spec.id))
            return evidence.of_values(types.INT, ids, self.rows)
        return super()._gather(field_id)

    def _of_partition(self, position: int, type: Primitive) -> Evidence:
        column = pa.chunked_array([c.field(position) for c in self.entries["partition"].chunks])
        return evidence.of_values(type, arrays.whole(column), self.rows)

    def _of_column(self, path: Sequence[Field], type: Primitive) -> list[Evidence]:
        # Some writers leave a null struct out of the null counts of its fields.
        counts_nulls = all(field.required for field in path[:-1])
        found = evidence.of_metrics(type, self._metrics(path[-1]), self.rows, counts_nulls)
        if counts_nulls and path[-1].required:
            none = np.zeros_like(self.rows)
            return [replace(found, may_null=none != 0, nulls=none)]
        return [found]
