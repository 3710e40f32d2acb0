"""Operators, with the precedence that DuckDB gives them."""

from sqlglot import exp

from nunatak_sql.parse.call_grammar import (
    AND,
    ARROW,
    COLLATE,
    COMPARE,
    IS,
    MATCH,
    NOT,
    OR,
    OTHER,
    POWER,
    PRODUCT,
    SIGN,
    SUM,
    ZONE,
)
from nunatak_sql.parse.operand_grammar import OperandGrammar
from nunatak_sql.parse.syntax import (
    OPPOSITES,
    Operator,
    Quantified,
    Syntax,
    call,
    cast_to,
    number,
    operator,
)

_MATCHES = ("BETWEEN", "IN", "LIKE", "ILIKE", "GLOB", "SIMILAR TO")
_PRECEDENCE = {
    word: level
    for level, words in {
        ARROW: ("->", "->>"),
        OR: ("OR",),
        AND: ("AND",),
        IS: ("IS", "ISNULL", "NOTNULL"),
        COMPARE: ("=", "==", "<>", "!=", "<", "<=", ">", ">="),
        MATCH: (*_MATCHES, "NOT"),
        OTHER: (
            *("||", "&", "|", "<<", ">>", "&&", "@>", "<@", "^@", "<->", "<=>", "!"),
            *("~", "!~", "~*", "!~*", "~~", "!~~", "~~*", "!~~*", "~~~"),
        ),
        SUM: ("+", "-"),
        PRODUCT: ("*", "/", "//", "%"),
        POWER: ("^", "**"),
        ZONE: ("AT",),
        COLLATE: ("COLLATE",),
    }.items()
    for word in words
}
_PREFIXES = {"NOT": NOT, "-": SIGN, "+": SIGN, "~": OTHER + 1, "@": OTHER + 1}
_SPELLINGS = {"==": "=", "<>": "!=", "LIKE": "~~", "ILIKE": "~~*", "GLOB": "~~~"}
_AFTER_PERCENT = frozenset({")", "OFFSET", "UNION", "INTERSECT", "EXCEPT"})


class OperatorGrammar(OperandGrammar):
    def scalar(self, floor: int = 0) -> Syntax:
        self._descend()
        this = self._prefixed()
        while (level := _PRECEDENCE.get(self._words[self._index], -1)) >= floor:
            extended = self._infix(this, level)
            if extended is None:
                break
            this = extended
        self._depth -= 1
        return this

    def _prefixed(self) -> Syntax:
        word = self._take_any(_PREFIXES)
        if word is None:
            return self._operand()
        operand = self.scalar(_PREFIXES[word])
        if word == "NOT":
            return _negation(operand)
        if word == "-" and isinstance(operand, exp.Literal) and not operand.is_string:
            text = operand.this
            if not text.strip("0."):
                return operand  # An exact zero has no sign.
            return number(text[1:] if text.startswith("-") else "-" + text)
        return operator(word, operand)

    def _infix(self, left: Syntax, level: int) -> Syntax | None:
        """`left` with the next operator applied; None if the word turns out not to be one."""
        word = self._peek()
        if word in ("AND", "OR"):
            terms = [left]
            while self._take(word):
                terms.append(self.scalar(level + 1))
            return operator(word, *terms)
        if level == IS:
            return self._is(left)
        if level == MATCH:
            return self._match_test(left)
        if word == "AT":
            if not self._take("AT", "TIME", "ZONE"):
                return None
            return call("timezone", self.scalar(level + 1), left, schema="main")
        if word == "%" and (not self._next or self._peek(1) in _AFTER_PERCENT):
            return None  # LIMIT 10%
        self._advance()
        if word == "COLLATE":
            return exp.Collate(this=left, expression=".".join(self._dotted_name()))
        if word == "!":
            return operator("!", left)
        name = _SPELLINGS.get(word, word)
        if self._peek() in ("ANY", "SOME", "ALL"):
            return self._quantified(left, name)
        right = self.scalar(OTHER + 1 if word == "->>" else level + 1)
        if level == COMPARE and _PRECEDENCE.get(self._peek()) == COMPARE:
            self.raise_error("comparisons cannot be chained")
        if word in ("~", "!~"):
            return _negated_if(word == "!~", call("regexp_full_match", left, right))
        return operator(name, left, right)

    def _quantified(self, left: Syntax, name: str) -> Syntax:
        every = self._text().upper() == "ALL"
        right = self._subquery() if self._at_bracketed_query() else self._bracketed(self.scalar)
        return Quantified(this=left, operator=name, query=right, every=every)

    def _is(self, left: Syntax) -> Syntax:
        word = self._text().upper()
        negated = word == "NOTNULL" or (word == "IS" and self._take("NOT"))
        if word != "IS" or self._take_any(("NULL", "UNKNOWN")):
            return operator("IS NOT NULL" if negated else "IS NULL", left)
        if truth := self._take_any(("TRUE", "FALSE")):
            left, right = cast_to(left, "BOOLEAN"), exp.Boolean(this=truth == "TRUE", bare=True)
            return operator("IS DISTINCT FROM" if negated else "IS NOT DISTINCT FROM", left, right)
        if not self._take("DISTINCT", "FROM"):
            self._fail("NULL, TRUE, FALSE or DISTINCT FROM")
        name = "IS NOT DISTINCT FROM" if negated else "IS DISTINCT FROM"
        return operator(name, left, self.scalar(IS + 1))

    def _match_test(self, left: Syntax) -> Syntax | None:
        if self._take("NOT", "NULL"):
            return operator("IS NOT NULL", left)
        if self._peek() == "NOT" and self._peek(1) not in _MATCHES:
            return None
        negated = self._take("NOT")
        word = self._take_any(_MATCHES)
        if word == "IN":
            return self._in(left, negated)
        if word == "BETWEEN":
            if self._peek() == "SYMMETRIC":
                self._refuse("BETWEEN SYMMETRIC")
            self._take("ASYMMETRIC")
            low = self.scalar(IS)
            self._expect("AND")
            between = exp.Between(this=left, low=low, high=self.scalar(MATCH + 1))
            return _negated_if(negated, between)
        if self._peek() in ("ANY", "SOME", "ALL"):
            self._refuse(f"{word} {self._peek()}")
        pattern = self.scalar(MATCH + 1)
        if word in ("LIKE", "ILIKE"):
            if self._take("ESCAPE"):
                name = f"{'not_' * negated}{word.lower()}_escape"
                return call(name, left, pattern, self.scalar(MATCH + 1), schema="main")
            return operator("!" * negated + _SPELLINGS[word], left, pattern)
        if word == "GLOB":
            return _negated_if(negated, operator("~~~", left, pattern))
        return _negated_if(negated, call("regexp_full_match", left, pattern))

    def _in(self, left: Syntax, negated: bool) -> Syntax:
        if self._at_bracketed_query():
            return _negated_if(negated, Quantified(this=left, operator="=", query=self._subquery()))
        if self._peek() == "(":
            return exp.In(this=left, expressions=self._bracketed_list(self.scalar), negated=negated)
        return _negated_if(negated, call("contains", self._operand(), left))


def _negated_if(negated: bool, test: Syntax) -> Syntax:
    return operator("NOT", test) if negated else test


def _negation(test: Syntax) -> Syntax:
    if isinstance(test, Operator) and test.this in OPPOSITES:
        return operator(OPPOSITES[test.this], *test.args["operands"])
    if isinstance(test, exp.In) and not test.args["negated"]:
        return exp.In(**{**test.args, "negated": True})
    return operator("NOT", test)
