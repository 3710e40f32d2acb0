"""The grammar of type names."""

from sqlglot.tokenizer_core import TokenType

from nunatak_sql.limits import MAX_QUERY_DEPTH, check_limit
from nunatak_sql.parse.cursor import Cursor
from nunatak_sql.parse.keywords import RESERVED
from nunatak_sql.parse.syntax import TypeName

_TWO_WORDS = frozenset({"DOUBLE PRECISION", "CHARACTER VARYING", "CHAR VARYING"})
_INTERVAL_FIELDS = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")


class TypeGrammar(Cursor):
    def type_name(self, depth: int = 0) -> TypeName:
        check_limit(depth, MAX_QUERY_DEPTH, "levels of nested types")
        found = self._simple_type(depth)
        while True:
            keyword = self._take("ARRAY")
            if self._take("["):
                sizes = [] if self._peek() == "]" else [self._size()]
                self._expect("]")
            elif keyword:
                sizes = []
            else:
                return found
            depth += 1
            check_limit(depth, MAX_QUERY_DEPTH, "levels of nested types")
            found = TypeName(this="ARRAY" if sizes else "LIST", children=[found], sizes=sizes)

    def _simple_type(self, depth: int = 0) -> TypeName:
        word = self._peek()
        if word in ("UNION", "ENUM") and self._peek(1) == "(":
            self._refuse(f"The type {word}")
        if word in RESERVED or not (self._is_label() or word in _TWO_WORDS):
            self._fail("a type")
        spelling = self._text()
        name = spelling.upper()
        if name in ("STRUCT", "ROW"):
            fields = self._bracketed_list(lambda: (self._name(), self.type_name(depth + 1)))
            return TypeName(
                this="STRUCT", names=[n for n, _ in fields], children=[t for _, t in fields]
            )
        if name == "MAP":
            children = self._bracketed_list(lambda: self.type_name(depth + 1))
            return TypeName(this="MAP", children=children)
        sizes = self._bracketed_list(self._modifier) if self._peek() == "(" else []
        if name in ("TIME", "TIMESTAMP"):
            if self._take("WITH", "TIME", "ZONE"):
                name += "TZ"
            else:
                self._take("WITHOUT", "TIME", "ZONE")
        if name == "INTERVAL" and self._peek() in _INTERVAL_FIELDS:
            self._refuse(f"The type INTERVAL {self._peek()}")
        found = TypeName(this=name, sizes=sizes)
        found.meta["spelling"] = spelling  # for the name of a column
        return found

    def _modifier(self) -> int | str:
        return self._label() if self._is_string() or self._is_label() else self._size()

    def _size(self) -> int:
        text = self._curr.text
        if self._curr.token_type is not TokenType.NUMBER or not text.isdigit() or len(text) > 19:
            self._fail("a whole number")
        return int(self._text())
