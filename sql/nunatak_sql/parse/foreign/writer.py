"""From another dialect's syntax tree to DuckDB's text. Whatever is not listed here is refused."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from sqlglot import exp
from sqlglot.errors import ErrorLevel
from sqlglot.generator import Generator

from nunatak_sql.errors import NotSupportedError, suggestion
from nunatak_sql.limits import MAX_TRANSLATED_LENGTH, check_limit
from nunatak_sql.parse.foreign.rules import Rules
from nunatak_sql.parse.syntax import parts

# Parameters cross the translation as quoted names, since it may repeat or reorder them.
PARAMETER = "\0parameter "

_UNCHANGED = frozenset(
    getattr(exp, name)
    for name in """
        Select From Where Group Having Qualify Order Ordered Limit Offset Fetch LimitOptions
        With CTE Union Intersect Except Subquery Values Table TableAlias Join Alias Column Star Dot
        Rollup Cube GroupingSets WindowSpec Filter Literal Null Boolean Paren Var And Or Not EQ NEQ
        GT GTE LT LTE Is NullSafeEQ NullSafeNEQ Between In Exists Any All Case Mul Neg BitwiseAnd
        BitwiseOr BitwiseNot Distinct DataTypeParam Unnest
    """.split()  # noqa: SIM905
)
_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Div: "/",
    exp.Mod: "%",
    exp.IntDiv: "div",
    exp.Pow: "^",
    exp.RegexpLike: "rlike",
    exp.RegexpILike: "irlike",
}
_TYPES = {
    **{name: name for name in ("BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DATE")},
    **{name: name for name in ("DOUBLE", "DECIMAL", "VARCHAR", "TIME", "TIMESTAMP", "UUID")},
    "TEXT": "VARCHAR",
    "BINARY": "BLOB",
    "VARBINARY": "BLOB",
    "INTERVAL": "INTERVAL",
    **dict.fromkeys(("TIMESTAMPNTZ", "DATETIME"), "TIMESTAMP"),
    **dict.fromkeys(("TIMESTAMPTZ", "TIMESTAMPLTZ"), "TIMESTAMPTZ"),
}
_TAKE_A_UNIT = frozenset({"dateadd", "datediff", "date_trunc"})  # in Snowflake, without quotes
_TRIMS = {"": "trim", "BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}
_WHOLE_FRAME = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"


def _fits(time: str, type: exp.Expr) -> bool:
    """Whether the type's precision keeps every digit of the time's fraction of a second."""
    digits = len("".join(re.findall(r"\.(\d+)", time)))
    return all(size.name.isdecimal() and digits <= int(size.name) <= 6 for size in type.expressions)


class Writer(Generator):
    SEMI_ANTI_JOIN_WITH_SIDE = False
    STAR_EXCEPT = "EXCLUDE"

    def __init__(self, rules: Rules) -> None:
        super().__init__(dialect="duckdb", unsupported_level=ErrorLevel.IMMEDIATE, comments=False)
        self._rules = rules

    def sql(self, expression: Any, key: str | None = None, comment: bool = True) -> str:
        if key or not isinstance(expression, exp.Expr) or type(expression) in _UNCHANGED:
            return super().sql(expression, key, comment)
        if type(expression) in _OPERATORS:
            operands = parts(expression, "this", "expression", "typed", "safe", "full_match")[:2]
            return self._apply(_OPERATORS[type(expression)], operands)
        write = getattr(self, f"_write_{expression.key}", None)
        if write is None:
            self._refuse(re.sub("(?<=[a-z])(?=[A-Z])", " ", type(expression).__name__).upper())
        text: str = write(expression)
        return text

    def _refuse(self, construct: str, hint: str = "") -> NoReturn:
        dialect = self._rules.name
        raise NotSupportedError(f"{construct} is not supported in the {dialect} dialect.{hint}")

    def _apply(self, name: str, args: Sequence[exp.Expr | str], order: str = "") -> str:
        templates, key = self._rules.templates, f"{name}/{len(args)}"
        texts = list(map(self._operand, args))
        if key in self._rules.formats:
            texts[1] = self._format(args[1], self._rules.formats[key])
        if key not in templates:
            key, texts = f"{name}/*", [", ".join(texts)]
        if key not in templates:
            known = {signature.rpartition("/")[0] for signature in templates}
            if name in known:
                self._refuse(f'"{name}" with {len(args)} arguments')
            self._refuse(f'The function "{name}"', suggestion(name, known))
        text = templates[key].format(*texts, order=order)
        check_limit(len(text), MAX_TRANSLATED_LENGTH, "characters in a translated expression")
        return text

    def _operand(self, node: exp.Expr | str) -> str:
        needs_brackets = isinstance(node, exp.Binary | exp.Predicate | exp.Not | exp.Neg)
        return f"({self.sql(node)})" if needs_brackets else self.sql(node)

    def _format(self, node: exp.Expr | str, codes: Mapping[str, str]) -> str:
        """A format of dates as strftime's."""
        if not isinstance(node, exp.Literal) or not node.is_string:
            self._refuse("A format that is not a constant string")
        pattern = "|".join(map(re.escape, sorted(codes, key=len, reverse=True)))
        pieces = re.findall(rf"{pattern}|.", node.name, re.DOTALL)
        for before, piece in zip(["", *pieces], pieces, strict=False):
            is_longer_code = piece.isalpha() and before.endswith(piece[0])
            if is_longer_code or (piece not in codes and piece not in " -/:.,_"):
                self._refuse(f"The format '{node.name}'")
        return self.sql(exp.Literal.string("".join(codes.get(p, p) for p in pieces)))

    def _write_identifier(self, node: exp.Identifier) -> str:
        if node.name.startswith(PARAMETER):
            return "$" + node.name.removeprefix(PARAMETER)
        if node.quoted:
            return self.identifier_sql(node)
        is_label = isinstance(node.parent, exp.Alias | exp.TableAlias)
        return self._rules.fold(node.name) if is_label else node.name

    def _write_rawstring(self, node: exp.Expr) -> str:
        return self.sql(exp.Literal.string(node.name))

    def _write_anonymous(self, node: exp.Expr, order: str = "") -> str:
        name, args = node.name.lower(), list(node.expressions)
        if isinstance(node.parent, exp.Dot) and node.arg_key == "expression":
            self._refuse(f'A qualified call of "{name}"')
        if name in ("current_date", "current_timestamp") and not args:
            return name
        if name == "date_part" and len(args) == 2 and isinstance(args[0], exp.Literal | exp.Column):
            return self._write_extract(exp.Extract(this=args[0], expression=args[1]))
        if name in ("struct", "named_struct") and self._rules.name == "spark":
            return self._struct(name, args)
        if name in _TAKE_A_UNIT and self._rules.name == "snowflake" and args:
            args[0] = exp.Literal.string(args[0].name)
        if args and isinstance(args[-1], exp.Distinct) and len(args[-1].expressions) > 1:
            if name not in ("string_agg", "listagg"):
                self._refuse(f'"{name}" of several DISTINCT values')
            args = [f"DISTINCT {self.sql(args[-1].expressions[0])}", *args[-1].expressions[1:]]
        return self._apply(name, args, order)

    def _struct(self, function: str, args: list[exp.Expr]) -> str:
        if function == "struct":
            names = [
                arg.output_name if isinstance(arg, exp.Alias | exp.Column) else f"col{number}"
                for number, arg in enumerate(args, 1)
            ]
            values = [arg.unalias() for arg in args]
        else:
            names, values = [arg.name for arg in args[::2] if arg.is_string], args[1::2]
        if not args or len(names) != len(values) or any(value.is_star for value in values):
            self._refuse(f'"{function}" without a constant name for each value')
        keys = (self.sql(exp.Literal.string(name)) for name in names)
        fields = (f"{key}: {self._operand(value)}" for key, value in zip(keys, values, strict=True))
        return f"{{{', '.join(fields)}}}"

    def _write_withingroup(self, node: exp.Expr) -> str:
        order = " " + self.sql(node, "expression").strip()
        if node.this.name.lower() == "listagg":
            return self._write_anonymous(node.this, order)
        return f"{self.sql(node, 'this')} WITHIN GROUP ({order})"

    def _write_window(self, node: exp.Window) -> str:
        text = self.window_sql(node)
        call = node.this.this if isinstance(node.this, exp.IgnoreNulls) else node.this
        by_position = call.name.lower() in ("first_value", "last_value", "nth_value")
        if by_position and self._rules.name == "snowflake" and not node.args.get("spec"):
            return f"{text[:-1]} {_WHOLE_FRAME})"
        return text

    def _write_ignorenulls(self, node: exp.Expr) -> str:
        if isinstance(node.this, exp.Anonymous) and not isinstance(node.parent, exp.Anonymous):
            return f"{self.sql(node, 'this')[:-1]} IGNORE NULLS)"
        return f"{self.sql(node, 'this')} IGNORE NULLS"

    def _write_lambda(self, node: exp.Expr) -> str:
        if len(node.expressions) != 1:
            self._refuse("A lambda with several parameters")
        return f"lambda {self.sql(node.expressions[0])}: {self.sql(node, 'this')}"

    def _write_if(self, node: exp.Expr) -> str:
        return self._apply("if", [arg for arg in parts(node, "this", "true", "false") if arg])

    def _write_currentdate(self, node: exp.Expr) -> str:
        parts(node)
        return "current_date"

    def _write_currenttimestamp(self, node: exp.Expr) -> str:
        parts(node)
        return "current_timestamp"

    def _write_extract(self, node: exp.Expr) -> str:
        template = self._rules.parts.get(node.name.lower())
        if template is None:
            self._refuse(f"Extracting {node.name.upper()}")
        return template.format(self.sql(node, "expression"))

    def _write_substring(self, node: exp.Expr) -> str:
        this, start, length = parts(node, "this", "start", "length", "zero_start")[:3]
        return self._apply("substring", [this, start or "1", *filter(None, [length])])

    def _write_strposition(self, node: exp.Expr) -> str:
        return self._apply("position", parts(node, "substr", "this"))

    def _write_trim(self, node: exp.Expr) -> str:
        this, characters, side = parts(node, "this", "expression", "position")
        name = _TRIMS[side or ""]
        if characters:
            return f"{name}({self.sql(this)}, {self.sql(characters)})"
        return self._apply(name, [this])

    def _write_overlay(self, node: exp.Expr) -> str:
        return self.overlay_sql(node)  # type: ignore[arg-type]

    def _write_dpipe(self, node: exp.Expr) -> str:
        return f"__concat({self.sql(node, 'this')}, {self.sql(node, 'expression')})"

    def _write_like(self, node: exp.Expr, escape: exp.Expr | None = None) -> str:
        this, pattern, negated = parts(node, "this", "expression", "negate")
        text = f"{self._operand(this)} {'NOT ' * bool(negated)}{node.key} {self._operand(pattern)}"
        if escape:
            return f"{text} ESCAPE {self.sql(escape)}"
        is_plain = pattern.is_string and "\\" not in pattern.name
        return f"{text} ESCAPE '\\'" if self._rules.like_escapes and not is_plain else text

    _write_ilike = _write_like

    def _write_escape(self, node: exp.Expr) -> str:
        if not isinstance(node.this, exp.Like | exp.ILike):
            self._refuse("ESCAPE outside LIKE")
        return self._write_like(node.this, node.expression)

    def _write_array(self, node: exp.Expr) -> str:
        if node.expressions and isinstance(node.expressions[0], exp.Select):
            return f"ARRAY({self.sql(node.expressions[0])})"
        return f"[{', '.join(map(self.sql, node.expressions))}]"

    def _write_bracket(self, node: exp.Expr) -> str:
        return self._apply("[]", [node.this, *node.expressions])

    def _write_tuple(self, node: exp.Expr) -> str:
        items = node.expressions
        if isinstance(node.parent, exp.Values) and len(items) == 1 and self._is_row(items[0]):
            items = items[0].expressions  # as Trino stores the rows of a view's VALUES
        members = ", ".join(map(self.sql, items))
        if not isinstance(node.parent, exp.Predicate):
            return f"({members})"
        if not node.parent.args.get("query"):
            self._refuse("Comparing rows, other than by IN with a subquery,")
        return f'"row"({members})'

    def _is_row(self, node: exp.Expr) -> bool:
        is_call = isinstance(node, exp.Anonymous) and node.name.lower() == "row"
        return is_call and self._rules.name == "trino"

    def _write_interval(self, node: exp.Expr) -> str:
        amount, unit, _ = parts(node, "this", "unit", "fraction_in_string")
        if not isinstance(amount, exp.Literal):
            self._refuse("An INTERVAL that is not a constant")
        text = exp.Literal.string(f"{amount.name} {self.sql(unit)}".strip())
        return f"CAST({self.sql(text)} AS INTERVAL)"

    def _write_lateral(self, node: exp.Expr) -> str:
        if not node.args.get("view"):
            return self.lateral_sql(node)  # type: ignore[arg-type]
        source = f"{self.sql(node, 'this')} AS {self.sql(node, 'alias')}"
        return f" LEFT JOIN {source} ON true" if node.args.get("outer") else f" CROSS JOIN {source}"

    def _write_version(self, node: exp.Expr) -> str:
        if (kind := node.text("kind").upper()) != "AS OF":
            self._refuse(f"FOR {node.name} {kind}")
        return f"FOR {node.name} AS OF {self.sql(node, 'expression')}"

    def _write_cast(self, node: exp.Expr) -> str:
        this, to, *_ = parts(node, "this", "to", "safe", "requires_string")
        if this.is_string and to.is_type(*exp.DataType.TEMPORAL_TYPES) and _fits(this.name, to):
            to.set("expressions", None)
        if self._is_row(this) and to.is_type("struct") and not isinstance(node, exp.TryCast):
            return self._typed_row(this.expressions, to.expressions)
        value, type = self.sql(this), self.sql(to)
        if to.is_type(*exp.DataType.INTEGER_TYPES):
            value = self._apply("as_integer", [value])
        elif type == "VARCHAR":
            value = self._apply("as_text", [value])
            if to.expressions and self._rules.name in ("postgres", "trino"):
                value = f"left({value}, {self.sql(to.expressions[0])})"
        return f"{'TRY_' * isinstance(node, exp.TryCast)}CAST({value} AS {type})"

    _write_trycast = _write_cast

    def _typed_row(self, values: Sequence[exp.Expr], fields: Sequence[exp.Expr]) -> str:
        """Each field is cast by the dialect's rules."""
        if len(values) != len(fields) or not all(isinstance(f, exp.ColumnDef) for f in fields):
            self._refuse("A cast to a ROW without a name for each value")
        args: list[exp.Expr] = []
        for value, field in zip(values, fields, strict=True):
            args += [exp.Literal.string(field.name), exp.Cast(this=value, to=field.args["kind"])]
        return self._struct("named_struct", args)

    def _write_datatype(self, node: exp.Expr) -> str:
        name = getattr(node.this, "name", "")
        if name == "ARRAY" and node.expressions:
            return f"{self.sql(node.expressions[0])}[]"
        if name not in _TYPES:
            self._refuse(f"The type {node.sql(self._rules.name)}")
        if not node.expressions or _TYPES[name] == "VARCHAR":
            return self._rules.types.get(name, _TYPES[name])
        return f"{_TYPES[name]}({', '.join(map(self.sql, node.expressions))})"
