"""Changing a table's rows."""
