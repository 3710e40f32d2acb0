"""Our sqlglot dialect: DuckDB's, read strictly, with Iceberg's time travel."""

from typing import ClassVar

from sqlglot.dialects.duckdb import DuckDB
from sqlglot.tokenizer_core import TokenType

from nunatak_sql.parse.query_grammar import QueryGrammar

# Template markers and other dialects' operators, which would swallow pieces of ours.
_FOREIGN = frozenset(
    {"{%", "{%+", "{%-", "%}", "+%}", "-%}", "{{+", "{{-", "+}}", "-}}", "??", "?::", "|>"}
    | {"&<", "&>", "-|-", "USER-DEFINED", "SQL SECURITY", "CLUSTER BY", "DISTRIBUTE BY"}
)


class Nunatak(DuckDB):
    class Tokenizer(DuckDB.Tokenizer):
        COMMANDS: ClassVar[set[TokenType]] = set()
        KEYWORDS: ClassVar[dict[str, TokenType]] = {
            **{k: v for k, v in DuckDB.Tokenizer.KEYWORDS.items() if k not in _FOREIGN},
            **dict.fromkeys(("<<", ">>", "!~", "!~*", "!~~", "!~~*"), TokenType.OPERATOR),
        }

    Parser = QueryGrammar


DIALECT = Nunatak()
