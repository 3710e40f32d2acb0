"""SQL types, named as in DuckDB."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto

from nunatak_sql.records import record


class Kind(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and planning calls it often

    NULL = auto()
    BOOLEAN = auto()
    TINYINT = auto()
    SMALLINT = auto()
    INTEGER = auto()
    BIGINT = auto()
    HUGEINT = auto()  # held as decimal(38, 0), so it has 38 digits rather than 128 bits
    UTINYINT = auto()
    USMALLINT = auto()
    UINTEGER = auto()
    UBIGINT = auto()
    FLOAT = auto()
    DOUBLE = auto()
    DECIMAL = auto()
    VARCHAR = auto()
    BLOB = auto()
    UUID = auto()
    DATE = auto()
    TIME = auto()
    TIMESTAMP = auto()
    TIMESTAMPTZ = auto()
    TIMESTAMP_NS = auto()
    TIMESTAMPTZ_NS = auto()
    INTERVAL = auto()
    JSON = auto()
    VARIANT = auto()  # held in Parquet's encoding: the metadata, then the value
    GEOMETRY = auto()  # held as WKB
    GEOGRAPHY = auto()
    LIST = auto()
    ARRAY = auto()  # a list of fixed length
    STRUCT = auto()
    MAP = auto()


INTEGER_RANGES: dict[Kind, tuple[int, int]] = {
    Kind.TINYINT: (-(2**7), 2**7 - 1),
    Kind.SMALLINT: (-(2**15), 2**15 - 1),
    Kind.INTEGER: (-(2**31), 2**31 - 1),
    Kind.BIGINT: (-(2**63), 2**63 - 1),
    Kind.HUGEINT: (1 - 10**38, 10**38 - 1),
    Kind.UTINYINT: (0, 2**8 - 1),
    Kind.USMALLINT: (0, 2**16 - 1),
    Kind.UINTEGER: (0, 2**32 - 1),
    Kind.UBIGINT: (0, 2**64 - 1),
}
MAX_PRECISION = 38
NO_CRS = ""  # of a spatial value that names no reference system, and adapts to the one beside it
VECTOR_ELEMENTS = (Kind.FLOAT, Kind.DOUBLE, Kind.INTEGER, Kind.BIGINT)

_TIMESTAMPS = (Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.TIMESTAMP_NS, Kind.TIMESTAMPTZ_NS)


@record(slots=True)
class SqlType:
    """A type. Build parameterised ones with the functions below."""

    kind: Kind
    precision: int = 0
    scale: int = 0
    length: int = 0  # of an ARRAY
    children: tuple[SqlType, ...] = ()  # the element, the key and value, or a struct's fields
    names: tuple[str, ...] = ()  # of a struct's fields
    crs: str | None = None  # of a spatial type; None is OGC:CRS84
    edges: str | None = None  # of a GEOGRAPHY; None is spherical
    is_file: bool = False  # a FILE is a STRUCT with fixed fields, and without equality or order
    origin: str | None = None  # of a FILE: the location of the table that its URIs are relative to

    @property
    def is_integer(self) -> bool:
        return self.kind in INTEGER_RANGES

    @property
    def is_floating(self) -> bool:
        return self.kind in (Kind.FLOAT, Kind.DOUBLE)

    @property
    def is_numeric(self) -> bool:
        return self.is_integer or self.is_floating or self.kind is Kind.DECIMAL

    @property
    def is_timestamp(self) -> bool:
        return self.kind in _TIMESTAMPS

    @property
    def is_zoned(self) -> bool:
        return self.kind in (Kind.TIMESTAMPTZ, Kind.TIMESTAMPTZ_NS)

    @property
    def is_spatial(self) -> bool:
        return self.kind in (Kind.GEOMETRY, Kind.GEOGRAPHY)

    @property
    def is_list(self) -> bool:
        return self.kind in (Kind.LIST, Kind.ARRAY)

    @property
    def is_vector(self) -> bool:
        """Whether a table keeps its length. Other arrays are stored as plain lists."""
        return self.length > 0 and self.element.kind in VECTOR_ELEMENTS

    @property
    def is_nested(self) -> bool:
        return self.is_list or self.kind in (Kind.STRUCT, Kind.MAP)

    @property
    def holds_variant(self) -> bool:
        if self.children:
            return any(child.holds_variant for child in self.children)
        return self.kind is Kind.VARIANT

    @property
    def holds_file(self) -> bool:
        return self.is_file or (bool(self.children) and any(c.holds_file for c in self.children))

    def with_files(self, file: SqlType) -> SqlType:
        """The type with `file` in the place of each FILE in it."""
        if self.is_file or not self.holds_file:
            return file if self.is_file else self
        return replace(self, children=tuple(child.with_files(file) for child in self.children))

    @property
    def element(self) -> SqlType:
        return self.children[0]

    def __str__(self) -> str:
        match self.kind:
            case Kind.DECIMAL:
                return f"DECIMAL({self.precision},{self.scale})"
            case Kind.LIST:
                return f"{self.element}[]"
            case Kind.ARRAY:
                return f"{self.element}[{self.length}]"
            case Kind.MAP:
                return f"MAP({self.children[0]}, {self.children[1]})"
            case Kind.STRUCT if self.is_file:
                return "FILE"
            case Kind.STRUCT:
                pairs = zip(self.names, self.children, strict=True)
                return f"STRUCT({', '.join(f'{quote_name(n)} {t}' for n, t in pairs)})"
            case Kind.GEOMETRY | Kind.GEOGRAPHY if self.crs or self.edges:
                texts = filter(None, (self.crs or "OGC:CRS84", self.edges))
                return f"{self.kind.name}({', '.join(map(quote_text, texts))})"
            case Kind.TIMESTAMPTZ:
                return "TIMESTAMP WITH TIME ZONE"
        return self.kind.name

    __repr__ = __str__


def quote_name(name: str) -> str:
    """A name as SQL shows it: quoted only where it is not a plain word."""
    return name if name.isidentifier() else quote_identifier(name)


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def decimal(precision: int, scale: int) -> SqlType:
    return SqlType(Kind.DECIMAL, precision, scale)


def list_of(element: SqlType) -> SqlType:
    return SqlType(Kind.LIST, children=(element,))


def array_of(element: SqlType, length: int) -> SqlType:
    return SqlType(Kind.ARRAY, length=length, children=(element,))


def map_of(key: SqlType, value: SqlType) -> SqlType:
    return SqlType(Kind.MAP, children=(key, value))


def struct_of(*fields: tuple[str, SqlType]) -> SqlType:
    return SqlType(
        Kind.STRUCT, children=tuple(t for _, t in fields), names=tuple(n for n, _ in fields)
    )


NULL = SqlType(Kind.NULL)
BOOLEAN = SqlType(Kind.BOOLEAN)
TINYINT = SqlType(Kind.TINYINT)
SMALLINT = SqlType(Kind.SMALLINT)
INTEGER = SqlType(Kind.INTEGER)
BIGINT = SqlType(Kind.BIGINT)
HUGEINT = SqlType(Kind.HUGEINT)
UTINYINT = SqlType(Kind.UTINYINT)
USMALLINT = SqlType(Kind.USMALLINT)
UINTEGER = SqlType(Kind.UINTEGER)
UBIGINT = SqlType(Kind.UBIGINT)
FLOAT = SqlType(Kind.FLOAT)
DOUBLE = SqlType(Kind.DOUBLE)
VARCHAR = SqlType(Kind.VARCHAR)
BLOB = SqlType(Kind.BLOB)
UUID = SqlType(Kind.UUID)
DATE = SqlType(Kind.DATE)
TIME = SqlType(Kind.TIME)
TIMESTAMP = SqlType(Kind.TIMESTAMP)
TIMESTAMPTZ = SqlType(Kind.TIMESTAMPTZ)
TIMESTAMP_NS = SqlType(Kind.TIMESTAMP_NS)
TIMESTAMPTZ_NS = SqlType(Kind.TIMESTAMPTZ_NS)
INTERVAL = SqlType(Kind.INTERVAL)
JSON = SqlType(Kind.JSON)
VARIANT = SqlType(Kind.VARIANT)
GEOMETRY = SqlType(Kind.GEOMETRY)
GEOGRAPHY = SqlType(Kind.GEOGRAPHY)
FILE_STRUCT = struct_of(
    ("uri", VARCHAR),
    ("offset", BIGINT),
    ("size", BIGINT),
    ("content_type", VARCHAR),
    ("checksum", VARCHAR),
    ("inline", BLOB),
)
FILE = replace(FILE_STRUCT, is_file=True)
