"""Changes to a table's definition and to its branches and tags, worked out with no I/O."""
