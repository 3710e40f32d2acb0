"""A query's result as plain values."""


def rows(con, sql, parameters=None):
    table = con.sql(sql, parameters)
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def column(con, sql):
    """The first column, sorted."""
    return sorted(con.sql(sql).column(0).to_pylist())
