"""Proofs, from metadata alone, that no row or that every row of a file passes a filter."""
