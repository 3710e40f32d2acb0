"""The syntax tree: sqlglot's, with a few nodes of our own for what its nodes would lose."""

from typing import TypeAlias

from sqlglot import exp

Syntax: TypeAlias = exp.Expr
