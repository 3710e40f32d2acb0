"""The relational algebra: frozen expressions, nodes and statements."""
