"""The public surface as text: `python -m compat.surface` prints what `surface.txt` must hold."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import entry_points
from unittest import mock

import click

import nunatak
from nunatak import dbapi
from nunatak.alchemy.dialect import NunatakDialect
from nunatak.cli import dot_commands
from nunatak.connection import Options
from nunatak.notebook import runner
from nunatak.scan.inspection.tables import METADATA_TABLES
from nunatak.session import settings
from nunatak.session.statements.calls import PROCEDURES

# Of the names with an underscore, those that Python and notebooks call for a user.
PROTOCOLS = ("__enter__", "__exit__", "__iter__", "__next__", "__str__", "_repr_html_")


def signature(function: object) -> str:
    """With annotations as the source spells them, and without `self`."""
    found = inspect.signature(function)
    spelt = [p.replace(annotation=_Spelt.of(p.annotation)) for p in found.parameters.values()]
    text = found.replace(
        parameters=[p for p in spelt if p.name != "self"],
        return_annotation=_Spelt.of(found.return_annotation),
    )
    return str(text)


class _Spelt(str):
    __repr__ = str.__str__

    @classmethod
    def of(cls, annotation: object) -> object:
        return cls(annotation) if isinstance(annotation, str) else annotation


def names(module: object) -> Iterator[str]:
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value) or value in (nunatak.Connection, dbapi.Connection):
            yield name + signature(value)
        elif isinstance(value, str | int):
            yield f"{name} = {value!r}"
        else:
            yield name


def members(instance: object, inherited: object = None) -> Iterator[str]:
    """Of an object, and not of its class, so that what `__init__` sets is seen too."""
    kind = type(instance)
    for name in sorted(set(dir(instance)) - set(dir(inherited) if inherited else ())):
        member = inspect.getattr_static(kind, name, None)
        if name.startswith("_") and not (name in PROTOCOLS and inspect.isfunction(member)):
            continue
        if inspect.isfunction(member):
            yield name + signature(member)
        elif isinstance(member, property):
            returned = member.fget.__annotations__["return"]
            yield f"{name}: {returned}" + " (read-only)" * (member.fset is None)
        elif isinstance(instance, Exception) or name not in getattr(kind, "__annotations__", {}):
            yield name
        else:
            yield f"{name}: {type(getattr(instance, name)).__name__}"


def errors(base: type = Exception, depth: int = 0) -> Iterator[str]:
    for name in nunatak.__all__:
        kind = getattr(nunatak, name)
        if inspect.isclass(kind) and kind.__bases__ == (base,):
            own = ", ".join(members(kind(""), base("")))
            yield "  " * depth + name + (f" ({own})" if own else "")
            yield from errors(kind, depth + 1)


def options() -> Iterator[str]:
    for name, annotation in Options.__annotations__.items():
        yield f"{name}: {annotation.__forward_arg__}"


def sql_settings() -> Iterator[str]:
    defaults = settings.Settings()
    for name in sorted(settings._READERS):
        by_machine = name in ("threads", "memory_limit")
        default = "(by the machine)" if by_machine else repr(getattr(defaults, name))
        aliases = [alias for alias, meant in settings._ALIASES.items() if meant == name]
        yield f"{name} = {default}" + "".join(f", also {alias}" for alias in aliases)


def procedures() -> Iterator[str]:
    for name in PROCEDURES:
        parameters = import_module(f"nunatak.session.procedures.{name}").PROCEDURE.parameters
        spelt = (f"{p.name} {p.type}" + " = NULL" * (not p.required) for p in parameters)
        yield f"system.{name}({', '.join(spelt)})"


def magics() -> Iterator[str]:
    shell = mock.MagicMock()
    shell.magics_manager.magics = {"line": {}, "cell": {}}
    nunatak.load_ipython_extension(shell)
    for (magic, kind, name), _ in shell.register_magic_function.call_args_list:
        yield f"%{name} ({kind})"
        usage = re.findall(r"(?m)^ *(%+nunatak.*?) {3}", magic.__doc__)
    yield from usage
    yield f"commands: {', '.join(runner.COMMANDS)}"


def command(name: str, found: click.Command) -> Iterator[str]:
    yield name
    for parameter in found.params:
        info = parameter.to_info_dict()
        is_argument = isinstance(parameter, click.Argument)
        words = [parameter.metavar or parameter.name.upper()] if is_argument else []
        words += [] if is_argument else ["/".join(info["opts"] + info["secondary_opts"])]
        if choices := info["type"].get("choices"):
            words.append("|".join(choices))
        elif not is_argument and not info["is_flag"]:
            words.append(parameter.metavar or parameter.type.name.upper())
        words += ["(required)"] * info["required"] + ["(repeats)"] * info["multiple"]
        default = parameter.default
        if isinstance(default, str | float | int) and default and parameter.name != "threads":
            words.append(f"= {default}")
        yield "  " + " ".join(words)
    for inner_name, inner in getattr(found, "commands", {}).items():
        yield from command(f"{name} {inner_name}", inner)


def commands() -> Iterator[str]:
    scripts = entry_points(group="console_scripts")
    for name in sorted(name for name in scripts.names if name.startswith("nunatak")):
        yield from command(name, scripts[name].load())


def sections() -> dict[str, list[str]]:
    with nunatak.connect() as con, dbapi.connect() as db:
        con.sql("CREATE TABLE t (x INTEGER)")
        cursor = db.cursor().execute("SELECT 1")
        ((_, table_options),) = NunatakDialect.construct_arguments
        found = {
            "nunatak": names(nunatak),
            "nunatak, beside __all__": (
                name
                for name, value in vars(nunatak).items()
                if not (name.startswith("_") or name in nunatak.__all__ or inspect.ismodule(value))
            ),
            "Options of connect": options(),
            "Connection": members(con),
            "Connection.last_metrics": members(con.last_metrics),
            "What Connection.explain returns": members(con.explain("SELECT 1")),
            "What Connection.history returns": members(con.history("t")),
            "What Connection.health returns": members(con.health("t")),
            "Errors": errors(),
            "nunatak.dbapi": names(dbapi),
            "dbapi.Connection, beyond Connection": members(db, con),
            "dbapi.Cursor": members(cursor),
            "An item of Cursor.description": cursor.description[0]._fields,
            "Settings": sql_settings(),
            "Procedures": procedures(),
            "Metadata tables": sorted(METADATA_TABLES),
            "Magics": magics(),
            "Commands": commands(),
            "Commands of the shell": (
                f"{name} {each.argument}".strip() for name, each in dot_commands.COMMANDS.items()
            ),
            "Modes of the shell": dot_commands.MODES,
            "SQLAlchemy's table options": (f"nunatak_{name}" for name in table_options),
        }
        return {title: list(lines) for title, lines in found.items()}


def listing() -> str:
    return "\n".join("\n".join([f"# {title}", *lines, ""]) for title, lines in sections().items())


if __name__ == "__main__":
    print(listing(), end="")
