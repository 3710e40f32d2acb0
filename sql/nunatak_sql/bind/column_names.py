"""The name of a result column without an alias: its expression, as DuckDB prints it."""

import re
from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from nunatak_sql.bind.types import KINDS
from nunatak_sql.bind.windows import written_out
from nunatak_sql.parse import syntax
from nunatak_sql.parse.keywords import COLUMN_NAMES, KEYWORDS
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.types import Kind, quote_identifier, quote_text

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_COLLECTED = "CASE  WHEN ((array_agg(#1) IS NULL)) THEN (list_value()) ELSE array_agg(#1) END"
_RENAMED = {"percentile_cont": "quantile_cont", "percentile_disc": "quantile_disc"}


def column_name(node: Syntax, named_windows: Mapping[str, Syntax]) -> str:
    return _Printer(named_windows).text(node)


def _quoted(name: str) -> str:
    if _PLAIN.fullmatch(name) and name.upper() not in KEYWORDS:
        return name
    return quote_identifier(name)


def _path(names: Iterable[str]) -> str:
    return ".".join(map(_quoted, names))


def _number(text: str) -> str:
    if "e" in text.lower():
        return repr(float(text))
    return re.sub(r"^(-?)0+(?=\d)", r"\1", text).removesuffix(".")


class _Printer:
    def __init__(self, named_windows: Mapping[str, Syntax]) -> None:
        self._named_windows = named_windows

    def text(self, node: Syntax | None) -> str:
        if node is None:
            return ""
        return self._leaf(node) or self._expression(node) or self._query(node) or node.key

    def _list(self, nodes: Iterable[Syntax] | None, before: str = "") -> str:
        return before + ", ".join(map(self.text, nodes)) if nodes else ""

    def _after(self, before: str, node: Syntax | None) -> str:
        return before + self.text(node) if node else ""

    def _leaf(self, node: Syntax) -> str | None:
        match node:
            case syntax.Name():
                return _path(node.args["parts"])
            case syntax.Resolved():
                return _quoted(node.this.name)
            case exp.Literal():
                is_string = node.args["is_string"]
                return quote_text(node.this) if is_string else _number(node.this)
            case exp.Null() | exp.All():
                return node.key.upper()
            case exp.Boolean():
                word = str(node.this).lower()
                return word if node.args.get("bare") else f"CAST('{word[0]}' AS BOOLEAN)"
            case exp.Placeholder():
                return f"${node.this}"
            case exp.PositionalColumn():
                return f"#{node.this}"
            case exp.Star():
                return "".join(f"{_quoted(part)}." for part in node.args.get("table") or ()) + "*"
        return None

    def _expression(self, node: Syntax) -> str | None:
        text, args = self.text, node.args
        match node:
            case syntax.Operator():
                return self._operator(node.this, args["operands"])
            case syntax.Function():
                return self._call(node)
            case syntax.TypeName():
                return self._type(node)
            case exp.Cast():
                word = "TRY_CAST" if args.get("safe") else "CAST"
                return f"{word}({text(node.this)} AS {text(args['to'])})"
            case exp.Case():
                return self._case(node.this, args["ifs"], args["default"])
            case exp.In():
                word = "NOT IN" if args["negated"] else "IN"
                return f"({text(node.this)} {word} ({self._list(node.expressions)}))"
            case exp.Between():
                return f"({text(node.this)} BETWEEN {text(args['low'])} AND {text(args['high'])})"
            case exp.Interval():
                return self._interval(node.this, args["unit"])
            case exp.Bracket():
                return f"{text(node.this)}[{text(args['index'])}]"
            case exp.Slice():
                bounds = f"{text(args['start'])}:{text(args['stop'])}"
                return f"{text(node.this)}[{bounds}{self._after(':', args['step'])}]"
            case exp.Dot():
                return f"({text(node.this)}).{_quoted(args['name'])}"
            case exp.Paren() | exp.Where() | exp.Having() | exp.Qualify():
                return text(node.this)
            case exp.Array() if args.get("query"):
                return f"(SELECT {_COLLECTED} FROM {text(args['query'])})"
            case exp.Array():
                return f"(ARRAY[{self._list(node.expressions)}])"
            case exp.Lambda():
                return f"(lambda {', '.join(args['names'])}: {text(node.this)})"
            case exp.Kwarg():
                return f"{_quoted(node.this)} := {text(node.expression)}"
            case exp.Ordered():
                nulls = args["nulls"] and f"NULLS {args['nulls']}"
                return " ".join(filter(None, [text(node.this), args["direction"], nulls]))
            case exp.Exists():
                return f"EXISTS{text(node.this)}"
            case syntax.Quantified():
                return self._quantified(node)
        return None

    def _operator(self, name: str, operands: Sequence[Syntax]) -> str:
        texts = list(map(self.text, operands))
        if len(texts) > 1:
            return "(" + f" {name} ".join(texts) + ")"
        if name.startswith("IS "):
            return f"({texts[0]} {name})"
        if name == "!":
            return f"(({texts[0]})!)"
        return f"(NOT {texts[0]})" if name == "NOT" else f"{name}({texts[0]})"

    def _quantified(self, node: Syntax) -> str:
        name, query, every = node.args["operator"], node.args["query"], node.args.get("every")
        source = self.text(query)
        if not isinstance(query, exp.Subquery):
            source = f"(SELECT unnest({source}))"
        test = f"({self.text(node.this)} {syntax.OPPOSITES[name] if every else name} ANY{source})"
        return f"(NOT {test})" if every else test

    def _case(self, subject: Syntax | None, branches: Sequence[Syntax], default: Syntax) -> str:
        whens = ""
        for branch in branches:
            test = (
                self._operator("=", [subject, branch.this]) if subject else self.text(branch.this)
            )
            whens += f" WHEN ({test}) THEN ({self.text(branch.args['true'])})"
        return f"CASE {whens} ELSE {self.text(default)} END"

    def _interval(self, amount: Syntax, unit: str) -> str:
        text = f"CAST({self.text(amount)} AS DOUBLE)"
        if unit not in syntax.FRACTIONAL_UNITS:
            text = f"CAST(trunc({text}) AS {'BIGINT' if unit in syntax.LONG_UNITS else 'INTEGER'})"
        return f"to_{unit}({text})"

    def _type(self, node: Syntax) -> str:
        kind = KINDS.get(node.this)
        sizes = ", ".join(map(str, node.args.get("sizes") or ()))
        children = list(map(self.text, node.args.get("children") or ()))
        match kind:
            case Kind.LIST | Kind.ARRAY:
                return f"{children[0]}[{sizes}]"
            case Kind.MAP:
                return f"MAP({', '.join(children)})"
            case Kind.STRUCT:
                fields = zip(node.args["names"], children, strict=True)
                return f"STRUCT({', '.join(f'{_quoted(n)} {t}' for n, t in fields)})"
            case Kind.DECIMAL if sizes:
                return f"DECIMAL({sizes})"
            case Kind.TIMESTAMPTZ:
                return '"TIMESTAMP WITH TIME ZONE"'
            case Kind.JSON:
                return f'"{node.meta.get("spelling", "json")}"'
            case Kind.FLOAT if sizes:
                return "FLOAT" if int(sizes) <= 24 else '"DOUBLE"'
            case Kind.VARCHAR if sizes:
                return f"VARCHAR({sizes})"
            case None:
                return str(node.this)
        return kind.name if kind.name in COLUMN_NAMES else f'"{kind.name}"'

    def _call(self, node: Syntax) -> str:
        name, args = node.this, node.args
        operands = [arg for arg in node.expressions if not isinstance(arg, exp.Star)]
        inside = self._list(operands)
        if name in ("coalesce", "ifnull", "grouping", "grouping_id", "try"):
            return f"{name.replace('ifnull', 'coalesce').removesuffix('_id').upper()}({inside})"
        if name == "if" and len(operands) == 3:
            return self._case(None, [exp.If(this=operands[0], true=operands[1])], operands[2])
        if name == "date" and len(operands) == 1:
            return f"CAST({inside} AS DATE)"
        order: list[Syntax] = args.get("order") or []
        sorts_itself = len(order) == 1 and self.text(order[0].this) == inside
        if name == "list" and sorts_itself and not args.get("over"):
            return self._sorted_list(node, order[0])
        if name == "mode" and args.get("within_group"):
            return f'"mode"() WITHIN GROUP ({self._list(args["within_group"], " ORDER BY ")})'
        if name == "count" and not operands and not args.get("over"):
            name = "count_star"
        inside = "DISTINCT " * bool(args.get("distinct")) + inside
        inside += self._list(args.get("order") or args.get("within_group"), " ORDER BY ")
        inside += " IGNORE NULLS" * (args.get("nulls") == "IGNORE")
        if not args.get("over"):
            name = _quoted(_RENAMED.get(name, name))
        owner = args.get("schema") or self.text(args.get("receiver"))
        text = f"{owner}.{name}({inside})" if owner else f"{name}({inside})"
        if args.get("filter"):
            text += f" FILTER (WHERE {self.text(args['filter'])})"
        return f"{text} OVER ({self._window(args['over'])})" if args.get("over") else text

    def _sorted_list(self, node: Syntax, key: Syntax) -> str:
        direction, nulls = key.args["direction"], key.args["nulls"]
        direction = f"{direction}ENDING" if direction else "ORDER_DEFAULT"
        nulls = f"NULLS {nulls}" if nulls else "ORDER_DEFAULT"
        unsorted = self.text(syntax.Function(**{**node.args, "order": None}))
        return f"list_sort({unsorted}, '{direction}', '{nulls}')"

    def _window(self, window: Syntax) -> str:
        if (window.args.get("alias") or "").lower() in self._named_windows:
            window = written_out(window, self._named_windows)
        clauses = [
            window.args.get("alias"),
            self._list(window.args.get("partition_by"), "PARTITION BY "),
            self._list(window.args.get("order"), "ORDER BY "),
        ]
        if spec := window.args.get("spec"):
            start, end = (
                f"{self.text(spec.args[edge])} {spec.args[f'{edge}_side']}".lstrip()
                for edge in ("start", "end")
            )
            frame = f"{spec.args['kind']} BETWEEN {start} AND {end}"
            if spec.args["exclude"] not in (None, "NO OTHERS"):
                frame += f" EXCLUDE {spec.args['exclude']}"
            if frame != "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW":
                clauses.append(frame)
        return " ".join(filter(None, clauses))

    def _query(self, node: Syntax) -> str | None:
        text, args = self.text, node.args
        match node:
            case exp.Subquery():
                return f"({text(node.this)})"
            case exp.Select():
                return self._select(node) + self._modifiers(node)
            case exp.SetOperation():
                word = node.key.upper() + " ALL" * (not args["distinct"])
                word += " BY NAME" * args["by_name"]
                return (
                    f"({text(node.this)}) {word} ({text(node.expression)}){self._modifiers(node)}"
                )
            case exp.With():
                ctes = self._list(node.expressions)
                return f"WITH {'RECURSIVE ' * args['recursive']}{ctes}{text(node.this)}"
            case exp.CTE():
                return f"{text(args['alias'])} AS ({text(node.this)})"
            case exp.Alias():
                return f"{text(node.this)} AS {_quoted(args['alias'])}"
            case syntax.Relation():
                return f"{text(node.this)} AS {text(args['alias'])}"
            case exp.TableAlias():
                columns = ", ".join(map(_quoted, args.get("columns") or ()))
                return _quoted(node.this) + (columns and f"({columns})")
            case exp.Table():
                return _path(args["parts"])
            case exp.TableFromRows():
                return f"{_quoted(node.this)}({self._list(node.expressions)})"
            case exp.Values():
                return self._list(node.expressions, "VALUES ")
            case exp.Tuple():
                return f"({self._list(node.expressions)})"
            case exp.Join():
                return self._join(node)
        return None

    def _select(self, node: Syntax) -> str:
        args, group = node.args, node.args.get("group")
        return (
            self._list(node.expressions, "SELECT DISTINCT " if args.get("distinct") else "SELECT ")
            + self._after(" FROM ", args.get("from_"))
            + self._after(" WHERE ", args.get("where"))
            + (self._list(group.expressions or [exp.All()], " GROUP BY ") if group else "")
            + self._after(" HAVING ", args.get("having"))
            + self._after(" QUALIFY ", args.get("qualify"))
        )

    def _modifiers(self, node: Syntax) -> str:
        limit = node.args.get("limit")
        return (
            self._list(node.args.get("order"), " ORDER BY ")
            + self._after(" LIMIT ", limit and limit.expression)
            + self._after(" OFFSET ", node.args.get("offset"))
        )

    def _join(self, node: Syntax) -> str:
        args = node.args
        left, right = self.text(node.this), self.text(node.expression)
        if args["method"] in ("COMMA", "CROSS"):
            return f"{left} , {right}"
        words = " ".join(filter(None, [args["method"], args["kind"], "JOIN"]))
        if args.get("using"):
            return f"{left} {words} {right} USING ({', '.join(map(_quoted, args['using']))})"
        condition = f" ON ({self.text(args['on'])})" if args.get("on") else ""
        return f"{left} {words} {right}{condition}"
