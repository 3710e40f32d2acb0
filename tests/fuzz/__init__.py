"""Random tables and queries, checked against DuckDB. `make fuzz` runs them for long."""
