"""The grammar of CALL. Arguments go by position, or by name as in `table => 'db.t'`."""

from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.parse.syntax import Syntax, call, cast_to
from nunatak_sql.plan.call_statements import CallProcedure
from nunatak_sql.plan.statements import Statement


def _call(reader: StatementReader) -> Statement:
    name = reader.name()
    positional: list[Syntax] = []
    named: dict[str, Syntax] = {}

    def argument(reader: StatementReader) -> None:
        if reader.word(1) in ("=>", ":="):
            label = reader.label().lower()
            if label in named:
                raise reader.error(f'the argument "{label}" is given twice')
            reader.position += 1
            named[label] = _value(reader)
        elif named:
            raise reader.expected("a named argument, since one came before")
        else:
            positional.append(_value(reader))

    if not reader.accept("( )"):
        reader.bracketed(argument)
    return CallProcedure(name, tuple(positional), tuple(named.items()))


def _value(reader: StatementReader) -> Syntax:
    """An expression, or in any dialect Spark's `array(a, b)` or `map(k1, v1, k2, v2)`."""
    if not reader.at("ARRAY (", "MAP (") or reader.word(2) in ("[", "ARRAY", "SELECT"):
        return reader.expression()
    is_map = reader.expect("ARRAY", "MAP") == "MAP"
    items = () if reader.accept("( )") else reader.bracketed(StatementReader.expression)
    if not is_map:
        return call("list_value", *items)
    if len(items) % 2:
        raise reader.error("map takes keys and values in turn, but the last key has no value")
    texts = [cast_to(item, "VARCHAR") for item in items]
    return call("map", call("list_value", *texts[::2]), call("list_value", *texts[1::2]))


GRAMMAR = {"CALL": _call}
