"""`nunatak:///lake`: connections, transactions and what the dialect can do."""

import threading
from typing import Any

from sqlalchemy import URL, Engine, Table, types

from nunatak import dbapi
from nunatak.alchemy.compiler import DefinitionCompiler, Preparer, QueryCompiler
from nunatak.alchemy.reflection import Reflection
from nunatak.alchemy.types import JsonIndex, JsonPath, NativeInterval, TypeCompiler
from nunatak.alchemy.urls import DiscreetUrl, connect_arguments
from nunatak.session.catalogs import temporary_folder
from nunatak.session.targets import is_temporary

_AUTOCOMMIT, _SNAPSHOT = "AUTOCOMMIT", "REPEATABLE READ"


class NunatakDialect(Reflection):
    """What SQLAlchemy loads for a URL that starts with `nunatak://`.

    >>> from sqlalchemy import column, select
    >>> print(select(column("order")).offset(5).compile(dialect=NunatakDialect()))
    SELECT "order" OFFSET ?
    """

    name = "nunatak"
    driver = "nunatak"
    default_paramstyle = "qmark"

    preparer = Preparer
    statement_compiler = QueryCompiler
    ddl_compiler = DefinitionCompiler
    type_compiler_cls = TypeCompiler
    colspecs = {  # noqa: RUF012
        types.Interval: NativeInterval,
        types.JSON.JSONIndexType: JsonIndex,
        types.JSON.JSONPathType: JsonPath,
    }
    construct_arguments = [  # noqa: RUF012
        (Table, {"partitioned_by": None, "sorted_by": None, "properties": None})
    ]

    supports_statement_cache = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_native_uuid = True
    supports_multivalues_insert = True
    supports_default_values = True
    supports_empty_insert = False
    supports_comments = inline_comments = True
    supports_alter = False  # of constraints, which are then all met in CREATE TABLE
    postfetch_lastrowid = False
    div_is_floordiv = False

    def __init__(
        self, json_serializer: Any = None, json_deserializer: Any = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self._json_serializer, self._json_deserializer = json_serializer, json_deserializer
        self._folder: str | None = None
        self._lock = threading.Lock()

    @classmethod
    def import_dbapi(cls) -> Any:
        return dbapi

    @classmethod
    def engine_created(cls, engine: Engine) -> None:
        engine.url = DiscreetUrl(*engine.url)

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        target, options, properties = connect_arguments(url)
        return [], {"target": target, "url_properties": properties, **options}

    def connect(self, *arguments: Any, **options: Any) -> Any:
        """The properties in `connect_args` add to the URL's."""
        properties = {**options.pop("url_properties", {}), **(options.pop("properties", {}) or {})}
        if is_temporary(options.get("target"), options.get("catalog"), properties):
            # Not one shared connection, whose users would roll back each other's transactions.
            with self._lock:
                options["target"] = self._folder = self._folder or temporary_folder(self)[0]
        return dbapi.connect(*arguments, properties=properties, **options)

    def is_disconnect(self, e: Exception, connection: Any, cursor: Any) -> bool:
        return isinstance(e, dbapi.InterfaceError) and "connection is closed" in str(e)

    def do_ping(self, dbapi_connection: Any) -> bool:
        dbapi_connection.cursor().close()  # a query would begin a transaction
        return True

    def get_isolation_level_values(self, dbapi_conn: Any) -> list[Any]:
        return [_AUTOCOMMIT, _SNAPSHOT]

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        return _AUTOCOMMIT if dbapi_connection.autocommit else _SNAPSHOT

    def get_default_isolation_level(self, dbapi_conn: Any) -> Any:
        return _SNAPSHOT

    def set_isolation_level(self, dbapi_connection: Any, level: str) -> None:
        dbapi_connection.autocommit = level == _AUTOCOMMIT

    def detect_autocommit_setting(self, dbapi_conn: Any) -> bool:
        return bool(dbapi_conn.autocommit)
