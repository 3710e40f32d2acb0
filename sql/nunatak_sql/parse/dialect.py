"""Our sqlglot dialect: DuckDB's, read strictly, with Iceberg's time travel.

It does not extend sqlglot's DuckDB dialect, whose generator takes long to import. Our grammar knows
a word by its text, so the tokenizer need only be told of symbols and literals.
"""

from typing import ClassVar

from sqlglot import tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import TokenType

from nunatak_sql.parse.query_grammar import QueryGrammar

# Template markers and other dialects' operators, which would swallow pieces of ours.
_FOREIGN = frozenset(
    {"{%", "{%+", "{%-", "%}", "+%}", "-%}", "{{+", "{{-", "+}}", "-}}", "??", "?::", "|>"}
    | {"&<", "&>", "-|-", "USER-DEFINED", "SQL SECURITY", "CLUSTER BY", "DISTRIBUTE BY"}
    | {"/*+", "SORT BY"}
)
_OPERATORS = ("<<", ">>", "!~", "!~*", "!~~", "!~~*", "//", "**", "^@", "@>", "<@")
_BASE = tokens.Tokenizer


class Nunatak(Dialect):
    NUMBERS_CAN_BE_UNDERSCORE_SEPARATED = True
    UNESCAPED_SEQUENCES = {"\\a": "a", "\\v": "v"}  # noqa: RUF012

    class Tokenizer(tokens.Tokenizer):
        COMMANDS: ClassVar[set[TokenType]] = set()
        KEYWORDS: ClassVar[dict[str, TokenType]] = {
            **{word: kind for word, kind in _BASE.KEYWORDS.items() if word not in _FOREIGN},
            **dict.fromkeys(_OPERATORS, TokenType.OPERATOR),
        }

        # `$` starts a parameter or a string such as $tag$...$tag$, and may stand inside a name.
        SINGLE_TOKENS: ClassVar = {**_BASE.SINGLE_TOKENS, "$": TokenType.PARAMETER}
        VAR_SINGLE_TOKENS: ClassVar = {"$"}
        HEREDOC_STRINGS: ClassVar = ["$"]
        HEREDOC_TAG_IS_IDENTIFIER = True
        HEREDOC_STRING_ALTERNATIVE = TokenType.PARAMETER

        # E'...' is the one kind of string with backslash escapes.
        BYTE_STRINGS: ClassVar = [(f"{letter}'", "'") for letter in "eE"]
        BYTE_STRING_ESCAPES: ClassVar = ["'", "\\"]
        DROP_UNKNOWN_ESCAPES = True
        NUMERIC_ESCAPES_ARE_BYTES = True
        # The base, the fewest and most digits, and the greatest value.
        NUMERIC_ESCAPES: ClassVar = {"x": (16, 1, 2, 255), "0": (8, 1, 3, 511)}

    Parser = QueryGrammar


DIALECT = Nunatak()
