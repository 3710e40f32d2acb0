"""What steers a write: the session's resources, and the table's properties."""

import os
import re
from collections.abc import Callable, Mapping

from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.vectors import embedding_ids
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.records import record

_MB = 1024 * 1024
_CODECS = ("zstd", "snappy", "gzip", "brotli", "lz4", "lz4_raw", "uncompressed", "none")
_LEVELS = {"zstd": range(-131072, 23), "gzip": range(1, 10), "brotli": range(12)}
CODEC = "write.parquet.compression-codec"
VECTOR_CODEC = "nunatak.vector-compression-codec"
_METRICS = "write.metadata.metrics."
_SHRED = "write.parquet.shred-variants"
_BLOOM = "write.parquet.bloom-filter-"

# Small enough to prune and to share among threads; larger groups scanned no quicker.
_ROW_GROUP_ROWS = 128 * 1024
# Readers decode a row group of vectors at once, and are quicker when that is small.
_VECTOR_ROW_GROUP_BYTES = 16 * _MB
# What text and binary bounds are cut to by default. Where a manifest can say that a bound is
# whole, MIN and MAX come from it, so there is room for a URL.
_BOUND_WIDTH, _TIGHT_BOUND_WIDTH = 16, 256


@record(slots=True)
class Resources:
    """`check_interrupt` is called often, and stops the write by raising."""

    threads: int = os.cpu_count() or 1
    memory_bytes: int = 1024 * _MB
    temp_directory: str | None = None
    check_interrupt: Callable[[], None] = lambda: None


@record(slots=True)
class MetricsMode:
    counts: bool = True
    bounds: bool = True
    width: int | None = None  # that text and binary bounds are cut to; None keeps them whole


@record(slots=True)
class RetryPolicy:
    retries: int
    min_wait_ms: int
    max_wait_ms: int
    total_ms: int

    @classmethod
    def of(cls, properties: Mapping[str, str]) -> "RetryPolicy":
        # More and sooner than Java's defaults: a retry here costs milliseconds.
        return cls(
            _integer(properties, "commit.retry.num-retries", 100, least=0),
            _integer(properties, "commit.retry.min-wait-ms", 5, least=0),
            _integer(properties, "commit.retry.max-wait-ms", 1000, least=0),
            _integer(properties, "commit.retry.total-timeout-ms", 1_800_000, least=0),
        )


@record(slots=True)
class MergePolicy:
    """When a commit merges small manifests."""

    enabled: bool
    min_count: int
    target_bytes: int

    @classmethod
    def of(cls, properties: Mapping[str, str]) -> "MergePolicy":
        return cls(
            _choice(properties, "commit.manifest-merge.enabled", "true", "false") == "true",
            _integer(properties, "commit.manifest.min-count-to-merge", 100, least=0),
            _integer(properties, "commit.manifest.target-size-bytes", 8 * _MB),
        )


@record(slots=True)
class RowPolicy:
    """How one of the commands "delete", "update" and "merge" changes rows."""

    merge_on_read: bool
    serializable: bool

    @classmethod
    def of(cls, properties: Mapping[str, str], command: str) -> "RowPolicy":
        mode = _choice(properties, f"write.{command}.mode", "copy-on-write", "merge-on-read")
        level = _choice(properties, f"write.{command}.isolation-level", "serializable", "snapshot")
        return cls(mode == "merge-on-read", level == "serializable")


@record(slots=True)
class FileOptions:
    target_bytes: int
    row_group_bytes: int
    row_group_rows: int
    page_bytes: int
    page_rows: int
    dictionary_bytes: int
    codec: str  # as pyarrow spells it
    level: int | None
    vector_codec: str | None  # for vectors of floats; None is as other columns
    bloom_filters: Mapping[str, float]  # the rate of false positives, by dotted column name
    bloom_filter_bytes: int
    default_metrics: MetricsMode
    default_metrics_columns: int | None  # how many columns take the default; None is all
    column_metrics: Mapping[str, MetricsMode]
    shreds_variants: bool = True

    @classmethod
    def of_table(cls, metadata: TableMetadata) -> "FileOptions":
        width = _TIGHT_BOUND_WIDTH if metadata.format_version >= 4 else _BOUND_WIDTH
        return cls.of(metadata.properties, bool(embedding_ids(metadata.schema)), width)

    @classmethod
    def of(
        cls, properties: Mapping[str, str], has_vectors: bool = False, width: int = _BOUND_WIDTH
    ) -> "FileOptions":
        """Raises if a property has a value that cannot be honoured."""
        file_format = properties.get("write.format.default", "parquet")
        if file_format.lower() != "parquet":
            raise NotSupportedError(
                f"Writing data files as {file_format} (write.format.default) is not supported; "
                "only Parquet is."
            )
        if "encryption.key-id" in properties:
            raise NotSupportedError("Writing encrypted files (encryption.key-id) is not supported.")
        codec, level = _compression(properties)
        group_bytes = _VECTOR_ROW_GROUP_BYTES if has_vectors else 128 * _MB
        default_metrics = _METRICS + "default"
        inferred = _METRICS + "max-inferred-column-defaults"
        limited = inferred in properties and default_metrics not in properties
        return cls(
            target_bytes=_integer(properties, "write.target-file-size-bytes", 512 * _MB),
            row_group_bytes=_integer(properties, "write.parquet.row-group-size-bytes", group_bytes),
            row_group_rows=_integer(properties, "write.parquet.row-group-limit", _ROW_GROUP_ROWS),
            page_bytes=_integer(properties, "write.parquet.page-size-bytes", _MB),
            page_rows=_integer(properties, "write.parquet.page-row-limit", _ROW_GROUP_ROWS),
            dictionary_bytes=_integer(properties, "write.parquet.dict-size-bytes", _MB // 2),
            codec=codec,
            level=level,
            vector_codec=_codec(properties, VECTOR_CODEC) if VECTOR_CODEC in properties else None,
            bloom_filters=_bloom_filters(properties),
            bloom_filter_bytes=_integer(properties, _BLOOM + "max-bytes", _MB),
            default_metrics=(
                _metrics_mode(properties, default_metrics)
                if default_metrics in properties
                else MetricsMode(width=width)
            ),
            default_metrics_columns=_integer(properties, inferred, 0, least=0) if limited else None,
            column_metrics={
                column: _metrics_mode(properties, key)
                for column, key in _per_column(properties, _METRICS + "column.").items()
            },
            shreds_variants=_choice(properties, _SHRED, "true", "false") == "true",
        )


def check_properties(properties: Mapping[str, str]) -> None:
    """Raise if a write could not honour one of them."""
    FileOptions.of(properties)
    RetryPolicy.of(properties)
    MergePolicy.of(properties)
    for command in ("delete", "update", "merge"):
        RowPolicy.of(properties, command)


def _choice(properties: Mapping[str, str], key: str, default: str, other: str) -> str:
    chosen = str(properties.get(key, default)).strip().lower()
    if chosen not in (default, other):
        raise _invalid(properties, key, f"{default} or {other}")
    return chosen


def _invalid(properties: Mapping[str, str], key: str, expected: str) -> DataError:
    return DataError(f"The table property {key} must be {expected}, not '{properties[key]}'.")


def _integer(properties: Mapping[str, str], key: str, default: int, least: int = 1) -> int:
    if key not in properties:
        return default
    text = str(properties[key]).strip()
    if not re.fullmatch(r"-?[0-9]{1,19}", text) or not least <= int(text) < 2**63:
        raise _invalid(properties, key, f"a whole number, at least {least}")
    return int(text)


def _per_column(properties: Mapping[str, str], prefix: str) -> dict[str, str]:
    return {key.removeprefix(prefix): key for key in properties if key.startswith(prefix)}


def _codec(properties: Mapping[str, str], key: str) -> str:
    codec = properties.get(key, "zstd").lower()
    if codec not in _CODECS:
        raise _invalid(properties, key, "one of " + ", ".join(_CODECS))
    return {"uncompressed": "none", "lz4_raw": "lz4"}.get(codec, codec)


def _compression(properties: Mapping[str, str]) -> tuple[str, int | None]:
    codec, level_key = _codec(properties, CODEC), "write.parquet.compression-level"
    level = None
    if level_key in properties and (levels := _LEVELS.get(codec)):
        level = _integer(properties, level_key, 0, least=levels[0])
        if level not in levels:
            raise _invalid(properties, level_key, f"at most {levels[-1]} for {codec}")
    return codec, level


def _metrics_mode(properties: Mapping[str, str], key: str) -> MetricsMode:
    text = properties[key].strip().lower()
    if match := re.fullmatch(r"truncate\(([1-9][0-9]{0,8})\)", text):
        return MetricsMode(width=int(match[1]))
    if text not in ("none", "counts", "full"):
        raise _invalid(properties, key, "none, counts, truncate(N) or full")
    return MetricsMode(counts=text != "none", bounds=text == "full")


def _bloom_filters(properties: Mapping[str, str]) -> dict[str, float]:
    rates = {}
    for column, key in _per_column(properties, _BLOOM + "enabled.column.").items():
        if properties[key].lower() == "true":
            rate_key = f"{_BLOOM}fpp.column.{column}"
            try:
                rates[column] = float(properties.get(rate_key, "0.01"))
            except ValueError:
                rates[column] = 0
            if not 0 < rates[column] < 1:
                raise _invalid(properties, rate_key, "a number between 0 and 1")
    return rates
