"""Variants in files: putting shredded ones together, and reading and pruning by paths."""
